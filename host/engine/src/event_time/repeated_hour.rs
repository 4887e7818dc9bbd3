//! Resolves ambiguous local times. When clocks go back, an hour occurs twice, and the order of each key's rows says
//! which pass is meant.
//!
//! Exports list that hour either as one pass after the other, or interleaved: 02:00, 02:00, 02:15, 02:15.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::TimestampNanosecondType;
use arrow_array::{RecordBatch, TimestampNanosecondArray};
use contextor_model::connector::{AmbiguousTime, Decoded};
use contextor_model::plan::SourcePlan;
use contextor_model::time::{DAY, MINUTE};
use serde::{Deserialize, Serialize};

use crate::data::{Key, Keys, key};
use crate::error::Result;

/// A live row that is dated this close to its arrival was sent without delay.
const PROMPT: i64 = 5 * MINUTE;

/// Each key's last row in a repeated hour, for rows that are not sorted. This type is part of the checkpoint format.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RepeatedHour(BTreeMap<Key, Last>);

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Last {
    /// The row's time, read as the earlier of the two instants.
    time: i64,
    was_later: bool,
    has_gone_back: bool,
}

impl RepeatedHour {
    /// Adds what [`Self::resolve`] noted for a chunk, once all that chunk's rows have been sent.
    pub fn extend(&mut self, chunk: RepeatedHour) {
        self.0.extend(chunk.0);
    }

    /// Resolves the ambiguous times in `decoded`. `arrival` is None unless the source is live. The rows are noted in
    /// `chunk` and not in `self`, since a run that stops within a chunk reads the chunk again.
    pub fn resolve(
        &self,
        chunk: &mut RepeatedHour,
        decoded: &mut Decoded,
        plan: &SourcePlan,
        arrival: Option<i64>,
    ) -> Result {
        let Some(field) = plan.time.filter(|_| !decoded.ambiguous.is_empty()) else { return Ok(()) };
        let (keys, times) = (key::encode(decoded.rows.columns(), &plan.key), times_of(&decoded.rows, field));
        let mut is_later = |AmbiguousTime { row, shift, .. }: &AmbiguousTime| {
            let (key, time) = (Key::from_slice(Keys::of(keys.as_ref()).get(*row)), times[*row]);
            let last = chunk
                .0
                .get(&key)
                .or(self.0.get(&key))
                .filter(|last| last.time.abs_diff(time) < shift.unsigned_abs());
            let mut has_gone_back = last.is_some_and(|last| last.has_gone_back || time < last.time);
            let mut was_later =
                has_gone_back || last.is_some_and(|last| last.time == time && !last.was_later);
            match arrival.map(|arrival| time.saturating_add(*shift).saturating_sub(arrival)) {
                // The second pass has not begun, so this row was repeated or delayed.
                Some(ahead) if (shift / 2..=2 * shift).contains(&ahead) => {
                    (has_gone_back, was_later) = (false, false)
                }
                Some(ahead) if ahead.saturating_abs() <= PROMPT => (has_gone_back, was_later) = (true, true),
                _ => {}
            }
            chunk.0.insert(key, Last { time, was_later, has_gone_back });
            was_later
        };
        let later: Vec<_> =
            decoded.ambiguous.drain(..).filter(|it| it.field == field && is_later(it)).collect();
        decoded.rows = moved_later(&decoded.rows, field, &later)?;
        Ok(())
    }
}

/// Resolves all the ambiguous rows of a file, given in the file's order. `shifts` has an entry for each row.
pub fn resolve_all(
    rows: &RecordBatch,
    field: usize,
    key: &[usize],
    shifts: &[i64],
    is_newest_first: bool,
) -> Result<RecordBatch> {
    let (keys, times) = (key::encode(rows.columns(), key), times_of(rows, field));
    // The rows of each year's repeated hour, under the first time that was seen of it, and then by key.
    let mut hours: BTreeMap<i64, BTreeMap<&[u8], Vec<usize>>> = BTreeMap::new();
    for (row, time) in times.iter().enumerate() {
        let known = hours.range(time.saturating_sub(DAY)..time.saturating_add(DAY)).next();
        let hour = known.map_or(*time, |(hour, _)| *hour);
        hours.entry(hour).or_default().entry(Keys::of(keys.as_ref()).get(row)).or_default().push(row);
    }
    let mut later = Vec::new();
    for mut own in hours.into_values().flat_map(BTreeMap::into_values) {
        let rises: i64 = own.array_windows().map(|[one, next]| (times[*next] - times[*one]).signum()).sum();
        if if rises.abs() > 1 { rises < 0 } else { is_newest_first } {
            own.reverse();
        }
        let in_order: Vec<i64> = own.iter().map(|row| times[*row]).collect();
        let second_pass =
            own.iter().zip(second_pass(&in_order, shifts[own[0]])).filter(|(_, is_later)| *is_later);
        later.extend(second_pass.map(|(row, _)| AmbiguousTime { field, row: *row, shift: shifts[*row] }));
    }
    moved_later(rows, field, &later)
}

/// Returns, for one key's local times, whether each belongs to the second pass. The oldest row must come first.
fn second_pass(times: &[i64], shift: i64) -> Vec<bool> {
    let fall = |row: &usize| times[row - 1] - times[*row];
    let mut falls: Vec<usize> = (1..times.len()).filter(|row| fall(row) > 0).collect();
    if falls.len() > 1 {
        falls.retain(|row| fall(row) > shift / 2);
    }
    if falls.is_empty() {
        // The second pass may begin with the time at which the first broke off.
        falls.extend((1..times.len()).filter(|row| fall(row) == 0));
    }
    if let [turn] = falls[..] {
        return (0..times.len()).map(|row| row >= turn).collect();
    }
    // The passes are interleaved, so each repeat of a time belongs to the other pass.
    let mut seen = BTreeMap::new();
    times
        .iter()
        .map(|time| *seen.entry(time).and_modify(|is_later: &mut bool| *is_later ^= true).or_insert(false))
        .collect()
}

fn times_of(rows: &RecordBatch, field: usize) -> &[i64] {
    rows.column(field).as_primitive::<TimestampNanosecondType>().values()
}

fn moved_later(rows: &RecordBatch, field: usize, later: &[AmbiguousTime]) -> Result<RecordBatch> {
    let (mut times, mut columns) = (times_of(rows, field).to_vec(), rows.columns().to_vec());
    later.iter().for_each(|it| times[it.row] = times[it.row].saturating_add(it.shift));
    columns[field] = Arc::new(TimestampNanosecondArray::new(times.into(), columns[field].nulls().cloned()));
    Ok(RecordBatch::try_new(rows.schema(), columns)?)
}
