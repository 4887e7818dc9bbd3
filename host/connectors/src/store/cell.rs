//! One value of a database row.

use contextor_formats::field::print::Value;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A value as the store returns it. Offsets store this type, so its layout is fixed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Cell {
    #[default]
    Null,
    Int(i64),
    Float(f64),
    Bool(bool),
    Time(i64),
    Text(String),
    Bytes(Vec<u8>),
}

pub type Row = Vec<Cell>;

impl Cell {
    /// Returns None for null, and for a float that is not finite.
    pub fn value(&self) -> Option<Value<'_>> {
        Some(match self {
            Cell::Null => return None,
            Cell::Int(value) => Value::Int(*value),
            Cell::Float(value) => Value::Float(Some(*value).filter(|value| value.is_finite())?),
            Cell::Bool(value) => Value::Bool(*value),
            Cell::Time(value) => Value::Time(*value),
            Cell::Text(value) => Value::Text(value),
            Cell::Bytes(value) => Value::Bytes(value),
        })
    }

    /// Appends the text that a field's rule parses. Returns false if the cell has no value.
    pub fn print(&self, out: &mut Vec<u8>) -> bool {
        match self.value() {
            None => return false,
            Some(Value::Bytes(bytes)) => out.extend_from_slice(bytes),
            Some(value) => value.print(out),
        }
        true
    }

    pub fn shown(&self) -> String {
        let mut text = Vec::new();
        self.print(&mut text);
        String::from_utf8_lossy(&text).into()
    }
}

pub fn digest(row: &[Cell], seed: u64) -> u64 {
    row.iter().fold(seed, |seed, cell| {
        let hash = |bytes: &[u8]| xxh3_64_with_seed(bytes, seed);
        match cell {
            Cell::Null => hash(&[0xff]),
            Cell::Int(value) | Cell::Time(value) => hash(&value.to_le_bytes()),
            Cell::Float(value) => hash(&value.to_le_bytes()),
            Cell::Bool(value) => hash(&[u8::from(*value)]),
            Cell::Text(value) => hash(value.as_bytes()),
            Cell::Bytes(value) => hash(value),
        }
    })
}
