//! Campbell Scientific's TOA5: a line about the logger, then a line each of names, units and processing, then CSV.

use std::sync::Arc;

use contextor_model::Problem;

use crate::csv::Delimited;
use crate::decode::grid::Grid;
use crate::decode::layout::{Framer, Head, Layout, StreamFormat};
use crate::decode::lines::{count_lines, lines};
use crate::decode::table::{ColumnNames, Dialect, Preamble, Table};
use crate::descriptor::{Format, FormatDecoder, FormatSettings, Support};
use crate::field::inference::is_value;
use crate::field::number::Decimal;
use crate::field::{Flaw, Rule, trim};

pub const FORMAT: Format = Format {
    name: "toa5",
    title: "TOA5",
    source: Some(Support {
        settings: FormatSettings::NONE,
        extensions: &[],
        build: |_| Ok(FormatDecoder::stream(Toa5)),
    }),
    sink: None,
};

/// Each first word, with the number of lines in its header. TOACI1 is the older form, with no units.
const SIGNATURES: [(&[u8], usize); 2] = [(b"TOA5", 4), (b"TOACI1", 2)];

/// Returns the dialect and the number of header lines. A spreadsheet that saves the file again drops the quotes, and may
/// change the delimiter.
fn signature(text: &[u8]) -> Option<(Delimited, usize)> {
    let text = &text[text.iter().take(4).take_while(|byte| b"\" ".contains(byte)).count()..];
    let (rest, lines) =
        SIGNATURES.iter().find_map(|(word, lines)| Some((text.strip_prefix(*word)?, *lines)))?;
    let mark =
        rest.iter().take(4).find(|byte| !b"\" ".contains(byte)).filter(|mark| b",;\t".contains(mark))?;
    Some((Delimited(*mark), lines))
}

/// Returns where the header begins. Someone may have put a few lines of their own above it.
fn start(text: &[u8]) -> Option<usize> {
    lines(text, 0..text.len()).take(10).map(|line| line.start).find(|at| signature(&text[*at..]).is_some())
}

/// Returns the header with which these whole records begin.
fn header(text: &[u8]) -> Result<Preamble, String> {
    let (dialect, count) = signature(text).ok_or("it does not begin with that word")?;
    let (mut grid, mut end, mut lines) = (Grid::new(text, 1), 0, Vec::<Vec<String>>::new());
    while lines.len() < count {
        let (next, flaw) = dialect.record(end..text.len(), &mut grid);
        if let Some(flaw) = flaw.or((end == text.len()).then_some("the file ends before it")) {
            return Err(format!("line {} is part of the header, and {flaw}", lines.len() + 1));
        }
        let cells = std::mem::take(&mut grid.cells).into_iter();
        lines.push(cells.map(|cell| String::from_utf8_lossy(trim(grid.raw(cell).text)).into()).collect());
        end = next;
    }
    if lines[2..].iter().any(|cells| is_value(cells[0].as_bytes())) {
        return Err("it lacks the line of units or the line of processing".into());
    }
    Ok(Preamble { lines, end, ..Preamble::default() })
}

/// Returns the length of the header with which the text begins, or None if the header's lines are not all there yet.
fn header_length(text: &[u8], (dialect, lines): (Delimited, usize)) -> Option<usize> {
    // A cell may hold a line end.
    let (whole, mut grid) = (dialect.framer().cut(text), Grid::new(text, 1));
    (0..lines).try_fold(0, |at, _| (at < whole).then(|| dialect.record(at..whole, &mut grid).0))
}

struct Toa5;

impl StreamFormat for Toa5 {
    fn detect(&self, head: Head, _: &[Rule]) -> Result<Box<dyn Layout>, Problem> {
        let (title, text) = head.whole_lines().split_at(start(head.whole_lines()).unwrap_or(0));
        let mut preamble = header(text)
            .map_err(|why| Problem::error(format!("it is not TOA5: {why}")).cure("Use `format: csv`."))?;
        let dialect = signature(text).map_or(Delimited(b','), |(dialect, _)| dialect);
        // Neither a logger nor a spreadsheet that saves its file writes thousands separators.
        let is_fraction = |it: &[u8]| matches!(it, [b'0'..=b'9', b',', b'0'..=b'9']);
        let has_commas = dialect.0 != b',' && text[preamble.end..].windows(3).any(is_fraction);
        let decimal = (dialect.0 == b',').then_some(Decimal::Point).or(has_commas.then_some(Decimal::Comma));
        (preamble.title_lines, preamble.end) = (count_lines(title), title.len() + preamble.end);
        let framer = JoinedFiles { dialect, names: preamble.lines[1].clone() };
        let mut table =
            Table::new(Arc::new(dialect), ColumnNames::from_header(framer.names.clone()), preamble);
        (table.title, table.decimal) = (Some(FORMAT.title), decimal);
        table.framer = Some(Arc::new(move || Box::new(framer.clone())));
        Ok(Box::new(table))
    }

    fn of_messages(&self) -> Result<Box<dyn Layout>, Problem> {
        Err(Problem::error("TOA5 is only for files")
            .cure("Use `csv`, and list `fields` in the cells' order."))
    }

    fn has_header(&self, head: Head) -> bool {
        let text = &head.text[start(head.text).unwrap_or(0)..];
        signature(text).is_none_or(|signature| header_length(text, signature).is_some())
    }

    fn recognizes(&self, text: &[u8]) -> bool {
        start(text).is_some()
    }
}

/// Drops the further headers of files that were joined, if those name the same columns.
#[derive(Clone)]
struct JoinedFiles {
    dialect: Delimited,
    names: Vec<String>,
}

impl Framer for JoinedFiles {
    fn cut(&mut self, pending: &[u8]) -> usize {
        let starts = memchr::memmem::find_iter(pending, b"TOA")
            .map(|at| at - usize::from(pending[..at].ends_with(b"\"")));
        let mut headers = starts
            .filter(|at| matches!(pending[..*at], [] | [.., b'\n']) && signature(&pending[*at..]).is_some());
        let next = headers.find(|at| self.dialect.cut(&pending[..*at]) == *at);
        next.unwrap_or_else(|| self.dialect.cut(pending))
    }

    fn skip(&mut self, pending: &[u8]) -> Result<usize, Flaw> {
        let Some(length) = signature(pending).and_then(|it| header_length(pending, it)) else { return Ok(0) };
        let is_same = header(&pending[..length]).is_ok_and(|header| header.lines[1] == self.names);
        is_same.then_some(length).ok_or("a second header names other columns; split the file there")
    }

    fn last_cut(&mut self, pending: &[u8]) -> (usize, Option<Flaw>) {
        (Some(self.cut(pending)).filter(|cut| *cut > 0).unwrap_or(pending.len()), None)
    }
}
