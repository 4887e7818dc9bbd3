//! Prints typed values as text that reads back as the same values.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type, TimestampNanosecondType};
use arrow_array::{
    Array, BinaryArray, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray,
    TimestampNanosecondArray,
};
use arrow_schema::DataType;
use base64::Engine;
use contextor_model::time::SECOND;
use jiff::Timestamp;
use jiff::tz::Offset;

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
    #[inline(always)]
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
    #[inline(always)]
    pub fn print(self, out: &mut Vec<u8>) {
        match self {
            Value::Text(text) => out.extend_from_slice(text.as_bytes()),
            Value::Int(value) => out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes()),
            Value::Float(value) => print_float(value, out),
            Value::Bool(value) => out.extend_from_slice(if value { b"true" } else { b"false" }),
            Value::Time(time) => print_time(time, out),
            Value::Bytes(bytes) => {
                out.extend_from_slice(base64::engine::general_purpose::STANDARD.encode(bytes).as_bytes());
            }
        }
    }
}

/// Prints the shortest digits that read back as the value. zmij is the faster, but writes a `+` into exponents.
#[inline]
fn print_float(value: f64, out: &mut Vec<u8>) {
    if value.abs() < 1e15 {
        out.extend_from_slice(zmij::Buffer::new().format_finite(value).as_bytes());
    } else {
        out.extend_from_slice(ryu::Buffer::new().format_finite(value).as_bytes());
    }
}

const PAIRS: [[u8; 2]; 100] = {
    let (mut pairs, mut value) = ([[0; 2]; 100], 0);
    while value < 100 {
        pairs[value as usize] = [b'0' + value / 10, b'0' + value % 10];
        value += 1;
    }
    pairs
};

/// Prints RFC 3339 in UTC, with the fewest of 0, 3, 6 or 9 decimals that are exact.
fn print_time(time: i64, out: &mut Vec<u8>) {
    let nanoseconds = time.rem_euclid(SECOND) as u32;
    // Every count of nanoseconds is within the range of a timestamp.
    let civil = Offset::UTC.to_datetime(Timestamp::from_second(time.div_euclid(SECOND)).unwrap_or_default());
    let start = out.len();
    out.extend_from_slice(b"0000-00-00T00:00:00.0000000000");
    let text = &mut out[start..start + 30];
    let mut fill = |at: usize, value: u32| text[at..at + 2].copy_from_slice(&PAIRS[value as usize % 100]);
    fill(0, civil.year() as u32 / 100);
    fill(2, civil.year() as u32);
    fill(5, civil.month() as u32);
    fill(8, civil.day() as u32);
    fill(11, civil.hour() as u32);
    fill(14, civil.minute() as u32);
    fill(17, civil.second() as u32);
    if nanoseconds != 0 {
        fill(20, nanoseconds / 10_000_000);
        fill(22, nanoseconds / 100_000);
        fill(24, nanoseconds / 1000);
        fill(26, nanoseconds / 10);
        fill(28, nanoseconds % 10 * 10);
    }
    let length = match (nanoseconds, nanoseconds % 1_000_000, nanoseconds % 1000) {
        (0, ..) => 19,
        (_, 0, _) => 23,
        (.., 0) => 26,
        _ => 29,
    };
    text[length] = b'Z';
    out.truncate(start + length + 1);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn printed(value: Value) -> String {
        let mut out = Vec::new();
        value.print(&mut out);
        String::from_utf8(out).unwrap()
    }

    proptest! {
        #![proptest_config(crate::seeded(5000))]

        #[test]
        fn floats_of_every_size_are_printed_in_one_notation(bits: i64, shift in 0..64, scale in -90..40, any: f64) {
            // A short binary fraction may lie halfway between two decimals.
            for value in [(bits >> shift) as f64 * 2_f64.powi(scale), any] {
                prop_assert_eq!(printed(Value::Float(value)), ryu::Buffer::new().format(value).to_owned());
            }
        }

        #[test]
        fn a_time_has_the_fewest_groups_of_decimals(time: i64, decimals in (0..4_usize).prop_map(|it| 3 * it)) {
            let time = time - time % 10_i64.pow(9 - decimals as u32);
            let exact = Timestamp::from_nanosecond(time.into()).unwrap();
            let spellings = [0, 3, 6, 9].map(|decimals| format!("{exact:.decimals$}"));
            let expected = spellings.into_iter().find(|text| text.parse().is_ok_and(|it: Timestamp| it == exact));
            prop_assert_eq!(Some(printed(Value::Time(time))), expected);
        }
    }
}
