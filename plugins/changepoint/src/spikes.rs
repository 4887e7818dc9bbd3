//! A Hampel filter: it clips a reading that lies far from the median of its neighbours, and leaves a step as it is.

use std::collections::VecDeque;

use contextor_sdk::{Time, state};
use plugin_statistics::detection::median;

/// How many readings on each side are a reading's neighbours.
pub const DELAY: usize = 7;
const WINDOW: usize = 2 * DELAY + 1;
const SIGMAS: f64 = 3.0;
/// Of a normal distribution: its sigma, divided by its median absolute deviation.
const SIGMA_PER_MAD: f64 = 1.483;

#[state]
pub struct SpikeFilter {
    window: VecDeque<(Time, f64)>,
}

impl SpikeFilter {
    /// Returns the reading of `DELAY` rows ago. It is left alone if it fits `mean` and `sigma`.
    pub fn add(&mut self, time: Time, value: f64, mean: f64, sigma: f64) -> Option<(Time, f64)> {
        if self.window.len() == WINDOW {
            self.window.pop_front();
        }
        self.window.push_back((time, value));
        if self.window.len() < WINDOW {
            return None;
        }
        let (time, value) = self.window[DELAY];
        if (value - mean).abs() <= SIGMAS * sigma {
            return Some((time, value));
        }
        let mut values: [f64; WINDOW] = std::array::from_fn(|at| self.window[at].1);
        let centre = median(&mut values);
        if sigma == 0.0 || !self.stays_on_one_side(mean, SIGMAS * sigma) {
            let deviation = median(&mut values.map(|value| (value - centre).abs()));
            let reach = SIGMAS * sigma.max(SIGMA_PER_MAD * deviation);
            return Some((time, value.clamp(centre - reach, centre + reach)));
        }
        Some((time, mean + (value - mean).clamp(-SIGMAS * sigma, SIGMAS * sigma)))
    }

    /// Whether the readings that stand out all do so in one direction, and are too few to be a step.
    fn stays_on_one_side(&self, mean: f64, reach: f64) -> bool {
        let count = |sign: f64| self.window.iter().filter(|(_, value)| (value - mean) * sign > reach).count();
        let (above, below) = (count(1.0), count(-1.0));
        above.min(below) == 0 && above + below <= DELAY
    }

    /// The reading that `add` has last returned, and those after it, as they came.
    pub fn ahead(&self) -> impl Iterator<Item = f64> + Clone {
        self.window.iter().skip(DELAY).map(|(_, value)| *value)
    }
}
