use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::TimestampNanosecondType;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Schema, SchemaRef};
use contextor_model::{Field, arrow_schema};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;

use super::convert;
use crate::limits::MIB;

/// A row group waits in memory until it is written.
const ROW_GROUP_BYTES: usize = 32 * MIB;

pub struct ParquetWriter<W: Write + Send> {
    writer: ArrowWriter<W>,
    schema: SchemaRef,
}

impl<W: Write + Send> ParquetWriter<W> {
    pub fn new(target: W, fields: &[Field]) -> io::Result<Self> {
        let empty = RecordBatch::new_empty(arrow_schema(fields));
        let stored = |(field, column): (&Field, &ArrayRef)| {
            arrow_schema::Field::new(&field.name, stored(column).data_type().clone(), true)
        };
        let schema =
            Arc::new(Schema::new(fields.iter().zip(empty.columns()).map(stored).collect::<Vec<_>>()));
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let writer = ArrowWriter::try_new(target, schema.clone(), Some(properties)).map_err(cause)?;
        Ok(ParquetWriter { writer, schema })
    }

    pub fn write(&mut self, rows: &RecordBatch) -> io::Result<()> {
        let columns = rows.columns().iter().map(stored).collect();
        let rows = RecordBatch::try_new(self.schema.clone(), columns).map_err(io::Error::other)?;
        self.writer.write(&rows).map_err(cause)?;
        if self.writer.memory_size() > ROW_GROUP_BYTES { self.writer.flush().map_err(cause) } else { Ok(()) }
    }

    pub fn finish(&mut self) -> io::Result<()> {
        self.writer.finish().map(drop).map_err(cause)
    }
}

/// Times are marked as UTC, and floats that are not finite become null.
fn stored(column: &ArrayRef) -> ArrayRef {
    match column.as_primitive_opt::<TimestampNanosecondType>() {
        Some(times) => Arc::new(times.clone().with_timezone("UTC")),
        None => convert::native(column).array,
    }
}

/// Keeps the kind of an I/O error, by which a closed pipe is known.
fn cause(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(inner) => inner.downcast().map_or_else(io::Error::other, |cause| *cause),
        other => io::Error::other(other),
    }
}
