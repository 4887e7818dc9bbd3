//! Writes to Cassandra, where a row replaces one with the same primary key. So a table that is made here has an id
//! in its key, which is the same if the row is written again.

use contextor_model::connector::{Address, BoxFuture, Error, Position, Refusal, SinkContext};
use contextor_model::time::{DAY, MILLISECOND};
use contextor_model::{Field, Kind, Problem, position_of};
use futures_util::{StreamExt, TryStreamExt, stream};
use scylla::client::session::Session;
use scylla::errors::{DbError, ExecutionError, RequestAttemptError};
use scylla::statement::prepared::PreparedStatement;
use scylla::value::{CqlTimestamp, CqlValue, MaybeUnset};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::cluster::{Column, Location, Schema};
use crate::field::print::{Value, Values};
use crate::store::{
    Destination, Inserter, Load, Setback, Subject, Tried, find_column, joined, quoted, time_field,
};

const ROWS_AT_ONCE: usize = 128;

/// The columns that stand for no field. Rows without a key are spread by their day.
const ID: &str = "row_id";
const DAY_NUMBER: &str = "row_day";

pub struct Inserting {
    location: Location,
    fields: Vec<Field>,
    key: Vec<String>,
    time: Option<usize>,
}

/// Where a column's value comes from.
#[derive(Clone, Copy)]
enum Origin {
    Field(usize),
    /// For a column of another type, which the server converts to.
    Json(usize),
    Id,
    DayOf(usize),
}

fn type_for(kind: Kind) -> &'static str {
    match kind {
        Kind::Text => "text",
        Kind::Int => "bigint",
        Kind::Float => "double",
        Kind::Bool => "boolean",
        Kind::Time => "timestamp",
        Kind::Bytes => "blob",
    }
}

impl Inserting {
    pub fn new(location: Location, time: Option<&str>, context: SinkContext) -> Result<Self, Problem> {
        let time = time_field(time, context)?;
        let key = context
            .key
            .iter()
            .filter(|it| position_of(context.fields, &it.name) != time)
            .map(|it| it.name.clone());
        Ok(Inserting { location, fields: context.fields.into(), key: key.collect(), time })
    }

    fn creation(&self, table: &str) -> Tried<String> {
        let (mut partition, mut added) =
            (self.key.iter().map(|name| quoted(name)).collect::<Vec<_>>(), vec![ID]);
        if partition.is_empty() && self.time.is_some() {
            partition.push(DAY_NUMBER.into());
            added.push(DAY_NUMBER);
        }
        if let Some(taken) = added.iter().find(|name| position_of(&self.fields, name).is_some()) {
            return Err(Setback::fatal(format!(
                "a table that it makes has a `{taken}` of its own; rename that field"
            )));
        }
        let partition = (!partition.is_empty()).then(|| format!("({})", partition.join(", ")));
        let key = partition
            .into_iter()
            .chain(self.time.map(|time| quoted(&self.fields[time].name)))
            .chain([ID.into()]);
        let own = self.fields.iter().map(|field| format!("{} {}", quoted(&field.name), type_for(field.kind)));
        let columns = joined(own.chain(added.iter().map(|name| format!("{name} bigint"))));
        Ok(format!("CREATE TABLE IF NOT EXISTS {table} ({columns}, PRIMARY KEY ({}))", joined(key)))
    }

    /// With each one's column.
    fn origins<'a>(&self, columns: &'a [Column]) -> Result<Vec<(&'a Column, Origin)>, String> {
        let offered: Vec<Field> = columns.iter().map(|column| column.field.clone()).collect();
        let mut origins = Vec::new();
        for (position, field) in self.fields.iter().enumerate() {
            let column = &columns[find_column(&offered, &field.name, &self.name())?];
            let is_alike = column.of_type == type_for(field.kind);
            origins.push((column, if is_alike { Origin::Field(position) } else { Origin::Json(position) }));
        }
        for column in
            columns.iter().filter(|column| column.in_partition_key.or(column.in_clustering).is_some())
        {
            let name = &column.field.name;
            match (&**name, &*column.of_type, self.time) {
                _ if origins.iter().any(|(other, _)| other.field.name == *name) => {}
                (ID, "bigint", _) => origins.push((column, Origin::Id)),
                (DAY_NUMBER, "bigint", Some(time)) => origins.push((column, Origin::DayOf(time))),
                _ => {
                    return Err(format!(
                        "`{name}` is part of the key of {}, but the rows have no such field",
                        self.name()
                    ));
                }
            }
        }
        Ok(origins)
    }
}

impl Subject for Inserting {
    fn name(&self) -> String {
        self.location.name()
    }

    fn peer(&self) -> String {
        self.location.peer()
    }

    fn addresses(&self) -> Vec<Address> {
        self.location.addresses()
    }
}

impl Destination for Inserting {
    fn connect(&self, is_trial: bool) -> BoxFuture<'_, Tried<Box<dyn Inserter>>> {
        Box::pin(async move {
            let session = self.location.connect().await?;
            let mut schema = self.location.schema(&session).await?;
            if is_trial {
                return Ok(Box::new(Adding { session, insert: None }) as _);
            }
            if schema.columns.is_empty() {
                session.query_unpaged(self.creation(&schema.table)?, ()).await?;
                schema = self.location.schema(&session).await?;
            }
            let Schema { table, columns } = &schema;
            let (columns, origins): (Vec<_>, Vec<_>) =
                self.origins(columns).map_err(Setback::fatal)?.into_iter().unzip();
            let names = joined(columns.iter().map(|column| quoted(&column.field.name)));
            let marks = origins
                .iter()
                .map(|origin| if let Origin::Json(_) = origin { "fromJson(?)" } else { "?" }.into());
            let mut insert =
                session.prepare(format!("INSERT INTO {table} ({names}) VALUES ({})", joined(marks))).await?;
            insert.set_is_idempotent(true);
            Ok(Box::new(Adding { session, insert: Some((insert, origins)) }) as _)
        })
    }
}

struct Adding {
    session: Session,
    /// None in a trial.
    insert: Option<(PreparedStatement, Vec<Origin>)>,
}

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

fn id_of(columns: &[Values], row: usize, position: Option<&Position>) -> i64 {
    let mut text = Vec::new();
    for column in columns {
        column.get(row).inspect(|value| value.print(&mut text));
        text.push(0);
    }
    xxh3_64_with_seed(
        &text,
        position.map_or(0, |it| it.row ^ it.clock.cast_unsigned().rotate_left(32) ^ (it.source as u64) << 48),
    )
    .cast_signed()
}

/// A null is left unset where it can be, since it would be stored as a tombstone.
fn bound(
    origin: Origin,
    columns: &[Values],
    row: usize,
    position: Option<&Position>,
) -> MaybeUnset<Option<CqlValue>> {
    let value = match origin {
        Origin::Json(field) => {
            return MaybeUnset::Set(columns[field].get(row).map(|value| CqlValue::Text(json_of(value))));
        }
        Origin::Field(field) => columns[field].get(row),
        Origin::Id => Some(Value::Int(id_of(columns, row, position))),
        Origin::DayOf(field) => match columns[field].get(row) {
            Some(Value::Time(time)) => Some(Value::Int(time.div_euclid(DAY))),
            _ => None,
        },
    };
    MaybeUnset::Set(Some(match value {
        None => return MaybeUnset::Unset,
        Some(Value::Text(text)) => CqlValue::Text(text.into()),
        Some(Value::Int(number)) => CqlValue::BigInt(number),
        Some(Value::Float(number)) => CqlValue::Double(number),
        Some(Value::Bool(truth)) => CqlValue::Boolean(truth),
        Some(Value::Time(time)) => CqlValue::Timestamp(CqlTimestamp(time.div_euclid(MILLISECOND))),
        Some(Value::Bytes(bytes)) => CqlValue::Blob(bytes.into()),
    }))
}

impl Adding {
    async fn add(
        &self,
        insert: &PreparedStatement,
        row: usize,
        values: Vec<MaybeUnset<Option<CqlValue>>>,
    ) -> Tried<Option<Refusal>> {
        match self.session.execute_unpaged(insert, values).await {
            Ok(_) => Ok(None),
            Err(ExecutionError::LastAttemptError(RequestAttemptError::DbError(
                DbError::Invalid | DbError::FunctionFailure { .. },
                reason,
            ))) => {
                // The same error says that the table has gone, which is no fault of the row's.
                self.session.prepare(insert.get_statement()).await?;
                Ok(Some(Refusal { row, reason }))
            }
            Err(ExecutionError::BadQuery(error)) => Ok(Some(Refusal { row, reason: error.to_string() })),
            Err(other) => Err(other.into()),
        }
    }
}

impl Inserter for Adding {
    fn insert<'a>(&'a mut self, load: &'a Load) -> BoxFuture<'a, Tried<Vec<Refusal>>> {
        Box::pin(async move {
            let (insert, origins) = self.insert.as_ref().ok_or(Setback::Fatal(Error::PipeClosed))?;
            let mut inserts = Vec::new();
            for (first, rows) in load.batches() {
                let columns = Values::of_batch(rows);
                let values = |row| {
                    origins
                        .iter()
                        .map(|it| bound(*it, &columns, row, load.positions.get(first + row)))
                        .collect()
                };
                inserts.extend((0..rows.num_rows()).map(|row| self.add(insert, first + row, values(row))));
            }
            let outcomes: Vec<Option<Refusal>> =
                stream::iter(inserts).buffered(ROWS_AT_ONCE).try_collect().await?;
            Ok(outcomes.into_iter().flatten().collect())
        })
    }
}
