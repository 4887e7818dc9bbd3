//! Writes points. Each point has its own time, so a point that is written again only replaces itself.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use contextor_formats::field::print::Values;
use contextor_model::connector::{BoxFuture, Error, Refusal};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use schemars::JsonSchema;
use serde::Deserialize;

use super::api::{InfluxClient, Measurement};
use super::line::{LineEncoder, Point};
use super::rejection::WriteRejection;
use crate::store::{
    InsertBatch, InsertSession, PAGE_ROWS, RecentIds, SinkTable, SourceTable, StoreError, StoreResult,
    TableInfo,
};

/// Version 3 answers a write only after a second, when it flushes its log. So a write takes all the rows that have
/// come meanwhile, and its requests go out together.
const ROWS_PER_WRITE: usize = 10 * PAGE_ROWS;
const REQUESTS_AT_ONCE: usize = 64;

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Duplicates {
    #[default]
    Keep,
    Replace,
}

/// Clones share what has been learned, so that it outlives connections.
#[derive(Clone)]
pub struct InfluxSinkTable {
    measurement: Measurement,
    encoder: Arc<LineEncoder>,
    duplicates: Duplicates,
    /// For each column, whether some point has had no value for it.
    is_optional: Arc<[AtomicBool]>,
    has_written: Arc<AtomicBool>,
}

impl InfluxSinkTable {
    pub fn new(measurement: Measurement, encoder: LineEncoder, duplicates: Duplicates) -> Self {
        let is_optional = encoder.0.names.iter().map(|_| AtomicBool::new(false)).collect();
        InfluxSinkTable {
            measurement,
            encoder: encoder.into(),
            duplicates,
            is_optional,
            has_written: Arc::default(),
        }
    }

    /// Returns an error if a field that every row has conflicts with the measurement's type. No row is then at fault.
    fn mismatch(&self, rejection: &WriteRejection) -> Option<StoreError> {
        let name = rejection.conflict.as_deref()?;
        if self.encoder.column_named(name).is_some_and(|column| self.is_optional[column].load(Relaxed)) {
            return None;
        }
        let reason =
            format!("{}. Convert or rename `{name}`, or write to another measurement", rejection.reason);
        Some(match self.has_written.load(Relaxed) {
            true => StoreError::Outage(reason),
            false => StoreError::Fatal(Error::Input(format!("{}: {reason}", self.info().peer))),
        })
    }
}

impl SinkTable for InfluxSinkTable {
    fn info(&self) -> TableInfo {
        self.measurement.info()
    }

    fn connect(&self, _: bool) -> BoxFuture<'_, StoreResult<Box<dyn InsertSession>>> {
        Box::pin(async {
            let api = self.measurement.api()?;
            api.probe().await?;
            Ok(Box::new(InfluxInsertSession { api, table: self.clone() }) as _)
        })
    }

    fn rows_per_write(&self) -> usize {
        ROWS_PER_WRITE
    }

    /// A point's id is its time.
    fn identify(
        &self,
        InsertBatch { rows, positions, .. }: &InsertBatch,
        recent: &mut RecentIds,
    ) -> Vec<i64> {
        let columns = Values::of_batch(&rows[0]);
        let times = (0..rows[0].num_rows()).map(|row| {
            let series = self.encoder.series(&columns, row);
            match (self.encoder.0.time(&columns, row), self.duplicates) {
                (Ok(Some(time)), Duplicates::Keep) => recent.first_free(series, time),
                (Ok(Some(time)), Duplicates::Replace) => time,
                // The time of arrival. Rows that arrive together are told apart by their numbers.
                (Ok(None), _) => {
                    let arrival =
                        positions.get(row).map(|it| it.clock.saturating_add((it.row % 1_000_000) as i64));
                    recent.rising(series, arrival.unwrap_or_default())
                }
                (Err(_), _) => 0,
            }
        });
        times.collect()
    }
}

struct InfluxInsertSession {
    api: InfluxClient,
    table: InfluxSinkTable,
}

impl InfluxInsertSession {
    /// Returns the points that are at fault. It finds them by sending ever smaller parts of a rejected request.
    async fn send<'a>(
        &self,
        points: &'a [Point],
        at_once: usize,
    ) -> StoreResult<Vec<(Vec<&'a Point>, WriteRejection)>> {
        let mut waiting: Vec<Vec<&Point>> = points.chunks(PAGE_ROWS).rev().map(Vec::from_iter).collect();
        let (mut requests, mut rejected) = (FuturesUnordered::new(), Vec::new());
        loop {
            while requests.len() < at_once
                && let Some(points) = waiting.pop()
            {
                let lines = points.iter().map(|point| &point.line[..]).collect::<Vec<_>>().concat();
                requests.push(async move { (points, self.api.write(lines).await) });
            }
            let Some((points, outcome)) = requests.next().await else { return Ok(rejected) };
            let Some(rejection) = outcome? else { continue };
            match self.split(&points, &rejection) {
                Some([first, second]) => waiting.extend([second, first]),
                None => rejected.push((points, rejection)),
            }
        }
    }

    /// Splits rejected points in two, or returns None if all of them are at fault.
    fn split<'a>(&self, points: &[&'a Point], rejection: &WriteRejection) -> Option<[Vec<&'a Point>; 2]> {
        if points.len() == 1 || rejection.dropped == Some(points.len()) {
            return None;
        }
        if let Some(column) = rejection.conflict.as_ref().and_then(|it| self.table.encoder.column_named(it)) {
            let (without, with): (Vec<&Point>, _) = points.iter().partition(|it| it.nulls.contains(&column));
            match (without.is_empty(), with.is_empty()) {
                (false, false) => return Some([with, without]),
                // Version 3 has one type for a field. Earlier ones have a type in each shard.
                (true, _) if rejection.dropped.is_none() => return None,
                _ => {}
            }
        }
        let (first, second) = points.split_at(points.len() / 2);
        Some([first.into(), second.into()])
    }
}

impl InsertSession for InfluxInsertSession {
    fn insert<'a>(&'a mut self, batch: &'a InsertBatch) -> BoxFuture<'a, StoreResult<Vec<Refusal>>> {
        let (table, columns) = (&self.table, Values::of_batch(&batch.rows[0]));
        let (mut points, mut refusals) = (Vec::new(), Vec::new());
        for (row, time) in batch.ids.iter().enumerate() {
            match table.encoder.point(&columns, row, *time) {
                Ok(point) => points.push(point),
                Err(reason) => refusals.push(Refusal { row, reason }),
            }
        }
        points.iter().flat_map(|it| &it.nulls).for_each(|it| table.is_optional[*it].store(true, Relaxed));
        // The later of two points must reach the server later, if it is to replace the other.
        let mut seen = HashSet::new();
        let is_ordered = table.duplicates == Duplicates::Replace
            && !points
                .iter()
                .all(|it| seen.insert((table.encoder.series(&columns, it.row), batch.ids[it.row])));
        Box::pin(async move {
            let rejected = self.send(&points, if is_ordered { 1 } else { REQUESTS_AT_ONCE }).await?;
            if rejected.iter().map(|(points, _)| points.len()).sum::<usize>() < points.len() {
                self.table.has_written.store(true, Relaxed);
            } else if let Some(error) = rejected.iter().find_map(|(_, why)| self.table.mismatch(why)) {
                return Err(error);
            }
            for (points, WriteRejection { reason, .. }) in rejected {
                refusals
                    .extend(points.iter().map(|point| Refusal { row: point.row, reason: reason.clone() }));
            }
            refusals.sort_by_key(|refusal| refusal.row);
            Ok(refusals)
        })
    }
}
