//! The hot path: a document that is laid out like an earlier one, as a device's or a logger's nearly always is.
//!
//! All that lies between two values is then known, byte for byte, and is compared at once and not parsed.

use std::ops::Range;

use super::scan::{Scanner, quote_or_backslash};
use crate::decode::grid::{Cell, Form};

pub struct Shape {
    /// One for each value that is no object and no array.
    steps: Vec<Step>,
    tail: Literal,
}

struct Step {
    before: Literal,
    /// The cells that take the value.
    cells: Vec<usize>,
}

/// Keys, punctuation and white space.
struct Literal {
    text: Vec<u8>,
    /// The same padded with zeros, and a mask for it, if it is that short.
    short: Option<(u128, u128)>,
}

impl Literal {
    fn of(text: &[u8]) -> Self {
        let short = (text.len() <= 16).then(|| {
            let (mut padded, mut mask) = ([0; 16], [0; 16]);
            padded[..text.len()].copy_from_slice(text);
            mask[..text.len()].fill(u8::MAX);
            (u128::from_le_bytes(padded), u128::from_le_bytes(mask))
        });
        Literal { text: text.into(), short }
    }

    /// Where it ends, if it stands at `at`.
    #[inline(always)]
    fn after(&self, input: &[u8], at: usize) -> Option<usize> {
        let rest = input.get(at..)?;
        let is_there = match (self.short, rest.first_chunk()) {
            (Some((text, mask)), Some(leading)) => u128::from_le_bytes(*leading) & mask == text,
            _ => rest.starts_with(&self.text),
        };
        is_there.then_some(at + self.text.len())
    }
}

impl Shape {
    /// From an object that is well formed, and the row that it gave. None if a cell is not one of its plain values.
    pub fn of(input: &[u8], document: Range<usize>, row: &[Cell]) -> Option<Self> {
        let mut values = Vec::new();
        let mut scanner = Scanner::new(input, document.clone());
        scanner.peek().filter(|first| *first == b'{')?;
        scanner.list_values(&mut values).ok()?;
        let mut at = document.start;
        let mut steps: Vec<Step> = (values.iter())
            .map(|value| Step {
                before: Literal::of(&input[std::mem::replace(&mut at, value.end)..value.start]),
                cells: Vec::new(),
            })
            .collect();
        for (number, cell) in row.iter().enumerate().filter(|(_, cell)| cell.form() != Form::Absent) {
            let (span, quotes) = (cell.span(), usize::from(cell.form() == Form::Quoted));
            let whole = span.start.checked_sub(quotes)?..span.end + quotes;
            let step = values.binary_search_by_key(&whole.start, |value| value.start).ok();
            steps[step.filter(|step| values[*step] == whole)?].cells.push(number);
        }
        Some(Shape { steps, tail: Literal::of(&input[at..document.end]) })
    }

    /// Fills in an empty row. None if the document is otherwise, and then the row is spoiled.
    #[inline(always)]
    pub fn read(&self, input: &[u8], document: Range<usize>, row: &mut [Cell]) -> Option<()> {
        let mut at = document.start;
        for Step { before, cells } in &self.steps {
            let start = before.after(input, at)?;
            let cell;
            (cell, at) = value(input, start)?;
            cells.iter().for_each(|number| row[*number] = cell);
        }
        (self.tail.after(input, at)? == document.end).then_some(())
    }
}

/// And where it ends. What must follow it shows whether it has ended there.
#[inline(always)]
fn value(input: &[u8], start: usize) -> Option<(Cell, usize)> {
    match input.get(start..)? {
        [b'"', rest @ ..] => {
            let end = start + 1 + quote_or_backslash(rest).filter(|length| rest[*length] == b'"')?;
            Some((Cell::new(start + 1..end, Form::Quoted), end + 1))
        }
        rest @ ([b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..]) if let Some(length) = short_number(rest) => {
            Some((Cell::new(start..start + length, Form::Bare), start + length))
        }
        _ => {
            let mut scanner = Scanner::new(input, start..input.len());
            Some((scanner.word().ok()?, scanner.at))
        }
    }
}

/// Its length, if it has only digits, signs and points, and no exponent.
#[inline(always)]
fn short_number(text: &[u8]) -> Option<usize> {
    use wide::u8x16;
    let lane = u8x16::from_array(*text.first_chunk()?);
    let digits = lane - u8x16::splat(b'0');
    let equal = |byte: u8| lane.simd_eq(u8x16::splat(byte));
    let fits = digits.min(u8x16::splat(9)).simd_eq(digits) | equal(b'.') | equal(b'-');
    let length = fits.to_bitmask().trailing_ones() as usize;
    (length < 16 && text[length] | 0x20 != b'e').then_some(length)
}
