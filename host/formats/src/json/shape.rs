//! The hot path: a document that is laid out like an earlier one, as a device's or a logger's documents nearly always
//! are.
//!
//! The text between two values is then known byte for byte, so it is compared at once and not parsed.

use std::ops::Range;

use super::scan::{Scanner, quote_or_backslash};
use crate::decode::grid::{Cell, Form};

pub struct Shape {
    /// One step for each scalar value.
    steps: Vec<Step>,
    tail: Literal,
}

struct Step {
    before: Literal,
    /// The cells that take the value.
    cells: Vec<usize>,
}

/// The text between two values: keys, punctuation and white space.
struct Literal {
    text: Vec<u8>,
    /// The text padded with zeros, and a mask of its bytes, if the text has at most 16 bytes.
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

    /// Returns where the literal ends, if the input has the literal at `at`.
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
    /// Learns the shape of a well-formed object, given the row that the object gave. Returns None if a cell is not one
    /// of the object's scalars.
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
        for (index, cell) in row.iter().enumerate().filter(|(_, cell)| cell.form() != Form::Absent) {
            let (span, quotes) = (cell.span(), usize::from(cell.form() == Form::Quoted));
            let whole = span.start.checked_sub(quotes)?..span.end + quotes;
            let step = values.binary_search_by_key(&whole.start, |value| value.start).ok();
            steps[step.filter(|step| values[*step] == whole)?].cells.push(index);
        }
        Some(Shape { steps, tail: Literal::of(&input[at..document.end]) })
    }

    /// Fills in an empty row. Returns None if the document has another shape, and the row must then be discarded.
    #[inline(always)]
    pub fn read(&self, input: &[u8], document: Range<usize>, row: &mut [Cell]) -> Option<()> {
        let mut at = document.start;
        for Step { before, cells } in &self.steps {
            let start = before.after(input, at)?;
            let cell;
            (cell, at) = value(input, start)?;
            cells.iter().for_each(|index| row[*index] = cell);
        }
        (self.tail.after(input, at)? == document.end).then_some(())
    }
}

/// Returns the scalar at `start`, and where it ends. The literal that follows confirms that the scalar has ended there.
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

/// Returns the length of a number that has only digits, signs and points, and no exponent.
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
