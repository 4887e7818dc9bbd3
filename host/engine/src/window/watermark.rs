//! The rule of per-key watermarks: when a key's windows close.
//!
//! A key's watermark is the latest event time among its rows, less `lateness`. With several inputs, it is the minimum
//! over the inputs that are neither ended nor idle. A window closes when the watermark is past its last instant. When
//! no input is left, all windows close. Idleness is measured on the stream clock, never on the wall clock.
//!
//! Idleness does not close a punctual window early, and neither does a device's fast clock. The watermark of such a key
//! follows the stream clock.
//!
//! Idleness does not close a window that carries values on either. Its rows come in order, so the watermark is the time
//! of the key's last row. Once a live key is idle, its watermark runs on with the stream clock.

use std::ops::Range;

use contextor_model::timing::{MAX_GAP, Timing};
use contextor_model::window::{ALL_LATENESS, Carry, Window};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::CLOSE_ALL;

#[derive(Clone, Copy, Serialize, Deserialize)]
struct InputWatermark {
    time: i64,
    /// The watermark of a window upstream. It takes effect once all the rows of that instant have come.
    upstream: i64,
    /// The arrival of the input's last row. None once the input is idle.
    last_arrival: Option<i64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct KeyWatermark {
    /// Empty until the key's first row.
    inputs: SmallVec<[InputWatermark; 1]>,
    expires: Option<i64>,
    /// If windows carry values on: how far the time of the key's last row was behind the stream clock.
    #[serde(skip)]
    pub lag: i64,
    /// The key's last row came after a window that it belonged to had been reported.
    #[serde(skip)]
    was_delayed: bool,
}

impl KeyWatermark {
    /// Updates `lag`. One delayed row does not change it, but a second delayed row in succession does.
    pub fn note_lag(&mut self, lag: i64, is_delayed: bool) {
        if std::mem::replace(&mut self.was_delayed, is_delayed) || !is_delayed {
            self.lag = lag.max(0);
        }
    }
    pub fn expire_at(&mut self, due: i64) {
        self.expires = Some(due);
    }

    pub fn has_expired_by(&self, now: i64) -> bool {
        self.expires.is_some_and(|expires| expires <= now)
    }
}

pub struct WatermarkPolicy {
    lateness: i64,
    idle: Option<i64>,
    /// Rows are timed by their arrival, so a key's watermark runs on while the key is silent.
    by_arrival: bool,
    is_live: bool,
    punctual: bool,
    carry: Option<Carry>,
    ended: Vec<bool>,
}

impl WatermarkPolicy {
    pub fn new(window: &Window, inputs: usize, Timing { by_arrival, live, .. }: Timing) -> Self {
        let Window { lateness, idle, punctual, carry, .. } = *window;
        Self { lateness, idle, by_arrival, is_live: live, punctual, carry, ended: vec![false; inputs] }
    }

    pub fn carries(&self) -> bool {
        self.carry.is_some()
    }

    /// Returns until when a key's last value is known to have stood, if its input ends at `now` on the stream clock.
    pub fn known_until(&self, key: &KeyWatermark, last_row: i64, now: i64) -> i64 {
        let reached = if self.is_live { now.saturating_sub(key.lag) } else { now };
        if self.is_break(last_row, reached) { last_row } else { reached.max(last_row) }
    }

    /// Whether the gap is too long to carry a value across. No gap is, if the user has said how long a value stands.
    pub fn is_break(&self, from: i64, to: i64) -> bool {
        self.carry.is_some_and(|carry| carry.max_gap.is_none()) && to.saturating_sub(from) > MAX_GAP
    }

    pub fn end(&mut self, inputs: Range<usize>) {
        self.ended.iter_mut().take(inputs.end).skip(inputs.start).for_each(|ended| *ended = true);
    }

    pub fn reopen(&mut self) {
        self.ended.fill(false);
    }

    /// Advances the key's time on one input by a row.
    #[inline(always)]
    pub fn observe(
        &self,
        key: &mut KeyWatermark,
        input: usize,
        time: i64,
        arrival: i64,
        upstream: Option<i64>,
    ) {
        if key.inputs.is_empty() {
            key.inputs.resize(
                self.ended.len(),
                InputWatermark { time: i64::MIN, upstream: i64::MIN, last_arrival: Some(arrival) },
            );
        }
        let input = &mut key.inputs[input];
        (input.time, input.last_arrival) = (input.time.max(time), Some(arrival));
        if let Some(upstream) = upstream {
            input.upstream = input.upstream.max(upstream);
        }
    }

    /// Handles the stream clock passing `due`, and returns the key's new watermark.
    pub fn on_timer(&self, key: &mut KeyWatermark, due: i64) -> i64 {
        let has_expired = key.has_expired_by(due);
        for input in &mut key.inputs {
            input.time = input.time.max(input.upstream);
            input.last_arrival.take_if(|last_arrival| {
                has_expired || self.idle.is_some_and(|idle| last_arrival.saturating_add(idle) <= due)
            });
        }
        self.watermark(key, due + 1)
    }

    /// Returns the key's watermark. A window closes if its last instant is before the watermark.
    #[inline(always)]
    pub fn watermark(&self, key: &KeyWatermark, now: i64) -> i64 {
        if self.carry.is_some() && !self.punctual {
            return self.watermark_of_carried(key, now);
        }
        let mut time = self.active(key).map(|input| input.time).min();
        if self.punctual && self.ended.contains(&false) {
            time = Some(time.map_or(now, |time| time.min(now)));
        }
        match time {
            None => CLOSE_ALL,
            Some(_) if self.lateness == ALL_LATENESS => i64::MIN + 1,
            // The result stays above `FULL`, so that a full count window closes, and at most at `UNFINISHED`, so that
            // only the end of the input closes an unfinished one.
            Some(time) => (if self.by_arrival { now } else { time })
                .saturating_sub(self.lateness)
                .clamp(i64::MIN + 1, CLOSE_ALL - 1),
        }
    }

    fn watermark_of_carried(&self, key: &KeyWatermark, now: i64) -> i64 {
        let last_row = key.inputs.iter().map(|input| input.time).max().unwrap_or(i64::MIN);
        let watermark = match self.idle {
            _ if !self.ended.contains(&false) => return CLOSE_ALL,
            _ if self.by_arrival => now.saturating_sub(self.lateness),
            Some(idle) if !key.inputs.is_empty() && self.active(key).next().is_none() => {
                last_row.max(now.saturating_sub(key.lag).saturating_sub(idle))
            }
            _ => last_row,
        };
        watermark.clamp(i64::MIN + 1, CLOSE_ALL - 1)
    }

    /// Returns the next time on the stream clock at which the watermark may move without a row.
    #[inline(always)]
    pub fn next_due(&self, key: &KeyWatermark, closes_at: i64) -> Option<i64> {
        let follows_clock = self.idle.is_some() || self.by_arrival || self.punctual;
        if !follows_clock && key.inputs.iter().all(|input| input.upstream <= input.time) {
            return key.expires;
        }
        self.next_due_by_clock(key, closes_at)
    }

    fn next_due_by_clock(&self, key: &KeyWatermark, closes_at: i64) -> Option<i64> {
        let inputs = self.active(key).filter_map(|input| {
            if input.upstream > input.time {
                input.last_arrival
            } else {
                Some(input.last_arrival?.saturating_add(self.idle?))
            }
        });
        let closing = closes_at.saturating_add(self.lateness);
        let waits_for_clock =
            self.by_arrival || self.punctual && self.active(key).all(|input| input.time > closing);
        let closing = (waits_for_clock && self.lateness != ALL_LATENESS).then_some(closing);
        let runs_on = self.carry.is_some() && !self.punctual && self.active(key).next().is_none();
        let running_on =
            self.idle.filter(|_| runs_on).map(|idle| closes_at.saturating_add(key.lag).saturating_add(idle));
        inputs.chain(closing).chain(running_on).chain(key.expires).min()
    }

    /// Returns the smallest `lateness` that would have kept open a window whose last instant is `last`. None if it was
    /// not the watermark that closed the window.
    pub fn lateness_to_keep(&self, closed_before: i64, last: i64) -> Option<i64> {
        (closed_before > last).then(|| closed_before.saturating_sub(last).saturating_add(self.lateness))
    }

    #[inline]
    fn active<'a>(&'a self, key: &'a KeyWatermark) -> impl Iterator<Item = &'a InputWatermark> {
        key.inputs
            .iter()
            .zip(&self.ended)
            .filter(|(input, ended)| !**ended && input.last_arrival.is_some())
            .map(|(input, _)| input)
    }
}
