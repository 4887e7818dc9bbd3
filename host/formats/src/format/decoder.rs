//! Input to rows: a format splits it into a grid, and each field's rule reads a column of that.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{BooleanArray, RecordBatch};
use arrow_schema::SchemaRef;
use contextor_model::connector::{AmbiguousTime, Chunk, Decoded, Reject};
use contextor_model::{Problem, arrow_schema};

use super::grid::{Cell, Form, Grid};
use super::layout::{Binding, Input, Layout};
use super::piece::{Part, Piece};
use crate::field::column::{self, Binary};
use crate::field::{Flaw, Raw, Rule, shown};
use crate::limits::{COLUMN_BYTES_PER_CHUNK, REPEATED_BYTES_PER_CHUNK};

pub const LABELS_REPEATED: Flaw = "its rows would repeat more than the limit of 256 MiB of its topic and headers; send fewer rows in a message";

pub struct Decoder {
    binding: Binding,
    rules: Vec<Rule>,
    schema: SchemaRef,
    binary: Binary,
    /// Between the levels of a topic.
    pub separator: char,
}

/// One field's cells.
pub enum Cells {
    Column(usize),
    Made(Vec<Cell>),
}

impl Cells {
    pub fn get<'a>(&self, grid: &'a Grid, row: usize) -> Raw<'a> {
        grid.raw(match self {
            Cells::Column(index) => grid.cells[row * grid.width + index],
            Cells::Made(cells) => cells[row],
        })
    }
}

impl Decoder {
    pub fn new(layout: &dyn Layout, rules: Vec<Rule>) -> Result<Self, Vec<Problem>> {
        let binding = layout.bind(&rules)?;
        let schema = arrow_schema(&rules.iter().map(Rule::field).collect::<Vec<_>>());
        let binary = if layout.is_binary() { Binary::AsItIs } else { Binary::Base64 };
        Ok(Decoder { binding, rules, schema, binary, separator: '/' })
    }

    pub fn split<'a>(&self, piece: &'a Piece) -> (Grid<'a>, Vec<Cells>) {
        let mut grid = self.grid(piece, &BTreeMap::new());
        let refused = self.repeating_too_much(piece, &mut grid);
        if !refused.is_empty() {
            drop(grid);
            grid = self.grid(piece, &refused);
        }
        let gather = |inputs: &Vec<Input>| match inputs[..] {
            [Input::Cell(index)] => Cells::Column(index),
            _ => Cells::Made(join(inputs, piece, self.separator, &mut grid)),
        };
        let cells = self.binding.inputs.iter().map(gather).collect();
        (grid, cells)
    }

    /// `refused` has the reasons not to read some parts, by where they start.
    fn grid<'a>(&self, piece: &'a Piece, refused: &BTreeMap<usize, Flaw>) -> Grid<'a> {
        let mut grid = Grid::new(&piece.bytes, self.binding.splitter.width());
        let refusal =
            |part: &'a Part| part.refusal.as_deref().or_else(|| refused.get(&part.span.start).copied());
        let mut rest = &piece.parts[..];
        while let Some(first) = rest.first() {
            let length = rest.iter().take_while(|part| refusal(part).is_none()).count();
            match refusal(first) {
                Some(reason) => grid.fault(first.span.clone(), reason),
                None => self.binding.splitter.split_all(&rest[..length], &mut grid),
            }
            rest = &rest[length.max(1)..];
        }
        grid
    }

    /// The messages whose topic and headers are too long for the number of their rows. A reject has the topic too.
    fn repeating_too_much(&self, piece: &Piece, grid: &mut Grid) -> BTreeMap<usize, Flaw> {
        let shared = |part: &Part| match part.first_line {
            Some(_) => 0,
            None => part.place.len() + part.labels.iter().map(|(_, value)| value.len()).sum::<usize>(),
        };
        let longest = piece.parts.iter().map(shared).max().unwrap_or(0);
        if longest.saturating_mul(grid.rows() + grid.faults.len()) <= REPEATED_BYTES_PER_CHUNK {
            return BTreeMap::new();
        }
        let refuse = |part: &Part| {
            let before = |at: usize| {
                grid.records.partition_point(|record| (record.start as usize) < at)
                    + grid.faults.partition_point(|fault| fault.span.start < at)
            };
            let repeated = shared(part).saturating_mul(before(part.span.end) - before(part.span.start));
            let allowed = grid.allow_repeating(repeated, shared(part) + part.span.len());
            allowed.is_err().then_some((part.span.start, LABELS_REPEATED))
        };
        piece.parts.iter().filter_map(refuse).collect()
    }

    pub fn decode(&self, piece: Piece) -> Decoded {
        let (grid, cells) = self.split(&piece);
        let (mut flawed, mut ambiguous) = (BTreeMap::new(), Vec::new());
        let read = |(field, (rule, cells)): (usize, (&Rule, &Cells))| {
            let column = match cells {
                Cells::Column(index) => column::read(rule, self.binary, grid.column(*index)),
                Cells::Made(cells) => {
                    column::read(rule, self.binary, cells.iter().map(|cell| grid.raw(*cell)))
                }
            };
            ambiguous.extend(column.ambiguous_times(field));
            for (row, flaw) in column.flaws {
                let value = || shown(cells.get(&grid, row).text.trim_ascii());
                flawed.entry(row).or_insert_with(|| format!("`{}`: `{}` {flaw}", rule.name, value()));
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
        let origins = piece.origins(refused.iter().map(|(_, span, _)| span.clone()));
        let reject = |((row, _, reason), origin)| Reject {
            rows_before: row - dropped.partition_point(|dropped| *dropped < row),
            origin,
            reason,
        };
        let rejects = refused.into_iter().zip(origins).map(reject).collect();
        let locate =
            move |rows: &[usize]| piece.origins(rows.iter().map(|row| records.get(*row).map_or(0..0, widen)));
        Decoded { rows, rejects, locate: Box::new(locate), ambiguous }
    }

    pub fn chunk(self: &Arc<Self>, piece: Piece, work: u64) -> Chunk {
        let decoder = self.clone();
        Chunk::new(work, move || decoder.decode(piece))
    }
}

fn widen(span: &Range<u32>) -> Range<usize> {
    span.start as usize..span.end as usize
}

/// For each row, its inputs with a space between them; null if any of them is.
fn join(inputs: &[Input], piece: &Piece, separator: char, grid: &mut Grid) -> Vec<Cell> {
    let (mut joined, rows) = (Vec::new(), grid.rows());
    let join_row = |row: usize| {
        joined.clear();
        let part = piece.part_at(grid.records[row].start as usize);
        let place = &*part.place;
        for input in inputs {
            let text = match *input {
                Input::Cell(index) => Cells::Column(index).get(grid, row).text.trim_ascii(),
                Input::File => piece.file_name.as_deref().unwrap_or(place).as_bytes(),
                Input::Topic(None) => place.as_bytes(),
                Input::Topic(Some(level)) => place.split(separator).nth(level).unwrap_or_default().as_bytes(),
                Input::Label(ref label) => part.label(label),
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
