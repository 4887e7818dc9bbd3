//! Lays out a stream of windows as a batch, so that windows are routed and merged just as rows are.
//!
//! Each row is a window: its start, its end, and for each table a list of rows whose first column is their time.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, TimestampNanosecondType};
use arrow_array::{Array, ArrayRef, ListArray, StructArray, TimestampNanosecondArray};
use arrow_buffer::{OffsetBuffer, ScalarBuffer};
use arrow_schema::Field;
use contextor_model::plugin::{CallTable, EmittedTable, Layout};

use super::own_or_inherited;
use crate::data::{Batch, batch};
use crate::error::Result;

pub const START: usize = 0;
pub const END: usize = 1;
const FIRST_TABLE: usize = 2;

pub fn bounds_column(times: impl Into<ScalarBuffer<i64>>) -> ArrayRef {
    Arc::new(TimestampNanosecondArray::new(times.into(), None))
}

/// Returns the list column for one table. A row without a time of its own takes its window's time.
pub fn nest(table: EmittedTable, window_times: &[i64]) -> Result<ArrayRef> {
    let offsets =
        OffsetBuffer::new([0].into_iter().chain(table.ends.iter().map(|end| end.cast_signed())).collect());
    let inherited =
        offsets.lengths().zip(window_times).flat_map(|(rows, time)| std::iter::repeat_n(*time, rows));
    let times = batch::times(own_or_inherited(&table.times, inherited));
    let columns: Vec<ArrayRef> = [times].into_iter().chain(table.columns).collect();
    let fields = columns.iter().map(|column| Field::new("", column.data_type().clone(), true)).collect();
    let rows = StructArray::try_new(fields, columns, None)?;
    let item = Field::new("", rows.data_type().clone(), false);
    Ok(Arc::new(ListArray::try_new(item.into(), offsets, Arc::new(rows), None)?))
}

/// A batch of windows, laid out for a call.
pub struct Unnested<'a> {
    windows: &'a Batch,
    /// For each table, its rows, and the index at which each window's rows begin.
    tables: Vec<(StructArray, Vec<u32>)>,
}

impl<'a> Unnested<'a> {
    pub fn new(windows: &'a Batch) -> Self {
        let table = |column: &ArrayRef| {
            let lists = column.as_list::<i32>();
            let (first, last) = (lists.value_offsets()[0], lists.value_offsets()[lists.len()]);
            let rows = lists.values().as_struct().slice(first as usize, (last - first) as usize);
            (rows, lists.value_offsets().iter().map(|offset| (offset - first) as u32).collect())
        };
        Unnested { windows, tables: windows.columns[FIRST_TABLE..].iter().map(table).collect() }
    }

    pub fn tables(&self, reads: &[Vec<usize>]) -> Vec<CallTable<'_>> {
        let tables = self.tables.iter().zip(reads).map(|((rows, _), reads)| CallTable {
            times: rows.column(0).as_primitive::<Int64Type>().values(),
            columns: reads.iter().map(|read| rows.column(read + 1)).collect(),
        });
        tables.collect()
    }

    pub fn layout(&self) -> Layout<'_> {
        let ranges = self.tables.iter().map(|(_, offsets)| (&offsets[..offsets.len() - 1], &offsets[1..]));
        Layout::Windows {
            starts: bound(self.windows, START),
            ends: bound(self.windows, END),
            ranges: ranges.collect(),
        }
    }
}

pub fn bound(windows: &Batch, which: usize) -> &[i64] {
    windows.columns[which].as_primitive::<TimestampNanosecondType>().values()
}
