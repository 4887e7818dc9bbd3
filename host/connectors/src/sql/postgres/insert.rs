use std::ops::Range;

use contextor_model::connector::{Address, BoxFuture, Refusal};
use contextor_model::{Field, Kind};
use tokio_postgres::error::{DbError, SqlState};
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Transaction};

use super::columns::columns_of;
use super::{SETTINGS, Server, bytea, qualified};
use crate::sql::{MARKS, Target};
use crate::store::{
    Destination, Inserter, Load, Mark, Setback, Subject, Tried, bisect, find_column, joined, quoted,
};
use contextor_formats::field::print::{Value, Values};

pub struct Inserting {
    pub server: Server,
    pub(in crate::sql) target: Target,
}

impl Subject for Inserting {
    fn name(&self) -> String {
        format!("table `{}`", self.target.table)
    }

    fn peer(&self) -> String {
        self.server.peer.clone()
    }

    fn addresses(&self) -> Vec<Address> {
        self.server.addresses()
    }
}

/// It is looked for first, since even `IF NOT EXISTS` takes the right to create.
async fn create(client: &Client, table: &str, columns: &str) -> Tried {
    if client
        .query_typed_one("SELECT to_regclass($1) IS NOT NULL", &[(&table, Type::TEXT)])
        .await?
        .try_get(0)?
    {
        return Ok(());
    }
    match client.execute_typed(&format!("CREATE TABLE IF NOT EXISTS {table} ({columns})"), &[]).await {
        // Another sink was making it at the same moment.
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

impl Inserting {
    /// Makes the table if need be, and returns the statement that adds rows from an array for each field.
    async fn prepare(&self, client: &mut Client) -> Tried<String> {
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
        let column =
            |field: &Field| find_column(&columns, &field.name, &self.name()).map(|found| &all[found]);
        let columns = fields.iter().map(column).collect::<Result<Vec<_>, _>>().map_err(Setback::fatal)?;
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

impl Destination for Inserting {
    fn connect(&self, is_trial: bool) -> BoxFuture<'_, Tried<Box<dyn Inserter>>> {
        Box::pin(async move {
            let mut client = self.server.connect(true).await?;
            let statement = if is_trial { String::new() } else { self.prepare(&mut client).await? };
            Ok(Box::new(Adding { client, statement, has_marks: false }) as _)
        })
    }

    fn has_transactions(&self) -> bool {
        true
    }
}

struct Adding {
    client: Client,
    statement: String,
    has_marks: bool,
}

fn text_of(value: Value) -> String {
    let mut text = Vec::new();
    match value {
        Value::Bytes(bytes) => return bytea(bytes),
        // The server would round, perhaps into the next second.
        Value::Time(time) => Value::Time(time - time.rem_euclid(1000)).print(&mut text),
        // As a column of integers takes it too.
        Value::Float(number) if number.fract() == 0.0 && number.abs() < 1e15 => {
            return format!("{number:.0}");
        }
        other => other.print(&mut text),
    }
    String::from_utf8_lossy(&text).into()
}

/// Says whether the mark was there already. The sink's row stays locked, which shuts out an earlier process.
async fn set_mark(transaction: &Transaction<'_>, mark: &Mark) -> Tried<bool> {
    let lock = format!(
        "INSERT INTO {MARKS} VALUES ($1, -1) ON CONFLICT (sink) DO UPDATE SET sink = $1 RETURNING checkpoint"
    );
    let is_stored =
        mark.is_stored(transaction.query_typed_one(&lock, &[(&mark.sink, Type::TEXT)]).await?.try_get(0)?)?;
    let update = format!("UPDATE {MARKS} SET checkpoint = $2 WHERE sink = $1");
    transaction.execute_typed(&update, &[(&mark.sink, Type::TEXT), (&mark.checkpoint, Type::INT8)]).await?;
    Ok(is_stored)
}

/// Data, a constraint, a view's check, a size, a trigger's objection, and a policy for rows.
fn is_of_row(fault: &DbError) -> bool {
    ["22", "23", "44", "54", "P0"].iter().any(|class| fault.code().code().starts_with(class))
        || fault.routine() == Some("ExecWithCheckOptions")
}

/// Says why the server will not have these rows.
async fn attempt(
    transaction: &Transaction<'_>,
    statement: &str,
    arrays: Vec<&[Option<String>]>,
) -> Tried<Option<String>> {
    transaction.batch_execute("SAVEPOINT attempt").await?;
    let arrays: Vec<_> =
        arrays.iter().map(|array| (array as &(dyn ToSql + Sync), Type::TEXT_ARRAY)).collect();
    let Err(error) = transaction.execute_typed(statement, &arrays).await else {
        return Ok(transaction.batch_execute("RELEASE attempt").await.map(|()| None)?);
    };
    let Some(fault) = error.as_db_error().filter(|fault| is_of_row(fault)) else {
        return Err(error.into());
    };
    transaction.batch_execute("ROLLBACK TO attempt; RELEASE attempt").await?;
    Ok(Some(fault.message().into()))
}

impl Inserter for Adding {
    fn insert<'a>(&'a mut self, load: &'a Load) -> BoxFuture<'a, Tried<Vec<Refusal>>> {
        Box::pin(async move {
            if load.mark.is_some() && !std::mem::replace(&mut self.has_marks, true) {
                create(&self.client, MARKS, "sink text PRIMARY KEY, checkpoint bigint NOT NULL").await?;
            }
            let (transaction, mut refusals) = (self.client.transaction().await?, Vec::new());
            // A server that has run out of transaction ids says so here, where no row can be blamed.
            transaction
                .batch_execute(&format!("{SETTINGS}; SET CONSTRAINTS ALL IMMEDIATE; SELECT txid_current()"))
                .await?;
            if let Some(mark) = &load.mark
                && set_mark(&transaction, mark).await?
            {
                return Ok(refusals);
            }
            for (first, rows) in load.batches().collect::<Vec<_>>() {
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
