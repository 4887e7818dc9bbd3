//! A grid of numbered windows at regular times, in elapsed time or by a zone's calendar.

use contextor_model::time::{saturate, timestamp};
use contextor_model::window::{Alignment, TimeScale};
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Span};

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

/// Works in `i128`, so that no time and no length can overflow it.
pub struct Grid {
    size: i128,
    slide: i128,
    alignment: Alignment,
}

impl Grid {
    pub fn new(size: i64, slide: i64, alignment: &Alignment) -> Self {
        Grid { size: size.into(), slide: slide.into(), alignment: alignment.clone() }
    }

    /// Returns 1 if windows are `(start, end]`, and 0 if they are `[start, end)`.
    pub fn shift(&self) -> i64 {
        self.alignment.closed_right.into()
    }

    pub fn start(&self, window: i64) -> i64 {
        saturate(self.moment_at(self.start_reading(window.into())))
    }

    pub fn end(&self, window: i64) -> i64 {
        saturate(self.moment_at(self.start_reading(window.into()) + self.size))
    }

    pub fn last_instant(&self, window: i64) -> i64 {
        self.end(window).saturating_add(self.shift() - 1)
    }

    /// Returns the first window whose last instant is not before `time`.
    pub fn first_reaching(&self, time: i64) -> i64 {
        saturate(self.last_with_point_by(time, self.size) + 1)
    }

    /// Returns the first window that may be reported.
    pub fn first(&self) -> i64 {
        self.alignment.first.map_or(i64::MIN, |end| self.first_reaching(end.saturating_add(self.shift() - 1)))
    }

    /// Returns the last window that ends by `time`.
    pub fn last_ending_by(&self, time: i64) -> i64 {
        self.first_reaching(time.saturating_add(self.shift())) - 1
    }

    /// Returns the last window whose first instant is not after `time`.
    pub fn last_begun(&self, time: i64) -> i64 {
        saturate(self.last_with_point_by(time, 0))
    }

    /// Returns the first and last window that hold `time`. None if none does, or if one has a bound that overflows.
    pub fn windows_of(&self, time: i64) -> Option<(i64, i64)> {
        let (first, last) = (self.first_reaching(time), self.last_begun(time));
        (first <= last && self.start(first) > i64::MIN + 2 && self.end(last) < i64::MAX - 2)
            .then_some((first, last))
    }

    fn start_reading(&self, window: i128) -> i128 {
        window * self.slide - if self.alignment.closed_right { self.size } else { 0 }
    }

    /// Returns the last window in which the instant at `point` from its start is not after `time`.
    fn last_with_point_by(&self, time: i64, point: i128) -> i128 {
        let time = i128::from(time) - i128::from(self.shift());
        let mut window = (self.reading_at(time) - self.start_reading(0) - point).div_euclid(self.slide);
        // When clocks go back, a local time occurs twice, and the estimate may be a window short.
        while !matches!(self.alignment.scale, TimeScale::Elapsed)
            && self.moment_at(self.start_reading(window + 1) + point) <= time
        {
            window += 1;
        }
        window
    }

    fn reading_at(&self, time: i128) -> i128 {
        let offset = i128::from(self.alignment.offset);
        let wall = |zone: &TimeZone| {
            time + zone.to_offset(timestamp(saturate(time))).duration_since(jiff::tz::Offset::UTC).as_nanos()
                - offset
        };
        match &self.alignment.scale {
            TimeScale::Elapsed => time - offset,
            TimeScale::WallClock(zone) => wall(zone),
            TimeScale::Months(zone) => {
                let date = civil(wall(zone));
                (i128::from(date.year()) - 1970) * 12 + i128::from(date.month()) - 1
            }
        }
    }

    fn moment_at(&self, reading: i128) -> i128 {
        let offset = i128::from(self.alignment.offset);
        match &self.alignment.scale {
            TimeScale::Elapsed => reading + offset,
            TimeScale::WallClock(zone) => first_moment(zone, reading + offset),
            TimeScale::Months(zone) => {
                // The limits are far beyond every time that an `i64` can hold.
                let month = EPOCH.saturating_add(Span::new().months(reading.clamp(-60_000, 60_000) as i64));
                first_moment(zone, month.duration_since(EPOCH).as_nanos() + offset)
            }
        }
    }
}

fn civil(wall: i128) -> DateTime {
    EPOCH.saturating_add(SignedDuration::from_nanos_i128(wall))
}

/// Returns the time at which the zone's clocks first show `wall`, or jump past it.
fn first_moment(zone: &TimeZone, wall: i128) -> i128 {
    let under = |offset: jiff::tz::Offset| wall - i128::from(offset.seconds()) * 1_000_000_000;
    match zone.to_ambiguous_timestamp(civil(wall)).offset() {
        AmbiguousOffset::Unambiguous { offset } | AmbiguousOffset::Fold { before: offset, .. } => {
            under(offset)
        }
        AmbiguousOffset::Gap { before, after } => {
            let jump = zone.following(timestamp(saturate(under(after)))).next();
            jump.map_or(under(before), |jump| jump.timestamp().as_nanosecond())
        }
    }
}
