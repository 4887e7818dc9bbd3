//! Resolves one record against the base values that came before it.

use std::ops::Range;

use contextor_model::Kind;
use contextor_model::time::SECOND;

use crate::decode::grid::{Grid, TOO_MANY_VALUES};
use crate::field::Flaw;
use crate::field::cell::{Cell, Form};
use crate::field::print::Value;
use crate::field::time::TimeReader;
use crate::json::path::{Step, Tree};
use crate::json::scan::Scanner;
use crate::limits::{COLUMN_BYTES_PER_CHUNK, REPEATS_PER_RECORD};

/// Each field's name, its label in a record, and its type.
pub const COLUMNS: [(&str, &str, Kind); 8] = [
    ("name", "n", Kind::Text),
    ("time", "t", Kind::Time),
    ("unit", "u", Kind::Text),
    ("value", "v", Kind::Float),
    ("sum", "s", Kind::Float),
    ("text", "vs", Kind::Text),
    ("bool", "vb", Kind::Bool),
    ("data", "vd", Kind::Bytes),
];

/// The labels of the base values of the first columns, in the columns' order.
const BASES: [&str; 5] = ["bn", "bt", "bu", "bv", "bs"];
const FIRST_VALUE: usize = 3;

/// Times below this count from now, not from 1970.
const RELATIVE_BELOW: i64 = (1 << 28) * SECOND;

pub fn labels() -> Tree {
    let mut tree = Tree::default();
    for (cell, label) in COLUMNS.iter().map(|(_, label, _)| *label).chain(BASES).enumerate() {
        tree.insert(&[Step::Key(label.into())], cell);
    }
    tree
}

/// Returns the bytes of base fields that apply to a pack's records, summed over the records. Returns 0 if, in a pack of
/// `size` bytes, the sum cannot reach the limit.
pub fn repeated_bytes(records: &[Range<usize>], size: usize, input: &[u8]) -> usize {
    let longest = records.iter().map(Range::len).max().unwrap_or(0);
    if size.min(longest * BASES.len()).saturating_mul(records.len()) <= size * REPEATS_PER_RECORD {
        return 0;
    }
    let mut lengths = [0; BASES.len()];
    let applying = |record: &Range<usize>| {
        let mut scanner = Scanner::new(input, record.clone());
        if scanner.peek() == Some(b'{') {
            // The whole pack is known to be well formed.
            _ = scanner.members(|scanner, label| {
                let (base, start) = (BASES.iter().position(|base| base.as_bytes() == label), scanner.at);
                scanner.skip().map(|()| base.into_iter().for_each(|base| lengths[base] = scanner.at - start))
            });
        }
        lengths.iter().sum::<usize>()
    };
    records.iter().map(applying).fold(0, usize::saturating_add)
}

pub struct Pack<'a> {
    labels: &'a Tree,
    now: Option<i64>,
    bases: [Cell; BASES.len()],
}

impl<'a> Pack<'a> {
    pub fn new(labels: &'a Tree, now: Option<i64>) -> Self {
        Pack { labels, now, bases: Default::default() }
    }

    pub fn add(&mut self, span: Range<usize>, grid: &mut Grid) -> Result<(), Flaw> {
        let mut found = [Cell::default(); COLUMNS.len() + BASES.len()];
        let (mut scanner, mut next) = (Scanner::new(grid.input, span.clone()), 0);
        if scanner.peek() != Some(b'{') {
            return Err("a SenML record must be an object");
        }
        scanner.members(|scanner, label| match self.labels.key(label, &mut next) {
            Some(tree) => scanner.pick(tree, &mut found, grid),
            None if label.ends_with(b"_") => Err("it has a SenML extension that must be understood"),
            None => scanner.skip(),
        })?;
        let (row, bases) = found.split_at_mut(COLUMNS.len());
        for (base, new) in self.bases.iter_mut().zip(&*bases).filter(|(_, new)| is_given(new)) {
            *base = *new;
        }
        if !row[FIRST_VALUE..].iter().any(is_given) {
            let only_sets_bases = !is_given(&row[0]) && bases.iter().any(is_given);
            return if only_sets_bases { Ok(()) } else { Err("the SenML record has no value") };
        }
        if grid.made_bytes() > COLUMN_BYTES_PER_CHUNK {
            return Err(TOO_MANY_VALUES);
        }
        let [name, time, unit, value, sum] = self.bases;
        let name = [grid.raw(name).text, grid.raw(row[0]).text].concat();
        row[0] = grid.make_cell(Form::Bare, |made| made.extend(name));
        row[1] = self.time([time, row[1]], grid)?;
        row[2] = if is_given(&row[2]) { row[2] } else { unit };
        row[3] = add(value, row[3], grid)?;
        row[4] = add(sum, row[4], grid)?;
        grid.push_row(row, span)
    }

    fn time(&self, parts: [Cell; 2], grid: &mut Grid) -> Result<Cell, Flaw> {
        let seconds = TimeReader { unit: Some(SECOND), ..TimeReader::default() };
        let add = |sum: i64, part: &Cell| sum.checked_add(seconds.read(grid.raw(*part).text).ok()?);
        let time = parts
            .iter()
            .filter(|part| is_given(part))
            .try_fold(0, add)
            .ok_or("its time is no count of seconds")?;
        let time = match self.now {
            _ if time >= RELATIVE_BELOW => time,
            Some(now) => now.saturating_add(time),
            None => return Ok(Cell::NULL),
        };
        Ok(grid.make_cell(Form::Bare, |made| Value::Time(time).print(made)))
    }
}

fn is_given(cell: &Cell) -> bool {
    cell.form() != Form::Absent
}

fn add(base: Cell, own: Cell, grid: &mut Grid) -> Result<Cell, Flaw> {
    if grid.raw(base).text.is_empty() || grid.raw(own).text.is_empty() {
        return Ok(own);
    }
    let number =
        |cell| fast_float2::parse::<f64, _>(grid.raw(cell).text).map_err(|_| "its value is not a number");
    let sum = number(base)? + number(own)?;
    Ok(if sum.is_finite() {
        grid.make_cell(Form::Bare, |made| Value::Float(sum).print(made))
    } else {
        Cell::NULL
    })
}
