//! The sizes past which input is refused, so that none can use up the memory. docs/reference/formats.md states them.

pub const MIB: usize = 1 << 20;

/// One line, one CSV record or one message.
pub const RECORD_BYTES: usize = 16 * MIB;

/// One JSON document in a file that does not keep to one a line.
pub const DOCUMENT_BYTES: usize = 128 * MIB;

pub const COLUMNS: usize = 20_000;

pub const JSON_DEPTH: usize = 128;

/// How large a table one chunk may decode to. Sparse JSON with many fields is far larger as a table than as text.
pub const CELLS_PER_CHUNK: usize = 32_000_000;
pub const COLUMN_BYTES_PER_CHUNK: usize = 512 * MIB;

/// Limits on text that is written once and counts for many rows, such as a field around an array or a message's topic.
/// A record may repeat `REPEATS_PER_RECORD` times its own size. Beyond that, the records of a chunk share
/// `REPEATED_BYTES_PER_CHUNK`.
pub const REPEATS_PER_RECORD: usize = 16;
pub const REPEATED_BYTES_PER_CHUNK: usize = 256 * MIB;

/// More than `SPARSE_FIELDS` fields are inferred only if at least one in `CELLS_PER_VALUE` of their cells has a value.
pub const SPARSE_FIELDS: usize = 1000;
pub const CELLS_PER_VALUE: usize = 100;

/// Parquet is read in batches of about this size.
pub const PARQUET_BATCH_BYTES: usize = 32 * MIB;

/// A Parquet page may unpack to `PAGE_EXPANSION` times its size. Beyond that, the open pages share
/// `EXPANDED_PAGE_BYTES`.
pub const PAGE_EXPANSION: usize = 16;
pub const EXPANDED_PAGE_BYTES: usize = 256 * MIB;

/// A gzip or Zstandard stream may unpack to `STREAM_EXPANSION` times its size, plus `EXPANDED_STREAM_BYTES`.
pub const STREAM_EXPANSION: u64 = 500;
pub const EXPANDED_STREAM_BYTES: u64 = 256 * MIB as u64;

/// A workbook's size when unpacked, and the size of one sheet as text. A workbook is read in memory.
pub const WORKBOOK_BYTES: usize = 512 * MIB;

/// Within that, a workbook may unpack to `WORKBOOK_EXPANSION` times its size, plus `EXPANDED_WORKBOOK_BYTES`.
pub const WORKBOOK_EXPANSION: usize = 100;
pub const EXPANDED_WORKBOOK_BYTES: usize = 64 * MIB;

/// One block of an Avro file, packed or unpacked.
pub const AVRO_BLOCK_BYTES: usize = 64 * MIB;

/// A `.proto` file or a descriptor set.
pub const SCHEMA_BYTES: usize = 4 * MIB;

/// How much of the input planning may read to infer the fields.
pub const INFERENCE_BYTES: usize = 64 * MIB;
pub const INFERENCE_CELLS: usize = 500_000_000;

/// How much of a rejected record is kept.
pub const REJECT_TEXT_BYTES: usize = 64 << 10;
