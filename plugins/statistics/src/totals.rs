use contextor_sdk::state;

/// Sums are kept 2^64 times too small, which is exact, so that a mean cannot overflow.
const SHRINK: f64 = 1.0 / (1u128 << 64) as f64;

/// The count, sum and extremes of some values.
#[state]
#[derive(Copy)]
pub struct Totals {
    count: u64,
    shrunk_sum: f64,
    min: i64,
    max: i64,
}

/// Maps a float to an int in the same order. WebAssembly picks the lesser of two ints without a branch, but not of two
/// floats.
#[inline(always)]
pub fn to_ordered(value: f64) -> i64 {
    flip_if_negative(value.to_bits() as i64)
}

#[inline(always)]
pub fn from_ordered(ordered: i64) -> f64 {
    f64::from_bits(flip_if_negative(ordered) as u64)
}

#[inline(always)]
fn flip_if_negative(bits: i64) -> i64 {
    bits ^ ((bits >> 63) & i64::MAX)
}

impl Totals {
    pub fn of(count: u64, sum: f64, min: f64, max: f64) -> Self {
        Totals { count, shrunk_sum: sum * SHRINK, min: to_ordered(min), max: to_ordered(max) }
    }

    #[inline]
    pub fn add(&mut self, value: f64) {
        let rank = to_ordered(value);
        self.merge(&Totals { count: 1, shrunk_sum: value * SHRINK, min: rank, max: rank });
    }

    #[inline]
    pub fn merge(&mut self, other: &Totals) {
        if self.count == 0 {
            *self = *other;
        } else if other.count > 0 {
            self.count += other.count;
            self.shrunk_sum += other.shrunk_sum;
            self.min = self.min.min(other.min);
            self.max = self.max.max(other.max);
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
        (self.count > 0).then(|| from_ordered(self.min))
    }

    pub fn max(&self) -> Option<f64> {
        (self.count > 0).then(|| from_ordered(self.max))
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
    fn extremes_on_both_sides_of_zero() {
        let extremes = |totals: Totals| (totals.min(), totals.max());
        assert_eq!(extremes(Totals::from_iter([-1.0, 0.5, -2.5, 0.0])), (Some(-2.5), Some(0.5)));
        assert_eq!(extremes(Totals::from_iter([-3.0, -1.0])), (Some(-3.0), Some(-1.0)));
    }

    #[test]
    fn a_mean_does_not_overflow() {
        assert_eq!(Totals::from_iter([f64::MAX, f64::MAX]).mean(), Some(f64::MAX));
    }
}
