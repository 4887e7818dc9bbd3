//! Writes a Parquet file.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{TimestampMicrosecondType, TimestampMillisecondType, TimestampNanosecondType};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Schema, SchemaRef};
use contextor_model::{Field, arrow_schema};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::metadata::{KeyValue, ParquetMetaDataReader};
use parquet::file::properties::WriterProperties;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::encode::{WholeFileEncoder, WholeFileWriter};
use crate::field::convert;
use crate::limits::MIB;

/// A row group waits in memory until it is written.
const ROW_GROUP_BYTES: usize = 32 * MIB;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ParquetEncoder {
    /// What times are counted in. Nanoseconds unless given; Spark reads only `us` and `ms`.
    unit: Option<Unit>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Unit {
    Ms,
    Us,
    Ns,
}

impl WholeFileEncoder for ParquetEncoder {
    fn create(
        &self,
        target: Box<dyn Write + Send>,
        fields: &[Field],
    ) -> io::Result<Box<dyn WholeFileWriter>> {
        let unit = self.unit.unwrap_or(Unit::Ns);
        let empty = RecordBatch::new_empty(arrow_schema(fields));
        let stored = |(field, column): (&Field, &ArrayRef)| {
            arrow_schema::Field::new(&field.name, stored(column, unit).data_type().clone(), true)
        };
        let schema =
            Arc::new(Schema::new(fields.iter().zip(empty.columns()).map(stored).collect::<Vec<_>>()));
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let writer = ArrowWriter::try_new(target, schema.clone(), Some(properties)).map_err(cause)?;
        Ok(Box::new(ParquetWriter { writer, schema, unit }))
    }

    fn metadata(&self, file: &File, key: &str) -> Option<String> {
        let metadata = ParquetMetaDataReader::new().parse_and_finish(file).ok()?;
        metadata.file_metadata().key_value_metadata()?.iter().find(|entry| entry.key == key)?.value.clone()
    }
}

struct ParquetWriter {
    writer: ArrowWriter<Box<dyn Write + Send>>,
    schema: SchemaRef,
    unit: Unit,
}

impl WholeFileWriter for ParquetWriter {
    fn write(&mut self, rows: &RecordBatch) -> io::Result<()> {
        let columns = rows.columns().iter().map(|column| stored(column, self.unit)).collect();
        let rows = RecordBatch::try_new(self.schema.clone(), columns).map_err(io::Error::other)?;
        self.writer.write(&rows).map_err(cause)?;
        if self.writer.memory_size() > ROW_GROUP_BYTES { self.writer.flush().map_err(cause) } else { Ok(()) }
    }

    fn set_metadata(&mut self, key: &str, value: String) {
        self.writer.append_key_value_metadata(KeyValue::new(key.into(), value));
    }

    fn finish(&mut self) -> io::Result<()> {
        self.writer.finish().map(drop).map_err(cause)
    }
}

/// Returns the column as it is stored. Times are rounded down and marked as UTC, and floats that are not finite become
/// null.
fn stored(column: &ArrayRef, unit: Unit) -> ArrayRef {
    let Some(times) = column.as_primitive_opt::<TimestampNanosecondType>() else {
        return convert::native(column).array;
    };
    match unit {
        Unit::Ms => Arc::new(
            times.unary::<_, TimestampMillisecondType>(|it| it.div_euclid(1_000_000)).with_timezone("UTC"),
        ),
        Unit::Us => Arc::new(
            times.unary::<_, TimestampMicrosecondType>(|it| it.div_euclid(1000)).with_timezone("UTC"),
        ),
        Unit::Ns => Arc::new(times.clone().with_timezone("UTC")),
    }
}

/// Converts the error, and keeps the kind of an I/O error, by which a closed pipe is recognised.
fn cause(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(inner) => inner.downcast().map_or_else(io::Error::other, |cause| *cause),
        other => io::Error::other(other),
    }
}
