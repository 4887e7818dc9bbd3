//! What the reading was at this time of day, on earlier days and in earlier weeks.

use contextor_sdk::{Duration, Time, state};
use plugin_statistics::detection::median;

use crate::smoothing::{smaller, within};

/// A day is cut into half hours.
pub const SLOTS: i64 = 48;
const SLOT: i64 = 1800 * Duration::SECOND.0;
/// Today and three weeks.
const DAYS: i64 = 22;
/// With fewer days, their median is not to be trusted alone.
const ENOUGH_DAYS: usize = 3;
/// Over how many days a slot's spread is averaged.
const SPREAD_DAYS: f64 = 8.0;
/// The spread over all slots counts as much as this many days of one slot.
const PRIOR_DAYS: f64 = 4.0;
/// One day raises a slot's spread as if it were at most this many times the usual spread.
const LARGEST_SPREAD: f64 = 4.0;

pub fn slot_of(time: Time) -> i64 {
    time.0.div_euclid(SLOT)
}

#[state]
struct Day {
    number: i64,
    /// The mean of each slot, or NaN.
    means: Vec<f64>,
}

/// The mean distance of one slot's readings from their expected value.
#[state]
struct Spread {
    mean: f64,
    days: f64,
    /// Whether it was measured from a known pattern, and not from the overall mean that stood in for one.
    is_from_pattern: bool,
}

#[state]
struct Totals {
    rows: f64,
    sum: f64,
    distances: f64,
}

#[state]
pub struct Season {
    slot: Option<i64>,
    totals: Totals,
    /// The median of this slot's means on the last seven days.
    expected: f64,
    /// Whether this slot has been seen on at least two of those days.
    pub is_known: bool,
    /// The spreads of this slot and its neighbours, summed over their days.
    nearby: Spread,
    /// The least and the greatest of this slot's means one, two and three weeks ago.
    weekly_range: Option<(f64, f64)>,
    days: Vec<Day>,
    spreads: Vec<Spread>,
}

impl Season {
    /// `mean` and `spread` are those of all times of day. They stand in where a slot has too little history.
    #[inline]
    pub fn move_to(&mut self, time: Time, mean: f64, spread: f64) {
        let slot = slot_of(time);
        // A row that is a little out of order stays in the current slot.
        if self.slot.is_none_or(|current| slot != current && slot != current - 1) {
            self.close(spread);
            self.open(slot, mean);
        }
    }

    #[inline]
    pub fn add(&mut self, value: f64) {
        self.totals.rows += 1.0;
        self.totals.sum += value;
        self.totals.distances += (value - self.expected).abs();
    }

    pub fn expected(&self) -> f64 {
        self.expected
    }

    /// How far from the expected value readings lie at this time of day.
    #[inline]
    pub fn spread(&self, overall: f64) -> f64 {
        (self.nearby.mean + PRIOR_DAYS * overall) / (self.nearby.days + PRIOR_DAYS)
    }

    /// How far a value lies outside the range of the last three weeks.
    #[inline]
    pub fn weekly_difference(&self, value: f64) -> Option<f64> {
        self.weekly_range.map(|(least, most)| value - within(value, least, most))
    }

    fn close(&mut self, overall: f64) {
        let Some(slot) = self.slot else {
            self.days.resize(DAYS as usize, Day::default());
            return self.spreads.resize(SLOTS as usize, Spread::default());
        };
        let Totals { rows, sum, distances } = std::mem::take(&mut self.totals);
        let (number, in_day) = (slot.div_euclid(SLOTS), slot.rem_euclid(SLOTS) as usize);
        let day = &mut self.days[number.rem_euclid(DAYS) as usize];
        if day.number != number || day.means.is_empty() {
            *day = Day { number, means: vec![f64::NAN; SLOTS as usize] };
        }
        day.means[in_day] = sum / rows;
        let spread = &mut self.spreads[in_day];
        if self.is_known && !spread.is_from_pattern {
            (spread.days, spread.is_from_pattern) = (0.0, true);
        }
        let today = smaller(distances / rows, LARGEST_SPREAD * overall.max(spread.mean));
        spread.days = (spread.days + 1.0).min(SPREAD_DAYS);
        spread.mean += (today - spread.mean) / spread.days;
    }

    fn open(&mut self, slot: i64, mean: f64) {
        self.slot = Some(slot);
        let (today, in_day) = (slot.div_euclid(SLOTS), slot.rem_euclid(SLOTS) as usize);
        let days_ago = |days: i64| {
            let day = &self.days[(today - days).rem_euclid(DAYS) as usize];
            day.means.get(in_day).filter(|_| day.number == today - days).copied().unwrap_or(f64::NAN)
        };
        let [a, b, c] = [7, 14, 21].map(days_ago);
        self.weekly_range = Some((a.min(b).min(c), a.max(b).max(c))).filter(|range| !range.0.is_nan());
        let (mut means, mut count) = ([mean; 7], 0);
        for known in (1..=7).map(days_ago).filter(|mean| !mean.is_nan()) {
            means[count] = known;
            count += 1;
        }
        self.expected = median(&mut means[..count + usize::from(count < ENOUGH_DAYS)]);
        self.is_known = count >= 2;
        self.nearby = Spread::default();
        for neighbour in slot - 1..=slot + 1 {
            let Spread { mean, days, .. } = self.spreads[neighbour.rem_euclid(SLOTS) as usize];
            self.nearby.mean += mean * days;
            self.nearby.days += days;
        }
    }
}
