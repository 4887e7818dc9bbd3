//! Learns how far each feature usually strays from its mean, and compares each row's features with that.
//!
//! A row only gathers sums and extremes. The limits follow from those once for each block of rows.

use contextor_sdk::state;

use crate::features::{COUNT, FEATURES, Features, Kind};
use crate::peaks::{Block, Peaks, Rule};
use crate::smoothing::{TINY, larger, smaller, within};

pub const BLOCK: u32 = 64;
/// Over how many rows a feature's mean and sigma are taken.
const MOMENT_ROWS: f64 = 5000.0;
/// A value counts towards the mean and sigma as if it were at most so many sigmas away.
const CLIP_SIGMAS: f64 = 5.0;
/// No limit is within so many sigmas of white noise.
const NOISE_SIGMAS: f64 = 5.0;
/// A young feature's limits are less sure. They widen by this factor times its width, divided by its rows.
const YOUTH: f64 = 3.0;

/// A level is within its limits up to so many of its own sigmas. Those include its cycles and drifts, and so are large.
const LEVEL_SIGMAS: f64 = 3.3;
/// A peak within so many sigmas is no outlier.
const USUAL_SIGMAS: f64 = 3.0;

// Each of the following is a pair: for restless data, and for steady noise, in which a new record means nothing.

/// The other features are within their limits up to so many of their own sigmas.
const SIGMAS: [f64; 2] = [4.7, 5.3];
/// See [`Rule`].
const MARGIN: [f64; 2] = [1.1, 1.4];
const LEVEL_MARGIN: [f64; 2] = [1.03, 1.4];
const GAP: [f64; 2] = [1.7, 1.4];

#[state]
struct History {
    rows: u64,
    variance: f64,
    above: Peaks,
    below: Peaks,
}

/// The lists are side by side, so that a row's work is done two features at a time.
#[state]
pub struct Limits {
    rows_in_block: u32,
    means: [f64; COUNT],
    /// The inverse distances from the mean to each limit, or 0 for a feature that is not yet judged.
    per_above: [f64; COUNT],
    per_below: [f64; COUNT],
    clips: [f64; COUNT],
    /// Of this block's deviations from the means.
    highest: [f64; COUNT],
    lowest: [f64; COUNT],
    sums: [f64; COUNT],
    squares: [f64; COUNT],
    histories: Vec<History>,
}

impl Limits {
    pub fn around(first: [f64; COUNT]) -> Self {
        Limits {
            means: first,
            clips: [f64::MAX; COUNT],
            highest: [f64::MIN; COUNT],
            lowest: [f64::MAX; COUNT],
            histories: vec![History::default(); COUNT],
            ..Limits::default()
        }
    }

    /// Returns each feature's deviation as a share of its limit.
    #[inline(always)]
    pub fn ratios(&self, values: &[f64; COUNT]) -> [f64; COUNT] {
        std::array::from_fn(|at| {
            let deviation = values[at] - self.means[at];
            larger(deviation * self.per_above[at], -deviation * self.per_below[at])
        })
    }

    pub fn is_above_mean(&self, feature: usize, value: f64) -> bool {
        value > self.means[feature]
    }

    /// Keeps a reading within twice its limits.
    #[inline(always)]
    pub fn clip(&self, reading: f64) -> f64 {
        within(reading, self.means[0] - 2.0 / self.per_below[0], self.means[0] + 2.0 / self.per_above[0])
    }

    /// Returns whether the block is full.
    #[inline(always)]
    pub fn add(&mut self, values: &[f64; COUNT]) -> bool {
        for (at, value) in values.iter().enumerate() {
            let deviation = value - self.means[at];
            self.highest[at] = larger(self.highest[at], deviation);
            self.lowest[at] = smaller(self.lowest[at], deviation);
            let clipped = within(deviation, -self.clips[at], self.clips[at]);
            self.sums[at] += clipped;
            self.squares[at] += clipped * clipped;
        }
        self.rows_in_block += 1;
        self.rows_in_block == BLOCK
    }

    /// Learns from the full block, and begins the next.
    pub fn end_block(&mut self, features: &Features, judges_weeks: bool) {
        let steadiness = features.steadiness();
        // While the variance is known to be high, the larger swings that come with it are no new event.
        let is_rough =
            |at: usize| FEATURES[at].0 == Kind::Roughness && self.histories[at].above.has_open_passed;
        let widening = if (0..COUNT).any(is_rough) { features.roughening().max(1.0) } else { 1.0 };
        for (at, (kind, _)) in FEATURES.into_iter().enumerate() {
            if kind != Kind::Weekly || features.knows_last_week {
                let limits = self.learn(at, features, steadiness);
                let is_judged = match kind {
                    Kind::Weekly => judges_weeks,
                    Kind::Error | Kind::ErrorSize => features.is_predictable(),
                    _ => true,
                } && self.histories[at].rows > BLOCK.into();
                [self.per_above[at], self.per_below[at]] =
                    limits.map(|limit| if is_judged { 1.0 / (limit * widening + TINY) } else { 0.0 });
            }
        }
        (self.rows_in_block, self.sums, self.squares) = (0, [0.0; COUNT], [0.0; COUNT]);
        (self.highest, self.lowest) = ([f64::MIN; COUNT], [f64::MAX; COUNT]);
    }

    /// Returns the distances from the feature's new mean to its upper and lower limits.
    fn learn(&mut self, at: usize, features: &Features, steadiness: f64) -> [f64; 2] {
        let (history, block) = (&mut self.histories[at], f64::from(BLOCK));
        let (highest, lowest) = (self.means[at] + self.highest[at], self.means[at] + self.lowest[at]);
        history.rows += u64::from(BLOCK);
        let weight = block / (history.rows as f64).min(MOMENT_ROWS);
        let shift = weight * self.sums[at] / block;
        history.variance += weight * (self.squares[at] / block - history.variance) - shift * shift;
        history.variance = history.variance.max(0.0);
        self.means[at] += shift;
        let (mean, sigma) = (self.means[at], history.variance.sqrt());
        self.clips[at] =
            if sigma > 0.0 && history.rows > BLOCK.into() { CLIP_SIGMAS * sigma } else { f64::MAX };

        let (kind, width) = FEATURES[at];
        let mix = |[restless, steady]: [f64; 2]| restless + (steady - restless) * steadiness;
        let (sigmas, margin) =
            if kind == Kind::Level { (LEVEL_SIGMAS, mix(LEVEL_MARGIN)) } else { (mix(SIGMAS), mix(MARGIN)) };
        let (row, youth) = (history.rows, 1.0 + YOUTH * width / history.rows as f64);
        let rule = |mean| Rule { mean, usual: USUAL_SIGMAS * sigma, margin, gap: mix(GAP) };
        let has_passed = self.highest[at] * self.per_above[at] > 1.0;
        let above = history.above.add(Block { row, highest, lowest, has_passed }, rule(mean));
        let has_passed = -self.lowest[at] * self.per_below[at] > 1.0;
        let below =
            history.below.add(Block { row, highest: -lowest, lowest: -highest, has_passed }, rule(-mean));
        let (least, most) = features.noise_range(at, mean, NOISE_SIGMAS);
        [above.max(most - mean), below.max(mean - least)].map(|limit| limit.max(sigmas * sigma) * youth)
    }
}
