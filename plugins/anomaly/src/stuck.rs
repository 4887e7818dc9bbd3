//! Notices a value that repeats for longer than this sensor's values do.

use contextor_sdk::state;

use crate::peaks::MEMORY;
use crate::smoothing::{larger, smaller};

/// A run must be less likely than e to the minus this, if each repeat came by chance.
const SURPRISE: f64 = 18.0;
const SHORTEST_LIMIT: f64 = 5.0;
/// A run must be this many times as long as the longest usual one.
const MARGIN: f64 = 3.0;
/// The ratio goes no higher, so that a long run does not hide what follows it.
const LARGEST_RATIO: f64 = 2.0;

#[state]
pub struct Stuck {
    last: Option<f64>,
    rows: f64,
    repeats: f64,
    run: f64,
    longest: f64,
    limit: f64,
}

impl Stuck {
    /// Returns the run's length as a ratio to its limit. While `is_learning`, every run is usual.
    #[inline]
    pub fn add(&mut self, value: f64, is_learning: bool) -> f64 {
        if self.last.replace(value) != Some(value) {
            self.longest = larger(self.longest * (1.0 - 1.0 / MEMORY), smaller(self.run, self.limit));
            self.run = 0.0;
        } else {
            if self.run == 0.0 {
                self.limit = if is_learning { f64::INFINITY } else { self.next_limit() };
            }
            self.run += 1.0;
        }
        let ratio = if self.run == 0.0 { 0.0 } else { self.run / self.limit };
        if ratio <= 1.0 {
            self.rows += 1.0;
            self.repeats += f64::from(self.run > 0.0);
        }
        smaller(ratio, LARGEST_RATIO)
    }

    fn next_limit(&self) -> f64 {
        let chance = (self.repeats + 1.0) / (self.rows + 2.0);
        (SURPRISE / -chance.ln()).max(MARGIN * self.longest).max(SHORTEST_LIMIT)
    }
}
