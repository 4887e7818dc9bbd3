//! The rows that a test expects of one stream, and those that came.

use contextor_model::plan::{Plan, StreamId};
use contextor_model::wording::{counted, excerpt};
use contextor_model::{Field, Kind, Problem, index_of};
use contextor_topology::{TestRows, TestValue};

use super::difference::{Line, align, around_changes};
use super::{Mismatch, Moment, Problems, unknown_field};
use crate::cell::Cell;
use crate::dry_run::streams_named;
use crate::observer::{ObservedRows, Observer};

/// A row's own time, whether or not it is among its fields.
const TIME: &str = "$time";

/// Past this many rows more than expected, rows are only counted.
const MAX_EXTRA_ROWS: usize = 1000;
const MAX_CELL_WIDTH: usize = 60;
const RELATIVE_TOLERANCE: f64 = 1e-9;

pub struct Expected {
    name: String,
    pub streams: Vec<StreamId>,
    /// The stream's fields, and then the time.
    fields: Vec<Field>,
    /// A value for each field that matters.
    rows: Vec<Vec<Option<Cell<'static>>>>,
    tolerance: Option<f64>,
}

pub struct Collected {
    rows: Vec<Vec<Cell<'static>>>,
    count: usize,
    width: usize,
    room: usize,
}

impl Observer for Collected {
    fn observe_rows(&mut self, seen: &ObservedRows) {
        let whole = |row| {
            let cells = (0..self.width).map(|field| seen.cell(field, row).into_owned());
            cells.chain([Cell::Time(seen.times()[row])]).collect()
        };
        let kept: Vec<_> = (0..seen.len()).take(self.room - self.rows.len()).map(whole).collect();
        self.rows.extend(kept);
        self.count += seen.len();
    }
}

impl Expected {
    pub fn read(
        written: &TestRows,
        plan: &Plan,
        start: i64,
        tolerance: Option<f64>,
        problems: &mut Problems,
    ) -> Option<Self> {
        let streams = streams_named(plan, &written.name);
        let streams = streams.map_err(|problem| problems.push((written.span.clone(), problem))).ok()?;
        let fields = [plan.streams[streams[0]].fields(), &[Field::new(TIME, Kind::Time)]].concat();
        let mut rows = vec![vec![None; fields.len()]; written.rows.len()];
        for (cells, row) in rows.iter_mut().zip(&written.rows) {
            for value in row {
                match index_of(&fields, &value.name) {
                    Some(position) => cells[position] = cell(value, fields[position].kind, start, problems),
                    None => {
                        problems.push(unknown_field(value, &written.name, fields.iter().map(|it| &*it.name)))
                    }
                }
            }
        }
        Some(Expected { name: written.name.clone(), streams, fields, rows, tolerance })
    }

    pub fn collector(&self) -> Collected {
        let (width, room) = (self.fields.len() - 1, self.rows.len() + MAX_EXTRA_ROWS);
        Collected { rows: Vec::new(), count: 0, width, room }
    }

    pub fn compare(&self, collected: &Collected) -> Option<Mismatch> {
        let agrees = |expected: usize, actual: usize| {
            let mut pairs = self.rows[expected].iter().zip(&collected.rows[actual]);
            pairs.all(|(expected, actual)| expected.as_ref().is_none_or(|it| self.is_close(it, actual)))
        };
        let lines = align(self.rows.len(), collected.rows.len(), agrees);
        if lines.iter().all(|line| matches!(line, Line::Both(_))) {
            return None;
        }
        let (name, gave) = (&self.name, counted(collected.count as u64, "row"));
        let message = match self.rows.len() {
            same if same == collected.count => format!("`{name}` gave {gave}, but not as expected"),
            other => format!("`{name}` gave {gave}, not {other}"),
        };
        Some(Mismatch { message, table: self.table(&lines, collected) })
    }

    fn is_close(&self, expected: &Cell, actual: &Cell) -> bool {
        let (Cell::Float(expected), Cell::Float(actual)) = (expected, actual) else {
            return expected == actual;
        };
        // So that 0.1 is within 0.05 of 0.15.
        let tolerance = self.tolerance.unwrap_or(0.0) + RELATIVE_TOLERANCE * expected.abs();
        expected.total_cmp(actual).is_eq() || expected.is_finite() && (expected - actual).abs() <= tolerance
    }

    fn table(&self, lines: &[Line], collected: &Collected) -> Vec<Vec<String>> {
        let is_named = |field: &usize| self.rows.iter().any(|row| row[*field].is_some());
        let named: Vec<usize> = (0..self.fields.len()).filter(is_named).collect();
        let columns = if named.is_empty() { (0..self.fields.len()).collect() } else { named };
        let row = |mark: &str, text: &dyn Fn(usize) -> String| {
            [mark.into()].into_iter().chain(columns.iter().map(|field| text(*field))).collect()
        };
        let rows = around_changes(lines).into_iter().map(|line| match line {
            Some(Line::Both(at)) => row("", &|field| shown(&collected.rows[at][field])),
            Some(Line::Actual(at)) => row("+", &|field| shown(&collected.rows[at][field])),
            Some(Line::Expected(at)) => {
                row("-", &|field| self.rows[at][field].as_ref().map_or("*".into(), shown))
            }
            None => vec![String::new(), "…".into()],
        });
        [row("", &|field| excerpt(&self.fields[field].name, MAX_CELL_WIDTH))]
            .into_iter()
            .chain(rows)
            .collect()
    }
}

/// Text is quoted where it could pass for something else.
fn shown(cell: &Cell) -> String {
    match cell {
        Cell::Text(text) if ["", "null", "*"].contains(&&**text) || text.trim() != text => {
            format!("{text:?}")
        }
        other => excerpt(&other.to_string(), 10 * MAX_CELL_WIDTH),
    }
}

fn cell(value: &TestValue, kind: Kind, start: i64, problems: &mut Problems) -> Option<Cell<'static>> {
    let Some(text) = &value.text else { return Some(Cell::Null) };
    if kind == Kind::Time {
        return Moment::read(value, problems).map(|moment| Cell::Time(moment.on(start)));
    }
    let cell = Cell::parse(text, kind);
    let problem =
        || Problem::error(format!("`{}` is {kind}, so it cannot be `{}`", value.name, excerpt(text, 80)));
    problems.extend(cell.is_none().then(|| (value.span.clone(), problem())));
    cell
}
