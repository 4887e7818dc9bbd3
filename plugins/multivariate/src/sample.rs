//! The rows to learn from, in bounded memory however long the learning lasts.

use contextor_sdk::state;

/// Rows are kept in runs of this many, so that the steps between rows can still be measured.
pub const RUN: usize = 64;
const MOST_RUNS: usize = 32;

#[state]
pub struct Sample {
    rows: u64,
    /// One run in two to the power of this is kept.
    halvings: u32,
    /// Row after row, with NaN for a null.
    readings: Vec<f64>,
}

impl Sample {
    pub fn rows(&self) -> u64 {
        self.rows
    }

    pub fn add(&mut self, row: &[f64]) {
        let run = self.rows / RUN as u64;
        self.rows += 1;
        if run.trailing_zeros() < self.halvings {
            return;
        }
        let length = RUN * row.len();
        if self.readings.len() == MOST_RUNS * length {
            self.readings = self.readings.chunks(length).step_by(2).flatten().copied().collect();
            self.halvings += 1;
        }
        self.readings.extend(row);
    }

    pub fn into_columns(self, fields: usize) -> Vec<Vec<f64>> {
        (0..fields).map(|field| self.readings.iter().skip(field).step_by(fields).copied().collect()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_sample_keeps_whole_runs_spread_evenly() {
        let mut sample = Sample::default();
        (0..10_000).for_each(|row| sample.add(&[f64::from(row), 0.0]));
        let expected = (0..10_000).filter(|row| row / 64 % 8 == 0).map(f64::from);
        assert_eq!(sample.into_columns(2)[0], expected.collect::<Vec<_>>());
    }
}
