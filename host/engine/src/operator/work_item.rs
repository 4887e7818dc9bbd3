//! What one task gets of each message that reaches its operator chain.

use serde::{Deserialize, Serialize};

use crate::channel::Signal;
use crate::data::{Batch, Key, Position, TIE_OF_CLOCK, Tie};

/// One task's share of one message.
pub struct WorkItem {
    pub rows: Option<Batch>,
    /// Slots that have a new key, from before the first row.
    pub opened: Vec<(u32, Key)>,
    /// In order. Such a slot gets no more rows, and no other key within this work.
    pub removed: Vec<RemovedKey>,
    pub frontier: Position,
    /// As [`KeyRouter::latest_time`].
    pub latest_time: i64,
    pub signal: Option<Signal>,
    /// All the task's keys, if it is to save them after this work.
    pub active_keys: Vec<ActiveKey>,
    /// The rows that name no task, and why. They are given to the first.
    pub misdirected: Vec<(usize, String)>,
    /// The place in the chain of the node that the rows are for.
    pub entry: usize,
}

impl WorkItem {
    pub fn idle(frontier: Position, signal: Option<Signal>, latest_time: i64) -> Self {
        let (rows, opened, removed, active_keys, misdirected, entry) = Default::default();
        WorkItem { rows, opened, removed, frontier, latest_time, signal, active_keys, misdirected, entry }
    }
}

pub struct ActiveKey {
    pub slot: u32,
    pub key: Key,
    pub last_seen: Option<LastSeen>,
}

/// A key's last row.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct LastSeen {
    /// Among all the node's keys, from the one that has been silent longest.
    pub rank: u32,
    pub arrival: i64,
}

#[derive(Clone, Copy)]
pub struct RemovedKey {
    pub slot: u32,
    pub at: Position,
    pub tie: Tie,
}

impl RemovedKey {
    /// By `state_ttl`, as the clock passed `at`; else it made room for the row after `tie`.
    pub fn has_expired(&self) -> bool {
        self.tie == TIE_OF_CLOCK
    }
}
