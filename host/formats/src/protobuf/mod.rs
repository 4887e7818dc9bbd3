//! Protocol Buffers, by a `.proto` file or a descriptor set. In a file, each message has its length before it.

mod json;
mod schema;
mod write;

use std::sync::Arc;

use contextor_model::{Kind, Problem};
use prost_reflect::prost::decode_length_delimiter;
use prost_reflect::{DynamicMessage, FieldDescriptor, Kind as ProtoKind, MessageDescriptor};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use self::json::write_message;
use self::write::ProtobufEncoder;
use crate::decode::transcode::Transcoder;
use crate::descriptor::{Format, FormatDecoder, FormatEncoder, FormatSettings, Selection, Support};
use crate::json::binary::{ANY_KEY, CUT_SHORT, DocumentFormat, Documents};
use crate::json::parse_each;
use crate::limits::COLUMNS;
use crate::settings::OneOrMany;

pub const FORMAT: Format = Format {
    name: "protobuf",
    title: "Protobuf",
    source: Some(Support {
        settings: FormatSettings::required::<SourceSettings>("Protocol Buffers, with the paths of JSON."),
        extensions: &[],
        build: decoder,
    }),
    sink: Some(Support {
        settings: FormatSettings::required::<SinkSettings>("Protocol Buffers: a message for each row."),
        extensions: &[],
        build: |selection, fields| {
            let settings = selection
                .settings()
                .and_then(|SinkSettings { schema, message }| schema::load(&schema, message.as_deref()));
            ProtobufEncoder::new(settings.map_err(|problem| vec![problem])?, fields).map(FormatEncoder::rows)
        },
    }),
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SourceSettings {
    /// A `.proto` file, or a descriptor set from `protoc --include_imports --descriptor_set_out`.
    #[schemars(extend("format" = "path"))]
    schema: String,
    /// The message's type. Needed unless the schema has only one that no other contains.
    message: Option<String>,
    /// The path of a repeated field or a map, each element of which is a row.
    each: Option<OneOrMany<String>>,
    /// False for a file that is one message, with no length before it.
    delimited: Option<bool>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SinkSettings {
    /// A `.proto` file, or a descriptor set from `protoc --include_imports --descriptor_set_out`.
    #[schemars(extend("format" = "path"))]
    schema: String,
    /// The message's type. Needed unless the schema has only one that no other contains.
    message: Option<String>,
}

fn decoder(selection: &Selection) -> Result<FormatDecoder, Problem> {
    let SourceSettings { schema, message, each, delimited } = selection.settings()?;
    let message = schema::load(&schema, message.as_deref())?;
    let framed = |is_delimited| Arc::new(Protobuf { message: message.clone(), is_delimited });
    let (of_files, of_messages) = (framed(delimited.unwrap_or(true)), framed(delimited.unwrap_or(false)));
    Ok(FormatDecoder::stream(DocumentFormat { of_files, of_messages, each: parse_each(each.as_ref())? }))
}

struct Protobuf {
    message: MessageDescriptor,
    is_delimited: bool,
}

impl Documents for Protobuf {
    fn describe(&self) -> String {
        format!("Protobuf, `{}`", self.message.full_name())
    }

    fn first_length(&self, bytes: &[u8]) -> Option<usize> {
        delimited(bytes).filter(|_| self.is_delimited).map(|(length, _)| length)
    }

    fn outline(&self) -> Option<Value> {
        let mut room = COLUMNS;
        Some(outline(&self.message, &mut Vec::new(), &mut room))
    }
}

/// Returns the length of the first message with its prefix, and the message. None if the message is not complete.
fn delimited(bytes: &[u8]) -> Option<(usize, &[u8])> {
    let mut rest = bytes;
    let length = decode_length_delimiter(&mut rest).ok()?;
    let message = rest.get(..length)?;
    Some((bytes.len() - rest.len() + length, message))
}

/// Confluent's serializers begin with a zero, a schema's id and a list of indexes. No message begins with a zero.
fn without_registry_prefix(message: &[u8]) -> Option<&[u8]> {
    let [0, _, _, _, _, rest @ ..] = message else { return None };
    let mut rest = rest;
    let count = decode_length_delimiter(&mut rest).ok()? / 2;
    (0..count).try_for_each(|_| decode_length_delimiter(&mut rest).ok().map(drop))?;
    Some(rest)
}

impl Transcoder for Protobuf {
    fn first_record(&self, bytes: &[u8], out: &mut Vec<u8>) -> (usize, Result<(), String>) {
        let (length, message) = match self.is_delimited {
            true if let Some(first) = delimited(bytes) => first,
            true => return (bytes.len(), Err(format!("{CUT_SHORT}, or it needs `delimited: false`"))),
            false => (bytes.len(), without_registry_prefix(bytes).unwrap_or(bytes)),
        };
        let invalid =
            |error: &dyn std::fmt::Display| format!("it is not a `{}`: {error}", self.message.full_name());
        let written = DynamicMessage::decode(self.message.clone(), message)
            .map_err(|error| invalid(&error))
            .and_then(|decoded| {
                // Another type's message would otherwise read as a row of zeros.
                if decoded.fields().next().is_none() && decoded.unknown_fields().next().is_some() {
                    return Err(invalid(&"it has only fields that the schema lacks"));
                }
                write_message(&decoded, 0, out).map_err(|error| invalid(&error))
            });
        (length, written)
    }
}

/// Returns None for a message that is read through its fields.
fn kind_of(kind: &ProtoKind) -> Option<Kind> {
    Some(match kind {
        ProtoKind::Double | ProtoKind::Float => Kind::Float,
        ProtoKind::Bool => Kind::Bool,
        ProtoKind::String | ProtoKind::Enum(_) => Kind::Text,
        ProtoKind::Bytes => Kind::Bytes,
        ProtoKind::Message(message) => match message.full_name().strip_prefix("google.protobuf.")? {
            "Timestamp" => Kind::Time,
            _ => wrapped(message).and_then(|field| kind_of(&field.kind())).unwrap_or(Kind::Text),
        },
        _ => Kind::Int,
    })
}

/// Returns the only field of a wrapper such as `google.protobuf.DoubleValue`.
fn wrapped(message: &MessageDescriptor) -> Option<FieldDescriptor> {
    let is_wrapper = message.package_name() == "google.protobuf" && message.name().ends_with("Value");
    message.get_field_by_name("value").filter(|field| is_wrapper && field.kind().as_message().is_none())
}

/// A message inside one of its own type is a column of JSON text, and so is any message once there is no more `room`.
fn outline(message: &MessageDescriptor, around: &mut Vec<MessageDescriptor>, room: &mut usize) -> Value {
    if around.contains(message) || around.len() > 16 || *room == 0 {
        return json!(Kind::Text);
    }
    *room = room.saturating_sub(message.fields().len());
    around.push(message.clone());
    let mut members = Map::new();
    for field in message.fields() {
        let kind = match field.kind() {
            ProtoKind::Message(entry) if field.is_map() => entry.map_entry_value_field().kind(),
            kind => kind,
        };
        let value = match (kind_of(&kind), kind.as_message()) {
            (None, Some(inner)) => outline(inner, around, room),
            (kind, _) => json!(kind),
        };
        let value = if field.is_map() {
            json!({ ANY_KEY: value })
        } else if field.is_list() {
            json!([value])
        } else {
            value
        };
        members.insert(field.name().into(), value);
    }
    around.pop();
    members.into()
}
