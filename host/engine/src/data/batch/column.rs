//! Columns whose values are made on first use.
//!
//! Most columns only travel along: no plugin reads them, and a filter drops most of their rows. So selecting rows
//! copies no values. It notes a selection vector, which the next selection narrows.

use std::ops::{Deref, Index, Range};
use std::sync::{Arc, OnceLock};

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, UInt64Type};
use arrow_array::{Array, ArrayRef, Int64Array, UInt64Array};
use arrow_buffer::ScalarBuffer;

use super::take::Taker;
use crate::error::Result;

#[derive(Clone)]
pub enum Column {
    Ready(ArrayRef),
    Deferred(Arc<Deferred>),
}

pub struct Deferred {
    source: Source,
    rows: Rows,
    values: OnceLock<ArrayRef>,
}

#[derive(Clone)]
enum Source {
    Array(ArrayRef),
    /// The same time in every row.
    Time(i64),
    /// Row `i` has `first + i * step`.
    Counter {
        first: u64,
        step: u64,
    },
}

/// The rows of its source that a deferred column has.
#[derive(Clone)]
enum Rows {
    Range(Range<usize>),
    Selected(ScalarBuffer<u32>),
}

impl Rows {
    fn get(&self, row: usize) -> usize {
        match self {
            Rows::Range(range) => range.start + row,
            Rows::Selected(rows) => rows[row] as usize,
        }
    }

    fn is_same(&self, other: &Rows) -> bool {
        match (self, other) {
            (Rows::Range(own), Rows::Range(other)) => own == other,
            (Rows::Selected(own), Rows::Selected(other)) => own.ptr_eq(other),
            _ => false,
        }
    }
}

impl From<ArrayRef> for Column {
    fn from(values: ArrayRef) -> Self {
        Column::Ready(values)
    }
}

impl Column {
    fn deferred(source: Source, rows: Rows) -> Self {
        Column::Deferred(Arc::new(Deferred { source, rows, values: OnceLock::new() }))
    }

    pub fn constant_time(time: i64, rows: usize) -> Self {
        Column::deferred(Source::Time(time), Rows::Range(0..rows))
    }

    pub fn counter(first: u64, step: u64, rows: usize) -> Self {
        Column::deferred(Source::Counter { first, step }, Rows::Range(0..rows))
    }

    pub fn len(&self) -> usize {
        match self.state() {
            Ok(values) => values.len(),
            Err(Deferred { rows: Rows::Range(range), .. }) => range.len(),
            Err(Deferred { rows: Rows::Selected(rows), .. }) => rows.len(),
        }
    }

    /// Returns the values if they are made already, and otherwise what they will be made of.
    fn state(&self) -> Result<&ArrayRef, &Deferred> {
        match self {
            Column::Ready(values) => Ok(values),
            Column::Deferred(deferred) => deferred.values.get().ok_or(deferred),
        }
    }

    pub fn values(&self) -> &ArrayRef {
        match self {
            Column::Ready(values) => values,
            Column::Deferred(deferred) => deferred.values.get_or_init(|| {
                let values = deferred.gather(&mut Taker::default());
                values.expect("a selection repeats no row, so its values fit where their source did")
            }),
        }
    }

    /// Returns one value of a column of times, and leaves the others deferred.
    pub fn time(&self, row: usize) -> i64 {
        match self.source_of(row) {
            (Ok(values), row) => values.as_primitive::<Int64Type>().value(row),
            (Err(bits), _) => bits.cast_signed(),
        }
    }

    /// Like [`Self::time`], for a column of counters.
    pub fn count(&self, row: usize) -> u64 {
        match self.source_of(row) {
            (Ok(values), row) => values.as_primitive::<UInt64Type>().value(row),
            (Err(count), _) => count,
        }
    }

    /// Returns the array that holds a row with its index there, or else the bits of its value.
    fn source_of(&self, row: usize) -> (Result<&ArrayRef, u64>, usize) {
        let Deferred { source, rows, .. } = match self.state() {
            Ok(values) => return (Ok(values), row),
            Err(deferred) => deferred,
        };
        let row = rows.get(row);
        match source {
            Source::Array(values) => (Ok(values), row),
            Source::Time(time) => (Err(time.cast_unsigned()), row),
            Source::Counter { first, step } => (Err(first + row as u64 * step), row),
        }
    }

    pub fn slice(&self, first: usize, length: usize) -> Column {
        let Deferred { source, rows, .. } = match self.state() {
            Ok(values) => return values.slice(first, length).into(),
            Err(deferred) => deferred,
        };
        let rows = match rows {
            Rows::Range(range) => Rows::Range(range.start + first..range.start + first + length),
            Rows::Selected(rows) => Rows::Selected(rows.slice(first, length)),
        };
        Column::deferred(source.clone(), rows)
    }

    /// Returns a column that keeps no other rows in memory.
    pub fn compacted(&self, taker: &mut Taker) -> Result<Column> {
        Ok(match self.state() {
            Ok(values) => values.clone().into(),
            Err(Deferred { rows: Rows::Range(_), .. }) => self.clone(),
            Err(deferred) => deferred.gather(taker)?.into(),
        })
    }
}

impl Deferred {
    fn gather(&self, taker: &mut Taker) -> Result<ArrayRef> {
        Ok(match (&self.source, &self.rows) {
            (Source::Array(values), Rows::Selected(rows)) => taker.take(values, rows)?,
            (Source::Array(values), Rows::Range(range)) => values.slice(range.start, range.len()),
            (Source::Time(time), Rows::Range(range)) => Arc::new(Int64Array::from_value(*time, range.len())),
            (Source::Time(time), Rows::Selected(rows)) => Arc::new(Int64Array::from_value(*time, rows.len())),
            (Source::Counter { first, step }, Rows::Range(range)) => {
                Arc::new(UInt64Array::from_iter_values(range.clone().map(|row| first + row as u64 * step)))
            }
            (Source::Counter { first, step }, Rows::Selected(rows)) => {
                Arc::new(UInt64Array::from_iter_values(rows.iter().map(|row| first + u64::from(*row) * step)))
            }
        })
    }
}

/// Selects the same rows of many columns. Columns that shared a selection vector go on sharing one.
pub struct Selector {
    rows: ScalarBuffer<u32>,
    /// Each earlier selection, and what remains of it.
    narrowed: Vec<(Rows, Rows)>,
}

impl Selector {
    pub fn new(rows: Vec<u32>) -> Self {
        Selector { rows: rows.into(), narrowed: Vec::new() }
    }

    pub fn select(&mut self, column: &Column) -> Column {
        match column.state() {
            Err(Deferred { source: time @ Source::Time(_), .. }) => {
                Column::deferred(time.clone(), Rows::Range(0..self.rows.len()))
            }
            Err(Deferred { source, rows, .. }) => Column::deferred(source.clone(), self.narrow(rows)),
            Ok(values) => Column::deferred(Source::Array(values.clone()), Rows::Selected(self.rows.clone())),
        }
    }

    fn narrow(&mut self, earlier: &Rows) -> Rows {
        if let Some((_, narrowed)) = self.narrowed.iter().find(|(other, _)| other.is_same(earlier)) {
            return narrowed.clone();
        }
        let narrowed = Rows::Selected(match earlier {
            Rows::Range(Range { start: 0, .. }) => self.rows.clone(),
            Rows::Range(range) => self.rows.iter().map(|row| range.start as u32 + row).collect(),
            Rows::Selected(rows) => self.rows.iter().map(|row| rows[*row as usize]).collect(),
        });
        self.narrowed.push((earlier.clone(), narrowed.clone()));
        narrowed
    }
}

/// A batch's visible columns. An index gathers that one column, and any use as a slice gathers them all.
#[derive(Clone, Default)]
pub struct Columns {
    each: Vec<Column>,
    all: OnceLock<Vec<ArrayRef>>,
}

impl Columns {
    /// Returns the columns as they are, deferred or not.
    pub fn each(&self) -> &[Column] {
        &self.each
    }
}

impl Index<usize> for Columns {
    type Output = ArrayRef;

    fn index(&self, index: usize) -> &ArrayRef {
        self.each[index].values()
    }
}

impl Deref for Columns {
    type Target = [ArrayRef];

    fn deref(&self) -> &[ArrayRef] {
        self.all.get_or_init(|| self.each.iter().map(|column| column.values().clone()).collect())
    }
}

impl<C: Into<Column>> FromIterator<C> for Columns {
    fn from_iter<All: IntoIterator<Item = C>>(all: All) -> Self {
        Columns { each: all.into_iter().map(Into::into).collect(), all: OnceLock::new() }
    }
}

impl Extend<ArrayRef> for Columns {
    fn extend<More: IntoIterator<Item = ArrayRef>>(&mut self, more: More) {
        self.each.extend(more.into_iter().map(Column::from));
        self.all.take();
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    const ROWS: usize = 64;

    proptest! {
        #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        /// Each step is an operation, and the bits that choose its rows or its column.
        #[test]
        fn deferred_columns_have_the_values_that_copies_would(steps in prop::collection::vec((0..4, any::<u64>()), 0..7)) {
            let ready: ArrayRef = Arc::new(Int64Array::from_iter_values((0..ROWS as i64).map(|row| -row)));
            let mut columns = [ready.into(), Column::constant_time(7, ROWS), Column::counter(5, 2, ROWS)];
            let mut kept: Vec<usize> = (0..ROWS).collect();
            for (operation, bits) in steps {
                let one = bits as usize % columns.len();
                match operation {
                    0 => {
                        let rows: Vec<u32> = (0..kept.len() as u32).filter(|row| bits >> row & 1 == 1).collect();
                        kept = rows.iter().map(|row| kept[*row as usize]).collect();
                        let mut selector = Selector::new(rows);
                        columns = columns.map(|column| selector.select(&column));
                    }
                    1 => {
                        let (first, length) = (kept.len() / 4, kept.len() / 2);
                        kept = kept[first..first + length].into();
                        columns = columns.map(|column| column.slice(first, length));
                    }
                    2 => _ = columns[one].values(),
                    _ => columns[one] = columns[one].compacted(&mut Taker::default()).ok().unwrap(),
                }
            }
            let [numbers, times, counts] = &columns;
            let expected: Vec<_> = kept.iter().map(|row| (-(*row as i64), 7, 5 + 2 * *row as u64)).collect();
            let one_by_one = (0..times.len()).map(|row| (numbers.time(row), times.time(row), counts.count(row)));
            prop_assert_eq!(&one_by_one.collect::<Vec<_>>(), &expected);
            let [numbers, times] = [numbers, times].map(|column| column.values().as_primitive::<Int64Type>());
            let counts = counts.values().as_primitive::<UInt64Type>();
            let gathered = (0..counts.len()).map(|row| (numbers.value(row), times.value(row), counts.value(row)));
            prop_assert_eq!(gathered.collect::<Vec<_>>(), expected);
        }
    }
}
