//! Text that a spreadsheet would run as a formula is written with an apostrophe before it, and read without.
//!
//! Text that already looks escaped, such as `'=1`, gets one more apostrophe. So removing one always gives the text
//! back.

use std::ops::Range;

use super::dialect::Delimited;
use crate::decode::grid::Grid;
use crate::decode::layout::Framer;
use crate::decode::table::Dialect;
use crate::field::Flaw;
use crate::field::cell::{Cell, Form};

/// Whether CSV text needs an apostrophe before it.
#[inline]
pub fn is_formula(text: &[u8]) -> bool {
    !text.first().is_none_or(u8::is_ascii_alphanumeric) && has_formula(text)
}

fn has_formula(text: &[u8]) -> bool {
    let text = &text[text.iter().take_while(|byte| **byte == b'\'').count()..];
    // A spreadsheet may trim its cells, and some take the full-width signs for the usual ones.
    match text.trim_ascii() {
        _ if matches!(text, [b'\t' | b'\r' | b'\n', ..]) => true,
        [b'=' | b'@', ..] | [0xEF, 0xBC, 0x8B | 0x8D | 0x9D | 0xA0, ..] => true,
        [b'+' | b'-', rest @ ..] => !is_unsigned_number(rest),
        _ => false,
    }
}

/// Matches numbers such as `5`, `21,5`, `1,234.5` or `1e-7`.
fn is_unsigned_number(text: &[u8]) -> bool {
    let (digits, exponent) = match text.iter().position(|byte| matches!(byte, b'e' | b'E')) {
        Some(at) => (&text[..at], &text[at + 1..]),
        None => (text, &b"0"[..]),
    };
    let exponent = if let [b'+' | b'-', rest @ ..] = exponent { rest } else { exponent };
    digits.iter().any(u8::is_ascii_digit)
        && digits.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b','))
        && !exponent.is_empty()
        && exponent.iter().all(u8::is_ascii_digit)
}

/// The dialect of files, which removes the apostrophes. Messages are written without apostrophes, and so are read as
/// they are.
pub struct Unescaping(pub Delimited);

/// Removes the apostrophes from the cells from `first` on, which came from this range of the input.
fn unescape(grid: &mut Grid, first: usize, range: Range<usize>) {
    if memchr::memchr(b'\'', &grid.input[range]).is_none() {
        return;
    }
    for at in first..grid.cells.len() {
        let cell = grid.cells[at];
        let whole = grid.raw(cell).text;
        let text = if cell.form() == Form::Quoted { whole } else { whole.trim_ascii() };
        if let [b'\'', rest @ ..] = text
            && is_formula(rest)
        {
            let start = cell.span().start + whole.iter().take_while(|byte| **byte != b'\'').count() + 1;
            // Mark the cell as quoted, so that spaces after the apostrophe stay.
            grid.cells[at] = Cell::new(start..start + rest.len(), Form::Quoted);
        }
    }
}

impl Dialect for Unescaping {
    fn describe(&self) -> String {
        self.0.describe()
    }

    fn record(&self, range: Range<usize>, grid: &mut Grid) -> (usize, Option<Flaw>) {
        let first = grid.cells.len();
        let (next, flaw) = self.0.record(range.clone(), grid);
        unescape(grid, first, range.start..next);
        (next, flaw)
    }

    fn plain_rows(&self, range: Range<usize>, grid: &mut Grid) -> usize {
        let first = grid.cells.len();
        let next = self.0.plain_rows(range.clone(), grid);
        unescape(grid, first, range.start..next);
        next
    }

    fn framer(&self) -> Box<dyn Framer> {
        self.0.framer()
    }

    fn delimiter(&self) -> Option<u8> {
        self.0.delimiter()
    }
}
