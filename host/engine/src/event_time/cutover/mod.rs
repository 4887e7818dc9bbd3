//! The rule of the cutover: which live rows a backfill has given already.
//!
//! For each key, the cutover keeps the history's last rows, and the times of its earlier rows. Each of those cancels
//! one equal live row. The history is presumed complete only within a bucket, or before the oldest time that is kept.
//! Times are compared by the millisecond, as some stores keep no more. Values are compared only if key and time may not
//! tell rows apart, and floats only to the precision that the store kept.

mod times;

use std::collections::{HashMap, VecDeque};

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type, TimestampNanosecondType};
use contextor_model::connector::Buckets;
use contextor_model::time::MILLISECOND;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use self::times::Times;
use crate::data::Key;

const MAX_ROWS_PER_KEY: usize = 1 << 16;

/// Limits that all keys share, since every checkpoint holds this state. `TIED_ROWS` bounds the rows kept from before
/// the overlap for keys with equal times. `RUNS` bounds the runs of earlier times.
const TIED_ROWS: usize = 20_000;
const RUNS: usize = 100_000;
const MIN_RUNS_PER_KEY: usize = 8;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Cutover {
    tails: HashMap<Key, Tail>,
    #[serde(serialize_with = "save_index", deserialize_with = "load_index")]
    index: Index,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Index {
    newest: Option<i64>,
    earlier: HashMap<Key, Earlier>,
    /// The buckets' width and phase. None if there are no buckets, or if they changed during the backfill.
    grid: Option<(i64, i64)>,
}

/// The times of a key's rows and buckets from before its tail.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Earlier {
    rows: Times,
    buckets: Times,
}

/// The stored versions of [`Index`]. Release 1.0 saved only `newest`, an `Option`, which Postcard writes like the first
/// two variants.
#[derive(Serialize, Deserialize)]
enum SavedIndex<T> {
    Empty,
    Newest(i64),
    Whole(T),
}

fn save_index<S: Serializer>(index: &Index, serializer: S) -> Result<S::Ok, S::Error> {
    index.newest.map_or(SavedIndex::Empty, |_| SavedIndex::Whole(index)).serialize(serializer)
}

fn load_index<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Index, D::Error> {
    Ok(match SavedIndex::deserialize(deserializer)? {
        SavedIndex::Empty => Index::default(),
        SavedIndex::Newest(newest) => Index { newest: Some(newest), ..Index::default() },
        SavedIndex::Whole(index) => index,
    })
}

fn entry<'a, T: Default>(map: &'a mut HashMap<Key, T>, key: &[u8]) -> &'a mut T {
    map.entry(Key::from_slice(key)).or_default()
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Tail {
    /// The time of the newest row or bucket that has been forgotten.
    older: Option<i64>,
    /// The key's last rows, in order of time.
    rows: VecDeque<(i64, Values)>,
    has_ties: bool,
}

/// The span in which rows are compared one by one: `length` before the key's newest row, or before `latest` if a fast
/// clock has dated that row later.
#[derive(Clone, Copy)]
pub struct Overlap {
    pub length: i64,
    pub latest: i64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Repeat {
    ReadOutcome,
    /// The row lies before the overlap, where the history is not known row by row.
    Presumed,
}

pub fn to_millis(time: i64) -> i64 {
    time.div_euclid(MILLISECOND)
}

impl Cutover {
    pub fn is_empty(&self) -> bool {
        self.index.newest.is_none()
    }

    /// Sets the buckets in which the rest of the history may come.
    pub fn expect(&mut self, buckets: Option<&Buckets>) {
        let grid = buckets.map(|buckets| (buckets.width, buckets.phase));
        self.index.grid = grid.filter(|_| self.is_empty() || self.index.grid == grid);
    }

    /// Records a row of the history or, if `values` is None, a bucket.
    pub fn record(&mut self, key: &[u8], time: i64, values: Option<Values>, overlap: Overlap) {
        let (time, keys, index) = (to_millis(time), self.tails.len().max(1), &mut self.index);
        index.newest = index.newest.max(Some(time));
        let (tail, max_runs) = (entry(&mut self.tails, key), MIN_RUNS_PER_KEY.max(RUNS / keys));
        let Some(values) = values else {
            let buckets = &mut entry(&mut index.earlier, key).buckets;
            buckets.insert(time);
            return tail.older = tail.older.max(buckets.trim(max_runs));
        };
        let at = tail.rows.partition_point(|(other, _)| *other <= time);
        tail.has_ties |= key.is_empty() || at > 0 && tail.rows[at - 1].0 == time;
        tail.rows.insert(at, (time, values));
        let newest = tail.rows.back().map_or(time, |(newest, _)| *newest);
        let oldest = newest.min(to_millis(overlap.latest)) - to_millis(overlap.length);
        let min = if tail.has_ties { TIED_ROWS / keys } else { 0 };
        while tail.rows.len() > MAX_ROWS_PER_KEY || tail.rows.len() > min && tail.rows[0].0 < oldest {
            let rows = &mut entry(&mut index.earlier, key).rows;
            tail.rows.pop_front().inspect(|(time, _)| rows.insert(*time));
            tail.older = tail.older.max(rows.trim(max_runs));
        }
    }

    /// Returns None if the live row is new. A row of the history that it matches is used up.
    pub fn repeat(&mut self, key: &[u8], time: i64, values: impl FnOnce() -> Values) -> Option<Repeat> {
        let time = Some(to_millis(time)).filter(|time| self.index.newest >= Some(*time))?;
        let tail = self.tails.get_mut(key)?;
        let (first, live) = (tail.rows.partition_point(|(other, _)| *other < time), values());
        let alike = || tail.rows.range(first..).take_while(|(other, _)| *other == time);
        let equal = alike().position(|(_, stored)| !tail.has_ties || *stored == live);
        if let Some(found) =
            equal.or_else(|| alike().position(|(_, stored)| stored.may_be_rounded_from(&live)))
        {
            return tail.rows.remove(first + found).map(|_| Repeat::ReadOutcome);
        }
        let bucket_of = |time: i64| {
            let since = |phase: i64| i128::from(time) * i128::from(MILLISECOND) - i128::from(phase);
            self.index.grid.map(|(width, phase)| since(phase).div_euclid(width.into()))
        };
        if let Some(earlier) = self.index.earlier.get_mut(key) {
            if earlier.rows.remove(time) {
                return Some(if tail.has_ties { Repeat::Presumed } else { Repeat::ReadOutcome });
            }
            // A bucket's time is no earlier than the times of its rows.
            if earlier.buckets.first_from(time).is_some_and(|last| bucket_of(last) == bucket_of(time)) {
                return Some(Repeat::Presumed);
            }
        }
        (Some(time) <= tail.older).then_some(Repeat::Presumed)
    }
}

/// The values of one row, for comparison.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Values {
    /// A hash of all the values except finite floats.
    digest: u64,
    floats: SmallVec<[f64; 2]>,
}

impl Values {
    pub fn of(columns: &[&ArrayRef], row: usize) -> Self {
        let mut floats = SmallVec::new();
        let digest = columns.iter().fold(0, |seed, column| {
            let hash = |bytes: &[u8]| xxh3_64_with_seed(bytes, seed);
            if column.is_null(row) {
                hash(&[])
            } else if let Some(all) = column.as_primitive_opt::<Float64Type>() {
                let finite = Some(all.value(row)).filter(|float| float.is_finite());
                floats.extend(finite);
                hash(if finite.is_some() { b"f" } else { &[] })
            } else if let Some(ints) = column.as_primitive_opt::<Int64Type>() {
                hash(&ints.value(row).to_le_bytes())
            } else if let Some(times) = column.as_primitive_opt::<TimestampNanosecondType>() {
                hash(&to_millis(times.value(row)).to_le_bytes())
            } else if let Some(truths) = column.as_boolean_opt() {
                hash(&[truths.value(row).into()])
            } else if let Some(texts) = column.as_string_opt::<i32>() {
                hash(texts.value(row).as_bytes())
            } else {
                hash(column.as_binary::<i32>().value(row))
            }
        });
        Values { digest, floats }
    }

    /// Whether these stored values may be `live`, rounded to 32 bits or to as many decimals as they have.
    pub fn may_be_rounded_from(&self, live: &Values) -> bool {
        let is_rounded = |(stored, live): (&f64, &f64)| {
            let decimals = stored.to_string().split_once('.').map_or(0, |(_, decimals)| decimals.len());
            *stored as f32 == *live as f32 || (stored - live).abs() <= 0.501 * 0.1_f64.powi(decimals as i32)
        };
        self.digest == live.digest && self.floats.iter().zip(&live.floats).all(is_rounded)
    }
}

#[cfg(test)]
mod tests {
    use contextor_model::time::SECOND;

    use super::*;

    type Row = (&'static str, i64, f64);

    /// Rows are a key, a second and a value, and the history is read at second 1000. Returns the live ones that pass.
    fn passing(history: &[Row], live: &[Row]) -> Vec<Row> {
        let (mut cutover, values) =
            (Cutover::default(), |value: f64| Values { digest: 0, floats: [value][..].into() });
        for (key, second, value) in history {
            let reach = Overlap { length: 10 * SECOND, latest: 1000 * SECOND };
            cutover.record(key.as_bytes(), second * SECOND, Some(values(*value)), reach);
        }
        let is_new = |(key, second, value): &Row| {
            cutover.repeat(key.as_bytes(), second * SECOND, || values(*value)).is_none()
        };
        live.iter().copied().filter(is_new).collect()
    }

    #[test]
    fn a_row_that_the_store_has_not_got_yet_passes_though_later_ones_are_there() {
        let live = [98, 99, 100, 101].map(|second| ("a", second, 0.0));
        assert_eq!(passing(&[live[0], live[2]], &live), [live[1], live[3]]);
    }

    #[test]
    fn before_the_overlap_only_what_the_history_has_is_dropped() {
        let [history, live] =
            [[1, 50, 51, 100], [1, 20, 50, 50]].map(|seconds| seconds.map(|second| ("a", second, 0.0)));
        assert_eq!(passing(&history, &live), [live[1], live[3]]);
    }

    #[test]
    fn what_the_first_release_saved_still_drops_repeats() {
        let tail = Tail { older: Some(5000), ..Tail::default() };
        let saved = postcard::to_stdvec(&(HashMap::from([(Key::from_slice(b"a"), tail)]), Some(9000_i64)));
        let mut cutover: Cutover = postcard::from_bytes(&saved.unwrap()).unwrap();
        assert!(cutover.repeat(b"a", 5 * SECOND, Values::default) == Some(Repeat::Presumed));
        assert!(cutover.repeat(b"a", 6 * SECOND, Values::default).is_none());
    }

    #[test]
    fn a_slow_clock_is_measured_against_its_own_key() {
        let history = [("b", 5, 0.0), ("a", 500, 0.0), ("a", 1000, 0.0)];
        let live = [("b", 5, 0.0), ("b", 6, 0.0), ("c", 7, 0.0)];
        assert_eq!(passing(&history, &live), live[1..]);
    }

    #[test]
    fn a_fast_clock_hides_no_row_of_the_present() {
        let history = [970, 1200, 1300].map(|second| ("", second, 0.0));
        let live = [999, 1001, 1200].map(|second| ("", second, 0.0));
        assert_eq!(passing(&history, &live), live[..2]);
    }

    #[test]
    fn values_count_where_times_are_shared_or_there_is_no_key() {
        let live = [("a", 2, 9.0), ("a", 2, 10.0)];
        assert_eq!(passing(&[("a", 1, 7.0), ("a", 2, 8.0), ("b", 2, 0.0), ("b", 2, 1.0)], &live), live[1..]);
        let live = [("a", 2, 9.0), ("a", 2, 8.0), ("a", 2, 8.0)];
        assert_eq!(passing(&[("a", 2, 7.0), ("a", 2, 8.0)], &live), live[..2]);
        assert_eq!(passing(&[("", 2, 1.0)], &[("", 2, 100.0), ("", 2, 1.0)]), [("", 2, 100.0)]);
    }

    #[test]
    fn a_store_may_have_rounded() {
        let history = [("", 2, 1.23), ("", 2, 7.0), ("", 2, f64::from(0.1_f32))];
        let live = [1.2345, 1.26, 7.4, 0.1].map(|value| ("", 2, value));
        assert_eq!(passing(&history, &live), [live[1]]);
    }
}
