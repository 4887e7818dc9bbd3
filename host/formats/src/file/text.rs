//! Turns a file's bytes into UTF-8: it undoes compression, and converts from the encoding that is stated.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use contextor_model::Problem;
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::compression::{ByteStream, Compression};
use crate::decode::buffer::BufferPool;
use crate::decode::raw::TextEncoding;

/// How much of a stream is read at once, and so the usual size of a chunk.
pub const CHUNK_BYTES: usize = 256 << 10;

/// The capacity of a pooled buffer: a chunk, and the start of a record that the chunk before left over.
pub const POOLED_BYTES: usize = CHUNK_BYTES + (16 << 10);

type Buffered = Box<dyn BufRead + Send>;

/// A stream as a format reads it.
pub struct Content {
    pub stream: Buffered,
    /// The first few bytes, unless the stream is raw.
    pub start: Vec<u8>,
    /// None for a binary format.
    pub encoding: Option<TextEncoding>,
    /// What `check` prints about the compression and the encoding.
    pub notes: Vec<String>,
}

impl Content {
    pub fn raw(stream: impl Read + Send + 'static) -> Self {
        Content { stream: buffered(stream), start: Vec::new(), encoding: None, notes: Vec::new() }
    }

    /// Undoes the compression that the stream's first bytes show.
    pub fn unpacked(stream: ByteStream) -> io::Result<Self> {
        let (mut stream, mut notes) = (buffered(stream), Vec::new());
        let mut start = first_bytes(&mut stream)?;
        if let Some(compression) = Compression::of_start(&start) {
            notes.push(compression.title().into());
            stream = buffered(compression.unpack(rejoined(start, stream)));
            start = first_bytes(&mut stream)?;
        }
        let magic = start.iter().take(Compression::MAGIC_BYTES).copied().collect();
        Ok(Content { stream: rejoined(start, stream), start: magic, encoding: None, notes })
    }

    /// The encoding is that of the byte order mark, or else `declared`, or else UTF-8.
    pub fn into_text(self, declared: Option<&'static Encoding>) -> io::Result<Self> {
        let Content { mut stream, start, mut notes, .. } = self;
        let stated = Encoding::for_bom(&start).map(|(encoding, _)| encoding).or(declared);
        if let Some(encoding) = stated {
            let converted = (encoding != UTF_8).then_some(encoding);
            notes.extend(converted.map(|encoding| encoding.name().into()));
            stream = buffered(
                DecodeReaderBytesBuilder::new()
                    .encoding(converted)
                    .utf8_passthru(true)
                    .strip_bom(true)
                    .build_with_buffer(stream, vec![0; CHUNK_BYTES])?,
            );
        }
        let encoding = TextEncoding { encoding: stated.unwrap_or(UTF_8), is_stated: stated.is_some() };
        Ok(Content { stream, start, encoding: Some(encoding), notes })
    }
}

fn buffered(stream: impl Read + Send + 'static) -> Buffered {
    Box::new(BufReader::with_capacity(CHUNK_BYTES, stream))
}

pub fn encoding(label: &str) -> Result<&'static Encoding, Problem> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .or_else(|| Encoding::for_label_no_replacement(label.replace('-', "").as_bytes()))
        .ok_or_else(|| {
            Problem::error(format!("there is no encoding `{label}`"))
                .cure("Give one such as `utf-8`, `utf-16le`, `windows-1252` or `iso-8859-2`.")
                .at(["encoding"])
        })
}

/// Returns enough bytes to show compression, a binary format or a byte order mark, unless a shorter line ends first.
fn first_bytes(stream: &mut Buffered) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    while start.len() < Compression::MAGIC_BYTES
        && !start.ends_with(b"\n")
        && read_more(stream, &mut start)? > 0
    {}
    Ok(start)
}

fn rejoined(start: Vec<u8>, rest: Buffered) -> Buffered {
    if start.is_empty() { rest } else { Box::new(Cursor::new(start).chain(rest)) }
}

/// Appends the bytes of one read, and returns their count.
pub fn read_more(stream: &mut Buffered, bytes: &mut Vec<u8>) -> io::Result<usize> {
    loop {
        match stream.fill_buf() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            arrived => {
                let length = arrived.inspect(|arrived| bytes.extend_from_slice(arrived))?.len();
                stream.consume(length);
                return Ok(length);
            }
        }
    }
}

/// Like [`read_more`], for when much input is waiting. It bypasses the stream's own buffer, which saves a copy. If
/// `bytes` holds only the start of a record, that moves to a buffer from the pool, which need not be zeroed.
pub fn read_much(stream: &mut Buffered, bytes: &mut Vec<u8>, pool: &BufferPool) -> io::Result<usize> {
    let known = bytes.len();
    if known <= POOLED_BYTES - CHUNK_BYTES {
        let mut buffer = pool.take().unwrap_or_else(|| Vec::with_capacity(POOLED_BYTES));
        buffer.resize(known + CHUNK_BYTES, 0);
        buffer[..known].copy_from_slice(bytes);
        *bytes = buffer;
    }
    bytes.resize(known + CHUNK_BYTES, 0);
    let read = stream.read(&mut bytes[known..]);
    bytes.truncate(known + read.as_ref().map_or(0, |length| *length));
    match read {
        Err(error) if error.kind() == io::ErrorKind::Interrupted => read_more(stream, bytes),
        read => read,
    }
}

/// UTF-16 without a byte order mark looks like this too.
pub const BINARY_DATA: &str = "binary data";

/// Returns what a file is, if its first bytes show that it is not text.
pub fn foreign_kind(start: &[u8]) -> Option<&'static str> {
    match start {
        [b'P', b'K', 3, 4, ..] => Some("a ZIP archive or a workbook"),
        [0xd0, 0xcf, 0x11, 0xe0, ..] => Some("an Excel workbook"),
        [b'P', b'A', b'R', b'1', 0x15, ..] => Some("Parquet"),
        [b'O', b'b', b'j', 1, ..] => Some("Avro"),
        [0xfd, b'7', b'z', b'X', b'Z', ..] | [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => {
            Some("compressed in another way than with gzip or Zstandard")
        }
        _ if start.iter().take(64).filter(|byte| **byte == 0).count() > 3 => Some(BINARY_DATA),
        _ => None,
    }
}
