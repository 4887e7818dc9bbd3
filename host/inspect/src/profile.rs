//! The figures about each field, and about the steps between times.

use std::collections::HashMap;

use contextor_api::{FieldProfile, Sentinel, TimeGap, TimeProfile};
use contextor_formats::field::print::Value;
use contextor_model::Kind;
use contextor_model::time::{SECOND, format_duration, timestamp};
use contextor_model::wording::excerpt;
use serde_json::json;

use crate::reader::Reading;

const STRETCHES: usize = 24;
const COMMON_SHOWN: usize = 3;

/// The steps from each time to the next of its key.
pub struct Steps {
    /// Each step that is not zero, with the time before it. Sorted by length.
    forward: Vec<(i64, i64)>,
    duplicates: usize,
    backward: usize,
}

impl Steps {
    pub fn of(times: &[Option<i64>], groups: &[usize]) -> Self {
        let mut rows: Vec<(usize, i64)> =
            groups.iter().zip(times).filter_map(|(group, time)| Some((*group, (*time)?))).collect();
        rows.sort_by_key(|(group, _)| *group);
        let backward = rows.windows(2).filter(|pair| pair[0].0 == pair[1].0 && pair[1].1 < pair[0].1).count();
        rows.sort_unstable();
        let steps = rows
            .windows(2)
            .filter(|pair| pair[0].0 == pair[1].0)
            .map(|pair| (pair[1].1.saturating_sub(pair[0].1), pair[0].1));
        let (mut forward, duplicates): (Vec<_>, Vec<_>) = steps.partition(|(step, _)| *step > 0);
        forward.sort_unstable();
        Steps { forward, duplicates: duplicates.len(), backward }
    }

    fn interval(&self) -> Option<i64> {
        self.forward.get(self.forward.len().saturating_sub(1) / 2).map(|(step, _)| *step)
    }

    fn share(&self, steps: usize) -> f64 {
        steps as f64 / (self.forward.len() + self.duplicates).max(1) as f64
    }

    pub fn duplicate_share(&self) -> f64 {
        self.share(self.duplicates)
    }

    /// Returns the share of the steps that are within a fifth of the usual one.
    pub fn regularity(&self) -> f64 {
        let usual = self.interval().unwrap_or(0);
        self.share(self.forward.iter().filter(|(step, _)| (step - usual).abs() <= usual / 5).count())
    }
}

/// Returns None if no row has a time.
pub fn of_time(field: String, times: &[Option<i64>], groups: &[usize]) -> Option<TimeProfile> {
    let (steps, shown) = (Steps::of(times, groups), |time: &i64| timestamp(*time).to_string());
    let usual = steps.interval().unwrap_or(i64::MAX);
    let gaps =
        &steps.forward[steps.forward.partition_point(|(step, _)| *step <= usual.saturating_add(usual / 2))..];
    Some(TimeProfile {
        field,
        first: shown(times.iter().flatten().min()?),
        last: shown(times.iter().flatten().max()?),
        interval: steps.interval().map(rounded),
        gaps: gaps.len() as u64,
        longest_gap: gaps
            .last()
            .map(|(length, after)| TimeGap { after: shown(after), length: rounded(*length) }),
        backward_steps: steps.backward as u64,
        duplicates: steps.duplicates as u64,
    })
}

/// Shows a length to the second, or to three digits if it is short.
fn rounded(length: i64) -> String {
    let unit = 10_i64.pow(length.max(1).ilog10().saturating_sub(2));
    let unit = if length >= 30 * SECOND { SECOND } else { unit };
    format_duration(length.saturating_add(unit / 2) / unit * unit)
}

/// For each row, the stretch of a sparkline in which it falls.
pub struct Stretches {
    count: usize,
    of_rows: Vec<Option<usize>>,
}

impl Stretches {
    pub fn of(times: Option<&[Option<i64>]>, rows: usize) -> Self {
        let places: Vec<Option<i64>> = times.map_or_else(|| (0..rows as i64).map(Some).collect(), Vec::from);
        let mut distinct: Vec<i64> = places.iter().flatten().copied().collect();
        distinct.sort_unstable();
        distinct.dedup();
        let (count, first, last) = (
            distinct.len().min(STRETCHES),
            distinct.first().copied().unwrap_or(0),
            distinct.last().copied().unwrap_or(0),
        );
        // Few rows lie at the middle of their stretches, and many are spread over stretches of equal length.
        let (scale, shift) =
            if distinct.len() > STRETCHES { (count, 0.0) } else { (count.saturating_sub(1), 0.5) };
        let share = |place: i64| place.abs_diff(first) as f64 / last.abs_diff(first).max(1) as f64;
        let stretch = |place: i64| ((share(place) * scale as f64 + shift) as usize).min(count - 1);
        Stretches { count, of_rows: places.into_iter().map(|place| place.map(stretch)).collect() }
    }
}

pub fn of_field(
    reading: &Reading,
    field: usize,
    stretches: &Stretches,
    sentinels: Vec<Sentinel>,
) -> FieldProfile {
    let (kind, present) = (reading.fields[field].kind, || reading.values(field).flatten());
    let mut sums = vec![(0.0, 0.0); stretches.count];
    for (value, stretch) in
        reading.values(field).zip(&stretches.of_rows).filter_map(|(value, at)| value.zip(*at))
    {
        sums[stretch].1 += 1.0;
        sums[stretch].0 += match value {
            Value::Int(whole) => whole as f64,
            Value::Float(number) => number,
            Value::Bool(truth) => f64::from(truth),
            _ => 0.0,
        };
    }
    let is_counted = matches!(kind, Kind::Text | Kind::Bytes | Kind::Time);
    let point =
        |(sum, count): (f64, f64)| (count > 0.0).then(|| if is_counted { count } else { sum / count });
    let wholes = || {
        present()
            .filter_map(|value| if let Value::Int(it) | Value::Time(it) = value { Some(it) } else { None })
    };
    let floats = || reading.numbers(field).flatten();
    let [min, max] = match kind {
        Kind::Int => [wholes().min(), wholes().max()].map(|end| end.map(|it| json!(it))),
        Kind::Time => {
            [wholes().min(), wholes().max()].map(|end| end.map(|it| json!(timestamp(it).to_string())))
        }
        _ => [floats().reduce(f64::min), floats().reduce(f64::max)].map(|end| end.map(|it| json!(it))),
    };
    let mut counts: HashMap<&str, usize> = HashMap::new();
    reading.texts(field).flatten().for_each(|text| *counts.entry(text).or_default() += 1);
    let mut counts: Vec<(&str, usize)> = counts.into_iter().collect();
    counts.sort_unstable_by_key(|(text, count)| (std::cmp::Reverse(*count), *text));
    FieldProfile {
        name: reading.fields[field].name.clone(),
        kind,
        null_share: (reading.sample.rows - present().count()) as f64 / reading.sample.rows.max(1) as f64,
        min,
        max,
        distinct: (kind == Kind::Text).then_some(counts.len() as u64),
        common: counts.iter().take(COMMON_SHOWN).map(|(text, _)| excerpt(text, 40)).collect(),
        sparkline: sums.into_iter().map(point).collect(),
        sentinels,
    }
}
