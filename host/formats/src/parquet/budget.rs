//! Counts the memory that a reader's open pages take, and that its next batch may take.

use std::sync::Arc;

use parking_lot::Mutex;
use parquet::basic::{Encoding, Type};
use parquet::column::page::Page;
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::ColumnDescPtr;

use super::encodings::{delta_count, delta_maximum, longest_entry, values};
use crate::limits::{EXPANDED_PAGE_BYTES, PAGE_EXPANSION, PARQUET_BATCH_BYTES};

/// Why a page was not passed to the decoder.
pub enum Stop {
    /// A batch must have at most this many rows.
    Rows(usize),
    /// The pages unpack to too much, at the column with this name.
    Expansion(String),
}

/// The budget that the columns of one reader share.
#[derive(Clone)]
pub struct MemoryBudget(Arc<Mutex<Usage>>);

#[derive(Default)]
struct Usage {
    rows_per_batch: usize,
    batch: u64,
    /// The bytes that a row may take from dictionaries and from the rows before it.
    row_bytes: usize,
    /// The bytes of the pages that this batch has used up.
    page_bytes: usize,
    /// By how much the open pages exceed their allowed expansion.
    excess: usize,
    stop: Option<Stop>,
}

impl MemoryBudget {
    pub fn new(rows_per_batch: usize) -> Self {
        MemoryBudget(Arc::new(Mutex::new(Usage { rows_per_batch, ..Usage::default() })))
    }

    pub fn begin_batch(&self) {
        let mut usage = self.0.lock();
        (usage.batch, usage.page_bytes) = (usage.batch + 1, 0);
    }

    pub fn stop(&self) -> Option<Stop> {
        self.0.lock().stop.take()
    }
}

pub fn damaged() -> ParquetError {
    ParquetError::General("a page is damaged".into())
}

impl Usage {
    fn halt(&mut self, stop: Stop) -> Result<()> {
        self.stop = Some(stop);
        Err(ParquetError::General("a page was held back".into()))
    }

    fn check_batch(&mut self) -> Result<()> {
        let rows = self.rows_per_batch;
        if rows == 1 || self.row_bytes.saturating_mul(rows).max(self.page_bytes) <= PARQUET_BATCH_BYTES {
            return Ok(());
        }
        self.halt(Stop::Rows((PARQUET_BATCH_BYTES / self.row_bytes.max(1)).min(rows / 4).max(1)))
    }
}

/// One column's part of the budget.
pub struct ColumnBudget {
    budget: MemoryBudget,
    column: ColumnDescPtr,
    /// The sizes in the last header that was read: on disk and unpacked.
    pub sizes: Option<(usize, usize)>,
    /// The excess of the dictionary, and the excess of the data page.
    excess: [usize; 2],
    longest: usize,
    /// The batch in which the data page was opened, and the page's size.
    page: (u64, usize),
}

impl ColumnBudget {
    pub fn new(budget: MemoryBudget, column: ColumnDescPtr) -> Self {
        ColumnBudget { budget, column, sizes: None, excess: [0; 2], longest: 0, page: (0, 0) }
    }

    /// Records that the open data page takes this many bytes. Fails past the limit.
    pub fn hold(&mut self, bytes: usize) -> Result<()> {
        let (packed, _) = self.sizes.ok_or_else(damaged)?;
        let excess = bytes.saturating_sub(packed.saturating_mul(PAGE_EXPANSION));
        let mut usage = self.budget.0.lock();
        usage.excess = usage.excess - std::mem::replace(&mut self.excess[1], excess) + excess;
        if usage.excess > EXPANDED_PAGE_BYTES {
            return usage.halt(Stop::Expansion(self.column.path().string()));
        }
        Ok(())
    }

    pub fn admit(&mut self, page: &Page) -> Result<()> {
        let bytes = page.buffer().len();
        let mut longest = self.column.type_length().max(0) as usize;
        if page.is_dictionary_page() {
            if page.num_values() as usize > bytes {
                return Err(damaged());
            }
            if self.column.physical_type() == Type::BYTE_ARRAY {
                longest = longest_entry(page.buffer());
            }
            self.budget.0.lock().excess -= self.excess[0];
            self.excess = [self.excess[1], 0];
        } else if matches!(page.encoding(), Encoding::DELTA_BYTE_ARRAY | Encoding::DELTA_LENGTH_BYTE_ARRAY) {
            longest = longest.max(self.longest_prefix(page)?);
        }
        let mut usage = self.budget.0.lock();
        usage.row_bytes += longest.saturating_sub(self.longest);
        self.longest = self.longest.max(longest);
        if page.is_data_page() {
            let (batch, used_up) = std::mem::replace(&mut self.page, (usage.batch, bytes));
            usage.page_bytes += if batch == usage.batch { used_up } else { 0 };
        }
        usage.check_batch()
    }

    /// Returns the longest prefix that a value of a delta-encoded page shares with the value before it.
    fn longest_prefix(&mut self, page: &Page) -> Result<usize> {
        let values = values(page, self.column.max_def_level()).ok_or_else(damaged)?;
        if values.is_empty() {
            return Ok(0);
        }
        // The decoder unpacks all the lengths at once.
        let count = delta_count(values).ok_or_else(damaged)?;
        self.hold(page.buffer().len().saturating_add(count.saturating_mul(8)))?;
        if page.encoding() == Encoding::DELTA_LENGTH_BYTE_ARRAY {
            return Ok(0);
        }
        let prefixes = delta_maximum(values).filter(|(_, suffixes)| delta_count(suffixes) == Some(count));
        Ok(prefixes.ok_or_else(damaged)?.0.min(values.len()))
    }
}
