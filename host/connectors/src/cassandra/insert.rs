//! Inserts rows, many at a time.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use contextor_formats::field::print::{Value, Values};
use contextor_model::connector::{BoxFuture, Error, Refusal};
use contextor_model::time::{DAY, MILLISECOND, wall_clock};
use futures_util::{StreamExt, TryStreamExt, stream};
use scylla::client::session::Session;
use scylla::errors::{BadQuery, DbError, ExecutionError, RequestAttemptError};
use scylla::statement::prepared::PreparedStatement;
use scylla::value::{CqlTimestamp, CqlValue, MaybeUnset};

use super::cluster::{CassandraColumn, CassandraTable};
use crate::store::{InsertBatch, InsertSession, StoreError, StoreResult};

const ROWS_AT_ONCE: usize = 128;

/// An "invalid request" with these words would be the answer to any row: the disk is full, the consistency level is
/// forbidden, or the table has gone.
const SERVER_ERRORS: &[&str] = &[
    "disk usage exceeds",
    "write_consistency_levels",
    "write consistency levels",
    "unconfigured table",
    "does not exist",
];

/// Where a column's value comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum ValueSource {
    Field(usize),
    /// The field as JSON, which the server converts to the column's type.
    Json(usize),
    Id,
    DayOf(usize),
}

pub struct PreparedInsert {
    pub statement: PreparedStatement,
    pub sources: Vec<ValueSource>,
    /// The table's columns when the statement was prepared.
    pub columns: Vec<CassandraColumn>,
}

pub struct CassandraInsertSession {
    pub location: Arc<CassandraTable>,
    pub session: Session,
    /// None in a trial.
    pub insert: Option<PreparedInsert>,
}

type BoundValue = MaybeUnset<Option<CqlValue>>;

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

/// Reserves `count` write timestamps, in microseconds, and returns the first. Of two rows with the same primary key,
/// Cassandra keeps the row with the greater timestamp, in whatever order they arrive.
fn reserve_timestamps(count: usize) -> i64 {
    static NEXT: AtomicI64 = AtomicI64::new(0);
    NEXT.fetch_max(wall_clock() / 1000, Relaxed);
    NEXT.fetch_add(count as i64, Relaxed)
}

impl PreparedInsert {
    fn values(&self, columns: &[Values], row: usize, id: i64) -> Vec<BoundValue> {
        // A null is stored as a tombstone, which slows reads. A row with an id replaces only itself, and needs none.
        let null =
            if self.sources.contains(&ValueSource::Id) { MaybeUnset::Unset } else { MaybeUnset::Set(None) };
        let bound = |source: &ValueSource| {
            let value = match *source {
                ValueSource::Json(field) => {
                    return MaybeUnset::Set(
                        columns[field].get(row).map(|value| CqlValue::Text(json_of(value))),
                    );
                }
                ValueSource::Field(field) => columns[field].get(row),
                ValueSource::Id => Some(Value::Int(id)),
                ValueSource::DayOf(field) => match columns[field].get(row) {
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
        self.sources.iter().map(bound).collect()
    }
}

impl CassandraInsertSession {
    async fn add(
        &self,
        insert: &PreparedInsert,
        row: usize,
        values: Vec<BoundValue>,
        timestamp: i64,
    ) -> StoreResult<Option<Refusal>> {
        let mut statement = insert.statement.clone();
        statement.set_timestamp(Some(timestamp));
        let reason = match self.session.execute_unpaged(&statement, values).await {
            Ok(_) => return Ok(None),
            Err(ExecutionError::LastAttemptError(RequestAttemptError::DbError(error, reason))) => match error
            {
                DbError::Invalid if SERVER_ERRORS.iter().any(|words| reason.contains(words)) => {
                    return Err(StoreError::Outage(reason));
                }
                // The only function that can fail is `fromJson`, which converts a value.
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

impl InsertSession for CassandraInsertSession {
    fn insert<'a>(&'a mut self, batch: &'a InsertBatch) -> BoxFuture<'a, StoreResult<Vec<Refusal>>> {
        Box::pin(async move {
            let insert = self.insert.as_ref().ok_or(StoreError::Fatal(Error::PipeClosed))?;
            let (columns, first) = (Values::of_batch(&batch.rows[0]), reserve_timestamps(batch.ids.len()));
            let add =
                |row| self.add(insert, row, insert.values(&columns, row, batch.ids[row]), first + row as i64);
            let inserts: Vec<_> = (0..batch.ids.len()).map(add).collect();
            let outcomes: Vec<Option<Refusal>> =
                stream::iter(inserts).buffered(ROWS_AT_ONCE).try_collect().await?;
            let refusals: Vec<Refusal> = outcomes.into_iter().flatten().collect();
            // A table that was altered or dropped gives the same errors as a bad row.
            if let Some(Refusal { reason, .. }) = refusals.first()
                && self.location.schema(&self.session).await?.columns != insert.columns
            {
                return Err(StoreError::Outage(format!("its table has changed: {reason}")));
            }
            Ok(refusals)
        })
    }
}
