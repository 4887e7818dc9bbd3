//! Converts a program's Arrow columns to the types of fields, as a Parquet file's columns are converted.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BinaryArray, RecordBatch, RecordBatchOptions, StringArray};
use arrow_schema::{DataType, Schema};
use contextor_formats::field::{Rule, convert};
use contextor_model::{Field, Kind, arrow_schema, index_of};

use crate::error::Error;

pub fn fields_of(schema: &Schema) -> Result<Vec<Field>, Error> {
    let mut fields = Vec::new();
    for column in schema.fields() {
        let (name, data_type) = (column.name(), column.data_type());
        let unknown = || wrong_column(name, format!("no field can hold the type {data_type}; cast it first"));
        if index_of(&fields, name).is_some() {
            return Err(wrong_column(name, "the schema has it twice".into()));
        }
        fields.push(Field::new(name, kind_of(data_type).ok_or_else(unknown)?));
    }
    Ok(fields)
}

/// Returns the batch with the order and the Arrow types of `fields`.
pub fn conform(batch: &RecordBatch, fields: &[Field]) -> Result<RecordBatch, Error> {
    let column = |field: &Field| {
        let wrong = |reason| wrong_column(&field.name, reason);
        let array = batch.column_by_name(&field.name).ok_or_else(|| wrong("the batch lacks it".into()))?;
        if kind_of(array.data_type()) != Some(field.kind) {
            return Err(wrong(format!(
                "it is {} in the batch, and {} in the source",
                array.data_type(),
                field.kind
            )));
        }
        let array = plain(array).map_err(wrong)?;
        let column = convert::read(&Rule::plain(field.clone()), &[array], batch.num_rows());
        match column.flaws.first() {
            Some((row, flaw)) => Err(wrong(format!("the value in row {row} {flaw}"))),
            None => Ok(column.array),
        }
    };
    let columns = fields.iter().map(column).collect::<Result<_, _>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    let batch = RecordBatch::try_new_with_options(arrow_schema(fields), columns, &options);
    Ok(batch.expect("each column has its field's type and the batch's length"))
}

fn kind_of(data_type: &DataType) -> Option<Kind> {
    match data_type {
        DataType::Dictionary(_, values) => kind_of(values),
        DataType::LargeUtf8 | DataType::Utf8View => Some(Kind::Text),
        DataType::LargeBinary | DataType::BinaryView => Some(Kind::Bytes),
        other => convert::kind_of(other),
    }
}

/// Unpacks dictionaries, and copies text and bytes to Arrow's ordinary layout.
fn plain(array: &ArrayRef) -> Result<ArrayRef, String> {
    let fits =
        |bytes: usize| i32::try_from(bytes).map_err(|_| "it holds over 2 GB; split the batch".to_owned());
    let text = |values: Vec<Option<&str>>| {
        fits(values.iter().flatten().map(|it| it.len()).sum())
            .map(|_| Arc::new(StringArray::from(values)) as _)
    };
    let bytes = |values: Vec<Option<&[u8]>>| {
        fits(values.iter().flatten().map(|it| it.len()).sum())
            .map(|_| Arc::new(BinaryArray::from(values)) as _)
    };
    match array.data_type() {
        DataType::Dictionary(..) => {
            let dictionary = array.as_any_dictionary();
            let values = arrow_select::take::take(dictionary.values(), dictionary.keys(), None);
            plain(&values.map_err(|error| error.to_string())?)
        }
        DataType::LargeUtf8 => text(array.as_string::<i64>().iter().collect()),
        DataType::Utf8View => text(array.as_string_view().iter().collect()),
        DataType::LargeBinary => bytes(array.as_binary::<i64>().iter().collect()),
        DataType::BinaryView => bytes(array.as_binary_view().iter().collect()),
        _ => Ok(array.clone()),
    }
}

fn wrong_column(column: &str, reason: String) -> Error {
    Error::Column { column: column.into(), reason }
}
