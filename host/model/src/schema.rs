//! Fields, their types, and their Arrow schema.

use std::fmt;
use std::sync::Arc;

use arrow_schema::{DataType, SchemaRef, TimeUnit};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A field's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Text,
    Int,
    Float,
    Bool,
    Time,
    Bytes,
}

impl Kind {
    /// Times are UTC, though the type names no zone.
    pub fn data_type(self) -> DataType {
        match self {
            Kind::Text => DataType::Utf8,
            Kind::Int => DataType::Int64,
            Kind::Float => DataType::Float64,
            Kind::Bool => DataType::Boolean,
            Kind::Time => DataType::Timestamp(TimeUnit::Nanosecond, None),
            Kind::Bytes => DataType::Binary,
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Kind::Text => "text",
            Kind::Int => "int",
            Kind::Float => "float",
            Kind::Bool => "bool",
            Kind::Time => "time",
            Kind::Bytes => "bytes",
        })
    }
}

/// Every field may be null.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Field {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: Kind,
}

impl Field {
    pub fn new(name: impl Into<String>, kind: Kind) -> Self {
        Field { name: name.into(), kind }
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.kind)
    }
}

pub fn index_of(fields: &[Field], name: &str) -> Option<usize> {
    fields.iter().position(|field| field.name == name)
}

/// Finds a field as a user names it: exactly, or else as the only one that differs just in case, spacing and
/// punctuation.
pub fn find_field(fields: &[Field], name: &str) -> Option<usize> {
    index_of(fields, name).or_else(|| {
        let plain = crate::wording::plain_name(name);
        let mut alike = (0..fields.len()).filter(|at| crate::wording::plain_name(&fields[*at].name) == plain);
        alike.next().filter(|_| !plain.is_empty() && alike.next().is_none())
    })
}

/// The field that says when a row was taken: the only one of type time, or else the only one that is named like a
/// time. The error lists the candidates.
pub fn only_time(fields: &[Field]) -> Result<&Field, Vec<&str>> {
    let is_named_so = |field: &&Field| {
        let name = field.name.to_lowercase();
        let last = name.rsplit(['_', ' ', '.', '@']).next().unwrap_or_default();
        ["time", "timestamp", "ts", "t", "date", "datetime", "epoch", "at"].contains(&last)
            && matches!(field.kind, Kind::Text | Kind::Int | Kind::Float)
    };
    let mut candidates: Vec<&Field> = fields.iter().filter(|field| field.kind == Kind::Time).collect();
    // A table that is partitioned by the day has the moment in another column.
    let is_called = |field: &Field, names: &[&str]| names.contains(&&*field.name.to_lowercase());
    if fields.iter().filter(is_named_so).any(|field| is_called(field, &["timestamp", "ts", "epoch"])) {
        candidates.retain(|field| !is_called(field, &["day", "date", "month"]));
    }
    if candidates.is_empty() {
        candidates.extend(fields.iter().filter(is_named_so));
        // `response_time` is no moment if there is a `timestamp` beside it.
        if candidates.iter().any(|field| !field.name.contains('_')) {
            candidates.retain(|field| !field.name.contains('_'));
        }
    }
    match candidates[..] {
        [only] => Ok(only),
        _ => Err(candidates.iter().map(|field| field.name.as_str()).collect()),
    }
}

pub fn arrow_schema(fields: &[Field]) -> SchemaRef {
    let fields =
        fields.iter().map(|field| arrow_schema::Field::new(&field.name, field.kind.data_type(), true));
    Arc::new(arrow_schema::Schema::new(fields.collect::<Vec<_>>()))
}
