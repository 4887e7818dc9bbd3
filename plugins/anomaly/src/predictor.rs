//! Predicts each step of a reading from the steps before it, with an autoregressive model.
//!
//! On a smooth or quickly repeating curve, this shows a disturbance that is small beside the curve's own swings.

use contextor_sdk::state;

use crate::smoothing::{larger, smooth, within};

const ORDER: usize = 8;
const ROWS_BETWEEN_FITS: u32 = 32;
/// Over how many rows the usual error is taken.
const ERROR_ROWS: f64 = 256.0;
/// A step is learnt as if its error were at most this many times the usual one.
const LARGEST_ERROR: f64 = 8.0;

#[state]
pub struct Predictor {
    /// The newest first.
    steps: [f64; ORDER],
    /// At lags of 1 to `ORDER`.
    covariances: [f64; ORDER],
    variance: f64,
    coefficients: [f64; ORDER],
    rows_since_fit: u32,
    usual_error: f64,
    recent_error: f64,
}

impl Predictor {
    pub fn with_error(error: f64) -> Self {
        Predictor { usual_error: error, recent_error: error, ..Predictor::default() }
    }

    pub fn usual_error(&self) -> f64 {
        self.usual_error
    }

    /// Returns this step's error in units of the usual one, and the mean error of 16 rows. `least` is added to both means.
    #[inline(always)]
    pub fn add(&mut self, step: f64, clipped_step: f64, weight: f64, least: f64) -> (f64, f64) {
        let predicted: f64 =
            self.steps.iter().zip(&self.coefficients).map(|(step, factor)| step * factor).sum();
        let usual = self.usual_error + least;
        let error = within(clipped_step - predicted, -LARGEST_ERROR * usual, LARGEST_ERROR * usual);
        self.usual_error += (error.abs() - self.usual_error) * larger(weight, 1.0 / ERROR_ROWS);
        self.learn(predicted + error, weight);
        ((step - predicted) / usual, smooth(&mut self.recent_error, error.abs(), 16.0) + least)
    }

    #[inline(always)]
    fn learn(&mut self, step: f64, weight: f64) {
        self.variance += (step * step - self.variance) * weight;
        for (covariance, earlier) in self.covariances.iter_mut().zip(self.steps) {
            *covariance += (step * earlier - *covariance) * weight;
        }
        self.steps = std::array::from_fn(|at| if at == 0 { step } else { self.steps[at - 1] });
        self.rows_since_fit = (self.rows_since_fit + 1) % ROWS_BETWEEN_FITS;
        if self.rows_since_fit == 0 {
            self.fit();
        }
    }

    /// Solves the Yule-Walker equations with the Levinson-Durbin recursion.
    fn fit(&mut self) {
        // A little assumed noise keeps the solution stable on a perfect curve.
        let mut error = 1.01 * self.variance;
        self.coefficients = [0.0; ORDER];
        for order in 0..ORDER {
            let earlier = self.coefficients;
            let explained: f64 = (0..order).map(|at| earlier[at] * self.covariances[order - 1 - at]).sum();
            let reflection = (self.covariances[order] - explained) / error;
            if reflection.is_nan() || reflection.abs() >= 1.0 {
                return;
            }
            for at in 0..order {
                self.coefficients[at] -= reflection * earlier[order - 1 - at];
            }
            self.coefficients[order] = reflection;
            error *= 1.0 - reflection * reflection;
        }
    }
}
