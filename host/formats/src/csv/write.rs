//! Writes CSV.

use std::ops::Range;

use contextor_model::{Field, Kind, Problem};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{is_formula, parse_delimiter};
use crate::descriptor::Selection;
use crate::encode::RowEncoder;
use crate::field::number::DecimalMark;
use crate::field::print::{Value, Values};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SinkSettings {
    /// What lies between cells: one character, `tab` or `space`. A comma unless given.
    delimiter: Option<String>,
    /// The decimal mark. A point unless given.
    decimal: Option<DecimalMark>,
    /// Whether a file begins with the fields' names. It does unless this is false.
    header: Option<bool>,
}

pub struct CsvEncoder {
    fields: Vec<Field>,
    delimiter: u8,
    decimal_comma: bool,
    header: bool,
    /// Keeps a spreadsheet from running text as a formula.
    spreadsheet: bool,
}

impl RowEncoder for CsvEncoder {
    fn media_type(&self) -> &'static str {
        "text/csv; charset=utf-8"
    }

    fn escape_formulas(&mut self) -> bool {
        self.spreadsheet = true;
        true
    }

    fn header(&self, out: &mut Vec<u8>) {
        if self.header {
            for (column, field) in self.fields.iter().enumerate() {
                out.extend((column > 0).then_some(self.delimiter));
                self.text(&field.name, out);
            }
            out.push(b'\n');
        }
    }

    /// The file may have been written with other settings for formulas, or saved by a spreadsheet.
    fn fits(&self, start: &[u8]) -> bool {
        let plain = |text: &[u8]| -> Vec<u8> {
            let text = text.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(text);
            text.iter().copied().filter(|byte| !matches!(byte, b'\'' | b'"' | b'\r')).chain([b'\n']).collect()
        };
        let mut header = Vec::new();
        self.header(&mut header);
        header.pop().is_none() || plain(start).starts_with(&plain(&header))
    }

    fn row(&self, columns: &[Values], row: usize, out: &mut Vec<u8>) {
        let start = out.len();
        for (column, values) in columns.iter().enumerate() {
            if column > 0 {
                out.push(self.delimiter);
            }
            match values.get(row) {
                Some(Value::Text(text)) => self.text(text, out),
                Some(value) => self.other(value, out),
                // A run of spaces counts as one delimiter, so an empty cell needs quotes.
                None if self.delimiter == b' ' => out.extend_from_slice(b"\"\""),
                None => {}
            }
        }
        if out.len() - start < columns.len() {
            // Readers skip an empty row. Empty quotes prevent that, and still read as null in any column that is not
            // text.
            let column = self.fields.iter().position(|field| !matches!(field.kind, Kind::Text | Kind::Bytes));
            let at = start + column.unwrap_or(0);
            quote(at..at, out);
        }
    }
}

impl CsvEncoder {
    pub fn new(selection: &Selection, fields: &[Field]) -> Result<Self, Problem> {
        let SinkSettings { delimiter, decimal, header } = selection.settings()?;
        let default = if selection.extension == Some("tsv") { b'\t' } else { b',' };
        Ok(CsvEncoder {
            fields: fields.into(),
            delimiter: delimiter.as_deref().map_or(Ok(default), parse_delimiter)?,
            decimal_comma: decimal == Some(DecimalMark::Comma),
            header: header.unwrap_or(true),
            spreadsheet: false,
        })
    }

    #[inline]
    fn text(&self, text: &str, out: &mut Vec<u8>) {
        if text.starts_with(|first: char| first.is_ascii_alphanumeric())
            && text.bytes().all(|byte| byte > b'"' && byte != self.delimiter)
        {
            out.extend_from_slice(text.as_bytes());
        } else {
            self.any_text(text, out);
        }
    }

    fn any_text(&self, text: &str, out: &mut Vec<u8>) {
        let guarded = self.spreadsheet && is_formula(text.as_bytes());
        let quoted = text.is_empty()
            || text.bytes().any(|byte| byte == self.delimiter || matches!(byte, b'"' | b'\n' | b'\r'))
            || text.trim_ascii().len() < text.len();
        out.extend(quoted.then_some(b'"'));
        out.extend(guarded.then_some(b'\''));
        if quoted {
            for range in text.split_inclusive('"') {
                out.extend_from_slice(range.as_bytes());
                out.extend(range.ends_with('"').then_some(b'"'));
            }
            out.push(b'"');
        } else {
            out.extend_from_slice(text.as_bytes());
        }
    }

    #[inline(always)]
    fn other(&self, value: Value, out: &mut Vec<u8>) {
        let start = out.len();
        value.print(out);
        match value {
            Value::Bytes(_) => {
                let encoded = out.split_off(start);
                return self.text(&String::from_utf8_lossy(&encoded), out);
            }
            Value::Float(_) if self.decimal_comma => {
                out[start..].iter_mut().filter(|byte| **byte == b'.').for_each(|byte| *byte = b',');
            }
            _ if self.delimiter == b',' => return,
            _ => {}
        }
        if out[start..].contains(&self.delimiter) {
            quote(start..out.len(), out);
        }
    }
}

fn quote(span: Range<usize>, out: &mut Vec<u8>) {
    out.insert(span.end, b'"');
    out.insert(span.start, b'"');
}
