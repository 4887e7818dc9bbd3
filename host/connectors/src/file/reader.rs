//! Opens one input and finds its layout, for planning and for the run alike.

use std::io;
use std::path::Path;
use std::sync::Arc;

use contextor_model::Problem;
use encoding_rs::Encoding;

use super::chunker::{Chunker, Position, Sample};
use super::place::{extension, input_name, quoted, unreadable};
use super::text::{self, Stream, Text};
use contextor_formats::field::Rules;
use contextor_formats::format::Format;
use contextor_formats::format::layout::{Cutter, Layout};
use contextor_formats::format::piece::Piece;
use contextor_formats::limits::{CELLS_PER_CHUNK, MIB, RECORD_BYTES};

/// The checked settings of a source that reads text.
#[derive(Clone)]
pub struct Reading {
    pub format: Option<Format>,
    pub encoding: Option<&'static Encoding>,
    pub rules: Rules,
}

pub struct Reader {
    pub layout: Box<dyn Layout>,
    chunker: Chunker,
    cutter: Box<dyn Cutter>,
    most_piece_bytes: usize,
    file_name: Option<Arc<str>>,
}

impl Reading {
    /// With `arriving`, it waits for no more of the stream than it must.
    pub fn open(&self, stream: Stream, path: &Path, arriving: bool) -> Result<Reader, Problem> {
        let is_binary = matches!(self.format, Some(Format::Bytes));
        let text = match is_binary {
            true => Ok(Text::untouched(stream)),
            false => text::open(stream, self.encoding),
        };
        let sample = match (&self.format, arriving) {
            (_, false) => Sample::Full,
            (None | Some(Format::Csv(..) | Format::Split(..)), true) => Sample::FirstRecord,
            (Some(_), true) => Sample::FirstLine,
        };
        let opened = text.and_then(|text| Chunker::open(text, input_name(path).into(), sample, is_binary));
        let mut chunker = opened.map_err(|error| unreadable(path, &error))?;
        let head = chunker.head();
        if let Some(kind) = text::foreign_kind(head.text).filter(|_| !is_binary) {
            return Err(Problem::error(format!("{} is {kind}, not text", quoted(path)))
                .cure("Save it as CSV or JSON. Parquet is read from a file whose name ends in `.parquet`."));
        }
        let format = self.format.clone().unwrap_or_else(|| match extension(path).0.as_str() {
            "json" | "jsonl" | "ndjson" => Format::Json(None),
            "senml" => Format::Senml,
            _ => Format::by_look(head),
        });
        let layout = format.detect(head, self.rules.declared.as_deref().unwrap_or_default())?;
        let cutter = layout.cutter();
        if head.whole_lines().is_empty()
            && head.text.len() > RECORD_BYTES
            && cutter.document_limit().is_none()
        {
            let limit = RECORD_BYTES / MIB;
            return Err(Problem::error(format!(
                "the first line of {} is longer than the limit of {limit} MiB",
                quoted(path)
            ))
            .cure("Check its `format`."));
        }
        chunker.skip(layout.preamble());
        Ok(Reader { layout, chunker, cutter, most_piece_bytes: usize::MAX, file_name: None })
    }
}

impl Reader {
    pub fn describe(&self) -> String {
        [&[self.layout.describe()], self.chunker.notes()].concat().join(", ")
    }

    /// Sparse JSON is far larger as a table than as text, so the more fields there are, the shorter the pieces.
    pub fn size_pieces_for(&mut self, fields: usize) {
        let quarter = CELLS_PER_CHUNK / 4;
        self.most_piece_bytes =
            quarter.checked_div(self.layout.most_absent_cells(fields)).unwrap_or(usize::MAX);
    }

    /// For `$file`.
    pub fn named(self, name: Arc<str>) -> Self {
        Reader { file_name: Some(name), ..self }
    }

    pub fn next_piece(&mut self) -> io::Result<Option<Piece>> {
        let piece = self.chunker.next(&mut *self.cutter, self.most_piece_bytes)?;
        Ok(piece.map(|piece| Piece { file_name: self.file_name.clone(), ..piece }))
    }

    pub fn position(&self) -> Position {
        self.chunker.position(&*self.cutter)
    }

    pub fn skip_to(&mut self, position: Position) -> io::Result<()> {
        self.chunker.skip_to(position)
    }

    /// Whether the records are the elements of one JSON array.
    pub fn is_in_array(&self) -> bool {
        self.layout.cutter().unfinished().is_some()
    }

    pub fn holds_part_of_a_record(&self) -> bool {
        match self.chunker.pending().trim_ascii() {
            b"]" => !self.is_in_array(),
            rest => !rest.is_empty(),
        }
    }

    pub fn is_exhausted(&self) -> bool {
        self.chunker.is_exhausted()
    }
}
