//! The journal of a format whose files cannot be read until they are finished. Rows go to the journal first, because a
//! journal survives a crash.
//!
//! After [`MAGIC`] come records. A record is a length and an XXH3-64, of eight bytes each, and then that many bytes of
//! Postcard: an optional [`Commit`], followed by the fields in the first record and by cells in the others.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray,
    TimestampNanosecondArray,
};
use contextor_formats::field::print::{Value, Values};
use contextor_model::{Field, Kind, arrow_schema};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

const MAGIC: &[u8] = b"CXROWS01";

/// Records are read into batches of this size, since one batch for each record would be slow.
const BATCH_BYTES: usize = 1 << 20;

/// The checkpoint that some rows were committed for, and the hash of the committing sink's identity.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Commit {
    pub sink: u64,
    pub checkpoint: u64,
}

#[derive(Serialize, Deserialize)]
enum Cell<'a> {
    Null,
    Text(&'a str),
    Int(i64),
    Float(f64),
    Bool(bool),
    Bytes(#[serde(borrow)] Cow<'a, [u8]>),
}

pub fn header(fields: &[Field]) -> io::Result<Vec<u8>> {
    Ok([MAGIC, &record(None, &postcard::to_stdvec(fields).map_err(io::Error::other)?)?].concat())
}

pub fn encode(columns: &[Values], rows: impl Iterator<Item = usize>, out: &mut Vec<u8>) {
    for row in rows {
        for values in columns {
            let cell = match values.get(row) {
                None => Cell::Null,
                Some(Value::Text(text)) => Cell::Text(text),
                Some(Value::Int(value) | Value::Time(value)) => Cell::Int(value),
                Some(Value::Float(value)) => Cell::Float(value),
                Some(Value::Bool(value)) => Cell::Bool(value),
                Some(Value::Bytes(bytes)) => Cell::Bytes(bytes.into()),
            };
            postcard::to_io(&cell, &mut *out).expect("a vector takes any cell");
        }
    }
}

pub fn record(commit: Option<Commit>, content: &[u8]) -> io::Result<Vec<u8>> {
    let body = [&postcard::to_stdvec(&commit).map_err(io::Error::other)?, content].concat();
    Ok([&(body.len() as u64).to_le_bytes()[..], &xxh3_64(&body).to_le_bytes(), &body].concat())
}

pub fn whole_length(file: &File) -> io::Result<u64> {
    let mut reader = JournalReader::new(file)?;
    while reader.next_record()?.is_some() {}
    Ok(reader.whole_length)
}

pub struct JournalReader<'a> {
    input: BufReader<&'a File>,
    /// The journal's length up to the end of the last record that was read.
    pub whole_length: u64,
    /// None if a crash has cut the header short.
    pub fields: Option<Vec<Field>>,
    /// The last commit read so far, with the hash of its cells.
    pub commit: Option<(Commit, u64)>,
    has_ended: bool,
}

impl<'a> JournalReader<'a> {
    pub fn new(mut file: &'a File) -> io::Result<Self> {
        file.rewind()?;
        let (input, whole_length) = (BufReader::new(file), MAGIC.len() as u64);
        let mut reader = JournalReader { input, whole_length, fields: None, commit: None, has_ended: false };
        let magic = reader.take(whole_length)?;
        // A power cut can leave zeros in place of what was never synced.
        if !MAGIC.starts_with(&magic) && magic.iter().any(|byte| *byte != 0) {
            return Err(io::Error::other(
                "its unfinished rows are in a format that this version does not read",
            ));
        }
        match reader.next_record()? {
            Some(fields) => reader.fields = Some(postcard::from_bytes(&fields).map_err(io::Error::other)?),
            None => reader.whole_length = 0,
        }
        Ok(reader)
    }

    fn take(&mut self, length: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        (&mut self.input).take(length).read_to_end(&mut bytes).map(|_| bytes)
    }

    /// Returns None at the first incomplete record, and at every call after that.
    fn next_record(&mut self) -> io::Result<Option<Vec<u8>>> {
        if std::mem::replace(&mut self.has_ended, true) {
            return Ok(None);
        }
        let head = self.take(16)?;
        let ([length, sum], _) = head.as_chunks() else { return Ok(None) };
        let body = self.take(u64::from_le_bytes(*length))?;
        if xxh3_64(&body) != u64::from_le_bytes(*sum) {
            return Ok(None);
        }
        let (commit, content) =
            postcard::take_from_bytes::<Option<Commit>>(&body).map_err(io::Error::other)?;
        self.commit = commit.map(|commit| (commit, xxh3_64(content))).or(self.commit);
        self.whole_length += (head.len() + body.len()) as u64;
        self.has_ended = false;
        Ok(Some(content.into()))
    }

    pub fn next_rows(&mut self) -> io::Result<Option<RecordBatch>> {
        let mut bytes = Vec::new();
        while bytes.len() < BATCH_BYTES
            && let Some(cells) = self.next_record()?
        {
            bytes.extend(cells);
        }
        let Some(fields) = self.fields.as_ref().filter(|_| !bytes.is_empty()) else { return Ok(None) };
        let (mut cells, mut rest) = (Vec::new(), &bytes[..]);
        while !rest.is_empty() {
            let (cell, after) = postcard::take_from_bytes::<Cell>(rest).map_err(io::Error::other)?;
            cells.push(cell);
            rest = after;
        }
        let column =
            |(at, field): (usize, &Field)| array(field.kind, cells.iter().skip(at).step_by(fields.len()));
        let rows =
            RecordBatch::try_new(arrow_schema(fields), fields.iter().enumerate().map(column).collect());
        rows.map(Some).map_err(io::Error::other)
    }
}

fn array<'a>(kind: Kind, cells: impl Iterator<Item = &'a Cell<'a>>) -> ArrayRef {
    macro_rules! collect {
        ($array:ty, $variant:ident($name:ident) => $value:expr) => {{
            let value = |cell: &'a Cell| if let Cell::$variant($name) = cell { Some($value) } else { None };
            Arc::new(cells.map(value).collect::<$array>())
        }};
    }
    match kind {
        Kind::Text => collect!(StringArray, Text(text) => *text),
        Kind::Int => collect!(Int64Array, Int(value) => *value),
        Kind::Float => collect!(Float64Array, Float(value) => *value),
        Kind::Bool => collect!(BooleanArray, Bool(value) => *value),
        Kind::Time => collect!(TimestampNanosecondArray, Int(value) => *value),
        Kind::Bytes => collect!(BinaryArray, Bytes(bytes) => &bytes[..]),
    }
}
