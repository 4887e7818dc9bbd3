//! The sinks that emit to Storm, and the watchers: sinks that read each source to learn its tuples' positions.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use contextor_model::connector::{
    BoxFuture, Error, Position, Positions, Sink, SinkInfo, UnbufferedWriter, Writer, WriterContext, Written,
};
use contextor_model::plan::{Part, Plan, StreamId};
use contextor_model::wording::excerpt;

use super::acks::SharedAckTracker;
use super::{output, streams};
use crate::multilang::Commands;

/// Heartbeats are answered between two writes.
const ROWS_PER_WRITE: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum SinkRole {
    Emits,
    WatchesRows,
    WatchesRejects,
}

pub struct BoltSink {
    info: SinkInfo,
    role: SinkRole,
    tracker: SharedAckTracker,
}

/// Registers the plan's sinks with the ack tracker, and appends the watchers to the plan's parts.
pub fn attach(plan: &mut Plan, tracker: &SharedAckTracker) {
    let mut fed_by = HashMap::<StreamId, BTreeSet<usize>>::new();
    for (index, part) in plan.parts.iter().enumerate() {
        let mut sources: BTreeSet<_> =
            part.inputs().iter().filter_map(|input| fed_by.get(input)).flatten().copied().collect();
        match part {
            Part::Source(_) => _ = sources.insert(index),
            Part::Sink(sink) => {
                let stream = streams::name_of(plan, sink);
                tracker.lock().add_sink(&sink.name, Some(stream), sources.iter().copied().collect());
            }
            Part::Node(_) => {}
        }
        fed_by.extend(part.outputs().into_iter().map(|output| (output, sources.clone())));
    }
    let watched = plan.sources().flat_map(|(index, source)| {
        [(index, source.output, SinkRole::WatchesRows), (index, source.rejects, SinkRole::WatchesRejects)]
    });
    for (source, stream, role) in watched.collect::<Vec<_>>() {
        // The name is unique, because users' names cannot have a dot.
        let name = format!("{}.watcher", plan.streams[stream].name);
        tracker.lock().add_sink(&name, None, vec![source]);
        plan.add_sink(name, vec![stream], Arc::new(BoltSink::new(role, tracker)));
    }
}

impl BoltSink {
    pub fn new(role: SinkRole, tracker: &SharedAckTracker) -> Self {
        let info = SinkInfo { rows_per_write: ROWS_PER_WRITE, ..SinkInfo::new("Storm".into(), Vec::new()) };
        BoltSink { info, role, tracker: tracker.clone() }
    }
}

impl Sink for BoltSink {
    fn info(&self) -> &SinkInfo {
        &self.info
    }

    fn open(&self, context: WriterContext) -> BoxFuture<'_, Result<Box<dyn Writer>, Error>> {
        let (name, tracker) = (context.link.name().to_owned(), self.tracker.clone());
        let stream = tracker.lock().stream_of(&name);
        let writer = BoltWriter { name, stream, role: self.role, tracker };
        Box::pin(async { Ok(Box::new(writer) as Box<dyn Writer>) })
    }
}

struct BoltWriter {
    name: String,
    /// The Storm stream to emit to. None for a watcher.
    stream: Option<String>,
    role: SinkRole,
    tracker: SharedAckTracker,
}

impl BoltWriter {
    fn emits(&self, rows: &RecordBatch, positions: &[Position]) -> Commands {
        let mut tracker = self.tracker.lock();
        let Some(stream) = &self.stream else {
            positions.iter().for_each(|position| tracker.set_position(*position));
            return Commands::default();
        };
        Commands::default().emit(stream, rows, |row| tracker.anchors(&self.name, positions[row]))
    }
}

impl UnbufferedWriter for BoltWriter {
    fn write(&mut self, rows: RecordBatch, positions: Positions) -> BoxFuture<'_, Result<Written, Error>> {
        Box::pin(async move {
            send(self.emits(&rows, &positions.collect::<Vec<_>>())).await?;
            if self.role == SinkRole::WatchesRejects {
                tokio::task::spawn_blocking(move || log_rejects(&rows)).await.ok();
            }
            Ok(Written::default())
        })
    }

    fn advance(&mut self, frontier: Position) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(send(self.tracker.advance(&self.name, frontier)))
    }
}

async fn send(commands: Commands) -> Result<(), Error> {
    if commands.bytes().is_empty() {
        return Ok(());
    }
    let sent = tokio::task::spawn_blocking(move || output::send(&commands)).await;
    sent.map_err(|cause| Error::Io { action: "write to Storm".into(), cause: cause.into() })?
}

fn log_rejects(rejects: &RecordBatch) {
    for row in 0..rejects.num_rows() {
        let cell = |field, max_characters| {
            let column = rejects.column_by_name(field).and_then(|column| column.as_string_opt::<i32>());
            column.map(|texts| excerpt(texts.value(row), max_characters)).unwrap_or_default()
        };
        tracing::warn!(
            "a tuple of {} is rejected: {}: {}",
            cell("origin", 200),
            cell("reason", 400),
            cell("text", 160)
        );
    }
}
