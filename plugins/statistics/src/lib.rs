//! Statistics that several plugins share.

mod moments;

pub use moments::Moments;

/// 1 if `value` is more than `reach` above `centre`, -1 if it is that far below, else 0.
#[inline]
pub fn breach(value: f64, centre: f64, reach: f64) -> i64 {
    i64::from(value > centre + reach) - i64::from(value < centre - reach)
}
