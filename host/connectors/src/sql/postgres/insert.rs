use std::ops::Range;

use contextor_model::connector::{Address, BoxFuture, Refusal};
use contextor_model::{Field, Kind};
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Transaction};

use super::{SETTINGS, Server, qualified};
use crate::field::print::{Value, Values};
use crate::sql::{MARKS, Target};
use crate::store::{
    Destination, Inserter, Load, Mark, Setback, Subject, Tried, bisect, find_column, joined, quoted,
};

pub struct Inserting {
    pub server: Server,
    pub(in crate::sql) target: Target,
}

impl Subject for Inserting {
    fn name(&self) -> String {
        format!("table `{}`", self.target.table)
    }

    fn peer(&self) -> String {
        self.server.peer()
    }

    fn addresses(&self) -> Vec<Address> {
        vec![self.server.0.address()]
    }
}

/// It is looked for first, since even `IF NOT EXISTS` takes the right to create.
async fn create(client: &Client, table: &str, columns: &str) -> Tried {
    if client.query_one("SELECT to_regclass($1::text) IS NOT NULL", &[&table]).await?.try_get(0)? {
        return Ok(());
    }
    match client.execute(&format!("CREATE TABLE IF NOT EXISTS {table} ({columns})"), &[]).await {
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
    async fn prepare(&self, client: &Client) -> Tried<String> {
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
        let all = client.prepare(&format!("SELECT * FROM {table}")).await?;
        let columns: Vec<Field> =
            all.columns().iter().map(|column| Field::new(column.name(), Kind::Text)).collect();
        let column = |field: &Field| {
            find_column(&columns, &field.name, &self.name()).map(|found| &all.columns()[found])
        };
        let columns = fields.iter().map(column).collect::<Result<Vec<_>, _>>().map_err(Setback::fatal)?;
        let numbered = |write: &dyn Fn(usize) -> String| joined((0..columns.len()).map(write));
        let cast = |at: usize| {
            format!("c{at}::{}.{}", quoted(columns[at].type_().schema()), quoted(columns[at].type_().name()))
        };
        Ok(format!(
            "INSERT INTO {table} ({}) SELECT {} FROM unnest({}) AS t ({})",
            numbered(&|at| quoted(columns[at].name())),
            numbered(&cast),
            numbered(&|at| format!("${}::text[]", at + 1)),
            numbered(&|at| format!("c{at}")),
        ))
    }
}

impl Destination for Inserting {
    fn connect(&self, is_trial: bool) -> BoxFuture<'_, Tried<Box<dyn Inserter>>> {
        Box::pin(async move {
            let client = self.server.connect().await?;
            let statement = if is_trial { String::new() } else { self.prepare(&client).await? };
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
        Value::Bytes(bytes) => {
            return bytes.iter().fold("\\x".into(), |text, byte| text + &format!("{byte:02x}"));
        }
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
    let is_stored = mark.is_stored(transaction.query_one(&lock, &[&mark.sink]).await?.try_get(0)?)?;
    let update = format!("UPDATE {MARKS} SET checkpoint = $2 WHERE sink = $1");
    transaction.execute(&update, &[&mark.sink, &mark.checkpoint]).await?;
    Ok(is_stored)
}

/// Says why the server will not have these rows.
async fn attempt(
    transaction: &Transaction<'_>,
    statement: &str,
    arrays: Vec<&[Option<String>]>,
) -> Tried<Option<String>> {
    transaction.batch_execute("SAVEPOINT attempt").await?;
    let Err(error) = transaction.execute_raw(statement, arrays).await else {
        return Ok(transaction.batch_execute("RELEASE attempt").await.map(|()| None)?);
    };
    // Data, a constraint, a view's check, a size, and a trigger's objection.
    let is_of_row = |code: &str| ["22", "23", "44", "54", "P0"].contains(&&code[..2]);
    let Some(fault) = error.as_db_error().filter(|fault| is_of_row(fault.code().code())) else {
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
            transaction.batch_execute(&format!("{SETTINGS}; SET CONSTRAINTS ALL IMMEDIATE")).await?;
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
