//! Arithmetic. A float that is not finite becomes null when its column is collected.

use std::f64::consts::PI;

use super::Function;

pub const ARITHMETIC: &[Function] = operators! {
    "+" (a: Int, b: Int) -> Int = a.checked_add(b)?;
    "-" (a: Int, b: Int) -> Int = a.checked_sub(b)?;
    "*" (a: Int, b: Int) -> Int = a.checked_mul(b)?;
    "+" (a: Float, b: Float) -> Float = a + b;
    "-" (a: Float, b: Float) -> Float = a - b;
    "*" (a: Float, b: Float) -> Float = a * b;
    "/" (a: Float, b: Float) -> Float = a / b;
};

pub const OPERATORS: &[Function] = functions! {
    "/" | "div" (a: Int, b: Int) -> Int = a.checked_div(b)?;
    "%" | "mod" (a: Int, b: Int) -> Int = a.checked_rem(b)?;
    "+" (a: Int) -> Int = a;
    "-" (a: Int) -> Int = a.checked_neg()?;
    "%" | "mod" (a: Float, b: Float) -> Float = a % b;
    "^" | "power" | "pow" (a: Float, b: Float) -> Float = a.powf(b);
    "+" (a: Float) -> Float = a;
    "-" (a: Float) -> Float = 0.0 - a;
    "&" (a: Int, b: Int) -> Int = a & b;
    "|" (a: Int, b: Int) -> Int = a | b;
    "<<" (a: Int, b: Int) -> Int = a.checked_shl(b.try_into().ok()?)?;
    ">>" (a: Int, b: Int) -> Int = a.checked_shr(b.try_into().ok()?)?;
};

pub const FUNCTIONS: &[Function] = functions! {
    "abs" (x: Int) -> Int = x.checked_abs()?;
    "abs" (x: Float) -> Float = x.abs();
    "sign" (x: Int) -> Int = x.signum();
    "sign" (x: Float) -> Float = if x == 0.0 { 0.0 } else { x.signum() };
    "round" (x: Float) -> Float = to_places(x, 0, f64::round);
    "round" (x: Float, places: Int) -> Float = to_places(x, places, f64::round);
    "trunc" (x: Float) -> Float = to_places(x, 0, f64::trunc);
    "trunc" (x: Float, places: Int) -> Float = to_places(x, places, f64::trunc);
    "floor" (x: Float) -> Float = x.floor();
    "ceil" | "ceiling" (x: Float) -> Float = to_places(x, 0, f64::ceil);
    "sqrt" (x: Float) -> Float = x.sqrt();
    "cbrt" (x: Float) -> Float = x.cbrt();
    "exp" (x: Float) -> Float = x.exp();
    "ln" (x: Float) -> Float = x.ln();
    "log" | "log10" (x: Float) -> Float = x.log10();
    "log" (base: Float, x: Float) -> Float = (base > 0.0).then(|| x.log2() / base.log2())?;
    "pi" () -> Float = PI;
    "degrees" (x: Float) -> Float = x.to_degrees();
    "radians" (x: Float) -> Float = x.to_radians();
    "sin" (x: Float) -> Float = x.sin();
    "cos" (x: Float) -> Float = x.cos();
    "tan" (x: Float) -> Float = x.tan();
    "asin" (x: Float) -> Float = x.asin();
    "acos" (x: Float) -> Float = x.acos();
    "atan" (x: Float) -> Float = x.atan();
    "atan2" (y: Float, x: Float) -> Float = y.atan2(x);
};

fn to_places(value: f64, places: i64, whole: fn(f64) -> f64) -> f64 {
    let scale = 10f64.powi(places.unsigned_abs().min(308) as i32);
    let (scaled, unscale): (f64, fn(f64, f64) -> f64) =
        if places < 0 { (value / scale, |a, b| a * b) } else { (value * scale, |a, b| a / b) };
    if scaled.abs() >= 2f64.powi(52) {
        return value;
    }
    // 0.29 * 100 falls just short of 29, yet whoever wrote 0.29 meant it.
    let nearest = scaled.round();
    let scaled = if unscale(nearest, scale) == value { nearest } else { scaled };
    // Adding zero turns -0 into 0.
    unscale(whole(scaled), scale) + 0.0
}
