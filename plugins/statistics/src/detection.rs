//! What the detectors that need no tuning have in common.
//!
//! Each works out a ratio of its evidence to its limit, and by default signals above 1.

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

/// Sensors often give a few absurd readings. Those are clipped to three times the range of the others, and then all
/// are taken from their median, so that a large offset costs no precision. Returns that median. NaN stays as it is.
pub fn clip_and_centre(readings: &mut [f64]) -> f64 {
    let mut sorted: Vec<_> = readings.iter().copied().filter(|reading| !reading.is_nan()).collect();
    if sorted.is_empty() {
        return 0.0;
    }
    let (centre, few) = (median(&mut sorted), (sorted.len() / 100).max(3).min(sorted.len() / 10));
    let (low, high) = (sorted[few], sorted[sorted.len() - 1 - few]);
    let reach = 3.0 * (high - low);
    readings.iter_mut().for_each(|reading| *reading = reading.clamp(low - reach, high + reach) - centre);
    centre
}
