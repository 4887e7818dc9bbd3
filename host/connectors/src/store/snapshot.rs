//! Which rows a store had at some moment, for a store that knows when each row was written.

use serde::{Deserialize, Serialize};

use super::joined;

/// A set of row versions: transaction ids in PostgreSQL, and rowids in SQLite. No new row can get one of these versions.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    /// The set holds the versions before this one, except those in `open`.
    pub next: i64,
    /// The versions that were not committed yet, in ascending order.
    pub open: Vec<i64>,
}

impl Snapshot {
    pub const EMPTY: Self = Snapshot { next: i64::MIN, open: Vec::new() };

    pub fn contains(&self, version: i64) -> bool {
        version < self.next && self.open.binary_search(&version).is_err()
    }

    /// Returns [`Self::contains`] as a SQL condition.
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
pub struct VersionInterval {
    pub from: Snapshot,
    pub to: Snapshot,
}

impl VersionInterval {
    /// Returns the SQL condition that a row was written in this interval, in a form that can use an index of versions.
    pub fn condition(&self, version: &str) -> String {
        let least = self.from.open.first().unwrap_or(&self.from.next);
        format!(
            "{version} >= {least} AND {} AND NOT {}",
            self.to.condition(version),
            self.from.condition(version)
        )
    }

    /// Returns the SQL for the counts that [`VersionQuery::Counted`] asks for.
    pub fn counts(&self, version: &str) -> String {
        format!(
            "count(*), count(*) FILTER (WHERE {}), count(*) FILTER (WHERE {})",
            self.to.condition(version),
            self.condition(version)
        )
    }
}

/// How a read uses the rows' versions. A session without versions only gets `Ignored`.
#[derive(Clone)]
pub enum VersionQuery {
    Ignored,
    /// Each row has its version as one more cell.
    Appended,
    /// Only the rows that were written in this interval, and that have a cursor or a time.
    Within(VersionInterval),
    /// One row of three ints: how many rows have a cursor or a time, how many of those were written by the
    /// interval's end, and how many within it.
    Counted(VersionInterval),
}
