//! The mean of angles: the direction of the sum of their unit vectors.

use std::f64::consts::TAU;

use contextor_sdk::state;

/// A shorter sum, for each angle, is what rounding leaves of directions that cancel.
const LEAST_LENGTH: f64 = 1e-12;
/// Results are rounded to this share of a turn, so that 350° and 10° give 0 and not 359.99999999999994.
const RESOLUTION: f64 = 1e12;

#[state]
#[derive(Copy)]
pub struct Directions {
    count: f64,
    sines: f64,
    cosines: f64,
}

impl Directions {
    pub fn add(&mut self, angle: f64, period: f64) {
        let (sines, cosines) = (angle.rem_euclid(period) / period * TAU).sin_cos();
        self.merge(&Directions { count: 1.0, sines, cosines });
    }

    pub fn merge(&mut self, other: &Directions) {
        self.count += other.count;
        self.sines += other.sines;
        self.cosines += other.cosines;
    }

    /// From 0 up to the period. None if the directions cancel.
    pub fn mean(&self, period: f64) -> Option<f64> {
        let has_direction = self.sines.hypot(self.cosines) > LEAST_LENGTH * self.count;
        let scale = 10f64.powf((RESOLUTION / period).log10().round());
        let angle = (self.sines.atan2(self.cosines) / TAU).rem_euclid(1.0) * period;
        has_direction.then(|| (angle * scale).round() / scale % period)
    }
}
