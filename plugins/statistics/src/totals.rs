use contextor_sdk::state;

/// Sums are kept 2^64 times too small, which is exact, so that a mean cannot overflow.
const SHRINK: f64 = 1.0 / (1u128 << 64) as f64;

/// The count, sum and extremes of some values.
#[state]
#[derive(Copy)]
pub struct Totals {
    count: u64,
    shrunk_sum: f64,
    min: f64,
    max: f64,
}

impl Totals {
    #[inline]
    pub fn add(&mut self, value: f64) {
        self.merge(&Totals { count: 1, shrunk_sum: value * SHRINK, min: value, max: value });
    }

    #[inline]
    pub fn merge(&mut self, other: &Totals) {
        if self.count == 0 {
            *self = *other;
        } else if other.count > 0 {
            self.count += other.count;
            self.shrunk_sum += other.shrunk_sum;
            // Far cheaper in WebAssembly than `f64::min`, which must look out for NaN.
            self.min = if other.min < self.min { other.min } else { self.min };
            self.max = if other.max > self.max { other.max } else { self.max };
        }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn sum(&self) -> Option<f64> {
        (self.count > 0).then(|| self.shrunk_sum / SHRINK)
    }

    pub fn mean(&self) -> Option<f64> {
        (self.count > 0).then(|| self.shrunk_sum / self.count as f64 / SHRINK)
    }

    pub fn min(&self) -> Option<f64> {
        (self.count > 0).then_some(self.min)
    }

    pub fn max(&self) -> Option<f64> {
        (self.count > 0).then_some(self.max)
    }
}

impl FromIterator<f64> for Totals {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut totals = Totals::default();
        values.into_iter().for_each(|value| totals.add(value));
        totals
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mean_does_not_overflow() {
        assert_eq!(Totals::from_iter([f64::MAX, f64::MAX]).mean(), Some(f64::MAX));
    }
}
