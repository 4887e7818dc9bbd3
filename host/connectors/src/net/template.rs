//! A topic, routing key, URL or header with `{field}` placeholders. Escaping keeps values from changing its structure.

use contextor_formats::field::print::Values;
use contextor_formats::{placeholder, unknown_placeholder};
use contextor_model::{Field, Problem, index_of};

#[derive(Clone)]
pub struct FieldTemplate {
    /// For each placeholder: the text before it, and its field's index and name.
    fields: Vec<(String, usize, String)>,
    end: String,
}

impl FieldTemplate {
    pub fn parse(text: &str, fields: &[Field]) -> Result<Self, Problem> {
        let (mut template, mut rest) = (FieldTemplate { fields: Vec::new(), end: String::new() }, text);
        while let Some(next) = rest.chars().next() {
            if let Some((name, after)) = placeholder(rest, fields) {
                let column = index_of(fields, name).ok_or_else(|| unknown_placeholder(name, fields))?;
                template.fields.push((std::mem::take(&mut template.end), column, name.into()));
                rest = after;
            } else {
                template.end.push(next);
                rest = &rest[next.len_utf8()..];
            }
        }
        Ok(template)
    }

    pub fn has_fields(&self) -> bool {
        !self.fields.is_empty()
    }

    /// Fills every placeholder with `value`, so that the fixed text can be checked.
    pub fn sample(&self, value: &str) -> String {
        self.fields.iter().map(|(before, ..)| format!("{before}{value}")).collect::<String>() + &self.end
    }

    /// Fills the placeholders from a row. In values, control characters, `%` and those that are `special` are written
    /// as `%XX`. Fails if one of the fields is empty.
    pub fn address(
        &self,
        columns: &[Values],
        row: usize,
        special: fn(char) -> bool,
    ) -> Result<String, String> {
        let (mut address, mut value) = (String::new(), Vec::new());
        for (before, column, name) in &self.fields {
            value.clear();
            columns[*column].get(row).inspect(|found| found.print(&mut value));
            if value.is_empty() {
                return Err(format!("`{name}` is empty, so the row has nowhere to go"));
            }
            address += before;
            for letter in String::from_utf8_lossy(&value).chars() {
                if letter == '%' || letter.is_control() || special(letter) {
                    address.extend(
                        letter.encode_utf8(&mut [0; 4]).bytes().map(percent_encoding::percent_encode_byte),
                    );
                } else {
                    address.push(letter);
                }
            }
        }
        Ok(address + &self.end)
    }

    /// Fills the placeholders without escaping, for a key or a header. A null gives no text.
    pub fn text(&self, columns: &[Values], row: usize) -> Vec<u8> {
        let mut text = Vec::new();
        for (before, column, _) in &self.fields {
            text.extend_from_slice(before.as_bytes());
            columns[*column].get(row).inspect(|value| value.print(&mut text));
        }
        text.extend_from_slice(self.end.as_bytes());
        text
    }
}
