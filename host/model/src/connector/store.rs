//! A database as a source: it can be asked for a range of time, or to aggregate its rows.

use super::{BoxFuture, Error, Feed};
use crate::{Field, Kind};

pub trait Store: Send + Sync {
    /// Returns all columns, with the types that they suggest, or None if the database is unreachable just now.
    fn columns(&self) -> BoxFuture<'_, Result<Option<Vec<Field>>, Error>>;

    /// Fails if a read would fail at its start. A database that is unreachable passes.
    fn verify(&self) -> BoxFuture<'_, Result<(), Error>>;

    /// Whether [`super::Source::run`] gives its rows in order of time too.
    fn is_in_time_order(&self) -> bool;

    /// Returns why the database cannot aggregate into these buckets, as far as that is known without a connection.
    fn why_no_pushdown(&self, buckets: &Buckets) -> Option<String>;

    /// As [`super::Source::run`], but in order of time, and only up to the newest row so far.
    fn read(&self, query: StoreQuery, feed: Feed) -> BoxFuture<'static, Result<(), Error>>;
}

#[derive(Clone, Debug, Default)]
pub struct StoreQuery {
    pub since: Option<i64>,
    /// Asks for buckets in place of rows. The store may still give rows for any bucket.
    pub buckets: Option<Buckets>,
}

/// Spans of time, each of which stands for a key's rows in it.
///
/// A bucket is a row with its key and a time within it: no earlier than its rows', and no later than the key's last.
/// Its other fields are null, and after them come the [`bucket_fields`] of each of `values`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Buckets {
    pub width: i64,
    /// A time at which a bucket starts.
    pub phase: i64,
    /// `key` and `values` are indices of fields.
    pub key: Vec<usize>,
    pub values: Vec<usize>,
    /// For at least this long before its newest row, the store gives rows and not buckets.
    pub tail: i64,
}

impl Buckets {
    pub fn start_of(&self, time: i64) -> i64 {
        let into = (i128::from(time) - i128::from(self.phase)).rem_euclid(self.width.into());
        time.saturating_sub(into as i64)
    }
}

const SUMMARIES: [&str; 4] = ["$count", "$sum", "$min", "$max"];

/// `value$count`, `value$sum`, `value$min` and `value$max`.
pub fn bucket_fields(value: &Field) -> [Field; 4] {
    let kind = |summary| if summary == SUMMARIES[0] { Kind::Int } else { value.kind };
    SUMMARIES.map(|summary| Field::new(format!("{}{summary}", value.name), kind(summary)))
}

pub fn is_bucket_field(field: &Field) -> bool {
    SUMMARIES.iter().any(|summary| field.name.ends_with(summary))
}
