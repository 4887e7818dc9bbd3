//! Rows to bytes, for a file or for messages.

use arrow_array::RecordBatch;

use crate::field::print::Values;

pub(super) trait Encode: Send + Sync {
    /// What a file begins with.
    fn header(&self, _out: &mut Vec<u8>) {}

    /// One row, with no line end.
    fn row(&self, columns: &[Values], row: usize, out: &mut Vec<u8>);

    /// What follows each row in a file.
    fn terminator(&self) -> &'static [u8] {
        b"\n"
    }
}

pub struct Encoder(pub(super) Box<dyn Encode>);

impl Encoder {
    pub fn header(&self, out: &mut Vec<u8>) {
        self.0.header(out);
    }

    /// Appends the rows as a file holds them.
    pub fn lines(&self, rows: &RecordBatch, out: &mut Vec<u8>) {
        let (columns, terminator) = (Values::of_batch(rows), self.0.terminator());
        for row in 0..rows.num_rows() {
            self.0.row(&columns, row, out);
            out.extend_from_slice(terminator);
        }
    }

    /// Appends one row's payload.
    pub(crate) fn message(&self, columns: &[Values], row: usize, out: &mut Vec<u8>) {
        self.0.row(columns, row, out);
    }

    /// One payload for each row.
    pub fn messages<'a>(&'a self, rows: &'a RecordBatch) -> impl Iterator<Item = Vec<u8>> + 'a {
        let columns = Values::of_batch(rows);
        (0..rows.num_rows()).map(move |row| {
            let mut payload = Vec::new();
            self.0.row(&columns, row, &mut payload);
            payload
        })
    }
}
