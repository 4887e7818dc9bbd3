//! Cells: the spans of the input that hold values.

use std::ops::Range;

use super::Raw;
use crate::limits::{COLUMN_BYTES_PER_CHUNK, DOCUMENT_BYTES};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Form {
    #[default]
    Absent,
    Bare,
    Quoted,
}

/// There is a cell for every value, so the type is kept small. Its lower half is the start, its two highest bits are
/// the form, and the rest is the end.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cell(u64);

const FORM_SHIFT: u32 = 30;

// A chunk's input, plus the text made from the input, must end below those bits.
const _: () = assert!(3 * DOCUMENT_BYTES + COLUMN_BYTES_PER_CHUNK < 1 << FORM_SHIFT);

impl Cell {
    pub const NULL: Cell = Cell::new(0..0, Form::Bare);
    pub const MAX_END: u32 = (1 << FORM_SHIFT) - 1;

    #[inline(always)]
    pub const fn new(span: Range<usize>, form: Form) -> Self {
        Cell(span.start as u32 as u64 | ((span.end as u32 | (form as u32) << FORM_SHIFT) as u64) << 32)
    }

    #[inline(always)]
    pub fn span(self) -> Range<usize> {
        self.0 as u32 as usize..((self.0 >> 32) as u32 & Self::MAX_END) as usize
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    pub fn to_bits(self) -> u64 {
        self.0
    }

    #[inline(always)]
    pub fn form(self) -> Form {
        match self.0 >> (32 + FORM_SHIFT) {
            0 => Form::Absent,
            1 => Form::Bare,
            _ => Form::Quoted,
        }
    }

    /// The spans of the `made` text begin at the input's length.
    #[inline(always)]
    pub fn raw<'a>(self, input: &'a [u8], made: &'a [u8]) -> Raw<'a> {
        let (span, length) = (self.span(), input.len());
        let leading = input.get(span.start..).and_then(<[u8]>::first_chunk);
        let text = match input.get(span.clone()) {
            Some(text) => text,
            None => {
                made.get(span.start.wrapping_sub(length)..span.end.wrapping_sub(length)).unwrap_or_default()
            }
        };
        Raw { text, quoted: self.form() == Form::Quoted, leading }
    }
}

/// One column of a table of cells, with the text that the cells are spans of.
#[derive(Clone, Copy)]
pub struct Spans<'a> {
    pub input: &'a [u8],
    /// The text of the spans that begin at the input's length or after.
    pub made: &'a [u8],
    /// The table's cells, row after row.
    pub cells: &'a [Cell],
    pub width: usize,
    pub column: usize,
}

impl<'a> Spans<'a> {
    pub const EMPTY: Self = Spans { input: &[], made: &[], cells: &[], width: 1, column: 0 };

    pub fn rows(&self) -> usize {
        self.cells.len() / self.width
    }

    #[inline(always)]
    pub fn cell(&self, row: usize) -> Cell {
        self.cells[row * self.width + self.column]
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> Raw<'a> {
        self.cell(row).raw(self.input, self.made)
    }
}
