//! What one task gets of each message that reaches its operator chain.

use serde::{Deserialize, Serialize};

use crate::channel::Signal;
use crate::data::batch::Batch;
use crate::data::key::Key;
use crate::data::order::{Stamp, TIE_OF_CLOCK, Tie};

/// One task's share of one message.
pub struct Work {
    pub rows: Option<Batch>,
    /// Slots that have a new key, from before the first row.
    pub opened: Vec<(u32, Key)>,
    /// In order. Such a slot gets no more rows, and no other key within this work.
    pub retired: Vec<Retired>,
    pub through: Stamp,
    /// As [`Router::latest_time`].
    pub latest_time: i64,
    pub signal: Option<Signal>,
    /// All the task's keys, if it is to save them after this work.
    pub residents: Vec<Resident>,
    /// The rows that name no task, and why. They are given to the first.
    pub misdirected: Vec<(usize, String)>,
    /// The place in the chain of the node that the rows are for.
    pub entry: usize,
}

impl Work {
    pub fn idle(through: Stamp, signal: Option<Signal>, latest_time: i64) -> Self {
        let (opened, retired, residents, misdirected) = Default::default();
        Work { rows: None, opened, retired, through, latest_time, signal, residents, misdirected, entry: 0 }
    }
}

pub struct Resident {
    pub slot: u32,
    pub key: Key,
    pub touch: Option<Touch>,
}

/// A key's last row.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Touch {
    /// Among all the node's keys, from the one that has been silent longest.
    pub rank: u32,
    pub arrival: i64,
}

#[derive(Clone, Copy)]
pub struct Retired {
    pub slot: u32,
    pub at: Stamp,
    pub tie: Tie,
}

impl Retired {
    /// By `state_ttl`, as the clock passed `at`; else it made room for the row after `tie`.
    pub fn has_expired(&self) -> bool {
        self.tie == TIE_OF_CLOCK
    }
}
