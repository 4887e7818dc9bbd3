//! What a checkpoint holds. These types, and all that they contain, are the format: changing one needs a new
//! version in `directory` and `changelog`, and a migration like `version_1`.

use contextor_model::Field;
use contextor_model::connector::Offset;
use serde::{Deserialize, Serialize};

use super::signature::Signatures;
use crate::data::{Arrival, Batch, Key};
use crate::event_time::cutover::Cutover;
use crate::event_time::{ReorderState, RepeatedHour};
use crate::operator::LastSeen;
use crate::window::WindowsSnapshot;

/// Pieces go by the names of sources, nodes and sinks, so they fit any chaining and any parallelism.
#[derive(Serialize, Deserialize)]
pub struct Checkpoint<Named = (String, Snapshot)> {
    pub header: CheckpointHeader,
    pub snapshots: Vec<Named>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct CheckpointHeader {
    /// Tells this state from all others, to brokers.
    pub id: u64,
    pub number: u64,
    pub taken_at: i64,
    /// Those that the run was started with, which are not to be applied again.
    pub resets: Vec<String>,
    pub signatures: Signatures,
}

/// Each with the name of its part.
pub type Snapshots = Vec<(String, Snapshot)>;

#[derive(Serialize, Deserialize)]
pub enum Snapshot {
    Source(SourceSnapshot),
    InputGate(InputGateSnapshot),
    /// One task's share of a node.
    Keys(OperatorSnapshot),
    Sink(SinkSnapshot),
}

/// Rows go by the layout of their input.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct InputGateSnapshot {
    /// Their turn in the merge has not come.
    pub waiting: Vec<(String, Batch)>,
    /// For inputs that go to every key, and the keys so far.
    pub last_broadcasts: Vec<(String, Batch)>,
    pub keys: Vec<Key>,
}

impl InputGateSnapshot {
    pub fn rows(&self) -> impl Iterator<Item = &(String, Batch)> {
        self.waiting.iter().chain(&self.last_broadcasts)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SourceSnapshot {
    /// The source's own, or its spool's.
    pub offset: Option<Offset>,
    /// The clock, and the count of rows and rejects, at the offset.
    pub clock: Arrival,
    pub count: u64,
    /// More than `count` if the cut went through a chunk.
    pub sent: u64,
    /// If it has a history.
    pub backfill: Option<BackfillState>,
    pub repeated_hour: RepeatedHour,
}

/// How far a history has come. It goes into checkpoints as it is.
#[derive(Clone, Serialize, Deserialize)]
pub struct BackfillState {
    /// On the stream's clock, its rows come before this, and live rows do not.
    pub began: i64,
    pub offset: Option<Offset>,
    pub is_read: bool,
    pub cutover: Cutover,
}

impl SourceSnapshot {
    pub fn unread(clock: Arrival) -> Self {
        Self { offset: None, clock, count: 0, sent: 0, backfill: None, repeated_hour: Default::default() }
    }
}

#[derive(Serialize, Deserialize)]
pub struct OperatorSnapshot {
    /// The stream's clock.
    pub now: i64,
    /// What the plugin called its kind of state.
    pub signature: String,
    /// The state of a plugin that has only one.
    pub global: Option<Vec<u8>>,
    /// The latest time of any key's row, for a node whose timers follow its rows.
    pub latest_time: i64,
    /// Those of the rows that the node holds to put them in order.
    pub held_fields: Vec<Field>,
    pub keys: Vec<KeySnapshot>,
}

#[derive(Serialize, Deserialize)]
pub struct KeySnapshot {
    pub key: Key,
    /// If the node forgets keys.
    pub last_seen: Option<LastSeen>,
    /// If the plugin has a state for each key.
    pub plugin: Option<Vec<u8>>,
    pub timer: Option<i64>,
    pub windows: Option<Box<WindowsSnapshot>>,
    pub order: Option<Box<ReorderState>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SinkSnapshot {
    /// The checkpoint after which it was new or reset. A destination's mark from before that is another's.
    pub since: u64,
    /// The last barrier that it passed.
    pub number: u64,
    /// From before the rows.
    pub offset: Option<Offset>,
    /// Unwritten; or if it delivers exactly once, to be committed under `number` unless they have been.
    pub rows: Option<Batch>,
}

impl Checkpoint {
    fn snapshots_of<'a>(&'a self, part: &str) -> impl Iterator<Item = &'a Snapshot> {
        self.snapshots.iter().filter(move |(name, _)| name == part).map(|(_, snapshot)| snapshot)
    }

    pub fn source(&self, name: &str) -> Option<&SourceSnapshot> {
        self.snapshots_of(name)
            .find_map(|snapshot| if let Snapshot::Source(it) = snapshot { Some(it) } else { None })
    }

    pub fn input_gate(&self, name: &str) -> Option<&InputGateSnapshot> {
        self.snapshots_of(name)
            .find_map(|snapshot| if let Snapshot::InputGate(it) = snapshot { Some(it) } else { None })
    }

    pub fn keys<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a OperatorSnapshot> {
        self.snapshots_of(name)
            .filter_map(|snapshot| if let Snapshot::Keys(it) = snapshot { Some(it) } else { None })
    }

    pub fn sink(&self, name: &str) -> Option<&SinkSnapshot> {
        self.snapshots_of(name)
            .find_map(|snapshot| if let Snapshot::Sink(it) = snapshot { Some(it) } else { None })
    }

    pub fn empty() -> Self {
        Checkpoint { header: CheckpointHeader::default(), snapshots: Vec::new() }
    }
}
