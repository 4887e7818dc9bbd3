//! The rows with the highest priorities. The best of two parts' best are the best of the whole, so it merges.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use contextor_sdk::{Row, state};

use crate::{Held, Holder};

#[state]
pub struct Candidate {
    pub priority: f64,
    pub weight: f64,
    pub row: Held,
}

/// The lowest priority is the greatest, so that it is on top of the heap.
impl Ord for Candidate {
    fn cmp(&self, other: &Self) -> Ordering {
        other.priority.total_cmp(&self.priority)
    }
}

impl PartialOrd for Candidate {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Candidate {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Candidate {}

#[state]
pub struct Best {
    kept: BinaryHeap<Candidate>,
    highest_left_out: f64,
    seen: u64,
}

impl Best {
    #[inline]
    pub fn offer(&mut self, row: Row, priority: f64, weight: f64, size: usize, holder: &Holder) {
        if self.make_room(priority, size) {
            self.kept.push(Candidate { priority, weight, row: holder.hold(row, self.seen) });
        }
        self.seen += 1;
    }

    pub fn merge(&mut self, later: &Best, size: usize) {
        for candidate in &later.kept {
            if self.make_room(candidate.priority, size) {
                self.kept.push(Candidate { row: candidate.row.after(self.seen), ..*candidate });
            }
        }
        self.highest_left_out = self.highest_left_out.max(later.highest_left_out);
        self.seen += later.seen;
    }

    /// False if this priority is too low to be kept.
    #[inline]
    fn make_room(&mut self, priority: f64, size: usize) -> bool {
        let Some(lowest) = self.kept.peek().filter(|_| self.kept.len() >= size) else { return true };
        let displaces = priority > lowest.priority;
        let left_out = if displaces { lowest.priority } else { priority };
        if left_out > self.highest_left_out {
            self.highest_left_out = left_out;
        }
        if displaces {
            self.kept.pop();
        }
        displaces
    }

    /// Zero if every row was kept.
    pub fn highest_left_out(&self) -> f64 {
        self.highest_left_out
    }

    pub fn into_rows(self) -> Vec<Candidate> {
        let mut rows = self.kept.into_vec();
        rows.sort_unstable_by_key(|candidate| candidate.row.order());
        rows
    }
}
