//! Converts a plan and its meters to the API's types.

mod notes;
mod prometheus;

use std::sync::Arc;

use arrow_array::RecordBatch;
use contextor_engine::{Meter, SetAside, TapSample};
use contextor_formats::SinkFormat;
use contextor_model::Field;
use contextor_model::connector::{Connection, Gap};
use contextor_model::plan::{Part, Plan, Stream};
use contextor_model::time::{SECOND, timestamp};
use contextor_topology::Secrets;
use serde_json::Value;

pub use self::notes::notes_on;
pub use self::prometheus::{CONTENT_TYPE, Metrics};
use contextor_api::{self as api, ConnectionState, PartKind, PartPlan, PartStatus};

pub fn part_plan(plan: &Plan, part: &Part) -> PartPlan {
    let (kind, uses, node) = match part {
        Part::Source(source) => (PartKind::Source, source.connector, None),
        Part::Node(node) => (PartKind::Node, &*node.plugin.description().name, Some(node)),
        Part::Sink(sink) => (PartKind::Sink, sink.connector, None),
    };
    PartPlan {
        name: part.name().into(),
        kind,
        uses: uses.into(),
        is_inserted: node.is_some_and(|node| node.inserted),
        from: part.inputs().iter().map(|input| plan.streams[*input].name.clone()).collect(),
        outputs: part.outputs().into_iter().map(|output| stream(&plan.streams[output])).collect(),
        parallelism: node.and_then(|node| node.parallelism),
    }
}

fn stream(stream: &Stream) -> api::Stream {
    let table = stream.tables.first().filter(|_| stream.is_rows());
    api::Stream {
        name: stream.name.clone(),
        family: stream.family.clone(),
        fields: table.map(|table| table.fields.clone()).unwrap_or_default(),
        key: stream.key.iter().map(|field| field.name.clone()).collect(),
        time: table.and_then(|table| table.time.clone()),
    }
}

/// Returns each part's status. `meters` is empty for a plan that has not run.
pub fn parts(plan: &Plan, meters: &[Arc<Meter>], secrets: &Secrets) -> Vec<PartStatus> {
    let status = |(index, part): (usize, &Part)| {
        let meter = meters.get(index);
        let count = |read: fn(&Meter) -> u64| meter.map_or(0, |meter| read(meter));
        let set_aside_counts = meter.map(|meter| meter.set_aside_counts()).unwrap_or_default();
        let sum = |is_meant: fn(&SetAside) -> bool| {
            set_aside_counts.iter().filter(|(aside, _)| is_meant(aside)).map(|(_, tally)| tally.count).sum()
        };
        let is_live = matches!(part, Part::Source(source) if source.source.info().is_live);
        let deliveries = meter.map(|meter| meter.link().deliveries()).unwrap_or_default();
        PartStatus {
            plan: part_plan(plan, part),
            rows_in: count(Meter::rows_in),
            rows_out: count(|meter| meter.rows_out(0)),
            rejected: sum(|aside| *aside == SetAside::Rejected),
            failed: sum(|aside| *aside == SetAside::Failed),
            late: sum(|aside| *aside == SetAside::Late),
            dropped: sum(|aside| matches!(aside, SetAside::Dropped(_))),
            redelivered: deliveries.redelivered,
            gaps: deliveries.gaps,
            gap_seconds: deliveries.gap_time as f64 / SECOND as f64,
            last_gap: deliveries.last_gap.map(|Gap { began, ended, reason }| api::Gap {
                began: api::format_time(began),
                ended: api::format_time(ended),
                reason,
            }),
            queued: count(Meter::rows_queued),
            lag_seconds: meter.filter(|_| is_live).map(|meter| meter.lag().as_secs_f64()),
            backlog_bytes: None,
            last_time: meter.and_then(|meter| meter.last_time()).map(|time| timestamp(time).to_string()),
            plugin_seconds: meter
                .filter(|_| matches!(part, Part::Node(_)))
                .map(|it| it.time_in_plugin().as_secs_f64()),
            connection: meter.and_then(|meter| connection(meter.link().state(), secrets)),
            history: meter
                .and_then(|meter| meter.history())
                .map(|state| connection(state, secrets).unwrap_or(READING)),
            last_error: meter.and_then(|meter| last_error(meter, secrets)).map(|(_, incident)| incident),
        }
    };
    plan.parts.iter().enumerate().map(status).collect()
}

/// Returns the time and the details of the part's latest error.
pub fn last_error(meter: &Meter, secrets: &Secrets) -> Option<(i64, api::Incident)> {
    let (at, example) = meter.set_aside_counts().into_values().filter_map(|tally| tally.latest).max()?;
    let example = secrets.hide(&example);
    let (reason, payload) =
        example.rsplit_once('\n').map_or((&*example, None), |(reason, it)| (reason, Some(it.into())));
    Some((at, api::Incident { at: api::format_time(at), reason: reason.into(), payload }))
}

const READING: api::Connection = api::Connection { state: ConnectionState::Up, reason: None };

pub fn connection(state: Connection, secrets: &Secrets) -> Option<api::Connection> {
    let (state, reason) = match state {
        Connection::Unneeded => return None,
        Connection::Connecting => (ConnectionState::Connecting, None),
        Connection::Up => (ConnectionState::Up, None),
        Connection::Down(reason) => (ConnectionState::Down, Some(reason)),
        Connection::Refused(reason) => (ConnectionState::Refused, Some(reason)),
    };
    Some(api::Connection { state, reason: reason.map(|reason| secrets.hide(&reason)) })
}

/// Returns each row as a JSON sink would write it.
pub fn json_texts(fields: &[Field], rows: &RecordBatch) -> Vec<Vec<u8>> {
    let encoder = SinkFormat::JSON.row_encoder(fields);
    encoder.map(|encoder| encoder.messages(rows).collect()).unwrap_or_default()
}

/// Converts tapped rows to JSON, keeping the newest rows that fit in `max_bytes`.
pub fn tapped(TapSample { skipped, batches }: TapSample, max_bytes: usize) -> api::Tapped {
    let (mut tapped, mut bytes) = (api::Tapped { skipped, rows: Vec::new(), times: Vec::new() }, 0);
    for batch in batches.iter().rev() {
        for (text, time) in json_texts(&batch.fields, &batch.rows).iter().zip(&batch.times).rev() {
            bytes += text.len();
            if bytes > max_bytes {
                tapped.skipped += 1;
            } else {
                tapped.rows.push(json_of(text));
                tapped.times.push(timestamp(*time).to_string());
            }
        }
    }
    tapped.rows.reverse();
    tapped.times.reverse();
    tapped
}

pub fn json_of(text: &[u8]) -> Value {
    serde_json::from_slice(text).unwrap_or_default()
}
