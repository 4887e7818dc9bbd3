//! Lines of text: whole, or split by a regular expression. Nothing is quoted.

use std::ops::Range;
use std::sync::Arc;

use contextor_model::Problem;
use regex::bytes::Regex;

use super::encoder::Encode;
use super::grid::{Cell, Form, Grid};
use super::layout::lines;
use super::table::{Dialect, TOO_MANY_CELLS};
use crate::field::Flaw;
use crate::field::print::{Value, Values};
use crate::limits::COLUMNS;

pub fn dialect(pattern: &str) -> Result<Arc<dyn Dialect>, Problem> {
    let fault = match Regex::new(&with_plain_spaces(pattern)) {
        Ok(regex) if !regex.is_match(b"") => return Ok(Arc::new(Split(regex, pattern.into()))),
        Ok(_) => "it matches where there is nothing".into(),
        Err(error) => error.to_string().lines().last().unwrap_or_default().replace("error: ", ""),
    };
    Err(Problem::error(format!("`{pattern}` cannot split a line: {fault}"))
        .cure("Give a regular expression for what lies between two values, such as '\\s+'.")
        .at(["split"]))
}

/// `\s` would also match the no-break spaces that stand between a number's thousands.
fn with_plain_spaces(pattern: &str) -> String {
    let between_escaped_backslashes = pattern.split(r"\\").map(|part| part.replace(r"\s", "[[:space:]]"));
    between_escaped_backslashes.collect::<Vec<_>>().join(r"\\")
}

/// With its pattern as it was written.
struct Split(Regex, String);

impl Dialect for Split {
    fn describe(&self) -> String {
        format!("text split at `{}`", self.1)
    }

    fn record(&self, part: Range<usize>, grid: &mut Grid) -> (usize, Option<Flaw>) {
        let line = lines(grid.input, part.clone()).next().unwrap_or(part.clone());
        let next = (line.end + 1).min(part.end);
        let padded = &grid.input[line.clone()];
        // Indentation is no empty cell, but a leading tab is.
        let start = line.start + padded.iter().take_while(|byte| **byte == b' ').count();
        let text = &grid.input[start..line.end];
        let text =
            &text[..text.iter().rposition(|byte| !matches!(byte, b' ' | b'\r')).map_or(0, |last| last + 1)];
        let mut cell = start;
        for (count, gap) in self.0.find_iter(text).enumerate() {
            if count + 1 == COLUMNS {
                return (next, Some(TOO_MANY_CELLS));
            }
            grid.cells.push(Cell::new(cell..start + gap.start(), Form::Bare));
            cell = start + gap.end();
        }
        grid.cells.push(Cell::new(cell..start + text.len(), Form::Bare));
        (next, None)
    }
}

/// A row's values with a space between them.
pub struct TextEncoder;

impl Encode for TextEncoder {
    fn row(&self, columns: &[Values], row: usize, out: &mut Vec<u8>) {
        for (column, values) in columns.iter().enumerate() {
            out.extend((column > 0).then_some(b' '));
            match values.get(row) {
                Some(Value::Text(text)) => on_one_line(text, out),
                Some(value) => value.print(out),
                None => {}
            }
        }
    }
}

/// Spells out line ends, so that no value can pass for another row.
pub fn on_one_line(text: &str, out: &mut Vec<u8>) {
    for byte in text.bytes() {
        match byte {
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            _ => out.push(byte),
        }
    }
}
