//! The types that a field can have.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::contract::wire;
use crate::input::Cells;
use crate::output::{Builder, Growing};
use crate::{Json, Time};

pub type Kind = wire::Kind;

impl Kind {
    pub fn is_number(self) -> bool {
        matches!(self, Kind::Int | Kind::Float)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Kind::Text => "text",
            Kind::Int => "int",
            Kind::Float => "float",
            Kind::Bool => "bool",
            Kind::Time => "time",
            Kind::Bytes => "bytes",
        })
    }
}

/// For a [`Field`](crate::Field) of whatever type. It reads as a [`Value`].
#[derive(Clone, Copy, Debug)]
pub struct Any;

/// A value of any type. Null is `None`.
#[derive(Clone, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub enum Value<'a> {
    Text(Cow<'a, str>),
    Int(i64),
    Float(f64),
    Bool(bool),
    Time(Time),
    Bytes(Cow<'a, [u8]>),
}

impl Value<'_> {
    /// Reads a value as it is displayed. Only text may be empty, and keeps the spaces around it.
    pub fn parse(text: &str, kind: Kind) -> Option<Value<'static>> {
        let word = text.trim();
        let byte = |at: usize| u8::from_str_radix(word.get(at..at + 2)?, 16).ok();
        match kind {
            Kind::Text => Some(Value::Text(text.to_owned().into())),
            _ if word.is_empty() => None,
            Kind::Int => word.parse().ok().map(Value::Int),
            Kind::Float => word.parse().ok().filter(|number: &f64| number.is_finite()).map(Value::Float),
            Kind::Bool => word.to_ascii_lowercase().parse().ok().map(Value::Bool),
            Kind::Time => {
                let time = word.parse::<jiff::Timestamp>().ok()?.as_nanosecond();
                Some(Value::Time(Time(time.try_into().ok()?)))
            }
            Kind::Bytes => (0..word.len()).step_by(2).map(byte).collect::<Option<_>>().map(Value::Bytes),
        }
    }

    /// For keeping in state.
    pub fn into_owned(self) -> Value<'static> {
        match self {
            Value::Text(text) => Value::Text(text.into_owned().into()),
            Value::Int(number) => Value::Int(number),
            Value::Float(number) => Value::Float(number),
            Value::Bool(truth) => Value::Bool(truth),
            Value::Time(time) => Value::Time(time),
            Value::Bytes(bytes) => Value::Bytes(bytes.into_owned().into()),
        }
    }

    /// The same value, without copying its text or bytes.
    pub fn borrowed(&self) -> Value<'_> {
        match self {
            Value::Text(text) => Value::Text(Cow::Borrowed(text)),
            Value::Bytes(bytes) => Value::Bytes(Cow::Borrowed(bytes)),
            other => other.clone(),
        }
    }

    pub fn as_float(&self) -> Option<f64> {
        match self {
            Value::Int(number) => Some(*number as f64),
            Value::Float(number) => Some(*number),
            _ => None,
        }
    }

    pub fn to_json(&self) -> Json {
        match self {
            Value::Int(number) => (*number).into(),
            Value::Float(number) => (*number).into(),
            Value::Bool(truth) => (*truth).into(),
            other => other.to_string().into(),
        }
    }
}

/// Times as RFC 3339, and bytes in hexadecimal.
impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Text(text) => text.fmt(f),
            Value::Int(number) => number.fmt(f),
            Value::Float(number) => number.fmt(f),
            Value::Bool(truth) => truth.fmt(f),
            Value::Time(time) => time.fmt(f),
            Value::Bytes(bytes) => bytes.iter().try_for_each(|byte| write!(f, "{byte:02x}")),
        }
    }
}

/// `f64`, `i64`, `bool`, `String`, `Vec<u8>`, [`Time`] or [`Any`].
pub trait FieldType {
    /// What a row gives and takes: the type itself, but `&str` for `String` and `&[u8]` for `Vec<u8>`.
    type Ref<'a>;
    #[doc(hidden)]
    const KIND: Option<Kind>;
    #[doc(hidden)]
    fn read(cells: &Cells, row: usize) -> Option<Self::Ref<'_>>;
    #[doc(hidden)]
    fn write(builder: &mut Builder, row: usize, value: Self::Ref<'_>);
}

/// An int reads as a float too. NaN and the infinities are null, in both directions.
impl FieldType for f64 {
    type Ref<'a> = f64;
    const KIND: Option<Kind> = Some(Kind::Float);

    #[inline]
    fn read(cells: &Cells, row: usize) -> Option<f64> {
        match cells {
            Cells::Float(numbers) => Some(numbers[row]).filter(|number| number.is_finite()),
            Cells::Int(numbers) => Some(numbers[row] as f64),
            _ => None,
        }
    }

    #[inline]
    fn write(builder: &mut Builder, row: usize, value: f64) {
        if value.is_finite()
            && let Growing::Float(numbers) = builder.ready_for(row)
        {
            numbers.push(value);
        } else {
            builder.truncate(row);
        }
    }
}

macro_rules! field_type {
    ($type:ty as $borrowed:ty, $kind:ident, |$cells:ident, $row:ident| $read:expr, |$value:ident| $stored:expr) => {
        impl FieldType for $type {
            type Ref<'a> = $borrowed;
            const KIND: Option<Kind> = Some(Kind::$kind);

            #[inline]
            fn read(cells: &Cells, $row: usize) -> Option<Self::Ref<'_>> {
                if let Cells::$kind($cells) = cells { $read } else { None }
            }

            #[inline]
            fn write(builder: &mut Builder, row: usize, $value: Self::Ref<'_>) {
                if let Growing::$kind(values) = builder.ready_for(row) {
                    values.push($stored);
                }
            }
        }
    };
}

field_type!(i64 as i64, Int, |numbers, row| Some(numbers[row]), |number| number);
field_type!(bool as bool, Bool, |flags, row| Some(flags[row] != 0), |truth| u8::from(truth));
field_type!(Time as Time, Time, |times, row| Some(Time(times[row])), |time| time.0);
field_type!(String as &'a str, Text, |texts, row| texts.data.get(texts.span(row)), |text| text.as_bytes());
field_type!(Vec<u8> as &'a [u8], Bytes, |blobs, row| blobs.data.get(blobs.span(row)), |bytes| bytes);

impl FieldType for Any {
    type Ref<'a> = Value<'a>;
    const KIND: Option<Kind> = None;

    #[inline]
    fn read(cells: &Cells, row: usize) -> Option<Value<'_>> {
        match cells {
            Cells::Text(_) => String::read(cells, row).map(|text| Value::Text(text.into())),
            Cells::Int(_) => i64::read(cells, row).map(Value::Int),
            Cells::Float(_) => f64::read(cells, row).map(Value::Float),
            Cells::Bool(_) => bool::read(cells, row).map(Value::Bool),
            Cells::Time(_) => Time::read(cells, row).map(Value::Time),
            Cells::Bytes(_) => Vec::read(cells, row).map(|bytes| Value::Bytes(bytes.into())),
        }
    }

    #[inline]
    fn write(builder: &mut Builder, row: usize, value: Value<'_>) {
        match (builder.kind(), value) {
            (Kind::Text, Value::Text(text)) => String::write(builder, row, &text),
            (Kind::Int, Value::Int(number)) => i64::write(builder, row, number),
            (Kind::Float, Value::Int(number)) => f64::write(builder, row, number as f64),
            (Kind::Float, Value::Float(number)) => f64::write(builder, row, number),
            (Kind::Bool, Value::Bool(truth)) => bool::write(builder, row, truth),
            (Kind::Time, Value::Time(time)) => Time::write(builder, row, time),
            (Kind::Bytes, Value::Bytes(bytes)) => Vec::write(builder, row, &bytes),
            (kind, value) => panic!("{value:?} was set on a field that is declared {kind}"),
        }
    }
}
