//! Writes metrics in Prometheus's text format.
//!
//! No client library is used, because the values are read from the meters at each scrape and need no registry. The
//! `prometheus` crate's metrics sort their labels, and filling in its data model directly takes more code than `add`
//! and `fmt` here. `prometheus-client` writes OpenMetrics, which names counters differently.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use contextor_formats::field::time::read_time;
use contextor_model::time::SECOND;

use contextor_api::{ConnectionState, PartKind, PartStatus};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

type ReadMetric = fn(&PartStatus) -> Option<f64>;

/// The name, the help text and the reader of each metric of a part. A name that ends in `_total` is a counter's.
const PART_METRICS: [(&str, &str, ReadMetric); 14] = [
    ("rows_in_total", "Rows that a part has taken.", |part| Some(part.rows_in as f64)),
    ("rows_out_total", "Rows on a part's main output, or delivered by a sink.", |part| {
        Some(part.rows_out as f64)
    }),
    ("rows_rejected_total", "Rows that a source could not read.", |part| Some(part.rejected as f64)),
    ("rows_failed_total", "Rows that a plugin or a sink could not handle.", |part| Some(part.failed as f64)),
    ("rows_late_total", "Rows that came after all their windows had closed.", |part| Some(part.late as f64)),
    ("rows_dropped_total", "Rows dropped by the buffers on a part's inputs.", |part| {
        Some(part.dropped as f64)
    }),
    ("messages_redelivered_total", "Messages that a source dropped because it had them already.", |part| {
        of_source(part, part.redelivered as f64)
    }),
    ("gaps_total", "How often a broker has not kept a source's messages.", |part| {
        of_source(part, part.gaps as f64)
    }),
    ("gap_seconds_total", "How long those gaps were.", |part| of_source(part, part.gap_seconds)),
    ("rows_queued", "Rows that wait on a part's inputs.", |part| Some(part.queued as f64)),
    ("lag_seconds", "How long ago the rows arrived that a live source is passing on.", |part| {
        part.lag_seconds
    }),
    ("backlog_bytes", "What a source has yet to take of its spool.", |part| {
        part.backlog_bytes.map(|it| it as f64)
    }),
    ("plugin_seconds_total", "Time in a node's plugin.", |part| part.plugin_seconds),
    ("connected", "1 if a source's or a sink's connection is up.", |part| {
        part.connection.as_ref().map(|it| u8::from(it.state == ConnectionState::Up).into())
    }),
];

fn of_source(part: &PartStatus, value: f64) -> Option<f64> {
    (part.plan.kind == PartKind::Source).then_some(value)
}

/// The help text and the sample lines of each metric, by its name.
#[derive(Default)]
pub struct Metrics(BTreeMap<&'static str, (&'static str, String)>);

impl Metrics {
    pub fn add(
        &mut self,
        name: &'static str,
        help: &'static str,
        labels: &[(&str, &str)],
        value: impl Display,
    ) {
        let escaped = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        let labels: Vec<String> =
            labels.iter().map(|(label, text)| format!("{label}=\"{}\"", escaped(text))).collect();
        self.0.entry(name).or_insert((help, String::new())).1 +=
            &format!("contextor_{name}{{{}}} {value}\n", labels.join(","));
    }

    pub fn add_parts(&mut self, labels: &[(&str, &str)], parts: &[PartStatus]) {
        for part in parts {
            let labels = [labels, &[("part", &part.plan.name)]].concat();
            for (name, help, read) in PART_METRICS {
                read(part).into_iter().for_each(|value| self.add(name, help, &labels, value));
            }
            if let Some(gap) = &part.last_gap {
                let times = [
                    ("last_gap_start_timestamp_seconds", "When a source's last gap began.", &gap.began),
                    ("last_gap_end_timestamp_seconds", "When a source's last gap ended.", &gap.ended),
                ];
                for (name, help, time) in times {
                    if let Ok(time) = read_time(time) {
                        self.add(name, help, &labels, time as f64 / SECOND as f64);
                    }
                }
            }
        }
    }
}

impl Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(name, (help, lines))| {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            write!(f, "# HELP contextor_{name} {help}\n# TYPE contextor_{name} {kind}\n{lines}")
        })
    }
}
