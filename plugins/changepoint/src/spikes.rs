//! A Hampel filter: it replaces a reading that lies far from the median of its neighbours, and leaves a step as it is.

use std::collections::VecDeque;

use contextor_sdk::{Time, state};
use plugin_statistics::detection::{Resolution, median};

/// How many readings on each side are a reading's neighbours.
pub const DELAY: usize = 7;
const WINDOW: usize = 2 * DELAY + 1;
const SIGMAS: f64 = 3.0;

#[state]
pub struct SpikeFilter {
    window: VecDeque<(Time, f64)>,
    /// One such step is never a spike.
    pub resolution: Resolution,
}

impl SpikeFilter {
    /// Returns the reading of `DELAY` rows ago. It is left alone if it fits `mean` and `sigma`.
    pub fn add(&mut self, time: Time, value: f64, mean: f64, sigma: f64) -> Option<(Time, f64)> {
        self.resolution.add(self.window.back().map_or(0.0, |(_, last)| (value - last).abs()));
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
        let deviation = median(&mut values.map(|value| (value - centre).abs()));
        let reach = (SIGMAS * sigma.max(deviation)).max(1.5 * self.resolution.get());
        Some((time, if (value - centre).abs() <= reach { value } else { centre }))
    }

    /// The reading that `add` has last returned, and those after it, as they came.
    pub fn ahead(&self) -> [f64; DELAY + 1] {
        std::array::from_fn(|at| self.window[DELAY + at].1)
    }
}
