//! A topology's record in the pool's metadata topic. It is stored as JSON, so the stored names must not change.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};

use serde::{Deserialize, Serialize};

use crate::error::{ApiError, Result};
use crate::store::{DesiredState, ItemText, ParallelismOverride, Revision};

const FORMAT: u32 = 1;
const PREFIX: &str = "topology/";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct TopologyRecord {
    pub format: u32,
    /// Distinguishes the topology from a deleted one with the same name.
    #[serde(rename = "birth")]
    pub creation_id: u32,
    /// Part of the names of the topology's topics. A topology that starts without state gets a new id.
    #[serde(rename = "life")]
    pub state_id: u32,
    /// None after deletion. The record stays in the topic, for servers that are down at the time.
    pub wanted: Option<DesiredState>,
    /// The number of `revision`.
    pub number: u32,
    pub revision: Revision,
    /// The overrides of parallelism, by node.
    pub tasks: BTreeMap<String, ParallelismOverride>,
    /// The most servers that may be active. None means all.
    pub servers: Option<u16>,
    /// The id of the server that the plugins come from.
    pub origin: String,
    /// The size of each plugin, by its SHA-256.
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

impl TopologyRecord {
    pub fn new(wanted: Option<DesiredState>, number: u32, revision: Revision) -> Self {
        let (tasks, servers, origin, plugins) = Default::default();
        let (creation_id, state_id) = (random(), random());
        TopologyRecord {
            format: FORMAT,
            creation_id,
            state_id,
            wanted,
            number,
            revision,
            tasks,
            servers,
            origin,
            plugins,
        }
    }

    pub fn with_new_state_id(self) -> Self {
        TopologyRecord { state_id: random(), ..self }
    }

    pub fn ended(&self) -> Self {
        TopologyRecord { wanted: Some(DesiredState::Killed), ..self.clone() }
    }

    pub fn deleted(&self) -> Self {
        TopologyRecord::new(
            None,
            self.number,
            Revision { text: ItemText::default(), ..self.revision.clone() },
        )
    }

    pub fn has_state(&self) -> bool {
        matches!(self.wanted, Some(DesiredState::Running | DesiredState::Paused))
    }

    pub(super) fn read(bytes: &[u8]) -> Result<Self> {
        let is_digest = |text: &String| text.len() == 64 && text.bytes().all(|it| it.is_ascii_hexdigit());
        let is_sound =
            |it: &TopologyRecord| it.format == FORMAT && it.number > 0 && it.plugins.keys().all(is_digest);
        serde_json::from_slice(bytes).ok().filter(is_sound).ok_or_else(|| {
            ApiError::conflict("the pool has it in a format that this version does not read")
                .help("Use the version that wrote it, or a later one.")
        })
    }

    pub(super) fn write(&self) -> Result<Vec<u8>> {
        serde_json::to_vec(self).map_err(ApiError::internal)
    }
}
