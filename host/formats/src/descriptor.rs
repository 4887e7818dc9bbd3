//! What a format declares when it is registered.

use std::sync::Arc;

use contextor_model::{Field, Problem};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::decode::layout::StreamFormat;
use crate::decode::typed::{TypedFormat, TypedStream};
use crate::decode::whole_file::OpenFile;
use crate::encode::{Encoder, RowEncoder, WholeFileEncoder};

/// A wire format. All that Contextor knows about the format comes from this descriptor.
pub struct Format {
    /// The name under `format` in a topology, such as `csv`.
    pub name: &'static str,
    /// The name in descriptions and error messages, such as `CSV`.
    pub title: &'static str,
    /// None if sources cannot read the format.
    pub source: Option<Support<BuildDecoder>>,
    /// None if sinks cannot write the format.
    pub sink: Option<Support<BuildEncoder>>,
}

type BuildDecoder = fn(&Selection) -> Result<FormatDecoder, Problem>;
type BuildEncoder = fn(&Selection, &[Field]) -> Result<FormatEncoder, Vec<Problem>>;

/// A format's support for sources, or for sinks.
pub struct Support<Build> {
    pub settings: FormatSettings,
    /// The file extensions, in lower case, that select the format where the topology names none.
    pub extensions: &'static [&'static str],
    /// Checks the settings, and makes the decoder or the encoder. A problem's path starts inside the settings.
    pub build: Build,
}

/// The settings in `format: { NAME: SETTINGS }`.
#[derive(Clone, Copy)]
pub struct FormatSettings {
    /// The settings' description and schema.
    pub(crate) schema: Option<(&'static str, MakeSchema)>,
    /// The short form, `format: NAME`, is not allowed.
    pub(crate) is_required: bool,
}

type MakeSchema = fn(&mut SchemaGenerator) -> Schema;

impl FormatSettings {
    pub const NONE: Self = FormatSettings { schema: None, is_required: false };

    /// Settings of type `T`. Users see `description` in their editor and in the console.
    pub const fn optional<T: JsonSchema>(description: &'static str) -> Self {
        let schema = Some((description, SchemaGenerator::subschema_for::<Option<T>> as MakeSchema));
        FormatSettings { schema, is_required: false }
    }

    pub const fn required<T: JsonSchema>(description: &'static str) -> Self {
        FormatSettings { is_required: true, ..Self::optional::<T>(description) }
    }
}

/// How a source or a sink selected a format: by its name, with settings, or by a file's extension.
#[derive(Clone, Debug)]
pub struct Selection {
    pub(crate) settings: Option<Value>,
    pub extension: Option<&'static str>,
    /// For a sink: the fields that are the rows' key, and the field that is their time.
    pub key: Vec<String>,
    pub time: Option<String>,
}

impl Selection {
    pub(crate) const fn new(settings: Option<Value>, extension: Option<&'static str>) -> Self {
        Selection { settings, extension, key: Vec::new(), time: None }
    }

    /// Returns the settings, or their default if the topology gives none.
    pub fn settings<T: DeserializeOwned + Default>(&self) -> Result<T, Problem> {
        let Some(settings) = &self.settings else { return Ok(T::default()) };
        T::deserialize(settings).map_err(|error| Problem::error(error.to_string()))
    }
}

/// A format's decoder. The variant says what input the decoder needs.
pub enum FormatDecoder {
    /// Reads messages, files, pipes and files that grow.
    Stream(Arc<dyn StreamFormat>),
    /// Needs a complete file in which it can seek.
    WholeFile(OpenFile),
}

impl FormatDecoder {
    /// Returns the stream decoder for a format whose records decode straight to Arrow columns.
    pub fn typed(format: impl TypedFormat + 'static) -> Self {
        Self::stream(TypedStream(Arc::new(format)))
    }

    pub(crate) fn stream(format: impl StreamFormat + 'static) -> Self {
        FormatDecoder::Stream(Arc::new(format))
    }
}

/// A format's encoder. The variant says what output the encoder needs.
pub enum FormatEncoder {
    /// Encodes each row by itself, as a message or to be appended to a file.
    Rows(Encoder),
    /// Writes a file that cannot be read until it has been finished.
    WholeFile(Arc<dyn WholeFileEncoder>),
}

impl FormatEncoder {
    pub fn rows(encoder: impl RowEncoder + 'static) -> Self {
        FormatEncoder::Rows(Encoder(Box::new(encoder)))
    }
}
