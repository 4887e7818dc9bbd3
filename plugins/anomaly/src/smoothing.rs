//! Exponentially weighted means.

/// Keeps a division finite where a reading has never changed. It is far below any real unit.
pub const TINY: f64 = 1e-100;

/// Moves `mean` towards `value`, so that noise is reduced as much as in a plain mean of `width` rows.
#[inline(always)]
pub fn smooth(mean: &mut f64, value: f64, width: f64) -> f64 {
    *mean += (value - *mean) * (2.0 / (width + 1.0));
    *mean
}

/// In WebAssembly this is one instruction, unlike `f64::max`, which must care for NaN.
#[inline(always)]
pub fn larger(a: f64, b: f64) -> f64 {
    if a < b { b } else { a }
}

#[inline(always)]
pub fn smaller(a: f64, b: f64) -> f64 {
    if b < a { b } else { a }
}

#[inline(always)]
pub fn within(value: f64, least: f64, most: f64) -> f64 {
    smaller(larger(value, least), most)
}
