//! Writes a message for each row. A field goes to the message's field of the same name, and `a.b` to one inside `a`.

use std::ops::Range;

use contextor_model::connector::Refusal;
use contextor_model::time::SECOND;
use contextor_model::wording::{plain_name, quoted_list};
use contextor_model::{Field, Kind, Problem};
use prost_reflect::prost::Message;
use prost_reflect::{
    DynamicMessage, FieldDescriptor, Kind as ProtoKind, MessageDescriptor, Value as ProtoValue,
};

use super::{kind_of, wrapped};
use crate::encode::RowEncoder;
use crate::field::print::{Value, Values};

pub struct ProtobufEncoder {
    message: MessageDescriptor,
    /// For each column, its name and the fields that lead to its place in the message.
    targets: Vec<(String, Vec<FieldDescriptor>)>,
}

impl ProtobufEncoder {
    pub fn new(message: MessageDescriptor, fields: &[Field]) -> Result<Self, Vec<Problem>> {
        let (mut targets, mut problems) = (Vec::new(), Vec::new());
        for field in fields {
            match target(&message, field) {
                Ok(path) if targets.iter().any(|(_, other)| *other == path) => problems.push(
                    Problem::error(format!(
                        "`{}` and another field have the same place in the message",
                        field.name
                    ))
                    .cure("Leave one out with `select`."),
                ),
                Ok(path) => targets.push((field.name.clone(), path)),
                Err(problem) => problems.push(problem),
            }
        }
        if problems.is_empty() { Ok(ProtobufEncoder { message, targets }) } else { Err(problems) }
    }

    fn message(&self, columns: &[Values], row: usize) -> Result<DynamicMessage, String> {
        let mut message = DynamicMessage::new(self.message.clone());
        for ((name, path), values) in self.targets.iter().zip(columns) {
            let (Some(value), [outer @ .., last]) = (values.get(row), &path[..]) else { continue };
            let value = converted(value, &last.kind())
                .ok_or_else(|| format!("`{name}` does not fit in `{}`", last.full_name()))?;
            let Some(holder) =
                outer.iter().try_fold(&mut message, |it, field| it.get_field_mut(field).as_message_mut())
            else {
                continue;
            };
            if last
                .containing_oneof()
                .is_some_and(|oneof| oneof.fields().any(|other| holder.has_field(&other)))
            {
                return Err(format!("`{name}` and another field of its `oneof` both have a value"));
            }
            holder.try_set_field(last, value).map_err(|error| format!("`{name}`: {error}"))?;
        }
        Ok(message)
    }
}

fn target(
    message: &MessageDescriptor,
    Field { name, kind }: &Field,
) -> Result<Vec<FieldDescriptor>, Problem> {
    let (mut holder, mut path) = (Some(message.clone()), Vec::<FieldDescriptor>::new());
    for step in name.split('.') {
        let fields: Vec<FieldDescriptor> = holder.iter().flat_map(|it| it.fields()).collect();
        let alike = || fields.iter().find(|field| plain_name(field.name()) == plain_name(step));
        let Some(field) = fields.iter().find(|field| field.name() == step).or_else(alike) else {
            let known = quoted_list(fields.iter().map(FieldDescriptor::name));
            return Err(Problem::error(format!(
                "`{}` has no place for the field `{name}`",
                message.full_name()
            ))
            .cure(format!("With `select`, leave the field out or give it one of the names {known}.")));
        };
        holder = field.kind().as_message().cloned();
        path.push(field.clone());
    }
    let last = path
        .last()
        .map(FieldDescriptor::kind)
        .filter(|_| path.iter().all(|it| !it.is_list() && !it.is_map()));
    let is_enum = last.as_ref().is_some_and(|it| it.as_enum().is_some());
    match (last.as_ref().and_then(kind_of), kind) {
        (Some(wanted), _) if wanted == *kind => Ok(path),
        (Some(Kind::Float), Kind::Int) | (Some(Kind::Int), Kind::Float) => Ok(path),
        (Some(Kind::Text), Kind::Int) if is_enum => Ok(path),
        (Some(Kind::Text), Kind::Time) if !is_enum => Ok(path),
        (Some(wanted), _) => {
            Err(Problem::error(format!("`{name}` is {kind}, and the message wants {wanted} there"))
                .cure("Convert it with `compute`."))
        }
        (None, _) => Err(Problem::error(format!(
            "`{name}` is one value, and the message has a list, a map or a message there"
        ))
        .cure("Leave it out with `select`.")),
    }
}

/// Returns None if the value does not fit the type.
fn converted(value: Value, kind: &ProtoKind) -> Option<ProtoValue> {
    use ProtoKind::*;
    let whole = || match value {
        Value::Int(whole) => Some(i128::from(whole)),
        Value::Float(number) if number.fract() == 0.0 => Some(number as i128),
        _ => None,
    };
    Some(match (kind, value) {
        (Message(inner), _) => {
            let mut message = DynamicMessage::new(inner.clone());
            match (wrapped(inner), value) {
                (Some(field), _) => message.try_set_field(&field, converted(value, &field.kind())?).ok()?,
                (None, Value::Time(time)) => {
                    message
                        .try_set_field_by_name("seconds", ProtoValue::I64(time.div_euclid(SECOND)))
                        .ok()?;
                    message
                        .try_set_field_by_name("nanos", ProtoValue::I32(time.rem_euclid(SECOND) as i32))
                        .ok()?;
                }
                // A duration, say, as JSON writes it.
                (None, Value::Text(text)) => {
                    message = DynamicMessage::deserialize(inner.clone(), serde_json::json!(text)).ok()?
                }
                _ => return None,
            }
            ProtoValue::Message(message)
        }
        (Enum(names), Value::Text(name)) => {
            ProtoValue::EnumNumber(names.get_value_by_name(name).map(|it| it.number()).or(name.parse().ok())?)
        }
        (Enum(_), _) => ProtoValue::EnumNumber(whole()?.try_into().ok()?),
        (Double, Value::Float(number)) => ProtoValue::F64(number),
        (Double, _) => ProtoValue::F64(whole()? as f64),
        (Float, Value::Float(number)) => ProtoValue::F32(Some(number as f32).filter(|it| it.is_finite())?),
        (Float, _) => ProtoValue::F32(whole()? as f32),
        (Int32 | Sint32 | Sfixed32, _) => ProtoValue::I32(whole()?.try_into().ok()?),
        (Int64 | Sint64 | Sfixed64, _) => ProtoValue::I64(whole()?.try_into().ok()?),
        (Uint32 | Fixed32, _) => ProtoValue::U32(whole()?.try_into().ok()?),
        (Uint64 | Fixed64, _) => ProtoValue::U64(whole()?.try_into().ok()?),
        (Bool, Value::Bool(truth)) => ProtoValue::Bool(truth),
        (Bytes, Value::Bytes(bytes)) => ProtoValue::Bytes(bytes.to_vec().into()),
        (String, Value::Text(text)) => ProtoValue::String(text.into()),
        (String, Value::Time(time)) => ProtoValue::String(contextor_model::time::timestamp(time).to_string()),
        _ => return None,
    })
}

impl RowEncoder for ProtobufEncoder {
    fn media_type(&self) -> &'static str {
        "application/x-protobuf"
    }

    fn row(&self, columns: &[Values], row: usize, out: &mut Vec<u8>) {
        _ = self.message(columns, row).map(|message| message.encode(out));
    }

    fn record(&self, columns: &[Values], row: usize, out: &mut Vec<u8>) {
        _ = self.message(columns, row).map(|message| message.encode_length_delimited(out));
    }

    fn refusals(&self, columns: &[Values], rows: Range<usize>) -> Vec<Refusal> {
        rows.filter_map(|row| Some(Refusal { row, reason: self.message(columns, row).err()? })).collect()
    }

    fn ends_lines(&self) -> bool {
        false
    }
}
