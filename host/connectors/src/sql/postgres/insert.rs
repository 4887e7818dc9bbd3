//! Inserts rows into PostgreSQL, a whole record batch with each statement.

use std::ops::Range;

use contextor_formats::field::print::{Value, Values};
use contextor_model::connector::{BoxFuture, Refusal};
use contextor_model::{Field, Kind};
use tokio_postgres::error::{DbError, SqlState};
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Transaction};

use super::columns::columns_of;
use super::{PostgresServer, SETTINGS, bytea, qualified};
use crate::sql::{MARKER_TABLE, TargetTable};
use crate::store::{
    CommitMarker, InsertBatch, InsertSession, SinkTable, StoreError, StoreResult, TableInfo, bisect,
    find_column, joined, quoted,
};

pub struct PostgresSinkTable {
    pub server: PostgresServer,
    pub(in crate::sql) target: TargetTable,
}

/// Looks for the table first, since even `CREATE TABLE IF NOT EXISTS` needs the right to create.
async fn create(client: &Client, table: &str, columns: &str) -> StoreResult {
    if client
        .query_typed_one("SELECT to_regclass($1) IS NOT NULL", &[(&table, Type::TEXT)])
        .await?
        .try_get(0)?
    {
        return Ok(());
    }
    match client.execute_typed(&format!("CREATE TABLE IF NOT EXISTS {table} ({columns})"), &[]).await {
        // Another sink was creating the table at the same moment.
        Err(error)
            if [SqlState::UNIQUE_VIOLATION, SqlState::DUPLICATE_TABLE, SqlState::DUPLICATE_OBJECT]
                .iter()
                .any(|it| error.code() == Some(it)) =>
        {
            Ok(())
        }
        other => Ok(other.map(drop)?),
    }
}

impl PostgresSinkTable {
    /// Creates the table if it is missing, and returns the statement that inserts rows from one array for each field.
    async fn prepare(&self, client: &mut Client) -> StoreResult<String> {
        let (table, fields) = (qualified(&self.target.table), &self.target.fields);
        let declared = |field: &Field| {
            let kind = match field.kind {
                Kind::Text => "text",
                Kind::Int => "bigint",
                Kind::Float => "double precision",
                Kind::Bool => "boolean",
                Kind::Time => "timestamptz",
                Kind::Bytes => "bytea",
            };
            format!("{} {kind}", quoted(&field.name))
        };
        create(client, &table, &joined(fields.iter().map(declared))).await?;
        let all = columns_of(client, &table).await?;
        let columns: Vec<Field> = all.iter().map(|column| column.field.clone()).collect();
        let name = self.info().name;
        let column = |field: &Field| find_column(&columns, &field.name, &name).map(|found| &all[found]);
        let columns = fields.iter().map(column).collect::<Result<Vec<_>, _>>().map_err(StoreError::fatal)?;
        let numbered = |write: &dyn Fn(usize) -> String| joined((0..columns.len()).map(write));
        Ok(format!(
            "INSERT INTO {table} ({}) SELECT {} FROM unnest({}) AS t ({})",
            numbered(&|at| quoted(&columns[at].field.name)),
            numbered(&|at| format!("c{at}::{}", columns[at].cast)),
            numbered(&|at| format!("${}::text[]", at + 1)),
            numbered(&|at| format!("c{at}")),
        ))
    }
}

impl SinkTable for PostgresSinkTable {
    fn info(&self) -> TableInfo {
        self.server.table_info(format!("table `{}`", self.target.table))
    }

    fn connect(&self, is_trial: bool) -> BoxFuture<'_, StoreResult<Box<dyn InsertSession>>> {
        Box::pin(async move {
            let mut client = self.server.connect(true).await?;
            let statement = if is_trial { String::new() } else { self.prepare(&mut client).await? };
            Ok(Box::new(PostgresInsertSession { client, statement, has_marker_table: false }) as _)
        })
    }

    fn has_transactions(&self) -> bool {
        true
    }
}

struct PostgresInsertSession {
    client: Client,
    statement: String,
    has_marker_table: bool,
}

fn text_of(value: Value) -> String {
    let mut text = Vec::new();
    match value {
        Value::Bytes(bytes) => return bytea(bytes),
        // Truncated to microseconds, since the server would round, perhaps into the next second.
        Value::Time(time) => Value::Time(time - time.rem_euclid(1000)).print(&mut text),
        // Written without a fraction, so that a column of integers accepts it too.
        Value::Float(number) if number.fract() == 0.0 && number.abs() < 1e15 => {
            return format!("{number:.0}");
        }
        other => other.print(&mut text),
    }
    String::from_utf8_lossy(&text).into()
}

/// Stores the marker, and returns whether it was there already. Its row stays locked, which shuts out an earlier process.
async fn store_marker(transaction: &Transaction<'_>, marker: &CommitMarker) -> StoreResult<bool> {
    let lock = format!(
        "INSERT INTO {MARKER_TABLE} VALUES ($1, -1) ON CONFLICT (sink) DO UPDATE SET sink = $1 RETURNING checkpoint"
    );
    let is_stored = marker
        .is_stored(transaction.query_typed_one(&lock, &[(&marker.sink, Type::TEXT)]).await?.try_get(0)?)?;
    let update = format!("UPDATE {MARKER_TABLE} SET checkpoint = $2 WHERE sink = $1");
    transaction
        .execute_typed(&update, &[(&marker.sink, Type::TEXT), (&marker.checkpoint, Type::INT8)])
        .await?;
    Ok(is_stored)
}

/// Whether a row is at fault: bad data, a constraint, a view's check, a size limit, a trigger, or a row security policy.
fn is_row_error(fault: &DbError) -> bool {
    ["22", "23", "44", "54", "P0"].iter().any(|class| fault.code().code().starts_with(class))
        || fault.routine() == Some("ExecWithCheckOptions")
}

/// Inserts the rows, or returns the reason why the server refuses them.
async fn attempt(
    transaction: &Transaction<'_>,
    statement: &str,
    arrays: Vec<&[Option<String>]>,
) -> StoreResult<Option<String>> {
    transaction.batch_execute("SAVEPOINT attempt").await?;
    let arrays: Vec<_> =
        arrays.iter().map(|array| (array as &(dyn ToSql + Sync), Type::TEXT_ARRAY)).collect();
    let Err(error) = transaction.execute_typed(statement, &arrays).await else {
        return Ok(transaction.batch_execute("RELEASE attempt").await.map(|()| None)?);
    };
    let Some(fault) = error.as_db_error().filter(|fault| is_row_error(fault)) else {
        return Err(error.into());
    };
    transaction.batch_execute("ROLLBACK TO attempt; RELEASE attempt").await?;
    Ok(Some(fault.message().into()))
}

impl InsertSession for PostgresInsertSession {
    fn insert<'a>(&'a mut self, batch: &'a InsertBatch) -> BoxFuture<'a, StoreResult<Vec<Refusal>>> {
        Box::pin(async move {
            if batch.marker.is_some() && !std::mem::replace(&mut self.has_marker_table, true) {
                create(&self.client, MARKER_TABLE, "sink text PRIMARY KEY, checkpoint bigint NOT NULL")
                    .await?;
            }
            let (transaction, mut refusals) = (self.client.transaction().await?, Vec::new());
            // A server that has run out of transaction ids fails here, where no row can be blamed.
            transaction
                .batch_execute(&format!("{SETTINGS}; SET CONSTRAINTS ALL IMMEDIATE; SELECT txid_current()"))
                .await?;
            if let Some(marker) = &batch.marker
                && store_marker(&transaction, marker).await?
            {
                return Ok(refusals);
            }
            for (first, rows) in batch.batches().collect::<Vec<_>>() {
                let texts =
                    |column: &Values| (0..rows.num_rows()).map(|row| column.get(row).map(text_of)).collect();
                let columns: Vec<Vec<Option<String>>> = Values::of_batch(rows).iter().map(texts).collect();
                let arrays = |rows: Range<usize>| {
                    columns.iter().map(|it| &it[rows.start - first..rows.end - first]).collect()
                };
                let all = first..first + rows.num_rows();
                refusals.extend(
                    bisect(all, |rows| Box::pin(attempt(&transaction, &self.statement, arrays(rows))))
                        .await?,
                );
            }
            transaction.commit().await?;
            Ok(refusals)
        })
    }
}
