//! Lays out a stream of windows as a batch, so that windows are routed and merged just as rows are.
//!
//! Each row is a window: its start, its end, and for each table a list of rows whose first column is their time.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, TimestampNanosecondType};
use arrow_array::{Array, ArrayRef, ListArray, StructArray, TimestampNanosecondArray};
use arrow_buffer::{OffsetBuffer, ScalarBuffer};
use arrow_schema::Field;
use contextor_model::plugin::EmittedTable;

use super::{Items, own_or_inherited};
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
    let times = batch::times(own_or_inherited(table.times, inherited));
    let columns: Vec<ArrayRef> = [times].into_iter().chain(table.columns).collect();
    let fields = columns.iter().map(|column| Field::new("", column.data_type().clone(), true)).collect();
    let rows = StructArray::try_new(fields, columns, None)?;
    let item = Field::new("", rows.data_type().clone(), false);
    Ok(Arc::new(ListArray::try_new(item.into(), offsets, Arc::new(rows), None)?))
}

/// Lays out a batch of windows for a call. `reads` has the columns to send of each table.
pub fn items_of(windows: &Batch, slots: ScalarBuffer<u32>, reads: &[Vec<usize>]) -> Items {
    let table = |(reads, index): (&Vec<usize>, usize)| {
        let lists = windows.columns[index].as_list::<i32>();
        let offsets = lists.value_offsets();
        let (first, last) = (offsets[0], offsets[lists.len()]);
        let column =
            |at: usize| lists.values().as_struct().column(at).slice(first as usize, (last - first) as usize);
        let moved = |offsets: &[i32]| offsets.iter().map(|offset| (offset - first) as u32).collect();
        let times = column(0).as_primitive::<Int64Type>().values().clone();
        let columns = reads.iter().map(|read| column(read + 1)).collect();
        ((times, columns), (moved(&offsets[..lists.len()]), moved(&offsets[1..])))
    };
    let (tables, ranges): (Vec<_>, _) = reads.iter().zip(FIRST_TABLE..).map(table).unzip();
    Items::of_windows(slots, tables.into_iter(), [bound(windows, START), bound(windows, END)], ranges)
}

pub fn bound(windows: &Batch, which: usize) -> &[i64] {
    windows.columns[which].as_primitive::<TimestampNanosecondType>().values()
}
