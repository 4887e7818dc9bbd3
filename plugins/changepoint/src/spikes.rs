//! A Hampel filter: it replaces a reading that lies far from the median of its neighbours, and leaves a step as it is.

use std::collections::VecDeque;

use contextor_sdk::{Time, state};
use plugin_statistics::detection::median;

/// How many readings on each side are a reading's neighbours.
pub const DELAY: usize = 7;
const WINDOW: usize = 2 * DELAY + 1;
const SIGMAS: f64 = 3.0;
/// After so many steps, the smallest is taken to be the sensor's resolution. One such step is never a spike.
const STEPS_FOR_RESOLUTION: u32 = 8;

#[state]
pub struct SpikeFilter {
    window: VecDeque<(Time, f64)>,
    /// How many steps were not 0, up to `STEPS_FOR_RESOLUTION`, and the smallest.
    steps: u32,
    smallest_step: f64,
}

impl SpikeFilter {
    /// Returns the reading of `DELAY` rows ago. It is left alone if it fits `mean` and `sigma`.
    pub fn add(&mut self, time: Time, value: f64, mean: f64, sigma: f64) -> Option<(Time, f64)> {
        if let Some(step) =
            self.window.back().map(|(_, last)| (value - last).abs()).filter(|step| *step > 0.0)
        {
            self.smallest_step = if self.steps == 0 { step } else { self.smallest_step.min(step) };
            self.steps = (self.steps + 1).min(STEPS_FOR_RESOLUTION);
        }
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
        let reach = (SIGMAS * sigma.max(deviation)).max(1.5 * self.resolution());
        Some((time, if (value - centre).abs() <= reach { value } else { centre }))
    }

    pub fn resolution(&self) -> f64 {
        if self.steps == STEPS_FOR_RESOLUTION { self.smallest_step } else { 0.0 }
    }

    /// The reading that `add` has last returned, and those after it, as they came.
    pub fn ahead(&self) -> [f64; DELAY + 1] {
        std::array::from_fn(|at| self.window[DELAY + at].1)
    }
}
