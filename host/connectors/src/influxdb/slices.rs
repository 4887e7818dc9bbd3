//! Reads a span of time with as many queries as it takes. InfluxDB 3 Core refuses one that would open more than some
//! 400 files, which is about three days; a span that it refuses is halved.

use std::ops::Range;

use contextor_model::connector::Error;
use contextor_model::time::SECOND;

use super::api::Api;
use super::reply::{Reply, Series};
use crate::store::{Setback, Span, Tried};

/// The least time that InfluxDB takes is a little later than the least there is.
const EARLIEST: i64 = i64::MIN / 2;

pub struct Slices<'a> {
    api: &'a Api,
    chosen: String,
    groups: String,
    /// The width and the phase of the times at which a span may be cut.
    grid: (i64, i64),
    /// The earliest is last.
    waiting: Vec<Range<i64>>,
    reply: Option<Reply>,
}

fn is_over_file_limit(setback: &Setback) -> bool {
    matches!(setback, Setback::Break(reason) | Setback::Fatal(Error::Refused(reason)) if reason.contains("file limit"))
}

impl<'a> Slices<'a> {
    /// Selects what is `chosen`, and ends each statement with `groups`.
    pub fn new(api: &'a Api, chosen: String, span: Option<&Span>, groups: String) -> Self {
        let (since, until) = span.map_or((None, None), |span| (span.since, span.until));
        let whole = since.unwrap_or(EARLIEST).max(EARLIEST)..until.unwrap_or(i64::MAX - 1);
        Slices { api, chosen, groups, grid: (SECOND, 0), waiting: vec![whole], reply: None }
    }

    /// No such bucket is cut in two.
    pub fn of_buckets(self, width: i64, phase: i64) -> Self {
        Slices { grid: (width, phase), ..self }
    }

    /// None after the last slice.
    pub async fn next(&mut self) -> Tried<Option<Vec<Series>>> {
        loop {
            if let Some(reply) = &mut self.reply
                && let Some(series) = reply.next().await?
            {
                return Ok(Some(series));
            }
            self.reply = None;
            let Some(slice) = self.waiting.pop() else { return Ok(None) };
            match (self.begin(&slice).await, self.middle(&slice)) {
                (Ok(None), _) => {}
                (Err(setback), Some(middle)) if is_over_file_limit(&setback) => {
                    self.waiting.extend([middle..slice.end, slice.start..middle]);
                }
                (first, _) => return first,
            }
        }
    }

    /// The limit is checked while a query is planned, so its error comes before any row.
    async fn begin(&mut self, Range { start, end }: &Range<i64>) -> Tried<Option<Vec<Series>>> {
        let (chosen, from, groups) = (&self.chosen, self.api.measurement.clause(), &self.groups);
        let statement =
            format!("SELECT {chosen} FROM {from} WHERE time >= {start} AND time < {end} {groups}");
        let mut reply = self.api.query(&statement).await?;
        let first = reply.next().await?;
        self.reply = first.is_some().then_some(reply);
        Ok(first)
    }

    fn middle(&self, slice: &Range<i64>) -> Option<i64> {
        let (middle, (width, phase)) = (slice.start.midpoint(slice.end), self.grid);
        let before = middle.checked_sub(middle.checked_sub(phase)?.rem_euclid(width))?;
        [before, before.saturating_add(width)].into_iter().find(|cut| slice.start < *cut && *cut < slice.end)
    }
}
