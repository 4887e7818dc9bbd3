//! Reads Cassandra, which has an order only within a partition. Where that order is the time, each partition is asked
//! for its span; else the whole table is filtered.

use std::ops::ControlFlow;

use contextor_model::connector::BoxFuture;
use contextor_model::time::MILLISECOND;
use contextor_model::{Field, Kind};
use futures_util::{StreamExt, TryStreamExt, stream};
use scylla::response::PagingState;
use scylla::statement::prepared::PreparedStatement;
use scylla::value::{CqlTimestamp, CqlValue};

use super::cluster::{Column, Location, Schema, unexpected};
use crate::store::{
    Cell, Order, PAGE_ROWS, Pages, Request, Session, Setback, Span, Summary, Table, Tried, joined, quoted,
    rounded_up,
};

const PARTITIONS_AT_ONCE: usize = 8;

impl Table for Location {
    fn connect(&self) -> BoxFuture<'_, Tried<Box<dyn Session>>> {
        Box::pin(async {
            let session = Location::connect(self).await?;
            let Schema { table, columns } = self.schema(&session).await?;
            if columns.is_empty() {
                return Err(self.missing_table(&session).await);
            }
            let mut fields: Vec<Field> = columns.iter().map(|column| column.field.clone()).collect();
            // Such an id is often a table's only time.
            if fields.iter().all(|field| field.kind != Kind::Time) {
                let ids = fields.iter_mut().zip(&columns).filter(|(_, column)| column.of_type == "timeuuid");
                ids.for_each(|(field, _)| field.kind = Kind::Time);
            }
            Ok(Box::new(Reading { session, table, columns, fields }) as _)
        })
    }
}

struct Reading {
    session: scylla::client::session::Session,
    table: String,
    columns: Vec<Column>,
    fields: Vec<Field>,
}

type Values = Vec<Option<CqlValue>>;

/// What to select, and whether that is JSON.
type Choice = (String, bool);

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

impl Reading {
    fn name(&self, column: usize) -> String {
        quoted(&self.columns[column].field.name)
    }

    fn choice(&self, column: usize, request: &Request) -> Choice {
        let is_time = matches!(&request.order, Order::Time(span) if span.column == column);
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

    /// With what to group by.
    fn summaries(
        &self,
        summary: &Summary,
        span: Option<&Span>,
        request: &Request,
    ) -> Tried<(Vec<Choice>, String)> {
        let (Summary { width, phase, key, values }, partition_key) = (summary, self.partition_key());
        let time = span.map(|span| span.column).filter(|time| self.columns[*time].in_clustering == Some(0));
        // The sum of a `float` is not that of its digits.
        let is_summable =
            |column: &usize| ["int", "bigint", "double"].contains(&&*self.columns[*column].of_type);
        let is_possible = key.iter().all(|it| partition_key.contains(it))
            && values.iter().all(is_summable)
            && width % MILLISECOND == 0;
        let time = self.name(time.filter(|_| is_possible).ok_or_else(|| {
            Setback::fatal("Cassandra sums up only ints and doubles, by the partition key and a first clustering `timestamp`")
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
        let keys = key.iter().map(|column| self.choice(*column, request));
        let choices =
            [(format!("max({time})"), false)].into_iter().chain(keys).chain(summaries.map(|it| (it, false)));
        // It makes no bucket before its origin, so that lies before every time.
        let (width, phase) = (width / MILLISECOND, rounded_up(*phase, MILLISECOND));
        let bucket =
            format!("floor({time}, {width}ms, {})", phase + (i64::MIN / MILLISECOND / width - 2) * width);
        Ok((
            choices.collect(),
            format!("GROUP BY {}", joined(partition_key.iter().map(|it| self.name(*it)).chain([bucket]))),
        ))
    }

    async fn prepare(&self, statement: String) -> Tried<PreparedStatement> {
        let mut prepared = self.session.prepare(statement).await?;
        prepared.set_page_size(PAGE_ROWS as i32);
        prepared.set_is_idempotent(true);
        Ok(prepared)
    }

    /// One page, and where the next begins.
    async fn page(
        &self,
        statement: &PreparedStatement,
        values: &Values,
        at: PagingState,
    ) -> Tried<(Vec<Values>, Option<PagingState>)> {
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
        choices: &[Choice],
        pages: &Pages,
    ) -> Tried {
        let mut next = Some(PagingState::start());
        while let Some(at) = next.take().filter(|_| !pages.is_closed()) {
            let rows;
            (rows, next) = self.page(statement, &values, at).await?;
            let row = |row: Values| {
                row.into_iter().zip(choices).map(|(value, (_, is_json))| cell(value, *is_json)).collect()
            };
            pages.send(rows.into_iter().map(row).collect()).await.ok();
        }
        Ok(())
    }

    async fn read_all(&self, request: &Request, pages: Pages) -> Tried {
        let span = if let Order::Time(span) = &request.order { Some(span) } else { None };
        let span = span.filter(|span| self.columns[span.column].of_type == "timestamp");
        let (choices, groups) = match &request.summary {
            Some(summary) => self.summaries(summary, span, request)?,
            None => {
                (request.columns.iter().map(|column| self.choice(*column, request)).collect(), String::new())
            }
        };
        let select = format!(
            "SELECT {} FROM {}",
            joined(choices.iter().map(|(choice, _)| choice.clone())),
            self.table
        );
        let bounds =
            span.iter().flat_map(|span| [(span.column, ">=", span.since), (span.column, "<", span.until)]);
        let bounds = bounds.filter_map(|(column, relation, time)| {
            Some((format!("{} {relation} ?", self.name(column)), moment(time?)))
        });
        let (conditions, times): (Vec<String>, Values) = bounds.unzip();
        if conditions.is_empty() {
            return self.send_all(&self.prepare(select).await?, times, &choices, &pages).await;
        }
        if span.is_some_and(|span| self.columns[span.column].in_clustering != Some(0)) {
            let filtered =
                self.prepare(format!("{select} WHERE {} ALLOW FILTERING", conditions.join(" AND "))).await?;
            return self.send_all(&filtered, times, &choices, &pages).await;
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
                .map(|key| self.send_all(&one, [key, times.clone()].concat(), &choices, &pages))
                .collect();
            stream::iter(reads).buffer_unordered(PARTITIONS_AT_ONCE).try_collect::<()>().await?;
        }
        Ok(())
    }
}

impl Session for Reading {
    fn columns(&self) -> &[Field] {
        &self.fields
    }

    fn is_ordered(&self, _: &Request) -> bool {
        false
    }

    fn read<'a>(&'a mut self, request: &'a Request, pages: Pages) -> BoxFuture<'a, Tried> {
        Box::pin(self.read_all(request, pages))
    }
}
