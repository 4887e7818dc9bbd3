//! Times are nanoseconds since the epoch, in UTC; durations are nanoseconds.

use jiff::{Span, SpanRelativeTo, Timestamp};

pub const MILLISECOND: i64 = 1_000_000;
pub const SECOND: i64 = 1000 * MILLISECOND;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;

/// Only for stamping arrivals. Everything after that reads the stamps.
pub fn wall_clock() -> i64 {
    nanoseconds(Timestamp::now())
}

pub fn timestamp(time: i64) -> Timestamp {
    // A timestamp's range is far wider than an i64 of nanoseconds.
    Timestamp::from_nanosecond(time.into()).unwrap_or_default()
}

pub fn nanoseconds(timestamp: Timestamp) -> i64 {
    saturate(timestamp.as_nanosecond())
}

pub fn saturate(nanoseconds: i128) -> i64 {
    nanoseconds.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

/// Reads `500ms`, `1h30m`, `2 days` and the like. A day is 24 hours.
pub fn parse_duration(text: &str) -> Result<i64, String> {
    match parse_period(text)? {
        Period::Fixed(duration) => Ok(duration),
        Period::Months(_) => Err(format!("`{text}` has no fixed length; give it in days")),
    }
}

/// A length of time that may follow the calendar.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Period {
    Fixed(i64),
    Months(i64),
}

pub fn parse_period(text: &str) -> Result<Period, String> {
    if text == "0" {
        return Ok(Period::Fixed(0));
    }
    let span: Span =
        text.parse().map_err(|_| format!("`{text}` is not a duration such as `30s`, `10m` or `1d`"))?;
    if span.is_negative() {
        return Err(format!("`{text}` is negative"));
    }
    let months = i64::from(span.get_years()) * 12 + i64::from(span.get_months());
    let rest = span.years(0).months(0).to_duration(SpanRelativeTo::days_are_24_hours()).ok();
    match (months, rest.and_then(|rest| i64::try_from(rest.as_nanos()).ok())) {
        (0, Some(duration)) => Ok(Period::Fixed(duration)),
        (1..=2400, Some(0)) => Ok(Period::Months(months)),
        (_, Some(1..)) => Err(format!("`{text}` mixes months with shorter units")),
        _ => Err(format!("`{text}` is too long")),
    }
}

/// In a form that [`parse_duration`] reads back, such as `1h30m`.
pub fn format_duration(mut duration: i64) -> String {
    let units =
        [(DAY, "d"), (HOUR, "h"), (MINUTE, "m"), (SECOND, "s"), (MILLISECOND, "ms"), (1000, "us"), (1, "ns")];
    let mut text = String::new();
    for (unit, name) in units {
        if duration >= unit {
            text += &format!("{}{name}", duration / unit);
            duration %= unit;
        }
    }
    if text.is_empty() { "0s".into() } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_back() {
        for duration in [0, 1, 1500 * MILLISECOND, 90 * MINUTE, 120 * DAY + 1] {
            assert_eq!(parse_duration(&format_duration(duration)), Ok(duration));
        }
    }

    #[test]
    fn months_are_periods_but_not_durations() {
        assert_eq!(parse_period("1y"), Ok(Period::Months(12)));
        assert!(parse_duration("1mo").is_err());
        assert!(parse_period("1mo 2d").is_err());
        assert!(parse_period("-1s").is_err());
    }
}
