//! Rows to bytes, for a file or for messages.

use arrow_array::RecordBatch;

use crate::field::print::Values;

pub(super) trait Encode: Send + Sync {
    /// What a file begins with.
    fn header(&self, _out: &mut Vec<u8>) {}

    /// Whether rows may be added to a file that begins with these bytes.
    fn fits(&self, _start: &[u8]) -> bool {
        true
    }

    /// One row, with no line end.
    fn row(&self, columns: &[Values], row: usize, out: &mut Vec<u8>);

    /// What follows each row in a file.
    fn terminator(&self) -> &'static [u8] {
        b"\n"
    }
}

pub struct Encoder {
    pub(super) encode: Box<dyn Encode>,
    /// Every row begins with a brace.
    pub(super) writes_objects: bool,
}

impl Encoder {
    pub fn header(&self, out: &mut Vec<u8>) {
        self.encode.header(out);
    }

    /// Appends the rows as a file holds them.
    pub fn lines(&self, rows: &RecordBatch, out: &mut Vec<u8>) {
        self.lines_of(&Values::of_batch(rows), 0..rows.num_rows(), out);
    }

    pub fn lines_of(&self, columns: &[Values], rows: impl Iterator<Item = usize>, out: &mut Vec<u8>) {
        let terminator = self.encode.terminator();
        for row in rows {
            self.encode.row(columns, row, out);
            out.extend_from_slice(terminator);
        }
    }

    pub fn ends_lines(&self) -> bool {
        self.encode.terminator() == b"\n"
    }

    /// Whether rows may be added to a file that begins with these bytes.
    pub fn fits(&self, start: &[u8]) -> bool {
        match self.writes_objects {
            true => matches!(start.trim_ascii_start(), [] | [b'{', ..]),
            false => self.encode.fits(start),
        }
    }

    /// Appends one row's payload.
    pub fn message(&self, columns: &[Values], row: usize, out: &mut Vec<u8>) {
        self.encode.row(columns, row, out);
    }

    /// One payload for each row.
    pub fn messages<'a>(&'a self, rows: &'a RecordBatch) -> impl Iterator<Item = Vec<u8>> + 'a {
        let columns = Values::of_batch(rows);
        (0..rows.num_rows()).map(move |row| {
            let mut payload = Vec::new();
            self.encode.row(&columns, row, &mut payload);
            payload
        })
    }
}
