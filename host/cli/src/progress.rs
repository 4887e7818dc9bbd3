//! On a terminal: a bar for each source of known size, and counters for the other sources and the sinks.

use std::convert::Infallible;
use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Duration;

use contextor_engine::{Meter, SetAside};
use contextor_model::connector::Connection;
use contextor_model::plan::{Part, Plan};
use contextor_model::wording::{counted, excerpt, grouped};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::terminal::{FOOT, is_interactive, without_secrets};

const REDRAW: Duration = Duration::from_millis(100);

pub struct Progress {
    lines: Vec<Line>,
}

struct Line {
    bar: ProgressBar,
    meter: Arc<Meter>,
    verb: &'static str,
}

impl Progress {
    pub fn new(plan: &Plan, meters: &[Arc<Meter>]) -> Self {
        let prints_rows =
            |part: &Part| matches!(part, Part::Sink(sink) if sink.sink.info().is_standard_output());
        // Rows that go to the same terminal are their own sign of progress, and would be drawn over.
        if !is_interactive() || std::io::stdout().is_terminal() && plan.parts.iter().any(prints_rows) {
            return Progress { lines: Vec::new() };
        }
        let width = plan.parts.iter().map(|part| part.name().chars().count()).max().unwrap_or(0).min(40);
        let line = |(part, meter): (&Part, &Arc<Meter>)| {
            let (verb, total) = match part {
                Part::Source(source) => ("read", source.source.info().total_work),
                Part::Sink(_) => ("written", None),
                Part::Node(_) => return None,
            };
            let (bar, template) = match total {
                Some(total) => {
                    (ProgressBar::new(total), "{prefix} [{bar:30}] {percent:>3}%  {msg}, {eta} left")
                }
                None => (ProgressBar::no_length(), "{prefix} {spinner} {msg}"),
            };
            let style = ProgressStyle::with_template(template).ok()?.progress_chars("=> ");
            let bar = FOOT.add(bar).with_style(style).with_prefix(format!("{:width$}", part.name()));
            Some(Line { bar: bar.with_finish(ProgressFinish::AndClear), meter: meter.clone(), verb })
        };
        Progress { lines: plan.parts.iter().zip(meters).filter_map(line).collect() }
    }

    pub async fn keep_drawing(&self) -> Infallible {
        if self.lines.is_empty() {
            return std::future::pending().await;
        }
        loop {
            self.lines.iter().for_each(Line::draw);
            tokio::time::sleep(REDRAW).await;
        }
    }
}

impl Line {
    fn draw(&self) {
        let rows = self.meter.rows_in();
        let rate = rows as f64 / self.bar.elapsed().max(REDRAW).as_secs_f64();
        let mut message =
            format!("{} {}, {}/s", counted(rows, "row"), self.verb, grouped(rate.round() as u64));
        if let rejected @ 1.. = self.meter.count_of(SetAside::Rejected) {
            message += &format!(", {} rejected", grouped(rejected));
        }
        match self.meter.link().state() {
            Connection::Unneeded => {}
            Connection::Connecting => message += "; connecting",
            Connection::Up => message += "; connected",
            Connection::Down(reason) | Connection::Refused(reason) => {
                message += &format!("; not connected: {}", excerpt(&without_secrets(&reason), 60))
            }
        }
        self.bar.set_position(self.meter.work_done());
        self.bar.set_message(message);
        self.bar.tick();
    }
}
