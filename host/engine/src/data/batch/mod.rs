//! A batch: rows as Arrow columns, with hidden columns for each row's time, key and position.

mod column;
mod saved;
mod take;

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, UInt32Type, UInt64Type};
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, Int64Array, RecordBatch, RecordBatchOptions, UInt32Array,
    UInt64Array,
};
use arrow_buffer::ScalarBuffer;
use arrow_schema::{ArrowError, SchemaRef};

use self::column::Selector;
pub use self::column::{Column, Columns};
use self::take::Taker;
use super::key::Keys;
use crate::error::Result;

/// The hidden columns. Checkpoints store their numbers, so the order must not change.
#[derive(Clone, Copy)]
pub enum Hidden {
    Time,
    /// `StreamTime` and `Sequence` are the two halves of the row's position.
    StreamTime,
    Sequence,
    /// The time from which silence is measured. It differs from `StreamTime` only during a backlog; see
    /// `source::clock`.
    Arrival,
    /// Absent on a stream without a key.
    Key,
    /// On a window's results: the key's watermark. No later result of the key has an earlier time.
    UpstreamWatermark,
    /// The index of the input that the row came from. Present between an input gate with several inputs and the plugin.
    Input,
    /// `Slot` and `Tie` are present only inside an operator chain.
    Slot,
    Tie,
}

/// A batch in a channel is never empty. In a stream of windows, each row is a window; see `operator::nested`.
#[derive(Clone)]
pub struct Batch {
    pub columns: Columns,
    hidden: [Option<Column>; 9],
}

pub fn times(values: impl Into<ScalarBuffer<i64>>) -> ArrayRef {
    Arc::new(Int64Array::new(values.into(), None))
}

pub fn counters(values: Vec<u64>) -> ArrayRef {
    Arc::new(UInt64Array::from(values))
}

pub fn indices(values: Vec<u32>) -> ArrayRef {
    Arc::new(UInt32Array::from(values))
}

/// Takes the number of rows explicitly, as a batch may have no columns.
pub fn record_batch(
    schema: SchemaRef,
    columns: Vec<ArrayRef>,
    rows: usize,
) -> Result<RecordBatch, ArrowError> {
    RecordBatch::try_new_with_options(schema, columns, &RecordBatchOptions::new().with_row_count(Some(rows)))
}

impl Batch {
    pub fn new(
        columns: Vec<ArrayRef>,
        times: impl Into<Column>,
        stream_times: impl Into<Column>,
        sequences: impl Into<Column>,
    ) -> Self {
        let stream_times = stream_times.into();
        Batch { columns: columns.into_iter().collect(), hidden: Default::default() }
            .with_column(Hidden::Time, times.into())
            .with_column(Hidden::StreamTime, stream_times.clone())
            .with_column(Hidden::Sequence, sequences.into())
            .with_column(Hidden::Arrival, stream_times)
    }

    pub fn with(mut self, hidden: Hidden, column: impl Into<Option<ArrayRef>>) -> Self {
        self.hidden[hidden as usize] = column.into().map(Column::from);
        self
    }

    /// Like [`Self::with`], for a column that may be deferred.
    pub fn with_column(mut self, hidden: Hidden, column: Column) -> Self {
        self.hidden[hidden as usize] = Some(column);
        self
    }

    /// Returns the same rows and hidden columns, with other visible columns.
    pub fn with_columns(&self, columns: impl IntoIterator<Item = impl Into<Column>>) -> Self {
        Batch { columns: columns.into_iter().collect(), hidden: self.hidden.clone() }
    }

    pub fn hidden(&self, hidden: Hidden) -> Option<&ArrayRef> {
        self.hidden[hidden as usize].as_ref().map(Column::values)
    }

    /// Returns one row's stream time and sequence number, and leaves the columns deferred.
    pub fn position(&self, row: usize) -> (i64, u64) {
        let [stream_times, sequences] =
            [Hidden::StreamTime, Hidden::Sequence].map(|hidden| self.hidden[hidden as usize].as_ref());
        (stream_times.map_or(0, |it| it.time(row)), sequences.map_or(0, |it| it.count(row)))
    }

    /// Returns one row's tie, and leaves the others deferred.
    pub fn tie(&self, row: usize) -> u64 {
        self.hidden[Hidden::Tie as usize].as_ref().map_or(0, |ties| ties.count(row))
    }

    /// Returns an empty slice if the column is absent.
    fn values<T: ArrowPrimitiveType>(&self, hidden: Hidden) -> &[T::Native] {
        self.hidden(hidden).map_or(&[], |column| column.as_primitive::<T>().values())
    }

    /// Returns an empty buffer if the column is absent.
    pub fn buffer<T: ArrowPrimitiveType>(&self, hidden: Hidden) -> ScalarBuffer<T::Native> {
        self.hidden(hidden).map(|column| column.as_primitive::<T>().values().clone()).unwrap_or_default()
    }

    pub fn len(&self) -> usize {
        self.hidden[Hidden::Time as usize].as_ref().map_or(0, Column::len)
    }

    /// Returns about how much memory the rows take.
    pub fn bytes(&self) -> usize {
        let size = |column: &ArrayRef| column.to_data().get_slice_memory_size().unwrap_or_default() + 100;
        self.columns.iter().chain(self.hidden.iter().flatten().map(Column::values)).map(size).sum()
    }

    /// Returns the length of one row's text and binary values, its key included.
    pub fn text_bytes(&self, row: usize) -> usize {
        let length = |column: &ArrayRef| {
            let offsets = column.as_string_opt::<i32>().map(|it| it.value_offsets());
            let offsets = offsets.or_else(|| column.as_binary_opt::<i32>().map(|it| it.value_offsets()))?;
            Some((offsets.get(row + 1)? - offsets[row]) as usize)
        };
        self.columns.iter().chain(self.hidden(Hidden::Key)).filter_map(length).sum()
    }

    pub fn times(&self) -> &[i64] {
        self.values::<Int64Type>(Hidden::Time)
    }

    pub fn stream_times(&self) -> &[i64] {
        self.values::<Int64Type>(Hidden::StreamTime)
    }

    pub fn arrivals(&self) -> &[i64] {
        self.values::<Int64Type>(Hidden::Arrival)
    }

    pub fn sequences(&self) -> &[u64] {
        self.values::<UInt64Type>(Hidden::Sequence)
    }

    pub fn keys(&self) -> Keys<'_> {
        Keys::of(self.hidden(Hidden::Key))
    }

    pub fn upstream_watermarks(&self) -> &[i64] {
        self.values::<Int64Type>(Hidden::UpstreamWatermark)
    }

    pub fn inputs(&self) -> &[u32] {
        self.values::<UInt32Type>(Hidden::Input)
    }

    pub fn slots(&self) -> &[u32] {
        self.values::<UInt32Type>(Hidden::Slot)
    }

    pub fn ties(&self) -> &[u64] {
        self.values::<UInt64Type>(Hidden::Tie)
    }

    fn map(&self, mut convert: impl FnMut(&Column) -> Column) -> Batch {
        Batch {
            columns: self.columns.each().iter().map(&mut convert).collect(),
            hidden: self.hidden.each_ref().map(|column| column.as_ref().map(&mut convert)),
        }
    }

    pub fn slice(&self, first: usize, rows: usize) -> Batch {
        self.map(|column| column.slice(first, rows))
    }

    /// Returns the rows after the first `rows`, or None if there are none.
    pub fn after(&self, rows: usize) -> Option<Batch> {
        (rows < self.len()).then(|| self.slice(rows, self.len() - rows))
    }

    /// Returns the first `rows` rows, or all if there are fewer.
    pub fn first(&self, rows: usize) -> Batch {
        if rows < self.len() { self.slice(0, rows) } else { self.clone() }
    }

    /// Returns slices of at most `max_rows` rows.
    pub fn split(&self, max_rows: usize) -> impl Iterator<Item = Batch> {
        (0..self.len())
            .step_by(max_rows)
            .map(move |first| self.slice(first, max_rows.min(self.len() - first)))
    }

    /// Copies the rows with these indices.
    pub fn take(&self, rows: Vec<u32>) -> Result<Batch> {
        self.select(rows).compacted()
    }

    /// Like [`Self::take`], but a column's values are copied only if they are used. No row may come twice. The result
    /// keeps all of this batch in memory until it is [compacted](Self::compacted).
    pub fn select(&self, rows: Vec<u32>) -> Batch {
        let mut selector = Selector::new(rows);
        self.map(|column| selector.select(column))
    }

    /// Copies the selected rows, and so lets go of the batch that they were selected from.
    pub fn compacted(&self) -> Result<Batch> {
        let mut taker = Taker::default();
        let mut compact = |column: &Column| column.compacted(&mut taker);
        let columns = self.columns.each().iter().map(&mut compact).collect::<Result<_>>()?;
        let mut compacted = Batch { columns, hidden: Default::default() };
        for (hidden_column, column) in compacted.hidden.iter_mut().zip(&self.hidden) {
            *hidden_column = column.as_ref().map(&mut compact).transpose()?;
        }
        Ok(compacted)
    }

    /// Keeps only the hidden columns that all the batches have.
    pub fn concat(mut batches: Vec<Batch>) -> Result<Option<Batch>> {
        if batches.len() < 2 {
            return Ok(batches.pop());
        }
        let concat = |columns: Vec<&dyn Array>| arrow_select::concat::concat(&columns);
        let columns = (0..batches[0].columns.each().len())
            .map(|at| concat(batches.iter().map(|batch| &*batch.columns[at]).collect()));
        let mut joined = Batch { columns: columns.collect::<Result<_, _>>()?, hidden: Default::default() };
        for (at, hidden_column) in joined.hidden.iter_mut().enumerate() {
            let columns: Option<Vec<_>> =
                batches.iter().map(|batch| Some(&**batch.hidden[at].as_ref()?.values())).collect();
            *hidden_column = columns.map(concat).transpose()?.map(Column::from);
        }
        Ok(Some(joined))
    }
}

/// Batches that wait for their turn in a merge.
#[derive(Default)]
pub struct BatchQueue(VecDeque<Batch>);

impl BatchQueue {
    pub fn extend(&mut self, batches: impl IntoIterator<Item = Batch>) {
        self.0.extend(batches);
    }

    pub fn all(&self) -> Result<Option<Batch>> {
        Batch::concat(self.0.iter().cloned().collect())
    }

    /// Moves rows from the front to `released`. `leading` says how many rows of a batch may go.
    pub fn release(&mut self, leading: impl Fn(&Batch) -> usize, released: &mut Vec<Batch>) {
        while let Some(batch) = self.0.front_mut() {
            match leading(batch) {
                0 => return,
                rows if rows == batch.len() => released.extend(self.0.pop_front()),
                rows => {
                    released.push(batch.slice(0, rows));
                    *batch = batch.slice(rows, batch.len() - rows);
                    return;
                }
            }
        }
    }
}
