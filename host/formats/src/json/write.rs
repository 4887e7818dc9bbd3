//! Writes JSON.

use contextor_model::Field;

use crate::encode::RowEncoder;
use crate::field::print::{Value, Values};

/// Writes one flat object for each row.
pub struct JsonEncoder {
    /// What goes before each value, such as `,"id":`.
    leads: Vec<Vec<u8>>,
}

impl JsonEncoder {
    pub fn new(fields: &[Field]) -> Self {
        let lead = |(column, field): (usize, &Field)| {
            let mut lead = if column == 0 { b"\"".to_vec() } else { b",\"".to_vec() };
            escape(&field.name, &mut lead);
            lead.extend_from_slice(b"\":");
            lead
        };
        JsonEncoder { leads: fields.iter().enumerate().map(lead).collect() }
    }
}

impl RowEncoder for JsonEncoder {
    fn media_type(&self) -> &'static str {
        "application/json"
    }

    fn fits(&self, start: &[u8]) -> bool {
        matches!(start.trim_ascii_start(), [] | [b'{', ..])
    }

    fn row(&self, columns: &[Values], row: usize, out: &mut Vec<u8>) {
        out.push(b'{');
        for (lead, values) in self.leads.iter().zip(columns) {
            out.extend_from_slice(lead);
            write_value(values.get(row), out);
        }
        out.push(b'}');
    }
}

#[inline]
pub fn write_value(value: Option<Value>, out: &mut Vec<u8>) {
    match value {
        None => out.extend_from_slice(b"null"),
        Some(value @ (Value::Int(_) | Value::Float(_) | Value::Bool(_))) => value.print(out),
        Some(value) => {
            out.push(b'"');
            if let Value::Text(text) = value {
                escape(text, out)
            } else {
                value.print(out)
            }
            out.push(b'"');
        }
    }
}

/// Appends `text` as the inside of a JSON string.
pub fn escape(text: &str, out: &mut Vec<u8>) {
    let mut rest = text.as_bytes();
    while let Some(at) = rest.iter().position(|byte| matches!(byte, b'"' | b'\\' | ..b' ')) {
        out.extend_from_slice(&rest[..at]);
        match rest[at] {
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            b'\t' => out.extend_from_slice(b"\\t"),
            mark @ (b'"' | b'\\') => out.extend_from_slice(&[b'\\', mark]),
            control => out.extend_from_slice(format!("\\u{control:04x}").as_bytes()),
        }
        rest = &rest[at + 1..];
    }
    out.extend_from_slice(rest);
}
