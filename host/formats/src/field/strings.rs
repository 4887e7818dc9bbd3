//! Reads columns of text and of bytes.

use std::borrow::Cow;

use arrow_array::{BinaryArray, StringArray};
use arrow_buffer::OffsetBuffer;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};

use super::cell::Spans;
use super::reader::Reader;
use super::{Flaw, Raw};
use crate::limits::COLUMN_BYTES_PER_CHUNK;

/// A value of up to this many bytes is copied together with the bytes after it, which needs no call and no loop.
const SHORT: usize = 32;

/// The buffer is zeroed this far ahead of the values.
const HEADROOM: usize = 4096;

/// How a format carries the value of a `bytes` field.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Binary {
    Base64,
    AsItIs,
}

#[allow(unsafe_code)]
pub fn text<'a>(reader: &mut Reader<'a, impl Fn(usize) -> Raw<'a>>, spans: Spans) -> StringArray {
    let bytes = bytes(reader, spans, Binary::AsItIs);
    if bytes.value_data().is_ascii() {
        let (offsets, values, nulls) = bytes.into_parts();
        // SAFETY: These are the parts of a valid array, and ASCII is UTF-8 wherever it is cut. This saves 1.5 ns a value.
        return unsafe { StringArray::new_unchecked(offsets, values, nulls) };
    }
    StringArray::try_from_binary(bytes.clone()).unwrap_or_else(|_| {
        let check = |(row, value): (usize, Option<_>)| {
            str::from_utf8(value?).map_err(|_| reader.flaws.push((row, "is not valid UTF-8"))).ok()
        };
        bytes.iter().enumerate().map(check).collect()
    })
}

#[allow(unsafe_code)]
pub fn bytes<'a>(
    reader: &mut Reader<'a, impl Fn(usize) -> Raw<'a>>,
    spans: Spans,
    binary: Binary,
) -> BinaryArray {
    // A value that is as long as a missing value must be compared with it.
    let mut is_plain = [binary == Binary::AsItIs; SHORT];
    for missing in reader.rule.missing.iter().filter(|it| (1..=SHORT).contains(&it.len())) {
        is_plain[missing.len() - 1] = false;
    }
    let (mut bytes, mut offsets) = (vec![0; estimated_bytes(spans) + SHORT], vec![0; reader.rows + 1]);
    let mut row = 0;
    loop {
        row = copy_short(spans, row, &is_plain, &mut bytes, &mut offsets);
        if row == reader.rows {
            break;
        }
        let start = offsets[row] as usize;
        let value = unusual(reader, row, binary, COLUMN_BYTES_PER_CHUNK.saturating_sub(start));
        let end = start + value.len();
        if bytes.len() < end + SHORT {
            bytes.resize(end + SHORT + end.min(HEADROOM), 0);
        }
        bytes[start..end].copy_from_slice(&value);
        row += 1;
        offsets[row] = end as i32;
    }
    bytes.truncate(offsets[row] as usize);
    // SAFETY: The offsets begin with 0 and never fall, and the limit on a column's bytes keeps them within an `i32`.
    BinaryArray::new(unsafe { OffsetBuffer::new_unchecked(offsets.into()) }, bytes.into(), reader.nulls())
}

/// Estimates the length of all values from a few of them.
fn estimated_bytes(spans: Spans) -> usize {
    let rows = spans.rows();
    let sample = (0..rows).step_by(rows / 16 + 1).map(|row| spans.cell(row).span().len());
    let count = sample.len().max(1);
    (sample.sum::<usize>() / count + 1).saturating_mul(rows).min(spans.input.len())
}

/// Copies values from `first` on, while they are short and need no trimming, and there is room. Returns the next row.
#[inline(never)]
fn copy_short(
    spans: Spans,
    first: usize,
    is_plain: &[bool; SHORT],
    bytes: &mut [u8],
    offsets: &mut [i32],
) -> usize {
    let (mut start, mut at) = (offsets[first] as usize, first * spans.width + spans.column);
    let ends = &mut offsets[first + 1..];
    for (index, end) in ends.iter_mut().enumerate() {
        let Some(span) = spans.cells.get(at).map(|cell| cell.span()) else { return first + index };
        let last = span.end.wrapping_sub(span.start).wrapping_sub(1);
        match (spans.input.get(span.start..span.start + SHORT), bytes.get_mut(start..start + SHORT)) {
            (Some(text), Some(room))
                if last < SHORT && is_plain[last] && text[0] > b' ' && text[last] > b' ' =>
            {
                room.copy_from_slice(text);
            }
            _ => return first + index,
        }
        (start, at) = (start + last + 1, at + spans.width);
        *end = start as i32;
    }
    first + ends.len()
}

/// Returns any row's value, which is empty if the row is null. The value may have at most `room` bytes.
#[inline(always)]
fn unusual<'a>(
    reader: &mut Reader<'a, impl Fn(usize) -> Raw<'a>>,
    row: usize,
    binary: Binary,
    room: usize,
) -> Cow<'a, [u8]> {
    let cell = (reader.cell)(row);
    let text = match if cell.quoted { cell.text } else { cell.text.trim_ascii() } {
        text if reader.is_missing(text) => None,
        [] if !cell.quoted => reader.rule.default.as_ref().map(String::as_bytes),
        text => Some(text),
    };
    let value = text.map(|text| match binary {
        _ if text.len() > room => Err("is repeated in too many rows to hold"),
        Binary::AsItIs => Ok(text.into()),
        Binary::Base64 => from_base64(text).map(Cow::Owned),
    });
    match value {
        Some(Ok(value)) => return value,
        Some(Err(flaw)) => reader.flaws.push((row, flaw)),
        None => {}
    }
    reader.null_rows.push(row);
    Cow::Borrowed(&[])
}

fn from_base64(text: &[u8]) -> Result<Vec<u8>, Flaw> {
    let text = text.strip_suffix(b"==").or_else(|| text.strip_suffix(b"=")).unwrap_or(text);
    STANDARD_NO_PAD.decode(text).or_else(|_| URL_SAFE_NO_PAD.decode(text)).map_err(|_| "is not Base64")
}
