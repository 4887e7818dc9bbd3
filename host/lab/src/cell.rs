//! One value of a row.

use std::borrow::Cow;
use std::fmt;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type, TimestampNanosecondType};
use base64::prelude::{BASE64_STANDARD, Engine};
use contextor_model::Kind;
use contextor_model::time::timestamp;

#[derive(Clone, Debug, PartialEq)]
pub enum Cell<'a> {
    Null,
    /// Bytes too, in Base64.
    Text(Cow<'a, str>),
    Int(i64),
    Float(f64),
    Bool(bool),
    Time(i64),
}

impl<'a> Cell<'a> {
    pub fn of(column: &'a ArrayRef, kind: Kind, row: usize) -> Self {
        match kind {
            _ if column.is_null(row) => Cell::Null,
            Kind::Text => Cell::Text(column.as_string::<i32>().value(row).into()),
            Kind::Int => Cell::Int(column.as_primitive::<Int64Type>().value(row)),
            Kind::Float => Cell::Float(column.as_primitive::<Float64Type>().value(row)),
            Kind::Bool => Cell::Bool(column.as_boolean().value(row)),
            Kind::Time => Cell::Time(column.as_primitive::<TimestampNanosecondType>().value(row)),
            Kind::Bytes => Cell::Text(BASE64_STANDARD.encode(column.as_binary::<i32>().value(row)).into()),
        }
    }

    /// Returns None if `text` is no value of this type.
    pub fn parse(text: &str, kind: Kind) -> Option<Cell<'static>> {
        Some(match kind {
            Kind::Text | Kind::Bytes => Cell::Text(text.to_owned().into()),
            Kind::Int => Cell::Int(text.parse().ok()?),
            Kind::Float => Cell::Float(text.parse().ok()?),
            Kind::Bool => Cell::Bool(text.to_ascii_lowercase().parse().ok()?),
            Kind::Time => Cell::Time(contextor_formats::field::time::read_time(text).ok()?),
        })
    }

    pub fn into_owned(self) -> Cell<'static> {
        match self {
            Cell::Null => Cell::Null,
            Cell::Text(text) => Cell::Text(text.into_owned().into()),
            Cell::Int(number) => Cell::Int(number),
            Cell::Float(number) => Cell::Float(number),
            Cell::Bool(truth) => Cell::Bool(truth),
            Cell::Time(time) => Cell::Time(time),
        }
    }

    pub fn number(&self) -> Option<f64> {
        match *self {
            Cell::Int(number) => Some(number as f64),
            Cell::Float(number) if number.is_finite() => Some(number),
            _ => None,
        }
    }
}

impl fmt::Display for Cell<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Cell::Null => f.write_str("null"),
            Cell::Text(text) => f.write_str(text),
            Cell::Int(number) => number.fmt(f),
            Cell::Float(number) => number.fmt(f),
            Cell::Bool(truth) => truth.fmt(f),
            Cell::Time(time) => timestamp(*time).fmt(f),
        }
    }
}
