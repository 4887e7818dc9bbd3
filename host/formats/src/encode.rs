//! The two kinds of encoder: one encodes row by row, and the other writes a whole file.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;

use arrow_array::RecordBatch;
use contextor_model::Field;
use contextor_model::connector::Refusal;

use crate::field::print::Values;

/// A format that encodes each row by itself.
pub trait RowEncoder: Send + Sync {
    /// Returns a message's `Content-Type`.
    fn media_type(&self) -> &'static str;

    /// Appends one row as a message's payload.
    fn row(&self, columns: &[Values], row: usize, out: &mut Vec<u8>);

    /// Appends one row as a record of a file: as a line, unless the format frames its records in another way.
    fn record(&self, columns: &[Values], row: usize, out: &mut Vec<u8>) {
        self.row(columns, row, out);
        out.push(b'\n');
    }

    /// Returns the rows that the format cannot express. For those, [`Self::row`] and [`Self::record`] append nothing.
    fn refusals(&self, _columns: &[Values], _rows: Range<usize>) -> Vec<Refusal> {
        Vec::new()
    }

    /// Whether every record ends with a line feed. After a crash, that shows where the last whole record ends.
    fn ends_lines(&self) -> bool {
        true
    }

    /// Appends what a file begins with.
    fn header(&self, _out: &mut Vec<u8>) {}

    /// Whether records may be appended to a file that begins with `start`.
    fn fits(&self, _start: &[u8]) -> bool {
        true
    }

    /// Turns on the escaping of text that a spreadsheet would run. Returns false if the format has no such escaping.
    fn escape_formulas(&mut self) -> bool {
        false
    }
}

/// Encodes batches with a format's [`RowEncoder`].
pub struct Encoder(pub(crate) Box<dyn RowEncoder>);

impl Encoder {
    /// Appends what a file begins with.
    pub fn header(&self, out: &mut Vec<u8>) {
        self.0.header(out);
    }

    /// Appends the rows as a file holds them.
    pub fn records(&self, columns: &[Values], rows: impl Iterator<Item = usize>, out: &mut Vec<u8>) {
        for row in rows {
            self.0.record(columns, row, out);
        }
    }

    /// See [`RowEncoder::refusals`]. Every sink must set these rows aside.
    pub fn refusals(&self, columns: &[Values], rows: Range<usize>) -> Vec<Refusal> {
        self.0.refusals(columns, rows)
    }

    /// See [`RowEncoder::ends_lines`].
    pub fn ends_lines(&self) -> bool {
        self.0.ends_lines()
    }

    /// See [`RowEncoder::fits`].
    pub fn fits(&self, start: &[u8]) -> bool {
        self.0.fits(start)
    }

    /// Appends one row's payload, or returns why the format cannot express the row.
    pub fn message(&self, columns: &[Values], row: usize, out: &mut Vec<u8>) -> Result<(), String> {
        let before = out.len();
        self.0.row(columns, row, out);
        let refusal = (out.len() == before).then(|| self.refusals(columns, row..row + 1).pop()).flatten();
        refusal.map_or(Ok(()), |refusal| Err(refusal.reason))
    }

    /// Returns one payload for each row, which is empty for a row that the format cannot express.
    pub fn messages<'a>(&'a self, rows: &'a RecordBatch) -> impl Iterator<Item = Vec<u8>> + 'a {
        let columns = Values::of_batch(rows);
        (0..rows.num_rows()).map(move |row| {
            let mut payload = Vec::new();
            self.0.row(&columns, row, &mut payload);
            payload
        })
    }
}

/// A format whose files cannot be appended to, and cannot be read until they have been finished.
pub trait WholeFileEncoder: Send + Sync {
    fn create(&self, target: Box<dyn Write + Send>, fields: &[Field])
    -> io::Result<Box<dyn WholeFileWriter>>;

    /// Returns the value that [`WholeFileWriter::set_metadata`] stored in a finished file.
    fn metadata(&self, file: &File, key: &str) -> Option<String>;
}

pub trait WholeFileWriter: Send {
    fn write(&mut self, rows: &RecordBatch) -> io::Result<()>;

    /// Stores a value in the file, before the first rows. For exactly-once delivery, a sink stores its last commit in this way.
    fn set_metadata(&mut self, key: &str, value: String);

    fn finish(&mut self) -> io::Result<()>;
}
