//! How far one key's time has come, and which rows are too far ahead of it to be believed.

use contextor_model::time::{MINUTE, SECOND};
use serde::{Deserialize, Serialize};

/// A device's clock may gain so much on ours from one row to the next.
const SLACK: i64 = SECOND;
/// A jump is unusual if it is so many of the key's steps, and at least so long.
const UNUSUAL_STEPS: i64 = 10;
const UNUSUAL_JUMP: i64 = 10 * MINUTE;
/// The least time that the row after an outlier is waited for.
const MIN_WAIT: i64 = 2 * SECOND;
/// A longer delay is an outage, and no device's habit.
const MAX_BATCH: i64 = 15 * MINUTE;

/// When a row was taken, and when it came.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct RowTimes {
    pub time: i64,

    pub arrival: i64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ReorderWatermark {
    /// The latest time that is believed, and the arrival of its row.
    pub time: i64,
    arrival: i64,
    /// How much each of those grew when the time last did.
    step: i64,
    pause: i64,
    /// How much later than expected one of the key's rows has lately come, as the first of a batch does.
    last_delay: i64,
    /// The same, once that has happened twice.
    pub batch_delay: i64,
}

impl Default for ReorderWatermark {
    fn default() -> Self {
        Self { time: i64::MIN, arrival: i64::MIN, step: 0, pause: 0, last_delay: 0, batch_delay: 0 }
    }
}

impl ReorderWatermark {
    fn is_set(&self) -> bool {
        self.time != i64::MIN
    }

    #[inline]
    pub fn advance(&mut self, time: i64, arrival: i64) {
        if time <= self.time {
            return;
        }
        if self.is_set() {
            (self.step, self.pause) =
                (time.saturating_sub(self.time), arrival.saturating_sub(self.arrival).max(0));
            let seen =
                Some(self.pause - self.step).filter(|delay| (0..=MAX_BATCH).contains(delay)).unwrap_or(0);
            let (repeated, faded) = (seen.min(2 * self.last_delay), self.pause / 20);
            self.batch_delay = (self.batch_delay - faded).max(repeated + repeated / 4);
            self.last_delay = (self.last_delay - faded).max(seen);
        }
        (self.time, self.arrival) = (time, arrival);
    }

    /// If the row's clock may be wrong: up to when, on the stream's clock, the next row is waited for.
    #[inline]
    pub fn outlier_deadline(&self, RowTimes { time, arrival }: RowTimes, is_live: bool) -> Option<i64> {
        if time <= self.time {
            return None;
        }
        let is_ahead = time > arrival.saturating_add(SLACK);
        if !self.is_set() {
            return is_ahead.then_some(time);
        }
        let jump = time.saturating_sub(self.time);
        let gain = jump.saturating_sub(arrival.saturating_sub(self.arrival));
        let is_fast_replay = self.pause < self.step / 2 && jump / 2 <= self.step;
        let unusual = UNUSUAL_JUMP.max(self.step.saturating_mul(UNUSUAL_STEPS));
        match () {
            () if gain <= SLACK || is_fast_replay => None,
            () if is_ahead => Some(time),
            () => (is_live && gain > unusual)
                .then(|| arrival.saturating_add(MIN_WAIT.max(self.pause.saturating_mul(3)))),
        }
    }
}
