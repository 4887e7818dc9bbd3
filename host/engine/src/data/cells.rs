//! Encodes single values as bytes, for keys and for the rows that windows keep.
//!
//! Null is the byte 0. Any other value is the byte 1, followed by one of: eight big-endian bytes, with an int's sign
//! bit flipped so that ints sort; one byte for a bool; or a four-byte length and then the text.

use std::mem::{replace, take};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type, TimestampNanosecondType};
use arrow_array::{
    Array, ArrayRef, BinaryArray, BooleanArray, Float64Array, Int64Array, StringArray,
    TimestampNanosecondArray,
};
use arrow_buffer::{BooleanBuffer, NullBuffer, NullBufferBuilder, OffsetBuffer, ScalarBuffer};
use arrow_schema::ArrowError;
use contextor_model::Kind;

use crate::error::Result;

const SIGN: i64 = i64::MIN;
pub const NULL: &[u8] = &[0];
/// Text up to this long is copied in one fixed-size step, with whatever bytes follow it.
pub const SHORT: usize = 16;

pub struct Encoder {
    values: Values,
    nulls: Option<NullBuffer>,
}

enum Values {
    /// Ints, times, and the bits of floats.
    Words(ScalarBuffer<i64>),
    Flags(BooleanBuffer),
    Spans(BinaryArray),
}

impl Encoder {
    pub fn new(column: &ArrayRef) -> Self {
        let values = if let Some(numbers) = column.as_primitive_opt::<Int64Type>() {
            Values::Words(numbers.values().clone())
        } else if let Some(times) = column.as_primitive_opt::<TimestampNanosecondType>() {
            Values::Words(times.values().clone())
        } else if let Some(numbers) = column.as_primitive_opt::<Float64Type>() {
            Values::Words(numbers.values().inner().clone().into())
        } else if let Some(flags) = column.as_boolean_opt() {
            Values::Flags(flags.values().clone())
        } else if let Some(texts) = column.as_string_opt::<i32>() {
            Values::Spans(texts.clone().into())
        } else {
            Values::Spans(column.as_binary().clone())
        };
        Encoder { values, nulls: column.nulls().cloned() }
    }

    #[inline]
    pub fn write(&self, row: usize, bytes: &mut Vec<u8>) {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return bytes.push(0);
        }
        bytes.push(1);
        match &self.values {
            Values::Words(words) => bytes.extend_from_slice(&(words[row] ^ SIGN).to_be_bytes()),
            Values::Flags(flags) => bytes.push(flags.value(row).into()),
            Values::Spans(spans) => {
                let span = spans.value(row);
                bytes.extend_from_slice(&(span.len() as u32).to_be_bytes());
                bytes.extend_from_slice(span);
            }
        }
    }

    /// Adds to each of `sizes` the most bytes that the value of the row in the same place can take.
    pub fn add_sizes(&self, rows: &[u32], sizes: &mut [usize]) {
        let Values::Spans(spans) = &self.values else { return sizes.iter_mut().for_each(|size| *size += 9) };
        let offsets = spans.value_offsets();
        for (row, size) in rows.iter().zip(sizes) {
            *size += 5 + (offsets[*row as usize + 1] - offsets[*row as usize]) as usize;
        }
    }

    /// Writes each row's value at the cursor in the same place, and moves that cursor past it. It may also overwrite
    /// the [`SHORT`] bytes that follow the value.
    pub fn write_each(&self, rows: &[u32], bytes: &mut [u8], cursors: &mut [usize]) {
        match &self.values {
            Values::Words(words) => {
                let words: &[i64] = words;
                self.write_present(rows, bytes, cursors, |row, to| {
                    to[..8].copy_from_slice(&(words[row] ^ SIGN).to_be_bytes());
                    8
                })
            }
            Values::Flags(flags) => self.write_present(rows, bytes, cursors, |row, to| {
                to[0] = flags.value(row).into();
                1
            }),
            Values::Spans(spans) => {
                let (offsets, all) = (spans.value_offsets(), spans.value_data());
                self.write_present(rows, bytes, cursors, |row, to| {
                    let (from, length) =
                        (&all[offsets[row] as usize..], (offsets[row + 1] - offsets[row]) as usize);
                    to[..4].copy_from_slice(&(length as u32).to_be_bytes());
                    match from.first_chunk::<SHORT>() {
                        Some(short) if length <= SHORT => to[4..4 + SHORT].copy_from_slice(short),
                        _ => copy_long(&from[..length], &mut to[4..]),
                    }
                    4 + length
                })
            }
        }
    }

    /// `write` writes a value that is not null, and returns its length.
    #[inline(always)]
    fn write_present(
        &self,
        rows: &[u32],
        bytes: &mut [u8],
        cursors: &mut [usize],
        write: impl Fn(usize, &mut [u8]) -> usize,
    ) {
        let (validity, first_bit) =
            self.nulls.as_ref().map_or((&[][..], 0), |it| (it.validity(), it.offset()));
        for (row, cursor) in rows.iter().zip(cursors) {
            let (to, bit) = (&mut bytes[*cursor..], first_bit + *row as usize);
            let is_present = validity.get(bit / 8).is_none_or(|bits| bits & (1 << (bit % 8)) != 0);
            to[0] = is_present.into();
            *cursor += 1 + if is_present { write(*row as usize, &mut to[1..]) } else { 0 };
        }
    }
}

/// Not inlined, or the compiler would merge the short and the long copy into one call with a variable length.
#[inline(never)]
fn copy_long(from: &[u8], to: &mut [u8]) {
    to[..from.len()].copy_from_slice(from);
}

pub struct Decoder {
    kind: Kind,
    /// Ints, times, the bits of floats, and bools.
    words: Vec<i64>,
    /// These two are for text and bytes.
    offsets: Vec<i32>,
    spans: Vec<u8>,
    /// Reaches only as far as the last null.
    nulls: NullBufferBuilder,
}

/// Takes a fixed number of bytes off the front.
#[inline]
pub fn split_off<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

/// Takes one value's bytes off the front.
pub fn split_off_cell<'a>(bytes: &mut &'a [u8], kind: Kind) -> &'a [u8] {
    let length = match (*bytes, kind) {
        ([1, ..], Kind::Int | Kind::Time | Kind::Float) => 9,
        ([1, ..], Kind::Bool) => 2,
        ([1, a, b, c, d, ..], Kind::Text | Kind::Bytes) => 5 + u32::from_be_bytes([*a, *b, *c, *d]) as usize,
        _ => 1,
    };
    bytes.split_off(..length).unwrap_or(NULL)
}

impl Decoder {
    pub fn new(kind: Kind) -> Self {
        let nulls = NullBufferBuilder::new(0);
        Decoder { kind, words: Vec::new(), offsets: vec![0], spans: Vec::new(), nulls }
    }

    /// Takes one value off the front of `bytes`, and appends it to the column.
    #[inline]
    pub fn read(&mut self, bytes: &mut &[u8]) {
        let mut cursor = [0];
        self.read_each(bytes, &mut cursor);
        *bytes = bytes.get(cursor[0]..).unwrap_or_default();
    }

    /// Appends the value at each cursor to the column, and moves the cursor past it. A value that is cut short is null.
    #[inline]
    pub fn read_each(&mut self, bytes: &[u8], cursors: &mut [usize]) {
        match self.kind {
            Kind::Int | Kind::Time | Kind::Float => {
                self.read_words(bytes, cursors, |word| i64::from_be_bytes(word) ^ SIGN)
            }
            Kind::Bool => self.read_words(bytes, cursors, |[flag]| flag.into()),
            Kind::Text | Kind::Bytes => self.read_spans(bytes, cursors),
        }
    }

    #[inline]
    fn read_words<const N: usize>(
        &mut self,
        bytes: &[u8],
        cursors: &mut [usize],
        convert: impl Fn([u8; N]) -> i64,
    ) {
        let Decoder { words, nulls, .. } = self;
        let rows = words.len()..words.len() + cursors.len();
        words.extend(cursors.iter_mut().zip(rows).map(|(cursor, row)| match present_at(bytes, *cursor) {
            Some(word) => {
                *cursor += 1 + N;
                convert(word)
            }
            None => {
                *cursor += 1;
                note_null(nulls, row);
                0
            }
        }));
    }

    #[inline]
    fn read_spans(&mut self, bytes: &[u8], cursors: &mut [usize]) {
        let Decoder { offsets, spans, nulls, .. } = self;
        let rows = offsets.len() - 1..offsets.len() - 1 + cursors.len();
        offsets.extend(cursors.iter_mut().zip(rows).map(|(cursor, row)| {
            let length = present_at(bytes, *cursor).map(|length| u32::from_be_bytes(length) as usize);
            let from = bytes.get(*cursor + 5..).unwrap_or_default();
            match length.filter(|length| *length <= from.len()) {
                Some(length) => {
                    *cursor += 5 + length;
                    append_first(length, from, spans);
                }
                None => {
                    *cursor += 1;
                    note_null(nulls, row);
                }
            }
            spans.len() as i32
        }));
    }

    /// Returns the column, and leaves the decoder empty.
    pub fn finish(&mut self) -> Result<ArrayRef> {
        let rows = self.words.len() + self.offsets.len() - 1;
        self.nulls.append_n_non_nulls(rows - self.nulls.len());
        let (words, nulls) = (ScalarBuffer::from(take(&mut self.words)), self.nulls.finish());
        Ok(match self.kind {
            Kind::Int => Arc::new(Int64Array::new(words, nulls)),
            Kind::Time => Arc::new(TimestampNanosecondArray::new(words, nulls)),
            Kind::Float => Arc::new(Float64Array::new(words.into_inner().into(), nulls)),
            Kind::Bool => {
                Arc::new(BooleanArray::new(BooleanBuffer::collect_bool(rows, |row| words[row] != 0), nulls))
            }
            Kind::Text | Kind::Bytes => {
                let (offsets, spans) = (replace(&mut self.offsets, vec![0]), take(&mut self.spans));
                if i32::try_from(spans.len()).is_err() {
                    return Err(ArrowError::OffsetOverflowError(spans.len()).into());
                }
                let offsets = OffsetBuffer::new(offsets.into());
                match self.kind {
                    Kind::Text => Arc::new(StringArray::try_new(offsets, spans.into(), nulls)?),
                    _ => Arc::new(BinaryArray::try_new(offsets, spans.into(), nulls)?),
                }
            }
        })
    }
}

/// Returns the first bytes of the value at `cursor`, unless it is null.
#[inline(always)]
fn present_at<const N: usize>(bytes: &[u8], cursor: usize) -> Option<[u8; N]> {
    match bytes.get(cursor..cursor + 1 + N)? {
        [1, value @ ..] => value.try_into().ok(),
        _ => None,
    }
}

#[inline(never)]
fn note_null(nulls: &mut NullBufferBuilder, row: usize) {
    nulls.append_n_non_nulls(row - nulls.len());
    nulls.append_null();
}

/// Appends the first `length` bytes of `from`.
#[inline(always)]
fn append_first(length: usize, from: &[u8], to: &mut Vec<u8>) {
    let end = to.len() + length;
    match from.first_chunk::<SHORT>() {
        Some(short) if length <= SHORT => to.extend_from_slice(short),
        _ => append_long(&from[..length], to),
    }
    to.truncate(end);
}

/// Not inlined, for the same reason as [`copy_long`].
#[inline(never)]
fn append_long(from: &[u8], to: &mut Vec<u8>) {
    to.extend_from_slice(from);
}

#[cfg(test)]
pub mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    pub const KINDS: [Kind; 6] = [Kind::Text, Kind::Int, Kind::Float, Kind::Bool, Kind::Time, Kind::Bytes];

    /// Returns a column with a value for each seed. Its texts are both shorter and longer than [`SHORT`].
    pub fn column_of(kind: Kind, seeds: &[Option<u8>]) -> ArrayRef {
        let numbers = seeds.iter().map(|seed| seed.map(|seed| (i64::from(seed) - 128) << (seed % 56)));
        let text = |seed: u8| format!("é{seed}").chars().cycle().take(usize::from(seed % 23)).collect();
        let texts = seeds.iter().map(|seed| -> Option<String> { seed.map(text) });
        match kind {
            Kind::Text => Arc::new(texts.collect::<StringArray>()),
            Kind::Bytes => Arc::new(texts.collect::<BinaryArray>()),
            Kind::Int => Arc::new(numbers.collect::<Int64Array>()),
            Kind::Time => Arc::new(numbers.collect::<TimestampNanosecondArray>()),
            Kind::Float => Arc::new(numbers.map(|it| Some(it? as f64 / 3.0)).collect::<Float64Array>()),
            Kind::Bool => Arc::new(seeds.iter().map(|it| Some((*it)? % 2 == 0)).collect::<BooleanArray>()),
        }
    }

    proptest! {
        #![proptest_config(Config { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn values_read_back_and_one_that_is_cut_short_is_null(mut seeds in prop::collection::vec(any::<Option<u8>>(), 1..20)) {
            let columns = KINDS.map(|kind| column_of(kind, &seeds));
            let rows = seeds.len();
            seeds[rows - 1] = None;
            for (kind, column) in KINDS.into_iter().zip(columns) {
                let (encoder, mut bytes, mut decoder) = (Encoder::new(&column), Vec::new(), Decoder::new(kind));
                (0..rows).for_each(|row| encoder.write(row, &mut bytes));
                for (mut bytes, expected) in [(&bytes[..], column), (&bytes[..bytes.len() - 1], column_of(kind, &seeds))] {
                    (0..rows).for_each(|_| decoder.read(&mut bytes));
                    prop_assert_eq!(&decoder.finish().ok().unwrap(), &expected);
                }
            }
        }
    }
}
