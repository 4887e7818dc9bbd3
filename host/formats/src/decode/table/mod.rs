//! What CSV and split text share: records of cells in order, perhaps under a header.

mod header;
mod names;

use std::ops::Range;
use std::sync::Arc;

use contextor_model::Problem;
use contextor_model::wording::{counted, grouped};

use self::header::Preamble;
pub use self::header::{Sample, TableSettings};
pub use self::names::ColumnNames;
use super::grid::Grid;
use super::layout::{Binding, Framer, InputColumn, Layout, LineFramer, Splitter};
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

    fn suggests_decimal_comma(&self) -> bool {
        false
    }
}

#[derive(Clone)]
pub struct Table {
    dialect: Arc<dyn Dialect>,
    names: ColumnNames,
    preamble: Preamble,
    decimal: Option<Decimal>,
}

impl Table {
    pub fn detect(sample: Sample, settings: &TableSettings, declared: &[Rule]) -> Result<Self, Problem> {
        if sample.is_too_wide() {
            return Err(Problem::error(format!("there are more than {} columns", grouped(COLUMNS as u64)))
                .cure("Check the delimiter, or split the file."));
        }
        let preamble = sample.preamble(settings.header, declared);
        Ok(Table {
            names: preamble
                .header
                .clone()
                .map_or_else(|| ColumnNames::none(sample.width()), ColumnNames::from_header),
            dialect: sample.dialect,
            preamble,
            decimal: settings.decimal,
        })
    }

    /// Messages have no header, and no width that could be known ahead.
    pub fn of_messages(dialect: Arc<dyn Dialect>, settings: &TableSettings) -> Result<Self, Problem> {
        if settings.header == Some(true) {
            return Err(Problem::error("messages have no header").cure("List `fields` in the cells' order."));
        }
        Ok(Table {
            dialect,
            names: ColumnNames::none(0),
            preamble: Preamble::default(),
            decimal: settings.decimal,
        })
    }
}

impl Layout for Table {
    fn describe(&self) -> String {
        let header = match (self.names.has_header, self.preamble.has_units) {
            (true, true) => "a header with units",
            (true, false) => "a header",
            (false, _) => "no header",
        };
        let title = match self.preamble.title_lines {
            0 => String::new(),
            lines => format!(", {} skipped", counted(lines, "line")),
        };
        format!("{}{title}, {header}", self.dialect.describe())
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
        self.preamble.first_record
    }

    fn framer(&self) -> Box<dyn Framer> {
        self.dialect.framer()
    }

    fn columns(&self, _: &[u8]) -> Vec<InputColumn> {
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
        self.dialect.suggests_decimal_comma()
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

    fn split(&self, range: Range<usize>, grid: &mut Grid) {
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
