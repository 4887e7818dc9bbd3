//! Times and intervals. The calendar is UTC's, unless a time is shifted with `at time zone`.

use contextor_sdk::{Error, Result, bail};
use jiff::civil::{Date, DateTime};
use jiff::tz::{Offset, TimeZoneDatabase};
use jiff::{SignedDuration, Timestamp};

use super::Function;
use super::casts::nearest_int;
use crate::column::{Column, Type};
use crate::program::Term;
use crate::typing::cast;

const SECOND: i64 = 1_000_000_000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;

pub const FUNCTIONS: &[Function] = functions! {
    "+" (a: Time, b: Interval) -> Time = a.checked_add(b)?;
    "+" (a: Interval, b: Time) -> Time = a.checked_add(b)?;
    "+" (a: Interval, b: Interval) -> Interval = a.checked_add(b)?;
    "-" (a: Time, b: Interval) -> Time = a.checked_sub(b)?;
    "-" (a: Time, b: Time) -> Interval = a.checked_sub(b)?;
    "-" (a: Interval, b: Interval) -> Interval = a.checked_sub(b)?;
    "-" (a: Interval) -> Interval = a.checked_neg()?;
    "*" (a: Interval, b: Int) -> Interval = a.checked_mul(b)?;
    "*" (a: Int, b: Interval) -> Interval = a.checked_mul(b)?;
    "*" (a: Interval, b: Float) -> Interval = nearest_int(a as f64 * b)?;
    "*" (a: Float, b: Interval) -> Interval = nearest_int(a * b as f64)?;
    "/" (a: Interval, b: Float) -> Interval = nearest_int(a as f64 / b)?;
    "abs" (a: Interval) -> Interval = a.checked_abs()?;
    "to_timestamp" (seconds: Int) -> Time = seconds.checked_mul(SECOND)?;
    // A float of seconds since 1970 is only good to the microsecond.
    "to_timestamp" (seconds: Float) -> Time = nearest_int(seconds * 1e6)?.checked_mul(1000)?;
    "date_bin" (step: Interval, time: Time, origin: Time) -> Time =
        floor(time.checked_sub(origin)?, step)?.checked_add(origin)?;
};

#[derive(Clone, Copy)]
enum Part {
    Whole(fn(i64) -> i64),
    Seconds(fn(i64) -> i64),
}

const TIME_PARTS: &[(&str, Part)] = &[
    ("epoch", Part::Seconds(|time| time)),
    ("year", Part::Whole(|time| civil(time).year().into())),
    ("quarter", Part::Whole(|time| (i64::from(civil(time).month()) + 2) / 3)),
    ("month", Part::Whole(|time| civil(time).month().into())),
    ("week", Part::Whole(|time| civil(time).iso_week_date().week().into())),
    ("day", Part::Whole(|time| civil(time).day().into())),
    ("doy", Part::Whole(|time| civil(time).day_of_year().into())),
    ("dow", Part::Whole(|time| civil(time).weekday().to_sunday_zero_offset().into())),
    ("isodow", Part::Whole(|time| civil(time).weekday().to_monday_one_offset().into())),
    ("hour", Part::Whole(|time| time.rem_euclid(DAY) / HOUR)),
    ("minute", Part::Whole(|time| time.rem_euclid(HOUR) / MINUTE)),
    ("second", Part::Seconds(|time| time.rem_euclid(MINUTE))),
];

const INTERVAL_PARTS: &[(&str, Part)] = &[
    ("epoch", Part::Seconds(|interval| interval)),
    ("day", Part::Whole(|interval| interval / DAY)),
    ("hour", Part::Whole(|interval| interval % DAY / HOUR)),
    ("minute", Part::Whole(|interval| interval % HOUR / MINUTE)),
    ("second", Part::Seconds(|interval| interval % MINUTE)),
];

type Truncation = fn(i64) -> Option<i64>;

const TRUNCATIONS: &[(&str, Truncation)] = &[
    ("year", |time| start_of_months(time, 12)),
    ("quarter", |time| start_of_months(time, 3)),
    ("month", |time| start_of_months(time, 1)),
    // 1970 began three days after a Monday.
    ("week", |time| floor(time.checked_add(3 * DAY)?, 7 * DAY)?.checked_sub(3 * DAY)),
    ("day", |time| floor(time, DAY)),
    ("hour", |time| floor(time, HOUR)),
    ("minute", |time| floor(time, MINUTE)),
    ("second", |time| floor(time, SECOND)),
    ("millisecond", |time| floor(time, SECOND / 1000)),
];

fn timestamp(time: i64) -> Timestamp {
    Timestamp::from_duration(SignedDuration::from_nanos(time)).unwrap_or_default()
}

fn civil(time: i64) -> DateTime {
    Offset::UTC.to_datetime(timestamp(time))
}

fn floor(time: i64, step: i64) -> Option<i64> {
    time.checked_sub((step > 0).then(|| time.rem_euclid(step))?)
}

fn start_of_months(time: i64, months: i8) -> Option<i64> {
    let date = civil(time).date();
    let first = Date::new(date.year(), date.month() - (date.month() - 1) % months, 1).ok()?;
    Offset::UTC.to_timestamp(first.into()).ok()?.as_nanosecond().try_into().ok()
}

fn find<T: Copy>(table: &[(&str, T)], unit: &str, what: &str) -> Result<T> {
    let lower = unit.to_ascii_lowercase();
    let found = table.iter().find(|(name, _)| *name == lower.strip_suffix('s').unwrap_or(&lower));
    found
        .map(|(_, entry)| *entry)
        .ok_or_else(|| Error::unknown(unit, what, table.iter().map(|(name, _)| *name)))
}

fn each(result: Type, time: Term, function: impl Fn(i64) -> Option<i64> + 'static) -> Term {
    Term::call(result, vec![time], move |(columns, rows)| {
        Column::of_ints((0..rows).map(columns[0].ints()).map(|time| function(time?)))
    })
}

fn extract(part: Part, time: Term) -> Term {
    let in_seconds = |time: i64| (time / SECOND) as f64 + (time % SECOND) as f64 / SECOND as f64;
    match part {
        Part::Whole(part) => each(Type::Int, time, move |time| Some(part(time))),
        Part::Seconds(part) => Term::call(Type::Float, vec![time], move |(columns, rows)| {
            Column::of_floats((0..rows).map(columns[0].ints()).map(|time| Some(in_seconds(part(time?)))))
        }),
    }
}

/// The functions whose first argument, a unit or a zone, is looked up once.
pub fn apply(name: &str, arguments: Vec<Term>) -> Result<Term> {
    let example = if name == "timezone" { "a zone such as 'Europe/Berlin'" } else { "a unit such as 'hour'" };
    let usage = || Error::new(format!("`{name}` takes {example}, in quotes, and a time"));
    let [setting, time] = <[Term; 2]>::try_from(arguments).map_err(|_| usage())?;
    let setting = setting.as_quoted().ok_or_else(usage)?;
    let time = match time.type_ {
        Type::Interval if name == "date_part" => {
            return Ok(extract(find(INTERVAL_PARTS, setting, "a part of an interval")?, time));
        }
        Type::Time | Type::Null => time,
        _ if time.as_quoted().is_some() => cast(time, Type::Time)?,
        Type::Int | Type::Float => {
            bail!("it needs a time, not a number; `to_timestamp` makes one of seconds")
        }
        other => bail!("it needs a time, not {other}"),
    };
    match name {
        "date_part" => Ok(extract(find(TIME_PARTS, setting, "a part of a time")?, time)),
        "date_trunc" => Ok(each(Type::Time, time, find(TRUNCATIONS, setting, "a unit of time")?)),
        _ => {
            let Ok(zone) = TimeZoneDatabase::bundled().get(setting) else {
                bail!("'{setting}' is not {example}")
            };
            let offset = move |time| i64::from(zone.to_offset(timestamp(time)).seconds()) * SECOND;
            Ok(each(Type::Time, time, move |time| time.checked_add(offset(time))))
        }
    }
}
