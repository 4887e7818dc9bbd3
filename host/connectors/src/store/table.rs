//! What a database connector implements in order to be read.

use std::path::Path;

use contextor_formats::field::time::TimeReader;
use contextor_model::Field;
use contextor_model::connector::{Address, BoxFuture};
use tokio::sync::mpsc;

use super::{Cell, Row, Snapshot, StoreResult, VersionQuery};

/// The facts about a table, a measurement or a query. They hold no secret.
pub struct TableInfo {
    /// Such as ``table `readings` ``.
    pub name: String,
    /// The server or the file.
    pub peer: String,
    pub addresses: Vec<Address>,
}

impl TableInfo {
    pub fn describe(&self) -> String {
        format!("{} at {}", self.name, self.peer)
    }
}

pub trait SourceTable: Send + Sync {
    fn info(&self) -> TableInfo;

    fn connect(&self) -> BoxFuture<'_, StoreResult<Box<dyn ReadSession>>>;

    /// For a table in a local file, returns the file and the table's columns. May block.
    fn inspect(&self) -> Option<(&Path, StoreResult<Vec<Field>>)> {
        None
    }

    /// Returns the column that orders the rows if the source has no `time`.
    fn own_time(&self) -> Option<&str> {
        None
    }
}

/// An open connection that reads one table.
pub trait ReadSession: Send {
    fn columns(&self) -> &[Field];

    /// Whether the store returns this request's rows in order of time. If not, the reader sorts them.
    fn is_ordered(&self, request: &ReadRequest) -> bool;

    /// Sends the rows in pages, and ends early if the receiver is dropped. May include rows from before the
    /// requested range of time.
    fn read<'a>(&'a mut self, request: &'a ReadRequest, pages: PageSender) -> BoxFuture<'a, StoreResult>;

    /// Returns the current snapshot, if the store has snapshots. Every later read finds the snapshot's rows.
    fn snapshot(&mut self) -> BoxFuture<'_, StoreResult<Option<Snapshot>>> {
        Box::pin(async { Ok(None) })
    }

    /// Whether the store can say when each row was written. Called only after [`Self::snapshot`].
    fn has_versions(&self) -> bool {
        false
    }

    /// Whether the store finds the rows of a [`super::VersionInterval`] without scanning the others.
    fn has_index_of_versions(&self) -> bool {
        false
    }
}

pub type PageSender = mpsc::Sender<Vec<Row>>;

/// Columns are given as indexes into [`ReadSession::columns`].
#[derive(Clone)]
pub struct ReadRequest {
    pub columns: Vec<usize>,
    pub order: ReadOrder,
    pub summary: Option<BucketQuery>,
    pub versions: VersionQuery,
}

#[derive(Clone)]
pub enum ReadOrder {
    Any,
    /// Nulls come first. `from` is included, and `until` is not. Equal cells come together.
    Cursor {
        column: usize,
        from: Option<Cell>,
        until: Option<Cell>,
    },
    Time(TimeRange),
}

/// A range of time in one column. Rows whose time cannot be parsed come first.
#[derive(Clone)]
pub struct TimeRange {
    pub column: usize,
    pub reader: TimeReader,
    pub since: Option<i64>,
    /// Exclusive.
    pub until: Option<i64>,
}

/// Asks for one row for each bucket and key, in place of the raw rows: the bucket's time, the key, and then the count,
/// sum, min and max of each value. A session that cannot aggregate fails, and is then asked for raw rows.
#[derive(Clone)]
pub struct BucketQuery {
    pub width: i64,
    pub phase: i64,
    pub key: Vec<usize>,
    pub values: Vec<usize>,
}
