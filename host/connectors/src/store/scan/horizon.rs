//! Holds the floor back while a transaction is open, for a table whose rows have no versions by which to find them later.

use std::collections::VecDeque;

use crate::store::Snapshot;

/// The most rows by which the floor is held back.
pub const MAX_HELD_ROWS: u64 = 500_000;

/// The minimum number of rows between two entries.
const STEP: u64 = 1000;

/// Entries for earlier rescans: the next transaction id at the start, and how many rows had been emitted by the end.
#[derive(Default)]
pub struct TransactionHorizon(VecDeque<(i64, u64)>);

impl TransactionHorizon {
    pub fn record(&mut self, snapshot: &Snapshot, emitted: u64) {
        if self.0.back().is_none_or(|(_, before)| emitted >= before + STEP) {
            self.0.push_back((snapshot.next, emitted));
        }
        while self.0.len() > 1
            && self.0.pop_front_if(|(_, before)| emitted > *before + MAX_HELD_ROWS).is_some()
        {}
    }

    /// Returns an upper bound on the rows emitted since the oldest open transaction began, or None if none is open.
    pub fn rows_since_open(&self, now: &Snapshot, emitted: u64) -> Option<u64> {
        let oldest = now.open.first()?;
        let before = self.0.iter().rfind(|(next, _)| next <= oldest);
        Some(before.map_or(MAX_HELD_ROWS, |(_, before)| emitted - before))
    }
}
