//! The table that a sink writes to. In Cassandra a row replaces another with the same primary key. So a table that the
//! sink creates has an id in its key, and a row that is written again gets the same id.

use std::sync::Arc;

use contextor_formats::field::print::Values;
use contextor_model::connector::{BoxFuture, SinkContext};
use contextor_model::plan::WINDOW_END;
use contextor_model::{Field, Kind, Problem, index_of};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::cluster::{CassandraColumn, CassandraTable, TableSchema};
use super::insert::{CassandraInsertSession, PreparedInsert, ValueSource};
use crate::store::{
    InsertBatch, InsertSession, RecentIds, SinkTable, StoreError, StoreResult, TableInfo, find_column,
    joined, quoted, time_field,
};

/// The columns that the sink adds. Rows without a key are partitioned by their day.
const ID: &str = "row_id";
const DAY_NUMBER: &str = "row_day";

pub struct CassandraSinkTable {
    location: Arc<CassandraTable>,
    fields: Vec<Field>,
    key: Vec<String>,
    time: Option<usize>,
    /// Whether a field holds the event time or the window's end, so that identical rows arrive close together.
    is_dated: bool,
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

/// Returns the hash of these columns' values in one row.
fn digest<'a>(columns: impl Iterator<Item = &'a Values<'a>>, row: usize) -> u64 {
    let mut text = Vec::new();
    for column in columns {
        let value = column.get(row).inspect(|value| value.print(&mut text));
        text.push(if value.is_some() { 0xfe } else { 0xff });
    }
    xxh3_64(&text)
}

impl CassandraSinkTable {
    pub fn new(location: CassandraTable, time: Option<&str>, context: SinkContext) -> Result<Self, Problem> {
        let time = time_field(time, context)?;
        let key = context
            .key
            .iter()
            .filter(|it| index_of(context.fields, &it.name) != time)
            .map(|it| it.name.clone());
        let is_dated = [context.time, Some(WINDOW_END)]
            .into_iter()
            .flatten()
            .any(|it| index_of(context.fields, it).is_some());
        Ok(CassandraSinkTable {
            location: location.into(),
            fields: context.fields.into(),
            key: key.collect(),
            time,
            is_dated,
        })
    }

    fn creation(&self, table: &str) -> StoreResult<String> {
        let (mut partition, mut added) =
            (self.key.iter().map(|name| quoted(name)).collect::<Vec<_>>(), vec![ID]);
        if partition.is_empty() && self.time.is_some() {
            partition.push(DAY_NUMBER.into());
            added.push(DAY_NUMBER);
        }
        if let Some(taken) = added.iter().find(|name| index_of(&self.fields, name).is_some()) {
            return Err(StoreError::fatal(format!(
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

    /// Returns each column to insert into, with the source of its value.
    fn sources<'a>(
        &self,
        columns: &'a [CassandraColumn],
    ) -> Result<Vec<(&'a CassandraColumn, ValueSource)>, String> {
        let offered: Vec<Field> = columns.iter().map(|column| column.field.clone()).collect();
        let (table, mut sources) = (self.info().name, Vec::new());
        for (position, field) in self.fields.iter().enumerate() {
            let column = &columns[find_column(&offered, &field.name, &table)?];
            let is_alike = column.of_type == type_for(field.kind);
            sources.push((
                column,
                if is_alike { ValueSource::Field(position) } else { ValueSource::Json(position) },
            ));
        }
        for column in
            columns.iter().filter(|column| column.in_partition_key.or(column.in_clustering).is_some())
        {
            let name = &column.field.name;
            match (&**name, &*column.of_type, self.time) {
                _ if sources.iter().any(|(other, _)| other.field.name == *name) => {}
                (ID, "bigint", _) => sources.push((column, ValueSource::Id)),
                (DAY_NUMBER, "bigint", Some(time)) => sources.push((column, ValueSource::DayOf(time))),
                _ => {
                    return Err(format!(
                        "`{name}` is part of the key of {table}, but the rows have no such field"
                    ));
                }
            }
        }
        Ok(sources)
    }
}

impl SinkTable for CassandraSinkTable {
    fn info(&self) -> TableInfo {
        self.location.table_info()
    }

    fn connect(&self, is_trial: bool) -> BoxFuture<'_, StoreResult<Box<dyn InsertSession>>> {
        Box::pin(async move {
            let session = self.location.connect().await?;
            let (location, mut schema) = (self.location.clone(), self.location.schema(&session).await?);
            if is_trial {
                return Ok(Box::new(CassandraInsertSession { location, session, insert: None }) as _);
            }
            if schema.columns.is_empty() {
                session.query_unpaged(self.creation(&schema.table)?, ()).await?;
                schema = self.location.schema(&session).await?;
            }
            let TableSchema { table, columns } = &schema;
            let (columns, sources): (Vec<_>, Vec<_>) =
                self.sources(columns).map_err(StoreError::fatal)?.into_iter().unzip();
            let names = joined(columns.iter().map(|column| quoted(&column.field.name)));
            let marks = sources
                .iter()
                .map(|source| if let ValueSource::Json(_) = source { "fromJson(?)" } else { "?" }.into());
            let mut statement =
                session.prepare(format!("INSERT INTO {table} ({names}) VALUES ({})", joined(marks))).await?;
            statement.set_is_idempotent(true);
            let insert = Some(PreparedInsert { statement, sources, columns: schema.columns });
            Ok(Box::new(CassandraInsertSession { location, session, insert }) as _)
        })
    }

    /// No id depends on when a row arrived, or on the order among keys, since both change when Kafka is read again.
    fn identify(&self, InsertBatch { rows, .. }: &InsertBatch, recent: &mut RecentIds) -> Vec<i64> {
        let columns = Values::of_batch(&rows[0]);
        let key: Vec<usize> = self.key.iter().filter_map(|name| index_of(&self.fields, name)).collect();
        let id = |row| {
            let (series, values) =
                (digest(key.iter().map(|it| &columns[*it]), row), digest(columns.iter(), row));
            match self.is_dated {
                true => recent.first_free(series, values.cast_signed()),
                false => xxh3_64_with_seed(&recent.ordinal(series).to_le_bytes(), values).cast_signed(),
            }
        };
        (0..rows[0].num_rows()).map(id).collect()
    }
}
