//! Reads times, as nanoseconds since the epoch.

use std::borrow::Cow;

use contextor_model::Problem;
use contextor_model::time::{DAY, MILLISECOND, SECOND};
use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use super::calendar::{self, DateTimeParts};
use super::{Flaw, days, number};

const NOT_A_TIME: Flaw = "is not a time in a known form; give the field a `format`";
const NO_SUCH_DATE: Flaw = "is not a date in the calendar";
pub const OUT_OF_RANGE: Flaw = "is outside the years 1678 to 2261";
const SWAPPABLE: Flaw = "could have its day or its month first; give the field a `format`";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

#[derive(Clone, Debug, Default)]
pub struct TimeReader {
    pub format: Option<String>,
    /// None is UTC.
    pub zone: Option<TimeZone>,
    /// The unit of a time that is a number, in nanoseconds. A day stands for the day numbers of spreadsheets.
    pub unit: Option<i64>,
    /// The order that other dates in the same column have proved.
    pub order: Option<DateOrder>,
}

#[derive(Clone, Copy)]
pub struct Instant {
    pub time: i64,
    /// If the local time occurs twice, `time` is the earlier instant, and this is the distance to the later. Otherwise
    /// 0.
    pub shift: i64,
}

impl Instant {
    fn at(time: i64) -> Self {
        Instant { time, shift: 0 }
    }
}

/// Reads a time as a `time` field without settings would.
pub fn read_time(text: &str) -> Result<i64, Flaw> {
    read_time_in(None, text)
}

/// Reads a time as a `time` field with only this `zone` would.
pub fn read_time_in(zone_name: Option<&str>, text: &str) -> Result<i64, Flaw> {
    let zone = zone_name.map(zone).transpose().map_err(|_| "is in an unknown time zone")?;
    TimeReader { zone, ..TimeReader::default() }.read(text.trim().as_bytes())
}

impl TimeReader {
    /// Whether a whole number is a count since 1970.
    pub fn reads_counts(&self) -> bool {
        self.format.is_none() && self.unit != Some(DAY)
    }

    /// Takes what the settings leave open from a column's heading, such as `Time, GMT+02:00` or `DD.MM.YYYY`.
    pub fn learn_from(&mut self, heading: &str) {
        let heading = heading.to_ascii_lowercase();
        let has = |first: &str, second: &str| {
            ".-/".chars().any(|mark| heading.contains(&format!("{first}{mark}{second}{mark}yy")))
        };
        let order = has("dd", "mm").then_some(DateOrder::DayFirst);
        self.order = self.order.or(order).or(has("mm", "dd").then_some(DateOrder::MonthFirst));
        let offset = calendar::offset_in(&heading).and_then(|seconds| Offset::from_seconds(seconds).ok());
        self.zone = self.zone.take().or(offset.map(TimeZone::fixed));
    }

    pub fn read(&self, text: &[u8]) -> Result<i64, Flaw> {
        self.read_instant(text).map(|instant| instant.time)
    }

    #[inline]
    pub fn read_instant(&self, text: &[u8]) -> Result<Instant, Flaw> {
        if let Some(format) = &self.format {
            return self.read_formatted(format, text);
        }
        if self.unit == Some(DAY) {
            return self.read_days(text);
        }
        if let Some(count) = number::plain_int(text) {
            return count.checked_mul(self.unit_of(count)).map(Instant::at).ok_or(OUT_OF_RANGE);
        }
        if let Some(time) = self.read_plain_fraction(text) {
            return Ok(Instant::at(time));
        }
        match calendar::parse(text) {
            Some(written) => self.read_written(&written),
            None => self.read_count(text).map(Instant::at),
        }
    }

    /// A column of day numbers may also have dates that were typed as text.
    #[inline(never)]
    fn read_days(&self, text: &[u8]) -> Result<Instant, Flaw> {
        let Some(local) = days::local_time(text) else {
            return self.read_written(&calendar::parse(text).ok_or("is not a spreadsheet's day number")?);
        };
        let local = i64::try_from(local).map_err(|_| OUT_OF_RANGE)?;
        let (seconds, shift) =
            local_seconds(local.div_euclid(SECOND), self.zone.as_ref().unwrap_or(&TimeZone::UTC))?;
        let time = seconds.checked_mul(SECOND).and_then(|time| time.checked_add(local.rem_euclid(SECOND)));
        time.map(|time| Instant { time, shift }).ok_or(OUT_OF_RANGE)
    }

    /// Returns the unit of a count. Without a setting the count's size tells, since the units' ranges do not overlap
    /// from 1973 on.
    #[inline]
    pub fn unit_of(&self, count: i64) -> i64 {
        self.unit.unwrap_or(match count.unsigned_abs() {
            0..100_000_000_000 => SECOND,
            100_000_000_000..100_000_000_000_000 => MILLISECOND,
            100_000_000_000_000..100_000_000_000_000_000 => 1000,
            _ => 1,
        })
    }

    /// The hot path of [`Self::read_count`], for a count such as `1700000000.25`.
    fn read_plain_fraction(&self, text: &[u8]) -> Option<i64> {
        let (whole, _, fraction) =
            number::plain_fraction(text).filter(|(.., fraction)| fraction.len() <= 9)?;
        let count = number::plain_int(whole)?;
        let billionths = number::plain_int(fraction)? * 10_i64.pow(9 - fraction.len() as u32);
        let unit = self.unit_of(count);
        count.checked_mul(unit)?.checked_add(billionths.checked_mul(unit)? / SECOND)
    }

    /// Reads a count with a fraction or an exponent. It works on the decimal digits, since a float would lose the
    /// nanoseconds.
    fn read_count(&self, text: &[u8]) -> Result<i64, Flaw> {
        let text = str::from_utf8(text).map_err(|_| NOT_A_TIME)?;
        let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = digits.split_once(['.', ',']).unwrap_or((digits, ""));
        let (Ok(mantissa), Ok(exponent), true) = (
            format!("{whole}{fraction}").parse::<i128>(),
            exponent.parse::<i16>(),
            fraction.bytes().all(|byte| byte.is_ascii_digit()),
        ) else {
            let grouped = number::int(text.as_bytes(), number::Decimal::Mixed).map_err(|_| NOT_A_TIME)?;
            return grouped.checked_mul(self.unit_of(grouped)).ok_or(OUT_OF_RANGE);
        };
        let exponent = i64::from(exponent) - fraction.len() as i64;
        let scaled = |unit: i64| {
            let (value, power) =
                (mantissa.checked_mul(unit.into())?, 10_i128.checked_pow(exponent.unsigned_abs() as u32)?);
            i64::try_from(if exponent < 0 { value / power } else { value.checked_mul(power)? }).ok()
        };
        scaled(1).and_then(|count| scaled(self.unit_of(count))).ok_or(OUT_OF_RANGE)
    }

    #[inline]
    pub(super) fn read_written(&self, written: &DateTimeParts) -> Result<Instant, Flaw> {
        let (first, second) = (written.month, written.day);
        let (month, day) = match self.order.or(order_of(written)) {
            _ if !written.swappable || first == second => (first, second),
            Some(DateOrder::MonthFirst) => (first, second),
            Some(DateOrder::DayFirst) => (second, first),
            None => return Err(if first > 12 { NO_SUCH_DATE } else { SWAPPABLE }),
        };
        let date = Date::new(written.year as i16, month as i8, day as i8).map_err(|_| NO_SUCH_DATE)?;
        let days = date.duration_since(Date::constant(1970, 1, 1)).as_secs() / (DAY / SECOND);
        let seconds = days * (DAY / SECOND) + i64::from(written.seconds);
        let (seconds, shift) = match (written.offset, written.zone, &self.zone) {
            (Some(offset), ..) => (seconds - i64::from(offset), 0),
            (None, None, None) => (seconds, 0),
            (None, None, Some(zone)) => local_seconds(seconds, zone)?,
            (None, Some(name), _) => local_seconds(seconds, &named_zone(name)?)?,
        };
        let time = i64::try_from(i128::from(seconds) * i128::from(SECOND) + i128::from(written.nanoseconds));
        time.map(|time| Instant { time, shift }).map_err(|_| OUT_OF_RANGE)
    }

    fn read_formatted(&self, format: &str, text: &[u8]) -> Result<Instant, Flaw> {
        let (text, is_next_day) = with_padded_clock(format, text);
        let parts = BrokenDownTime::parse(format, &*text).map_err(|_| "does not fit the field's `format`")?;
        let (instant, shift) = if parts.offset().is_some() || parts.timestamp().is_some() {
            let day = jiff::SignedDuration::from_hours(if is_next_day { 24 } else { 0 });
            (parts.to_timestamp().and_then(|it| it.checked_add(day)).map_err(|_| NO_SUCH_DATE)?, 0)
        } else {
            let local = parts.to_datetime().and_then(|it| if is_next_day { it.tomorrow() } else { Ok(it) });
            let local = local.map_err(|_| NO_SUCH_DATE)?;
            match parts.iana_time_zone() {
                Some(name) => instant_of(local, &named_zone(name.as_bytes())?)?,
                None => instant_of(local, self.zone.as_ref().unwrap_or(&TimeZone::UTC))?,
            }
        };
        i64::try_from(instant.as_nanosecond()).map(|time| Instant { time, shift }).map_err(|_| OUT_OF_RANGE)
    }
}

/// Loggers write `%H%M` and `%H%M%S` as one number, so that 00:05 is `5`, and the end of a day is `2400`. Returns the
/// text with the zeros restored, and whether the clock was at 24:00 and is now at 00:00.
fn with_padded_clock<'a>(format: &str, text: &'a [u8]) -> (Cow<'a, [u8]>, bool) {
    let padded = || {
        let (before, after) = format.split_once("%H%M")?;
        let (after, width) = after.strip_prefix("%S").map_or((after, 4), |after| (after, 6));
        // The clock is found by counting the separator that comes before it.
        let separator =
            *before.as_bytes().last().filter(|it| !it.is_ascii_alphanumeric() && !after.starts_with('%'))?;
        let nth = before.bytes().filter(|byte| *byte == separator).count() - 1;
        let start = memchr::memchr_iter(separator, text).nth(nth)? + 1;
        let digits = text[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        let zeros = usize::checked_sub(width, digits).filter(|_| digits > 0)?;
        let mut padded = [&text[..start], &b"000000"[..zeros], &text[start..]].concat();
        let is_end_of_day = padded[start..start + width] == b"240000"[..width];
        padded[start..start + 2].iter_mut().filter(|_| is_end_of_day).for_each(|digit| *digit = b'0');
        Some((padded.into(), is_end_of_day))
    };
    padded().unwrap_or((text.into(), false))
}

/// Whether the text is a date in words or figures, as opposed to a count.
pub fn is_date(text: &[u8]) -> bool {
    calendar::parse(text).is_some_and(|written| TimeReader::default().read_written(&written).is_ok())
}

/// Returns the order of day and month, if this date alone proves it.
pub(super) fn order_of(written: &DateTimeParts) -> Option<DateOrder> {
    match (written.swappable, written.month, written.day) {
        (true, 13..=31, 1..=12) => Some(DateOrder::DayFirst),
        (true, 1..=12, 13..=31) => Some(DateOrder::MonthFirst),
        _ => None,
    }
}

fn local_seconds(as_if_utc: i64, zone: &TimeZone) -> Result<(i64, i64), Flaw> {
    let local = Offset::UTC.to_datetime(Timestamp::from_second(as_if_utc).map_err(|_| OUT_OF_RANGE)?);
    instant_of(local, zone).map(|(instant, shift)| (instant.as_second(), shift))
}

/// Returns the instant and its [`Instant::shift`]. A local time that the clocks skip gets the UTC offset from before
/// the jump.
fn instant_of(local: DateTime, zone: &TimeZone) -> Result<(Timestamp, i64), Flaw> {
    let candidates = zone.to_ambiguous_timestamp(local);
    let shift = match candidates.offset() {
        AmbiguousOffset::Fold { before, after } => i64::from(before.seconds() - after.seconds()) * SECOND,
        _ => 0,
    };
    candidates.compatible().map(|instant| (instant, shift)).map_err(|_| OUT_OF_RANGE)
}

fn named_zone(name: &[u8]) -> Result<TimeZone, Flaw> {
    str::from_utf8(name).ok().and_then(|name| TimeZone::get(name).ok()).ok_or("names an unknown time zone")
}

/// Returns the name that [`zone`] reads back.
pub(crate) fn zone_name(zone: &TimeZone) -> Option<String> {
    let Ok(offset) = zone.to_fixed_offset() else { return zone.iana_name().map(String::from) };
    let (sign, minutes) = (if offset.is_negative() { '-' } else { '+' }, offset.seconds().abs() / 60);
    Some(format!("{sign}{:02}:{:02}", minutes / 60, minutes % 60))
}

pub fn zone(name: &str) -> Result<TimeZone, Problem> {
    let found = match name.starts_with(['+', '-']) {
        true => jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(name),
        false => TimeZone::get(name),
    };
    found.map_err(|_| {
        let known: Vec<String> = jiff::tz::db().available().map(|name| name.to_string()).collect();
        Problem::error(format!("there is no time zone `{name}`"))
            .suggest(
                name,
                known.iter().map(String::as_str),
                "Give a name such as `Europe/Berlin`, or `+01:00`.",
            )
            .at(["zone"])
    })
}

/// Checks a strftime format: the format must read back a time that it wrote, with the date and the half of the day.
pub(super) fn checked_format(format: &str) -> Result<String, Problem> {
    let trial = || {
        let sample = jiff::civil::date(2001, 2, 3).at(16, 5, 6, 789_000_000).in_tz("Europe/Berlin")?;
        let parts = BrokenDownTime::parse(format, strtime::format(format, &sample)?)?;
        match parts.timestamp() {
            Some(_) => Ok(true),
            None => parts.to_datetime().map(|local| local.hour() != 4),
        }
    };
    let fault = match trial() {
        Ok(true) => return Ok(format.into()),
        Ok(false) => "it has a 12-hour clock but no `%p`".into(),
        Err::<_, jiff::Error>(error) => error.to_string(),
    };
    Err(Problem::error(format!("`{format}` cannot read a time: {fault}"))
        .cure("Use strftime's notation with a whole date, such as \"%d/%m/%Y %H:%M:%S\".")
        .at(["format"]))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn a_plain_fraction_is_read_as_any_count_is(
            text in "[0-9]{1,19}[.,][0-9]{1,9}",
            unit in proptest::sample::select(vec![None, Some(1), Some(1000), Some(MILLISECOND), Some(SECOND)]),
        ) {
            let reader = TimeReader { unit, ..TimeReader::default() };
            prop_assert_eq!(reader.read_plain_fraction(text.as_bytes()), reader.read_count(text.as_bytes()).ok());
        }
    }
}
