//! Logs and stores the rows that one part sets aside.

use std::sync::Arc;
use std::time::{Duration, Instant};

use contextor_model::plan::{Part, Plan};
use contextor_model::time::wall_clock;
use contextor_model::wording::{counted, excerpt};
use parking_lot::Mutex;

use super::{DeadLetters, RowLayout, StoredLetter};
use crate::data::{Batch, Hidden, example, key};
use crate::error::Result;

const LOG_INTERVAL: Duration = Duration::from_secs(10);
const MAX_REASON_CHARS: usize = 400;

pub struct DeadLetterWriter {
    letters: Arc<DeadLetters>,
    part: String,
    layout: RowLayout,
    log: Mutex<Log>,
}

#[derive(Default)]
struct Log {
    last_line: Option<Instant>,
    /// The rows that no log line has counted yet.
    unreported: usize,
}

impl DeadLetterWriter {
    /// Returns None for a source, or if something reads the part's `.errors`.
    pub fn of(letters: &Arc<DeadLetters>, plan: &Plan, part: &Part) -> Option<Arc<Self>> {
        let errors = match part {
            Part::Source(_) => return None,
            Part::Node(node) => node.errors.stream,
            Part::Sink(sink) => sink.errors,
        };
        let is_read = plan.parts.iter().any(|reader| reader.inputs().contains(&errors));
        let layout = RowLayout::of(plan, part).filter(|_| !is_read)?;
        Some(Arc::new(DeadLetterWriter {
            letters: letters.clone(),
            part: part.name().into(),
            layout,
            log: Mutex::default(),
        }))
    }

    /// Stores `items`, as they entered the part, each with its reason. A disk error is only logged.
    pub fn keep(&self, items: Batch, reasons: Vec<String>) -> Result {
        let mut rows =
            items.with(Hidden::Slot, None).with(Hidden::Tie, None).with(Hidden::UpstreamWatermark, None);
        if self.layout.is_of_windows {
            let key = key::decode(rows.keys(), rows.len(), &self.layout.key)?;
            rows.columns = key.into_iter().chain(rows.columns.iter().take(2).cloned()).collect();
        }
        let record = StoredLetter {
            part: self.part.clone(),
            at: wall_clock(),
            layout: self.layout.clone(),
            rows,
            reasons,
        };
        let outcome = self.letters.add(&record);
        if let Ok(dropped @ 1..) = outcome {
            tracing::warn!(
                "The dead letters are full, and the oldest {} made room",
                counted(dropped as u64, "row")
            );
        }
        self.report(&record, outcome.err());
        Ok(())
    }

    fn report(
        &self,
        StoredLetter { part, layout, rows, reasons, .. }: &StoredLetter,
        failure: Option<std::io::Error>,
    ) {
        let mut log = self.log.lock();
        log.unreported += rows.len();
        if log.last_line.is_some_and(|last| last.elapsed() < LOG_INTERVAL) {
            return;
        }
        let count = counted(log.unreported as u64, if layout.is_of_windows { "window" } else { "row" });
        *log = Log { last_line: Some(Instant::now()), unreported: 0 };
        let whereabouts = match (failure, &self.letters.command) {
            (Some(error), _) => {
                format!("It cannot keep them in {}: {error}", self.letters.folder().display())
            }
            (None, Some(command)) => format!("`{command}` shows them"),
            (None, None) => "They are kept as dead letters".into(),
        };
        let (reason, row) =
            (excerpt(&reasons[0], MAX_REASON_CHARS), example::row(&layout.fields, &rows.columns, 0));
        tracing::warn!("`{part}` set {count} aside: {reason} ({row}). {whereabouts}");
    }
}
