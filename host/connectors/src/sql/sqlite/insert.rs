//! Inserts rows into SQLite, in one transaction for each write.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use contextor_formats::field::print::{Value, Values};
use contextor_model::connector::{BoxFuture, Refusal};
use contextor_model::{Field, Kind};
use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, TransactionBehavior, params_from_iter};

use super::FileIdentity;
use crate::sql::{MARKER_TABLE, TargetTable};
use crate::store::sqlite::SqliteConnection;
use crate::store::{
    Cell, CommitMarker, InsertBatch, InsertSession, SinkTable, StoreError, StoreResult, TableInfo,
    find_column, joined, quoted,
};

pub struct SqliteSinkTable {
    pub file: PathBuf,
    pub(in crate::sql) target: Arc<TargetTable>,
}

impl SinkTable for SqliteSinkTable {
    fn info(&self) -> TableInfo {
        // The path must be the same from any working folder, since checkpoints identify a sink by it.
        let folder = self.file.parent().and_then(|folder| folder.join(".").canonicalize().ok());
        let whole = folder.zip(self.file.file_name()).map(|(folder, name)| folder.join(name));
        let peer = whole.as_ref().unwrap_or(&self.file).display().to_string();
        TableInfo { name: format!("table `{}`", self.target.table), peer, addresses: Vec::new() }
    }

    fn connect(&self, is_trial: bool) -> BoxFuture<'_, StoreResult<Box<dyn InsertSession>>> {
        Box::pin(async move {
            let (is_new, target, name) = (!self.file.exists(), self.target.clone(), self.info().name);
            let file = if is_trial && is_new { PathBuf::new() } else { self.file.clone() };
            if self.file.parent().is_some_and(|folder| !folder.join(".").is_dir()) {
                return Err(StoreError::fatal("there is no such folder"));
            }
            let database = SqliteConnection::open(
                &file,
                OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE,
            )
            .await?;
            let statement = database.with(move |connection| {
                // With a write-ahead log, readers of a new database do not block the run.
                connection.execute_batch(if is_new {
                    "PRAGMA journal_mode = WAL"
                } else {
                    "PRAGMA schema_version"
                })?;
                if is_trial { Ok(String::new()) } else { prepare(connection, &target, &name) }
            });
            Ok(Box::new(SqliteInsertSession {
                statement: statement.await?,
                file: FileIdentity::at(&self.file),
                database,
            }) as _)
        })
    }

    fn has_transactions(&self) -> bool {
        true
    }
}

/// Creates the table if it is missing, and returns the statement that inserts a row.
fn prepare(
    connection: &Connection,
    TargetTable { table, fields }: &TargetTable,
    name: &str,
) -> StoreResult<String> {
    let declared = |field: &Field| {
        let kind = match field.kind {
            Kind::Text => "TEXT",
            Kind::Int => "INTEGER",
            Kind::Float => "REAL",
            Kind::Bool => "BOOLEAN",
            Kind::Time => "TIMESTAMP",
            Kind::Bytes => "BLOB",
        };
        format!("{} {kind}", quoted(&field.name))
    };
    let table = quoted(table);
    connection.execute(
        &format!("CREATE TABLE IF NOT EXISTS {table} ({})", joined(fields.iter().map(declared))),
        (),
    )?;
    let select = connection.prepare(&format!("SELECT * FROM {table}"))?;
    let columns: Vec<Field> =
        select.column_names().into_iter().map(|name| Field::new(name, Kind::Text)).collect();
    let column =
        |field: &Field| find_column(&columns, &field.name, name).map(|found| quoted(&columns[found].name));
    let names = fields.iter().map(column).collect::<Result<Vec<_>, _>>().map_err(StoreError::fatal)?;
    Ok(format!(
        "INSERT INTO {table} ({}) VALUES ({})",
        names.join(", "),
        joined(fields.iter().map(|_| "?".into()))
    ))
}

struct SqliteInsertSession {
    database: SqliteConnection,
    file: FileIdentity,
    statement: String,
}

fn bound(value: Option<Value<'_>>) -> ToSqlOutput<'_> {
    match value {
        None => ToSqlOutput::Borrowed(ValueRef::Null),
        Some(Value::Text(text)) => text.into(),
        Some(Value::Int(number)) => number.into(),
        Some(Value::Float(number)) => number.into(),
        Some(Value::Bool(truth)) => truth.into(),
        Some(Value::Time(time)) => Cell::Time(time).shown().into(),
        Some(Value::Bytes(bytes)) => bytes.into(),
    }
}

/// Stores the marker, and returns whether it was there already.
fn store_marker(connection: &Connection, marker: &CommitMarker) -> StoreResult<bool> {
    connection.execute(
        &format!(
            "CREATE TABLE IF NOT EXISTS {MARKER_TABLE} (sink TEXT PRIMARY KEY, checkpoint INTEGER NOT NULL)"
        ),
        (),
    )?;
    let found = connection.query_row(
        &format!("SELECT checkpoint FROM {MARKER_TABLE} WHERE sink = ?"),
        [&marker.sink],
        |it| it.get(0),
    );
    let is_stored = marker.is_stored(found.optional()?.unwrap_or(-1))?;
    connection
        .execute(&format!("REPLACE INTO {MARKER_TABLE} VALUES (?, ?)"), (&marker.sink, marker.checkpoint))?;
    Ok(is_stored)
}

/// Inserts the rows that are not in `refused`. Returns false if a refused row has rolled the transaction back, as a
/// table's conflict clause may ask.
fn add(
    connection: &mut Connection,
    statement: &str,
    batch: &InsertBatch,
    refused: &mut BTreeMap<usize, String>,
) -> StoreResult<bool> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    if batch.marker.as_ref().map_or(Ok(false), |marker| store_marker(&transaction, marker))? {
        return Ok(true);
    }
    let mut insert = transaction.prepare(statement)?;
    for (first, rows) in batch.batches() {
        let columns = Values::of_batch(rows);
        for row in 0..rows.num_rows() {
            if refused.contains_key(&(first + row)) {
                continue;
            }
            let Err(error) = insert.execute(params_from_iter(columns.iter().map(|it| bound(it.get(row)))))
            else {
                continue;
            };
            let is_row_error = matches!(
                error.sqlite_error_code(),
                Some(ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch | ErrorCode::TooBig)
            );
            if !is_row_error {
                return Err(error.into());
            }
            refused.insert(first + row, error.to_string());
            if transaction.is_autocommit() {
                return Ok(false);
            }
        }
    }
    drop(insert);
    transaction.commit()?;
    Ok(true)
}

impl InsertSession for SqliteInsertSession {
    fn insert<'a>(&'a mut self, batch: &'a InsertBatch) -> BoxFuture<'a, StoreResult<Vec<Refusal>>> {
        let (statement, batch) = (self.statement.clone(), batch.clone());
        Box::pin(async move {
            self.file.check()?;
            let adding = self.database.with(move |connection| {
                let mut refused = BTreeMap::new();
                while !add(connection, &statement, &batch, &mut refused)? {}
                Ok(refused.into_iter().map(|(row, reason)| Refusal { row, reason }).collect())
            });
            adding.await
        })
    }
}
