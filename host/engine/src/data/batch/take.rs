//! A faster `take` for batches. Columns often share a buffer, as a key does with its field, and are then taken once.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type, TimestampNanosecondType, UInt64Type};
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BinaryArray, PrimitiveArray, StringArray, UInt32Array,
};
use arrow_buffer::{Buffer, OffsetBuffer, ScalarBuffer};

use crate::error::Result;

/// A value up to this long is copied in one fixed-size step, with whatever bytes follow it.
const SHORT: usize = 16;

/// The addresses of a column's values, of its offsets and of the rows to take, and the number of those rows.
type Origin = [usize; 4];

/// Remembers its results by address, so the columns and rows that it is given must outlive it.
#[derive(Default)]
pub struct Taker {
    words: Vec<(Origin, Buffer)>,
    spans: Vec<(Origin, BinaryArray)>,
}

impl Taker {
    pub fn take(&mut self, column: &ArrayRef, rows: &ScalarBuffer<u32>) -> Result<ArrayRef> {
        let plain = match column.null_count() {
            0 => (self.words::<Int64Type>(column, rows))
                .or_else(|| self.words::<Float64Type>(column, rows))
                .or_else(|| self.words::<UInt64Type>(column, rows))
                .or_else(|| self.words::<TimestampNanosecondType>(column, rows))
                .or_else(|| self.texts(column, rows))
                .or_else(|| Some(Arc::new(self.spans(column.as_binary_opt()?, rows)?))),
            _ => None,
        };
        let general = || arrow_select::take::take(column, &UInt32Array::new(rows.clone(), None), None);
        Ok(plain.map_or_else(general, Ok)?)
    }

    fn words<T: ArrowPrimitiveType>(&mut self, column: &ArrayRef, rows: &[u32]) -> Option<ArrayRef> {
        let values: &[u64] = column.as_primitive_opt::<T>()?.values().inner().typed_data();
        let pick = || Some(rows.iter().map(|row| values[*row as usize]).collect::<Vec<_>>().into());
        let origin = [values.as_ptr().addr(), 0, rows.as_ptr().addr(), rows.len()];
        let picked = remembered(&mut self.words, origin, pick)?;
        Some(Arc::new(PrimitiveArray::<T>::new(picked.into(), None)))
    }

    fn texts(&mut self, column: &ArrayRef, rows: &[u32]) -> Option<ArrayRef> {
        let picked = self.spans(&column.as_string_opt::<i32>()?.clone().into(), rows)?;
        Some(Arc::new(StringArray::try_from_binary(picked).ok()?))
    }

    /// Returns None if the values are too long for one array.
    fn spans(&mut self, column: &BinaryArray, rows: &[u32]) -> Option<BinaryArray> {
        let (offsets, all) = (column.value_offsets(), column.value_data());
        let origin = [all.as_ptr().addr(), offsets.as_ptr().addr(), rows.as_ptr().addr(), rows.len()];
        remembered(&mut self.spans, origin, || {
            let mut ends = vec![0_i32; rows.len() + 1];
            let mut end = 0_i32;
            for (row, row_end) in rows.iter().zip(&mut ends[1..]) {
                end = end.checked_add(offsets[*row as usize + 1] - offsets[*row as usize])?;
                *row_end = end;
            }
            let mut bytes = vec![0; end as usize + SHORT];
            for (row, span) in rows.iter().zip(ends.windows(2)) {
                let (from, to) = (&all[offsets[*row as usize] as usize..], &mut bytes[span[0] as usize..]);
                match (from.first_chunk::<SHORT>(), (span[1] - span[0]) as usize) {
                    (Some(short), ..=SHORT) => to[..SHORT].copy_from_slice(short),
                    (_, length) => copy_long(&from[..length], to),
                }
            }
            bytes.truncate(end as usize);
            Some(BinaryArray::new(OffsetBuffer::new(ends.into()), bytes.into(), None))
        })
    }
}

/// Not inlined, or the compiler would merge both copies into one call with a variable length.
#[inline(never)]
fn copy_long(from: &[u8], to: &mut [u8]) {
    to[..from.len()].copy_from_slice(from);
}

fn remembered<T: Clone>(
    known: &mut Vec<(Origin, T)>,
    origin: Origin,
    pick: impl FnOnce() -> Option<T>,
) -> Option<T> {
    // The limit keeps a wide table from taking quadratic time.
    const MAX_COMPARED: usize = 32;
    if let Some((_, picked)) = known.iter().take(MAX_COMPARED).find(|(other, _)| *other == origin) {
        return Some(picked.clone());
    }
    pick().inspect(|picked| known.push((origin, picked.clone())))
}
