//! The grid that a format fills: rows of cells, each of which is a span of the input.

use std::ops::Range;

use arrow_array::RecordBatch;

use crate::field::cell::{Cell, Form, Spans};
use crate::field::{Flaw, Raw};
use crate::limits::{CELLS_PER_CHUNK, REPEATED_BYTES_PER_CHUNK, REPEATS_PER_RECORD};

pub const TOO_MANY_VALUES: Flaw = "it unfolds into too many values; name fewer under `fields`";
const TOO_MUCH_REPEATED: Flaw =
    "its rows would repeat more than the limit of 256 MiB of text; leave out the long field that they share";

/// A record that gave no row.
pub struct Fault {
    pub rows_before: usize,
    pub span: Range<usize>,
    pub reason: String,
}

pub struct Grid<'a> {
    pub input: &'a [u8],
    pub width: usize,
    /// The cells, row after row.
    pub cells: Vec<Cell>,
    /// Each row's text in the input.
    pub records: Vec<Range<u32>>,
    pub faults: Vec<Fault>,
    /// The rows of a typed format, which has no cells.
    pub batches: Vec<RecordBatch>,
    /// Some record has a name that no field reads.
    pub has_unread_names: bool,
    /// A buffer for the splitter, so that the splitter need not allocate for each record.
    pub scratch: Vec<u32>,
    /// Text that is not in the input as it stands, such as an unescaped string. Spans of this text begin at the input's
    /// length.
    made: Vec<u8>,
    repeated: usize,
}

impl<'a> Grid<'a> {
    pub fn new(input: &'a [u8], width: usize) -> Self {
        // Room for the usual sizes of a cell and a record, since growing means copying.
        let (cells, records) = (Vec::with_capacity(input.len() / 8), Vec::with_capacity(input.len() / 24));
        Grid {
            input,
            width,
            cells,
            records,
            faults: Vec::new(),
            batches: Vec::new(),
            has_unread_names: false,
            scratch: Vec::new(),
            made: Vec::new(),
            repeated: 0,
        }
    }

    pub fn rows(&self) -> usize {
        self.records.len()
    }

    /// Returns the cells that were pushed since the last row ended.
    pub fn open_row(&self) -> &[Cell] {
        &self.cells[self.rows() * self.width..]
    }

    #[inline]
    pub fn end_row(&mut self, span: Range<usize>) {
        self.records.push(span.start as u32..span.end as u32);
    }

    /// Adds a row from cells that were gathered elsewhere.
    #[inline]
    pub fn push_row(&mut self, row: &[Cell], span: Range<usize>) -> Result<(), Flaw> {
        self.check_room(1)?;
        self.cells.extend_from_slice(row);
        self.end_row(span);
        Ok(())
    }

    pub fn drop_open_row(&mut self) {
        self.cells.truncate(self.rows() * self.width);
    }

    pub fn fault(&mut self, span: Range<usize>, reason: impl Into<String>) {
        self.drop_open_row();
        self.faults.push(Fault { rows_before: self.rows(), span, reason: reason.into() });
    }

    #[inline]
    pub fn check_room(&self, rows: usize) -> Result<(), Flaw> {
        let cells = (self.rows() + rows).saturating_mul(self.width);
        if cells > CELLS_PER_CHUNK { Err(TOO_MANY_VALUES) } else { Ok(()) }
    }

    /// Accounts for a record of `size` bytes whose rows together repeat `bytes` of shared text. Fails past the limit.
    pub fn allow_repeating(&mut self, bytes: usize, size: usize) -> Result<(), Flaw> {
        if bytes > size.saturating_mul(REPEATS_PER_RECORD) {
            let total = Some(self.repeated.saturating_add(bytes));
            self.repeated = total.filter(|it| *it <= REPEATED_BYTES_PER_CHUNK).ok_or(TOO_MUCH_REPEATED)?;
        }
        Ok(())
    }

    /// Keeps only the first `rows` rows and `faults` faults.
    pub fn truncate(&mut self, rows: usize, faults: usize) {
        self.records.truncate(rows);
        self.faults.truncate(faults);
        self.drop_open_row();
    }

    pub fn make_cell(&mut self, form: Form, write: impl FnOnce(&mut Vec<u8>)) -> Cell {
        let start = self.input.len() + self.made.len();
        write(&mut self.made);
        Cell::new(start..self.input.len() + self.made.len(), form)
    }

    pub fn made_bytes(&self) -> usize {
        self.made.len()
    }

    #[inline(always)]
    pub fn raw(&self, cell: Cell) -> Raw<'_> {
        cell.raw(self.input, &self.made)
    }

    pub fn column(&self, column: usize) -> Spans<'_> {
        Spans { input: self.input, made: &self.made, cells: &self.cells, width: self.width, column }
    }
}
