//! The day numbers of spreadsheets, which count local days from 1899-12-30.

use std::ops::RangeInclusive;

use contextor_model::time::{DAY, MILLISECOND, SECOND};

use super::number::{self, Decimal};

const FIRST_DAY_OF_1970: f64 = 25_569.0;

/// The years 1990 to 2059.
pub const USUAL: RangeInclusive<i64> = 32_874..=58_439;

/// Returns the local time in nanoseconds since 1970, or None if the text is no day number. The day and its fraction
/// may come from two columns, with a space between them.
pub fn local_time(text: &[u8]) -> Option<i128> {
    let mut parts = text
        .splitn(2, |byte| *byte == b' ')
        .map(|part| Some((part, number::float(part, Decimal::Unknown).ok()?)));
    let (mut last, mut days) = parts.next()??;
    if let Some(clock) = parts.next() {
        let (text, fraction) = clock.filter(|(_, fraction)| (0.0..=1.0).contains(fraction))?;
        (last, days) = (text, days + fraction);
    }
    // No decimal fraction is exactly 01:00, so the time is the roundest that the written digits allow.
    let decimals = number::plain_fraction(last).map_or(0, |(.., fraction)| fraction.len());
    let (exact, error) =
        ((days - FIRST_DAY_OF_1970) * DAY as f64, DAY as f64 / 2.0 / 10_f64.powi(decimals as i32));
    let rounded = |step: i64| (exact / step as f64).round();
    let is_allowed = |step: &i64| (rounded(*step) * *step as f64 - exact).abs() <= error;
    let step = [60 * SECOND, SECOND].into_iter().find(is_allowed).unwrap_or(MILLISECOND);
    Some((rounded(step) as i128).saturating_mul(step.into()))
}
