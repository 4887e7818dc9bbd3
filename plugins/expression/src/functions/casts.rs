//! Conversions between types. A value that does not convert becomes null.

use contextor_sdk::{Duration, Time};
use jiff::civil::DateTime;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};

use super::Function;
use crate::column::Type;

const CASTS: &[Function] = functions! {
    "::" (number: Int) -> Float = number as f64;
    "::" (number: Int) -> Bool = number != 0;
    "::" (number: Int) -> Text = number.to_string();
    "::" (number: Float) -> Int = nearest_int(number)?;
    "::" (number: Float) -> Text = number.to_string();
    "::" (truth: Bool) -> Int = truth.into();
    "::" (truth: Bool) -> Text = if truth { "true" } else { "false" };
    "::" (time: Time) -> Text = Time(time).to_string();
    "::" (interval: Interval) -> Text = format!("{:#}", SignedDuration::from_nanos(interval));
    "::" (digits: Bytes) -> Text = digits;
    "::" (text: Text) -> Int = parse_int(text.trim())?;
    "::" (text: Text) -> Float = text.trim().parse::<f64>().ok()?;
    "::" (text: Text) -> Bool = parse_bool(text.trim())?;
    "::" (text: Text) -> Time = parse_time(text.trim())?;
    "::" (text: Text) -> Interval = text.trim().parse::<Duration>().ok()?.0;
    "::" (text: Text) -> Bytes = parse_bytes(text.trim())?;
};

pub fn conversion(from: Type, to: Type) -> Option<&'static Function> {
    CASTS.iter().find(|cast| cast.parameters == [from] && cast.result == to)
}

pub fn nearest_int(number: f64) -> Option<i64> {
    let whole = number.round();
    (i64::MIN as f64..i64::MAX as f64).contains(&whole).then_some(whole as i64)
}

pub fn parse_int(text: &str) -> Option<i64> {
    match text.strip_prefix("0x") {
        Some(digits) => i64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

fn parse_bool(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "on" | "1" => Some(true),
        "false" | "f" | "no" | "n" | "off" | "0" => Some(false),
        _ => None,
    }
}

fn parse_time(text: &str) -> Option<i64> {
    let in_utc = || Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    text.parse::<Timestamp>().ok().or_else(in_utc)?.as_nanosecond().try_into().ok()
}

fn parse_bytes(text: &str) -> Option<String> {
    let digits = text.strip_prefix("\\x").unwrap_or(text);
    let valid = digits.len().is_multiple_of(2) && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
    valid.then(|| digits.to_ascii_lowercase())
}
