//! The rows since the last change, and the likelihood ratio tests of whether they hold another.

use contextor_sdk::{Time, state};

use crate::hull::{Corner, Hull};

/// Twice the logarithm of the likelihood ratio that a change needs. Noise reaches it about once in a million rows.
const EVIDENCE: f64 = 32.0;
/// No test is made of fewer rows. A short segment's noise is not well known, so with this many it needs twice the evidence.
const FEWEST_ROWS: f64 = 24.0;
/// Every real sensor drifts a little. A smaller shift, in sigmas, or a smaller factor of variance, is no change.
const SMALLEST_SHIFT: f64 = 0.2;
const SMALLEST_FACTOR: f64 = 1.4;
const LARGEST_CORRELATION: f64 = 0.98;
/// Neighbouring steps share a reading, so three of them tell as much as two independent ones.
const STEP_DEPENDENCE: f64 = 1.5;
/// The test of variance costs logarithms, and so is made only once in so many rows.
const VARIANCE_INTERVAL: u64 = 4;

pub struct Change {
    pub reason: &'static str,
    pub start: Time,
    /// How many rows have changed.
    pub rows: f64,
}

#[state]
pub struct Segment {
    /// The first reading, from which the others are taken.
    origin: f64,
    last: f64,
    readings: Hull,
    /// Half the square of each step. Its mean is the variance of the noise, whatever the level does.
    steps: Hull,
}

impl Segment {
    pub fn mean(&self) -> f64 {
        self.origin + self.readings.all.sum / self.readings.all.rows.max(1.0)
    }

    pub fn sigma(&self) -> f64 {
        (self.sum_of_squares() / self.readings.all.rows.max(1.0)).sqrt()
    }

    /// Around the mean.
    fn sum_of_squares(&self) -> f64 {
        let all = self.readings.all;
        (all.squares - all.sum * all.sum / all.rows.max(1.0)).max(0.0)
    }

    pub fn add(&mut self, time: Time, reading: f64) {
        if self.readings.all.rows == 0.0 {
            self.origin = reading;
        }
        let value = reading - self.origin;
        let last = std::mem::replace(&mut self.last, value);
        if self.readings.all.rows > 0.0 {
            self.steps.add(time, (value - last).powi(2) / 2.0);
        }
        self.readings.add(time, value);
    }

    /// `ahead` has the last reading that was added, and a few later ones. A change counts only if it lasts into those.
    pub fn change(&self, threshold: f64, resolution: f64, ahead: &[f64]) -> Option<Change> {
        let rows = self.readings.all.rows;
        if rows < FEWEST_ROWS {
            return None;
        }
        let needed = EVIDENCE * threshold * threshold;
        // A sensor that reports in whole steps is never quieter than its rounding.
        let rounding = resolution * resolution / 12.0;
        let change = |reason, corner: &Corner, hull: &Hull| Change {
            reason,
            start: corner.time,
            rows: hull.all.rows - corner.before.rows,
        };
        if let Some(corner) = self.shift(needed, rounding) {
            let (before, after) = self.readings.means_around(corner);
            // Growing noise can pass for a shift. The rows ahead tell the two apart.
            let (mean, variance) = mean_and_variance(ahead);
            let scatters = |sigmas: f64| variance * sigmas * sigmas > (mean - self.origin - before).powi(2);
            if scatters(1.0) && variance > 4.0 * self.sigma().powi(2) && stays_rough(self.mean_step(), ahead)
            {
                return Some(change("variance up", corner, &self.readings));
            }
            let grows_rough = |corner: &Corner| {
                let (before, after) = self.steps.means_around(corner);
                after > before && stays_rough(before, ahead)
            };
            let may_be_noise =
                scatters(3.0) && self.change_of_variance(needed / 3.0, rounding).is_some_and(grows_rough);
            let has_shifted = |value: &&f64| (*value - self.origin - before) * (after - before) > 0.0;
            if 4 * ahead.iter().filter(has_shifted).count() >= 3 * ahead.len() && !may_be_noise {
                let reason = if after > before { "mean up" } else { "mean down" };
                return Some(change(reason, corner, &self.readings));
            }
        }
        let corner = (rows as u64)
            .is_multiple_of(VARIANCE_INTERVAL)
            .then(|| self.change_of_variance(needed, rounding))??;
        match self.steps.means_around(corner) {
            (before, after) if after < before => Some(change("variance down", corner, &self.steps)),
            (before, _) => stays_rough(before, ahead).then(|| change("variance up", corner, &self.steps)),
        }
    }

    fn mean_step(&self) -> f64 {
        self.steps.all.sum / self.steps.all.rows
    }

    fn shift(&self, needed: f64, rounding: f64) -> Option<&Corner> {
        let (all, total) = (self.readings.all, self.sum_of_squares());
        let smallest = SMALLEST_SHIFT.powi(2) * total / all.rows;
        let (corner, explained) = self.readings.best(|first, before, after| {
            let square = (after - before).powi(2);
            if square > smallest { square * first.rows * (all.rows - first.rows) / all.rows } else { 0.0 }
        })?;
        // What is left once the shift is taken out. Readings that depend on each other are fewer independent ones.
        let left = (total - explained).max(1e-12 * total).max(rounding * all.rows);
        let (before, after) = self.readings.means_around(corner);
        let steps = (2.0 * self.steps.all.sum - (after - before).powi(2)).max(2.0 * rounding * all.rows);
        let correlation = (1.0 - steps / (2.0 * left)).clamp(0.0, LARGEST_CORRELATION);
        let independent = all.rows * (1.0 - correlation) / (1.0 + correlation);
        (explained * independent > needed * (1.0 + FEWEST_ROWS / independent) * left).then_some(corner)
    }

    fn change_of_variance(&self, needed: f64, rounding: f64) -> Option<&Corner> {
        let all = self.steps.all;
        // This keeps the logarithm finite where nothing moves.
        let least = (0.01 * all.sum / all.rows).max(2.0 * rounding);
        let (corner, evidence) = self.steps.best(|first, before, after| {
            let (before, after, overall) = (before + least, after + least, all.sum / all.rows + least);
            if first.rows < FEWEST_ROWS || before.max(after) <= SMALLEST_FACTOR * before.min(after) {
                return 0.0;
            }
            // The deviance of a gamma distribution, divided by its dispersion, which is 2 for normal noise.
            let deviance =
                first.rows * (overall / before).ln() + (all.rows - first.rows) * (overall / after).ln();
            let dispersion = (first.squares / first.rows / (before * before) - 1.0).max(2.0);
            2.0 * deviance / (dispersion * STEP_DEPENDENCE) / (1.0 + FEWEST_ROWS / first.rows)
        })?;
        (evidence > needed).then_some(corner)
    }
}

fn mean_and_variance(values: &[f64]) -> (f64, f64) {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    (mean, values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / values.len() as f64)
}

/// Whether most of the steps ahead are larger than usual. A spike makes only two so.
fn stays_rough(usual: f64, ahead: &[f64]) -> bool {
    2 * ahead.windows(2).filter(|pair| (pair[1] - pair[0]).powi(2) / 2.0 > usual).count() >= ahead.len()
}
