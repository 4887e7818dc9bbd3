//! A source's `format` setting, and the layout that it gives an input.

use std::sync::Arc;

use contextor_model::Problem;
use schemars::JsonSchema;
use serde::Deserialize;

use super::bytes::Whole;
use super::json::Json;
use super::json::frame::Framing;
use super::json::path::Path;
use super::layout::{Head, Layout};
use super::senml::Senml;
use super::table::{Dialect, Sample, Table, TableSettings};
use super::{DecimalMark, csv, not_one_format, parquet_needs_file, text};
use crate::field::Rule;
use crate::field::number::Decimal;
use crate::settings::Setting;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct SourceFormat(Setting<Name, Long>);

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Name {
    Csv,
    Json,
    Senml,
    Text,
    Bytes,
    Parquet,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Long {
    /// Delimited text. What is not given is detected.
    csv: Option<CsvSetting>,
    /// JSON: a document on each line, one array, or a document in each message.
    json: Option<JsonSetting>,
    /// Lines of text, whole or split by a regular expression.
    text: Option<TextSetting>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CsvSetting {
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

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct JsonSetting {
    /// The path of an array, each element of which is a row. `$` is the document itself.
    each: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TextSetting {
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

/// A format with its settings checked.
#[derive(Clone)]
pub enum Format {
    Csv(Option<u8>, TableSettings),
    Json(Option<Path>),
    Senml,
    Split(Arc<dyn Dialect>, TableSettings),
    Text,
    Bytes,
}

impl SourceFormat {
    pub fn is_parquet(&self) -> bool {
        matches!(self.0, Setting::Short(Name::Parquet))
    }

    pub fn check(&self) -> Result<Format, Problem> {
        let checked = match &self.0 {
            Setting::Short(Name::Csv) => Ok(Format::csv()),
            Setting::Short(Name::Json) => Ok(Format::Json(None)),
            Setting::Short(Name::Senml) => Ok(Format::Senml),
            Setting::Short(Name::Text) => Ok(Format::Text),
            Setting::Short(Name::Bytes) => Ok(Format::Bytes),
            Setting::Long(Long { csv: Some(csv), json: None, text: None }) => {
                csv.check().map_err(|it| it.at(["csv"]))
            }
            Setting::Long(Long { csv: None, json: Some(json), text: None }) => json
                .each
                .as_deref()
                .map(Path::parse)
                .transpose()
                .map(Format::Json)
                .map_err(|it| it.at(["json", "each"])),
            Setting::Long(Long { csv: None, json: None, text: Some(text) }) => {
                text.check().map_err(|it| it.at(["text"]))
            }
            Setting::Short(Name::Parquet) => Err(parquet_needs_file()),
            Setting::Long(_) => Err(not_one_format()),
        };
        checked.map_err(|problem| problem.at(["format"]))
    }
}

impl CsvSetting {
    fn check(&self) -> Result<Format, Problem> {
        let delimiter = self.delimiter.as_deref().map(csv::delimiter).transpose()?;
        Ok(Format::Csv(delimiter, table(self.decimal, self.header, self.skip)))
    }
}

impl TextSetting {
    fn check(&self) -> Result<Format, Problem> {
        match self {
            TextSetting { split: Some(split), .. } => {
                Ok(Format::Split(text::dialect(split)?, table(self.decimal, self.header, self.skip)))
            }
            TextSetting { decimal: None, header: None, skip: None, .. } => Ok(Format::Text),
            _ => Err(Problem::error("`decimal`, `header` and `skip` are for text that is split")
                .cure("Add `split`, or use `csv`.")),
        }
    }
}

fn table(decimal: Option<DecimalMark>, header: Option<bool>, skip: Option<usize>) -> TableSettings {
    let decimal =
        decimal.map(|mark| if mark == DecimalMark::Comma { Decimal::Comma } else { Decimal::Point });
    TableSettings { header, skip, decimal }
}

impl Format {
    pub fn csv() -> Self {
        Format::Csv(None, TableSettings::default())
    }

    /// For input whose name and settings do not say.
    pub fn by_look(head: Head) -> Self {
        let rest = head.text.trim_ascii_start();
        let second = rest.get(1..).and_then(|rest| rest.trim_ascii_start().first());
        match (rest.first(), second) {
            (Some(b'{'), None | Some(b'"' | b'}')) | (Some(b'['), None | Some(b'{' | b'[' | b']')) => {
                Format::Json(None)
            }
            _ => Format::csv(),
        }
    }

    pub fn detect(&self, head: Head, declared: &[Rule]) -> Result<Box<dyn Layout>, Problem> {
        Ok(match self {
            Format::Csv(delimiter, settings) => Box::new(csv::detect(head, *delimiter, settings, declared)?),
            Format::Json(each) => Box::new(Json::detect(head, each.clone(), declared)),
            Format::Senml => Box::new(Senml(Framing::detect(head, true))),
            Format::Split(dialect, settings) => {
                let sample = Sample::new(head.whole_lines(), dialect.clone(), settings.skip);
                Box::new(Table::detect(sample, settings, declared)?)
            }
            Format::Text => Box::new(Whole::Line),
            Format::Bytes => Box::new(Whole::Bytes),
        })
    }

    pub(super) fn of_messages(&self) -> Result<Box<dyn Layout>, Problem> {
        Ok(match self {
            Format::Csv(delimiter, settings) => Box::new(csv::of_messages(*delimiter, settings)?),
            Format::Json(each) => Box::new(Json::of_messages(each.clone())),
            Format::Senml => Box::new(Senml(Framing::Message)),
            Format::Split(dialect, settings) => Box::new(Table::of_messages(dialect.clone(), settings)?),
            Format::Text => Box::new(Whole::Text),
            Format::Bytes => Box::new(Whole::Bytes),
        })
    }
}
