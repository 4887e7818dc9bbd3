//! How rows are stored in a file that is appended to, and how to find the end of the last whole row.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::sync::Arc;

use contextor_formats::Encoder;
use contextor_formats::field::print::Values;
use contextor_formats::file::Compression;
use contextor_model::connector::Refusal;

use super::finish::WholeFileFormat;
use super::journal::{self, Commit};
use super::locked;

const SEARCH_BYTES: u64 = 64 << 10;

#[derive(Clone)]
pub enum FileLayout {
    Lines(Arc<Encoder>),
    /// Lines in a series of compressed frames.
    Compressed(Arc<Encoder>, Compression),
    /// Rows are appended to a journal, from which the file is made when it is finished.
    Journal(Arc<WholeFileFormat>),
}

impl FileLayout {
    /// Returns the encoded header, which is empty if the format has none.
    pub fn header_line(&self) -> Vec<u8> {
        let mut header = Vec::new();
        if let FileLayout::Lines(encoder) | FileLayout::Compressed(encoder, _) = self {
            encoder.header(&mut header);
        }
        header
    }

    /// Returns the content of a file without rows.
    pub fn header(&self) -> io::Result<Vec<u8>> {
        match self {
            FileLayout::Lines(_) => Ok(self.header_line()),
            FileLayout::Compressed(_, compression) => compression.frame(&self.header_line()),
            FileLayout::Journal(format) => journal::header(&format.fields),
        }
    }

    pub fn encode(&self, columns: &[Values], rows: impl Iterator<Item = usize>, out: &mut Vec<u8>) {
        match self {
            FileLayout::Lines(encoder) | FileLayout::Compressed(encoder, _) => {
                encoder.records(columns, rows, out)
            }
            FileLayout::Journal(_) => journal::encode(columns, rows, out),
        }
    }

    /// Returns the rows that the format cannot express, and that [`Self::encode`] leaves out.
    pub fn refusals(&self, columns: &[Values], rows: usize) -> Vec<Refusal> {
        match self {
            FileLayout::Lines(encoder) | FileLayout::Compressed(encoder, _) => {
                encoder.refusals(columns, 0..rows)
            }
            FileLayout::Journal(_) => Vec::new(),
        }
    }

    /// Returns encoded rows in the form in which they are appended. Equal rows give equal bytes, which is how a
    /// repeated commit is recognised.
    pub fn pack<'a>(&self, rows: &'a [u8], commit: Option<Commit>) -> io::Result<Cow<'a, [u8]>> {
        match self {
            _ if rows.is_empty() => Ok(rows.into()),
            FileLayout::Lines(_) => Ok(rows.into()),
            FileLayout::Compressed(_, compression) => compression.frame(rows).map(Cow::Owned),
            FileLayout::Journal(_) => journal::record(commit, rows).map(Cow::Owned),
        }
    }

    /// Whether the file has the header that this sink would write.
    pub fn fits(&self, mut file: &File) -> io::Result<bool> {
        let enough = 2 * self.header()?.len().max(self.header_line().len()) as u64 + 64;
        match self {
            FileLayout::Lines(encoder) => Ok(encoder.fits(&locked::read(file, 0..enough)?)),
            FileLayout::Compressed(encoder, compression) => {
                let mut start = Vec::new();
                file.rewind()?;
                let is_sound =
                    compression.unpack(file.try_clone()?).take(enough).read_to_end(&mut start).is_ok();
                Ok((is_sound || !start.is_empty()) && encoder.fits(&start))
            }
            FileLayout::Journal(_) => Ok(locked::read(file, 0..enough)?.starts_with(&self.header()?)),
        }
    }

    /// Returns the file's length without the partial row that a crash may have left. The file is known to be whole up
    /// to `from`.
    pub fn whole_length(&self, file: &File, from: u64) -> io::Result<u64> {
        let length = file.metadata()?.len();
        match self {
            FileLayout::Lines(encoder) if encoder.ends_lines() => end_of_lines(file, from, length),
            FileLayout::Lines(_) => Ok(if from > 0 { from } else { length }),
            FileLayout::Compressed(_, compression) => end_of_frames(file, from, *compression),
            FileLayout::Journal(_) => journal::whole_length(file),
        }
    }
}

fn end_of_lines(file: &File, from: u64, mut end: u64) -> io::Result<u64> {
    while end > from {
        let start = end.saturating_sub(SEARCH_BYTES).max(from);
        if let Some(at) = memchr::memrchr(b'\n', &locked::read(file, start..end)?) {
            return Ok(start + at as u64 + 1);
        }
        end = start;
    }
    Ok(from)
}

fn end_of_frames(file: &File, from: u64, compression: Compression) -> io::Result<u64> {
    let (mut reader, mut end) = (BufReader::new(file), from);
    reader.seek(SeekFrom::Start(from))?;
    while !reader.fill_buf()?.is_empty() {
        match compression.skip_frame(&mut reader) {
            Ok(()) => end = reader.stream_position()?,
            Err(error) if error.raw_os_error().is_some() => return Err(error),
            Err(_) => break,
        }
    }
    Ok(end)
}
