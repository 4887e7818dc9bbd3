//! The sizes past which input is refused, so that none can use up the memory. docs/files.md states them.

pub const MIB: usize = 1 << 20;

/// One line, one CSV record or one message.
pub const RECORD_BYTES: usize = 16 * MIB;

/// One JSON document in a file that does not keep to one a line.
pub const DOCUMENT_BYTES: usize = 128 * MIB;

pub const COLUMNS: usize = 20_000;

pub const JSON_DEPTH: usize = 128;

/// What one chunk may unfold into. Sparse JSON with many fields is far larger as a table than as text.
pub const CELLS_PER_CHUNK: usize = 32_000_000;
pub const COLUMN_BYTES_PER_CHUNK: usize = 512 * MIB;

/// How much of the input planning may read to find out what its values are.
pub const SURVEY_BYTES: usize = 64 * MIB;

/// How much of a rejected record is kept.
pub const REJECT_TEXT_BYTES: usize = 64 << 10;
