//! From a file's bytes to UTF-8 with line feeds: gzip, byte order marks and other encodings.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use contextor_model::Problem;
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use flate2::bufread::MultiGzDecoder;

use super::chunker::CHUNK_BYTES;

pub type Stream = Box<dyn Read + Send>;

pub const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

type Buffered = Box<dyn BufRead + Send>;

pub struct Text {
    pub stream: Buffered,
    /// Nothing has said what the encoding is, so lines that are not UTF-8 may be Windows-1252.
    pub is_unmarked: bool,
    pub notes: Vec<String>,
}

impl Text {
    pub fn untouched(stream: Stream) -> Self {
        Text { stream: buffered(stream), is_unmarked: false, notes: Vec::new() }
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

pub fn open(stream: Stream, declared: Option<&'static Encoding>) -> io::Result<Text> {
    let (mut stream, mut notes) = (buffered(stream), Vec::new());
    let mut start = first_bytes(&mut stream)?;
    if start.starts_with(&GZIP_MAGIC) {
        notes.push("gzip".into());
        stream = buffered(MultiGzDecoder::new(rejoined(start, stream)));
        start = first_bytes(&mut stream)?;
    }
    let (marked, mark_length) = Encoding::for_bom(&start).unzip();
    start.drain(..mark_length.unwrap_or(0));
    let encoding = marked.or(declared).or(match start[..] {
        [1..=0x7f, 0, 1..=0xff, 0, ..] => Some(UTF_16LE),
        [0, 1..=0x7f, 0, 1..=0xff, ..] => Some(UTF_16BE),
        _ => None,
    });
    stream = rejoined(start, stream);
    if let Some(encoding) = encoding.filter(|encoding| *encoding != UTF_8) {
        notes.push(encoding.name().into());
        let decoder = Some(encoding.new_decoder_without_bom_handling());
        stream = buffered(Transcoder { stream, decoder, decoded: Cursor::default() });
    }
    Ok(Text { stream, is_unmarked: encoding.is_none(), notes })
}

/// Enough to tell gzip and the encodings apart, unless a short line has ended before that.
fn first_bytes(stream: &mut Buffered) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    let is_short_line = |start: &[u8]| start.ends_with(b"\n") && !start.contains(&0);
    while start.len() < 4 && !is_short_line(&start) && read_more(stream, &mut start)? > 0 {}
    Ok(start)
}

fn rejoined(start: Vec<u8>, rest: Buffered) -> Buffered {
    if start.is_empty() { rest } else { Box::new(Cursor::new(start).chain(rest)) }
}

/// Appends what one read gives, and says how much that was.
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

/// The same where much is waiting, which then is not copied through the stream's own buffer.
pub fn read_much(stream: &mut Buffered, bytes: &mut Vec<u8>) -> io::Result<usize> {
    let known = bytes.len();
    bytes.resize(known + CHUNK_BYTES, 0);
    let read = stream.read(&mut bytes[known..]);
    bytes.truncate(known + read.as_ref().map_or(0, |length| *length));
    match read {
        Err(error) if error.kind() == io::ErrorKind::Interrupted => read_more(stream, bytes),
        read => read,
    }
}

struct Transcoder {
    stream: Buffered,
    /// None once the stream has ended.
    decoder: Option<encoding_rs::Decoder>,
    decoded: Cursor<String>,
}

impl Read for Transcoder {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let length = self.decoded.read(buffer)?;
            let (0, Some(decoder)) = (length, &mut self.decoder) else { return Ok(length) };
            let mut bytes = Vec::new();
            let ended = read_more(&mut self.stream, &mut bytes)? == 0;
            let mut text = String::with_capacity(decoder.max_utf8_buffer_length(bytes.len()).unwrap_or(0));
            _ = decoder.decode_to_string(&bytes, &mut text, ended);
            self.decoded = Cursor::new(text);
            self.decoder.take_if(|_| ended);
        }
    }
}

/// Rewrites the lines that are not UTF-8 as if they were Windows-1252. None if there are none.
pub fn from_windows_1252(text: &[u8]) -> Option<Vec<u8>> {
    if Encoding::utf8_valid_up_to(text) == text.len() {
        return None;
    }
    let mut mended = Vec::with_capacity(text.len());
    for line in text.split_inclusive(|byte| *byte == b'\n') {
        match str::from_utf8(line) {
            Ok(_) => mended.extend_from_slice(line),
            Err(_) => mended.extend_from_slice(WINDOWS_1252.decode_without_bom_handling(line).0.as_bytes()),
        }
    }
    Some(mended)
}

/// What a file is, if its first bytes show that it is no text.
pub fn foreign_kind(start: &[u8]) -> Option<&'static str> {
    match start {
        [b'P', b'K', 3, 4, ..] => Some("a ZIP archive or an Excel workbook"),
        [0xd0, 0xcf, 0x11, 0xe0, ..] => Some("an Excel workbook"),
        [b'P', b'A', b'R', b'1', 0x15, ..] => Some("Parquet"),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0xfd, b'7', b'z', b'X', b'Z', ..] => {
            Some("compressed, but not with gzip")
        }
        _ if start.iter().take(64).filter(|byte| **byte == 0).count() > 3 => Some("binary data"),
        _ => None,
    }
}
