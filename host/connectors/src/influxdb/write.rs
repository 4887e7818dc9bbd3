//! Writes points. Each has its own time, so one that is written again only replaces itself.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use contextor_model::connector::{Address, BoxFuture, Error, Refusal};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use schemars::JsonSchema;
use serde::Deserialize;

use super::api::{Api, Measurement};
use super::line::{Layout, Point};
use super::rejection::Rejection;
use crate::store::{Destination, Inserter, Load, PAGE_ROWS, Setback, Subject, Tried};
use contextor_formats::field::print::Values;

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

/// It outlasts connections.
#[derive(Clone)]
pub struct Writing {
    measurement: Measurement,
    layout: Arc<Layout>,
    duplicates: Duplicates,
    /// For each column: some point has been without it.
    is_optional: Arc<[AtomicBool]>,
    has_written: Arc<AtomicBool>,
}

impl Writing {
    pub fn new(measurement: Measurement, layout: Layout, duplicates: Duplicates) -> Self {
        let is_optional = layout.names.iter().map(|_| AtomicBool::new(false)).collect();
        Writing { measurement, layout: layout.into(), duplicates, is_optional, has_written: Arc::default() }
    }

    /// A field that every row has, and that the measurement has with another type, is not the fault of any row.
    fn mismatch(&self, rejection: &Rejection) -> Option<Setback> {
        let name = rejection.conflict.as_deref()?;
        if self.layout.column_named(name).is_some_and(|column| self.is_optional[column].load(Relaxed)) {
            return None;
        }
        let reason =
            format!("{}. Convert or rename `{name}`, or write to another measurement", rejection.reason);
        Some(match self.has_written.load(Relaxed) {
            true => Setback::Outage(reason),
            false => Setback::Fatal(Error::Input(format!("{}: {reason}", self.peer()))),
        })
    }
}

impl Subject for Writing {
    fn name(&self) -> String {
        self.measurement.name()
    }

    fn peer(&self) -> String {
        self.measurement.peer()
    }

    fn addresses(&self) -> Vec<Address> {
        self.measurement.addresses()
    }
}

impl Destination for Writing {
    fn connect(&self, _: bool) -> BoxFuture<'_, Tried<Box<dyn Inserter>>> {
        Box::pin(async {
            let api = self.measurement.api()?;
            api.probe().await?;
            Ok(Box::new(Points { api, writing: self.clone() }) as _)
        })
    }

    fn rows_per_write(&self) -> usize {
        ROWS_PER_WRITE
    }

    /// A point's id is its time.
    fn identify(&self, Load { rows, positions, recent, .. }: &mut Load) -> Vec<i64> {
        let columns = Values::of_batch(&rows[0]);
        let times = (0..rows[0].num_rows()).map(|row| {
            let series = self.layout.series(&columns, row);
            match (self.layout.time(&columns, row), self.duplicates) {
                (Ok(Some(time)), Duplicates::Keep) => recent.first_free(series, time),
                (Ok(Some(time)), Duplicates::Replace) => time,
                // Its arrival. Rows that arrive together go by their numbers.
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

struct Points {
    api: Api,
    writing: Writing,
}

impl Points {
    /// Gives the points that are at fault, and finds them by sending smaller and smaller parts of a rejected request.
    async fn send<'a>(&self, points: &'a [Point], at_once: usize) -> Tried<Vec<(Vec<&'a Point>, Rejection)>> {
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

    /// None if all are at fault.
    fn split<'a>(&self, points: &[&'a Point], rejection: &Rejection) -> Option<[Vec<&'a Point>; 2]> {
        if points.len() == 1 || rejection.dropped == Some(points.len()) {
            return None;
        }
        if let Some(column) = rejection.conflict.as_ref().and_then(|it| self.writing.layout.column_named(it))
        {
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

impl Inserter for Points {
    fn insert<'a>(&'a mut self, load: &'a Load) -> BoxFuture<'a, Tried<Vec<Refusal>>> {
        let (writing, columns) = (&self.writing, Values::of_batch(&load.rows[0]));
        let (mut points, mut refusals) = (Vec::new(), Vec::new());
        for (row, time) in load.ids.iter().enumerate() {
            match writing.layout.point(&columns, row, *time) {
                Ok(point) => points.push(point),
                Err(reason) => refusals.push(Refusal { row, reason }),
            }
        }
        points.iter().flat_map(|it| &it.nulls).for_each(|it| writing.is_optional[*it].store(true, Relaxed));
        // The later of two points must reach the server later, if it is to replace the other.
        let mut seen = HashSet::new();
        let is_ordered = writing.duplicates == Duplicates::Replace
            && !points
                .iter()
                .all(|it| seen.insert((writing.layout.series(&columns, it.row), load.ids[it.row])));
        Box::pin(async move {
            let rejected = self.send(&points, if is_ordered { 1 } else { REQUESTS_AT_ONCE }).await?;
            if rejected.iter().map(|(points, _)| points.len()).sum::<usize>() < points.len() {
                self.writing.has_written.store(true, Relaxed);
            } else if let Some(setback) = rejected.iter().find_map(|(_, why)| self.writing.mismatch(why)) {
                return Err(setback);
            }
            for (points, Rejection { reason, .. }) in rejected {
                refusals
                    .extend(points.iter().map(|point| Refusal { row: point.row, reason: reason.clone() }));
            }
            refusals.sort_by_key(|refusal| refusal.row);
            Ok(refusals)
        })
    }
}
