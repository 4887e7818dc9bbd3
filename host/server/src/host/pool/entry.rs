//! What the board says of a topology, in JSON.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};

use serde::{Deserialize, Serialize};

use crate::refusal::{Outcome, Refusal};
use crate::store::{Override, Revision, Text, Wanted};

const FORMAT: u32 = 1;
const PREFIX: &str = "topology/";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub format: u32,
    /// Tells it from a deleted one of its name.
    pub birth: u32,
    /// Its topics are named after this, and one that starts afresh gets another.
    pub life: u32,
    /// None once it is deleted. That stays on the board, for the servers that are away.
    pub wanted: Option<Wanted>,
    pub number: u32,
    pub revision: Revision,
    pub tasks: BTreeMap<String, Override>,
    /// How many take part, unless all do.
    pub servers: Option<u16>,
    /// The id of the server that its plugins come from.
    pub origin: String,
    /// The size of each by its SHA-256.
    pub plugins: BTreeMap<String, usize>,
}

pub fn key(topology: &str) -> String {
    format!("{PREFIX}{topology}")
}

pub fn topology_in(key: &str) -> Option<&str> {
    key.strip_prefix(PREFIX)
}

fn random() -> u32 {
    RandomState::new().hash_one(()) as u32
}

impl Entry {
    pub fn new(wanted: Option<Wanted>, number: u32, revision: Revision) -> Self {
        let (tasks, servers, origin, plugins) = Default::default();
        let (birth, life) = (random(), random());
        Entry { format: FORMAT, birth, life, wanted, number, revision, tasks, servers, origin, plugins }
    }

    pub fn afresh(self) -> Self {
        Entry { life: random(), ..self }
    }

    pub fn ended(&self) -> Self {
        Entry { wanted: Some(Wanted::Killed), ..self.clone() }
    }

    pub fn deleted(&self) -> Self {
        Entry::new(None, self.number, Revision { text: Text::default(), ..self.revision.clone() })
    }

    pub fn has_state(&self) -> bool {
        matches!(self.wanted, Some(Wanted::Running | Wanted::Paused))
    }

    pub(super) fn read(bytes: &[u8]) -> Outcome<Self> {
        let is_digest = |text: &String| text.len() == 64 && text.bytes().all(|it| it.is_ascii_hexdigit());
        let is_sound = |it: &Entry| it.format == FORMAT && it.number > 0 && it.plugins.keys().all(is_digest);
        serde_json::from_slice(bytes).ok().filter(is_sound).ok_or_else(|| {
            Refusal::conflict("the pool has it in a format that this version does not read")
                .help("Use the version that wrote it, or a later one.")
        })
    }

    pub(super) fn write(&self) -> Outcome<Vec<u8>> {
        serde_json::to_vec(self).map_err(Refusal::broken)
    }
}
