use contextor_sdk::state;

/// A running mean and spread, by Welford's method.
#[state]
#[derive(Copy)]
pub struct Moments {
    count: f64,
    mean: f64,
    /// The sum of squared deviations from the mean.
    squares: f64,
}

impl Moments {
    /// Leaves out a value so large that the moments would overflow, and then returns false.
    #[inline]
    pub fn add(&mut self, value: f64) -> bool {
        let (count, deviation) = (self.count + 1.0, value - self.mean);
        let mean = self.mean + deviation / count;
        let squares = self.squares + deviation * (value - mean);
        // A first value has no deviation to overflow, but every ordinary value after it would.
        let fits = (squares + value * value).is_finite();
        if fits {
            *self = Moments { count, mean, squares };
        }
        fits
    }

    /// As if the other's values had been added.
    pub fn merge(&mut self, other: &Moments) {
        if other.count > 0.0 {
            let (count, shift) = (self.count + other.count, other.mean - self.mean);
            let share = other.count / count;
            self.squares += other.squares + shift * shift * self.count * share;
            self.mean += shift * share;
            self.count = count;
        }
    }

    #[inline]
    pub fn count(&self) -> f64 {
        self.count
    }

    #[inline]
    pub fn mean(&self) -> f64 {
        self.mean
    }

    /// The population's standard deviation.
    #[inline]
    pub fn sigma(&self) -> f64 {
        (self.squares / self.count).sqrt()
    }

    /// A quick test, with no division or root. It may be false for a value just within `k` sigmas.
    #[inline]
    pub fn is_well_within(&self, value: f64, k: f64) -> bool {
        (value - self.mean) * (value - self.mean) * self.count < 0.99 * k * k * self.squares
    }

    pub fn sample_variance(&self) -> Option<f64> {
        (self.count > 1.0).then(|| self.squares / (self.count - 1.0))
    }
}

impl FromIterator<f64> for Moments {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut moments = Moments::default();
        for value in values {
            moments.add(value);
        }
        moments
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merging_keeps_a_small_spread_on_a_large_level() {
        let mut moments = Moments::from_iter([1e9 + 4.0, 1e9 + 7.0]);
        moments.merge(&Moments::default());
        moments.merge(&Moments::from_iter([1e9 + 13.0, 1e9 + 16.0]));
        assert_eq!((moments.mean(), moments.sample_variance()), (1e9 + 10.0, Some(30.0)));
    }

    #[test]
    fn leaves_out_what_would_overflow() {
        let moments = Moments::from_iter([1e300, 1.0, -1e300, 3.0]);
        assert_eq!((moments.count(), moments.mean(), moments.sigma()), (2.0, 2.0, 1.0));
    }
}
