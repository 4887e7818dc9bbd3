//! Reads a file in batches of bounded size. A batch has fewer rows once the pages show that its values are long.

use std::fs::File;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow_array::RecordBatch;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ParquetRecordBatchReader, RowSelection, RowSelector,
};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};

use super::budget::{MemoryBudget, Stop};
use super::pages::CheckedRowGroups;
use crate::limits::{EXPANDED_PAGE_BYTES, MIB, PARQUET_BATCH_BYTES};

const MAX_ROWS: usize = 8192;

pub struct Batches {
    file: Arc<File>,
    metadata: ArrowReaderMetadata,
    /// The columns to read, by their index in Parquet's schema.
    columns: Vec<usize>,
    next_row: u64,
    rows_per_batch: usize,
    reader: Option<(ParquetRecordBatchReader, MemoryBudget)>,
}

impl Batches {
    pub fn new(
        file: File,
        metadata: ArrowReaderMetadata,
        columns: Vec<usize>,
        first_row: u64,
    ) -> io::Result<Self> {
        let width = |column: &usize| metadata.parquet_schema().column(*column).type_length().max(8) as usize;
        let row_bytes = columns.iter().map(width).sum::<usize>().max(1);
        // Even a null takes the room of a value of fixed length.
        if row_bytes > EXPANDED_PAGE_BYTES {
            let limit = EXPANDED_PAGE_BYTES / MIB;
            return Err(io::Error::other(format!(
                "each of its rows is larger than the limit of {limit} MiB"
            )));
        }
        let rows_per_batch = (PARQUET_BATCH_BYTES / row_bytes).clamp(1, MAX_ROWS);
        Ok(Batches {
            file: Arc::new(file),
            metadata,
            columns,
            next_row: first_row,
            rows_per_batch,
            reader: None,
        })
    }

    pub fn read(&mut self) -> io::Result<Option<RecordBatch>> {
        loop {
            let (mut reader, budget) = match self.reader.take() {
                Some(open) => open,
                None => guarded(|| self.open())?,
            };
            budget.begin_batch();
            let batch = guarded(|| reader.next().transpose());
            match budget.stop() {
                Some(Stop::Rows(fewer)) => self.rows_per_batch = fewer,
                Some(Stop::Expansion(column)) => {
                    return Err(io::Error::other(format!(
                        "at column `{column}`, its pages unpack to more than the limit of {} MiB; write it with \
                         smaller pages, or name fewer `fields`",
                        EXPANDED_PAGE_BYTES / MIB
                    )));
                }
                None => {
                    let batch = batch?;
                    self.next_row += batch.as_ref().map_or(0, RecordBatch::num_rows) as u64;
                    self.reader = Some((reader, budget));
                    return Ok(batch);
                }
            }
        }
    }

    /// Opens a reader at the next row.
    fn open(&self) -> parquet::errors::Result<(ParquetRecordBatchReader, MemoryBudget)> {
        let (schema, metadata) = (self.metadata.parquet_schema(), self.metadata.metadata());
        let mask = ProjectionMask::leaves(schema, self.columns.iter().copied());
        let levels = parquet_to_arrow_field_levels(schema, mask, Some(self.metadata.schema().fields()))?;
        let (mut first_group, mut skipped) = (0, self.next_row as usize);
        while let Some(group) = metadata.row_groups().get(first_group)
            && let Some(rest) = skipped.checked_sub(group.num_rows() as usize)
        {
            (first_group, skipped) = (first_group + 1, rest);
        }
        let budget = MemoryBudget::new(self.rows_per_batch);
        let groups = CheckedRowGroups {
            file: self.file.clone(),
            metadata: metadata.clone(),
            first: first_group,
            budget: budget.clone(),
        };
        let selection = (skipped > 0 && groups.rows() > skipped).then(|| {
            RowSelection::from(vec![RowSelector::skip(skipped), RowSelector::select(groups.rows() - skipped)])
        });
        let reader = ParquetRecordBatchReader::try_new_with_row_groups(
            &levels,
            &groups,
            self.rows_per_batch,
            selection,
        )?;
        Ok((reader, budget))
    }
}

/// Calls the library, which may panic on a damaged file, and turns a panic into an error.
pub fn guarded<T, E: ToString>(read: impl FnOnce() -> Result<T, E>) -> io::Result<T> {
    match catch_unwind(AssertUnwindSafe(read)) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(error)) => {
            Err(io::Error::other(match error.to_string().split_once("Disabled feature at compile time: ") {
                Some((_, codec)) => {
                    format!("{codec} compression is not read; write the file with Snappy or Zstandard")
                }
                None => error.to_string(),
            }))
        }
        Err(_) => Err(io::Error::other("the Parquet file is damaged")),
    }
}
