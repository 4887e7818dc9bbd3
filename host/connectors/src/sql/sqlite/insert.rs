use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use contextor_model::connector::{Address, BoxFuture, Refusal};
use contextor_model::{Field, Kind};
use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, TransactionBehavior, params_from_iter};

use super::Opened;
use crate::sql::{MARKS, Target};
use crate::store::local::Local;
use crate::store::{
    Cell, Destination, Inserter, Load, Mark, Setback, Subject, Tried, find_column, joined, quoted,
};
use contextor_formats::field::print::{Value, Values};

pub struct Inserting {
    pub file: PathBuf,
    pub(in crate::sql) target: Arc<Target>,
}

impl Subject for Inserting {
    fn name(&self) -> String {
        format!("table `{}`", self.target.table)
    }

    /// The same from any working folder, since the state knows a sink by it.
    fn peer(&self) -> String {
        let folder = self.file.parent().and_then(|folder| folder.join(".").canonicalize().ok());
        let whole = folder.zip(self.file.file_name()).map(|(folder, name)| folder.join(name));
        whole.as_ref().unwrap_or(&self.file).display().to_string()
    }

    fn addresses(&self) -> Vec<Address> {
        Vec::new()
    }
}

impl Destination for Inserting {
    fn connect(&self, is_trial: bool) -> BoxFuture<'_, Tried<Box<dyn Inserter>>> {
        Box::pin(async move {
            let (is_new, target, name) = (!self.file.exists(), self.target.clone(), self.name());
            let file = if is_trial && is_new { PathBuf::new() } else { self.file.clone() };
            if self.file.parent().is_some_and(|folder| !folder.join(".").is_dir()) {
                return Err(Setback::fatal("there is no such folder"));
            }
            let database =
                Local::open(&file, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE).await?;
            let statement = database.with(move |connection| {
                // So that those who read it do not hold up the run.
                connection.execute_batch(if is_new {
                    "PRAGMA journal_mode = WAL"
                } else {
                    "PRAGMA schema_version"
                })?;
                if is_trial { Ok(String::new()) } else { prepare(connection, &target, &name) }
            });
            Ok(Box::new(Adding { statement: statement.await?, file: Opened::at(&self.file), database }) as _)
        })
    }

    fn has_transactions(&self) -> bool {
        true
    }
}

/// Makes the table if need be, and returns the statement that adds a row.
fn prepare(connection: &Connection, Target { table, fields }: &Target, name: &str) -> Tried<String> {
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
    let names = fields.iter().map(column).collect::<Result<Vec<_>, _>>().map_err(Setback::fatal)?;
    Ok(format!(
        "INSERT INTO {table} ({}) VALUES ({})",
        names.join(", "),
        joined(fields.iter().map(|_| "?".into()))
    ))
}

struct Adding {
    database: Local,
    file: Opened,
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

/// Says whether the mark was there already.
fn set_mark(connection: &Connection, mark: &Mark) -> Tried<bool> {
    connection.execute(
        &format!("CREATE TABLE IF NOT EXISTS {MARKS} (sink TEXT PRIMARY KEY, checkpoint INTEGER NOT NULL)"),
        (),
    )?;
    let found =
        connection.query_row(&format!("SELECT checkpoint FROM {MARKS} WHERE sink = ?"), [&mark.sink], |it| {
            it.get(0)
        });
    let is_stored = mark.is_stored(found.optional()?.unwrap_or(-1))?;
    connection.execute(&format!("REPLACE INTO {MARKS} VALUES (?, ?)"), (&mark.sink, mark.checkpoint))?;
    Ok(is_stored)
}

/// False if a refused row has undone the transaction, as a table may ask. Rows in `refused` are left out.
fn add(
    connection: &mut Connection,
    statement: &str,
    load: &Load,
    refused: &mut BTreeMap<usize, String>,
) -> Tried<bool> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    if load.mark.as_ref().map_or(Ok(false), |mark| set_mark(&transaction, mark))? {
        return Ok(true);
    }
    let mut insert = transaction.prepare(statement)?;
    for (first, rows) in load.batches() {
        let columns = Values::of_batch(rows);
        for row in 0..rows.num_rows() {
            if refused.contains_key(&(first + row)) {
                continue;
            }
            let Err(error) = insert.execute(params_from_iter(columns.iter().map(|it| bound(it.get(row)))))
            else {
                continue;
            };
            let is_of_row = matches!(
                error.sqlite_error_code(),
                Some(ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch | ErrorCode::TooBig)
            );
            if !is_of_row {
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

impl Inserter for Adding {
    fn insert<'a>(&'a mut self, load: &'a Load) -> BoxFuture<'a, Tried<Vec<Refusal>>> {
        let (statement, load) = (self.statement.clone(), load.clone());
        Box::pin(async move {
            self.file.check()?;
            let adding = self.database.with(move |connection| {
                let mut refused = BTreeMap::new();
                while !add(connection, &statement, &load, &mut refused)? {}
                Ok(refused.into_iter().map(|(row, reason)| Refusal { row, reason }).collect())
            });
            adding.await
        })
    }
}
