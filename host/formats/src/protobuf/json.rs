//! Writes a message as JSON. The library would write a map's keys in another order in each run.

use prost_reflect::{DynamicMessage, Kind as ProtoKind, MapKey, ReflectMessage, Value as ProtoValue};

use super::wrapped;
use crate::decode::transcode::check_size;
use crate::field::print::Value;
use crate::json::binary::{write_double, write_sequence, write_single};
use crate::json::write_value;

/// A field that the message leaves out has its default, unless the schema tells that from a field that is not set.
pub fn write_message(message: &DynamicMessage, depth: usize, out: &mut Vec<u8>) -> Result<(), String> {
    let descriptor = message.descriptor();
    if let Some(field) = wrapped(&descriptor) {
        return write(&message.get_field(&field), &field.kind(), depth, out);
    }
    if descriptor.package_name() == "google.protobuf" {
        let mut json = serde_json::to_value(message).map_err(|error| error.to_string())?;
        json.sort_all_objects();
        return serde_json::to_writer(out, &json).map_err(|error| error.to_string());
    }
    let fields = descriptor.fields().filter(|field| {
        let has_default = field.field_descriptor_proto().default_value.is_some();
        !field.supports_presence()
            || message.has_field(field)
            || has_default && field.containing_oneof().is_none()
    });
    write_object(
        fields,
        depth,
        out,
        |field| field.name(),
        |field, out| write(&message.get_field(field), &field.kind(), depth + 1, out),
    )
}

fn write_object<T>(
    mut members: impl Iterator<Item = T>,
    depth: usize,
    out: &mut Vec<u8>,
    name: impl Fn(&T) -> &str,
    value: impl Fn(&T, &mut Vec<u8>) -> Result<(), String>,
) -> Result<(), String> {
    let mut named = None;
    write_sequence(true, depth, out, |out| match named.take() {
        Some(member) => value(&member, out).map(|()| true),
        None => {
            named = members.next();
            Ok(named.as_ref().map(|member| write_value(Some(Value::Text(name(member))), out)).is_some())
        }
    })
}

fn write(value: &ProtoValue, kind: &ProtoKind, depth: usize, out: &mut Vec<u8>) -> Result<(), String> {
    match value {
        ProtoValue::Bool(truth) => write_value(Some(Value::Bool(*truth)), out),
        ProtoValue::I32(whole) => Value::Int((*whole).into()).print(out),
        ProtoValue::U32(whole) => Value::Int((*whole).into()).print(out),
        ProtoValue::I64(whole) => Value::Int(*whole).print(out),
        ProtoValue::U64(whole) => out.extend(itoa::Buffer::new().format(*whole).bytes()),
        ProtoValue::F32(number) => write_single(*number, out),
        ProtoValue::F64(number) => write_double(*number, out),
        ProtoValue::String(text) => write_value(Some(Value::Text(text)), out),
        ProtoValue::Bytes(bytes) => write_value(Some(Value::Bytes(bytes)), out),
        ProtoValue::EnumNumber(number) => match kind.as_enum().and_then(|names| names.get_value(*number)) {
            Some(known) => write_value(Some(Value::Text(known.name())), out),
            None => Value::Int((*number).into()).print(out),
        },
        ProtoValue::Message(message) => write_message(message, depth, out)?,
        ProtoValue::List(items) => {
            let mut items = items.iter();
            write_sequence(false, depth, out, |out| {
                // Two bytes can stand for a message whose every field has its default.
                check_size(out)?;
                items.next().map_or(Ok(false), |item| write(item, kind, depth + 1, out).map(|()| true))
            })?;
        }
        ProtoValue::Map(entries) => {
            let kind = kind.as_message().map_or(kind.clone(), |entry| entry.map_entry_value_field().kind());
            let mut entries: Vec<_> = entries.iter().collect();
            entries.sort_by_key(|(key, _)| *key);
            let members = entries.into_iter().map(|(key, value)| (key_text(key), value));
            write_object(
                members,
                depth,
                out,
                |(key, _)| key,
                |(_, value), out| check_size(out).and_then(|()| write(value, &kind, depth + 1, out)),
            )?;
        }
    }
    Ok(())
}

fn key_text(key: &MapKey) -> String {
    match key {
        MapKey::Bool(truth) => truth.to_string(),
        MapKey::I32(whole) => whole.to_string(),
        MapKey::I64(whole) => whole.to_string(),
        MapKey::U32(whole) => whole.to_string(),
        MapKey::U64(whole) => whole.to_string(),
        MapKey::String(text) => text.clone(),
    }
}
