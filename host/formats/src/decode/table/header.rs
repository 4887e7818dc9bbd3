//! Tells a title, a header and data apart, from a table's first records.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use contextor_model::Kind;
use contextor_model::wording::plain_name;

use super::{Dialect, TOO_MANY_CELLS};
use crate::decode::grid::Grid;
use crate::decode::lines::{count_lines, lines};
use crate::field::inference::is_value;
use crate::field::number::Decimal;
use crate::field::{Rule, Selector, means_nothing, trim};

const RECORDS_SAMPLED: usize = 200;
const MIN_TIMESTAMP_LENGTH: usize = 10;

#[derive(Clone, Debug, Default)]
pub struct TableSettings {
    pub header: Option<bool>,
    pub skip: Option<usize>,
    pub decimal: Option<Decimal>,
}

struct Record {
    span: Range<usize>,
    cells: Vec<String>,
    /// Which cells are numbers, times or truth values.
    values: Vec<bool>,
    filled: usize,
    after_gap: bool,
}

impl Record {
    fn is_all_names(&self) -> bool {
        !self.values.contains(&true)
    }
}

/// The first records that are not empty, as one dialect sees them.
pub struct Sample<'a> {
    pub(super) dialect: Arc<dyn Dialect>,
    text: &'a [u8],
    start: usize,
    /// The settings say where the table begins.
    start_is_given: bool,
    records: Vec<Record>,
    unreadable: usize,
    too_wide: bool,
    width: usize,
}

/// What lies above the data.
#[derive(Clone, Default)]
pub(super) struct Preamble {
    pub header: Option<Vec<String>>,
    pub title_lines: u64,
    pub has_units: bool,
    /// The title has a line of the same shape as the records.
    pub title_looks_like_data: bool,
    pub first_record: usize,
}

impl<'a> Sample<'a> {
    pub fn new(text: &'a [u8], dialect: Arc<dyn Dialect>, skip: Option<usize>) -> Self {
        let start = lines(text, 0..text.len()).nth(skip.unwrap_or(0)).map_or(text.len(), |line| line.start);
        let (mut records, mut unreadable, mut too_wide) = (Vec::new(), 0, false);
        let (mut grid, mut at, mut after_gap) = (Grid::new(text, 1), start, false);
        while at < text.len() && records.len() + unreadable < RECORDS_SAMPLED {
            grid.cells.clear();
            let (next, flaw) = dialect.record(at..text.len(), &mut grid);
            let span = std::mem::replace(&mut at, next)..next;
            let texts = || grid.cells.iter().map(|cell| trim(grid.raw(*cell).text));
            let filled = texts().filter(|text| !text.is_empty()).count();
            if flaw.is_some() {
                too_wide |= records.is_empty() && flaw == Some(TOO_MANY_CELLS);
                unreadable += 1;
            } else if filled > 0 {
                let cells = texts().map(|text| String::from_utf8_lossy(text).into()).collect();
                records.push(Record {
                    span,
                    cells,
                    values: texts().map(is_value).collect(),
                    filled,
                    after_gap,
                });
            }
            after_gap = filled == 0;
        }
        let width = commonest(records.iter().map(|record| record.cells.len()));
        // `# time value` names two columns.
        for record in
            records.iter_mut().filter(|record| record.cells.len() == width + 1 && record.cells[0] == "#")
        {
            record.cells.remove(0);
            record.values.remove(0);
            record.filled -= 1;
        }
        Sample { dialect, text, start, start_is_given: skip.is_some(), records, unreadable, too_wide, width }
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn is_too_wide(&self) -> bool {
        self.too_wide
    }

    /// Scores how much the sample looks like a table: records of one width, cells that are values, and a header that
    /// has the declared names.
    pub fn score(&self, declared: &[Rule]) -> f64 {
        let header = self.header(None, declared);
        let share = |range: usize, whole: usize| range as f64 / whole.max(1) as f64;
        let body = &self.records[header.map_or(0, |at| at + 1)..];
        let regular = || body.iter().filter(|record| record.cells.len() == self.width);
        let values = regular().flat_map(|record| &record.values).filter(|is_value| **is_value).count();
        let fitting = self.records.iter().filter(|record| self.fits(record)).count();
        let heading = header.map(|at| &self.records[at]);
        let wanted = wanted_names(declared);
        share(fitting, self.records.len() + self.unreadable)
            + share(values, regular().map(|record| record.filled).sum())
            + heading.map_or(0.0, |record| if self.fits(record) { 0.5 } else { 0.0 })
            + heading.map_or(0.0, |record| 2.0 * share(count_among(&wanted, record), wanted.len()))
    }

    pub(super) fn preamble(&self, has_header: Option<bool>, declared: &[Rule]) -> Preamble {
        let Some(at) = self.header(has_header, declared) else {
            let start = self.title_without_header().last().map_or(self.start, |record| record.span.end);
            return Preamble {
                title_lines: count_lines(&self.text[..start]),
                first_record: start,
                ..Preamble::default()
            };
        };
        let header = &self.records[at];
        let units = if has_header.is_none() { self.unit_lines(at, declared) } else { 0 };
        let is_like_data =
            |record: &Record| self.records.get(at + 1).is_some_and(|data| data.values == record.values);
        // `boiler,offline` above a supposed header `pump,offline`.
        let shares_a_value = |record: &Record| {
            self.fits(record)
                && record.cells.iter().zip(&header.cells).any(|(own, name)| own == name && !own.is_empty())
        };
        Preamble {
            header: Some(header.cells.clone()),
            title_lines: count_lines(&self.text[..header.span.start]),
            has_units: units > 0,
            title_looks_like_data: self.records[..at].iter().any(|it| is_like_data(it) || shares_a_value(it)),
            first_record: self.records[at + units].span.end,
        }
    }

    /// Returns the title of a table without a header. A line that could be a damaged record is not a title, unless an
    /// empty line sets it apart.
    fn title_without_header(&self) -> &[Record] {
        let is_words = |record: &&Record| !self.start_is_given && record.is_all_names();
        let misfits = self.records.iter().take_while(|it| is_words(it) && !self.fits(it)).count();
        let padded =
            self.records.iter().take_while(|it| is_words(it) && (it.filled == 1 || !self.fits(it))).count();
        let is_set_apart = self.width > 1 && self.records.get(padded).is_some_and(|next| next.after_gap);
        &self.records[..if is_set_apart { padded } else { misfits }]
    }

    /// Counts the lines of units, such as `,°C,%`, that loggers put under the header. Such a line has words, but only
    /// above columns of values.
    fn unit_lines(&self, header: usize, declared: &[Rule]) -> usize {
        const MIN_RECORDS_BELOW: usize = 3;
        let rest = &self.records[header + 1..];
        let count =
            rest.iter().take(2).take_while(|it| it.is_all_names() && it.cells.len() == self.width).count();
        let texts: Vec<Rule> =
            declared.iter().filter(|rule| matches!(rule.kind, Kind::Text | Kind::Bytes)).cloned().collect();
        let texts = wanted_names(&texts);
        let is_unit = |(column, cell): (usize, &String)| {
            let is_text = || {
                self.records[header].cells.get(column).is_some_and(|name| texts.contains(&plain_name(name)))
            };
            cell.is_empty() || (!is_text() && self.holds_values(column, &rest[count..]))
        };
        let are_units = |record: &&Record| {
            self.width > 1
                && record.cells.iter().any(|cell| is_plainly_a_unit(cell))
                && record.cells.iter().enumerate().all(is_unit)
        };
        if rest.len() < count + MIN_RECORDS_BELOW {
            0
        } else {
            rest[..count].iter().take_while(are_units).count()
        }
    }

    fn header(&self, has_header: Option<bool>, declared: &[Rule]) -> Option<usize> {
        if has_header == Some(false) || self.records.is_empty() {
            return None;
        }
        let top = if self.start_is_given {
            0
        } else {
            self.named_header(declared).unwrap_or_else(|| self.table_start())
        };
        let record = &self.records[top];
        let has_names = record.is_all_names() || (!record.values[0] && self.heads_values(top));
        if count_among(&wanted_names(declared), record) > 0 || (has_names && !self.is_failed_reading(top)) {
            return Some(top);
        }
        // Names are a header even if their number does not match the rows. The rows are then rejected, which the user
        // sees.
        let above = self.records[..top].iter().rposition(|it| it.is_all_names() && it.filled > 1);
        above.or(has_header.map(|_| top))
    }

    /// Whether a line such as `s1,ERR` above `s1,21.5` is a record and not a header: its id comes again, or a later
    /// record has a timestamp of the same length.
    fn is_failed_reading(&self, at: usize) -> bool {
        let record = &self.records[at];
        let is_alike = |other: &Record| {
            let mut pairs = record.cells.iter().zip(&other.cells).zip(&record.values);
            pairs.any(|((own, theirs), is_value)| match is_value {
                true => own.len() >= MIN_TIMESTAMP_LENGTH && own.len() == theirs.len(),
                false => own == theirs && !own.is_empty(),
            })
        };
        self.heads_values(at)
            && self.records[at + 1..].iter().any(|other| !other.is_all_names() && is_alike(other))
    }

    /// Returns the first record that has the most of the names that the fields ask for.
    fn named_header(&self, declared: &[Rule]) -> Option<usize> {
        let wanted = wanted_names(declared);
        let rank = |at: &usize| (count_among(&wanted, &self.records[*at]), self.fits(&self.records[*at]));
        let best = (0..self.records.len()).rev().max_by_key(rank)?;
        (rank(&best).0 * 2 > wanted.len()).then_some(best)
    }

    /// Returns the first record that is not a title. Spreadsheets pad titles to the table's width with empty cells.
    fn table_start(&self) -> usize {
        let usual = commonest(self.records.iter().filter(|it| self.fits(it)).map(|record| record.filled));
        let is_full = |record: &Record| {
            self.fits(record) && record.filled >= usual.min(2) && record.filled * 2 >= usual
        };
        let first = self.records.iter().position(is_full).unwrap_or(0);
        let later = |at: &usize| {
            let (record, above) = (&self.records[*at], &self.records[first..*at]);
            // An unnamed first column, which is how pandas writes its index, is not padding.
            let is_padded = |it: &Record| it.filled + usize::from(it.cells[0].is_empty()) < record.filled;
            let set_apart = record.after_gap || above.iter().all(|it| is_padded(it) || !self.fits(it));
            is_full(record) && record.is_all_names() && set_apart && self.heads_values(*at)
        };
        // Only a few lines, such as `Station,North`, can be a title that looks like the table.
        (first + 1..self.records.len().min(first + 12)).find(later).unwrap_or(first)
    }

    /// Whether this record has a name above a column of values.
    fn heads_values(&self, at: usize) -> bool {
        let record = &self.records[at];
        let is_name =
            |column: usize| !record.values[column] && !means_nothing(record.cells[column].as_bytes());
        (0..record.cells.len())
            .any(|column| is_name(column) && self.holds_values(column, &self.records[at + 1..]))
    }

    fn holds_values(&self, column: usize, records: &[Record]) -> bool {
        let regular = records.iter().filter(|record| record.cells.len() == self.width && column < self.width);
        let mut present = regular.filter(|record| !means_nothing(record.cells[column].as_bytes())).peekable();
        present.peek().is_some() && present.all(|record| record.values[column])
    }

    /// Whether the record has the table's width, give or take a delimiter at the end of the lines.
    fn fits(&self, record: &Record) -> bool {
        let ends_empty = |record: &Record| record.cells.last().is_some_and(String::is_empty);
        let mut regular = self.records.iter().filter(|it| it.cells.len() == self.width);
        match record.cells.len() {
            width if width == self.width + 1 => ends_empty(record),
            width if width + 1 == self.width => regular.all(ends_empty),
            width => width == self.width,
        }
    }
}

/// Whether a word is certainly a unit. Other words, such as `ERR` or `offline`, may be failed readings, which must not
/// vanish uncounted.
fn is_plainly_a_unit(cell: &str) -> bool {
    const UNITS: &str = "s ms sec min utc ts rn v mv volts ma w kw kwh c degc celsius degf pa hpa kpa mbar bar ppm \
                         ppb m mm cm km kg hz rpm lx lux db dbm percent avg mean max smp";
    let has_sign = cell == "-"
        || cell.starts_with(['[', '(', '°', '%', 'µ'])
        || cell.contains('/') && !cell.starts_with('#');
    has_sign && (cell == "-" || !means_nothing(cell.as_bytes()))
        || UNITS.split(' ').any(|unit| unit == plain_name(cell))
}

fn wanted_names(declared: &[Rule]) -> Vec<String> {
    let name = |selector| if let Selector::Name(name) = selector { Some(plain_name(&name)) } else { None };
    declared.iter().flat_map(Rule::selectors).filter_map(name).collect()
}

fn count_among(wanted: &[String], record: &Record) -> usize {
    if wanted.is_empty() {
        return 0;
    }
    let names: HashSet<String> = record.cells.iter().map(|cell| plain_name(cell)).collect();
    wanted.iter().filter(|name| !name.is_empty() && names.contains(*name)).count()
}

/// Returns the most common number. Of two that are equally common, it returns the larger.
fn commonest(numbers: impl Iterator<Item = usize>) -> usize {
    let mut counts = BTreeMap::new();
    numbers.for_each(|number| *counts.entry(number).or_insert(0) += 1);
    counts.into_iter().max_by_key(|(_, count)| *count).map_or(0, |(number, _)| number)
}
