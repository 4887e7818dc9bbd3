//! The list of formats, and the `format` setting that selects from the list.

use std::borrow::Cow;
use std::ops::Deref;
use std::sync::Arc;

use contextor_model::connector::SinkContext;
use contextor_model::{Field, Problem};
use parking_lot::RwLock;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::decode::layout::StreamFormat;
use crate::descriptor::{Format, FormatDecoder, FormatEncoder, FormatSettings, Selection, Support};
use crate::encode::Encoder;
use crate::settings::Setting;
use crate::{
    annotated_csv, avro, bytes, cbor, csv, json, line_protocol, lvm, msgpack, parquet, protobuf, senml,
    template, text, toa5, workbook,
};

/// The built-in formats, in the order in which schemas list them.
const BUILT_IN: &[&Format] = &[
    &csv::FORMAT,
    &json::FORMAT,
    &senml::FORMAT,
    &text::FORMAT,
    &bytes::FORMAT,
    &template::FORMAT,
    &parquet::FORMAT,
    &workbook::FORMAT,
    &toa5::FORMAT,
    &lvm::FORMAT,
    &annotated_csv::FORMAT,
    &line_protocol::FORMAT,
    &cbor::FORMAT,
    &msgpack::FORMAT,
    &protobuf::FORMAT,
    &avro::FORMAT,
];

static REGISTERED: RwLock<Vec<&Format>> = RwLock::new(Vec::new());

/// Adds a format for every connector in this process. Call it before loading a topology that uses the format.
///
/// # Panics
/// If there is a format with that name already.
pub fn register(format: &'static Format) {
    assert!(formats().all(|known| known.name != format.name), "there is a format `{}` already", format.name);
    REGISTERED.write().push(format);
}

fn formats() -> impl Iterator<Item = &'static Format> {
    BUILT_IN.iter().copied().chain(REGISTERED.read().clone())
}

/// Picks a format's support for sources, or its support for sinks.
type SupportOf<Build> = fn(&Format) -> Option<&Support<Build>>;

/// A `format` setting, not yet checked.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Setting<String, Map<String, Value>>")]
struct FormatSetting {
    /// Empty unless the setting names exactly one format.
    name: Cow<'static, str>,
    selection: Selection,
}

impl From<Setting<String, Map<String, Value>>> for FormatSetting {
    fn from(setting: Setting<String, Map<String, Value>>) -> Self {
        let (name, settings) = match setting {
            Setting::Short(name) => (name, None),
            Setting::Long(entries) => {
                // `{ csv: }` is the short form. Beside another format, an empty entry counts for nothing.
                let is_only = entries.len() == 1;
                let mut given = entries.into_iter().filter(|(_, settings)| is_only || !settings.is_null());
                let (name, settings) = given.next().filter(|_| given.next().is_none()).unzip();
                (name.unwrap_or_default(), settings.filter(|settings| !settings.is_null()))
            }
        };
        FormatSetting { name: name.into(), selection: Selection::new(settings, None) }
    }
}

impl FormatSetting {
    const fn new(format: &Format, extension: Option<&'static str>) -> Self {
        FormatSetting { name: Cow::Borrowed(format.name), selection: Selection::new(None, extension) }
    }

    fn of_extension<Build>(support_of: SupportOf<Build>, extension: &str) -> Option<Self> {
        formats().find_map(|format| {
            let known = support_of(format)?.extensions.iter().find(|known| **known == extension)?;
            Some(FormatSetting::new(format, Some(known)))
        })
    }

    fn format(&self) -> Option<&'static Format> {
        formats().find(|format| format.name == self.name)
    }

    fn title(&self) -> &'static str {
        self.format().map_or("", |format| format.title)
    }

    fn support<Build>(&self, support_of: SupportOf<Build>) -> Result<&'static Support<Build>, Problem> {
        let has_settings =
            |it: &&Support<Build>| self.selection.settings.is_some() || !it.settings.is_required;
        self.format().and_then(support_of).filter(has_settings).ok_or_else(|| {
            Problem::error("`format` must name exactly one format")
                .cure("Write it as `format: csv` or `format: { csv: { delimiter: \";\" } }`.")
                .at(["format"])
        })
    }

    /// Points a format's problem at the format's settings in the topology.
    fn locate(&self, problem: Problem) -> Problem {
        problem.at(self.selection.settings.as_ref().map(|_| &self.name)).at(["format"])
    }

    fn needs_whole_file(&self) -> Problem {
        Problem::error(format!("{} is only for whole files", self.title()))
            .cure("Use another format, or a file that is complete.")
            .at(["format"])
    }
}

/// Returns the schema of a `format` setting: a name, or an object with the settings of one format.
fn schema<Build>(support_of: SupportOf<Build>, generator: &mut SchemaGenerator) -> Schema {
    let (mut names, mut properties) = (Vec::new(), Map::new());
    for format in formats() {
        let Some(support) = support_of(format) else { continue };
        let FormatSettings { schema, is_required } = support.settings;
        names.extend((!is_required).then_some(format.name));
        if let Some((description, make)) = schema {
            let mut schema = make(generator);
            schema.insert("description".into(), description.into());
            properties.insert(format.name.into(), schema.into());
        }
    }
    json_schema!({ "anyOf": [
        { "type": "string", "enum": names },
        { "type": "object", "additionalProperties": false, "properties": properties },
    ] })
}

/// A stream format with its settings checked, and its name under `format`.
#[derive(Clone)]
pub(crate) struct NamedFormat {
    pub name: &'static str,
    pub format: Arc<dyn StreamFormat>,
}

impl Deref for NamedFormat {
    type Target = dyn StreamFormat;

    fn deref(&self) -> &Self::Target {
        &*self.format
    }
}

/// A source's `format` setting.
#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
pub struct SourceFormat(FormatSetting);

impl SourceFormat {
    pub(crate) const JSON: Self = SourceFormat(FormatSetting::new(&json::FORMAT, None));

    pub(crate) fn of_extension(extension: &str) -> Option<Self> {
        FormatSetting::of_extension(|format| format.source.as_ref(), extension).map(SourceFormat)
    }

    /// Returns the binary format that a file's first four bytes show.
    pub(crate) fn of_magic(start: &[u8]) -> Option<NamedFormat> {
        Self::recognizing(start, true)?.stream_format().ok()
    }

    /// Returns the format of a text whose file name and settings give none.
    pub(crate) fn of_text(start: &[u8]) -> Self {
        Self::recognizing(start, false).unwrap_or(SourceFormat(FormatSetting::new(&csv::FORMAT, None)))
    }

    fn recognizing(start: &[u8], is_binary: bool) -> Option<Self> {
        let mut all = BUILT_IN.iter().map(|format| SourceFormat(FormatSetting::new(format, None)));
        all.find(|it| it.stream_format().is_ok_and(|it| it.is_binary() == is_binary && it.recognizes(start)))
    }

    pub(crate) fn name_and_title(&self) -> (&'static str, &'static str) {
        self.0.format().map_or(("", ""), |format| (format.name, format.title))
    }

    pub(crate) fn decoder(&self) -> Result<FormatDecoder, Problem> {
        let build = self.0.support(|format| format.source.as_ref())?.build;
        build(&self.0.selection).map_err(|problem| self.0.locate(problem))
    }

    /// Fails for a format that needs a whole file.
    pub(crate) fn stream_format(&self) -> Result<NamedFormat, Problem> {
        match self.decoder()? {
            FormatDecoder::Stream(format) => Ok(NamedFormat { name: self.name_and_title().0, format }),
            FormatDecoder::WholeFile(_) => Err(self.0.needs_whole_file()),
        }
    }
}

impl JsonSchema for SourceFormat {
    fn schema_name() -> Cow<'static, str> {
        "SourceFormat".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        schema(|format| format.source.as_ref(), generator)
    }
}

/// A sink's `format` setting.
#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
pub struct SinkFormat(FormatSetting);

impl SinkFormat {
    pub const CSV: Self = SinkFormat(FormatSetting::new(&csv::FORMAT, None));
    pub const JSON: Self = SinkFormat(FormatSetting::new(&json::FORMAT, None));

    /// Returns the format that a file's extension selects, or else CSV.
    pub fn of_extension(extension: &str) -> Self {
        FormatSetting::of_extension(|format| format.sink.as_ref(), extension).map_or(Self::CSV, SinkFormat)
    }

    /// Tells the format which fields are the rows' key and time.
    pub fn for_rows(mut self, context: SinkContext) -> Self {
        self.0.selection.key = context.key.iter().map(|field| field.name.clone()).collect();
        self.0.selection.time = context.time.map(String::from);
        self
    }

    /// Returns the format's title, such as `CSV`.
    pub fn describe(&self) -> &'static str {
        self.0.title()
    }

    /// Returns the `Content-Type` of a message with these fields.
    pub fn media_type(&self, fields: &[Field]) -> &'static str {
        self.row_encoder(fields).map_or("application/octet-stream", |encoder| encoder.0.media_type())
    }

    /// Returns the encoder for messages. Fails for a format that needs a whole file.
    pub fn row_encoder(&self, fields: &[Field]) -> Result<Encoder, Vec<Problem>> {
        match self.build(fields)? {
            FormatEncoder::Rows(encoder) => Ok(encoder),
            FormatEncoder::WholeFile(_) => Err(vec![self.0.needs_whole_file()]),
        }
    }

    /// Returns the encoder for a file. Unless `spreadsheet` is false, a format that spreadsheets open escapes the text
    /// that they would run as a formula.
    pub fn file_encoder(
        &self,
        fields: &[Field],
        spreadsheet: Option<bool>,
    ) -> Result<FormatEncoder, Vec<Problem>> {
        let mut encoder = self.build(fields)?;
        let escapes = match &mut encoder {
            FormatEncoder::Rows(rows) if spreadsheet != Some(false) => rows.0.escape_formulas(),
            _ => false,
        };
        if spreadsheet == Some(true) && !escapes {
            let problem = Problem::error("`spreadsheet` is for CSV").cure("Remove it, or write CSV.");
            return Err(vec![problem.at(["spreadsheet"])]);
        }
        Ok(encoder)
    }

    fn build(&self, fields: &[Field]) -> Result<FormatEncoder, Vec<Problem>> {
        let build = self.0.support(|format| format.sink.as_ref()).map_err(|problem| vec![problem])?.build;
        build(&self.0.selection, fields)
            .map_err(|problems| problems.into_iter().map(|problem| self.0.locate(problem)).collect())
    }
}

impl JsonSchema for SinkFormat {
    fn schema_name() -> Cow<'static, str> {
        "SinkFormat".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        schema(|format| format.sink.as_ref(), generator)
    }
}
