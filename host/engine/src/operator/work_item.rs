//! What one task gets of each message that reaches its operator chain.

use serde::{Deserialize, Serialize};

use crate::channel::Signal;
use crate::data::{Batch, Key, Position, TIE_OF_CLOCK, Tie};

/// One task's share of one message.
pub struct WorkItem {
    pub rows: Option<Batch>,
    /// The slots that have a new key. They are opened before the first row.
    pub opened: Vec<(u32, Key)>,
    /// The keys that expired or were evicted, in order. Their slots get no more rows, and no new key in this work item.
    pub removed: Vec<RemovedKey>,
    pub frontier: Position,
    /// The latest event time of any row so far, if the head's timers follow its rows.
    pub latest_time: i64,
    pub signal: Option<Signal>,
    /// The keys that the task is to snapshot after this work item.
    pub changes: KeyChanges,
    /// How many keys all the chain's tasks have together.
    pub chain_keys: usize,
    /// The indices of the rows that name no valid task, with the reasons. Such rows go to the first task.
    pub misdirected: Vec<(usize, String)>,
    /// The index in the chain of the operator that gets the rows.
    pub entry: usize,
}

impl WorkItem {
    pub fn idle(frontier: Position, signal: Option<Signal>, latest_time: i64) -> Self {
        let (rows, opened, removed, changes, chain_keys, misdirected, entry) = Default::default();
        WorkItem {
            rows,
            opened,
            removed,
            frontier,
            latest_time,
            signal,
            changes,
            chain_keys,
            misdirected,
            entry,
        }
    }
}

/// What has become of a task's keys since the last checkpoint.
#[derive(Default)]
pub struct KeyChanges {
    /// The keys that are new or have had a row. If `is_all`, the others too.
    pub keys: Vec<ActiveKey>,
    pub is_all: bool,
    /// The keys of the last checkpoint that have been removed.
    pub removed: Vec<Key>,
}

pub struct ActiveKey {
    pub slot: u32,
    pub key: Key,
    pub last_seen: Option<LastSeen>,
}

/// When a key had its last row. This type is part of the checkpoint format.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct LastSeen {
    /// Orders the node's LRU list. The key that has been silent longest has the lowest rank.
    pub rank: u64,
    pub arrival: i64,
}

#[derive(Clone, Copy)]
pub struct RemovedKey {
    pub slot: u32,
    pub at: Position,
    pub tie: Tie,
}

impl RemovedKey {
    /// Whether silence removed the key, as the clock passed `at`. Otherwise it was evicted for the row after `tie`.
    pub fn has_expired(&self) -> bool {
        self.tie == TIE_OF_CLOCK
    }
}
