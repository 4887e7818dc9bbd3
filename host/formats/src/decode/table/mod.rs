//! What CSV, split text, workbooks and TOA5 share: records of cells in order, perhaps under a header.

mod header;
mod names;
mod totals;

use std::ops::Range;
use std::sync::Arc;

use contextor_model::Problem;
use contextor_model::wording::{counted, grouped};
use serde_json::{Map, Value, json};

pub use self::header::Sample;
pub use self::names::ColumnNames;
use self::totals::Totals;
use super::grid::Grid;
use super::layout::{Binding, Framer, InputColumn, Layout, LineFramer, Splitter};
use super::raw::{RawBatch, Segment};
use crate::field::cell::Form;
use crate::field::number::Decimal;
use crate::field::{Flaw, Rule};
use crate::limits::COLUMNS;

pub const TOO_MANY_CELLS: Flaw = "it has more cells than the limit of 20,000";

/// How a record is split into cells.
pub trait Dialect: Send + Sync {
    fn describe(&self) -> String;

    /// Pushes the cells of the first record in `range`. Returns where the next record begins, and a reason if this
    /// record cannot be read.
    fn record(&self, range: Range<usize>, grid: &mut Grid) -> (usize, Option<Flaw>);

    /// The fast path: adds rows while records are simple and as wide as the grid. Returns where it stopped.
    fn plain_rows(&self, range: Range<usize>, _grid: &mut Grid) -> usize {
        range.start
    }

    fn framer(&self) -> Box<dyn Framer> {
        Box::new(LineFramer)
    }

    fn delimiter(&self) -> Option<u8> {
        None
    }
}

#[derive(Clone, Debug, Default)]
pub struct TableSettings {
    pub header: Option<bool>,
    pub skip: Option<usize>,
    pub decimal: Option<Decimal>,
}

/// What lies above the data.
#[derive(Clone, Default)]
pub struct Preamble {
    /// The cells of each line of the header.
    pub lines: Vec<Vec<String>>,
    /// The line above the header, which may name groups of columns.
    pub above: Option<Vec<String>>,
    /// How many of the last columns a record may leave out.
    pub omitted: usize,
    pub title_lines: u64,
    /// The title has a line of the same shape as the records.
    pub title_looks_like_data: bool,
    /// The offset of the first record.
    pub end: usize,
}

#[derive(Clone)]
pub struct Table {
    dialect: Arc<dyn Dialect>,
    names: ColumnNames,
    preamble: Preamble,
    pub decimal: Option<Decimal>,
    /// The format's name in descriptions, if that is not the dialect's. Such a format has none of CSV's settings.
    pub title: Option<&'static str>,
    pub has_typed_numbers: bool,
    /// Makes the framer of a format that has no totals.
    pub framer: Option<Arc<dyn Fn() -> Box<dyn Framer> + Send + Sync>>,
}

impl Table {
    pub fn new(dialect: Arc<dyn Dialect>, names: ColumnNames, preamble: Preamble) -> Self {
        Table { dialect, names, preamble, decimal: None, title: None, has_typed_numbers: false, framer: None }
    }

    pub fn detect(sample: Sample) -> Result<Self, Problem> {
        if sample.is_too_wide {
            return Err(Problem::error(format!("there are more than {} columns", grouped(COLUMNS as u64)))
                .cure("Check the delimiter, or split the file."));
        }
        let preamble = sample.preamble();
        let names = ColumnNames::of(&preamble).unwrap_or_else(|| ColumnNames::none(sample.width));
        Ok(Table { decimal: sample.settings.decimal, ..Table::new(sample.dialect, names, preamble) })
    }

    /// Messages have no header, and no width that could be known ahead.
    pub fn of_messages(dialect: Arc<dyn Dialect>, settings: &TableSettings) -> Result<Self, Problem> {
        if settings.header == Some(true) {
            return Err(Problem::error("messages have no header").cure("List `fields` in the cells' order."));
        }
        Ok(Table {
            decimal: settings.decimal,
            ..Table::new(dialect, ColumnNames::none(0), Preamble::default())
        })
    }
}

impl Layout for Table {
    fn describe(&self) -> String {
        let header = match self.preamble.lines.len() {
            0 => "no header".into(),
            1 => "a header".into(),
            lines => format!("a header of {lines} lines"),
        };
        let title = match self.preamble.title_lines {
            0 => String::new(),
            lines => format!(", {} skipped", counted(lines, "line")),
        };
        format!("{}{title}, {header}", self.title.map_or_else(|| self.dialect.describe(), String::from))
    }

    fn settings(&self) -> Map<String, Value> {
        let Preamble { lines, above, title_lines, omitted, .. } = &self.preamble;
        let delimiter = match self.dialect.delimiter().filter(|_| self.title.is_none()) {
            None | Some(b'\n') => return Map::new(),
            Some(b'\t') => "tab".into(),
            Some(b' ') => "space".into(),
            Some(mark) => String::from(char::from(mark)),
        };
        // `header` would make a header one line with no optional column, and `skip` would hide the line above it.
        let header = (lines.len() < 2 && *omitted == 0).then(|| ("header".into(), json!(!lines.is_empty())));
        let skip = (*title_lines > 0 && above.is_none()).then(|| ("skip".into(), json!(title_lines)));
        [("delimiter".into(), json!(delimiter))].into_iter().chain(skip).chain(header).collect()
    }

    fn warning(&self) -> Option<Problem> {
        let lines = self.preamble.title_lines;
        let message =
            format!("what lies above the header on line {} is skipped, but looks like data", lines + 1);
        let cure =
            format!("In the format, confirm that with `skip: {lines}`, or read it with `header: false`.");
        self.preamble.title_looks_like_data.then(|| Problem::warning(message).cure(cure))
    }

    fn preamble(&self) -> usize {
        self.preamble.end
    }

    fn framer(&self) -> Box<dyn Framer> {
        let totals =
            || Totals { records: self.dialect.framer(), first: Vec::new(), is_off: false, has_begun: false };
        self.framer.as_ref().map_or_else(|| Box::new(totals()) as _, |make| make())
    }

    fn heading(&self, cell: usize) -> Option<&str> {
        self.names.headings.get(cell).map(String::as_str)
    }

    fn columns(&self, _: &RawBatch) -> Vec<InputColumn> {
        self.names.columns()
    }

    fn bind(&self, rules: &[Rule]) -> Result<Binding, Vec<Problem>> {
        let (inputs, widths) = self.names.bind(rules)?;
        let splitter = TableSplitter { dialect: self.dialect.clone(), widths };
        Ok(Binding { splitter: Box::new(splitter), inputs })
    }

    fn max_absent_cells(&self, _: usize) -> usize {
        self.names.optional_columns()
    }

    fn suggests_decimal_comma(&self) -> bool {
        self.dialect.delimiter() == Some(b';')
    }

    fn has_typed_numbers(&self) -> bool {
        self.has_typed_numbers
    }

    fn decimal(&self) -> Option<Decimal> {
        self.decimal
    }
}

/// How many cells a record may have.
pub struct Widths {
    min: usize,
    kept: usize,
    /// A record may have values after the `kept` cells.
    open_ended: bool,
}

struct TableSplitter {
    dialect: Arc<dyn Dialect>,
    widths: Widths,
}

impl Splitter for TableSplitter {
    fn width(&self) -> usize {
        self.widths.kept
    }

    fn split(&self, Segment { span: range, .. }: &Segment, grid: &mut Grid) {
        let mut start = self.dialect.plain_rows(range.clone(), grid);
        while start < range.end {
            match self.dialect.record(start..range.end, grid) {
                (next, Some(flaw)) => grid.fault(std::mem::replace(&mut start, next)..next, flaw),
                (next, None) => self.fit(std::mem::replace(&mut start, next)..next, grid),
            }
            start = self.dialect.plain_rows(start..range.end, grid);
        }
    }
}

impl TableSplitter {
    /// Ends the open row, or rejects it. A record with a cell too few or too many may have all its values in the wrong
    /// columns.
    fn fit(&self, span: Range<usize>, grid: &mut Grid) {
        let cells = grid.open_row();
        let filled = cells.iter().rposition(|cell| !grid.raw(*cell).text.trim_ascii().is_empty());
        let Widths { min, kept, open_ended } = self.widths;
        if filled.is_none() && cells.iter().all(|cell| cell.form() != Form::Quoted) {
            grid.drop_open_row();
        } else if cells.len() < min || (filled >= Some(kept) && !open_ended) {
            let reason = format!("it has {}, not {kept}", counted(cells.len() as u64, "cell"));
            grid.fault(span, reason);
        } else if cells.len() < kept
            && let Err(flaw) = grid.check_room(1)
        {
            grid.fault(span, flaw);
        } else {
            grid.cells.resize((grid.rows() + 1) * kept, Default::default());
            grid.end_row(span);
        }
    }
}
