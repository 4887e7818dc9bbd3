//! What a checkpoint holds. These types, and all that they contain, are the format: changing one needs a new
//! version in `directory` and `changelog`, and a migration like `version_1`.

use std::collections::BTreeMap;

use contextor_model::Field;
use contextor_model::connector::Offset;
use serde::{Deserialize, Serialize};

use super::signature::Signature;
use crate::data::arrival::Arrival;
use crate::data::batch::Batch;
use crate::data::key::Key;
use crate::event_time::cutover::Seam;
use crate::event_time::{KeyOrder, RepeatedHour};
use crate::operator::Touch;
use crate::window::SavedWindows;

/// Pieces go by the names of sources, nodes and sinks, so they fit any chaining and any parallelism.
#[derive(Serialize, Deserialize)]
pub struct Checkpoint<Named = (String, Piece)> {
    pub heading: Heading,
    pub pieces: Vec<Named>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Heading {
    /// Tells this state from all others, to brokers.
    pub id: u64,
    pub number: u64,
    pub taken_at: i64,
    /// Those that the run was started with, which are not to be applied again.
    pub resets: Vec<String>,
    pub signatures: BTreeMap<String, Signature>,
}

#[derive(Serialize, Deserialize)]
pub enum Piece {
    Source(SavedSource),
    Inlet(SavedInlet),
    /// One task's share of a node.
    Keys(SavedKeys),
    Sink(SavedSink),
}

/// Rows go by the layout of their input.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SavedInlet {
    /// Their turn in the merge has not come.
    pub waiting: Vec<(String, Batch)>,
    /// For inputs that go to every key, and the keys so far.
    pub last_broadcasts: Vec<(String, Batch)>,
    pub keys: Vec<Key>,
}

impl SavedInlet {
    pub fn rows(&self) -> impl Iterator<Item = &(String, Batch)> {
        self.waiting.iter().chain(&self.last_broadcasts)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SavedSource {
    /// The source's own, or its spool's.
    pub offset: Option<Offset>,
    /// The clock, and the count of rows and rejects, at the offset.
    pub clock: Arrival,
    pub count: u64,
    /// More than `count` if the cut went through a chunk.
    pub sent: u64,
    /// If it has a history.
    pub past: Option<Past>,
    pub repeated_hour: RepeatedHour,
}

/// How far a history has come. It goes into checkpoints as it is.
#[derive(Clone, Serialize, Deserialize)]
pub struct Past {
    /// On the stream's clock, its rows come before this, and live rows do not.
    pub began: i64,
    pub offset: Option<Offset>,
    pub is_read: bool,
    pub seam: Seam,
}

impl SavedSource {
    pub fn unread(clock: Arrival) -> Self {
        SavedSource { offset: None, clock, count: 0, sent: 0, past: None, repeated_hour: Default::default() }
    }
}

#[derive(Serialize, Deserialize)]
pub struct SavedKeys {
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
    pub keys: Vec<SavedKey>,
}

#[derive(Serialize, Deserialize)]
pub struct SavedKey {
    pub key: Key,
    /// If the node forgets keys.
    pub touch: Option<Touch>,
    /// If the plugin has a state for each key.
    pub plugin: Option<Vec<u8>>,
    pub timer: Option<i64>,
    pub windows: Option<Box<SavedWindows>>,
    pub order: Option<Box<KeyOrder>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SavedSink {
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
    fn pieces_of<'a>(&'a self, part: &str) -> impl Iterator<Item = &'a Piece> {
        self.pieces.iter().filter(move |(name, _)| name == part).map(|(_, piece)| piece)
    }

    pub fn source(&self, name: &str) -> Option<&SavedSource> {
        self.pieces_of(name).find_map(|piece| if let Piece::Source(it) = piece { Some(it) } else { None })
    }

    pub fn inlet(&self, name: &str) -> Option<&SavedInlet> {
        self.pieces_of(name).find_map(|piece| if let Piece::Inlet(it) = piece { Some(it) } else { None })
    }

    pub fn keys<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a SavedKeys> {
        self.pieces_of(name).filter_map(|piece| if let Piece::Keys(it) = piece { Some(it) } else { None })
    }

    pub fn sink(&self, name: &str) -> Option<&SavedSink> {
        self.pieces_of(name).find_map(|piece| if let Piece::Sink(it) = piece { Some(it) } else { None })
    }

    pub fn empty() -> Self {
        Checkpoint { heading: Heading::default(), pieces: Vec::new() }
    }
}
