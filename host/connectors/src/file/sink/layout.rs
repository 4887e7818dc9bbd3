//! How rows are stored in a file that is appended to, and how to find the end of the last whole row.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use contextor_formats::Encoder;
use contextor_formats::field::print::Values;
use flate2::bufread::GzDecoder;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;

use super::finish::WholeFileFormat;
use super::journal::{self, Commit};
use super::locked;

const SEARCH_BYTES: u64 = 64 << 10;

#[derive(Clone)]
pub enum FileLayout {
    Lines(Arc<Encoder>),
    /// Lines in a series of gzip members.
    Gzip(Arc<Encoder>),
    /// Rows are appended to a journal, from which the file is made when it is finished.
    Journal(Arc<WholeFileFormat>),
}

impl FileLayout {
    /// Returns the encoded header, which is empty if the format has none.
    pub fn header_line(&self) -> Vec<u8> {
        let mut header = Vec::new();
        if let FileLayout::Lines(encoder) | FileLayout::Gzip(encoder) = self {
            encoder.header(&mut header);
        }
        header
    }

    /// Returns the content of a file without rows.
    pub fn header(&self) -> io::Result<Vec<u8>> {
        match self {
            FileLayout::Lines(_) => Ok(self.header_line()),
            FileLayout::Gzip(_) => gzip_member(&self.header_line()),
            FileLayout::Journal(format) => journal::header(&format.fields),
        }
    }

    pub fn encode(&self, columns: &[Values], rows: impl Iterator<Item = usize>, out: &mut Vec<u8>) {
        match self {
            FileLayout::Lines(encoder) | FileLayout::Gzip(encoder) => encoder.records(columns, rows, out),
            FileLayout::Journal(_) => journal::encode(columns, rows, out),
        }
    }

    /// Returns encoded rows in the form in which they are appended. Equal rows give equal bytes, which is how a
    /// repeated commit is recognised.
    pub fn pack<'a>(&self, rows: &'a [u8], commit: Option<Commit>) -> io::Result<Cow<'a, [u8]>> {
        match self {
            _ if rows.is_empty() => Ok(rows.into()),
            FileLayout::Lines(_) => Ok(rows.into()),
            FileLayout::Gzip(_) => gzip_member(rows).map(Cow::Owned),
            FileLayout::Journal(_) => journal::record(commit, rows).map(Cow::Owned),
        }
    }

    /// Whether the file has the header that this sink would write.
    pub fn fits(&self, mut file: &File) -> io::Result<bool> {
        let enough = 2 * self.header()?.len().max(self.header_line().len()) as u64 + 64;
        match self {
            FileLayout::Lines(encoder) => Ok(encoder.fits(&locked::read(file, 0..enough)?)),
            FileLayout::Gzip(encoder) => {
                let mut start = Vec::new();
                file.rewind()?;
                let is_sound = MultiGzDecoder::new(file).take(enough).read_to_end(&mut start).is_ok();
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
            FileLayout::Gzip(_) => end_of_members(file, from),
            FileLayout::Journal(_) => journal::whole_length(file),
        }
    }
}

fn gzip_member(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut member = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    member.write_all(bytes)?;
    member.finish()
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

fn end_of_members(file: &File, from: u64) -> io::Result<u64> {
    let (mut reader, mut end) = (BufReader::new(file), from);
    reader.seek(SeekFrom::Start(from))?;
    while !reader.fill_buf()?.is_empty() {
        match io::copy(&mut GzDecoder::new(&mut reader), &mut io::sink()) {
            Ok(_) => end = reader.stream_position()?,
            Err(error) if error.raw_os_error().is_some() => return Err(error),
            Err(_) => break,
        }
    }
    Ok(end)
}
