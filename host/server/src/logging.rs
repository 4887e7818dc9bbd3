//! The server's log, and the recent lines of each topology, source and destination.

use std::collections::VecDeque;
use std::fmt::{self, Write as _};
use std::io::Write;
use std::sync::Arc;

use contextor_model::time::wall_clock;
use contextor_model::wording::excerpt;
use contextor_topology::Secrets;
use parking_lot::Mutex;
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Span, Subscriber};
use tracing_subscriber::Registry;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::util::SubscriberInitExt;

use crate::store::Item;
use contextor_api as api;

const LINES_KEPT: usize = 500;
const MAX_LINE_LENGTH: usize = 4000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFormat {
    Text,
    Json,
}

/// Starts logging to standard error.
pub fn start_logging(format: LogFormat, verbose: bool) {
    // Client libraries log what they send, credentials included.
    let own =
        Targets::new().with_target("contextor", if verbose { LevelFilter::DEBUG } else { LevelFilter::INFO });
    tracing_subscriber::registry().with(Logger(format)).with(own).init();
}

/// One item's recent log lines, and the secrets to hide in everything that is reported about it.
pub struct ItemLog {
    /// The item's kind and name, such as `topology` and `ada/boiler`.
    subject: (String, String),
    lines: Mutex<VecDeque<api::LogLine>>,
    secrets: Mutex<Secrets>,
}

impl ItemLog {
    /// Returns a new log for the item, and a span whose events go to that log.
    pub fn of(item: &Item) -> (Arc<ItemLog>, Span) {
        let subject = (item.kind.to_string(), format!("{}/{}", item.owner, item.name));
        let log = Arc::new(ItemLog { subject, lines: Mutex::default(), secrets: Mutex::default() });
        let span = tracing::error_span!(parent: None, "item");
        span.with_subscriber(|(id, dispatch)| {
            dispatch.downcast_ref::<Registry>()?.span(id)?.extensions_mut().insert(log.clone());
            Some(())
        });
        (log, span)
    }

    /// Hides these secrets in later lines, in addition to the earlier secrets.
    pub fn add_secrets(&self, secrets: &Secrets) {
        self.secrets.lock().extend(secrets);
    }

    pub fn secrets(&self) -> Secrets {
        self.secrets.lock().clone()
    }

    pub fn lines_after(&self, number: u64) -> Vec<api::LogLine> {
        self.lines.lock().iter().filter(|line| line.number > number).cloned().collect()
    }

    fn add(&self, line: &mut api::LogLine) {
        line.message = self.secrets.lock().hide(&line.message);
        let mut lines = self.lines.lock();
        let number = lines.back().map_or(1, |last| last.number + 1);
        lines.push_back(api::LogLine {
            number,
            message: excerpt(&line.message, MAX_LINE_LENGTH),
            ..line.clone()
        });
        if lines.len() > LINES_KEPT {
            lines.pop_front();
        }
    }
}

struct Logger(LogFormat);

struct MessageVisitor<'a>(&'a mut String);

impl Visit for MessageVisitor<'_> {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        match field.name() {
            "message" => write!(self.0, "{value:?}").ok(),
            name => write!(self.0, " {name}={value:?}").ok(),
        };
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Logger {
    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let level = event.metadata().level().as_str().to_lowercase();
        let mut line =
            api::LogLine { number: 0, at: api::format_time(wall_clock()), level, message: String::new() };
        event.record(&mut MessageVisitor(&mut line.message));
        let mut spans = context.event_scope(event).into_iter().flatten();
        let log = spans.find_map(|span| span.extensions().get::<Arc<ItemLog>>().cloned());
        log.iter().for_each(|log| log.add(&mut line));
        let (api::LogLine { at, level, message, .. }, subject) = (line, log.as_ref().map(|it| &it.subject));
        let text = match self.0 {
            LogFormat::Text => {
                let subject = subject.map(|(kind, name)| format!("{kind} {name}: ")).unwrap_or_default();
                format!("{at} {:5} {subject}{}\n", level.to_uppercase(), excerpt(&message, MAX_LINE_LENGTH))
            }
            LogFormat::Json => {
                let mut object = serde_json::json!({ "time": at, "level": level, "message": message });
                subject.into_iter().for_each(|(kind, name)| object[kind] = name.as_str().into());
                format!("{object}\n")
            }
        };
        std::io::stderr().write_all(text.as_bytes()).ok();
    }
}
