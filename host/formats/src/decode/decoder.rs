//! Decodes a raw batch: the format splits the batch into a grid, and each field's rule reads one column of the grid.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, RecordBatch, StringArray};
use arrow_schema::SchemaRef;
use contextor_model::connector::{AmbiguousTime, Chunk, Decoded, Reject};
use contextor_model::{Problem, arrow_schema};

use super::grid::Grid;
use super::layout::{Binding, Input, Layout};
use super::new_columns::NewColumns;
use super::raw::{RawBatch, Segment};
use super::transcode::{Transcoder, transcode};
use crate::field::cell::{Cell, Form, Spans};
use crate::field::column::{self, Binary};
use crate::field::{Flaw, Raw, Rule, convert, shown};
use crate::limits::{COLUMN_BYTES_PER_CHUNK, REPEATED_BYTES_PER_CHUNK};

pub const LABELS_REPEATED: Flaw = "its rows would repeat more than the limit of 256 MiB of its topic and headers; send fewer rows in a message";

pub struct Decoder {
    binding: Binding,
    rules: Vec<Rule>,
    schema: SchemaRef,
    binary: Binary,
    /// The character between the levels of a topic.
    pub separator: char,
    transcoder: Option<Arc<dyn Transcoder>>,
    /// Some if the fields were inferred.
    pub new_columns: Option<NewColumns>,
}

/// One field's cells.
pub enum Cells {
    Column(usize),
    Made(Vec<Cell>),
    /// From a typed format: one array for each of the field's inputs.
    Arrays(Vec<ArrayRef>),
}

impl Cells {
    pub fn get<'a>(&self, grid: &'a Grid, row: usize) -> Raw<'a> {
        grid.raw(match self {
            Cells::Column(index) => grid.cells[row * grid.width + index],
            Cells::Made(cells) => cells[row],
            Cells::Arrays(_) => Cell::NULL,
        })
    }
}

impl Decoder {
    pub fn new(layout: &dyn Layout, mut rules: Vec<Rule>) -> Result<Self, Vec<Problem>> {
        let binding = layout.bind(&rules)?;
        for (rule, inputs) in rules.iter_mut().zip(&binding.inputs) {
            let heading =
                |input: &Input| if let Input::Cell(cell) = input { layout.heading(*cell) } else { None };
            inputs.iter().filter_map(heading).for_each(|heading| rule.time.learn_from(heading));
        }
        let schema = arrow_schema(&rules.iter().map(Rule::field).collect::<Vec<_>>());
        let binary = if layout.is_binary() { Binary::AsItIs } else { Binary::Base64 };
        Ok(Decoder {
            binding,
            rules,
            schema,
            binary,
            separator: '/',
            transcoder: layout.transcoder(),
            new_columns: None,
        })
    }

    /// Returns the rules, with what the header says about their times.
    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    /// The batch must have been transcoded, if the layout needs that.
    pub fn split<'a>(&self, raw: &'a RawBatch) -> (Grid<'a>, Vec<Cells>) {
        let mut grid = self.grid(raw, &BTreeMap::new());
        let refused = self.repeating_too_much(raw, &mut grid);
        if !refused.is_empty() {
            drop(grid);
            grid = self.grid(raw, &refused);
        }
        let gather = |inputs: &Vec<Input>| match inputs[..] {
            [Input::Cell(index)] => Cells::Column(index),
            _ if inputs.iter().any(|input| matches!(input, Input::Array(_))) => {
                Cells::Arrays(inputs.iter().filter_map(|input| self.array(input, raw, &mut grid)).collect())
            }
            _ => Cells::Made(join(inputs, raw, self.separator, &mut grid)),
        };
        let cells = self.binding.inputs.iter().map(gather).collect();
        (grid, cells)
    }

    fn array(&self, input: &Input, raw: &RawBatch, grid: &mut Grid) -> Option<ArrayRef> {
        if let Input::Array(column) = input {
            return self.binding.splitter.array(*column, grid);
        }
        let cells = join(std::slice::from_ref(input), raw, self.separator, grid);
        let text = |cell| Some(String::from_utf8_lossy(grid.raw(cell).text.strip_suffix(b" ")?));
        Some(Arc::new(cells.into_iter().map(text).collect::<StringArray>()))
    }

    /// Splits the batch. `refused` has the reasons to reject some segments unread, by the segments' start.
    fn grid<'a>(&self, raw: &'a RawBatch, refused: &BTreeMap<usize, Flaw>) -> Grid<'a> {
        let mut grid = Grid::new(&raw.bytes, self.binding.splitter.width());
        let refusal = |segment: &'a Segment| {
            segment.refusal.as_deref().or_else(|| refused.get(&segment.span.start).copied())
        };
        let mut rest = &raw.parts[..];
        while let Some(first) = rest.first() {
            let length = rest.iter().take_while(|segment| refusal(segment).is_none()).count();
            match refusal(first) {
                Some(reason) => grid.fault(first.span.clone(), reason),
                None => self.binding.splitter.split_all(&rest[..length], &mut grid),
            }
            rest = &rest[length.max(1)..];
        }
        grid
    }

    /// Returns the messages whose topic and headers are too long to repeat for each of their rows. A reject repeats the
    /// topic too.
    fn repeating_too_much(&self, raw: &RawBatch, grid: &mut Grid) -> BTreeMap<usize, Flaw> {
        let shared = |segment: &Segment| match segment.first_line {
            Some(_) => 0,
            None => segment.place.len() + segment.labels.iter().map(|(_, value)| value.len()).sum::<usize>(),
        };
        let longest = raw.parts.iter().map(shared).max().unwrap_or(0);
        if longest.saturating_mul(grid.rows() + grid.faults.len()) <= REPEATED_BYTES_PER_CHUNK {
            return BTreeMap::new();
        }
        let refuse = |segment: &Segment| {
            let before = |at: usize| {
                grid.records.partition_point(|record| (record.start as usize) < at)
                    + grid.faults.partition_point(|fault| fault.span.start < at)
            };
            let repeated =
                shared(segment).saturating_mul(before(segment.span.end) - before(segment.span.start));
            let allowed = grid.allow_repeating(repeated, shared(segment) + segment.span.len());
            allowed.is_err().then_some((segment.span.start, LABELS_REPEATED))
        };
        raw.parts.iter().filter_map(refuse).collect()
    }

    pub fn decode(&self, raw: RawBatch) -> Decoded {
        let raw = self.transcoder.as_ref().map(|transcoder| transcode(&**transcoder, &raw)).unwrap_or(raw);
        let (mut grid, cells) = self.split(&raw);
        if let Some(new_columns) = self.new_columns.as_ref().filter(|_| grid.has_unread_names) {
            new_columns.report(&raw);
        }
        let (mut flawed, mut ambiguous) = (reject_invalid_text(&raw, &mut grid, &cells), Vec::new());
        let read = |(field, (rule, cells)): (usize, (&Rule, &Cells))| {
            let column = match cells {
                Cells::Column(index) => column::read_spans(rule, self.binary, grid.column(*index)),
                Cells::Made(cells) => {
                    column::read_spans(rule, self.binary, Spans { cells, width: 1, ..grid.column(0) })
                }
                Cells::Arrays(arrays) => convert::read(rule, arrays, grid.rows()),
            };
            ambiguous.extend(column.ambiguous_times(field));
            for (row, flaw) in column.flaws {
                let value = || match cells {
                    Cells::Arrays(_) => "the value".into(),
                    _ => format!("`{}`", shown(cells.get(&grid, row).text.trim_ascii())),
                };
                flawed.entry(row).or_insert_with(|| format!("`{}`: {} {flaw}", rule.name, value()));
            }
            column.array
        };
        let columns = self.rules.iter().zip(&cells).enumerate().map(read).collect();
        let mut rows =
            RecordBatch::try_new(self.schema.clone(), columns).expect("rules give schema and columns");

        let Grid { mut records, faults, .. } = grid;
        let mut refused: Vec<(usize, Range<usize>, String)> =
            faults.into_iter().map(|fault| (fault.rows_before, fault.span, fault.reason)).collect();
        let mut keep = vec![true; if flawed.is_empty() { 0 } else { records.len() }];
        let dropped: Vec<usize> = flawed.keys().copied().collect();
        for (row, reason) in flawed {
            keep[row] = false;
            refused.push((row, widen(&records[row]), reason));
        }
        if !dropped.is_empty() {
            // Stable, so that a fault stays ahead of the row that followed it.
            refused.sort_by_key(|(row, ..)| *row);
            records =
                records.into_iter().zip(&keep).filter_map(|(record, keep)| keep.then_some(record)).collect();
            rows = arrow_select::filter::filter_record_batch(&rows, &BooleanArray::from(keep))
                .expect("there is a flag for each row");
        }
        AmbiguousTime::renumber(&mut ambiguous, &dropped);
        let origins = raw.origins(refused.iter().map(|(_, span, _)| span.clone()));
        let reject = |((row, _, reason), origin)| Reject {
            rows_before: row - dropped.partition_point(|dropped| *dropped < row),
            origin,
            reason,
        };
        let rejects = refused.into_iter().zip(origins).map(reject).collect();
        let locate =
            move |rows: &[usize]| raw.origins(rows.iter().map(|row| records.get(*row).map_or(0..0, widen)));
        Decoded { rows, rejects, locate: Box::new(locate), ambiguous }
    }

    pub fn chunk(self: &Arc<Self>, raw: RawBatch, work: u64) -> Chunk {
        let decoder = self.clone();
        Chunk::new(work, move || decoder.decode(raw))
    }
}

/// Returns the rows whose text was not valid in the file's encoding, each with the reason to reject it. Records that
/// gave no row get the same reason, since the encoding is the likely cause.
fn reject_invalid_text(raw: &RawBatch, grid: &mut Grid, cells: &[Cells]) -> BTreeMap<usize, String> {
    let encoding = raw.encoding.filter(|encoding| encoding.first_invalid(&raw.bytes).is_some());
    let Some(encoding) = encoding else { return BTreeMap::new() };
    let cure =
        if encoding.is_stated { ", which is the file's `encoding`" } else { "; name the file's `encoding`" };
    let reason = format!("it is not valid {}{cure}", encoding.encoding.name());
    let is_invalid = |text: &[u8]| encoding.first_invalid(text).is_some();
    for fault in grid.faults.iter_mut().filter(|fault| is_invalid(&raw.bytes[fault.span.clone()])) {
        fault.reason.clone_from(&reason);
    }
    // A cell may come from outside its record, such as from the document around an array.
    let is_rejected = |row: &usize| {
        is_invalid(&raw.bytes[widen(&grid.records[*row])])
            || cells.iter().any(|cells| is_invalid(cells.get(grid, *row).text))
    };
    (0..grid.rows()).filter(is_rejected).map(|row| (row, reason.clone())).collect()
}

fn widen(span: &Range<u32>) -> Range<usize> {
    span.start as usize..span.end as usize
}

/// Returns a cell for each row that joins the row's inputs with spaces. The cell is null if any input is null.
fn join(inputs: &[Input], raw: &RawBatch, separator: char, grid: &mut Grid) -> Vec<Cell> {
    let (mut joined, rows) = (Vec::new(), grid.rows());
    let join_row = |row: usize| {
        joined.clear();
        let segment = raw.segment_at(grid.records[row].start as usize);
        let place = &*segment.place;
        for input in inputs {
            let text = match *input {
                Input::Cell(index) => Cells::Column(index).get(grid, row).text.trim_ascii(),
                Input::Array(_) => &[],
                Input::File => raw.file_name.as_deref().unwrap_or(place).as_bytes(),
                Input::Topic(None) => place.as_bytes(),
                Input::Topic(Some(level)) => place.split(separator).nth(level).unwrap_or_default().as_bytes(),
                Input::Label(ref label) => segment.label(label),
                Input::CellOrLabel(index, ref label) => match Cells::Column(index).get(grid, row).text {
                    [] => segment.label(label),
                    text => text,
                },
            };
            if text.is_empty() || grid.made_bytes() > COLUMN_BYTES_PER_CHUNK {
                return Cell::NULL;
            }
            joined.extend_from_slice(text);
            joined.push(b' ');
        }
        grid.make_cell(Form::Bare, |made| made.extend_from_slice(&joined))
    };
    (0..rows).map(join_row).collect()
}
