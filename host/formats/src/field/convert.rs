//! Converts Arrow's many types to the six types of fields.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, BinaryArray, Float64Array, StringArray, new_null_array};
use arrow_schema::{DataType, TimeUnit};
use contextor_model::Kind;
use contextor_model::time::{DAY, MILLISECOND, SECOND};

use super::column::{self, Binary, Column};
use super::print::{Value, Values};
use super::time::OUT_OF_RANGE;
use super::{Raw, Rule};

/// Returns the field type for an Arrow type. Returns None for lists, maps and other types that no field can hold.
pub fn kind_of(data_type: &DataType) -> Option<Kind> {
    Some(match data_type {
        DataType::Boolean => Kind::Bool,
        DataType::Decimal128(..=18, 0) => Kind::Int,
        DataType::Decimal128(_, 0) | DataType::Utf8 | DataType::Null => Kind::Text,
        DataType::Float16 | DataType::Float32 | DataType::Float64 | DataType::Decimal128(..) => Kind::Float,
        DataType::Timestamp(..) | DataType::Date32 => Kind::Time,
        DataType::Binary | DataType::FixedSizeBinary(_) => Kind::Bytes,
        whole if whole.is_integer() => Kind::Int,
        _ => return None,
    })
}

/// Converts a field's inputs to the field's column. An array that already is what the rule asks for passes unchanged.
/// Any other is printed, and read as text would be.
pub fn read(rule: &Rule, inputs: &[ArrayRef], rows: usize) -> Column {
    let is_local = |input: &ArrayRef| {
        rule.time.zone.is_some()
            && matches!(input.data_type(), DataType::Timestamp(_, None) | DataType::Date32)
    };
    let mut natives: Vec<Column> = inputs.iter().map(native).collect();
    if let [only] = &natives[..]
        && *only.array.data_type() == rule.kind.data_type()
        && (rule.missing.is_empty() && rule.default.is_none() && !is_local(&inputs[0]))
    {
        return natives.remove(0);
    }
    let values: Vec<Values> = natives.iter().map(|native| Values::of(&native.array)).collect();
    let (mut text, mut spans) = (Vec::new(), Vec::with_capacity(rows));
    for row in 0..rows {
        let start = text.len();
        let print = |(position, values): (usize, &Values)| {
            text.extend((position > 0).then_some(b' '));
            match values.get(row)? {
                Value::Bytes(bytes) => text.extend_from_slice(bytes),
                value => value.print(&mut text),
            }
            text.pop_if(|last| *last == b'Z' && is_local(&inputs[position]));
            Some(())
        };
        let is_given = values.iter().enumerate().try_for_each(print).is_some() && !values.is_empty();
        spans.push(is_given.then_some(start..text.len()));
    }
    let cells = spans.into_iter().map(|span| span.map_or(Raw::default(), |span| Raw::quoted(&text[span])));
    let mut column = column::read(rule, Binary::AsItIs, cells);
    column.flaws.extend(natives.into_iter().flat_map(|native| native.flaws));
    column
}

/// Returns the same values in one of the types of fields. Numbers that might not fit become text.
pub fn native(array: &ArrayRef) -> Column {
    let finite = |value: f64| value.is_finite().then_some(value);
    let array: ArrayRef = match array.data_type() {
        DataType::Int8 => widen::<Int8Type>(array),
        DataType::Int16 => widen::<Int16Type>(array),
        DataType::Int32 => widen::<Int32Type>(array),
        DataType::UInt8 => widen::<UInt8Type>(array),
        DataType::UInt16 => widen::<UInt16Type>(array),
        DataType::UInt32 => widen::<UInt32Type>(array),
        DataType::UInt64 => spell(array, |row| array.as_primitive::<UInt64Type>().value(row).to_string()),
        DataType::Decimal128(..) => {
            spell(array, |row| array.as_primitive::<Decimal128Type>().value_as_string(row))
        }
        DataType::Float16 => floats::<Float16Type>(array, |value| finite(value.to_f64())),
        // Convert through the decimal digits, so that 21.3 does not become 21.299999237060547.
        DataType::Float32 => {
            floats::<Float32Type>(array, |value| finite(ryu::Buffer::new().format(value).parse().ok()?))
        }
        DataType::Float64 => floats::<Float64Type>(array, finite),
        DataType::Date32 => return times::<Date32Type>(array, DAY),
        DataType::Timestamp(TimeUnit::Second, _) => return times::<TimestampSecondType>(array, SECOND),
        DataType::Timestamp(TimeUnit::Millisecond, _) => {
            return times::<TimestampMillisecondType>(array, MILLISECOND);
        }
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            return times::<TimestampMicrosecondType>(array, 1000);
        }
        DataType::Timestamp(TimeUnit::Nanosecond, _) => return times::<TimestampNanosecondType>(array, 1),
        DataType::FixedSizeBinary(_) => {
            Arc::new(array.as_fixed_size_binary().iter().collect::<BinaryArray>())
        }
        DataType::Boolean | DataType::Int64 | DataType::Utf8 | DataType::Binary => array.clone(),
        _ => new_null_array(&DataType::Utf8, array.len()),
    };
    Column::of(array, Vec::new())
}

fn widen<T: ArrowPrimitiveType<Native: Into<i64>>>(array: &ArrayRef) -> ArrayRef {
    Arc::new(array.as_primitive::<T>().unary::<_, Int64Type>(Into::into))
}

fn floats<T: ArrowPrimitiveType>(array: &ArrayRef, convert: impl Fn(T::Native) -> Option<f64>) -> ArrayRef {
    let floats: Float64Array = array.as_primitive::<T>().unary_opt(convert);
    Arc::new(floats)
}

fn spell(array: &ArrayRef, spelling: impl Fn(usize) -> String) -> ArrayRef {
    Arc::new((0..array.len()).map(|row| array.is_valid(row).then(|| spelling(row))).collect::<StringArray>())
}

fn times<T: ArrowPrimitiveType<Native: Into<i64>>>(array: &ArrayRef, unit: i64) -> Column {
    let scale = |count: T::Native| count.into().checked_mul(unit);
    let times = array.as_primitive::<T>().unary_opt::<_, TimestampNanosecondType>(scale);
    let lost = (0..array.len()).filter(|row| times.is_null(*row) && array.is_valid(*row));
    let flaws = lost.map(|row| (row, OUT_OF_RANGE)).collect();
    Column::of(Arc::new(times), flaws)
}
