//! Tracks the pending tuples, and decides when each may be acknowledged.
//!
//! A source's nth tuple becomes its nth row or reject, and every result of that row has the row's position. A tuple
//! is done once the frontier of every sink downstream of its source has passed that position. A sink sends its emits
//! before it advances its frontier, and anchors only to tuples that it has not passed. So no ack overtakes an emit
//! that is anchored to the same tuple.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use contextor_model::connector::Position;
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::multilang::Commands;

/// At either limit, no more tuples are read until some are acknowledged.
const MAX_TUPLES: usize = 16_384;
const MAX_BYTES: usize = 32 << 20;
/// The limit on anchors for an emit that no single tuple caused.
const MAX_ANCHORS: usize = 16;

const START: Position = Position { clock: i64::MIN, source: 0, row: 0 };

#[derive(Clone, Default)]
pub struct SharedAckTracker(Arc<(Mutex<AckTracker>, Condvar)>);

impl SharedAckTracker {
    pub fn lock(&self) -> MutexGuard<'_, AckTracker> {
        self.0.0.lock()
    }

    /// Returns false if the tracker is still full after `timeout`.
    pub fn wait_for_room(&self, timeout: Duration) -> bool {
        let is_full = |tracker: &mut AckTracker| tracker.tuples >= MAX_TUPLES || tracker.bytes >= MAX_BYTES;
        !self.0.1.wait_while_for(&mut self.lock(), is_full, timeout).timed_out()
    }

    /// Moves a sink's frontier, and returns the acks that have become due.
    pub fn advance(&self, sink: &str, frontier: Position) -> Commands {
        let acks = self.lock().advance(sink, frontier);
        self.0.1.notify_one();
        acks
    }
}

#[derive(Default)]
pub struct AckTracker {
    /// By the source's index among the plan's parts.
    sources: BTreeMap<usize, PendingTuples>,
    sinks: BTreeMap<String, SinkProgress>,
    tuples: usize,
    bytes: usize,
}

#[derive(Default)]
struct PendingTuples {
    tuples: VecDeque<PendingTuple>,
    /// How many tuples came before the pending ones.
    acked: u64,
}

struct PendingTuple {
    id: String,
    bytes: usize,
    /// None until the engine has given the tuple's row a position.
    position: Option<Position>,
}

struct SinkProgress {
    /// The Storm stream that the sink emits to. None for a sink that only watches a source.
    stream: Option<String>,
    sources: Vec<usize>,
    frontier: Position,
}

impl PendingTuples {
    fn index_of(&self, row: u64) -> Option<usize> {
        usize::try_from(row.checked_sub(self.acked)?).ok()
    }
}

impl AckTracker {
    pub fn add_sink(&mut self, name: &str, stream: Option<&str>, sources: Vec<usize>) {
        self.sinks
            .insert(name.into(), SinkProgress { stream: stream.map(String::from), sources, frontier: START });
    }

    pub fn stream_of(&self, sink: &str) -> Option<String> {
        self.sinks.get(sink)?.stream.clone()
    }

    pub fn add_tuple(&mut self, source: usize, id: String, bytes: usize) {
        let bytes = bytes + id.len();
        (self.tuples, self.bytes) = (self.tuples + 1, self.bytes + bytes);
        self.sources.entry(source).or_default().tuples.push_back(PendingTuple { id, bytes, position: None });
    }

    /// Records the position of a source's own row or reject.
    pub fn set_position(&mut self, position: Position) {
        let pending = self.sources.get_mut(&position.source);
        if let Some(tuple) = pending
            .and_then(|pending| pending.index_of(position.row).and_then(|at| pending.tuples.get_mut(at)))
        {
            tuple.position = Some(position);
        }
    }

    /// Returns the id of the tuple that caused a row. If the stream clock caused the row, returns the latest tuples
    /// before it that the sink has not passed.
    pub fn anchors(&self, sink: &str, row: Position) -> Vec<&str> {
        if let Some(pending) = self.sources.get(&row.source) {
            let cause = pending.index_of(row.row).and_then(|at| pending.tuples.get(at));
            return cause.map(|tuple| tuple.id.as_str()).into_iter().collect();
        }
        let Some(SinkProgress { sources, frontier, .. }) = self.sinks.get(sink) else { return Vec::new() };
        let candidates = sources.iter().filter_map(|source| self.sources.get(source)).flat_map(|pending| {
            let earlier = pending.tuples.partition_point(|tuple| tuple.position.is_some_and(|it| it < row));
            let is_unpassed = move |tuple: &&PendingTuple| tuple.position.is_some_and(|it| it >= *frontier);
            pending.tuples.range(..earlier).rev().take_while(is_unpassed)
        });
        candidates.take(MAX_ANCHORS).map(|tuple| tuple.id.as_str()).collect()
    }

    fn advance(&mut self, sink: &str, frontier: Position) -> Commands {
        let mut acks = Commands::default();
        let Some(progress) = self.sinks.get_mut(sink) else { return acks };
        progress.frontier = frontier;
        for source in &self.sinks[sink].sources {
            let Some(pending) = self.sources.get_mut(source) else { continue };
            let fed = self.sinks.values().filter(|sink| sink.sources.contains(source));
            let passed = fed.map(|sink| sink.frontier).min().unwrap_or(START);
            while let Some(tuple) =
                pending.tuples.pop_front_if(|tuple| tuple.position.is_some_and(|it| it < passed))
            {
                pending.acked += 1;
                (self.tuples, self.bytes) = (self.tuples - 1, self.bytes - tuple.bytes);
                acks = acks.ack(&tuple.id);
            }
        }
        acks
    }

    /// Returns a `fail` for every pending tuple, and forgets them all.
    pub fn fail_all(&mut self) -> Commands {
        self.sinks.clear();
        let tuple = std::mem::take(&mut self.sources).into_values().flat_map(|pending| pending.tuples);
        tuple.fold(Commands::default(), |fails, tuple| fails.fail(&tuple.id))
    }
}
