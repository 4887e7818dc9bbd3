//! Excel and OpenDocument workbooks. One sheet is turned into CSV, so titles, headers and types work as they do there.

mod archive;
mod cells;
mod repeats;

use std::io::{Cursor, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use calamine::{Reader, SheetType, SheetVisible, Sheets, Xls, XlsError, XlsOptions};
use contextor_model::Problem;
use contextor_model::wording::{plain_name, quoted_list};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, json};

use self::cells::{Workbook, is_table, to_csv};
use crate::csv::Delimited;
use crate::decode::layout::{Extracted, Head, Layout, StreamFormat};
use crate::decode::table::{Sample, Table, TableSettings};
use crate::descriptor::{Format, FormatDecoder, FormatSettings, Selection, Support};
use crate::field::Rule;
use crate::field::number::{Decimal, DecimalMark};
use crate::settings::Spelling;

pub const FORMAT: Format = Format {
    name: "workbook",
    title: "a workbook",
    source: Some(Support {
        settings: FormatSettings::optional::<SourceSettings>("An Excel or OpenDocument workbook."),
        // The content decides, since many loggers name their text files `.xls`.
        extensions: &[],
        build: decoder,
    }),
    sink: None,
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SourceSettings {
    /// The sheet's name, or its number from 1. Without it, the first sheet that has a table.
    sheet: Option<Spelling>,
    /// The decimal mark of numbers that are stored as text.
    decimal: Option<DecimalMark>,
    /// Whether a row of names comes before the data.
    header: Option<bool>,
    /// How many rows, such as a title, come before the header or the data.
    #[schemars(range(max = 1000))]
    skip: Option<usize>,
}

struct WorkbookFormat {
    sheet: Option<String>,
    table: TableSettings,
}

fn decoder(selection: &Selection) -> Result<FormatDecoder, Problem> {
    let SourceSettings { sheet, decimal, header, skip } = selection.settings()?;
    let table = TableSettings { header, skip, decimal: decimal.map(Decimal::from) };
    Ok(FormatDecoder::stream(WorkbookFormat { sheet: sheet.map(|sheet| sheet.0), table }))
}

impl StreamFormat for WorkbookFormat {
    fn detect(&self, head: Head, declared: &[Rule]) -> Result<Box<dyn Layout>, Problem> {
        let mut table =
            Table::detect(Sample::new(head.whole_lines(), Arc::new(Delimited(b',')), &self.table, declared))?;
        (table.title, table.has_typed_numbers) = (Some(FORMAT.title), true);
        Ok(Box::new(table))
    }

    fn of_messages(&self) -> Result<Box<dyn Layout>, Problem> {
        Err(Problem::error("a workbook is only for files").cure("Use another format."))
    }

    fn recognizes(&self, start: &[u8]) -> bool {
        archive::is_zip(start) || start.starts_with(&[0xd0, 0xcf, 0x11, 0xe0])
    }

    fn is_binary(&self) -> bool {
        true
    }

    fn extract(&self, file: &mut dyn Read) -> Option<Result<Extracted, Problem>> {
        // calamine trusts some of the lengths in a file.
        let extracted = catch_unwind(AssertUnwindSafe(|| self.sheet_of(&archive::read(file)?)));
        Some(extracted.unwrap_or_else(|_| Err(damaged("it is damaged"))))
    }
}

fn damaged(reason: impl std::fmt::Display) -> Problem {
    Problem::error(format!("the workbook cannot be read: {reason}"))
        .cure("Save it again, without a password, or as CSV.")
}

impl WorkbookFormat {
    fn sheet_of(&self, bytes: &[u8]) -> Result<Extracted, Problem> {
        let mut workbook = open(bytes)?;
        let (name, warning) = match &self.sheet {
            Some(wanted) => (named_sheet(&workbook.sheet_names(), wanted)?, None),
            None => first_table(&mut workbook)?,
        };
        let (text, settings) = (
            to_csv(&mut workbook, &name, archive::limit_for(bytes))?,
            Map::from_iter([("sheet".into(), json!(name))]),
        );
        Ok(Extracted { text, note: format!("sheet `{name}`"), settings, warning })
    }
}

fn open(bytes: &[u8]) -> Result<Workbook<'_>, Problem> {
    let opened = if archive::is_zip(bytes) {
        calamine::open_workbook_auto_from_rs(Cursor::new(bytes)).ok()
    } else {
        // The old format is read whole, with all the empty cells between those that have values.
        let mut options = XlsOptions::default();
        options.max_cells = (archive::LIMIT / repeats::CELL_BYTES) as usize;
        match Xls::new_with_options(Cursor::new(bytes), options) {
            Err(XlsError::CellLimitExceeded { .. }) => return Err(archive::too_large()),
            opened => opened.ok().map(Sheets::Xls),
        }
    };
    opened.ok_or_else(|| {
        Problem::error(
            "it is not a workbook that can be read, but a ZIP archive, another document, damaged or locked",
        )
        .cure("Unpack an archive first. Save a workbook without a password.")
    })
}

fn named_sheet(names: &[String], wanted: &str) -> Result<String, Problem> {
    let alike = || names.iter().find(|name| plain_name(name) == plain_name(wanted));
    let numbered = || names.get(wanted.parse::<usize>().ok()?.checked_sub(1)?);
    names.iter().find(|name| *name == wanted).or_else(alike).or_else(numbered).cloned().ok_or_else(|| {
        let known = || names.iter().map(String::as_str);
        Problem::error(format!("there is no sheet `{wanted}`: the workbook has {}", quoted_list(known())))
            .suggest(wanted, known(), "Name one of those.")
            .at(["format", FORMAT.name, "sheet"])
    })
}

/// Passes over a cover page and hidden sheets. Returns a warning too if there are more tables.
fn first_table(workbook: &mut Workbook) -> Result<(String, Option<Problem>), Problem> {
    let sheets = workbook.sheets_metadata().iter();
    let shown = sheets.filter(|it| it.typ == SheetType::WorkSheet && it.visible == SheetVisible::Visible);
    let (mut tables, mut others) = (Vec::new(), Vec::new());
    for name in shown.map(|sheet| sheet.name.clone()).collect::<Vec<_>>() {
        match is_table(workbook, &name)? {
            Some(true) => tables.push(name),
            Some(false) => others.push(name),
            None => {}
        }
    }
    let candidates = if tables.is_empty() { others } else { tables };
    let Some((first, rest)) = candidates.split_first() else {
        return Err(Problem::error("the workbook has no sheet that is shown and has cells")
            .cure("Name a hidden one with `sheet`."));
    };
    let warning = (!rest.is_empty()).then(|| {
        Problem::warning(format!(
            "the sheet `{first}` is read, and not {}",
            quoted_list(rest.iter().map(String::as_str))
        ))
        .cure(
            "Name the sheet: `format: { workbook: { sheet: NAME } }`. Each sheet needs a source of its own.",
        )
    });
    Ok((first.clone(), warning))
}
