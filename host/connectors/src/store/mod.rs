//! What the databases share. Each says how to connect, to read and to insert; paging, resuming, polling, trying
//! again and turning cells into fields are done here.

mod binding;
mod buckets;
mod cell;
mod checksum;
pub mod local;
mod offset;
mod place;
mod reader;
mod scan;
mod sink;
mod snapshot;
mod sorter;
mod source;

use std::path::Path;

use contextor_model::Field;
use contextor_model::connector::{Address, BoxFuture, Error};
use tokio::sync::mpsc;

pub use self::binding::find_column;
pub use self::cell::{Cell, Row};
pub use self::sink::{Destination, Inserter, Load, Mark, bisect, field_named, plan_sink, time_field};
pub use self::snapshot::{Interval, Snapshot, Versions};
pub use self::source::{ReadSettings, plan_source};
use contextor_formats::field::time::TimeReader;

pub const PAGE_ROWS: usize = 5000;

pub enum Setback {
    /// It is tried again for as long as it takes.
    Outage(String),
    /// An answer broke off. That is an outage, unless it keeps happening at the same place.
    Break(String),
    Fatal(Error),
}

impl Setback {
    pub fn fatal(reason: impl Into<String>) -> Self {
        Setback::Fatal(Error::Refused(reason.into()))
    }
}

pub type Tried<T = ()> = Result<T, Setback>;

/// A table, a measurement or a query.
pub trait Subject: Send + Sync {
    /// Such as ``table `readings` ``.
    fn name(&self) -> String;

    /// The server or the file. No secret is in it.
    fn peer(&self) -> String;

    fn addresses(&self) -> Vec<Address>;

    fn describe(&self) -> String {
        format!("{} at {}", self.name(), self.peer())
    }
}

pub trait Table: Subject {
    fn connect(&self) -> BoxFuture<'_, Tried<Box<dyn Session>>>;

    /// If it is on this machine: the file, and its columns. It may block.
    fn look(&self) -> Option<(&Path, Tried<Vec<Field>>)> {
        None
    }

    /// The column that orders its rows if the source has no `time`.
    fn own_time(&self) -> Option<&str> {
        None
    }
}

pub trait Session: Send {
    fn columns(&self) -> &[Field];

    /// Whether its rows will come in order of time. If not, they are sorted here.
    fn is_ordered(&self, request: &Request) -> bool;

    /// It may give rows from before the span that was asked for. It ends early if nobody takes its pages.
    fn read<'a>(&'a mut self, request: &'a Request, pages: Pages) -> BoxFuture<'a, Tried>;

    /// The present one, if the store has any. Every later read finds the snapshot's rows.
    fn snapshot(&mut self) -> BoxFuture<'_, Tried<Option<Snapshot>>> {
        Box::pin(async { Ok(None) })
    }

    /// It can say when each row was written. Asked after a snapshot.
    fn has_versions(&self) -> bool {
        false
    }

    /// It finds the rows of an [`Interval`] without looking at the others.
    fn has_index_of_versions(&self) -> bool {
        false
    }
}

pub type Pages = mpsc::Sender<Vec<Row>>;

/// Columns go by their positions among the session's.
#[derive(Clone)]
pub struct Request {
    pub columns: Vec<usize>,
    pub order: Order,
    pub summary: Option<Summary>,
    pub versions: Versions,
}

#[derive(Clone)]
pub enum Order {
    Any,
    /// Nulls come first. `from` is included, and `until` is not. Equal cells come together.
    Cursor {
        column: usize,
        from: Option<Cell>,
        until: Option<Cell>,
    },
    Time(Span),
}

/// Rows whose time cannot be read come first.
#[derive(Clone)]
pub struct Span {
    pub column: usize,
    pub reader: TimeReader,
    pub since: Option<i64>,
    /// The first time that is not wanted.
    pub until: Option<i64>,
}

/// Asks for a row for each bucket and key instead: its time, the key, and then the count, sum, min and max of each
/// value. A session that cannot do that fails, and is asked for rows.
#[derive(Clone)]
pub struct Summary {
    pub width: i64,
    pub phase: i64,
    pub key: Vec<usize>,
    pub values: Vec<usize>,
}

/// As SQL and CQL have it.
pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub fn joined(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().collect::<Vec<_>>().join(", ")
}

/// For a store that keeps times in a coarser `unit`: the first such time that is not before this one.
pub fn rounded_up(time: i64, unit: i64) -> i64 {
    time.div_euclid(unit) + i64::from(time.rem_euclid(unit) > 0)
}
