//! Finds the columns of each field, and decodes pages of cells into record batches.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{BooleanArray, RecordBatch};
use contextor_formats::field::column::{self, Binary};
use contextor_formats::field::time::TimeReader;
use contextor_formats::field::{Label, Raw, Rule, Selector, shown, trim};
use contextor_formats::limits::REJECT_TEXT_BYTES;
use contextor_model::connector::{AmbiguousTime, Chunk, Decoded, Origin, Reject};
use contextor_model::wording::{closest, excerpt, plain_name, quoted_list};
use contextor_model::{Field, Kind, Problem, arrow_schema, only_time};

use super::{Cell, ReadOrder, Row, TimeRange};

/// Maps a source's fields to a table's columns.
#[derive(Clone)]
pub struct ColumnBinding {
    /// The indexes of the table's columns that are read. A row has one cell for each.
    pub columns: Vec<usize>,
    /// Each field's rule, with the indexes of the cells that are joined to make its text.
    pub rules: Vec<(Rule, Vec<usize>)>,
    /// The table's name, as the origin of rejects.
    place: String,
}

/// Finds a column by its name, or else the only column whose name differs just in case and punctuation. `owner` names
/// the table in the error.
pub fn find_column(columns: &[Field], name: &str, owner: &str) -> Result<usize, String> {
    let names = || columns.iter().map(|column| column.name.as_str());
    let mut alike = names().enumerate().filter(|(_, other)| plain_name(other) == plain_name(name));
    let only_alike = alike.next().filter(|_| alike.next().is_none()).map(|(index, _)| index);
    names().position(|other| other == name).or(only_alike).ok_or_else(|| {
        let meant =
            closest(name, names()).map(|meant| format!(". Did you mean `{meant}`?")).unwrap_or_default();
        format!("{owner} has no column `{}`, but {}{meant}", excerpt(name, 80), quoted_list(names()))
    })
}

fn time_column(columns: &[Field], owner: &str) -> Result<usize, String> {
    match only_time(columns) {
        Ok(time) => find_column(columns, &time.name, owner),
        Err(none) if none.is_empty() => {
            Err(format!("{owner} has no column that looks like a time; name one"))
        }
        Err(several) => Err(format!("{owner} has several times, {}; name one", quoted_list(several))),
    }
}

impl ColumnBinding {
    /// `time` is the index of the event time's rule. If no column has its name, it takes the table's only time column.
    pub fn new(rules: &[Rule], time: Option<usize>, offered: &[Field], owner: &str) -> Result<Self, Problem> {
        let mut binding =
            ColumnBinding { columns: Vec::new(), rules: Vec::new(), place: owner.replace('`', "") };
        for (index, rule) in rules.iter().enumerate() {
            let find = |selector: &Selector| match selector {
                Selector::Number(number) if *number < offered.len() => Ok(*number),
                Selector::Number(number) => Err(format!("{owner} has no column {number}; they count from 0")),
                Selector::Name(name) => find_column(offered, name, owner).or_else(|unknown| {
                    let typed: Vec<_> =
                        (0..offered.len()).filter(|it| offered[*it].kind == Kind::Time).collect();
                    let is_unplaced = time == Some(index) && rule.from.is_empty();
                    typed.first().copied().filter(|_| is_unplaced && typed.len() == 1).ok_or(unknown)
                }),
                Selector::Label(Label::Time) => time_column(offered, owner),
                _ => Err("a database has only columns".into()),
            };
            let found: Result<Vec<usize>, String> = rule.selectors().iter().map(find).collect();
            let found = found.map_err(|reason| rule.blame(Problem::error(reason)))?;
            let cells = found.into_iter().map(|column| binding.cell_of(column)).collect();
            binding.rules.push((rule.clone(), cells));
        }
        Ok(binding)
    }

    /// Returns the index of this column's cell in a row, and adds the column to those that are read.
    pub fn cell_of(&mut self, column: usize) -> usize {
        self.columns.iter().position(|other| *other == column).unwrap_or_else(|| {
            self.columns.push(column);
            self.columns.len() - 1
        })
    }

    pub fn chunk(self: &Arc<Self>, rows: Vec<Row>) -> Chunk {
        let binding = self.clone();
        Chunk::new(rows.len() as u64, move || binding.decode(rows))
    }

    fn decode(self: Arc<Self>, mut rows: Vec<Row>) -> Decoded {
        let (mut flawed, mut text, mut spans) = (BTreeMap::new(), Vec::new(), Vec::new());
        let mut ambiguous = Vec::new();
        let read = |(field, (rule, cells)): (usize, &(Rule, Vec<usize>))| {
            text.clear();
            spans.clear();
            for row in &rows {
                let start = text.len();
                spans.push(print(row, cells, &mut text).then_some(start..text.len()));
            }
            let raw = |row: usize| spans[row].clone().map_or(Raw::default(), |it| Raw::quoted(&text[it]));
            let column = column::read(rule, Binary::AsItIs, (0..rows.len()).map(raw));
            ambiguous.extend(column.ambiguous_times(field));
            for (row, flaw) in column.flaws {
                flawed
                    .entry(row)
                    .or_insert_with(|| format!("`{}`: `{}` {flaw}", rule.name, shown(raw(row).text)));
            }
            column.array
        };
        let columns = self.rules.iter().enumerate().map(read).collect();
        AmbiguousTime::renumber(&mut ambiguous, &flawed.keys().copied().collect::<Vec<_>>());
        let schema = arrow_schema(&self.rules.iter().map(|(rule, _)| rule.field()).collect::<Vec<_>>());
        let mut table = RecordBatch::try_new(schema, columns).expect("rules give schema and columns");

        let stays: Vec<bool> = (0..rows.len()).map(|row| !flawed.contains_key(&row)).collect();
        let reject = |(earlier, (row, reason)): (usize, (usize, String))| Reject {
            rows_before: row - earlier,
            origin: self.origin(&rows[row]),
            reason,
        };
        let rejects: Vec<Reject> = flawed.into_iter().enumerate().map(reject).collect();
        if !rejects.is_empty() {
            rows = rows.into_iter().zip(&stays).filter_map(|(row, stays)| stays.then_some(row)).collect();
            table = arrow_select::filter::filter_record_batch(&table, &BooleanArray::from(stays))
                .expect("there is a flag for each row");
        }
        let locate = move |wanted: &[usize]| wanted.iter().map(|row| self.origin(&rows[*row])).collect();
        Decoded { rows: table, rejects, locate: Box::new(locate), ambiguous }
    }

    fn origin(&self, row: &Row) -> Origin {
        let mut text = row.iter().map(Cell::shown).collect::<Vec<_>>().join(",");
        text.truncate(text.floor_char_boundary(REJECT_TEXT_BYTES));
        Origin { place: self.place.clone(), line: None, text }
    }
}

/// The cells that hold a row's time, and how to parse them.
#[derive(Clone)]
pub struct TimeCells {
    pub cells: Vec<usize>,
    pub reader: TimeReader,
}

impl TimeCells {
    /// Returns the order that asks for a range of time. A store cannot order by a time that has several columns.
    pub fn range(&self, binding: &ColumnBinding, since: Option<i64>, until: Option<i64>) -> ReadOrder {
        let [cell] = self.cells[..] else { return ReadOrder::Any };
        ReadOrder::Time(TimeRange {
            column: binding.columns[cell],
            reader: self.reader.clone(),
            since,
            until,
        })
    }

    pub fn of(&self, row: &Row) -> Option<i64> {
        if let (1, Cell::Time(time)) = (self.cells.len(), row.get(self.cells[0])?) {
            return Some(*time);
        }
        let mut text = Vec::new();
        print(row, &self.cells, &mut text).then(|| self.reader.read(trim(&text)).ok())?
    }
}

/// Appends these cells with a space between them. Returns false if any of them is null.
fn print(row: &Row, cells: &[usize], text: &mut Vec<u8>) -> bool {
    cells.iter().enumerate().all(|(number, cell)| {
        text.extend((number > 0).then_some(b' '));
        row[*cell].print(text)
    })
}
