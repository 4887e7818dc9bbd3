//! A Kalman filter for a level and its trend. Variances are in units of the readings' noise, and times are in seconds.

use contextor_sdk::state;

/// As good as unknown.
const DIFFUSE: f64 = 1e6;

/// How much the level and the trend may change in one usual interval between readings.
#[derive(Clone, Copy)]
pub struct Pace {
    pub level: f64,
    pub trend: f64,
}

#[state]
#[derive(Copy)]
pub struct Filter {
    pub level: f64,
    pub trend: f64,
    level_variance: f64,
    covariance: f64,
    pub trend_variance: f64,
}

impl Filter {
    /// After one reading.
    pub fn start(level: f64, interval: f64) -> Filter {
        Filter {
            level,
            level_variance: 1.0,
            trend_variance: DIFFUSE / (interval * interval),
            ..Filter::default()
        }
    }

    #[inline]
    pub fn after(self, time: f64, interval: f64, pace: Pace) -> Filter {
        let steps = time / interval;
        let drift = pace.trend * steps / (interval * interval);
        let moved = time * (2.0 * self.covariance + time * (self.trend_variance + drift / 3.0));
        Filter {
            level: self.level + self.trend * time,
            trend: self.trend,
            level_variance: self.level_variance + moved + pace.level * steps,
            covariance: self.covariance + time * (self.trend_variance + drift / 2.0),
            trend_variance: self.trend_variance + drift,
        }
    }

    /// Of a reading around the level.
    pub fn variance(&self) -> f64 {
        self.level_variance + 1.0
    }

    #[inline]
    pub fn correct(&mut self, error: f64) {
        let share = 1.0 / self.variance();
        self.level += self.level_variance * share * error;
        self.trend += self.covariance * share * error;
        self.trend_variance = (self.trend_variance - self.covariance * self.covariance * share).max(0.0);
        self.covariance *= share;
        self.level_variance *= share;
    }

    /// Takes a new level, and keeps the trend.
    pub fn jump(&mut self, error: f64) {
        (self.level, self.level_variance, self.covariance) = (self.level + error, 1.0, 0.0);
    }
}
