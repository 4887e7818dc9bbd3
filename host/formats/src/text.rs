//! Lines of text: whole, or split by a regular expression. Nothing is quoted.

use std::ops::Range;
use std::sync::Arc;

use contextor_model::Problem;
use regex::bytes::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::bytes::Unsplit;
use crate::decode::grid::Grid;
use crate::decode::layout::{Head, HeadSize, Layout, StreamFormat};
use crate::decode::lines::lines;
use crate::decode::table::{Dialect, Sample, TOO_MANY_CELLS, Table, TableSettings};
use crate::descriptor::{Format, FormatDecoder, FormatEncoder, FormatSettings, Selection, Support};
use crate::encode::RowEncoder;
use crate::field::cell::{Cell, Form};
use crate::field::number::{Decimal, DecimalMark};
use crate::field::print::{Value, Values};
use crate::field::{Flaw, Rule};
use crate::limits::COLUMNS;

pub const MEDIA_TYPE: &str = "text/plain; charset=utf-8";

pub const FORMAT: Format = Format {
    name: "text",
    title: "text",
    source: Some(Support {
        settings: FormatSettings::optional::<SourceSettings>(
            "Lines of text, whole or split by a regular expression.",
        ),
        extensions: &[],
        build: decoder,
    }),
    sink: Some(Support {
        settings: FormatSettings::NONE,
        extensions: &[],
        build: |_, _| Ok(FormatEncoder::rows(TextEncoder)),
    }),
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SourceSettings {
    /// A regular expression for what lies between two values. Without it, a line is one value.
    split: Option<String>,
    /// The decimal mark. The other of the two may separate thousands.
    decimal: Option<DecimalMark>,
    /// Whether a line of names comes before the data.
    header: Option<bool>,
    /// How many lines, such as a title, come before the header or the data.
    #[schemars(range(max = 1000))]
    skip: Option<usize>,
}

fn decoder(selection: &Selection) -> Result<FormatDecoder, Problem> {
    match selection.settings()? {
        SourceSettings { split: Some(split), decimal, header, skip } => {
            let table = TableSettings { header, skip, decimal: decimal.map(Decimal::from) };
            Ok(FormatDecoder::stream(SplitText { dialect: dialect(&split)?, table }))
        }
        SourceSettings { decimal: None, header: None, skip: None, .. } => {
            Ok(FormatDecoder::stream(Unsplit::Text))
        }
        _ => Err(Problem::error("`decimal`, `header` and `skip` are for text that is split")
            .cure("Add `split`, or use `csv`.")),
    }
}

struct SplitText {
    dialect: Arc<dyn Dialect>,
    table: TableSettings,
}

impl StreamFormat for SplitText {
    fn detect(&self, head: Head, declared: &[Rule]) -> Result<Box<dyn Layout>, Problem> {
        let sample = Sample::new(head.whole_lines(), self.dialect.clone(), &self.table, declared);
        Ok(Box::new(Table::detect(sample)?))
    }

    fn of_messages(&self) -> Result<Box<dyn Layout>, Problem> {
        Ok(Box::new(Table::of_messages(self.dialect.clone(), &self.table)?))
    }

    fn min_head(&self) -> HeadSize {
        HeadSize::FirstRecord
    }
}

fn dialect(pattern: &str) -> Result<Arc<dyn Dialect>, Problem> {
    let fault = match Regex::new(&with_plain_spaces(pattern)) {
        Ok(regex) if !regex.is_match(b"") => return Ok(Arc::new(Split(regex, pattern.into()))),
        Ok(_) => "it matches where there is nothing".into(),
        Err(error) => error.to_string().lines().last().unwrap_or_default().replace("error: ", ""),
    };
    Err(Problem::error(format!("`{pattern}` cannot split a line: {fault}"))
        .cure("Give a regular expression for what lies between two values, such as '\\s+'.")
        .at(["split"]))
}

/// Restricts `\s` to ASCII. It would otherwise match the no-break spaces that stand between a number's thousands.
fn with_plain_spaces(pattern: &str) -> String {
    let between_escaped_backslashes = pattern.split(r"\\").map(|text| text.replace(r"\s", "[[:space:]]"));
    between_escaped_backslashes.collect::<Vec<_>>().join(r"\\")
}

/// A regular expression, and its pattern as the user wrote it.
struct Split(Regex, String);

impl Dialect for Split {
    fn describe(&self) -> String {
        format!("text split at `{}`", self.1)
    }

    fn record(&self, range: Range<usize>, grid: &mut Grid) -> (usize, Option<Flaw>) {
        let line = lines(grid.input, range.clone()).next().unwrap_or(range.clone());
        let next = (line.end + 1).min(range.end);
        let padded = &grid.input[line.clone()];
        // Indentation is not an empty cell, but a leading tab is.
        let start = line.start + padded.iter().take_while(|byte| **byte == b' ').count();
        let text = &grid.input[start..line.end];
        let text =
            &text[..text.iter().rposition(|byte| !matches!(byte, b' ' | b'\r')).map_or(0, |last| last + 1)];
        let mut cell = start;
        for (count, gap) in self.0.find_iter(text).enumerate() {
            if count + 1 == COLUMNS {
                return (next, Some(TOO_MANY_CELLS));
            }
            grid.cells.push(Cell::new(cell..start + gap.start(), Form::Bare));
            cell = start + gap.end();
        }
        grid.cells.push(Cell::new(cell..start + text.len(), Form::Bare));
        (next, None)
    }
}

/// Writes a row's values with a space between them.
struct TextEncoder;

impl RowEncoder for TextEncoder {
    fn media_type(&self) -> &'static str {
        MEDIA_TYPE
    }

    fn row(&self, columns: &[Values], row: usize, out: &mut Vec<u8>) {
        for (column, values) in columns.iter().enumerate() {
            out.extend((column > 0).then_some(b' '));
            match values.get(row) {
                Some(Value::Text(text)) => on_one_line(text, out),
                Some(value) => value.print(out),
                None => {}
            }
        }
    }
}

/// Appends the text with its line ends spelled out, so that no value can pass for another row.
pub fn on_one_line(text: &str, out: &mut Vec<u8>) {
    for byte in text.bytes() {
        match byte {
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            _ => out.push(byte),
        }
    }
}
