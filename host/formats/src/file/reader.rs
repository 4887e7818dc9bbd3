//! Opens one stream, detects its layout and reads its records, for planning and for the run alike.

use std::io::{self, Cursor};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use contextor_model::Problem;
use contextor_model::connector::Chunk;
use encoding_rs::Encoding;
use serde_json::{Map, Value};

use super::chunker::{Chunker, FileOffset};
use super::compression::ByteStream;
use super::inference::SchemaInference;
use super::names::{extension, input_name, quoted, unreadable, with_file_name};
use super::text::{self, Content};
use crate::decode::decoder::Decoder;
use crate::decode::layout::{Extracted, Framer, Head, HeadSize, Layout};
use crate::decode::lines::count_lines;
use crate::decode::new_columns::{NewColumns, Reported};
use crate::decode::raw::RawBatch;
use crate::field::{Rule, Rules};
use crate::limits::{CELLS_PER_CHUNK, MIB, RECORD_BYTES};
use crate::registry::{NamedFormat, SourceFormat};

/// The checked settings of a source that reads streams.
#[derive(Clone)]
pub struct StreamDecoder {
    /// None if each file's extension or content gives its format.
    pub(super) format: Option<NamedFormat>,
    pub(super) encoding: Option<&'static Encoding>,
    pub rules: Rules,
    /// The rules that planning inferred. If there are none, each reader infers them from its first records.
    pub planned: Option<Vec<Rule>>,
    pub(super) reported: Reported,
}

impl StreamDecoder {
    /// Returns None if the stream's content must show its format.
    fn format_of(&self, path: &Path) -> Option<NamedFormat> {
        self.format.clone().or_else(|| SourceFormat::of_extension(&extension(path).0)?.stream_format().ok())
    }

    /// Whether this file is taken as it is, even if it seems to be compressed.
    pub fn is_raw(&self, path: &Path) -> bool {
        self.format_of(path).is_some_and(|format| format.is_raw())
    }

    /// `name` is the value of `$file`. If the stream `is_live`, this waits for no more bytes than the format needs.
    pub fn open(
        self: &Arc<Self>,
        stream: ByteStream,
        path: &Path,
        name: Arc<str>,
        is_live: bool,
    ) -> Result<StreamReader, Problem> {
        let failed = |error: io::Error| unreadable(path, &error);
        let mut content = if self.is_raw(path) {
            Content::raw(stream)
        } else {
            Content::unpacked(stream).map_err(failed)?
        };
        let format = self.format_of(path).or_else(|| SourceFormat::of_magic(&content.start));
        let is_binary = format.as_ref().is_some_and(|format| format.is_binary());
        let head_size = match &format {
            _ if !is_live => HeadSize::Full,
            Some(format) if self.format.is_some() || is_binary => format.min_head(),
            _ => HeadSize::FirstRecord,
        };
        let (mut settings, mut warnings) = (Map::new(), Vec::new());
        let extracted = format.as_ref().and_then(|format| format.extract(&mut content.stream)).transpose();
        let extracted = extracted.map_err(|problem| with_file_name(path, vec![problem]).remove(0))?;
        let is_extracted = extracted.is_some();
        if let Some(Extracted { text, note, settings: selecting, warning }) = extracted {
            content =
                Content { notes: [content.notes, vec![note]].concat(), ..Content::raw(Cursor::new(text)) };
            (settings, warnings) = (selecting, Vec::from_iter(warning));
        } else if !is_binary {
            content = content.into_text(self.encoding).map_err(failed)?;
        }
        let mut chunker = Chunker::open(content, input_name(path).into(), head_size).map_err(failed)?;
        if !is_binary {
            check_is_text(chunker.head(), path)?;
        }
        let format = format.map_or_else(|| SourceFormat::of_text(chunker.head().text).stream_format(), Ok)?;
        chunker.read_until(|head| format.has_header(head)).map_err(failed)?;
        let head = chunker.head();
        let layout: Arc<dyn Layout> =
            format.detect(head, self.rules.declared.as_deref().unwrap_or_default())?.into();
        settings.extend(layout.settings());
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
        warnings.extend(check_encoding(&preamble, path)?);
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
            warnings,
            format: (format.name, settings),
            is_extracted,
            reports_new_columns: self.rules.declared.is_none(),
            decoder: None,
        })
    }
}

fn check_is_text(head: Head, path: &Path) -> Result<(), Problem> {
    let Some(kind) = text::foreign_kind(head.text) else { return Ok(()) };
    let mut cure =
        "Name its `format`, or unpack it. Parquet is read from a file whose name ends in `.parquet`."
            .to_owned();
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
    pub(super) layout: Arc<dyn Layout>,
    chunker: Chunker,
    framer: Box<dyn Framer>,
    pub(super) max_batch_bytes: usize,
    /// Warnings about what comes before the first record.
    pub(super) warnings: Vec<Problem>,
    /// The format's name, and what was detected as its settings.
    pub(super) format: (&'static str, Map<String, Value>),
    /// The whole file was read when it was opened, so it cannot be followed.
    pub is_extracted: bool,
    /// Whether to warn of columns that the inferred fields lack.
    pub reports_new_columns: bool,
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
                let mut decoder =
                    Decoder::new(&*self.layout, self.settings.planned.clone().map_or_else(infer, Ok)?)?;
                if self.reports_new_columns {
                    let new =
                        NewColumns::new(self.layout.clone(), decoder.rules(), self.settings.reported.clone());
                    // The header of a file that came after planning.
                    new.report(&RawBatch::of_file(
                        Default::default(),
                        input_name(&self.path).into(),
                        1,
                        None,
                    ));
                    decoder.new_columns = Some(new);
                }
                Arc::new(decoder)
            }
        };
        Ok(self.decoder.insert(decoder).chunk(raw, work))
    }

    /// Returns the offset after the records that have been read.
    pub fn offset(&self) -> FileOffset {
        self.chunker.offset(&*self.framer)
    }

    pub fn skip_to(&mut self, offset: FileOffset) -> io::Result<()> {
        self.chunker.skip_to(offset, &mut *self.framer)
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
