//! Keeps the floor before the rows of a transaction that is still open, where rows have no versions to find them by.

use std::collections::VecDeque;

use crate::store::Snapshot;

/// At most so many rows are kept for that.
pub const MOST_HELD_ROWS: u64 = 500_000;

/// The least number of rows between two marks.
const STEP: u64 = 1000;

/// Marks of earlier sweeps: the next transaction's id at the start, and how many rows had been given by the end.
#[derive(Default)]
pub struct Horizon(VecDeque<(i64, u64)>);

impl Horizon {
    pub fn mark(&mut self, snapshot: &Snapshot, given: u64) {
        if self.0.back().is_none_or(|(_, before)| given >= before + STEP) {
            self.0.push_back((snapshot.next, given));
        }
        while self.0.len() > 1
            && self.0.pop_front_if(|(_, before)| given > *before + MOST_HELD_ROWS).is_some()
        {}
    }

    /// At most how many rows were given since the oldest open transaction began. None if none is open.
    pub fn rows_since_open(&self, now: &Snapshot, given: u64) -> Option<u64> {
        let oldest = now.open.first()?;
        let before = self.0.iter().rfind(|(next, _)| next <= oldest);
        Some(before.map_or(MOST_HELD_ROWS, |(_, before)| given - before))
    }
}
