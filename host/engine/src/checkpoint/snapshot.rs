//! The contents of a checkpoint. These types, and all the types in them, are the stored format. Changing one needs a
//! new version in `directory` and `changelog`, and a migration like `version_1`.

use contextor_model::Field;
use contextor_model::connector::Offset;
use serde::{Deserialize, Serialize};

use super::signature::Signatures;
use crate::data::{Arrival, Batch, Key};
use crate::event_time::cutover::Cutover;
use crate::event_time::{ReorderState, RepeatedHour};
use crate::operator::LastSeen;
use crate::window::WindowsSnapshot;

/// Snapshots are filed under the names of parts, so they can be restored with any chaining and any parallelism.
#[derive(Serialize, Deserialize)]
pub struct Checkpoint<Named = (String, Snapshot)> {
    pub header: CheckpointHeader,
    pub snapshots: Vec<Named>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct CheckpointHeader {
    /// A random number that identifies this state to brokers.
    pub id: u64,
    pub number: u64,
    pub taken_at: i64,
    /// The `--reset` flags that the run was started with, so that a restart does not apply them again.
    pub resets: Vec<String>,
    pub signatures: Signatures,
}

/// Each with the name of its part.
pub type Snapshots = Vec<(String, Snapshot)>;

#[derive(Serialize, Deserialize)]
pub enum Snapshot {
    Source(SourceSnapshot),
    InputGate(InputGateSnapshot),
    /// One task's share of a node's state.
    Keys(OperatorSnapshot),
    Sink(SinkSnapshot),
}

/// Which of a part's keys a snapshot lists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Coverage {
    /// All keys. They replace the stored keys.
    #[default]
    All,
    /// The keys that have changed since the last checkpoint.
    Changed,
    /// The store has the snapshot's keys already, under the part's present name.
    Stored,
}

/// Each batch is filed under the layout of its input.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct InputGateSnapshot {
    /// The rows whose turn in the merge has not come.
    pub waiting: Vec<(String, Batch)>,
    /// The last row of each broadcast input. `keys` are all the keys that such a row goes to.
    pub last_broadcasts: Vec<(String, Batch)>,
    pub keys: Vec<Key>,
    #[serde(skip)]
    pub coverage: Coverage,
}

impl InputGateSnapshot {
    pub fn rows(&self) -> impl Iterator<Item = &(String, Batch)> {
        self.waiting.iter().chain(&self.last_broadcasts)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SourceSnapshot {
    /// The connector's offset or, if the source has a spool, the spool's.
    pub offset: Option<Offset>,
    /// The stream clock at the offset. `count` is the number of rows and rejects before the offset.
    pub clock: Arrival,
    pub count: u64,
    /// The rows and rejects that were sent. It exceeds `count` if the barrier came in the middle of a chunk.
    pub sent: u64,
    /// None unless the source has a `history`.
    pub backfill: Option<BackfillState>,
    pub repeated_hour: RepeatedHour,
}

/// How far a source has read its `history`.
#[derive(Clone, Serialize, Deserialize)]
pub struct BackfillState {
    /// The history's rows come before this time on the stream clock, and live rows do not.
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

#[derive(Default, Serialize, Deserialize)]
pub struct OperatorSnapshot {
    /// The stream clock.
    pub now: i64,
    /// The plugin's state signature.
    pub signature: String,
    /// The state of a plugin with global scope.
    pub global: Option<Vec<u8>>,
    /// The latest time of any key's row, for a node whose timers follow its rows.
    pub latest_time: i64,
    /// The fields of the rows in the node's reorder buffer.
    pub held_fields: Vec<Field>,
    pub keys: Vec<KeySnapshot>,
    /// The keys that were removed since the last checkpoint. A key that has come back since is in `keys` too.
    #[serde(skip)]
    pub removed: Vec<Key>,
    #[serde(skip)]
    pub coverage: Coverage,
}

#[derive(Serialize, Deserialize)]
pub struct KeySnapshot {
    pub key: Key,
    /// None unless the node removes keys that are silent.
    pub last_seen: Option<LastSeen>,
    /// The plugin's state for this key, if its scope is keyed.
    pub plugin: Option<Vec<u8>>,
    pub timer: Option<i64>,
    pub windows: Option<Box<WindowsSnapshot>>,
    pub order: Option<Box<ReorderState>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SinkSnapshot {
    /// The checkpoint after which the sink was added or reset. Commit markers from before that belong to another sink.
    pub since: u64,
    /// The number of the last barrier that the sink has passed.
    pub number: u64,
    /// The writer's offset, from before `rows`.
    pub offset: Option<Offset>,
    /// The rows not yet written. An exactly-once sink commits them under `number`, unless it has done so already.
    pub rows: Option<Batch>,
}

impl Snapshot {
    pub fn coverage(&self) -> Coverage {
        match self {
            Snapshot::InputGate(InputGateSnapshot { coverage, .. })
            | Snapshot::Keys(OperatorSnapshot { coverage, .. }) => *coverage,
            Snapshot::Source(_) | Snapshot::Sink(_) => Coverage::Stored,
        }
    }

    pub fn set_coverage(&mut self, new: Coverage) {
        if let Snapshot::InputGate(InputGateSnapshot { coverage, .. })
        | Snapshot::Keys(OperatorSnapshot { coverage, .. }) = self
        {
            *coverage = new;
        }
    }

    pub fn without_keys(&self) -> Snapshot {
        match self {
            Snapshot::Source(source) => Snapshot::Source(source.clone()),
            Snapshot::Sink(sink) => Snapshot::Sink(sink.clone()),
            Snapshot::InputGate(gate) => Snapshot::InputGate(InputGateSnapshot {
                waiting: gate.waiting.clone(),
                last_broadcasts: gate.last_broadcasts.clone(),
                ..InputGateSnapshot::default()
            }),
            Snapshot::Keys(operator) => Snapshot::Keys(OperatorSnapshot {
                now: operator.now,
                signature: operator.signature.clone(),
                global: operator.global.clone(),
                latest_time: operator.latest_time,
                held_fields: operator.held_fields.clone(),
                ..OperatorSnapshot::default()
            }),
        }
    }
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
