//! The types that a field can have.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::contract::wire;
use crate::input::Column;
use crate::output::Builder;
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

impl Serialize for Kind {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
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

    pub fn kind(&self) -> Kind {
        match self {
            Value::Text(_) => Kind::Text,
            Value::Int(_) => Kind::Int,
            Value::Float(_) => Kind::Float,
            Value::Bool(_) => Kind::Bool,
            Value::Time(_) => Kind::Time,
            Value::Bytes(_) => Kind::Bytes,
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

    /// Replaces a value that is kept in state. Text and bytes go into the memory of those that they replace.
    #[inline(always)]
    pub fn assign(&mut self, value: Value) {
        match (value, self) {
            (Value::Int(number), Value::Int(kept)) => *kept = number,
            (Value::Float(number), Value::Float(kept)) => *kept = number,
            (Value::Time(time), Value::Time(kept)) => *kept = time,
            (Value::Text(text), Value::Text(Cow::Owned(kept))) if suits(kept.capacity(), text.len()) => {
                kept.clear();
                kept.push_str(&text);
            }
            (Value::Bytes(bytes), Value::Bytes(Cow::Owned(kept))) if suits(kept.capacity(), bytes.len()) => {
                kept.clear();
                kept.extend_from_slice(&bytes);
            }
            (value, kept) => *kept = value.into_owned(),
        }
    }

    /// The same value, without copying its text or bytes.
    #[inline(always)]
    pub fn borrowed(&self) -> Value<'_> {
        match self {
            Value::Text(text) => Value::Text(Cow::Borrowed(text)),
            Value::Bytes(bytes) => Value::Bytes(Cow::Borrowed(bytes)),
            Value::Int(number) => Value::Int(*number),
            Value::Float(number) => Value::Float(*number),
            Value::Bool(truth) => Value::Bool(*truth),
            Value::Time(time) => Value::Time(*time),
        }
    }

    #[inline]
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

/// Whether a buffer is long enough for a value, and wastes little on it.
#[inline(always)]
fn suits(capacity: usize, length: usize) -> bool {
    length <= capacity && capacity / 2 <= length + 16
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
    fn read(column: &Column, row: usize) -> Option<Self::Ref<'_>>;
    #[doc(hidden)]
    fn write(builder: &mut Builder, row: usize, value: Self::Ref<'_>);
}

/// An int reads as a float too. NaN and the infinities are null, in both directions.
impl FieldType for f64 {
    type Ref<'a> = f64;
    const KIND: Option<Kind> = Some(Kind::Float);

    #[inline(always)]
    fn read(column: &Column, row: usize) -> Option<f64> {
        match column.floats.get(row) {
            Some(number) => Some(*number).filter(|number| number.is_finite()),
            None => column.ints.get(row).map(|number| *number as f64),
        }
    }

    #[inline(always)]
    fn write(builder: &mut Builder, row: usize, value: f64) {
        builder.set_float(row, value);
    }
}

macro_rules! field_type {
    ($type:ty as $borrowed:ty, $kind:ident, |$column:ident, $row:ident| $read:expr, |$builder:ident, $at:ident, $value:ident| $write:expr) => {
        impl FieldType for $type {
            type Ref<'a> = $borrowed;
            const KIND: Option<Kind> = Some(Kind::$kind);

            #[inline(always)]
            fn read($column: &Column, $row: usize) -> Option<Self::Ref<'_>> {
                $read
            }

            #[inline(always)]
            fn write($builder: &mut Builder, $at: usize, $value: Self::Ref<'_>) {
                $write
            }
        }
    };
}

field_type! { i64 as i64, Int,
    |column, row| column.ints.get(row).copied(),
    |builder, row, number| builder.set_int(row, number)
}
field_type! { bool as bool, Bool,
    |column, row| column.flags.get(row).map(|flag| *flag != 0),
    |builder, row, truth| builder.set_bool(row, truth)
}
field_type! { Time as Time, Time,
    |column, row| column.times.get(row).copied().map(Time),
    |builder, row, time| builder.set_int(row, time.0)
}
field_type! { String as &'a str, Text,
    |column, row| column.text.as_ref()?.get(column.span(row)),
    |builder, row, text| builder.set_span(row, text.as_bytes())
}
field_type! { Vec<u8> as &'a [u8], Bytes,
    |column, row| column.bytes.as_ref()?.get(column.span(row)),
    |builder, row, bytes| builder.set_span(row, bytes)
}

impl FieldType for Any {
    type Ref<'a> = Value<'a>;
    const KIND: Option<Kind> = None;

    #[inline(always)]
    fn read(column: &Column, row: usize) -> Option<Value<'_>> {
        if row < column.floats.len() {
            f64::read(column, row).map(Value::Float)
        } else if let Some(number) = i64::read(column, row) {
            Some(Value::Int(number))
        } else if column.text.is_some() {
            String::read(column, row).map(|text| Value::Text(text.into()))
        } else if let Some(time) = Time::read(column, row) {
            Some(Value::Time(time))
        } else if let Some(truth) = bool::read(column, row) {
            Some(Value::Bool(truth))
        } else {
            Vec::read(column, row).map(|bytes| Value::Bytes(bytes.into()))
        }
    }

    #[inline(always)]
    fn write(builder: &mut Builder, row: usize, value: Value<'_>) {
        match (value, builder.kind()) {
            (Value::Text(text), Kind::Text) => String::write(builder, row, &text),
            (Value::Int(number), Kind::Int) => i64::write(builder, row, number),
            (Value::Int(number), Kind::Float) => f64::write(builder, row, number as f64),
            (Value::Float(number), Kind::Float) => f64::write(builder, row, number),
            (Value::Bool(truth), Kind::Bool) => bool::write(builder, row, truth),
            (Value::Time(time), Kind::Time) => Time::write(builder, row, time),
            (Value::Bytes(bytes), Kind::Bytes) => Vec::write(builder, row, &bytes),
            (value, kind) => refuse(value, kind),
        }
    }
}

#[cold]
fn refuse(value: Value, kind: Kind) -> ! {
    panic!("{value:?} was set on a field that is declared {kind}")
}
