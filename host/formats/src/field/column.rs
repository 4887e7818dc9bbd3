//! Reads cells into an Arrow array. Each type has a fast path for the usual spellings, and a careful parser for all.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, Float64Array, Int64Array, TimestampNanosecondArray};
use arrow_buffer::BooleanBuffer;
use contextor_model::Kind;
use contextor_model::connector::AmbiguousTime;

use super::cell::Spans;
use super::digits::{self, Prefix};
use super::number::{self, Decimal};
use super::reader::Reader;
pub use super::strings::Binary;
use super::{Flaw, Raw, Rule, strings};

const WOULD_CHANGE: Flaw =
    "would not survive as the number that earlier values suggested; make it `text` under `types`";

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

pub fn read<'a>(rule: &'a Rule, binary: Binary, cells: impl ExactSizeIterator<Item = Raw<'a>>) -> Column {
    let cells: Vec<Raw> = cells.collect();
    read_with(Reader::new(rule, cells.len(), |row| cells[row]), binary, Spans::EMPTY)
}

/// Like [`read`], and faster, for cells that are spans of one input.
pub(crate) fn read_spans(rule: &Rule, binary: Binary, spans: Spans) -> Column {
    let reader = Reader::new(
        rule,
        spans.rows(),
        #[inline(always)]
        move |row| spans.get(row),
    );
    read_with(reader, binary, spans)
}

/// `spans` has the reader's cells, or none.
fn read_with<'a>(mut reader: Reader<'a, impl Fn(usize) -> Raw<'a>>, binary: Binary, spans: Spans) -> Column {
    let mut shifts = Vec::new();
    let array: ArrayRef = match reader.rule.kind {
        Kind::Float => Arc::new(Float64Array::new(floats(&mut reader, spans).into(), reader.nulls())),
        Kind::Int => {
            let careful = |text: &[u8], decimal| number::int(text, decimal).map(Some);
            let missing = missing_values(reader.rule, |text| number::int(text, Decimal::Unknown));
            let values = reader.values(digits::ints(spans), &missing, plain_int, careful);
            Arc::new(Int64Array::new(values.into(), reader.nulls()))
        }
        Kind::Time => {
            let values = times(&mut reader, spans, &mut shifts);
            Arc::new(TimestampNanosecondArray::new(values.into(), reader.nulls()))
        }
        Kind::Bool => {
            let plain = |cell: Raw| match cell.text {
                b"true" | b"1" => Some(true),
                b"false" | b"0" => Some(false),
                _ => None,
            };
            let has_missing = !reader.rule.missing.is_empty();
            let plain = |cell: Raw| plain(cell).filter(|_| !has_missing);
            let values = reader.values(Prefix::default(), &[], plain, |text, _| truth(text).map(Some));
            Arc::new(BooleanArray::new(BooleanBuffer::from(values), reader.nulls()))
        }
        Kind::Text => Arc::new(strings::text(&mut reader, spans)),
        Kind::Bytes => Arc::new(strings::bytes(&mut reader, spans, binary)),
    };
    Column { array, flaws: reader.flaws, shifts }
}

fn floats<'a>(reader: &mut Reader<'a, impl Fn(usize) -> Raw<'a>>, spans: Spans) -> Vec<f64> {
    let rule = reader.rule;
    // Plain values skip the careful parser, unless it might read them differently.
    let points_are_decimal = matches!(rule.decimal, Decimal::Point | Decimal::Unknown);
    let mut prefix = match rule.decimal {
        _ if points_are_decimal => digits::floats(spans, b'.'),
        Decimal::Comma if !rule.missing.iter().any(|text| text.contains(',')) => digits::floats(spans, b','),
        _ => Prefix::default(),
    };
    if rule.inferred {
        prefix = prefix.keep(|row, _| !is_id(spans.get(row).text));
    }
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
    reader.values(prefix, &missing, plain, careful)
}

/// Returns the times, and lists the [`Column::shifts`].
fn times<'a>(
    reader: &mut Reader<'a, impl Fn(usize) -> Raw<'a>>,
    spans: Spans,
    shifts: &mut Vec<(usize, i64)>,
) -> Vec<i64> {
    let time = &reader.rule.time;
    let scale = |count: &mut i64, unit: i64| count.checked_mul(unit).map(|scaled| *count = scaled).is_some();
    let prefix = match time.unit {
        _ if !time.reads_counts() => Prefix::default(),
        Some(unit) => digits::ints(spans).keep(|_, count| scale(count, unit)),
        None => digits::ints(spans).keep(|_, count| scale(count, time.unit_of(*count))),
    };
    let ambiguous = RefCell::new(BTreeMap::new());
    let read = |text: &[u8]| {
        let instant = time.read_instant(text)?;
        if instant.shift != 0 {
            ambiguous.borrow_mut().insert(instant.time, instant.shift);
        }
        Ok(instant.time)
    };
    let plain = |cell: Raw| match cell.leading.filter(|_| time.reads_counts()) {
        Some(leading) if let Some(count) = number::short_int(leading, cell.text.len()) => {
            count.checked_mul(time.unit_of(count))
        }
        _ => out_of_line(|| read(cell.text).ok()),
    };
    let missing = missing_values(reader.rule, |text| time.read(text));
    let values = reader.values(prefix, &missing, plain, |text, _| read(text).map(Some));
    let ambiguous = ambiguous.take();
    if !ambiguous.is_empty() {
        shifts.extend(values.iter().enumerate().filter_map(|(row, time)| Some((row, *ambiguous.get(time)?))));
    }
    values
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

fn missing_values<T>(rule: &Rule, read: impl Fn(&[u8]) -> Result<T, Flaw>) -> Vec<T> {
    rule.missing.iter().filter_map(|text| read(text.as_bytes()).ok()).collect()
}

/// Whether the text is an id, of which a float would drop some digits.
#[inline(always)]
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
