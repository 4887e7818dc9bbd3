//! The quantities that are watched, each worked out from the readings up to this row.

use contextor_sdk::{Time, state};
use plugin_statistics::detection::Resolution;

use crate::predictor::Predictor;
use crate::season::Season;
use crate::smoothing::{TINY, larger, smaller, smooth, within};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// The reading itself.
    Level,
    /// Its difference from the rows just before, in units of their spread.
    Contrast,
    /// Its difference from the predicted value, in units of the usual error.
    Error,
    /// The size of those errors, as a fourth root like the roughness.
    ErrorSize,
    /// Its difference from earlier days, in units of the spread at this time of day.
    Daily,
    /// Its difference from earlier weeks.
    Weekly,
    /// The size of its steps from row to row. The fourth root makes the distribution nearly normal.
    Roughness,
    /// Its steps beside its spread, and beside its steps over two rows. Both are small for a smooth curve and large for a zigzag.
    Shape,
}

pub const COUNT: usize = 20;

/// Each feature's kind, and the number of rows over which it is averaged.
#[rustfmt::skip]
pub const FEATURES: [(Kind, f64); COUNT] = [
    (Kind::Level, 1.0), (Kind::Contrast, 1.0), (Kind::Error, 1.0), (Kind::Daily, 1.0),
    (Kind::Level, 4.0), (Kind::Contrast, 4.0), (Kind::Daily, 4.0),
    (Kind::Level, 16.0), (Kind::Contrast, 16.0), (Kind::Daily, 16.0),
    (Kind::Weekly, 16.0), (Kind::Roughness, 16.0), (Kind::ErrorSize, 16.0),
    (Kind::Level, 64.0), (Kind::Daily, 64.0),
    (Kind::Weekly, 64.0), (Kind::Roughness, 64.0), (Kind::Shape, 64.0), (Kind::Shape, 64.0),
    (Kind::Level, 256.0),
];

/// The features that look at only a few rows come first.
pub const SUDDEN: usize = 7;

/// Over how many rows the long-run averages are taken.
const LONG_RUN: f64 = 2000.0;
/// Of white noise with a sigma of 1: the mean size of a step, and the mean distance from the mean.
const WHITE_STEP: f64 = 1.128;
const WHITE_DISTANCE: f64 = 0.798;

/// A recent mean and the spread around it, as they were some rows ago, before an event could move them.
#[state]
struct Baseline {
    spread: f64,
    past: [(f64, f64); 16],
}

impl Baseline {
    /// Takes in this row's mean and distance, and gives the mean and the spread of `delay` rows ago.
    #[inline(always)]
    fn exchange(&mut self, row: u64, delay: u64, mean: f64, distance: f64, width: f64) -> (f64, f64) {
        let now = (mean, smooth(&mut self.spread, distance, 2.0 * width));
        std::mem::replace(&mut self.past[(row % delay) as usize], now)
    }
}

/// Measures how well the daily differences fit steady noise, in which a row depends on the one before at most.
#[state]
struct Steadiness {
    last: f64,
    square: f64,
    product: f64,
    /// Of what the last row does not explain: its mean over 32 rows, its square, and the square of that mean.
    mean: f64,
    new_square: f64,
    mean_square: f64,
}

impl Steadiness {
    const ROWS: f64 = 1000.0;
    const LARGEST_CORRELATION: f64 = 0.9;

    #[inline(always)]
    fn add(&mut self, value: f64, weight: f64) {
        let (value, weight) = (within(value, -5.0, 5.0), larger(weight, 1.0 / Self::ROWS));
        self.square += (value * value - self.square) * weight;
        self.product += (value * self.last - self.product) * weight;
        let correlation = within(self.product / (self.square + 1e-9), 0.0, Self::LARGEST_CORRELATION);
        let new = value - correlation * std::mem::replace(&mut self.last, value);
        let mean = smooth(&mut self.mean, new, 32.0);
        self.new_square += (new * new - self.new_square) * weight;
        self.mean_square += (mean * mean - self.mean_square) * weight;
    }

    /// In steady noise, means of 32 rows vary as little as chance allows. This is 1 up to 1.25 times that, and 0 from 1.6.
    fn share(&self) -> f64 {
        let excess = (32.0 * self.mean_square / (self.new_square + 1e-9)).sqrt();
        within((1.6 - excess) / 0.35, 0.0, 1.0)
    }
}

#[state]
pub struct Features {
    rows: u64,
    /// The rows whose time of day had a known pattern.
    known_rows: f64,
    /// The last two readings.
    last: [f64; 2],
    /// Before it was clipped.
    last_reading: f64,
    /// Over 4, 16, 64, 256 and 1,024 rows.
    means: [f64; 5],
    /// Over 4, 16 and 64 rows.
    daily: [f64; 3],
    /// Each over 16 and 64 rows.
    weekly: [f64; 2],
    steps: [f64; 2],
    /// Over 64 rows: the distance from the recent mean, and the size of a step over two rows.
    spread: f64,
    double_steps: f64,
    /// In the long run: the mean, the size of a step, and the distances from the mean and from the daily pattern.
    mean: f64,
    step: f64,
    distance: f64,
    daily_distance: f64,
    resolution: Resolution,
    predictor: Predictor,
    pub knows_last_week: bool,
    steadiness: Steadiness,
    season: Season,
    baselines: [Baseline; 3],
}

impl Features {
    /// Starts as if readings like these had been seen for long.
    pub fn like(readings: &[f64]) -> Self {
        let count = readings.len() as f64;
        let mean = readings[0] + readings.iter().map(|value| value - readings[0]).sum::<f64>() / count;
        let spread = readings.iter().map(|value| (value - mean).abs()).sum::<f64>() / count;
        let step = readings.windows(2).map(|pair| (pair[1] - pair[0]).abs()).sum::<f64>() / count;
        let baseline = Baseline { spread, past: [(mean, spread); 16] };
        Features {
            last: [readings[0]; 2],
            last_reading: readings[0],
            means: [mean; 5],
            steps: [step; 2],
            spread,
            double_steps: step,
            predictor: Predictor::with_error(step),
            mean,
            step,
            distance: spread,
            daily_distance: spread,
            baselines: [baseline.clone(), baseline.clone(), baseline],
            ..Features::default()
        }
    }

    /// Returns the values of [`FEATURES`]. Only those of one row see `reading`. All averages take `clipped`, so that one
    /// absurd reading does not stay in them.
    #[inline(always)]
    pub fn add(&mut self, time: Time, reading: f64, clipped: f64) -> [f64; COUNT] {
        let row = self.rows;
        self.rows += 1;
        // The starting values count as 32 rows.
        let weight = larger(1.0 / (self.rows as f64 + 32.0), 1.0 / LONG_RUN);
        let [last, before_last] = self.last;
        self.last = [clipped, last];
        let step = (clipped - last).abs();
        self.step += (step - self.step) * weight;
        self.resolution.add((reading - std::mem::replace(&mut self.last_reading, reading)).abs());
        let least = self.least_spread();

        let (e1, e16) = self.predictor.add(reading - last, clipped - last, weight, 0.1 * least);

        let distances = [1, 2, 3].map(|at| (clipped - self.means[at]).abs());
        let widths = [4.0, 16.0, 64.0, 256.0, 1024.0];
        let [m4, m16, m64, m256, _] =
            std::array::from_fn(|at| smooth(&mut self.means[at], clipped, widths[at]));
        let mut contrast = |at: usize, value: f64, delay: u64, mean: f64| {
            let (mean, spread) = self.baselines[at].exchange(row, delay, mean, distances[at], widths[at + 1]);
            (value - mean) / (spread + least)
        };
        let (c1, c4, c16) =
            (contrast(0, reading, 1, m16), contrast(1, m4, 4, m64), contrast(2, m16, 16, m256));

        self.season.move_to(time, self.mean, self.daily_distance);
        self.season.add(clipped);
        let per_spread = 1.0 / larger(self.season.spread(self.daily_distance), least);
        let difference = clipped - self.season.expected();
        let d1 = (reading - self.season.expected()) * per_spread;
        let [d4, d16, d64] =
            std::array::from_fn(|at| smooth(&mut self.daily[at], difference * per_spread, widths[at]));
        self.steadiness.add(difference * per_spread, weight);
        let most = 8.0 * larger(self.daily_distance, least);
        // The distances of the first days, before there was a pattern, are soon forgotten.
        self.known_rows += f64::from(self.season.is_known);
        let daily_weight =
            if self.season.is_known { larger(weight, 2.0 / (self.known_rows + 16.0)) } else { weight };
        self.daily_distance += (smaller(difference.abs(), most) - self.daily_distance) * daily_weight;
        self.distance += ((clipped - self.mean).abs() - self.distance) * weight;
        self.mean += (clipped - self.mean) * weight;

        let weekly = self.season.weekly_difference(clipped);
        self.knows_last_week |= weekly.is_some();
        let [[w16, steps16], [w64, steps64]] = [0, 1].map(|at| {
            let steps = smooth(&mut self.steps[at], step, widths[at + 1]) + least;
            [smooth(&mut self.weekly[at], weekly.unwrap_or(0.0), widths[at + 1]), steps]
        });
        let [r16, r64] = [steps16, steps64].map(|steps| steps.sqrt().sqrt());
        let smoothness = steps64 / (smooth(&mut self.spread, distances[0], 64.0) + least);
        let double_steps = smooth(&mut self.double_steps, (clipped - before_last).abs(), 64.0) + least;
        let zigzag = steps64 / (steps64 + double_steps);
        let e16 = e16.sqrt().sqrt();
        [
            reading, c1, e1, d1, m4, c4, d4, m16, c16, d16, w16, r16, e16, m64, d64, w64, r64, smoothness,
            zigzag, m256,
        ]
    }

    /// A spread counts as at least this, so that a calm spell does not make the next ordinary step look large.
    #[inline(always)]
    fn least_spread(&self) -> f64 {
        0.2 * self.step + 0.3 * self.resolution.get() + TINY
    }

    /// The recent steps, as a multiple of those in the long run.
    pub fn roughening(&self) -> f64 {
        self.steps[1] / (self.step + TINY)
    }

    pub fn steadiness(&self) -> f64 {
        self.steadiness.share()
    }

    /// Whether the predictor does much better than a recent mean.
    pub fn is_predictable(&self) -> bool {
        self.predictor.usual_error() < 0.7 * self.baselines[0].spread
    }

    pub fn has_daily_pattern(&self) -> bool {
        self.daily_distance < 0.8 * self.distance
    }

    /// The range within which white noise alone would keep a feature that has this mean, to so many sigmas.
    pub fn noise_range(&self, feature: usize, mean: f64, sigmas: f64) -> (f64, f64) {
        let (kind, width) = FEATURES[feature];
        let sigma = match kind {
            Kind::Level | Kind::Weekly => self.step / WHITE_STEP,
            Kind::Contrast | Kind::Error | Kind::Daily => 0.5 / WHITE_DISTANCE,
            Kind::Roughness | Kind::ErrorSize => 0.15 * mean,
            Kind::Shape => 0.4 * mean,
        };
        // One step of the sensor's resolution is noise too.
        let step = if matches!(kind, Kind::Level | Kind::Weekly) { 1.1 * self.resolution.get() } else { 0.0 };
        let reach = (sigmas * sigma + step) / width.sqrt();
        if kind != Kind::Level {
            return (mean - reach, mean + reach);
        }
        // After a shift, the noise lies around the new level.
        let level = self.means[if width < 16.0 { 3 } else { 4 }];
        (smaller(mean, level) - reach, larger(mean, level) + reach)
    }
}
