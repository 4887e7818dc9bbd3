//! A sink's `format` setting, and the encoder that it gives.

use arrow_schema::TimeUnit;
use contextor_model::{Field, Problem};
use schemars::JsonSchema;
use serde::Deserialize;

use super::bytes::BytesEncoder;
use super::csv::{self, CsvEncoder};
use super::encoder::{Encode, Encoder};
use super::json::JsonEncoder;
use super::template::Template;
use super::text::TextEncoder;
use super::{DecimalMark, not_one_format, parquet_needs_file};
use crate::settings::Setting;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct SinkFormat(Setting<Name, Long>);

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Name {
    Csv,
    Json,
    Text,
    Bytes,
    Parquet,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Long {
    /// Delimited text.
    csv: Option<CsvSetting>,
    /// Text with `{field}` in it. If it is JSON, values are escaped so that it stays JSON.
    template: Option<String>,
    /// A Parquet file.
    parquet: Option<ParquetSetting>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ParquetSetting {
    /// What times are counted in. Nanoseconds unless given; Spark reads only `us` and `ms`.
    unit: Option<Unit>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Unit {
    Ms,
    Us,
    Ns,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CsvSetting {
    /// What lies between cells: one character, `tab` or `space`. A comma unless given.
    delimiter: Option<String>,
    /// The decimal mark. A point unless given.
    decimal: Option<DecimalMark>,
    /// Whether a file begins with the fields' names. It does unless this is false.
    header: Option<bool>,
}

impl SinkFormat {
    pub const CSV: Self = SinkFormat(Setting::Short(Name::Csv));
    pub const JSON: Self = SinkFormat(Setting::Short(Name::Json));

    pub const PARQUET: Self = SinkFormat(Setting::Short(Name::Parquet));

    /// The unit of its times, if it is Parquet.
    pub fn parquet_unit(&self) -> Option<TimeUnit> {
        let unit = match &self.0 {
            Setting::Short(Name::Parquet) => None,
            Setting::Long(Long { parquet: Some(parquet), csv: None, template: None }) => parquet.unit,
            _ => return None,
        };
        Some(match unit {
            Some(Unit::Ms) => TimeUnit::Millisecond,
            Some(Unit::Us) => TimeUnit::Microsecond,
            Some(Unit::Ns) | None => TimeUnit::Nanosecond,
        })
    }

    pub fn is_csv(&self) -> bool {
        matches!(
            self.0,
            Setting::Short(Name::Csv) | Setting::Long(Long { csv: Some(_), template: None, parquet: None })
        )
    }

    pub fn tab_separated() -> Self {
        let csv = CsvSetting { delimiter: Some("tab".into()), ..CsvSetting::default() };
        SinkFormat(Setting::Long(Long { csv: Some(csv), template: None, parquet: None }))
    }

    pub fn describe(&self) -> &'static str {
        match &self.0 {
            Setting::Short(Name::Parquet) | Setting::Long(Long { parquet: Some(_), .. }) => "Parquet",
            Setting::Short(Name::Csv) | Setting::Long(Long { template: None, .. }) => "CSV",
            Setting::Short(Name::Json) => "JSON",
            Setting::Short(Name::Text) => "text",
            Setting::Short(Name::Bytes) => "bytes",
            Setting::Long(_) => "text from a template",
        }
    }

    /// For a message's `Content-Type`.
    pub fn media_type(&self, fields: &[Field]) -> &'static str {
        let is_json = |text| Template::parse(text, fields).is_ok_and(|it| it.is_json().unwrap_or(false));
        match &self.0 {
            Setting::Short(Name::Csv) | Setting::Long(Long { template: None, .. }) => {
                "text/csv; charset=utf-8"
            }
            Setting::Short(Name::Json) => "application/json",
            Setting::Long(Long { template: Some(text), .. }) if is_json(text) => "application/json",
            Setting::Short(Name::Text) | Setting::Long(_) => "text/plain; charset=utf-8",
            Setting::Short(Name::Bytes | Name::Parquet) => "application/octet-stream",
        }
    }

    /// `spreadsheet` guards CSV cells that a spreadsheet would run as formulas.
    pub fn encoder(&self, fields: &[Field], spreadsheet: bool) -> Result<Encoder, Vec<Problem>> {
        let in_format = |problem: Problem| vec![problem.at(["format"])];
        let encode: Box<dyn Encode> = match &self.0 {
            Setting::Short(Name::Csv) => {
                Box::new(CsvSetting::default().encoder(fields, spreadsheet).map_err(in_format)?)
            }
            Setting::Long(Long { csv: Some(csv), template: None, parquet: None }) => {
                Box::new(csv.encoder(fields, spreadsheet).map_err(in_format)?)
            }
            _ if spreadsheet => return Err(vec![spreadsheet_needs_csv()]),
            Setting::Short(Name::Json) => Box::new(JsonEncoder::new(fields)),
            Setting::Short(Name::Text) => Box::new(TextEncoder),
            Setting::Short(Name::Bytes) => Box::new(BytesEncoder::new(fields).map_err(in_format)?),
            Setting::Long(Long { csv: None, template: Some(text), parquet: None }) => {
                let locate = |problem: Problem| problem.at(["format", "template"]);
                Box::new(
                    Template::parse(text, fields)
                        .map_err(|all| all.into_iter().map(locate).collect::<Vec<_>>())?,
                )
            }
            Setting::Short(Name::Parquet)
            | Setting::Long(Long { csv: None, template: None, parquet: Some(_) }) => {
                return Err(in_format(parquet_needs_file()));
            }
            Setting::Long(_) => return Err(in_format(not_one_format())),
        };
        Ok(Encoder { encode, writes_objects: matches!(self.0, Setting::Short(Name::Json)) })
    }
}

pub fn spreadsheet_needs_csv() -> Problem {
    Problem::error("`spreadsheet` is for CSV").cure("Remove it, or write CSV.").at(["spreadsheet"])
}

impl CsvSetting {
    fn encoder(&self, fields: &[Field], spreadsheet: bool) -> Result<CsvEncoder, Problem> {
        Ok(CsvEncoder {
            fields: fields.to_vec(),
            delimiter: self
                .delimiter
                .as_deref()
                .map_or(Ok(b','), csv::delimiter)
                .map_err(|it| it.at(["csv"]))?,
            decimal_comma: self.decimal == Some(DecimalMark::Comma),
            header: self.header.unwrap_or(true),
            spreadsheet,
        })
    }
}
