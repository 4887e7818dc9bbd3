//! The tuples in hand, and when each may be acknowledged.
//!
//! A source's nth tuple is its nth row or reject, and what that causes has its position. A tuple is done once
//! every sink that its source leads to has passed that position. A sink sends its emits before it says how far
//! it has come, and anchors only to tuples that it has not passed. So no ack overtakes an emit that names it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use contextor_model::connector::Position;
use contextor_storm::multilang::Commands;

/// Past either, no more is read until some are done.
const MOST_TUPLES: usize = 16_384;
const MOST_BYTES: usize = 32 << 20;
/// For an emit that no single tuple caused.
const MOST_ANCHORS: usize = 16;

const START: Position = Position { clock: i64::MIN, source: 0, row: 0 };

#[derive(Clone, Default)]
pub struct SharedLedger(Arc<(Mutex<Ledger>, Condvar)>);

impl SharedLedger {
    pub fn lock(&self) -> MutexGuard<'_, Ledger> {
        self.0.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// False if it is still full after so long.
    pub fn wait_for_room(&self, patience: Duration) -> bool {
        let is_full = |ledger: &mut Ledger| ledger.tuples >= MOST_TUPLES || ledger.bytes >= MOST_BYTES;
        let waited = self.0.1.wait_timeout_while(self.lock(), patience, is_full);
        !waited.unwrap_or_else(PoisonError::into_inner).1.timed_out()
    }

    /// The acks that are due now that this sink has come so far.
    pub fn reach(&self, sink: &str, through: Position) -> Commands {
        let acks = self.lock().reach(sink, through);
        self.0.1.notify_one();
        acks
    }
}

#[derive(Default)]
pub struct Ledger {
    /// By their places among the plan's parts.
    sources: BTreeMap<usize, Hand>,
    sinks: BTreeMap<String, Progress>,
    tuples: usize,
    bytes: usize,
}

#[derive(Default)]
struct Hand {
    held: VecDeque<Held>,
    /// How many came before those.
    done: u64,
}

struct Held {
    id: String,
    bytes: usize,
    /// None until the engine has stamped it.
    position: Option<Position>,
}

struct Progress {
    /// None for a sink that only watches a source.
    stream: Option<String>,
    sources: Vec<usize>,
    through: Position,
}

impl Hand {
    fn index_of(&self, row: u64) -> Option<usize> {
        usize::try_from(row.checked_sub(self.done)?).ok()
    }
}

impl Ledger {
    pub fn add_sink(&mut self, name: &str, stream: Option<&str>, sources: Vec<usize>) {
        self.sinks
            .insert(name.into(), Progress { stream: stream.map(String::from), sources, through: START });
    }

    pub fn stream_of(&self, sink: &str) -> Option<String> {
        self.sinks.get(sink)?.stream.clone()
    }

    pub fn admit(&mut self, source: usize, id: String, bytes: usize) {
        let bytes = bytes + id.len();
        (self.tuples, self.bytes) = (self.tuples + 1, self.bytes + bytes);
        self.sources.entry(source).or_default().held.push_back(Held { id, bytes, position: None });
    }

    /// For a source's own row or reject.
    pub fn note(&mut self, position: Position) {
        let hand = self.sources.get_mut(&position.source);
        if let Some(held) =
            hand.and_then(|hand| hand.index_of(position.row).and_then(|at| hand.held.get_mut(at)))
        {
            held.position = Some(position);
        }
    }

    /// The tuple that caused a row. Where the clock did, the latest before it that the sink has not passed.
    pub fn anchors(&self, sink: &str, row: Position) -> Vec<&str> {
        if let Some(hand) = self.sources.get(&row.source) {
            let cause = hand.index_of(row.row).and_then(|at| hand.held.get(at));
            return cause.map(|held| held.id.as_str()).into_iter().collect();
        }
        let Some(Progress { sources, through, .. }) = self.sinks.get(sink) else { return Vec::new() };
        let in_hand = sources.iter().filter_map(|source| self.sources.get(source)).flat_map(|hand| {
            let earlier = hand.held.partition_point(|held| held.position.is_some_and(|it| it < row));
            let is_unpassed = move |held: &&Held| held.position.is_some_and(|it| it >= *through);
            hand.held.range(..earlier).rev().take_while(is_unpassed)
        });
        in_hand.take(MOST_ANCHORS).map(|held| held.id.as_str()).collect()
    }

    fn reach(&mut self, sink: &str, through: Position) -> Commands {
        let mut acks = Commands::default();
        let Some(progress) = self.sinks.get_mut(sink) else { return acks };
        progress.through = through;
        for source in &self.sinks[sink].sources {
            let Some(hand) = self.sources.get_mut(source) else { continue };
            let fed = self.sinks.values().filter(|sink| sink.sources.contains(source));
            let passed = fed.map(|sink| sink.through).min().unwrap_or(START);
            while let Some(held) = hand.held.pop_front_if(|held| held.position.is_some_and(|it| it < passed))
            {
                hand.done += 1;
                (self.tuples, self.bytes) = (self.tuples - 1, self.bytes - held.bytes);
                acks = acks.ack(&held.id);
            }
        }
        acks
    }

    /// Fails all that are in hand.
    pub fn abandon(&mut self) -> Commands {
        self.sinks.clear();
        let held = std::mem::take(&mut self.sources).into_values().flat_map(|hand| hand.held);
        held.fold(Commands::default(), |fails, held| fails.fail(&held.id))
    }
}
