//! Avro's values and schemas as JSON. A union is the value that it holds, and a logical type is what it stands for.

use apache_avro::schema::{Name, NamespaceRef, ResolvedSchema};
use apache_avro::types::Value as Avro;
use apache_avro::{BigDecimal, Schema};
use contextor_model::Kind;
use contextor_model::time::{DAY, MILLISECOND};
use jiff::civil::Time;
use serde_json::{Map, Value as Json, json};

use crate::decode::named::wider;
use crate::decode::transcode::check_size;
use crate::field::print::Value;
use crate::json::binary::{ANY_KEY, write_double, write_single, write_time};
use crate::json::write_value;
use crate::limits::COLUMNS;

/// A schema's named types, and the namespace in which names are looked up.
#[derive(Clone, Copy)]
struct Scope<'a>(&'a ResolvedSchema<'a>, NamespaceRef<'a>);

impl<'a> Scope<'a> {
    /// Follows a reference, and enters a record's namespace.
    fn enter(self, schema: &'a Schema) -> (Self, &'a Schema) {
        let schema = match schema {
            Schema::Ref { name } => {
                self.0.get_names().get(&*name.fully_qualified_name(self.1)).map_or(schema, |it| *it)
            }
            _ => schema,
        };
        (Scope(self.0, schema.name().and_then(Name::namespace).or(self.1)), schema)
    }
}

pub fn write(record: &Avro, schema: &ResolvedSchema, out: &mut Vec<u8>) -> Result<(), String> {
    write_in(Scope(schema, None), record, schema.get_schemata()[0], out)
}

fn write_in<'a>(scope: Scope<'a>, value: &Avro, schema: &'a Schema, out: &mut Vec<u8>) -> Result<(), String> {
    let (scope, schema) = scope.enter(schema);
    let text = |text: &str, out: &mut Vec<u8>| write_value(Some(Value::Text(text)), out);
    let mut members = |members: &mut dyn Iterator<Item = (Option<&String>, &Avro, &'a Schema)>,
                       brackets: &[u8; 2]| {
        out.push(brackets[0]);
        for (name, value, schema) in members {
            name.inspect(|name| text(name, out));
            out.extend(name.map(|_| b':'));
            write_in(scope, value, schema, out)?;
            out.push(b',');
            check_size(out)?;
        }
        out.pop_if(|last| *last == b',');
        out.push(brackets[1]);
        Ok(())
    };
    let time = |count: i64, unit: i64| i128::from(count) * i128::from(unit);
    // A local time has no `Z`, and so is in the field's `zone`.
    let local = |time: i128, out: &mut Vec<u8>| write_time(time, out).map(|()| _ = out.remove(out.len() - 2));
    let clock =
        |time: i128| Time::MIN.wrapping_add(jiff::SignedDuration::from_nanos(time as i64)).to_string();
    match (value, schema) {
        (Avro::Record(values), Schema::Record(record)) => {
            return members(
                &mut values
                    .iter()
                    .zip(&record.fields)
                    .map(|((name, it), field)| (Some(name), it, &field.schema)),
                b"{}",
            );
        }
        (Avro::Array(values), Schema::Array(array)) => {
            return members(&mut values.iter().map(|it| (None, it, &*array.items)), b"[]");
        }
        (Avro::Map(values), Schema::Map(map)) => {
            // The library loses the order of the keys, and equal input must give equal output.
            let mut entries: Vec<_> = values.iter().map(|(name, it)| (Some(name), it, &*map.types)).collect();
            entries.sort_by_key(|(name, ..)| *name);
            return members(&mut entries.into_iter(), b"{}");
        }
        (Avro::Union(index, value), Schema::Union(union))
            if let Some(variant) = union.variants().get(*index as usize) =>
        {
            write_in(scope, value, variant, out)?;
        }
        (Avro::Boolean(truth), _) => write_value(Some(Value::Bool(*truth)), out),
        (Avro::Int(whole), _) => Value::Int((*whole).into()).print(out),
        (Avro::Long(whole), _) => Value::Int(*whole).print(out),
        (Avro::Float(number), _) => write_single(*number, out),
        (Avro::Double(number), _) => write_double(*number, out),
        (Avro::Bytes(bytes) | Avro::Fixed(_, bytes), _) => write_value(Some(Value::Bytes(bytes)), out),
        (Avro::String(name) | Avro::Enum(_, name), _) => text(name, out),
        (Avro::Uuid(id), _) => text(&id.to_string(), out),
        (Avro::Decimal(digits), Schema::Decimal(decimal)) => {
            write_decimal(&BigDecimal::new(digits.clone().into(), decimal.scale as i64), out)?
        }
        (Avro::BigDecimal(number), _) => write_decimal(number, out)?,
        (Avro::Date(days), _) => local(time((*days).into(), DAY), out)?,
        (Avro::TimeMillis(count), _) => text(&clock(time((*count).into(), MILLISECOND)), out),
        (Avro::TimeMicros(count), _) => text(&clock(time(*count, 1000)), out),
        (Avro::TimestampMillis(count), _) => write_time(time(*count, MILLISECOND), out)?,
        (Avro::TimestampMicros(count), _) => write_time(time(*count, 1000), out)?,
        (Avro::TimestampNanos(count), _) => write_time(time(*count, 1), out)?,
        (Avro::LocalTimestampMillis(count), _) => local(time(*count, MILLISECOND), out)?,
        (Avro::LocalTimestampMicros(count), _) => local(time(*count, 1000), out)?,
        (Avro::LocalTimestampNanos(count), _) => local(time(*count, 1), out)?,
        (Avro::Duration(length), _) => {
            let (months, days, millis) =
                (u32::from(length.months()), u32::from(length.days()), u32::from(length.millis()));
            text(&format!("P{months}M{days}DT{}.{:03}S", millis / 1000, millis % 1000), out);
        }
        _ => write_value(None, out),
    }
    Ok(())
}

fn write_decimal(number: &BigDecimal, out: &mut Vec<u8>) -> Result<(), String> {
    let (digits, scale) = number.as_bigint_and_scale();
    if digits.bits() > 256 {
        return Err("a decimal has more than the limit of 77 digits".into());
    }
    match scale {
        0 => out.extend(digits.to_string().bytes()),
        _ => write_double(format!("{digits}e{}", -i128::from(scale)).parse().unwrap_or(f64::NAN), out),
    }
    Ok(())
}

/// See [`crate::json::binary::Documents::outline`].
pub fn outline(schema: &ResolvedSchema) -> Json {
    let mut room = COLUMNS;
    outline_in(Scope(schema, None), schema.get_schemata()[0], &mut Vec::new(), &mut room)
}

/// A record inside one of its own type is a column of JSON text, and so is any record once there is no more `room`.
fn outline_in<'a>(
    scope: Scope<'a>,
    schema: &'a Schema,
    around: &mut Vec<&'a Name>,
    room: &mut usize,
) -> Json {
    let (scope, schema) = scope.enter(schema);
    json!(match schema {
        Schema::Record(record) if !around.contains(&&record.name) && around.len() <= 16 && *room > 0 => {
            *room = room.saturating_sub(record.fields.len());
            around.push(&record.name);
            let members =
                record.fields.iter().map(|it| (it.name.clone(), outline_in(scope, &it.schema, around, room)));
            let members: Map<_, _> = members.collect();
            around.pop();
            return members.into();
        }
        Schema::Array(array) => return json!([outline_in(scope, &array.items, around, room)]),
        Schema::Map(map) => return json!({ ANY_KEY: outline_in(scope, &map.types, around, room) }),
        Schema::Union(union) => {
            let variants = union.variants().iter().filter(|variant| !matches!(variant, Schema::Null));
            let mut outlines: Vec<Json> = variants.map(|it| outline_in(scope, it, around, room)).collect();
            if outlines.len() == 1 {
                return outlines.remove(0);
            }
            outlines
                .into_iter()
                .map(|it| serde_json::from_value(it).ok())
                .reduce(wider)
                .flatten()
                .unwrap_or(Kind::Text)
        }
        Schema::Boolean => Kind::Bool,
        Schema::Int | Schema::Long => Kind::Int,
        Schema::Decimal(decimal) if decimal.scale == 0 =>
            if decimal.precision.get() <= 18 {
                Kind::Int
            } else {
                Kind::Text
            },
        Schema::Float | Schema::Double | Schema::Decimal(_) | Schema::BigDecimal => Kind::Float,
        Schema::Bytes | Schema::Fixed(_) => Kind::Bytes,
        Schema::Date | Schema::TimestampMillis | Schema::TimestampMicros | Schema::TimestampNanos =>
            Kind::Time,
        Schema::LocalTimestampMillis | Schema::LocalTimestampMicros | Schema::LocalTimestampNanos =>
            Kind::Time,
        _ => Kind::Text,
    })
}
