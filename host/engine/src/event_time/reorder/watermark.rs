//! A key's watermark in a reorder buffer, and the test for rows that are too far ahead of it to be believed.

use contextor_model::time::{MINUTE, SECOND};
use serde::{Deserialize, Serialize};

/// A device's clock may gain this much on the host's from one row to the next.
const SLACK: i64 = SECOND;
/// A jump in time is unusual if it exceeds this many of the key's steps, and `UNUSUAL_JUMP` too.
const UNUSUAL_STEPS: i64 = 10;
const UNUSUAL_JUMP: i64 = 10 * MINUTE;
/// The shortest wait for the row after an outlier.
const MIN_WAIT: i64 = 2 * SECOND;
/// A longer delay is an outage, and not a device that sends its readings in batches.
const MAX_BATCH_DELAY: i64 = 15 * MINUTE;

/// A row's event time, and its arrival.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct RowTimes {
    pub time: i64,

    pub arrival: i64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ReorderWatermark {
    /// The latest event time that is believed. `arrival` is the arrival of that row.
    pub time: i64,
    arrival: i64,
    /// How much `time` grew at the last advance. `pause` is how much `arrival` grew.
    step: i64,
    pause: i64,
    /// How much later than expected a recent row arrived, as the first row of a device's batch does.
    last_delay: i64,
    /// The delay to allow for. It is set once such a delay has been seen twice.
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
            let seen = Some(self.pause - self.step)
                .filter(|delay| (0..=MAX_BATCH_DELAY).contains(delay))
                .unwrap_or(0);
            let (repeated, faded) = (seen.min(2 * self.last_delay), self.pause / 20);
            self.batch_delay = (self.batch_delay - faded).max(repeated + repeated / 4);
            self.last_delay = (self.last_delay - faded).max(seen);
        }
        (self.time, self.arrival) = (time, arrival);
    }

    /// If the row's time may be wrong, returns until when on the stream clock to wait for the key's next row.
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
