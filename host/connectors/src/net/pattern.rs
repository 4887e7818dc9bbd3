//! A topic, routing key or URL with `{field}` in it. No value can change its structure.

use contextor_model::{Field, Problem, position_of};

use contextor_formats::field::print::Values;
use contextor_formats::format::{placeholder, unknown_placeholder};

/// Whether a character of a value must be written as `%XX`.
pub type IsSpecial = fn(char) -> bool;

#[derive(Clone)]
pub struct Pattern {
    /// Each field, with the text before it.
    fields: Vec<(String, usize, String)>,
    end: String,
}

impl Pattern {
    pub fn parse(text: &str, fields: &[Field]) -> Result<Self, Problem> {
        let (mut pattern, mut rest) = (Pattern { fields: Vec::new(), end: String::new() }, text);
        while let Some(next) = rest.chars().next() {
            if let Some((name, after)) = placeholder(rest, fields) {
                let column = position_of(fields, name).ok_or_else(|| unknown_placeholder(name, fields))?;
                pattern.fields.push((std::mem::take(&mut pattern.end), column, name.into()));
                rest = after;
            } else {
                pattern.end.push(next);
                rest = &rest[next.len_utf8()..];
            }
        }
        Ok(pattern)
    }

    pub fn has_fields(&self) -> bool {
        !self.fields.is_empty()
    }

    /// The text with `value` for every field, to check the rest of it by.
    pub fn sample(&self, value: &str) -> String {
        self.fields.iter().map(|(before, ..)| format!("{before}{value}")).collect::<String>() + &self.end
    }

    /// In values, control characters, `%` and those that are `special` are written as `%XX`. A row in which
    /// one of the fields is empty has no address, and the error says so.
    pub fn address(&self, columns: &[Values], row: usize, special: IsSpecial) -> Result<String, String> {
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

    /// With values as they are, for a key or a header, where nothing has structure. Null gives nothing.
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
