//! The totals of a key's last readings in constant time, as a queue of two stacks. Nothing is ever subtracted,
//! so a reading leaves no rounding error behind.

use contextor_sdk::state;
use plugin_statistics::{Totals, interpolate};

#[state]
pub struct Recent {
    /// The oldest on top, each with the totals of itself and all beneath it.
    older: Vec<(f64, Totals)>,
    newer: Vec<f64>,
    newer_totals: Totals,
    /// Only kept for the median.
    sorted: Vec<f64>,
}

impl Recent {
    /// For totals of all readings so far.
    pub fn add_for_ever(&mut self, value: f64) {
        self.newer_totals.add(value);
    }

    pub fn add(&mut self, value: f64, most: usize, sort: bool) {
        let left = if self.older.len() + self.newer.len() >= most { self.take_oldest() } else { None };
        self.newer.push(value);
        self.newer_totals.add(value);
        if sort {
            if let Some(left) = left {
                self.sorted.remove(self.sorted.partition_point(|other| *other < left));
            }
            self.sorted.insert(self.sorted.partition_point(|other| *other < value), value);
        }
    }

    fn take_oldest(&mut self) -> Option<f64> {
        if self.older.is_empty() {
            let mut totals = Totals::default();
            self.older.extend(self.newer.drain(..).rev().map(|value| {
                totals.add(value);
                (value, totals)
            }));
            self.newer_totals = Totals::default();
        }
        self.older.pop().map(|(value, _)| value)
    }

    pub fn totals(&self) -> Totals {
        let mut totals = self.older.last().map(|(_, totals)| *totals).unwrap_or_default();
        totals.merge(&self.newer_totals);
        totals
    }

    pub fn median(&self) -> Option<f64> {
        let count = self.sorted.len();
        Some(interpolate(self.sorted[count.checked_sub(1)? / 2], self.sorted[count / 2], 0.5))
    }
}
