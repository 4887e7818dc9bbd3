//! Hands pages to the library's decoder only while the unpacked pages fit in memory.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::sync::Arc;

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use parking_lot::Mutex;
use parquet::arrow::arrow_reader::RowGroups;
use parquet::basic::Compression;
use parquet::column::page::{Page, PageIterator, PageMetadata, PageReader};
use parquet::errors::Result;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use super::budget::{ColumnBudget, MemoryBudget, damaged};
use super::encodings::{HEADER_START_BYTES, page_sizes};

/// The row groups from `first` on.
#[derive(Clone)]
pub struct CheckedRowGroups {
    pub file: Arc<File>,
    pub metadata: Arc<ParquetMetaData>,
    pub first: usize,
    pub budget: MemoryBudget,
}

impl CheckedRowGroups {
    pub fn rows(&self) -> usize {
        self.row_groups().fold(0, |rows, group| rows.saturating_add(group.num_rows() as usize))
    }
}

impl RowGroups for CheckedRowGroups {
    fn num_rows(&self) -> usize {
        self.rows()
    }

    fn column_chunks(&self, index: usize) -> Result<Box<dyn PageIterator>> {
        let share = ColumnBudget::new(
            self.budget.clone(),
            self.metadata.file_metadata().schema_descr().column(index),
        );
        Ok(Box::new(ColumnChunks { groups: self.clone(), index, share: Arc::new(Mutex::new(share)) }))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(self.metadata.row_groups().iter().skip(self.first))
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.metadata
    }
}

struct ColumnChunks {
    groups: CheckedRowGroups,
    index: usize,
    share: Arc<Mutex<ColumnBudget>>,
}

impl PageIterator for ColumnChunks {}

impl Iterator for ColumnChunks {
    type Item = Result<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        let group = self.groups.metadata.row_groups().get(self.groups.first)?;
        self.groups.first += 1;
        let open = || {
            let mut chunk = group.column(self.index).clone();
            // The library would inflate a page to any size, whatever its header says.
            let is_gzip = matches!(chunk.compression(), Compression::GZIP(_));
            if is_gzip {
                chunk = chunk.into_builder().set_compression(Compression::UNCOMPRESSED).build()?;
            }
            let file = Arc::new(CheckedFile { file: self.groups.file.clone(), share: self.share.clone() });
            let pages = SerializedPageReader::new(file, &chunk, group.num_rows() as usize, None)?;
            Ok(Box::new(CheckedPages { pages, share: self.share.clone(), is_gzip }) as Box<dyn PageReader>)
        };
        Some(open())
    }
}

/// The library reads each header through `get_read`, and then the page through `get_bytes`.
struct CheckedFile {
    file: Arc<File>,
    share: Arc<Mutex<ColumnBudget>>,
}

impl Length for CheckedFile {
    fn len(&self) -> u64 {
        self.file.len()
    }
}

impl ChunkReader for CheckedFile {
    type T = Header;

    fn get_read(&self, start: u64) -> Result<Header> {
        Ok(Header { rest: self.file.get_read(start)?, start: None, share: self.share.clone() })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        if start.saturating_add(length as u64) > self.len() {
            return Err(damaged());
        }
        let mut share = self.share.lock();
        let (_, unpacked) = share.sizes.ok_or_else(damaged)?;
        share.hold(unpacked)?;
        self.file.get_bytes(start, length)
    }
}

/// Reads a page's header, and records the page's sizes at the first read. The library also opens readers that it does
/// not use.
struct Header {
    rest: <File as ChunkReader>::T,
    start: Option<Cursor<Vec<u8>>>,
    share: Arc<Mutex<ColumnBudget>>,
}

impl Read for Header {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let start = match &mut self.start {
            Some(start) => start,
            None => {
                let mut start = Vec::new();
                self.rest.by_ref().take(HEADER_START_BYTES).read_to_end(&mut start)?;
                self.share.lock().sizes = page_sizes(&start);
                self.start.insert(Cursor::new(start))
            }
        };
        start.chain(&mut self.rest).read(buffer)
    }
}

struct CheckedPages {
    pages: SerializedPageReader<CheckedFile>,
    share: Arc<Mutex<ColumnBudget>>,
    is_gzip: bool,
}

impl PageReader for CheckedPages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let Some(mut page) = self.pages.get_next_page()? else { return Ok(None) };
        let mut share = self.share.lock();
        if self.is_gzip {
            inflate(&mut page, share.sizes.ok_or_else(damaged)?.1)?;
        }
        share.admit(&page)?;
        Ok(Some(page))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.pages.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.pages.skip_next_page()
    }
}

impl Iterator for CheckedPages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

fn inflate(page: &mut Page, size: usize) -> Result<()> {
    let (buffer, plain) = match page {
        Page::DataPageV2 { is_compressed: false, .. } => return Ok(()),
        Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, .. } => {
            (buf, *def_levels_byte_len as usize + *rep_levels_byte_len as usize)
        }
        Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } => (buf, 0),
    };
    let (levels, packed) = buffer.split_at_checked(plain).ok_or_else(damaged)?;
    let mut unpacked = Vec::with_capacity(size);
    unpacked.extend_from_slice(levels);
    if size > plain {
        MultiGzDecoder::new(packed).take((size - plain) as u64 + 1).read_to_end(&mut unpacked)?;
    }
    if unpacked.len() != size {
        return Err(damaged());
    }
    *buffer = unpacked.into();
    Ok(())
}
