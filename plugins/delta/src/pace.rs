//! How fast a counter usually grows.

use contextor_sdk::{Duration, state};

/// What is left of a reading's weight after the next.
const MEMORY: f64 = 0.98;

#[state]
#[derive(Copy)]
pub struct Pace {
    /// Sums in which older readings weigh less.
    used: f64,
    seconds: f64,
    readings: f64,
    /// The largest step so far.
    peak: f64,
    pub rises: u32,
}

impl Pace {
    #[inline]
    pub fn learn(&mut self, used: f64, elapsed: Duration, readings: u32) {
        self.used = self.used * MEMORY + used;
        self.seconds = self.seconds * MEMORY + elapsed.seconds();
        self.readings = self.readings * MEMORY + f64::from(readings);
        self.peak = self.peak.max(used / f64::from(readings));
        self.rises = self.rises.saturating_add((used > 0.0).into());
    }

    /// What is usually used in so long. 0 if rows have no times to tell.
    pub fn in_time(&self, elapsed: Duration) -> f64 {
        if self.seconds > 0.0 { self.used / self.seconds * elapsed.seconds() } else { 0.0 }
    }

    pub fn expected(&self, elapsed: Duration, readings: u32) -> f64 {
        let by_readings =
            if self.readings > 0.0 { self.used / self.readings * f64::from(readings) } else { 0.0 };
        self.in_time(elapsed).max(by_readings)
    }

    /// A large but ordinary amount. None until the counter has risen.
    pub fn scale(&self, elapsed: Duration, readings: u32) -> Option<f64> {
        (self.rises > 0).then(|| self.expected(elapsed, readings).max(self.peak))
    }

    #[inline]
    pub fn peak(&self) -> f64 {
        self.peak
    }
}
