//! Opens a Parquet file for reading.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, FieldRef, Fields, Schema, SchemaRef, TimeUnit};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Type as PhysicalType;
use parquet::schema::types::TypePtr;

use super::batches::{Batches, guarded};
use crate::decode::whole_file::WholeFile;

struct ParquetFile {
    file: File,
    metadata: ArrowReaderMetadata,
}

pub fn open(path: &Path) -> io::Result<Box<dyn WholeFile>> {
    // Parquet's own types are enough, and spare the many ways in which Arrow can hold the same values.
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let file = File::open(path)?;
    let metadata = guarded(|| with_int96_in_microseconds(ArrowReaderMetadata::load(&file, options)?))?;
    Ok(Box::new(ParquetFile { file, metadata }))
}

impl WholeFile for ParquetFile {
    fn schema(&self) -> SchemaRef {
        self.metadata.schema().clone()
    }

    fn rows(&self) -> u64 {
        self.metadata.metadata().file_metadata().num_rows().max(0) as u64
    }

    fn read(
        self: Box<Self>,
        columns: &HashSet<&[String]>,
        first_row: u64,
    ) -> io::Result<Box<dyn Iterator<Item = io::Result<RecordBatch>>>> {
        let all = self.metadata.parquet_schema().columns().iter().enumerate();
        let wanted = all.filter(|(_, column)| columns.contains(column.path().parts()));
        let indexes = wanted.map(|(index, _)| index).collect();
        let mut batches = Batches::new(self.file, self.metadata, indexes, first_row)?;
        Ok(Box::new(std::iter::from_fn(move || batches.read().transpose())))
    }
}

/// In nanoseconds, a legacy timestamp such as 9999-01-01 would wrap around to another date.
fn with_int96_in_microseconds(metadata: ArrowReaderMetadata) -> parquet::errors::Result<ArrowReaderMetadata> {
    let schema = metadata.parquet_schema();
    if !schema.columns().iter().any(|column| column.physical_type() == PhysicalType::INT96) {
        return Ok(metadata);
    }
    let fields = in_microseconds(metadata.schema().fields(), schema.root_schema().get_fields());
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
    ArrowReaderMetadata::try_new(metadata.metadata().clone(), options)
}

fn in_microseconds(fields: &Fields, columns: &[TypePtr]) -> Fields {
    let convert = |(field, column): (&FieldRef, &TypePtr)| {
        field.as_ref().clone().with_data_type(match field.data_type() {
            DataType::Timestamp(_, zone) if column.get_physical_type() == PhysicalType::INT96 => {
                DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
            }
            DataType::Struct(members) => DataType::Struct(in_microseconds(members, column.get_fields())),
            other => other.clone(),
        })
    };
    fields.iter().zip(columns).map(convert).collect()
}
