//! Which rows a store had at some moment, for a store that knows when each row was written.

use serde::{Deserialize, Serialize};

use super::joined;

/// A set of row versions: transaction ids in PostgreSQL, and rowids in SQLite. No row with one of them can still appear.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    /// It has the versions before this one,
    pub next: i64,
    /// except these, which were not committed yet. They ascend.
    pub open: Vec<i64>,
}

impl Snapshot {
    pub const EMPTY: Self = Snapshot { next: i64::MIN, open: Vec::new() };

    pub fn contains(&self, version: i64) -> bool {
        version < self.next && self.open.binary_search(&version).is_err()
    }

    /// The same in SQL.
    fn condition(&self, version: &str) -> String {
        let before = format!("{version} < {}", self.next);
        match &self.open[..] {
            [] => before,
            open => format!("({before} AND {version} NOT IN ({}))", joined(open.iter().map(i64::to_string))),
        }
    }
}

/// The time from one snapshot to a later one.
#[derive(Clone)]
pub struct Interval {
    pub from: Snapshot,
    pub to: Snapshot,
}

impl Interval {
    /// In SQL, and such that an index on the versions can serve: the row was written within it.
    pub fn condition(&self, version: &str) -> String {
        let least = self.from.open.first().unwrap_or(&self.from.next);
        format!(
            "{version} >= {least} AND {} AND NOT {}",
            self.to.condition(version),
            self.from.condition(version)
        )
    }

    /// In SQL: the counts that [`Versions::Counted`] asks for.
    pub fn counts(&self, version: &str) -> String {
        format!(
            "count(*), count(*) FILTER (WHERE {}), count(*) FILTER (WHERE {})",
            self.to.condition(version),
            self.condition(version)
        )
    }
}

/// What a request wants of the rows' versions. Only a session that has versions is asked for any.
#[derive(Clone)]
pub enum Versions {
    Ignored,
    /// Each row has its version as one more cell.
    Appended,
    /// Only the rows that were written in this interval, and that have a cursor or a time.
    Within(Interval),
    /// One row of three ints: how many rows have a cursor or a time, how many of those were written by the
    /// interval's end, and how many within it.
    Counted(Interval),
}
