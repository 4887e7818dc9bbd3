//! What the database connectors share. A store is such a database. Each connector says how to connect, read and
//! insert, by implementing [`SourceTable`] and [`SinkTable`]. This module does the paging, resuming, polling and
//! retrying, and decodes cells into fields.

mod binding;
mod buckets;
mod cell;
mod checksum;
mod error;
mod plan;
mod reader;
mod saved_offset;
mod scan;
mod scan_offset;
mod sender;
mod sink;
mod snapshot;
mod sorter;
mod source;
pub mod sqlite;
mod table;

pub use self::binding::find_column;
pub use self::cell::{Cell, Row};
pub use self::error::{StoreError, StoreResult};
pub use self::sink::{
    CommitMarker, InsertBatch, InsertSession, RecentIds, SinkTable, bisect, field_named, plan_sink,
    time_field,
};
pub use self::snapshot::{Snapshot, VersionInterval, VersionQuery};
pub use self::source::{ReadSettings, plan_source};
pub use self::table::{
    BucketQuery, PageSender, ReadOrder, ReadRequest, ReadSession, SourceTable, TableInfo, TimeRange,
};

pub const PAGE_ROWS: usize = 5000;

/// Quotes a name for SQL and CQL.
pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub fn joined(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().collect::<Vec<_>>().join(", ")
}

/// Converts a time to a store's coarser `unit`, rounding up.
pub fn rounded_up(time: i64, unit: i64) -> i64 {
    time.div_euclid(unit) + i64::from(time.rem_euclid(unit) > 0)
}
