//! A CSV file as named columns of text.

use std::io::Cursor;

use contextor_sdk::{Error, File, Kind, Result, Value, bail};
use csv::{ErrorKind, Position, Reader, ReaderBuilder, StringRecord};

/// Reads the file, and checks that it is text. Unlike `File::read_text`, it makes no copy.
pub fn read(file: &File) -> Result<Vec<u8>> {
    let bytes = file.read()?;
    match str::from_utf8(&bytes) {
        Ok(_) => Ok(bytes),
        Err(_) => bail!("{} is not UTF-8 text", file.path()),
    }
}

/// One pass over the lines of a file.
pub struct Sheet {
    pub names: Vec<String>,
    reader: Reader<Cursor<Vec<u8>>>,
}

/// A buffer for the cells of one line.
#[derive(Default)]
pub struct Line(StringRecord);

impl Line {
    pub fn cell(&self, column: usize) -> &str {
        self.0[column].trim()
    }

    pub fn number(&self) -> u64 {
        self.0.position().map_or(0, Position::line)
    }
}

impl Sheet {
    pub fn open(text: Vec<u8>, delimiter: u8) -> Result<Sheet> {
        let byte_order_marks = text.chunks(3).take_while(|start| *start == "\u{feff}".as_bytes()).count();
        let mut text = Cursor::new(text);
        text.set_position(3 * byte_order_marks as u64);
        let mut reader = ReaderBuilder::new().delimiter(delimiter).from_reader(text);
        let names: Vec<String> = reader.headers()?.iter().map(|name| name.trim().into()).collect();
        if names.is_empty() {
            bail!("it is empty, but needs a line of column names");
        }
        for (position, name) in names.iter().enumerate() {
            if name.is_empty() || names[..position].contains(name) {
                bail!("column {} needs a name of its own", position + 1);
            }
        }
        Ok(Sheet { names, reader })
    }

    /// Returns false at the end of the file.
    pub fn read_into(&mut self, line: &mut Line) -> Result<bool> {
        self.reader.read_record(&mut line.0).map_err(reworded)
    }

    /// The bytes that have been read. The sheet does not need them again.
    pub fn bytes_read(&mut self) -> &mut [u8] {
        let text = self.reader.get_mut();
        let end = text.position() as usize;
        &mut text.get_mut()[..end]
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.reader.into_inner().into_inner()
    }
}

fn reworded(error: csv::Error) -> Error {
    match error.kind() {
        ErrorKind::UnequalLengths { pos: Some(position), expected_len, len } => {
            Error::new(format!("the header has {expected_len} cells, but line {} has {len}", position.line()))
        }
        _ => error.into(),
    }
}

/// The narrowest type that has both `cell` and the cells before it. None while all cells are empty.
pub fn widened(before: Option<Kind>, cell: &str) -> Option<Kind> {
    let candidates: &[Kind] = match (before, cell.as_bytes()) {
        (_, []) => return before,
        // A code such as 0710 would lose its zero as a number.
        (Some(Kind::Text), _) | (_, [b'0', b'0'..=b'9', ..]) => &[],
        (None, _) => &[Kind::Int, Kind::Float, Kind::Bool, Kind::Time],
        (Some(Kind::Int), _) => &[Kind::Int, Kind::Float],
        (Some(kind), _) => &[kind],
    };
    Some(candidates.iter().copied().find(|kind| Value::parse(cell, *kind).is_some()).unwrap_or(Kind::Text))
}
