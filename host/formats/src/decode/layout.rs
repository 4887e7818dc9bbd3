//! What a stream format does to be read: it finds records, and the cells in them. Field types are not its concern.

use std::io::Read;
use std::sync::Arc;

use arrow_array::ArrayRef;
use contextor_model::Problem;
use memchr::memrchr;
use serde_json::{Map, Value};

use super::grid::Grid;
use super::raw::{FramerState, RawBatch, Segment};
use super::transcode::Transcoder;
use crate::field::number::Decimal;
use crate::field::{Flaw, Label, Rule, Selector};

/// A format that reads messages and streams of bytes, with its settings checked.
pub trait StreamFormat: Send + Sync {
    /// Returns the layout of the stream that begins with `head`. `declared` are the fields that the topology names.
    fn detect(&self, head: Head, declared: &[Rule]) -> Result<Box<dyn Layout>, Problem>;

    /// Returns the layout of every message of a source.
    fn of_messages(&self) -> Result<Box<dyn Layout>, Problem>;

    /// How much of a live stream [`Self::detect`] needs.
    fn min_head(&self) -> HeadSize {
        HeadSize::FirstLine
    }

    /// Whether `head` reaches past the format's own header. More of a live stream is awaited until it does.
    fn has_header(&self, _head: Head) -> bool {
        true
    }

    /// Whether a stream that begins in this way says that it has this format. A binary format sees only four bytes.
    fn recognizes(&self, _start: &[u8]) -> bool {
        false
    }

    /// Whether the input is not read as text.
    fn is_binary(&self) -> bool {
        false
    }

    /// Whether the input is taken as it is, even if it seems to be compressed.
    fn is_raw(&self) -> bool {
        false
    }

    /// Reads all of a file that cannot be read from start to end, and returns the text that [`Self::detect`] sees in
    /// its place. None for any other format.
    fn extract(&self, _file: &mut dyn Read) -> Option<Result<Extracted, Problem>> {
        None
    }

    /// Whether `$key` can be the key of an object's member.
    fn has_keys(&self) -> bool {
        false
    }

    /// Whether a message is a JSON object in which `$time` can look for a time.
    fn has_time_member(&self) -> bool {
        false
    }

    /// Whether a time may count from the message's own timestamp.
    fn has_relative_times(&self) -> bool {
        false
    }
}

/// The part of a file that has the rows, as UTF-8.
pub struct Extracted {
    pub text: Vec<u8>,
    /// Which part it is, for `check`.
    pub note: String,
    /// The format's settings that select this part.
    pub settings: Map<String, Value>,
    pub warning: Option<Problem>,
}

/// How much of a stream to wait for before its layout is detected.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HeadSize {
    Full,
    FirstRecord,
    FirstLine,
    Nothing,
}

/// The beginning of a stream, from which its layout is detected.
#[derive(Clone, Copy)]
pub struct Head<'a> {
    pub text: &'a [u8],
    /// The text is the whole stream.
    pub complete: bool,
}

impl<'a> Head<'a> {
    /// Returns the text without a last line that is cut short.
    pub fn whole_lines(self) -> &'a [u8] {
        if self.complete { self.text } else { &self.text[..memrchr(b'\n', self.text).map_or(0, |at| at + 1)] }
    }
}

/// How one file, or every message of one source, is arranged.
pub trait Layout: Send + Sync {
    /// Returns what was detected, for `check`.
    fn describe(&self) -> String;

    /// Returns what was detected, as the format's settings.
    fn settings(&self) -> Map<String, Value> {
        Map::new()
    }

    /// Returns a warning if something that was detected is in doubt.
    fn warning(&self) -> Option<Problem> {
        None
    }

    /// Returns the number of bytes before the first record.
    fn preamble(&self) -> usize {
        0
    }

    fn framer(&self) -> Box<dyn Framer> {
        Box::new(LineFramer)
    }

    /// Some if the records are turned into text before anything below sees them.
    fn transcoder(&self) -> Option<Arc<dyn Transcoder>> {
        None
    }

    /// Returns the columns that these records have.
    fn columns(&self, records: &RawBatch) -> Vec<InputColumn>;

    /// Returns all that the header says about the column of an [`Input::Cell`], which may include a time zone.
    fn heading(&self, _cell: usize) -> Option<&str> {
        None
    }

    /// Whether each record names its own columns, and so may lack any field.
    fn is_sparse(&self) -> bool {
        false
    }

    /// Returns how many rows and how many values these records have, if the layout is sparse.
    fn density(&self, _records: &RawBatch) -> Option<(usize, usize)> {
        None
    }

    /// Returns how many of a row's cells may be absent from the input, given the number of fields.
    fn max_absent_cells(&self, fields: usize) -> usize {
        if self.is_sparse() { fields } else { 0 }
    }

    fn bind(&self, rules: &[Rule]) -> Result<Binding, Vec<Problem>>;

    /// Whether quotes tell text from numbers, as in JSON.
    fn quotes_text(&self) -> bool {
        false
    }

    /// Whether a cell without quotes is a number with a decimal point, whatever the mark in the cells of text is.
    fn has_typed_numbers(&self) -> bool {
        false
    }

    /// Whether the cells hold any bytes at all, and not text.
    fn is_binary(&self) -> bool {
        false
    }

    fn suggests_decimal_comma(&self) -> bool {
        false
    }

    /// Returns the decimal mark, or None if the values must show it.
    fn decimal(&self) -> Option<Decimal> {
        Some(Decimal::Unknown)
    }
}

#[derive(Clone)]
pub struct InputColumn {
    pub name: String,
    /// The input gives the column no name, so the column is left out if it is empty.
    pub unnamed: bool,
    /// The type that the format itself gives the column.
    pub kind: Option<contextor_model::Kind>,
    /// The column's number, if its name would not find it.
    pub number: Option<usize>,
}

impl InputColumn {
    pub fn named(name: impl Into<String>) -> Self {
        InputColumn { name: name.into(), unnamed: false, kind: None, number: None }
    }
}

/// Finds the ends of records. It does as little as it can, because all of a stream passes through one framer on one
/// thread.
pub trait Framer: Send {
    /// Returns how many bytes of `pending` are whole records. The caller removes those bytes before the next call.
    fn cut(&mut self, pending: &[u8]) -> usize;

    /// Returns how many bytes at the start of `pending` hold no records, and are dropped. Fails if they show that the rest
    /// of the input cannot be read.
    fn skip(&mut self, _pending: &[u8]) -> Result<usize, Flaw> {
        Ok(0)
    }

    /// Like [`Self::cut`] when no more bytes will come. Also returns a reason if the bytes are to be rejected unread.
    fn last_cut(&mut self, pending: &[u8]) -> (usize, Option<Flaw>) {
        (pending.len(), None)
    }

    /// Returns what the records so far say about how to read the next, as a header does in the middle of a file.
    fn state(&self) -> Option<FramerState> {
        None
    }

    /// Updates the [`Self::state`] with the next whole records, whether those are decoded or skipped.
    fn advance(&mut self, _records: &[u8]) {}

    /// Whether the bytes left after the cut are a record, though their line has not ended.
    fn is_whole(&self, _rest: &[u8]) -> bool {
        false
    }

    /// Returns a reason if the input may not end after what has been cut so far.
    fn unfinished(&self) -> Option<&'static str> {
        None
    }

    /// Returns the size limit of a record. None if records are lines, since a line that is too long can be skipped.
    fn document_limit(&self) -> Option<usize> {
        None
    }
}

pub struct LineFramer;

impl Framer for LineFramer {
    fn cut(&mut self, pending: &[u8]) -> usize {
        memrchr(b'\n', pending).map_or(0, |at| at + 1)
    }
}

pub trait Splitter: Send + Sync {
    /// Returns the number of cells in each row, which is at least one.
    fn width(&self) -> usize;

    /// Adds the records in this segment of the grid's input, as rows or as faults.
    fn split(&self, segment: &Segment, grid: &mut Grid);

    /// Splits several segments. A splitter may use what it learns from one segment for the next.
    fn split_all(&self, segments: &[Segment], grid: &mut Grid) {
        segments.iter().for_each(|segment| self.split(segment, grid));
    }

    /// Returns the values of an [`Input::Array`] for the grid's rows.
    fn array(&self, _column: usize, _grid: &Grid) -> Option<ArrayRef> {
        None
    }
}

pub struct Binding {
    pub splitter: Box<dyn Splitter>,
    /// For each rule, the inputs that are joined to give the field's value.
    pub inputs: Vec<Vec<Input>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Input {
    Cell(usize),
    /// A column of a format that brings its own types.
    Array(usize),
    File,
    Topic(Option<usize>),
    Label(Label),
    /// A cell, or the label where the cell is empty.
    CellOrLabel(usize, Label),
}

/// Returns each rule's inputs. The transport's inputs are bound here, and `cell` finds the column for any other. `cell`
/// returns None if the column is absent.
pub fn bind_inputs(
    rules: &[Rule],
    mut cell: impl FnMut(&Rule, &Selector) -> Result<Option<usize>, Problem>,
) -> Result<Vec<Vec<Input>>, Vec<Problem>> {
    let mut problems = Vec::new();
    let mut bind = |rule: &Rule, selector: &Selector| match selector {
        Selector::File => Some(Input::File),
        Selector::Topic(level) => Some(Input::Topic(*level)),
        Selector::Label(label) => Some(Input::Label(label.clone())),
        _ => {
            cell(rule, selector).map_err(|problem| problems.push(rule.blame(problem))).ok()?.map(Input::Cell)
        }
    };
    let inputs =
        rules.iter().map(|rule| rule.selectors().iter().filter_map(|it| bind(rule, it)).collect()).collect();
    if problems.is_empty() { Ok(inputs) } else { Err(problems) }
}

pub fn index_needs_each() -> Problem {
    Problem::error("`$index` counts the elements under `each`, and there is no `each`")
        .cure("Use `format: { json: { each: PATH } }`.")
}
