//! Reads a measurement's points, or buckets of them, with InfluxQL.

use std::collections::HashMap;

use contextor_model::connector::BoxFuture;
use contextor_model::wording::{closest, quoted_list};
use contextor_model::{Field, Kind};
use serde_json::Value;

use super::api::{InfluxClient, Measurement, quoted};
use super::response::Series;
use super::sliced_query::SlicedQuery;
use crate::store::{
    BucketQuery, Cell, PageSender, ReadOrder, ReadRequest, ReadSession, Row, SourceTable, StoreError,
    StoreResult, TableInfo, TimeRange, joined,
};

const TIME: &str = "time";

async fn listed(api: &InfluxClient, statement: &str) -> StoreResult<Vec<Vec<Value>>> {
    Ok(api.query(statement).await?.all().await?.into_iter().flat_map(|series| series.values).collect())
}

fn first_text(row: &[Value]) -> &str {
    row.first().and_then(Value::as_str).unwrap_or_default()
}

/// Explains a measurement without fields. InfluxDB answers a query for a missing measurement as for an empty one.
async fn why_missing(api: &InfluxClient) -> StoreResult<StoreError> {
    let measurement = &api.measurement;
    api.query(&format!("SELECT * FROM {} LIMIT 1", measurement.clause())).await?.all().await?;
    let others = listed(api, "SHOW MEASUREMENTS LIMIT 1000").await?;
    let names = || others.iter().map(|row| first_text(row));
    let hint = closest(&measurement.name, names())
        .map_or_else(|| format!("It has {}", quoted_list(names())), |it| format!("Did you mean `{it}`?"));
    Ok(StoreError::fatal(format!("there is no {}. {hint}", measurement.info().name)))
}

impl SourceTable for Measurement {
    fn info(&self) -> TableInfo {
        TableInfo {
            name: format!("measurement `{}` of `{}`", self.name, self.database),
            peer: self.endpoint.to_string(),
            addresses: vec![self.endpoint.address()],
        }
    }

    fn connect(&self) -> BoxFuture<'_, StoreResult<Box<dyn ReadSession>>> {
        Box::pin(async {
            let (api, from) = (self.api()?, self.clause());
            let mut columns = vec![Field::new(TIME, Kind::Time)];
            for field in listed(&api, &format!("SHOW FIELD KEYS FROM {from}")).await? {
                let kind = match field.get(1).and_then(Value::as_str) {
                    Some("float") => Kind::Float,
                    Some("integer" | "unsigned") => Kind::Int,
                    Some("boolean") => Kind::Bool,
                    _ => Kind::Text,
                };
                // Shards may disagree on a field's type. A query returns the type that is listed first.
                if columns.iter().all(|column| column.name != first_text(&field)) {
                    columns.push(Field::new(first_text(&field), kind));
                }
            }
            let first_tag = columns.len();
            if first_tag == 1 {
                return Err(why_missing(&api).await?);
            }
            let tags = listed(&api, &format!("SHOW TAG KEYS FROM {from}")).await?;
            columns.extend(tags.iter().map(|tag| Field::new(first_text(tag), Kind::Text)));
            Ok(Box::new(InfluxReadSession { api, columns, first_tag }) as _)
        })
    }

    fn own_time(&self) -> Option<&str> {
        Some(TIME)
    }
}

struct InfluxReadSession {
    api: InfluxClient,
    /// The time, the fields, and the tags.
    columns: Vec<Field>,
    first_tag: usize,
}

fn cell(value: Value, kind: Kind) -> Cell {
    match (value, kind) {
        (Value::Number(number), Kind::Time) => number.as_i64().map_or(Cell::Null, Cell::Time),
        (Value::Number(number), Kind::Float) => number.as_f64().map_or(Cell::Null, Cell::Float),
        (Value::Number(number), _) => {
            number.as_i64().map_or_else(|| Cell::Text(number.to_string()), Cell::Int)
        }
        (Value::Bool(truth), _) => Cell::Bool(truth),
        (Value::String(text), _) => Cell::Text(text),
        _ => Cell::Null,
    }
}

/// Moves the value out of the point.
fn cell_at(point: &mut [Value], at: usize, kind: Kind) -> StoreResult<Cell> {
    Ok(cell(point.get_mut(at).ok_or_else(|| StoreError::fatal("its answer lacks a column"))?.take(), kind))
}

fn own_time_range(request: &ReadRequest) -> Option<&TimeRange> {
    if let ReadOrder::Time(range @ TimeRange { column: 0, .. }) = &request.order { Some(range) } else { None }
}

impl InfluxReadSession {
    fn is_field(&self, column: usize) -> bool {
        (1..self.first_tag).contains(&column)
    }

    fn name(&self, column: usize) -> String {
        quoted(&self.columns[column].name) + if self.is_field(column) { "::field" } else { "::tag" }
    }

    async fn read_rows(&self, request: &ReadRequest, pages: PageSender) -> StoreResult {
        let mut chosen: Vec<usize> = request.columns.iter().copied().filter(|column| *column > 0).collect();
        // A query that selects no field returns no points.
        if !chosen.iter().any(|column| self.is_field(*column)) {
            chosen.extend(1..self.first_tag);
        }
        let names = joined(chosen.iter().map(|column| self.name(*column)));
        let mut reply = SlicedQuery::new(&self.api, names, own_time_range(request), String::new());
        let index_of = |column: &usize| chosen.iter().position(|it| it == column).map_or(0, |at| at + 1);
        let indexes: Vec<(usize, Kind)> =
            request.columns.iter().map(|it| (index_of(it), self.columns[*it].kind)).collect();
        while let Some(series) = reply.next().await? {
            let row = |mut point: Vec<Value>| {
                indexes.iter().map(|(at, kind)| cell_at(&mut point, *at, *kind)).collect()
            };
            let page =
                series.into_iter().flat_map(|series| series.values).map(row).collect::<StoreResult<_>>()?;
            if pages.send(page).await.is_err() {
                break;
            }
        }
        Ok(())
    }

    fn key_of(&self, series: &Series, key: &[usize]) -> Vec<String> {
        let tag = |column: &usize| series.tags.get(&self.columns[*column].name).and_then(Value::as_str);
        key.iter().map(|column| tag(column).unwrap_or_default().to_owned()).collect()
    }

    async fn read_buckets(
        &self,
        request: &ReadRequest,
        summary: &BucketQuery,
        pages: PageSender,
    ) -> StoreResult {
        let (BucketQuery { width, phase, key, values }, range) = (summary, own_time_range(request));
        let is_number = |column: &usize| matches!(self.columns[*column].kind, Kind::Int | Kind::Float);
        if range.is_none()
            || key.iter().any(|column| *column < self.first_tag)
            || !values.iter().all(is_number)
        {
            return Err(StoreError::fatal("InfluxDB sums up only numbers, by its own time and by tags"));
        }
        let tags = || key.iter().map(|column| quoted(&self.columns[*column].name));
        let fields: Vec<usize> =
            request.columns.iter().copied().filter(|column| self.is_field(*column)).collect();
        let mut newest: HashMap<Vec<String>, i64> = HashMap::new();
        for field in fields.iter().filter(|_| !key.is_empty()) {
            let (last, groups) =
                (format!("last({})", self.name(*field)), format!("GROUP BY {}", joined(tags())));
            let mut reply = SlicedQuery::new(&self.api, last, range, groups);
            while let Some(all) = reply.next().await? {
                for series in all {
                    let time =
                        series.values.first().and_then(|point| point.first()?.as_i64()).unwrap_or(i64::MAX);
                    newest
                        .entry(self.key_of(&series, key))
                        .and_modify(|it| *it = time.max(*it))
                        .or_insert(time);
                }
            }
        }

        let summaries = values
            .iter()
            .flat_map(|it| ["count", "sum", "min", "max"].map(|of| format!("{of}({})", self.name(*it))));
        // A point that has only other fields still makes a window.
        let others =
            fields.iter().filter(|it| !values.contains(it)).map(|it| format!("count({})", self.name(*it)));
        let groups = joined([format!("time({width}ns, {phase}ns)")].into_iter().chain(tags()));
        let (chosen, groups) = (joined(summaries.chain(others)), format!("GROUP BY {groups} fill(none)"));
        let mut reply = SlicedQuery::new(&self.api, chosen, range, groups).of_buckets(*width, *phase);
        let kinds = values.iter().flat_map(|it| [Kind::Int].into_iter().chain([self.columns[*it].kind; 3]));
        let kinds: Vec<Kind> = kinds.collect();
        while let Some(all) = reply.next().await? {
            let mut page = Vec::new();
            for series in all {
                let key = self.key_of(&series, key);
                let newest = newest.get(&key).copied().unwrap_or(i64::MAX);
                for mut point in series.values {
                    let last = point
                        .first()
                        .and_then(Value::as_i64)
                        .map(|start| start.saturating_add(width - 1).min(newest));
                    let mut row: Row = vec![last.map_or(Cell::Null, Cell::Time)];
                    row.extend(
                        key.iter()
                            .map(|tag| if tag.is_empty() { Cell::Null } else { Cell::Text(tag.clone()) }),
                    );
                    for (at, kind) in (1..).zip(&kinds) {
                        row.push(cell_at(&mut point, at, *kind)?);
                    }
                    page.push(row);
                }
            }
            if pages.send(page).await.is_err() {
                break;
            }
        }
        Ok(())
    }
}

impl ReadSession for InfluxReadSession {
    fn columns(&self) -> &[Field] {
        &self.columns
    }

    fn is_ordered(&self, request: &ReadRequest) -> bool {
        own_time_range(request).is_some()
            && request.summary.as_ref().is_none_or(|summary| summary.key.is_empty())
    }

    fn read<'a>(&'a mut self, request: &'a ReadRequest, pages: PageSender) -> BoxFuture<'a, StoreResult> {
        match &request.summary {
            Some(summary) => Box::pin(self.read_buckets(request, summary, pages)),
            None => Box::pin(self.read_rows(request, pages)),
        }
    }
}
