//! Reads cells into an Arrow array, with one tight loop for each type.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Float64Array, Int64Array, StringArray, TimestampNanosecondArray,
};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, NullBuffer, OffsetBuffer};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use contextor_model::Kind;
use contextor_model::connector::AmbiguousTime;

use super::number::{self, Decimal};
use super::{Flaw, Raw, Rule, means_nothing, trim};
use crate::limits::COLUMN_BYTES_PER_CHUNK;

const WOULD_CHANGE: Flaw = "would not survive as the number that earlier values suggested; declare `fields`";

/// A value that cannot be read is null in the array, and listed in `flaws`.
pub struct Column {
    pub array: ArrayRef,
    pub flaws: Vec<(usize, Flaw)>,
    /// The rows with a local time that occurs twice, each with the distance to the later instant.
    pub shifts: Vec<(usize, i64)>,
}

impl Column {
    pub fn of(array: ArrayRef, flaws: Vec<(usize, Flaw)>) -> Self {
        Column { array, flaws, shifts: Vec::new() }
    }

    /// Returns the shifts as the ambiguous times of the field with this index.
    pub fn ambiguous_times(&self, field: usize) -> impl Iterator<Item = AmbiguousTime> {
        self.shifts.iter().map(move |(row, shift)| AmbiguousTime { field, row: *row, shift: *shift })
    }
}

/// How a format carries the value of a `bytes` field.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Binary {
    Base64,
    AsItIs,
}

pub fn read<'a>(rule: &'a Rule, binary: Binary, cells: impl ExactSizeIterator<Item = Raw<'a>>) -> Column {
    let mut reader = Reader { rule, rows: cells.len(), null_rows: Vec::new(), flaws: Vec::new() };
    // Plain values skip the careful parser, unless it might read them differently.
    let points_are_decimal = matches!(rule.decimal, Decimal::Point | Decimal::Unknown);
    let mut shifts = Vec::new();
    let array: ArrayRef = match rule.kind {
        Kind::Float => {
            let plain = |Raw { text, leading, .. }: Raw| {
                let short = leading.and_then(|leading| number::short_float(leading, text.len()));
                let value = short.or_else(|| out_of_line(|| number::plain_float(text)))?;
                let safe = (points_are_decimal || !text.contains(&b'.')) && !(rule.inferred && is_id(text));
                safe.then_some(value)
            };
            let careful = |text: &[u8], decimal| match rule.inferred && is_id(text) {
                true => Err(WOULD_CHANGE),
                false => Ok(Some(number::float(text, decimal)?).filter(|value| value.is_finite())),
            };
            let missing = missing_values(rule, |text| number::float(text, Decimal::Unknown));
            Arc::new(Float64Array::new(reader.values(cells, &missing, plain, careful).into(), reader.nulls()))
        }
        Kind::Int => {
            let careful = |text: &[u8], decimal| number::int(text, decimal).map(Some);
            let missing = missing_values(rule, |text| number::int(text, Decimal::Unknown));
            let values = reader.values(cells, &missing, plain_int, careful);
            Arc::new(Int64Array::new(values.into(), reader.nulls()))
        }
        Kind::Time => {
            let missing = missing_values(rule, |text| rule.time.read(text));
            let ambiguous = RefCell::new(BTreeMap::new());
            let read = |text: &[u8]| {
                let instant = rule.time.read_instant(text)?;
                if instant.shift != 0 {
                    ambiguous.borrow_mut().insert(instant.time, instant.shift);
                }
                Ok(instant.time)
            };
            let careful = |text: &[u8], _| read(text).map(Some);
            let plain = |cell: Raw| match cell.leading.filter(|_| rule.time.format.is_none()) {
                Some(leading) if let Some(count) = number::short_int(leading, cell.text.len()) => {
                    count.checked_mul(rule.time.unit_of(count))
                }
                _ => out_of_line(|| read(cell.text).ok()),
            };
            let values = reader.values(cells, &missing, plain, careful);
            let ambiguous = ambiguous.take();
            if !ambiguous.is_empty() {
                shifts.extend(
                    values.iter().enumerate().filter_map(|(row, time)| Some((row, *ambiguous.get(time)?))),
                );
            }
            Arc::new(TimestampNanosecondArray::new(values.into(), reader.nulls()))
        }
        Kind::Bool => {
            let values = reader.values(cells, &[], |_| None, |text, _| truth(text).map(Some));
            Arc::new(BooleanArray::new(BooleanBuffer::from(values), reader.nulls()))
        }
        Kind::Text => {
            let bytes = reader.strings(cells, Binary::AsItIs);
            Arc::new(reader.checked_text(bytes))
        }
        Kind::Bytes => Arc::new(reader.strings(cells, binary)),
    };
    Column { array, flaws: reader.flaws, shifts }
}

/// Keeps rare work from being inlined into a hot loop.
#[inline(never)]
fn out_of_line<T>(work: impl FnOnce() -> T) -> T {
    work()
}

#[inline(always)]
fn plain_int(Raw { text, leading, .. }: Raw) -> Option<i64> {
    let short = leading.and_then(|leading| number::short_int(leading, text.len()));
    short.or_else(|| out_of_line(|| number::plain_int(text)))
}

pub fn flaw_of(rule: &Rule, cell: Raw) -> Option<Flaw> {
    read(rule, Binary::Base64, std::iter::once(cell)).flaws.pop().map(|(_, flaw)| flaw)
}

struct Reader<'a> {
    rule: &'a Rule,
    rows: usize,
    /// Nulls are listed, so that a valid value costs nothing.
    null_rows: Vec<usize>,
    flaws: Vec<(usize, Flaw)>,
}

impl<'a> Reader<'a> {
    fn nulls(&self) -> Option<NullBuffer> {
        self.null_rows.first()?;
        let mut valid = BooleanBufferBuilder::new(self.rows);
        valid.append_n(self.rows, true);
        self.null_rows.iter().for_each(|row| valid.set_bit(*row, false));
        Some(valid.finish().into())
    }

    #[inline(never)]
    fn values<T: Copy + Default + PartialEq>(
        &mut self,
        cells: impl Iterator<Item = Raw<'a>>,
        missing: &[T],
        plain: impl Fn(Raw) -> Option<T>,
        careful: impl Fn(&[u8], Decimal) -> Result<Option<T>, Flaw>,
    ) -> Vec<T> {
        let mut values = vec![T::default(); self.rows];
        for (row, (cell, slot)) in cells.zip(&mut values).enumerate() {
            let value = match plain(cell) {
                Some(value) => Some(value).filter(|value| missing.is_empty() || !missing.contains(value)),
                None => self.unusual(row, cell.text, missing, &careful),
            };
            match value {
                Some(value) => *slot = value,
                None => self.null_rows.push(row),
            }
        }
        values
    }

    #[inline(never)]
    fn unusual<T: PartialEq>(
        &mut self,
        row: usize,
        text: &[u8],
        missing: &[T],
        careful: impl Fn(&[u8], Decimal) -> Result<Option<T>, Flaw>,
    ) -> Option<T> {
        let text = trim(text);
        if text.is_empty() {
            // The default is in the topology's notation, not the input's.
            return careful(self.rule.default.as_ref()?.as_bytes(), Decimal::Unknown).ok()?;
        }
        match careful(text, self.rule.decimal) {
            _ if self.is_missing(text) => None,
            Ok(value) => value.filter(|value| !missing.contains(value)),
            Err(_) if means_nothing(text) => None,
            Err(flaw) => {
                self.flaws.push((row, flaw));
                None
            }
        }
    }

    fn refuse(&mut self, row: usize, flaw: Flaw) {
        self.flaws.push((row, flaw));
        self.null_rows.push(row);
    }

    #[inline]
    fn is_missing(&self, text: &[u8]) -> bool {
        self.rule.missing.iter().any(|missing| missing.as_bytes() == text)
    }

    #[inline(never)]
    fn strings(&mut self, cells: impl ExactSizeIterator<Item = Raw<'a>>, binary: Binary) -> BinaryArray {
        let mut bytes = Vec::with_capacity(cells.len() * 12);
        let mut offsets = vec![0; cells.len() + 1];
        let takes_any = binary == Binary::AsItIs && self.rule.missing.is_empty();
        for (row, (cell, end)) in cells.zip(&mut offsets[1..]).enumerate() {
            match (cell.leading, cell.text) {
                (Some(leading), [first, .., last] | [first @ last])
                    if takes_any && cell.text.len() <= leading.len() && *first.min(last) > b' ' =>
                {
                    let length = bytes.len() + cell.text.len();
                    bytes.extend_from_slice(leading);
                    bytes.truncate(length);
                }
                _ => self.unusual_string(row, cell, binary, &mut bytes),
            }
            *end = bytes.len() as i32;
        }
        BinaryArray::new(OffsetBuffer::new(offsets.into()), bytes.into(), self.nulls())
    }

    #[inline(never)]
    fn unusual_string(&mut self, row: usize, cell: Raw, binary: Binary, bytes: &mut Vec<u8>) {
        let text = match if cell.quoted { cell.text } else { cell.text.trim_ascii() } {
            text if self.is_missing(text) => None,
            [] if !cell.quoted => self.rule.default.as_ref().map(String::as_bytes),
            text => Some(text),
        };
        match text {
            None => self.null_rows.push(row),
            Some(text) if bytes.len() + text.len() > COLUMN_BYTES_PER_CHUNK => {
                self.refuse(row, "is repeated in too many rows to hold")
            }
            Some(text) if binary == Binary::AsItIs => bytes.extend_from_slice(text),
            Some(text) => from_base64(text, bytes).unwrap_or_else(|flaw| self.refuse(row, flaw)),
        }
    }

    fn checked_text(&mut self, bytes: BinaryArray) -> StringArray {
        StringArray::try_from_binary(bytes.clone()).unwrap_or_else(|_| {
            let check = |(row, value): (usize, Option<_>)| {
                str::from_utf8(value?).map_err(|_| self.flaws.push((row, "is not valid UTF-8"))).ok()
            };
            bytes.iter().enumerate().map(check).collect()
        })
    }
}

fn missing_values<T>(rule: &Rule, read: impl Fn(&[u8]) -> Result<T, Flaw>) -> Vec<T> {
    rule.missing.iter().filter_map(|text| read(text.as_bytes()).ok()).collect()
}

/// Whether the text is an id, of which a float would drop some digits.
fn is_id(text: &[u8]) -> bool {
    let too_long = || {
        let digits = text.strip_prefix(b"-").unwrap_or(text);
        let exact =
            number::plain_int(digits).is_some_and(|value| value.unsigned_abs() <= number::LARGEST_EXACT);
        !exact && digits.iter().all(u8::is_ascii_digit)
    };
    number::is_code(text) || (text.len() > 15 && too_long())
}

fn truth(text: &[u8]) -> Result<bool, Flaw> {
    let among = |words: [&str; 6]| words.iter().any(|word| text.eq_ignore_ascii_case(word.as_bytes()));
    match (among(["true", "1", "on", "yes", "t", "y"]), among(["false", "0", "off", "no", "f", "n"])) {
        (false, false) => Err("is not true or false, on or off, yes or no, 1 or 0"),
        (truth, _) => Ok(truth),
    }
}

fn from_base64(text: &[u8], bytes: &mut Vec<u8>) -> Result<(), Flaw> {
    let text = text.strip_suffix(b"==").or_else(|| text.strip_suffix(b"=")).unwrap_or(text);
    let decoded = STANDARD_NO_PAD.decode(text).or_else(|_| URL_SAFE_NO_PAD.decode(text));
    bytes.extend(decoded.map_err(|_| "is not Base64")?);
    Ok(())
}
