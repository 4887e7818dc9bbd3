//! What the detectors that need no tuning have in common.
//!
//! Each works out a ratio of its evidence to its limit, and by default signals above 1.

use contextor_sdk::state;

/// Squares of readings within this bound, and their sums, stay finite.
const LARGEST_READING: f64 = 1e100;

#[inline]
pub fn bounded(reading: f64) -> f64 {
    reading.clamp(-LARGEST_READING, LARGEST_READING)
}

/// Maps a ratio into 0 to 1. A ratio of 1 gives 0.5.
#[inline]
pub fn score_of(ratio: f64) -> f64 {
    let power = (ratio * ratio) * (ratio * ratio);
    power / (1.0 + power)
}

/// The ratio whose score is 1 minus the sensitivity.
pub fn threshold_for(sensitivity: f64) -> f64 {
    ((1.0 - sensitivity) / sensitivity).sqrt().sqrt()
}

/// Reorders the values, of which there must be some.
pub fn median(values: &mut [f64]) -> f64 {
    values.sort_unstable_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

/// Sensors often give a few absurd readings. So the outermost `share` on each side is clipped to three times the range of
/// the others. Then all are taken from their median, so that a large offset costs no precision, and that median is
/// returned. NaN stays as it is.
pub fn clip_and_centre(readings: &mut [f64], share: f64) -> f64 {
    let mut sorted: Vec<_> = readings.iter().copied().filter(|reading| !reading.is_nan()).collect();
    if sorted.is_empty() {
        return 0.0;
    }
    let (centre, few) = (median(&mut sorted), (sorted.len() as f64 * share) as usize);
    let (low, high) = (sorted[few], sorted[sorted.len() - 1 - few]);
    let reach = 3.0 * (high - low);
    readings.iter_mut().for_each(|reading| *reading = reading.clamp(low - reach, high + reach) - centre);
    centre
}

/// The step of a sensor that reports in whole steps.
#[state]
pub struct Resolution {
    steps: u32,
    smallest: f64,
}

impl Resolution {
    /// Fewer steps may be those of a spike or two.
    const STEPS: u32 = 6;

    /// Takes the size of a step.
    #[inline]
    pub fn add(&mut self, step: f64) {
        if step > 0.0 {
            self.smallest = if self.steps == 0 || step < self.smallest { step } else { self.smallest };
            self.steps = Self::STEPS.min(self.steps + 1);
        }
    }

    /// 0 until it is known, and next to nothing for a sensor with many digits.
    #[inline]
    pub fn get(&self) -> f64 {
        if self.steps == Self::STEPS { self.smallest } else { 0.0 }
    }
}
