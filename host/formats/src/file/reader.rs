//! Opens one stream, detects its layout and reads its records, for planning and for the run alike.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use contextor_model::Problem;
use contextor_model::connector::Chunk;
use encoding_rs::Encoding;

use super::chunker::{Chunker, FileOffset};
use super::inference::SchemaInference;
use super::names::{extension, input_name, quoted, unreadable};
use super::text::{self, ByteStream, Content};
use crate::decode::decoder::Decoder;
use crate::decode::layout::{Framer, Head, HeadSize, Layout, StreamFormat};
use crate::decode::lines::count_lines;
use crate::decode::raw::RawBatch;
use crate::field::{Rule, Rules};
use crate::limits::{CELLS_PER_CHUNK, MIB, RECORD_BYTES};
use crate::registry::SourceFormat;

/// The checked settings of a source that reads streams.
#[derive(Clone)]
pub struct StreamDecoder {
    /// None if each file's extension or content gives its format.
    pub(super) format: Option<Arc<dyn StreamFormat>>,
    pub(super) encoding: Option<&'static Encoding>,
    pub rules: Rules,
    /// The rules that planning inferred. If there are none, each reader infers them from its first records.
    pub planned: Option<Vec<Rule>>,
}

impl StreamDecoder {
    /// Returns None if the stream's content must show its format.
    fn format_of(&self, path: &Path) -> Option<Arc<dyn StreamFormat>> {
        self.format.clone().or_else(|| SourceFormat::of_extension(&extension(path).0)?.stream_format().ok())
    }

    /// Whether this file is taken as it is: not unzipped, and not read as text.
    pub fn is_binary(&self, path: &Path) -> bool {
        self.format_of(path).is_some_and(|format| format.is_binary())
    }

    /// `name` is the value of `$file`. If the stream `is_live`, this waits for no more bytes than the format needs.
    pub fn open(
        self: &Arc<Self>,
        stream: ByteStream,
        path: &Path,
        name: Arc<str>,
        is_live: bool,
    ) -> Result<StreamReader, Problem> {
        let (format, is_binary) = (self.format_of(path), self.is_binary(path));
        let head_size = match &format {
            _ if !is_live => HeadSize::Full,
            Some(format) if self.format.is_some() || is_binary => format.min_head(),
            _ => HeadSize::FirstRecord,
        };
        let content =
            if is_binary { Ok(Content::binary(stream)) } else { Content::text(stream, self.encoding) };
        let chunker = content.and_then(|content| Chunker::open(content, input_name(path).into(), head_size));
        let mut chunker = chunker.map_err(|error| unreadable(path, &error))?;
        let head = chunker.head();
        if !is_binary {
            check_is_text(head, path)?;
        }
        let format = format.map_or_else(|| SourceFormat::of_content(head.text).stream_format(), Ok)?;
        let layout = format.detect(head, self.rules.declared.as_deref().unwrap_or_default())?;
        let framer = layout.framer();
        if head.whole_lines().is_empty()
            && head.text.len() > RECORD_BYTES
            && framer.document_limit().is_none()
        {
            let (file, limit) = (quoted(path), RECORD_BYTES / MIB);
            let message = format!("the first line of {file} is longer than the limit of {limit} MiB");
            return Err(Problem::error(message).cure("Check its `format`."));
        }
        let preamble = chunker.take_batch(layout.preamble());
        let warning = check_encoding(&preamble, path)?;
        // Sparse JSON is far larger as a table than as text, so the more fields there are, the shorter the batches.
        let fields = self.planned.as_ref().or(self.rules.declared.as_ref()).map_or(1, Vec::len);
        let max_batch_bytes =
            (CELLS_PER_CHUNK / 4).checked_div(layout.max_absent_cells(fields)).unwrap_or(usize::MAX);
        Ok(StreamReader {
            settings: self.clone(),
            path: path.into(),
            name,
            layout,
            chunker,
            framer,
            max_batch_bytes,
            warning,
            decoder: None,
        })
    }
}

fn check_is_text(head: Head, path: &Path) -> Result<(), Problem> {
    let Some(kind) = text::foreign_kind(head.text) else { return Ok(()) };
    let mut cure =
        "Save it as CSV or JSON. Parquet is read from a file whose name ends in `.parquet`.".to_owned();
    if kind == text::BINARY_DATA {
        cure += " If it is UTF-16, set `encoding` to `utf-16le` or `utf-16be`.";
    }
    Err(Problem::error(format!("{} is {kind}, not text", quoted(path))).cure(cure))
}

/// Checks that a text is valid in its encoding. Invalid text is an error unless the encoding was stated. In a stated
/// encoding it is more likely damage, so the result is a warning and the run rejects only the rows concerned.
pub(super) fn check_encoding(raw: &RawBatch, path: &Path) -> Result<Option<Problem>, Problem> {
    // A writer may be in the middle of the last line, and even in the middle of a character.
    let lines =
        &raw.bytes[..raw.bytes.len() - raw.bytes.iter().rev().take_while(|it| !it.is_ascii()).count()];
    let Some(encoding) = raw.encoding else { return Ok(None) };
    let Some(at) = encoding.first_invalid(lines) else { return Ok(None) };
    let line = raw.segment_at(at).first_line.unwrap_or(1) + count_lines(&lines[..at]);
    let message = format!("line {line} of {} is not valid {}", quoted(path), encoding.encoding.name());
    if encoding.is_stated {
        return Ok(Some(
            Problem::warning(message).cure("Check `encoding`. Rows with such text are rejected."),
        ));
    }
    Err(Problem::error(message).cure(
        "Name its encoding, as in `encoding: windows-1252`. If it is damaged UTF-8, `encoding: utf-8` rejects only the damaged rows.",
    ))
}

/// One open stream. After a read has failed with `WouldBlock`, the same call may be made again.
pub struct StreamReader {
    settings: Arc<StreamDecoder>,
    pub(super) path: PathBuf,
    /// The value of `$file`.
    name: Arc<str>,
    pub(super) layout: Box<dyn Layout>,
    chunker: Chunker,
    framer: Box<dyn Framer>,
    pub(super) max_batch_bytes: usize,
    /// A warning about the text before the first record.
    pub(super) warning: Option<Problem>,
    /// Made when the first chunk is.
    decoder: Option<Arc<Decoder>>,
}

impl StreamReader {
    pub(super) fn describe(&self) -> String {
        [&[self.layout.describe()], self.chunker.notes()].concat().join(", ")
    }

    /// Returns the next whole records, or None at the end of the stream.
    pub fn next_batch(&mut self) -> io::Result<Option<RawBatch>> {
        let raw = self.chunker.next(&mut *self.framer, self.max_batch_bytes)?;
        Ok(raw.map(|raw| RawBatch { file_name: Some(self.name.clone()), ..raw }))
    }

    /// Returns the chunk that decodes these records. Fails if the stream does not have the source's fields.
    pub fn chunk(&mut self, raw: RawBatch, work: u64) -> Result<Chunk, Vec<Problem>> {
        let decoder = match self.decoder.take() {
            Some(decoder) => decoder,
            None => {
                let infer = || SchemaInference::of_batch(&self.settings.rules, &*self.layout, &raw);
                Arc::new(Decoder::new(&*self.layout, self.settings.planned.clone().map_or_else(infer, Ok)?)?)
            }
        };
        Ok(self.decoder.insert(decoder).chunk(raw, work))
    }

    /// Returns the offset after the records that have been read.
    pub fn offset(&self) -> FileOffset {
        self.chunker.offset(&*self.framer)
    }

    pub fn skip_to(&mut self, offset: FileOffset) -> io::Result<()> {
        self.chunker.skip_to(offset)
    }

    /// Whether the records are the elements of one JSON array.
    pub fn is_in_array(&self) -> bool {
        self.layout.framer().unfinished().is_some()
    }

    /// Whether the bytes read so far end inside a record.
    pub fn has_partial_record(&self) -> bool {
        match self.chunker.pending().trim_ascii() {
            b"]" => !self.is_in_array(),
            rest => !rest.is_empty(),
        }
    }

    pub(super) fn is_exhausted(&self) -> bool {
        self.chunker.is_exhausted()
    }
}
