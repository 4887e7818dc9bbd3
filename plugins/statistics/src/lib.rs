//! Statistics that several plugins share.

mod classes;
pub mod detection;
mod moments;
mod totals;

pub use classes::{check_bounds, class_of};
pub use moments::Moments;
pub use totals::{Totals, from_ordered, to_ordered};

/// 1 if `value` is more than `reach` above `centre`, -1 if it is that far below, else 0.
#[inline]
pub fn breach(value: f64, centre: f64, reach: f64) -> i64 {
    i64::from(value > centre + reach) - i64::from(value < centre - reach)
}

/// The point that lies `share` of the way from one value to another.
#[inline]
pub fn interpolate(from: f64, to: f64, share: f64) -> f64 {
    let point = from + (to - from) * share;
    if point.is_finite() { point } else { from * (1.0 - share) + to * share }
}
