//! The rule at the seam: which live rows a history has given already.
//!
//! For each key it keeps the history's last rows, and a live row among those is a repeat once for each. Before
//! them, the history is taken to be complete. Times are compared by the millisecond, as some stores keep no more.
//! Values are compared only if times do not tell a key's rows apart, as some stores round them.

use std::collections::{HashMap, VecDeque};

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type, TimestampNanosecondType};
use contextor_model::time::MILLISECOND;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::key::Key;

const MOST_ROWS_PER_KEY: usize = 1 << 16;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Seam {
    tails: HashMap<Key, Tail>,
    newest: Option<i64>,
    has_ties: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Tail {
    /// The time of the newest row that is not in `rows`.
    older: Option<i64>,
    /// Times and [`digest`]s, in order of time.
    rows: VecDeque<(i64, u64)>,
}

fn coarse(time: i64) -> i64 {
    time.div_euclid(MILLISECOND)
}

impl Seam {
    pub fn is_empty(&self) -> bool {
        self.newest.is_none()
    }

    /// For a row of the history, or without `values` for a bucket.
    pub fn remember(&mut self, key: &[u8], time: i64, values: Option<u64>, overlap: i64) {
        let time = coarse(time);
        self.newest = self.newest.max(Some(time));
        let tail = match self.tails.get_mut(key) {
            Some(tail) => tail,
            None => self.tails.entry(Key::from_slice(key)).or_default(),
        };
        let Some(values) = values else { return tail.older = tail.older.max(Some(time)) };
        let place = tail.rows.partition_point(|(other, _)| *other <= time);
        self.has_ties |= place > 0 && tail.rows[place - 1].0 == time;
        tail.rows.insert(place, (time, values));
        let oldest = tail.rows.back().map_or(time, |(newest, _)| *newest) - coarse(overlap);
        while tail.rows.len() > MOST_ROWS_PER_KEY || tail.rows[0].0 < oldest {
            tail.older = tail.older.max(tail.rows.pop_front().map(|(time, _)| time));
        }
    }

    /// For a live row.
    pub fn is_repeat(&mut self, key: &[u8], time: i64, values: impl FnOnce() -> u64) -> bool {
        let time = coarse(time);
        if self.newest < Some(time) {
            return false;
        }
        let Some(tail) = self.tails.get_mut(key) else { return false };
        let (first, values) = (tail.rows.partition_point(|(other, _)| *other < time), values());
        let mut alike = tail.rows.range(first..).take_while(|(other, _)| *other == time);
        match alike.position(|(_, other)| !self.has_ties || *other == values) {
            Some(found) => tail.rows.remove(first + found).is_some(),
            None => Some(time) <= tail.older,
        }
    }
}

/// Of one row's values, as far as any store keeps them.
pub fn digest(columns: &[&ArrayRef], row: usize) -> u64 {
    columns.iter().fold(0, |seed, column| {
        let hash = |bytes: &[u8]| xxh3_64_with_seed(bytes, seed);
        if column.is_null(row) {
            hash(&[])
        } else if let Some(floats) = column.as_primitive_opt::<Float64Type>() {
            hash(&(floats.value(row) as f32).to_le_bytes())
        } else if let Some(ints) = column.as_primitive_opt::<Int64Type>() {
            hash(&ints.value(row).to_le_bytes())
        } else if let Some(times) = column.as_primitive_opt::<TimestampNanosecondType>() {
            hash(&coarse(times.value(row)).to_le_bytes())
        } else if let Some(truths) = column.as_boolean_opt() {
            hash(&[truths.value(row).into()])
        } else if let Some(texts) = column.as_string_opt::<i32>() {
            hash(texts.value(row).as_bytes())
        } else {
            hash(column.as_binary::<i32>().value(row))
        }
    })
}

#[cfg(test)]
mod tests {
    use contextor_model::time::SECOND;

    use super::*;

    /// Rows are a key, a second and a value. Returns the live ones that pass.
    fn passing(history: &[(u8, i64, u64)], live: &[(u8, i64, u64)]) -> Vec<(u8, i64, u64)> {
        let mut seam = Seam::default();
        for (key, second, value) in history {
            seam.remember(&[*key], second * SECOND, Some(*value), 10 * SECOND);
        }
        live.iter()
            .copied()
            .filter(|(key, second, value)| !seam.is_repeat(&[*key], second * SECOND, || *value))
            .collect()
    }

    #[test]
    fn a_row_that_the_store_has_not_got_yet_passes_though_later_ones_are_there() {
        let live = [(0, 98, 0), (0, 99, 0), (0, 100, 0), (0, 101, 0)];
        assert_eq!(passing(&[(0, 98, 0), (0, 100, 0)], &live), [live[1], live[3]]);
    }

    #[test]
    fn before_the_overlap_the_history_is_complete() {
        assert_eq!(
            passing(&[(0, 1, 0), (0, 50, 0), (0, 100, 0)], &[(0, 1, 0), (0, 20, 0), (0, 60, 0)]),
            [(0, 60, 0)]
        );
    }

    #[test]
    fn a_slow_clock_is_measured_against_its_own_key() {
        let history = [(1, 5, 0), (0, 500, 0), (0, 1000, 0)];
        assert_eq!(passing(&history, &[(1, 5, 0), (1, 6, 0), (2, 7, 0)]), [(1, 6, 0), (2, 7, 0)]);
    }

    #[test]
    fn values_count_only_where_times_are_shared() {
        assert_eq!(passing(&[(0, 1, 7), (0, 2, 8)], &[(0, 2, 9), (0, 2, 10)]), [(0, 2, 10)]);
        assert_eq!(
            passing(&[(0, 2, 7), (0, 2, 8)], &[(0, 2, 9), (0, 2, 8), (0, 2, 8)]),
            [(0, 2, 9), (0, 2, 8)]
        );
    }
}
