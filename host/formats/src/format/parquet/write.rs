use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{TimestampMicrosecondType, TimestampMillisecondType, TimestampNanosecondType};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Schema, SchemaRef, TimeUnit};
use contextor_model::{Field, arrow_schema};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;

use super::convert;
use crate::limits::MIB;

/// A row group waits in memory until it is written.
const ROW_GROUP_BYTES: usize = 32 * MIB;

pub struct ParquetWriter<W: Write + Send> {
    writer: ArrowWriter<W>,
    schema: SchemaRef,
    unit: TimeUnit,
}

impl<W: Write + Send> ParquetWriter<W> {
    pub fn new(target: W, fields: &[Field], unit: TimeUnit) -> io::Result<Self> {
        let empty = RecordBatch::new_empty(arrow_schema(fields));
        let stored = |(field, column): (&Field, &ArrayRef)| {
            arrow_schema::Field::new(&field.name, stored(column, unit).data_type().clone(), true)
        };
        let schema =
            Arc::new(Schema::new(fields.iter().zip(empty.columns()).map(stored).collect::<Vec<_>>()));
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let writer = ArrowWriter::try_new(target, schema.clone(), Some(properties)).map_err(cause)?;
        Ok(ParquetWriter { writer, schema, unit })
    }

    pub fn write(&mut self, rows: &RecordBatch) -> io::Result<()> {
        let columns = rows.columns().iter().map(|column| stored(column, self.unit)).collect();
        let rows = RecordBatch::try_new(self.schema.clone(), columns).map_err(io::Error::other)?;
        self.writer.write(&rows).map_err(cause)?;
        if self.writer.memory_size() > ROW_GROUP_BYTES { self.writer.flush().map_err(cause) } else { Ok(()) }
    }

    /// Adds to the file's metadata.
    pub fn note(&mut self, key: &str, value: String) {
        self.writer.append_key_value_metadata(KeyValue::new(key.into(), value));
    }

    pub fn finish(&mut self) -> io::Result<()> {
        self.writer.finish().map(drop).map_err(cause)
    }
}

/// Times are rounded down and marked as UTC, and floats that are not finite become null.
fn stored(column: &ArrayRef, unit: TimeUnit) -> ArrayRef {
    let Some(times) = column.as_primitive_opt::<TimestampNanosecondType>() else {
        return convert::native(column).array;
    };
    match unit {
        TimeUnit::Millisecond => Arc::new(
            times.unary::<_, TimestampMillisecondType>(|it| it.div_euclid(1_000_000)).with_timezone("UTC"),
        ),
        TimeUnit::Microsecond => Arc::new(
            times.unary::<_, TimestampMicrosecondType>(|it| it.div_euclid(1000)).with_timezone("UTC"),
        ),
        _ => Arc::new(times.clone().with_timezone("UTC")),
    }
}

/// Keeps the kind of an I/O error, by which a closed pipe is known.
fn cause(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(inner) => inner.downcast().map_or_else(io::Error::other, |cause| *cause),
        other => io::Error::other(other),
    }
}
