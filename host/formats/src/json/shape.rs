//! The hot path: a document that is laid out like an earlier one, as a device's or a logger's documents nearly always
//! are.
//!
//! The text between two values is then known byte for byte, so it is compared at once and not parsed. Many documents
//! are read together, one value of each at a time, so that no step waits for the step before it.

use std::ops::Range;

use wide::u8x16;

use super::scan::{Scanner, quote_or_backslash};
use crate::field::cell::{Cell, Form};

/// The cursor of a document that has another shape.
pub const UNLIKE: u32 = u32::MAX;

/// A literal and a value of up to this many bytes each are read with two vectors.
const SHORT: usize = 32;

type Short = [u8; SHORT];

pub struct Shape {
    /// One step for each scalar value.
    steps: Vec<Step>,
    tail: Literal,
}

struct Step {
    before: Literal,
    /// The value was a string, in the document that the shape was learned from.
    is_string: bool,
    /// The cells that take the value.
    cells: Vec<usize>,
}

/// The text between two values: keys, punctuation and white space.
struct Literal {
    text: Vec<u8>,
    /// The start of the text, padded with zeros.
    padded: Short,
    /// A bit for each byte of the text in `padded`.
    mask: u32,
}

impl Literal {
    fn of(text: &[u8]) -> Self {
        let (mut padded, length) = ([0; SHORT], text.len().min(SHORT));
        padded[..length].copy_from_slice(&text[..length]);
        Literal { text: text.into(), padded, mask: ((1_u64 << length) - 1) as u32 }
    }

    /// Returns where the literal ends, if the input has the literal at `at`.
    #[inline(always)]
    fn after(&self, input: &[u8], at: usize) -> Option<usize> {
        let is_there = match input.get(at..at.saturating_add(SHORT)).and_then(<[u8]>::first_chunk) {
            Some(text) if self.text.len() <= SHORT => begins_with(text, &self.padded, self.mask),
            _ => input.get(at..)?.starts_with(&self.text),
        };
        is_there.then_some(at + self.text.len())
    }
}

#[inline(always)]
fn begins_with(text: &Short, padded: &Short, mask: u32) -> bool {
    let unequal = |half: usize| !lane(text, half).simd_eq(lane(padded, half)).to_bitmask();
    unequal(0) & mask & 0xffff == 0 && (mask <= 0xffff || unequal(1) & mask >> 16 == 0)
}

#[inline(always)]
fn lane(text: &Short, half: usize) -> u8x16 {
    u8x16::from_array(text.as_chunks().0[half])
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
                is_string: input[value.start] == b'"',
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

    /// Whether to learn the shape of the latest document, given how many have fitted no shape. Shapes are learned ever
    /// more rarely, since all documents may differ, and not from the first document, which may be the only one.
    pub fn is_worth_learning(unlike: usize) -> bool {
        unlike > 1 && unlike.is_power_of_two()
    }

    pub fn fits(&self, input: &[u8], document: Range<usize>) -> bool {
        let past_value = |at: usize, step: &Step| {
            let start = step.before.after(input, at)?;
            let text = input[start..].first_chunk();
            let short = text.and_then(|text| short_string(text, start).or_else(|| short_number(text, start)));
            Some(short.or_else(|| value(input, start))?.1)
        };
        let end =
            self.steps.iter().try_fold(document.start, past_value).and_then(|at| self.tail.after(input, at));
        end == Some(document.end)
    }

    /// Fills in an empty row for each document, and returns a cursor for each. The row of a document whose cursor is
    /// [`UNLIKE`] must be discarded.
    pub fn read(&self, input: &[u8], documents: &[Range<u32>], rows: &mut [Cell], cursors: &mut Vec<u32>) {
        let width = rows.len() / documents.len().max(1);
        cursors.clear();
        cursors.extend(documents.iter().map(|document| document.start));
        for step in &self.steps {
            if cursors.iter().all(|cursor| *cursor == UNLIKE) {
                return;
            }
            // A value that no field takes goes to one spare cell.
            let (cells, stride) = match step.cells.first() {
                Some(first) => (&mut rows[*first..], width),
                None => (&mut [Cell::NULL][..], 0),
            };
            match step.is_string {
                true => step.read(input, cursors, cells, stride, short_string),
                false => step.read(input, cursors, cells, stride, short_number),
            }
            for other in step.cells.iter().skip(1) {
                rows.chunks_exact_mut(width).for_each(|row| row[*other] = row[step.cells[0]]);
            }
        }
        for (cursor, document) in cursors.iter_mut().zip(documents) {
            if self.tail.after(input, *cursor as usize) != Some(document.end as usize) {
                *cursor = UNLIKE;
            }
        }
    }
}

impl Step {
    /// Moves each cursor past the literal and the value, and puts the values into every `stride`th cell. `short` reads
    /// the kind of value that is expected.
    #[inline(never)]
    fn read(
        &self,
        input: &[u8],
        cursors: &mut [u32],
        cells: &mut [Cell],
        stride: usize,
        short: impl Fn(&Short, usize) -> Option<(Cell, usize)>,
    ) {
        let Literal { ref text, padded, mask } = self.before;
        // With no input to look at, the short way fails for every document.
        let (length, searched) = if text.len() <= SHORT { (text.len(), input) } else { (0, &[][..]) };
        let read_short = |at: usize| {
            let window = searched.get(at..at.saturating_add(2 * SHORT))?;
            begins_with(window.first_chunk()?, &padded, mask).then_some(())?;
            short(window[length..].first_chunk()?, at + length)
        };
        for (index, cursor) in cursors.iter_mut().enumerate() {
            let at = *cursor as usize;
            let (cell, next) = match read_short(at) {
                Some(read) => read,
                None => self.read_any(input, at).unwrap_or((Cell::NULL, UNLIKE as usize)),
            };
            (cells[index * stride], *cursor) = (cell, next as u32);
        }
    }

    #[cold]
    #[inline(never)]
    fn read_any(&self, input: &[u8], at: usize) -> Option<(Cell, usize)> {
        value(input, self.before.after(input, at)?)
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
        _ => {
            let mut scanner = Scanner::new(input, start..input.len());
            Some((scanner.word().ok()?, scanner.at))
        }
    }
}

/// Like [`value`], for a string with no escapes in the `text` at `start`.
#[inline(always)]
fn short_string(text: &Short, start: usize) -> Option<(Cell, usize)> {
    let marks = |half: usize| {
        let equal = |byte: u8| lane(text, half).simd_eq(u8x16::splat(byte));
        (equal(b'"') | equal(b'\\')).to_bitmask()
    };
    let closing = first_bit(marks(0) & !1, || marks(1))?;
    (text[0] == b'"' && text[closing] == b'"')
        .then(|| (Cell::new(start + 1..start + closing, Form::Quoted), start + closing + 1))
}

/// Like [`value`], for a number in the `text` at `start` that has only digits, signs and points, and no exponent.
#[inline(always)]
fn short_number(text: &Short, start: usize) -> Option<(Cell, usize)> {
    let misfits = |half: usize| {
        // From the minus to the nine there are only the point, the slash and the digits.
        let above_minus = lane(text, half) - u8x16::splat(b'-');
        let is_between = above_minus.min(u8x16::splat(b'9' - b'-')).simd_eq(above_minus);
        (is_between ^ lane(text, half).simd_eq(u8x16::splat(b'/'))).to_bitmask() ^ 0xffff
    };
    let length = first_bit(misfits(0), || misfits(1))?;
    (text[usize::from(text[0] == b'-')].is_ascii_digit() && text[length] | 0x20 != b'e')
        .then(|| (Cell::new(start..start + length, Form::Bare), start + length))
}

/// Returns the offset of the first bit in the masks of two vectors.
#[inline(always)]
fn first_bit(first: u32, second: impl Fn() -> u32) -> Option<usize> {
    let mask = if first != 0 { first } else { second() << 16 };
    (mask != 0).then(|| mask.trailing_zeros() as usize)
}
