//! Describes one row or key in a few words, for the summary.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type, TimestampNanosecondType};
use contextor_model::time::timestamp;
use contextor_model::wording::excerpt;
use contextor_model::{Field, Kind};

use super::key::{self, Keys};

const MAX_CHARS: usize = 160;

/// Returns text such as `id=a, value=21.5`. Nulls are left out.
pub fn row<'a>(fields: impl IntoIterator<Item = &'a Field>, columns: &[ArrayRef], row: usize) -> String {
    let present = fields.into_iter().zip(columns).filter(|(_, column)| column.is_valid(row));
    let cells = present.map(|(field, column)| {
        let value = match field.kind {
            Kind::Text => excerpt(column.as_string::<i32>().value(row), MAX_CHARS),
            Kind::Int => column.as_primitive::<Int64Type>().value(row).to_string(),
            Kind::Float => column.as_primitive::<Float64Type>().value(row).to_string(),
            Kind::Bool => column.as_boolean().value(row).to_string(),
            Kind::Time => timestamp(column.as_primitive::<TimestampNanosecondType>().value(row)).to_string(),
            Kind::Bytes => format!("({} bytes)", column.as_binary::<i32>().value(row).len()),
        };
        format!("{}={value}", field.name)
    });
    excerpt(&cells.collect::<Vec<_>>().join(", "), MAX_CHARS)
}

pub fn key(fields: &[Field], bytes: &[u8]) -> String {
    let column = key::column_of([bytes].into_iter());
    key::decode(Keys::of(Some(&column)), 1, fields)
        .map(|columns| row(fields, &columns, 0))
        .unwrap_or_default()
}
