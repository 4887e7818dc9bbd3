//! Reads Cassandra, which orders rows only within a partition. If that order is the time, each partition is asked for
//! the range of time. Otherwise the whole table is filtered.

use std::ops::ControlFlow;

use contextor_model::connector::BoxFuture;
use contextor_model::time::MILLISECOND;
use contextor_model::{Field, Kind};
use futures_util::{StreamExt, TryStreamExt, stream};
use scylla::response::PagingState;
use scylla::statement::prepared::PreparedStatement;
use scylla::value::{CqlTimestamp, CqlValue};

use super::cluster::{CassandraColumn, CassandraTable, TableSchema, unexpected};
use crate::store::{
    BucketQuery, Cell, PAGE_ROWS, PageSender, ReadOrder, ReadRequest, ReadSession, SourceTable, StoreError,
    StoreResult, TableInfo, TimeRange, joined, quoted, rounded_up,
};

const PARTITIONS_AT_ONCE: usize = 8;

impl SourceTable for CassandraTable {
    fn info(&self) -> TableInfo {
        self.table_info()
    }

    fn connect(&self) -> BoxFuture<'_, StoreResult<Box<dyn ReadSession>>> {
        Box::pin(async {
            let session = CassandraTable::connect(self).await?;
            let TableSchema { table, columns } = self.schema(&session).await?;
            if columns.is_empty() {
                return Err(self.missing_table(&session).await);
            }
            let mut fields: Vec<Field> = columns.iter().map(|column| column.field.clone()).collect();
            // A `timeuuid` is often a table's only time.
            if fields.iter().all(|field| field.kind != Kind::Time) {
                let ids = fields.iter_mut().zip(&columns).filter(|(_, column)| column.of_type == "timeuuid");
                ids.for_each(|(field, _)| field.kind = Kind::Time);
            }
            Ok(Box::new(CassandraReadSession { session, table, columns, fields }) as _)
        })
    }
}

struct CassandraReadSession {
    session: scylla::client::session::Session,
    table: String,
    columns: Vec<CassandraColumn>,
    fields: Vec<Field>,
}

type Values = Vec<Option<CqlValue>>;

/// An expression to select, and whether it yields JSON.
type SelectItem = (String, bool);

fn cell(value: Option<CqlValue>, is_json: bool) -> Cell {
    match value {
        Some(CqlValue::Text(json)) if is_json => serde_json::from_str::<Option<String>>(&json)
            .map_or(Cell::Text(json), |text| text.map_or(Cell::Null, Cell::Text)),
        Some(CqlValue::Text(text) | CqlValue::Ascii(text)) => Cell::Text(text),
        Some(CqlValue::Int(number)) => Cell::Int(number.into()),
        Some(CqlValue::BigInt(number)) => Cell::Int(number),
        Some(CqlValue::Double(number)) => Cell::Float(number),
        Some(CqlValue::Boolean(truth)) => Cell::Bool(truth),
        Some(CqlValue::Blob(bytes)) => Cell::Bytes(bytes),
        Some(CqlValue::Timestamp(CqlTimestamp(time))) => {
            time.checked_mul(MILLISECOND).map_or_else(|| Cell::Text(format!("{time} ms")), Cell::Time)
        }
        _ => Cell::Null,
    }
}

fn moment(time: i64) -> Option<CqlValue> {
    Some(CqlValue::Timestamp(CqlTimestamp(rounded_up(time, MILLISECOND))))
}

impl CassandraReadSession {
    fn name(&self, column: usize) -> String {
        quoted(&self.columns[column].field.name)
    }

    fn select_item(&self, column: usize, request: &ReadRequest) -> SelectItem {
        let is_time = matches!(&request.order, ReadOrder::Time(range) if range.column == column);
        match &*self.columns[column].of_type {
            "text" | "ascii" | "int" | "bigint" | "double" | "boolean" | "blob" | "timestamp" => {
                (self.name(column), false)
            }
            "timeuuid" if is_time => (format!("toTimestamp({})", self.name(column)), false),
            _ => (format!("toJson({})", self.name(column)), true),
        }
    }

    fn partition_key(&self) -> Vec<usize> {
        let mut key: Vec<usize> =
            (0..self.columns.len()).filter(|it| self.columns[*it].in_partition_key.is_some()).collect();
        key.sort_by_key(|column| self.columns[*column].in_partition_key);
        key
    }

    /// Returns the aggregates to select, and the GROUP BY clause.
    fn summaries(
        &self,
        summary: &BucketQuery,
        range: Option<&TimeRange>,
        request: &ReadRequest,
    ) -> StoreResult<(Vec<SelectItem>, String)> {
        let (BucketQuery { width, phase, key, values }, partition_key) = (summary, self.partition_key());
        let time =
            range.map(|range| range.column).filter(|time| self.columns[*time].in_clustering == Some(0));
        // Summing a `float` column gives another result than summing the digits that its rows are read as.
        let is_summable =
            |column: &usize| ["int", "bigint", "double"].contains(&&*self.columns[*column].of_type);
        let is_possible = key.iter().all(|it| partition_key.contains(it))
            && values.iter().all(is_summable)
            && width % MILLISECOND == 0;
        let time = self.name(time.filter(|_| is_possible).ok_or_else(|| {
            StoreError::fatal("Cassandra sums up only ints and doubles, by the partition key and a first clustering `timestamp`")
        })?);
        let summaries = values.iter().flat_map(|column| {
            let wide = if self.columns[*column].field.kind == Kind::Int { "bigint" } else { "double" };
            let value = self.name(*column);
            [
                format!("count({value})"),
                format!("sum(cast({value} AS {wide}))"),
                format!("min({value})"),
                format!("max({value})"),
            ]
        });
        let keys = key.iter().map(|column| self.select_item(*column, request));
        let items =
            [(format!("max({time})"), false)].into_iter().chain(keys).chain(summaries.map(|it| (it, false)));
        // Cassandra makes no bucket before the origin, so the origin must lie before every time.
        let (width, phase) = (width / MILLISECOND, rounded_up(*phase, MILLISECOND));
        let bucket =
            format!("floor({time}, {width}ms, {})", phase + (i64::MIN / MILLISECOND / width - 2) * width);
        Ok((
            items.collect(),
            format!("GROUP BY {}", joined(partition_key.iter().map(|it| self.name(*it)).chain([bucket]))),
        ))
    }

    async fn prepare(&self, statement: String) -> StoreResult<PreparedStatement> {
        let mut prepared = self.session.prepare(statement).await?;
        prepared.set_page_size(PAGE_ROWS as i32);
        prepared.set_is_idempotent(true);
        Ok(prepared)
    }

    /// Returns one page, and where the next page begins.
    async fn page(
        &self,
        statement: &PreparedStatement,
        values: &Values,
        at: PagingState,
    ) -> StoreResult<(Vec<Values>, Option<PagingState>)> {
        let (result, next) = self.session.execute_single_page(statement, values, at).await?;
        let result = result.into_rows_result().map_err(unexpected)?;
        let rows =
            result.rows::<scylla::value::Row>().map_err(unexpected)?.map(|row| row.map(|row| row.columns));
        let next =
            if let ControlFlow::Continue(next) = next.into_paging_control_flow() { Some(next) } else { None };
        Ok((rows.collect::<Result<_, _>>().map_err(unexpected)?, next))
    }

    async fn send_all(
        &self,
        statement: &PreparedStatement,
        values: Values,
        items: &[SelectItem],
        pages: &PageSender,
    ) -> StoreResult {
        let mut next = Some(PagingState::start());
        while let Some(at) = next.take().filter(|_| !pages.is_closed()) {
            let rows;
            (rows, next) = self.page(statement, &values, at).await?;
            let row = |row: Values| {
                row.into_iter().zip(items).map(|(value, (_, is_json))| cell(value, *is_json)).collect()
            };
            pages.send(rows.into_iter().map(row).collect()).await.ok();
        }
        Ok(())
    }

    async fn read_all(&self, request: &ReadRequest, pages: PageSender) -> StoreResult {
        let range = if let ReadOrder::Time(range) = &request.order { Some(range) } else { None };
        let range = range.filter(|range| self.columns[range.column].of_type == "timestamp");
        let (items, groups) = match &request.summary {
            Some(summary) => self.summaries(summary, range, request)?,
            None => (
                request.columns.iter().map(|column| self.select_item(*column, request)).collect(),
                String::new(),
            ),
        };
        let select = format!(
            "SELECT {} FROM {}",
            joined(items.iter().map(|(select_item, _)| select_item.clone())),
            self.table
        );
        let bounds = range
            .iter()
            .flat_map(|range| [(range.column, ">=", range.since), (range.column, "<", range.until)]);
        let bounds = bounds.filter_map(|(column, relation, time)| {
            Some((format!("{} {relation} ?", self.name(column)), moment(time?)))
        });
        let (conditions, times): (Vec<String>, Values) = bounds.unzip();
        if conditions.is_empty() {
            return self.send_all(&self.prepare(select).await?, times, &items, &pages).await;
        }
        if range.is_some_and(|range| self.columns[range.column].in_clustering != Some(0)) {
            let filtered =
                self.prepare(format!("{select} WHERE {} ALLOW FILTERING", conditions.join(" AND "))).await?;
            return self.send_all(&filtered, times, &items, &pages).await;
        }
        let key: Vec<String> = self.partition_key().into_iter().map(|column| self.name(column)).collect();
        let conditions: Vec<String> =
            key.iter().map(|column| format!("{column} = ?")).chain(conditions).collect();
        let one = self.prepare(format!("{select} WHERE {} {groups}", conditions.join(" AND "))).await?;
        let partitions =
            self.prepare(format!("SELECT DISTINCT {} FROM {}", key.join(", "), self.table)).await?;
        let mut next = Some(PagingState::start());
        while let Some(at) = next.take().filter(|_| !pages.is_closed()) {
            let keys;
            (keys, next) = self.page(&partitions, &Vec::new(), at).await?;
            let reads: Vec<_> = keys
                .into_iter()
                .map(|key| self.send_all(&one, [key, times.clone()].concat(), &items, &pages))
                .collect();
            stream::iter(reads).buffer_unordered(PARTITIONS_AT_ONCE).try_collect::<()>().await?;
        }
        Ok(())
    }
}

impl ReadSession for CassandraReadSession {
    fn columns(&self) -> &[Field] {
        &self.fields
    }

    fn is_ordered(&self, _: &ReadRequest) -> bool {
        false
    }

    fn read<'a>(&'a mut self, request: &'a ReadRequest, pages: PageSender) -> BoxFuture<'a, StoreResult> {
        Box::pin(self.read_all(request, pages))
    }
}
