//! Binary formats whose records are flat, and decode straight to Arrow. Such a format only frames and decodes records.
//! Field settings, rejects, offsets and following a file then work as they do for text.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::SchemaRef;
use contextor_model::Problem;

use super::columns::{self, Leaf};
use super::grid::Grid;
use super::layout::{Binding, Framer, Head, HeadSize, InputColumn, Layout, Splitter, StreamFormat};
use super::raw::{RawBatch, Segment};
use crate::field::Rule;
use crate::limits::RECORD_BYTES;

/// A format that decodes records to Arrow columns. A record is a message's payload, or one frame of a file.
pub trait TypedFormat: Send + Sync {
    /// Returns what `check` prints about the input.
    fn describe(&self) -> String;

    fn schema(&self) -> SchemaRef;

    /// Returns the span of the first record in a file's `bytes`, or None if that record is not yet complete. The next
    /// frame begins where the span ends.
    fn first_record(&self, bytes: &[u8]) -> Option<Range<usize>>;

    fn decode(&self, records: &[&[u8]]) -> TypedRows;
}

pub struct TypedRows {
    /// The rows of all the records, with the format's schema.
    pub rows: RecordBatch,
    /// For each record, how many of the rows it gave, or why it is rejected.
    pub outcomes: Vec<Result<usize, String>>,
}

#[derive(Clone)]
pub struct TypedStream(pub Arc<dyn TypedFormat>);

impl TypedStream {
    fn layout(&self, is_framed: bool) -> Result<Box<dyn Layout>, Problem> {
        let leaves = Leaf::all_of(&self.0.schema()).into();
        Ok(Box::new(TypedLayout { format: self.clone(), leaves, is_framed }))
    }

    /// Returns the spans of the whole records in `range`.
    fn records(&self, input: &[u8], mut range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        std::iter::from_fn(move || {
            let record = self.0.first_record(&input[range.clone()])?;
            let record = range.start + record.start..range.start + record.end;
            (std::mem::replace(&mut range.start, record.end) < record.end).then_some(record)
        })
    }
}

impl StreamFormat for TypedStream {
    fn detect(&self, _: Head, _: &[Rule]) -> Result<Box<dyn Layout>, Problem> {
        self.layout(true)
    }

    fn of_messages(&self) -> Result<Box<dyn Layout>, Problem> {
        self.layout(false)
    }

    fn min_head(&self) -> HeadSize {
        HeadSize::Nothing
    }

    fn is_raw(&self) -> bool {
        true
    }

    fn is_binary(&self) -> bool {
        true
    }
}

impl Framer for TypedStream {
    fn cut(&mut self, pending: &[u8]) -> usize {
        self.records(pending, 0..pending.len()).last().map_or(0, |record| record.end)
    }

    fn document_limit(&self) -> Option<usize> {
        Some(RECORD_BYTES)
    }
}

#[derive(Clone)]
struct TypedLayout {
    format: TypedStream,
    leaves: Arc<[Leaf]>,
    /// The input is a file of frames, and not messages.
    is_framed: bool,
}

impl Layout for TypedLayout {
    fn describe(&self) -> String {
        self.format.0.describe()
    }

    fn framer(&self) -> Box<dyn Framer> {
        Box::new(self.format.clone())
    }

    fn columns(&self, _: &RawBatch) -> Vec<InputColumn> {
        let readable = self.leaves.iter().filter(|leaf| leaf.kind.is_some());
        readable.map(|leaf| InputColumn { kind: leaf.kind, ..InputColumn::named(leaf.name()) }).collect()
    }

    fn bind(&self, rules: &[Rule]) -> Result<Binding, Vec<Problem>> {
        Ok(Binding { inputs: columns::bind(&self.leaves, rules)?, splitter: Box::new(self.clone()) })
    }

    fn is_binary(&self) -> bool {
        true
    }
}

impl TypedLayout {
    fn decode(&self, spans: Vec<Range<usize>>, grid: &mut Grid) {
        let records: Vec<&[u8]> = spans.iter().map(|span| &grid.input[span.clone()]).collect();
        let TypedRows { rows, outcomes } = self.format.0.decode(&records);
        for (span, outcome) in spans.into_iter().zip(outcomes) {
            match outcome {
                Ok(rows) => (0..rows).for_each(|_| grid.end_row(span.clone())),
                Err(reason) => grid.fault(span, reason),
            }
        }
        grid.batches.push(rows);
    }
}

impl Splitter for TypedLayout {
    fn width(&self) -> usize {
        1
    }

    fn split(&self, Segment { span: range, .. }: &Segment, grid: &mut Grid) {
        let records: Vec<_> = self.format.records(grid.input, range.clone()).collect();
        let rest = records.last().map_or(range.start, |record| record.end)..range.end;
        self.decode(records, grid);
        if !rest.is_empty() {
            grid.fault(rest, "the file ends inside a record, so it was cut short");
        }
    }

    fn split_all(&self, segments: &[Segment], grid: &mut Grid) {
        if self.is_framed {
            segments.iter().for_each(|segment| self.split(segment, grid));
        } else {
            self.decode(segments.iter().map(|segment| segment.span.clone()).collect(), grid);
        }
    }

    fn array(&self, column: usize, grid: &Grid) -> Option<ArrayRef> {
        let leaf = &self.leaves[column];
        let roots: Vec<&dyn Array> = grid.batches.iter().map(|rows| &**rows.column(leaf.root)).collect();
        leaf.array(&arrow_select::concat::concat(&roots).ok()?)
    }
}
