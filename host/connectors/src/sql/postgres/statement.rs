//! Turns a read request into a SELECT.

use contextor_model::time::timestamp;
use contextor_model::{Field, Kind};
use tokio_postgres::Transaction;
use tokio_postgres::types::{ToSql, Type};

use super::bytea;
use super::columns::PostgresColumn;
use crate::store::{
    BucketQuery, Cell, ReadOrder, ReadRequest, StoreError, StoreResult, TimeRange, VersionQuery, joined,
    quoted, rounded_up,
};

const MICROSECOND: i64 = 1000;

/// The transaction that wrote a row. `xmin` wraps around at 32 bits, so this takes the latest id with those bits.
const VERSION: &str = "((SELECT txid_snapshot_xmax(txid_current_snapshot())) \
                       - (((SELECT txid_snapshot_xmax(txid_current_snapshot())) - t.xmin::text::int8) & 4294967295))";

pub struct SelectBuilder {
    pub from: String,
    pub columns: Vec<Field>,
    types: Vec<PostgresColumn>,
}

/// The values of a statement's parameters.
#[derive(Default)]
pub struct BoundParameters(Vec<String>);

impl BoundParameters {
    pub fn typed(&self) -> Vec<(&(dyn ToSql + Sync), Type)> {
        self.0.iter().map(|value| (value as _, Type::TEXT)).collect()
    }

    fn add(&mut self, value: impl ToString, cast: &str) -> String {
        self.0.push(value.to_string());
        format!("${}::text::{cast}", self.0.len())
    }

    /// `unit` is None for a column of timestamps.
    fn add_time(&mut self, time: i64, unit: Option<i64>, column: &Field) -> String {
        match unit {
            None => {
                self.add(timestamp(rounded_up(time, MICROSECOND).saturating_mul(MICROSECOND)), "timestamptz")
            }
            Some(unit) if column.kind == Kind::Int => self.add(rounded_up(time, unit), "int8"),
            Some(unit) => self.add(format!("{time}e-{}", unit.ilog10()), "numeric"),
        }
    }
}

impl SelectBuilder {
    pub fn new(from: String, types: Vec<PostgresColumn>) -> Self {
        SelectBuilder { from, columns: types.iter().map(|column| column.field.clone()).collect(), types }
    }

    fn name(&self, column: usize) -> String {
        format!("t.{}", quoted(&self.columns[column].name))
    }

    fn chosen(&self, column: usize) -> String {
        self.name(column) + if self.columns[column].kind == Kind::Bytes { "" } else { "::text" }
    }

    /// Whether the server orders and compares the column in the same way as the field's rule parses it.
    pub fn knows_time(&self, TimeRange { column, reader, .. }: &TimeRange) -> bool {
        match self.columns[*column].kind {
            _ if !reader.reads_counts() => false,
            Kind::Time => reader.zone.is_none() || self.types[*column].of_type == Some(Type::TIMESTAMPTZ),
            kind => matches!(kind, Kind::Int | Kind::Float),
        }
    }

    /// Returns the unit of a time that is stored as a number. Unless the rule gives it, the size of the numbers decides.
    async fn unit(&self, range: &TimeRange, transaction: &Transaction<'_>) -> StoreResult<Option<i64>> {
        if self.columns[range.column].kind == Kind::Time || range.reader.unit.is_some() {
            return Ok(range.reader.unit.filter(|_| self.columns[range.column].kind != Kind::Time));
        }
        let (name, from) = (self.name(range.column), &self.from);
        // A time before 1973 comes from a clock that was never set.
        let extremes =
            format!("SELECT min({name})::float8, max({name})::float8 FROM {from} WHERE {name} >= 100000000");
        let extremes = transaction.query_typed_one(&extremes, &[]).await?;
        let [least, greatest] =
            [0, 1].map(|at| extremes.try_get::<_, Option<f64>>(at).ok().flatten().unwrap_or(0.0) as i64);
        if range.reader.unit_of(least) != range.reader.unit_of(greatest) {
            return Err(StoreError::fatal(format!(
                "the times in `{}` are not all in one unit, as {least} and {greatest} show; mend the rows, or give the field a `unit`",
                self.columns[range.column].name
            )));
        }
        Ok(Some(range.reader.unit_of(greatest)))
    }

    pub async fn statement(
        &self,
        request: &ReadRequest,
        bound: &mut BoundParameters,
        transaction: &Transaction<'_>,
    ) -> StoreResult<String> {
        let (all, from) = (joined(request.columns.iter().map(|column| self.chosen(*column))), &self.from);
        let (column, conditions, unit) = match &request.order {
            ReadOrder::Cursor { column, from, until } => {
                let conditions = [(">=", from), ("<", until)].into_iter().filter_map(|(relation, cell)| {
                    let value = match cell.as_ref()? {
                        Cell::Bytes(bytes) => bytea(bytes),
                        other => other.shown(),
                    };
                    Some(format!(
                        "{} {relation} {}",
                        self.name(*column),
                        bound.add(value, &self.types[*column].cast)
                    ))
                });
                (*column, conditions.collect::<Vec<_>>(), None)
            }
            ReadOrder::Time(range) if self.knows_time(range) => {
                let (unit, column) = (self.unit(range, transaction).await?, range.column);
                let condition = |(relation, time): (&str, Option<i64>)| {
                    Some(format!(
                        "{} {relation} {}",
                        self.name(column),
                        bound.add_time(time?, unit, &self.columns[column])
                    ))
                };
                (
                    column,
                    [(">=", range.since), ("<", range.until)].into_iter().filter_map(condition).collect(),
                    unit,
                )
            }
            _ if request.summary.is_some() => {
                return Err(StoreError::fatal("the server cannot read its times"));
            }
            _ => return Ok(format!("SELECT {all} FROM {from}")),
        };
        let order = self.name(column);
        let Some(summary) = &request.summary else {
            return Ok(self.select_rows(request, &all, column, conditions));
        };
        let BucketQuery { width, phase, key, values } = summary;
        let bucket = match unit {
            None if width % MICROSECOND != 0 => {
                return Err(StoreError::fatal("its times are too coarse for them"));
            }
            None => {
                let width = bound.add(format!("{} microseconds", width / MICROSECOND), "interval");
                format!(
                    "date_bin({width}, {order}::timestamptz, {})",
                    bound.add_time(*phase, None, &self.columns[column])
                )
            }
            // The origin lies before every time, so that truncating towards zero rounds down.
            Some(unit) => {
                let origin = i128::from(*phase) + (i128::from(i64::MIN / width) - 2) * i128::from(*width);
                format!(
                    "div({order}::numeric * {unit} - {}, {})",
                    bound.add(origin, "numeric"),
                    bound.add(width, "numeric")
                )
            }
        };
        let keys = || key.iter().map(|column| self.chosen(*column));
        let summaries =
            values.iter().map(|column| self.summary_of(*column)).collect::<StoreResult<Vec<_>>>()?;
        let chosen = joined([format!("max({order})::text")].into_iter().chain(keys()).chain(summaries));
        let (groups, conditions) = (joined([bucket].into_iter().chain(keys())), conditions.join(" AND "));
        let untimed = if matches!(request.order, ReadOrder::Time(TimeRange { since: None, .. })) {
            format!(" OR {order} IS NULL")
        } else {
            String::new()
        };
        Ok(format!(
            "SELECT {chosen} FROM {from} WHERE {conditions}{untimed} GROUP BY {groups} ORDER BY max({order}) NULLS FIRST"
        ))
    }

    fn select_rows(
        &self,
        request: &ReadRequest,
        all: &str,
        column: usize,
        mut conditions: Vec<String>,
    ) -> String {
        // Unless nulls can come, an ordinary index gives the order.
        let nulls = if conditions.is_empty() { " NULLS FIRST" } else { "" };
        let order = match (&request.order, self.columns[column].kind) {
            // Values that compare as equal may differ, as 1.0 and 1.00 do.
            (ReadOrder::Cursor { .. }, Kind::Float | Kind::Text) => {
                format!("{}{nulls}, {} COLLATE \"C\"", self.name(column), self.chosen(column))
            }
            _ => self.name(column) + nulls,
        };
        if let VersionQuery::Within(interval) = &request.versions {
            conditions.push(interval.condition(VERSION));
        }
        let from = match &conditions[..] {
            [] => self.from.clone(),
            some => format!("{} WHERE {}", self.from, some.join(" AND ")),
        };
        match &request.versions {
            VersionQuery::Ignored | VersionQuery::Within(_) => {
                format!("SELECT {all} FROM {from} ORDER BY {order}")
            }
            VersionQuery::Appended => format!("SELECT {all}, {VERSION} FROM {from} ORDER BY {order}"),
            // The OFFSET makes the server compute each version only once.
            VersionQuery::Counted(interval) => {
                format!(
                    "SELECT {} FROM (SELECT {VERSION} AS version FROM {from} OFFSET 0) AS v",
                    interval.counts("version")
                )
            }
        }
    }

    fn summary_of(&self, column: usize) -> StoreResult<String> {
        let value = match self.columns[column].kind {
            // Converted through its text, as a single row's value is.
            _ if self.types[column].of_type == Some(Type::FLOAT4) => {
                format!("{}::text::float8", self.name(column))
            }
            Kind::Int | Kind::Float => self.name(column),
            _ => {
                return Err(StoreError::fatal(format!(
                    "`{}` is not a column of numbers",
                    self.columns[column].name
                )));
            }
        };
        Ok(joined(["count", "sum", "min", "max"].map(|function| format!("{function}({value})::text"))))
    }
}
