//! Prints typed values as text that reads back as the same values.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type, TimestampNanosecondType};
use arrow_array::{
    Array, BinaryArray, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray,
    TimestampNanosecondArray,
};
use arrow_schema::DataType;
use base64::Engine;
use contextor_model::time::{DAY, SECOND};
use jiff::SignedDuration;
use jiff::civil::Date;

/// An array whose type has been looked up once.
pub enum Values<'a> {
    Text(&'a StringArray),
    Int(&'a Int64Array),
    Float(&'a Float64Array),
    Bool(&'a BooleanArray),
    Time(&'a TimestampNanosecondArray),
    Bytes(&'a BinaryArray),
    Nulls,
}

#[derive(Clone, Copy)]
pub enum Value<'a> {
    Text(&'a str),
    Int(i64),
    Float(f64),
    Bool(bool),
    Time(i64),
    Bytes(&'a [u8]),
}

impl<'a> Values<'a> {
    pub fn of_batch(rows: &'a RecordBatch) -> Vec<Self> {
        rows.columns().iter().map(|array| Values::of(array)).collect()
    }

    pub fn of(array: &'a dyn Array) -> Self {
        match array.data_type() {
            DataType::Utf8 => Values::Text(array.as_string()),
            DataType::Int64 => Values::Int(array.as_primitive::<Int64Type>()),
            DataType::Float64 => Values::Float(array.as_primitive::<Float64Type>()),
            DataType::Boolean => Values::Bool(array.as_boolean()),
            DataType::Binary => Values::Bytes(array.as_binary()),
            _ => array.as_primitive_opt::<TimestampNanosecondType>().map_or(Values::Nulls, Values::Time),
        }
    }

    /// Returns None for null, and for a float that is not finite.
    #[inline]
    pub fn get(&self, row: usize) -> Option<Value<'a>> {
        match self {
            Values::Text(array) => array.is_valid(row).then(|| Value::Text(array.value(row))),
            Values::Int(array) => array.is_valid(row).then(|| Value::Int(array.value(row))),
            Values::Float(array) => {
                (array.is_valid(row) && array.value(row).is_finite()).then(|| Value::Float(array.value(row)))
            }
            Values::Bool(array) => array.is_valid(row).then(|| Value::Bool(array.value(row))),
            Values::Time(array) => array.is_valid(row).then(|| Value::Time(array.value(row))),
            Values::Bytes(array) => array.is_valid(row).then(|| Value::Bytes(array.value(row))),
            Values::Nulls => None,
        }
    }
}

impl Value<'_> {
    /// Appends the value with no quotes or escapes.
    #[inline]
    pub fn print(self, out: &mut Vec<u8>) {
        match self {
            Value::Text(text) => out.extend_from_slice(text.as_bytes()),
            Value::Int(value) => out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes()),
            Value::Float(value) => out.extend_from_slice(ryu::Buffer::new().format_finite(value).as_bytes()),
            Value::Bool(value) => out.extend_from_slice(if value { b"true" } else { b"false" }),
            Value::Time(time) => print_time(time, out),
            Value::Bytes(bytes) => {
                out.extend_from_slice(base64::engine::general_purpose::STANDARD.encode(bytes).as_bytes());
            }
        }
    }
}

/// Prints RFC 3339 in UTC, with the fewest of 0, 3, 6 or 9 decimals that are exact.
fn print_time(time: i64, out: &mut Vec<u8>) {
    let since_epoch = SignedDuration::from_hours(24 * time.div_euclid(DAY));
    let date = Date::constant(1970, 1, 1).saturating_add(since_epoch);
    let (seconds, nanoseconds) = ((time.rem_euclid(DAY) / SECOND) as u32, time.rem_euclid(SECOND) as u32);
    let mut text = *b"0000-00-00T00:00:00.000000000";
    let mut fill = |from: usize, to: usize, mut value: u32| {
        for digit in text[from..to].iter_mut().rev() {
            *digit = b'0' + (value % 10) as u8;
            value /= 10;
        }
    };
    fill(0, 4, date.year() as u32);
    fill(5, 7, date.month() as u32);
    fill(8, 10, date.day() as u32);
    fill(11, 13, seconds / 3600);
    fill(14, 16, seconds / 60 % 60);
    fill(17, 19, seconds % 60);
    fill(20, 29, nanoseconds);
    let length = match (nanoseconds, nanoseconds % 1_000_000, nanoseconds % 1000) {
        (0, ..) => 19,
        (_, 0, _) => 23,
        (.., 0) => 26,
        _ => 29,
    };
    out.extend_from_slice(&text[..length]);
    out.push(b'Z');
}
