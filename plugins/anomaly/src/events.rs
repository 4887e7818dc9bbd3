//! Turns the rows that pass a limit into one signal for each event.

use std::collections::VecDeque;

use contextor_sdk::{Time, state};

use crate::season::{SLOTS, slot_of};

/// An event is over after so many rows within the limits.
const QUIET_ROWS: u32 = 64;
/// Before that, a sudden change is a new event if there was none for so many rows, and it is this many times as large
/// as the event has lately been.
const QUIET_ROWS_BEFORE_SUDDEN: u32 = 16;
const ESCALATION: f64 = 2.0;
/// It must also be this many times the threshold.
const CLEARLY: f64 = 1.5;
/// The event's recent peak halves in 24 rows.
const DECAY: f64 = 0.9715;
/// What has happened at this time of day on two of so many days is usual, up to this many times its size. This
/// matters where a day has more rows than the peaks of a feature remember.
const RECURRENCE_DAYS: i64 = 14;
const RECURRENCE_MARGIN: f64 = 1.5;

/// How far a row's features are on the way to their limits. Above 1, they are beyond.
#[derive(Default)]
pub struct Ratios {
    pub largest: f64,
    /// Of the features that look at only a few rows.
    pub sudden: f64,
}

#[state]
pub struct Events {
    /// How many more quiet rows the current event needs to end.
    rest: u32,
    sudden_rest: u32,
    peak: f64,
    /// The slots in which a limit was passed, each with its largest ratio.
    recent: VecDeque<(i64, f64)>,
    slot: i64,
    /// The ratio that is usual in this slot, less 1.
    allowance: f64,
}

impl Events {
    /// Returns the row's ratio, and whether the row begins an event.
    #[inline]
    pub fn add(&mut self, time: Time, ratios: &Ratios, threshold: f64) -> (f64, bool) {
        let usual = self.usual_ratio(slot_of(time), ratios.largest);
        let (ratio, sudden) = (ratios.largest / usual, ratios.sudden / usual);
        self.peak *= DECAY;
        let escalates = self.sudden_rest == 0 && sudden > (ESCALATION * self.peak).max(CLEARLY * threshold);
        let is_signal = ratio > threshold && (self.rest == 0 || escalates);
        self.rest = if ratio > threshold { QUIET_ROWS } else { self.rest.saturating_sub(1) };
        self.sudden_rest =
            if sudden > threshold { QUIET_ROWS_BEFORE_SUDDEN } else { self.sudden_rest.saturating_sub(1) };
        self.peak = if ratio > threshold {
            self.peak.max(ratio)
        } else if self.rest > 0 {
            self.peak
        } else {
            0.0
        };
        (ratio, is_signal)
    }

    fn usual_ratio(&mut self, slot: i64, ratio: f64) -> f64 {
        if slot != self.slot {
            self.slot = slot;
            self.recent.retain(|(then, _)| (-1..=RECURRENCE_DAYS * SLOTS + 1).contains(&(slot - then)));
            self.allowance = (RECURRENCE_MARGIN * self.second_largest_at(slot) - 1.0).max(0.0);
        }
        if ratio > 1.0 {
            match self.recent.iter_mut().rev().take(2).find(|(then, _)| *then == slot) {
                Some((_, largest)) => *largest = largest.max(ratio),
                None => self.recent.push_back((slot, ratio)),
            }
        }
        1.0 + self.allowance
    }

    /// Over the earlier days, in this slot or a neighbour.
    fn second_largest_at(&self, slot: i64) -> f64 {
        if self.recent.len() < 2 {
            return 0.0;
        }
        let mut days = [0.0f64; RECURRENCE_DAYS as usize + 1];
        for (then, ratio) in &self.recent {
            let ago = slot - then + 1;
            if ago >= SLOTS && ago % SLOTS <= 2 {
                let largest = &mut days[(ago / SLOTS) as usize];
                *largest = largest.max(*ratio);
            }
        }
        *days.select_nth_unstable_by(1, |a, b| b.total_cmp(a)).1
    }
}
