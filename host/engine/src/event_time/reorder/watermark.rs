//! How far one key's time has come, and which rows are too far ahead of it to be believed.

use contextor_model::time::{DAY, MINUTE, SECOND};
use serde::{Deserialize, Serialize};

/// A device's clock may gain so much on ours from one row to the next.
const SLACK: i64 = 10 * SECOND;
/// Among old rows, a jump is unusual if it is so many of the key's steps, and at least so long.
const UNUSUAL_STEPS: i64 = 10;
const UNUSUAL_JUMP: i64 = 10 * MINUTE;
/// The least time that the row after an outlier is waited for.
const LEAST_WAIT: i64 = 2 * SECOND;
/// A longer delay is an outage, and no device's habit.
const LONGEST_BATCH: i64 = 15 * MINUTE;

/// When a row was taken, and when it came.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Sighting {
    pub time: i64,
    /// The stream's clock.
    pub now: i64,
    pub arrival: i64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Watermark {
    /// The latest time that is believed, and the arrival of its row.
    pub time: i64,
    arrival: i64,
    /// How much each of those grew when the time last did.
    step: i64,
    pause: i64,
    /// How much later than expected the key's rows have lately come, as the first of a batch does.
    pub delay: i64,
}

impl Default for Watermark {
    fn default() -> Self {
        Watermark { time: i64::MIN, arrival: i64::MIN, step: 0, pause: 0, delay: 0 }
    }
}

impl Watermark {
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
                Some(self.pause - self.step).filter(|delay| (0..=LONGEST_BATCH).contains(delay)).unwrap_or(0);
            self.delay = (self.delay - self.pause / 20).max(seen + seen / 4);
        }
        (self.time, self.arrival) = (time, arrival);
    }

    /// If the row's clock may be wrong: up to when, on the stream's clock, the next row is waited for.
    #[inline]
    pub fn doubt(&self, Sighting { time, now, arrival }: Sighting, is_live: bool) -> Option<i64> {
        let is_current = (now.saturating_sub(SLACK)..=arrival.saturating_add(SLACK)).contains(&time);
        if is_current || time <= self.time {
            return None;
        }
        let is_ahead = time > arrival;
        if !self.is_set() {
            return is_ahead.then_some(time);
        }
        let jump = time.saturating_sub(self.time);
        let gain = jump.saturating_sub(arrival.saturating_sub(self.arrival));
        let is_fast_replay = self.pause < self.step / 2 && jump / 2 <= self.step;
        let unusual =
            if self.step == 0 { DAY } else { UNUSUAL_JUMP.max(self.step.saturating_mul(UNUSUAL_STEPS)) };
        match () {
            () if gain <= SLACK || is_fast_replay => None,
            () if is_ahead => Some(time),
            () => (is_live && gain > unusual)
                .then(|| arrival.saturating_add(LEAST_WAIT.max(self.pause.saturating_mul(3)))),
        }
    }
}
