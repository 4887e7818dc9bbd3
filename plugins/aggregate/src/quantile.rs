//! Quantiles, exactly or from a DDSketch (Masson, Rim and Lee, 2019).

use std::collections::BTreeMap;

use contextor_sdk::state;
use plugin_statistics::{Totals, interpolate};

/// Interpolates between the values of the two nearest ranks, which count from 0.
pub fn between_ranks(count: u64, share: f64, mut ranked: impl FnMut(u64) -> Option<f64>) -> Option<f64> {
    let rank = count.checked_sub(1)? as f64 * share;
    Some(interpolate(ranked(rank.floor() as u64)?, ranked(rank.ceil() as u64)?, rank.fract()))
}

pub fn exact(values: &mut [f64], share: f64) -> Option<f64> {
    between_ranks(values.len() as u64, share, |rank| {
        Some(*values.select_nth_unstable_by(rank as usize, f64::total_cmp).1)
    })
}

/// Numbers buckets in the order of their values. Each is wider than the last by a fixed factor.
#[state]
#[derive(Copy)]
pub struct Buckets {
    accuracy: f64,
    log_factor: f64,
}

/// Beyond the exponent of any float, so that a bucket's number has the sign of its values.
const OFFSET: i32 = 1 << 29;

impl Buckets {
    pub fn new(accuracy: f64) -> Self {
        Buckets { accuracy, log_factor: ((1.0 + accuracy) / (1.0 - accuracy)).ln() }
    }

    fn number_of(self, value: f64) -> i32 {
        if value == 0.0 {
            return 0;
        }
        (OFFSET + (value.abs().ln() / self.log_factor).ceil() as i32) * value.signum() as i32
    }

    fn middle_of(self, number: i32) -> f64 {
        let upper_end = (f64::from(number.abs() - OFFSET) * self.log_factor).exp();
        f64::from(number.signum()) * upper_end * (1.0 - self.accuracy)
    }
}

/// How many values each bucket holds.
#[state]
pub struct Sketch(BTreeMap<i32, u64>);

impl Sketch {
    pub fn add(&mut self, value: f64, buckets: Buckets) {
        *self.0.entry(buckets.number_of(value)).or_default() += 1;
    }

    pub fn merge(&mut self, other: &Sketch) {
        other.0.iter().for_each(|(number, count)| *self.0.entry(*number).or_default() += count);
    }

    pub fn quantile(&self, share: f64, buckets: Buckets, totals: &Totals) -> Option<f64> {
        let (min, max) = (totals.min()?, totals.max()?);
        between_ranks(totals.count(), share, |rank| {
            let mut passed = 0;
            let (number, _) = self.0.iter().find(|(_, count)| {
                passed += **count;
                passed > rank
            })?;
            Some(buckets.middle_of(*number).max(min).min(max))
        })
    }
}
