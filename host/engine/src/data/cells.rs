//! Encodes single values as bytes, for keys and for the rows that windows keep.
//!
//! Null is the byte 0. Any other value is the byte 1, followed by one of: eight big-endian bytes, with an int's sign
//! bit flipped so that ints sort; one byte for a bool; or a four-byte length and then the text.

use std::sync::Arc;

use arrow_array::builder::{BinaryBuilder, BooleanBuilder, Int64Builder};
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type, TimestampNanosecondType};
use arrow_array::{Array, ArrayRef, BinaryArray, Float64Array, StringArray};
use arrow_buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use contextor_model::Kind;

use crate::error::Result;

const SIGN: i64 = i64::MIN;
pub const NULL: &[u8] = &[0];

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
}

pub struct Decoder {
    kind: Kind,
    builder: Builder,
}

enum Builder {
    Words(Int64Builder),
    Flags(BooleanBuilder),
    Spans(BinaryBuilder),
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
        let builder = match kind {
            Kind::Int | Kind::Time | Kind::Float => Builder::Words(Int64Builder::with_capacity(0)),
            Kind::Bool => Builder::Flags(BooleanBuilder::with_capacity(0)),
            Kind::Text | Kind::Bytes => Builder::Spans(BinaryBuilder::with_capacity(0, 0)),
        };
        Decoder { kind, builder }
    }

    /// Takes one value off the front of `bytes`, and appends it to the column.
    #[inline]
    pub fn read(&mut self, bytes: &mut &[u8]) {
        let present = (split_off(bytes) == Some([1])).then_some(bytes);
        match &mut self.builder {
            Builder::Words(words) => {
                words.append_option(present.and_then(split_off).map(|word| i64::from_be_bytes(word) ^ SIGN))
            }
            Builder::Flags(flags) => flags.append_option(present.and_then(split_off).map(|[flag]| flag != 0)),
            Builder::Spans(spans) => spans.append_option(present.and_then(|bytes| {
                let length = u32::from_be_bytes(split_off(bytes)?);
                bytes.split_off(..length as usize)
            })),
        }
    }

    /// Returns the column, and leaves the decoder empty.
    pub fn finish(&mut self) -> Result<ArrayRef> {
        Ok(match (&mut self.builder, self.kind) {
            (Builder::Words(words), Kind::Time) => {
                Arc::new(words.finish().reinterpret_cast::<TimestampNanosecondType>())
            }
            (Builder::Words(words), Kind::Float) => {
                let (_, bits, nulls) = words.finish().into_parts();
                Arc::new(Float64Array::new(bits.into_inner().into(), nulls))
            }
            (Builder::Words(words), _) => Arc::new(words.finish()),
            (Builder::Flags(flags), _) => Arc::new(flags.finish()),
            (Builder::Spans(spans), Kind::Text) => Arc::new(StringArray::try_from_binary(spans.finish())?),
            (Builder::Spans(spans), _) => Arc::new(spans.finish()),
        })
    }
}
