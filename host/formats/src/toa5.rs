//! Campbell Scientific's TOA5: a line about the logger, then a line each of names, units and processing, then CSV.

use std::sync::Arc;

use contextor_model::Problem;

use crate::csv::Delimited;
use crate::decode::grid::Grid;
use crate::decode::layout::{Head, Layout, StreamFormat};
use crate::decode::table::{ColumnNames, Dialect, Preamble, Table};
use crate::descriptor::{Format, FormatDecoder, FormatSettings, Support};
use crate::field::number::Decimal;
use crate::field::{Rule, trim};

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

const HEADER_LINES: usize = 4;

struct Toa5;

/// A spreadsheet that saves the file again drops the quotes, and may change the delimiter.
fn delimiter(text: &[u8]) -> Option<u8> {
    let rest = text.strip_prefix(b"\"TOA5\"").or(text.strip_prefix(b"TOA5"))?;
    rest.first().copied().filter(|mark| b",;\t".contains(mark))
}

impl StreamFormat for Toa5 {
    fn detect(&self, head: Head, _: &[Rule]) -> Result<Box<dyn Layout>, Problem> {
        let invalid =
            |what: &str| Problem::error(format!("it is not TOA5: {what}")).cure("Use `format: csv`.");
        let text = head.whole_lines();
        let dialect = Delimited(delimiter(text).ok_or_else(|| invalid("it does not begin with that word"))?);
        let (mut grid, mut end, mut lines) = (Grid::new(text, 1), 0, Vec::new());
        while lines.len() < HEADER_LINES {
            let (next, flaw) = dialect.record(end..text.len(), &mut grid);
            if let Some(flaw) = flaw.or((end == text.len()).then_some("the file ends before it")) {
                return Err(invalid(&format!("line {} is part of the header, and {flaw}", lines.len() + 1)));
            }
            let cells = std::mem::take(&mut grid.cells).into_iter();
            lines.push(
                cells
                    .map(|cell| String::from_utf8_lossy(trim(grid.raw(cell).text)).into())
                    .collect::<Vec<String>>(),
            );
            end = next;
        }
        if lines[2..].iter().any(|cells| crate::field::inference::is_value(cells[0].as_bytes())) {
            return Err(invalid("it lacks the line of units or the line of processing"));
        }
        let names = ColumnNames::from_header(lines[1].clone());
        // Neither a logger nor a spreadsheet that saves its file writes thousands separators.
        let is_fraction = |it: &[u8]| matches!(it, [b'0'..=b'9', b',', b'0'..=b'9']);
        let has_commas = dialect.0 != b',' && text[end..].windows(3).any(is_fraction);
        let decimal = (dialect.0 == b',').then_some(Decimal::Point).or(has_commas.then_some(Decimal::Comma));
        let mut table = Table::new(Arc::new(dialect), names, Preamble { lines, end, ..Preamble::default() });
        (table.title, table.decimal) = (Some(FORMAT.title), decimal);
        Ok(Box::new(table))
    }

    fn of_messages(&self) -> Result<Box<dyn Layout>, Problem> {
        Err(Problem::error("TOA5 is only for files")
            .cure("Use `csv`, and list `fields` in the cells' order."))
    }

    fn has_header(&self, head: Head) -> bool {
        let Some(dialect) = delimiter(head.text).map(Delimited) else { return true };
        // A cell may hold a line end.
        let (whole, mut grid) = (dialect.framer().cut(head.text), Grid::new(head.text, 1));
        let next = |at: usize, _| (at < whole).then(|| dialect.record(at..whole, &mut grid).0);
        (0..HEADER_LINES).try_fold(0, next).is_some()
    }

    fn recognizes(&self, start: &[u8]) -> bool {
        delimiter(start).is_some()
    }
}
