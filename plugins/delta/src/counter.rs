//! Works out what a counter has really counted.
//!
//! A reading that falls may be a reset, a wrap or a fault, and often only the next one tells. So a doubtful reading
//! counts for nothing at first, and what was used is credited once it is certain.

use contextor_sdk::{Duration, Time, state};

use crate::pace::Pace;
use crate::reading::Reading;

/// A smaller fall, as a share of the reading, is no reset.
const DIP: f64 = 0.1;
/// Times the usual amount: what may be believed at once, and what may once another reading agrees.
const LIKELY: f64 = 10.0;
const POSSIBLE: f64 = 100.0;
/// Times the largest step so far.
const ONE_STEP: f64 = 1.5;
/// Readings that are further apart belong to different recordings, or one of them has a wrong time.
const LONGEST_GAP: Duration = Duration(366 * 24 * 3600 * Duration::SECOND.0);
/// So many rises show a counter's pace, or that it goes on from a lower level.
const ENOUGH_RISES: u32 = 3;
/// A counter that leaves 0 by this much may have begun with a stray zero.
const LARGE_START: f64 = 1000.0;
/// A leap that has been read so often is no spike.
const LONGEST_SPIKE: u32 = 10;
/// Of the readings that one verdict ignores.
const MOST_COUNTED: u32 = 1 << 20;

#[state]
pub struct Counter {
    /// The last reading that was believed.
    pub last: Reading,
    pace: Pace,
    /// What was credited for a reading that proved to be wrong. It is taken off what follows.
    owed: f64,
    doubt: Option<Box<Doubt>>,
    /// Or wrap.
    last_reset: Option<Box<Turn>>,
    /// If the last rise was unusually large.
    last_leap: Option<Box<Turn>>,
}

/// The readings since the last that was believed. They lie all below it, or all far above.
#[state]
struct Doubt {
    first: Reading,
    latest: Reading,
    count: u32,
    rises: u32,
}

/// A change that was believed, and that a return to the level before it would still disprove.
#[state]
struct Turn {
    before: Reading,
    pace: Pace,
    credited: f64,
    readings: u32,
}

impl Turn {
    fn is_recent(&self) -> bool {
        self.readings <= ENOUGH_RISES
    }
}

#[derive(Default)]
pub struct Verdict {
    /// And since when.
    pub used: Option<(f64, Time)>,
    pub is_reset: bool,
    pub ignored: Vec<Ignored>,
}

pub struct Ignored {
    pub value: f64,
    pub reason: &'static str,
    pub count: u32,
}

impl Verdict {
    pub fn ignore(&mut self, reading: Reading, reason: &'static str, count: u32) {
        self.ignored.push(Ignored { value: reading.value(), reason, count });
    }
}

impl Counter {
    pub fn starting_at(first: Reading) -> Self {
        Counter { last: first, ..Counter::default() }
    }

    #[inline]
    pub fn read(&mut self, reading: Reading, width: Option<f64>) -> Verdict {
        let (mut verdict, rise) = (Verdict::default(), reading.minus(self.last));
        if self.doubt.is_none()
            && self.last_reset.is_none()
            && self.last_leap.is_none()
            && (0.0..=self.pace.peak()).contains(&rise)
        {
            self.credit(reading, rise, 1, &mut verdict);
        } else {
            self.weigh(reading, width, &mut verdict);
        }
        verdict
    }

    #[inline(never)]
    fn weigh(&mut self, reading: Reading, width: Option<f64>, verdict: &mut Verdict) {
        match self.doubt.take() {
            Some(leap) if leap.first.minus(self.last) > 0.0 => {
                self.after_leap(*leap, reading, width, verdict)
            }
            Some(fall) => self.after_fall(*fall, reading, width, verdict),
            None if reading.minus(self.last) < 0.0 => self.fall(reading, width, verdict),
            None => self.rise(reading, 1, verdict),
        }
    }

    #[inline]
    fn credit(&mut self, reading: Reading, used: f64, readings: u32, verdict: &mut Verdict) {
        // A large debt would hold the changes at 0 for long, so it is settled at once, with a change below 0.
        let repaid = if self.owed > LIKELY * self.pace.peak() { self.owed } else { used.min(self.owed) };
        (self.owed, self.last_leap) = (self.owed - repaid, None);
        verdict.used = Some((used - repaid, self.last.time));
        self.pace.learn(used, reading.time - self.last.time, readings);
        self.last = reading;
    }

    fn doubt(&mut self, reading: Reading) {
        self.doubt = Some(Box::new(Doubt { first: reading, latest: reading, count: 1, rises: 0 }));
    }

    fn scale(&self, reading: Reading, readings: u32) -> Option<f64> {
        self.pace.scale(reading.time - self.last.time, readings)
    }

    /// The most that can have been used by the time of the reading.
    fn most(&self, reading: Reading, readings: u32) -> f64 {
        (POSSIBLE * self.pace.peak())
            .max(LIKELY * self.pace.expected(reading.time - self.last.time, readings))
    }

    fn has_never_left_zero(&self) -> bool {
        self.pace.rises == 0 && self.last.value() == 0.0
    }

    /// Whether the counter can have come so far from 0 in one step.
    fn is_one_step(&self, value: f64) -> bool {
        value <= ONE_STEP * self.pace.peak()
    }

    fn is_dip(&self, reading: Reading) -> bool {
        let fall = self.last.minus(reading);
        fall < DIP * self.last.value().abs() || self.is_one_step(fall) && !self.is_one_step(reading.value())
    }

    fn turn(&self, credited: f64, readings: u32) -> Box<Turn> {
        Box::new(Turn { before: self.last, pace: self.pace, credited, readings })
    }

    /// Whether `one` is nearer than `other` to what is usually used from `since` to `reading`.
    fn is_likelier(&self, one: f64, other: f64, (since, reading, readings): (Reading, Reading, u32)) -> bool {
        let expected = self.pace.expected(reading.time - since.time, readings);
        (one - expected).abs() < (other - expected).abs()
    }

    /// Whether the reading has jumped back to the level before the last reset, which was then a fault.
    fn disproves_reset(&self, reading: Reading, readings: u32) -> bool {
        let Some(Turn { before, credited, readings: low, .. }) = self.last_reset.as_deref() else {
            return false;
        };
        let (rise, direct) = (reading.minus(self.last), reading.minus(*before));
        let has_jumped = self.last.value() < before.value() / 2.0
            || rise > LIKELY * self.scale(reading, readings).unwrap_or_default();
        direct >= 0.0
            && has_jumped
            && !self.is_one_step(rise)
            && !self.is_likelier(credited + rise, direct, (*before, reading, low + readings))
    }

    /// Takes back what was credited since the turn, and goes on from the reading before it.
    fn undo(&mut self, turn: Turn, reason: &'static str, verdict: &mut Verdict) {
        verdict.ignore(self.last, reason, turn.readings);
        (self.last, self.pace, self.owed) = (turn.before, turn.pace, self.owed + turn.credited);
    }

    fn undo_reset(&mut self, reading: Reading, readings: u32, verdict: &mut Verdict) {
        let Some(reset) = self.last_reset.take() else { return };
        let readings = reset.readings + readings;
        self.undo(*reset, "stray", verdict);
        self.credit(reading, reading.minus(self.last), readings, verdict);
    }

    /// Whether the reading goes on from the level before a leap, and so shows that to have been a spike.
    fn disproves(leap: &Turn, reading: Reading) -> bool {
        let is_restart = match leap.pace.rises {
            0 => leap.before.value() < DIP * leap.credited,
            _ => reading.value() <= 2.0 * leap.pace.peak(),
        };
        !is_restart && (0.0..DIP * leap.credited).contains(&reading.minus(leap.before))
    }

    fn rise(&mut self, reading: Reading, readings: u32, verdict: &mut Verdict) {
        let (rise, scale) = (reading.minus(self.last), self.scale(reading, readings).unwrap_or_default());
        if self.disproves_reset(reading, readings) {
            let is_near = |reset: &Turn| {
                reading.minus(reset.before) <= (DIP * reset.before.value()).max(LIKELY * scale)
            };
            return match self.last_reset.as_deref().is_some_and(|reset| reset.is_recent() && is_near(reset)) {
                true => self.undo_reset(reading, readings, verdict),
                // It may as well be a spike.
                false => self.doubt(reading),
            };
        }
        let level = self.last.value().abs();
        let is_leap = match self.pace.rises {
            0 => rise >= LARGE_START.max(LIKELY * level),
            1..ENOUGH_RISES => rise > level.max(self.most(reading, readings)),
            _ => rise > self.most(reading, readings),
        };
        if is_leap {
            return self.doubt(reading);
        }
        self.last_reset.take_if(|reset| reading.minus(reset.before) >= 0.0);
        if let Some(reset) = &mut self.last_reset {
            (reset.credited, reset.readings) =
                (reset.credited + rise, reset.readings.saturating_add(1).min(MOST_COUNTED));
        }
        let usual = if self.pace.rises == 0 { DIP * level } else { LIKELY * self.pace.peak() };
        let leap = (rise > usual).then(|| self.turn(rise, 1));
        self.credit(reading, rise, readings, verdict);
        self.last_leap = leap;
    }

    fn after_leap(&mut self, mut leap: Doubt, reading: Reading, width: Option<f64>, verdict: &mut Verdict) {
        let (height, rise) = (leap.first.minus(self.last), reading.minus(leap.first));
        if rise < -height / 2.0 {
            verdict.ignore(leap.first, "spike", leap.count);
            return match reading.minus(self.last) < 0.0 {
                true => self.fall(reading, width, verdict),
                false => self.rise(reading, leap.count + 1, verdict),
            };
        }
        if rise <= 0.0 && (leap.count < LONGEST_SPIKE || self.has_never_left_zero()) {
            leap.count = (leap.count + 1).min(MOST_COUNTED);
            self.doubt = Some(Box::new(leap));
            return;
        }
        if self.disproves_reset(reading, leap.count + 1) {
            return self.undo_reset(reading, leap.count + 1, verdict);
        }
        let is_one_jump = rise * POSSIBLE < height;
        let is_impossible =
            |scale: f64| height > (DIP * self.last.value().abs()).max(POSSIBLE * POSSIBLE * scale);
        if is_one_jump && self.has_never_left_zero() {
            verdict.ignore(self.last, "stray", 1);
            self.last = leap.first;
        } else if is_one_jump && self.scale(leap.first, 1).is_some_and(is_impossible) {
            // It is a long spike, or else another meter, which counts from its first reading.
            leap.rises += u32::from(reading.minus(leap.latest) > 0.0);
            if leap.rises < ENOUGH_RISES {
                (leap.latest, leap.count) = (reading, (leap.count + 1).min(MOST_COUNTED));
                self.doubt = Some(Box::new(leap));
                return;
            }
            (verdict.is_reset, self.last) = (true, leap.first);
        }
        self.last_reset = None;
        self.credit(reading, reading.minus(self.last), leap.count + 1, verdict);
    }

    fn fall(&mut self, reading: Reading, width: Option<f64>, verdict: &mut Verdict) {
        if reading.time - self.last.time > LONGEST_GAP {
            verdict.is_reset = true;
            return *self = Counter { pace: self.pace, ..Counter::starting_at(reading) };
        }
        if let Some(leap) = self.last_leap.take_if(|leap| Self::disproves(leap, reading)) {
            self.undo(*leap, "spike", verdict);
            return self.credit(reading, reading.minus(self.last), 2, verdict);
        }
        let (value, before) = (reading.value(), self.last.value());
        // A 0 may well be a failed read.
        let is_certain = |used: &f64| match self.scale(reading, 1) {
            scale if value == 0.0 => *used <= 2.0 * scale.unwrap_or(1.0),
            scale => scale.is_none_or(|scale| *used <= LIKELY * scale),
        };
        if let Some(used) = self.wrapped(reading, width, 1).filter(is_certain) {
            return self.restart(reading, used, 1, verdict);
        }
        // What a reset can have counted to since the last reading. Any more waits for the next one to agree.
        let plausible = |scale: f64| (before / POSSIBLE).clamp(2.0 * scale, LIKELY * scale).min(before / 2.0);
        let most = self.scale(reading, 1).map_or(LARGE_START.min(DIP * before), plausible);
        if value > 0.0 && value < most {
            verdict.is_reset = true;
            return self.restart(reading, value, 1, verdict);
        }
        if self.is_dip(reading) {
            verdict.ignore(reading, "dip", 1);
        }
        self.doubt(reading);
    }

    /// What was used, if the counter has wrapped.
    fn wrapped(&self, reading: Reading, width: Option<f64>, readings: u32) -> Option<f64> {
        let (width, used) = (width?, reading.minus_across(self.last, width?));
        let most = match self.scale(reading, readings) {
            None => width / 2.0,
            Some(scale) => {
                (LIKELY * scale).clamp((POSSIBLE * scale).min(DIP * width), width / 2.0).max(2.0 * scale)
            }
        };
        (0.0..=most).contains(&used).then_some(used)
    }

    fn restart(&mut self, reading: Reading, used: f64, readings: u32, verdict: &mut Verdict) {
        // A fall within a fault is part of that fault.
        let earlier = self
            .last_reset
            .take()
            .filter(|reset| reset.is_recent() && self.last.value() < DIP * reset.before.value());
        let mut reset = earlier.unwrap_or_else(|| self.turn(0.0, 0));
        (reset.credited, reset.readings) =
            (reset.credited + used, (reset.readings + readings).min(MOST_COUNTED));
        self.last_reset = Some(reset);
        self.credit(reading, used, readings, verdict);
    }

    fn after_fall(&mut self, mut fall: Doubt, reading: Reading, width: Option<f64>, verdict: &mut Verdict) {
        let (is_dip, readings) = (self.is_dip(fall.first), fall.count + 1);
        let (value, direct, step) = (reading.value(), reading.minus(self.last), reading.minus(fall.latest));
        // The longer it has stayed down, the likelier a reset is.
        let is_from_zero = self.is_one_step(value / f64::from(fall.count.min(2)))
            || self.is_likelier(value, direct, (self.last, reading, readings));
        if direct >= 0.0 && !is_dip && is_from_zero {
            (verdict.is_reset, self.last_reset) = (true, None);
            return self.credit(reading, value, readings, verdict);
        }
        let is_other_fall = -step > DIP * fall.latest.value().abs()
            || is_dip != self.is_dip(reading) && (is_dip || !is_from_zero);
        if direct >= 0.0 || is_other_fall {
            if !is_dip {
                verdict.ignore(fall.first, "stray", fall.count);
            }
            return if direct >= 0.0 {
                self.rise(reading, readings, verdict)
            } else {
                self.fall(reading, width, verdict)
            };
        }
        if step > 0.0 && !is_dip {
            if let Some(used) = self.wrapped(reading, width, readings) {
                return self.restart(reading, used, readings, verdict);
            }
            let is_far_below = fall.first.value() < self.last.value() / 2.0;
            let is_reachable = match self.scale(reading, readings) {
                None => is_far_below && value <= LARGE_START.max(POSSIBLE * step),
                Some(_) if is_far_below => value <= self.most(reading, readings).max(LIKELY * step),
                Some(scale) => value <= 2.0 * scale,
            };
            if value > 0.0 && is_reachable {
                verdict.is_reset = true;
                return self.restart(reading, value, readings, verdict);
            }
        }
        // Another meter goes on at its own level. Old readings that come again do so faster than they were taken.
        let climbed = reading.minus(fall.first);
        (fall.latest, fall.count, fall.rises) =
            (reading, readings.min(MOST_COUNTED), fall.rises + u32::from(step > 0.0));
        let is_in_step = !is_dip || climbed <= LIKELY * self.pace.in_time(reading.time - fall.first.time);
        if fall.rises >= ENOUGH_RISES && climbed > 0.0 && is_in_step && step > 0.0 {
            verdict.is_reset = true;
            return self.restart(reading, climbed, readings, verdict);
        }
        if is_dip {
            verdict.ignore(reading, "dip", 1);
        }
        self.doubt = Some(Box::new(fall));
    }
}
