//! Writes rows as JSON text, without building a JSON value first.

use std::io::Write;

use contextor_sdk::*;

/// Writes one input's rows as a list of objects.
pub struct ListWriter {
    /// Each field, with the text before its value: a comma unless it is the first, its name, and a colon.
    fields: Vec<(String, Field<Any>)>,
}

impl ListWriter {
    pub fn new(fields: Vec<Field<Any>>) -> Self {
        let labelled = |(index, field): (usize, Field<Any>)| {
            (format!("{}{}:", if index == 0 { "" } else { "," }, Json::from(field.name())), field)
        };
        ListWriter { fields: fields.into_iter().enumerate().map(labelled).collect() }
    }

    pub fn write(&self, rows: Rows) -> Result<String> {
        const USUAL_VALUE_BYTES: usize = 12;
        let row_bytes: usize = self.fields.iter().map(|(label, _)| label.len() + USUAL_VALUE_BYTES).sum();
        let mut json = Vec::with_capacity(2 + rows.len() * (3 + row_bytes));
        json.push(b'[');
        for row in rows {
            json.push(b'{');
            for (label, field) in &self.fields {
                json.extend_from_slice(label.as_bytes());
                write_value(row.get(field), &mut json)?;
            }
            json.extend_from_slice(b"},");
        }
        json.pop_if(|last| *last == b',');
        json.push(b']');
        Ok(String::from_utf8(json)?)
    }
}

#[inline(always)]
fn write_value(value: Option<Value>, json: &mut Vec<u8>) -> Result<()> {
    match value {
        None => json.extend_from_slice(b"null"),
        Some(Value::Text(text)) => serde_json::to_writer(json, &*text)?,
        Some(Value::Int(number)) => serde_json::to_writer(json, &number)?,
        Some(Value::Float(number)) => serde_json::to_writer(json, &number)?,
        Some(Value::Bool(truth)) => serde_json::to_writer(json, &truth)?,
        // These need no escapes.
        Some(other @ (Value::Time(_) | Value::Bytes(_))) => write!(json, "\"{other}\"")?,
    }
    Ok(())
}
