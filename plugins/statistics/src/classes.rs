//! Cuts the number line at ascending bounds.

use contextor_sdk::{Result, bail};

pub fn check_bounds(bounds: &[f64], parameter: &str) -> Result<()> {
    match bounds.array_windows().find(|[lower, upper]| lower >= upper) {
        Some([lower, upper]) => bail!(parameter => "bounds must ascend, but {upper} comes after {lower}"),
        None => Ok(()),
    }
}

/// From 0. A bound belongs to the class above it.
#[inline]
pub fn class_of(value: f64, bounds: &[f64]) -> usize {
    bounds.partition_point(|bound| *bound <= value)
}
