//! Delimited text, with the quoting of RFC 4180.

mod dialect;
mod formula;
mod marks;
mod plain;
mod write;

use std::sync::Arc;

use contextor_model::Problem;
use schemars::JsonSchema;
use serde::Deserialize;

pub(crate) use self::dialect::Delimited;
use self::formula::Unescaping;
pub use self::formula::is_formula;
use self::write::{CsvEncoder, SinkSettings};
use crate::decode::layout::{Head, HeadSize, Layout, StreamFormat};
use crate::decode::table::{Sample, Table, TableSettings};
use crate::descriptor::{Format, FormatDecoder, FormatEncoder, FormatSettings, Selection, Support};
use crate::field::Rule;
use crate::field::number::{self, Decimal, DecimalMark};

pub const FORMAT: Format = Format {
    name: "csv",
    title: "CSV",
    source: Some(Support {
        settings: FormatSettings::optional::<SourceSettings>(
            "Delimited text. What is not given is detected.",
        ),
        // The content decides, as for any other extension: CSV is the default.
        extensions: &[],
        build: decoder,
    }),
    sink: Some(Support {
        settings: FormatSettings::optional::<SinkSettings>("Delimited text."),
        extensions: &["tsv"],
        build: |selection, fields| {
            CsvEncoder::new(selection, fields).map(FormatEncoder::rows).map_err(|problem| vec![problem])
        },
    }),
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SourceSettings {
    /// What lies between cells: one character, `tab` or `space`.
    delimiter: Option<String>,
    /// The decimal mark. The other of the two may separate thousands.
    decimal: Option<DecimalMark>,
    /// Whether a line of names comes before the data.
    header: Option<bool>,
    /// How many lines, such as a title, come before the header or the data.
    #[schemars(range(max = 1000))]
    skip: Option<usize>,
}

struct CsvFormat {
    delimiter: Option<u8>,
    table: TableSettings,
}

fn decoder(selection: &Selection) -> Result<FormatDecoder, Problem> {
    let SourceSettings { delimiter, decimal, header, skip } = selection.settings()?;
    Ok(FormatDecoder::stream(CsvFormat {
        delimiter: delimiter.as_deref().map(parse_delimiter).transpose()?,
        table: TableSettings { header, skip, decimal: decimal.map(Decimal::from) },
    }))
}

impl StreamFormat for CsvFormat {
    fn detect(&self, head: Head, declared: &[Rule]) -> Result<Box<dyn Layout>, Problem> {
        Ok(Box::new(detect(head, self.delimiter, &self.table, declared)?))
    }

    fn of_messages(&self) -> Result<Box<dyn Layout>, Problem> {
        Ok(Box::new(Table::of_messages(Arc::new(Delimited(self.delimiter.unwrap_or(b','))), &self.table)?))
    }

    fn min_head(&self) -> HeadSize {
        HeadSize::FirstRecord
    }
}

/// A delimiter that no line holds, for a file of one column.
const NO_DELIMITER: u8 = b'\n';

/// The delimiters to try, each with a penalty. The likelier a delimiter is to occur inside a cell, the more evidence it
/// needs.
const CANDIDATES: [(u8, f64); 6] =
    [(b'\t', 0.0), (b';', 0.01), (b',', 0.02), (b'|', 0.03), (NO_DELIMITER, 0.3), (b' ', 0.35)];

fn detect(
    head: Head,
    delimiter: Option<u8>,
    settings: &TableSettings,
    declared: &[Rule],
) -> Result<Table, Problem> {
    let text = head.whole_lines();
    // Excel's own way to name the delimiter is a first line such as `sep=;`.
    let hint = text.strip_prefix(b"sep=").and_then(|rest| rest.first().copied()).filter(is_delimiter);
    let sample =
        |delimiter| Sample::new(text, Arc::new(Unescaping(Delimited(delimiter))), settings, declared);
    if delimiter.is_none() && is_one_column_with_commas(text, settings, declared)? {
        return Table::detect(sample(NO_DELIMITER));
    }
    Table::detect(sample(delimiter.or(hint).unwrap_or_else(|| likeliest(text, sample, declared))))
}

fn likeliest<'a>(text: &[u8], sample: impl Fn(u8) -> Sample<'a>, declared: &[Rule]) -> u8 {
    let Some(first_line) =
        text.trim_ascii().split(|byte| *byte == b'\n').next().filter(|line| !line.is_empty())
    else {
        return b',';
    };
    // `08:00:00,22` can pass for one time, but then the first line would not be delimited as well.
    let looks_delimited = first_line.iter().any(|byte| b"\t;,|".contains(byte));
    // `1 100` can pass for one number, but hardly on every line, the header's included.
    let lines = || text.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| !line.is_empty());
    let looks_spaced = lines().all(|line| line.contains(&b' '))
        && (declared.len() > 1 || declared.is_empty() && lines().any(|line| number::spelled(line).is_some()));
    let scored = CANDIDATES.iter().filter_map(|&(delimiter, handicap)| {
        let sample = sample(delimiter);
        let score = sample.score() - handicap;
        match delimiter {
            _ if sample.is_too_wide => Some((f64::MAX, delimiter)),
            NO_DELIMITER => {
                Some((if looks_delimited || looks_spaced { score - 1.0 } else { score }, delimiter))
            }
            _ => (sample.width > 1).then_some((score, delimiter)),
        }
    });
    scored.max_by(|a, b| a.0.total_cmp(&b.0)).map_or(b',', |(_, delimiter)| delimiter)
}

/// Whether lines such as `21,5` are one number each. With no header and one field to read, that is ambiguous, and an
/// error.
fn is_one_column_with_commas(
    text: &[u8],
    settings: &TableSettings,
    declared: &[Rule],
) -> Result<bool, Problem> {
    let mut lines = text.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| !line.is_empty());
    if !lines.all(|line| number::float(line, Decimal::Comma).is_ok()) || !text.contains(&b',') {
        return Ok(false);
    }
    match (settings.decimal, declared) {
        (None, [only]) if only.from.is_empty() => {
            Err(Problem::error("the commas could be delimiters, or each a decimal comma")
                .cure("Say which: `format: { csv: { decimal: \",\" } }`, or `{ delimiter: \",\" }`."))
        }
        (decimal, _) => Ok(decimal == Some(Decimal::Comma)),
    }
}

fn parse_delimiter(setting: &str) -> Result<u8, Problem> {
    match setting.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        b"space" => Ok(b' '),
        b"comma" => Ok(b','),
        b"semicolon" => Ok(b';'),
        [byte] if is_delimiter(byte) => Ok(*byte),
        _ => Err(Problem::error(format!("`{}` cannot be a delimiter", crate::field::shown(setting.as_bytes())))
            .cure("Give one mark such as \";\", or `tab` or `space`. For anything else, use `format: { text: { split: REGEX } }`.")
            .at(["delimiter"])),
    }
}

fn is_delimiter(byte: &u8) -> bool {
    byte.is_ascii() && !byte.is_ascii_alphanumeric() && !matches!(byte, b'"' | b'\r' | b'\n')
}
