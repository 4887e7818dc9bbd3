//! Inserts rows, many at a time.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use contextor_model::connector::{BoxFuture, Error, Refusal};
use contextor_model::time::{DAY, MILLISECOND, wall_clock};
use futures_util::{StreamExt, TryStreamExt, stream};
use scylla::client::session::Session;
use scylla::errors::{BadQuery, DbError, ExecutionError, RequestAttemptError};
use scylla::statement::prepared::PreparedStatement;
use scylla::value::{CqlTimestamp, CqlValue, MaybeUnset};

use super::cluster::{Column, Location};
use crate::store::{Inserter, Load, Setback, Tried};
use contextor_formats::field::print::{Value, Values};

const ROWS_AT_ONCE: usize = 128;

/// An "invalid request" with these words would be the answer to any row: the disk is full, the consistency level is
/// forbidden, or the table has gone.
const OF_SERVER: &[&str] = &[
    "disk usage exceeds",
    "write_consistency_levels",
    "write consistency levels",
    "unconfigured table",
    "does not exist",
];

/// Where a column's value comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Field(usize),
    /// For a column of another type, which the server converts to.
    Json(usize),
    Id,
    DayOf(usize),
}

pub struct Insert {
    pub statement: PreparedStatement,
    pub origins: Vec<Origin>,
    /// The table's, when the statement was made.
    pub columns: Vec<Column>,
}

pub struct Adding {
    pub location: Arc<Location>,
    pub session: Session,
    /// None in a trial.
    pub insert: Option<Insert>,
}

type Bound = MaybeUnset<Option<CqlValue>>;

fn json_of(value: Value) -> String {
    let mut text = Vec::new();
    match value {
        Value::Float(number) if number.fract() == 0.0 && number.abs() < 1e15 => {
            return format!("\"{number:.0}\"");
        }
        other => other.print(&mut text),
    }
    serde_json::Value::from(String::from_utf8_lossy(&text)).to_string()
}

/// The first of so many write timestamps, in microseconds. Of two rows with one primary key, Cassandra keeps the one
/// with the greater timestamp, in whatever order they reach it.
fn reserve_timestamps(count: usize) -> i64 {
    static NEXT: AtomicI64 = AtomicI64::new(0);
    NEXT.fetch_max(wall_clock() / 1000, Relaxed);
    NEXT.fetch_add(count as i64, Relaxed)
}

impl Insert {
    fn values(&self, columns: &[Values], row: usize, id: i64) -> Vec<Bound> {
        // A null is stored as a tombstone, which slows reads. A row with an id replaces only itself, and needs none.
        let null = if self.origins.contains(&Origin::Id) { MaybeUnset::Unset } else { MaybeUnset::Set(None) };
        let bound = |origin: &Origin| {
            let value = match *origin {
                Origin::Json(field) => {
                    return MaybeUnset::Set(
                        columns[field].get(row).map(|value| CqlValue::Text(json_of(value))),
                    );
                }
                Origin::Field(field) => columns[field].get(row),
                Origin::Id => Some(Value::Int(id)),
                Origin::DayOf(field) => match columns[field].get(row) {
                    Some(Value::Time(time)) => Some(Value::Int(time.div_euclid(DAY))),
                    _ => None,
                },
            };
            MaybeUnset::Set(Some(match value {
                None => return null.clone(),
                Some(Value::Text(text)) => CqlValue::Text(text.into()),
                Some(Value::Int(number)) => CqlValue::BigInt(number),
                Some(Value::Float(number)) => CqlValue::Double(number),
                Some(Value::Bool(truth)) => CqlValue::Boolean(truth),
                Some(Value::Time(time)) => CqlValue::Timestamp(CqlTimestamp(time.div_euclid(MILLISECOND))),
                Some(Value::Bytes(bytes)) => CqlValue::Blob(bytes.into()),
            }))
        };
        self.origins.iter().map(bound).collect()
    }
}

impl Adding {
    async fn add(
        &self,
        insert: &Insert,
        row: usize,
        values: Vec<Bound>,
        timestamp: i64,
    ) -> Tried<Option<Refusal>> {
        let mut statement = insert.statement.clone();
        statement.set_timestamp(Some(timestamp));
        let reason = match self.session.execute_unpaged(&statement, values).await {
            Ok(_) => return Ok(None),
            Err(ExecutionError::LastAttemptError(RequestAttemptError::DbError(error, reason))) => match error
            {
                DbError::Invalid if OF_SERVER.iter().any(|words| reason.contains(words)) => {
                    return Err(Setback::Outage(reason));
                }
                // The function is the one that converts a value.
                DbError::Invalid | DbError::FunctionFailure { .. } => reason,
                other => return Err(RequestAttemptError::DbError(other, reason).into()),
            },
            Err(ExecutionError::BadQuery(
                error @ (BadQuery::PartitionKeyExtraction | BadQuery::ValuesTooLongForKey(..)),
            )) => error.to_string(),
            Err(other) => return Err(other.into()),
        };
        Ok(Some(Refusal { row, reason }))
    }
}

impl Inserter for Adding {
    fn insert<'a>(&'a mut self, load: &'a Load) -> BoxFuture<'a, Tried<Vec<Refusal>>> {
        Box::pin(async move {
            let insert = self.insert.as_ref().ok_or(Setback::Fatal(Error::PipeClosed))?;
            let (columns, first) = (Values::of_batch(&load.rows[0]), reserve_timestamps(load.ids.len()));
            let add =
                |row| self.add(insert, row, insert.values(&columns, row, load.ids[row]), first + row as i64);
            let inserts: Vec<_> = (0..load.ids.len()).map(add).collect();
            let outcomes: Vec<Option<Refusal>> =
                stream::iter(inserts).buffered(ROWS_AT_ONCE).try_collect().await?;
            let refusals: Vec<Refusal> = outcomes.into_iter().flatten().collect();
            // A table that was altered or dropped gives the same errors as a bad row.
            if let Some(Refusal { reason, .. }) = refusals.first()
                && self.location.schema(&self.session).await?.columns != insert.columns
            {
                return Err(Setback::Outage(format!("its table has changed: {reason}")));
            }
            Ok(refusals)
        })
    }
}
