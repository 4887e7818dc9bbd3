//! Tells a title, a header and data apart, from a table's first records.

use std::collections::HashSet;
use std::iter::zip;
use std::ops::Range;
use std::sync::Arc;

use contextor_model::wording::plain_name;

use super::{Dialect, Preamble, TOO_MANY_CELLS, TableSettings};
use crate::decode::grid::Grid;
use crate::decode::lines::{count_lines, lines};
use crate::field::inference::is_value;
use crate::field::{Rule, Selector, is_failure, means_nothing, trim};

const RECORDS_SAMPLED: usize = 200;
const MAX_HEADER_LINES: usize = 12;
const MIN_TIMESTAMP_LENGTH: usize = 10;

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

    /// Whether the record ends in years that rise evenly, as `id,2023,2024` does.
    fn ends_in_years(&self) -> bool {
        let years: Vec<u16> = self.cells.iter().rev().map_while(|cell| cell.parse().ok()).collect();
        let step = years.get(2).map_or(1, |_| years[0].wrapping_sub(years[1]).clamp(1, 10));
        matches!(years[..], [1900..2100, _, ..])
            && years.windows(2).all(|it| it[0].wrapping_sub(it[1]) == step)
    }

    /// A long title must not outweigh a short table.
    fn weight(&self) -> usize {
        let of_words = if self.cells[0].starts_with('#') { 1 } else { 10 };
        if self.is_all_names() { of_words } else { 30 }
    }
}

/// The first records that are not empty, as one dialect sees them.
pub struct Sample<'a> {
    pub(super) dialect: Arc<dyn Dialect>,
    pub(super) settings: &'a TableSettings,
    pub(super) text: &'a [u8],
    /// The plain names of the columns that the fields ask for.
    wanted: Vec<String>,
    start: usize,
    records: Vec<Record>,
    unreadable: usize,
    pub is_too_wide: bool,
    /// The most common number of cells.
    pub width: usize,
}

impl<'a> Sample<'a> {
    pub fn new(
        text: &'a [u8],
        dialect: Arc<dyn Dialect>,
        settings: &'a TableSettings,
        declared: &[Rule],
    ) -> Self {
        let skip = settings.skip.unwrap_or(text.starts_with(b"sep=").into());
        let start = lines(text, 0..text.len()).nth(skip).map_or(text.len(), |line| line.start);
        let (mut records, mut unreadable, mut is_too_wide) = (Vec::new(), 0, false);
        let (mut grid, mut at, mut after_gap) = (Grid::new(text, 1), start, false);
        while at < text.len() && records.len() + unreadable < RECORDS_SAMPLED {
            grid.cells.clear();
            let (next, flaw) = dialect.record(at..text.len(), &mut grid);
            let span = std::mem::replace(&mut at, next)..next;
            let texts = || grid.cells.iter().map(|cell| trim(grid.raw(*cell).text));
            let filled = texts().filter(|text| !text.is_empty()).count();
            if flaw.is_some() {
                is_too_wide |= records.is_empty() && flaw == Some(TOO_MANY_CELLS);
                unreadable += 1;
            } else if filled > 0 {
                let cells = texts().map(|text| String::from_utf8_lossy(text).into()).collect();
                let values = texts().map(is_value).collect();
                records.push(Record { span, cells, values, filled, after_gap });
            }
            after_gap = filled == 0;
        }
        let width = commonest(records.iter().flat_map(|it| vec![it.cells.len(); it.weight()]).collect());
        // `# time value` names two columns.
        for record in records.iter_mut().filter(|it| it.cells.len() == width + 1 && it.cells[0] == "#") {
            (_, _, record.filled) = (record.cells.remove(0), record.values.remove(0), record.filled - 1);
        }
        let name = |from| if let Selector::Name(name) = from { Some(plain_name(&name)) } else { None };
        let wanted = declared.iter().flat_map(Rule::selectors).filter_map(name).collect();
        Sample { dialect, settings, text, wanted, start, records, unreadable, is_too_wide, width }
    }

    /// Scores how much the sample looks like a table: records of one width, cells that are values, and a header that
    /// has the declared names.
    pub fn score(&self) -> f64 {
        let share = |part: usize, whole: usize| part as f64 / whole.max(1) as f64;
        let header = self.header(None);
        let regular = || self.regular(header.map_or(0, |at| at + 1));
        let values = regular().flat_map(|record| &record.values).filter(|is_value| **is_value).count();
        let fitting = self.records.iter().filter(|it| self.fits(it)).map(Record::weight).sum();
        let of_header = |it: &Record| {
            f64::from(self.fits(it)) / 2.0 + 2.0 * share(self.count_wanted(it), self.wanted.len())
        };
        share(fitting, self.records.iter().map(Record::weight).sum::<usize>() + 10 * self.unreadable)
            + share(values, regular().map(|record| record.filled).sum())
            + header.map_or(0.0, |at| of_header(&self.records[at]))
    }

    pub(super) fn preamble(&self) -> Preamble {
        let lines_before = |offset: usize| count_lines(&self.text[..offset]);
        let Some(top) = self.header(self.settings.header) else {
            let end = self.title_without_header().last().map_or(self.start, |record| record.span.end);
            return Preamble { title_lines: lines_before(end), end, ..Preamble::default() };
        };
        let (first, last) = (&self.records[top], self.last_header_line(top));
        let (title, next) = (&self.records[..top], self.records.get(top + 1).filter(|_| top == last));
        // `boiler,offline` above a supposed header `pump,offline`.
        let repeats = |it: &Record| zip(&it.cells, &first.cells).any(|(a, b)| a == b && !a.is_empty());
        let is_like_data = |it: &Record| next.is_some_and(|next| next.values == it.values);
        let above = title.last().filter(|it| it.cells.len() == first.cells.len() && !first.after_gap);
        Preamble {
            lines: self.records[top..=last].iter().map(|line| line.cells.clone()).collect(),
            above: above.map(|line| line.cells.clone()),
            omitted: self.omitted_columns(first.cells.len(), last + 1),
            title_lines: lines_before(first.span.start),
            title_looks_like_data: title.iter().any(|it| is_like_data(it) || self.fits(it) && repeats(it)),
            end: self.records[last].span.end,
        }
    }

    /// Returns the title of a table without a header. A line that could be a damaged record is not a title, unless an
    /// empty line sets it apart.
    fn title_without_header(&self) -> &[Record] {
        let words = || self.records.iter().take_while(|it| self.settings.skip.is_none() && it.is_all_names());
        let misfits = words().take_while(|it| !self.fits(it)).count();
        let padded = words().take_while(|it| it.filled == 1 || !self.fits(it)).count();
        let is_set_apart = self.width > 1 && self.records.get(padded).is_some_and(|next| next.after_gap);
        &self.records[..if is_set_apart { padded } else { misfits }]
    }

    fn header(&self, has_header: Option<bool>) -> Option<usize> {
        self.records.first().filter(|_| has_header != Some(false))?;
        let rank = |at: &usize| (self.count_wanted(&self.records[*at]), self.fits(&self.records[*at]));
        let named =
            (0..self.records.len()).rev().max_by_key(rank).filter(|at| rank(at).0 * 2 > self.wanted.len());
        let top = self.settings.skip.map_or_else(|| named.unwrap_or_else(|| self.table_start()), |_| 0);
        let (record, next) = (&self.records[top], self.records.get(top + 1));
        let has_years = record.ends_in_years()
            && next.is_some_and(|it| !it.ends_in_years() && it.cells[0] != record.cells[0]);
        let has_names = record.is_all_names() || !record.values[0] && (has_years || self.heads_values(top));
        if rank(&top).0 > 0 || (has_names && !self.is_failed_reading(top)) {
            return Some(top);
        }
        // Names are a header even if their number does not match the rows.
        let above = self.records[..top].iter().rposition(|it| it.is_all_names() && it.filled > 1);
        above.or(has_header.map(|_| top))
    }

    /// Returns the last line of a header that begins at `top`. A line of serial numbers can lie in between, if it leaves
    /// the first column empty.
    fn last_header_line(&self, top: usize) -> usize {
        let most = if self.width > 1 && self.settings.header.is_none() { MAX_HEADER_LINES } else { 0 };
        let below = (top + 1..self.records.len()).take(most).map(|at| (at, self.is_header_line(at)));
        let below = below.take_while(|(at, is_one)| {
            *is_one || self.records[*at].is_all_names() || self.records[*at].cells[0].is_empty()
        });
        below.filter(|(_, is_one)| *is_one).last().map_or(top, |(at, _)| at)
    }

    /// Whether a line has units or other words above columns of values, and nothing that a record would have above a
    /// column of text. Lines such as `ERR,ERR` or `10:00,M,M` are records, which must not vanish uncounted.
    fn is_header_line(&self, at: usize) -> bool {
        let cells =
            zip(0.., &self.records[at].cells).filter(|(_, cell)| !["", "-", "--"].contains(&&***cell));
        let (words, others): (Vec<_>, Vec<_>) =
            cells.partition(|(column, _)| self.holds_values(*column, at + 1));
        let is_reading = |word: &str| is_failure(word.as_bytes()) || means_nothing(word.as_bytes());
        let units = words.iter().filter(|(_, word)| is_unit(word) && !is_reading(word)).count();
        let distinct = words.iter().map(|(_, word)| word).collect::<HashSet<_>>().len();
        let are_words = self.records[at].is_all_names() && !words.iter().any(|(_, word)| is_reading(word));
        others.iter().all(|(_, cell)| is_unit(cell))
            && (units * 2 > words.len().max(2) || are_words && (units > 0 || distinct > 1))
            || units > 3 && units * 2 > words.len() && distinct > 2
    }

    /// Counts the last columns of a header that records may leave out, as they do an empty comment. A few short records
    /// under a column of values are more likely cut off. Spaces also stand inside names, so their count proves nothing.
    fn omitted_columns(&self, named: usize, from: usize) -> usize {
        let count = |width: usize| self.records[from..].iter().filter(|it| it.cells.len() == width).count();
        let is_all_given = self.settings.header.is_some() && self.settings.skip.is_some();
        let needed = if self.holds_values(named - 1, from) { count(named) } else { 1 };
        match named.checked_sub(self.width) {
            _ if is_all_given || matches!(self.dialect.delimiter(), None | Some(b' ')) => 0,
            Some(0) => usize::from(count(named - 1) > needed),
            more => more.filter(|more| *more == 1 || count(named) > 0 && *more < self.width).unwrap_or(0),
        }
    }

    /// Whether a line such as `s1,ERR` above `s1,21.5` is a record and not a header: its id comes again, or a later
    /// record has a timestamp of the same length.
    fn is_failed_reading(&self, at: usize) -> bool {
        let is_alike = |((own, theirs), is_value): ((&String, &String), &bool)| match is_value {
            true => own.len() >= MIN_TIMESTAMP_LENGTH && own.len() == theirs.len(),
            false => own == theirs && !own.is_empty(),
        };
        let (line, mut later) =
            (&self.records[at], self.records[at + 1..].iter().filter(|it| !it.is_all_names()));
        self.heads_values(at) && later.any(|it| zip(&line.cells, &it.cells).zip(&line.values).any(is_alike))
    }

    /// Returns the first record that is not a title. Spreadsheets pad titles to the table's width with empty cells.
    fn table_start(&self) -> usize {
        let usual = commonest(self.records.iter().filter(|it| self.fits(it)).map(|it| it.filled).collect());
        let is_full = |it: &Record| self.fits(it) && it.filled >= usual.min(2) && it.filled * 2 >= usual;
        let first = self.records.iter().position(is_full).unwrap_or(0);
        let later = |at: &usize| {
            let (record, above) = (&self.records[*at], &self.records[first..*at]);
            // An unnamed first column, which is how pandas writes its index, is not padding.
            let is_padded = |it: &Record| it.filled + usize::from(it.cells[0].is_empty()) < record.filled;
            let set_apart = record.after_gap || above.iter().all(|it| is_padded(it) || !self.fits(it));
            is_full(record) && record.is_all_names() && set_apart && self.heads_values(*at)
        };
        // Only a few lines, such as `Station,North`, can be a title that looks like the table.
        (first + 1..self.records.len().min(first + MAX_HEADER_LINES)).find(later).unwrap_or(first)
    }

    /// Whether this record has a name above a column of values.
    fn heads_values(&self, at: usize) -> bool {
        let Record { cells, values, .. } = &self.records[at];
        let is_name = |column: usize| !values[column] && !means_nothing(cells[column].as_bytes());
        (0..cells.len()).any(|column| is_name(column) && self.holds_values(column, at + 1))
    }

    /// Whether most of a column's cells, in the records from `from` on, are values.
    fn holds_values(&self, column: usize, from: usize) -> bool {
        let is_present = |it: &&Record| it.cells.get(column).is_some_and(|it| !means_nothing(it.as_bytes()));
        self.regular(from).filter(is_present).map(|it| if it.values[column] { 1 } else { -1 }).sum::<i32>()
            > 0
    }

    fn regular(&self, from: usize) -> impl Iterator<Item = &Record> {
        self.records[from..].iter().filter(|record| record.cells.len() == self.width)
    }

    /// Whether the record has the table's width, give or take a delimiter at the end of the lines.
    fn fits(&self, record: &Record) -> bool {
        let ends_empty = |record: &Record| record.cells.last().is_some_and(String::is_empty);
        match record.cells.len() {
            width if width == self.width + 1 => ends_empty(record),
            width if width + 1 == self.width => self.regular(0).all(ends_empty),
            width => width == self.width,
        }
    }

    fn count_wanted(&self, record: &Record) -> usize {
        let cells = record.cells.iter().filter(|_| !self.wanted.is_empty());
        let names: HashSet<String> = cells.map(|cell| plain_name(cell)).collect();
        self.wanted.iter().filter(|name| !name.is_empty() && names.contains(*name)).count()
    }
}

/// Whether a word is certainly a unit, or marks its line as a comment.
pub(super) fn is_unit(cell: &str) -> bool {
    const UNITS: &str = "s ms sec min utc local v mv volts ma w kw kwh c degc celsius degf pa hpa kpa mbar bar ppm ppb \
                         m mm cm km kg hz rpm lx lux db dbm percent avg mean max hhmm hhmmss";
    let has_sign = cell.starts_with(['[', '(', '°', '%', 'µ', '#'])
        || cell.contains('/')
        || cell.contains("yy")
        || cell.contains("YY");
    let count = |is_so: fn(&char) -> bool| cell.chars().filter(is_so).count();
    // `M` and `MM` mark missing readings.
    has_sign && count(char::is_ascii_digit) <= count(char::is_ascii_alphabetic)
        || !["M", "MM"].contains(&cell) && UNITS.split(' ').any(|it| it == plain_name(cell))
}

/// Returns the most common number. Of two that are equally common, it returns the larger.
fn commonest(mut numbers: Vec<usize>) -> usize {
    numbers.sort_unstable();
    numbers.chunk_by(|a, b| a == b).max_by_key(|equal| equal.len()).map_or(0, |equal| equal[0])
}
