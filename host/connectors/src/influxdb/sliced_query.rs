//! Reads a range of time with as many queries as it takes. InfluxDB 3 Core refuses a query that would open more than
//! some 400 files, which is about three days. A refused range is halved.

use std::ops::Range;

use contextor_model::connector::Error;
use contextor_model::time::SECOND;

use super::api::InfluxClient;
use super::response::{QueryResponse, Series};
use crate::store::{StoreError, StoreResult, TimeRange};

/// InfluxDB's earliest time is a little later than `i64::MIN`.
const EARLIEST: i64 = i64::MIN / 2;

pub struct SlicedQuery<'a> {
    api: &'a InfluxClient,
    chosen: String,
    groups: String,
    /// The width and the phase of the times at which a range may be split.
    grid: (i64, i64),
    /// The ranges that are still to be read, the earliest last.
    waiting: Vec<Range<i64>>,
    reply: Option<QueryResponse>,
}

fn is_over_file_limit(error: &StoreError) -> bool {
    matches!(error, StoreError::Interrupted(reason) | StoreError::Fatal(Error::Refused(reason)) if reason.contains("file limit"))
}

impl<'a> SlicedQuery<'a> {
    /// Selects what is `chosen`, and ends each statement with `groups`.
    pub fn new(api: &'a InfluxClient, chosen: String, range: Option<&TimeRange>, groups: String) -> Self {
        let (since, until) = range.map_or((None, None), |range| (range.since, range.until));
        let whole = since.unwrap_or(EARLIEST).max(EARLIEST)..until.unwrap_or(i64::MAX - 1);
        SlicedQuery { api, chosen, groups, grid: (SECOND, 0), waiting: vec![whole], reply: None }
    }

    /// Splits ranges only at the boundaries of these buckets.
    pub fn of_buckets(self, width: i64, phase: i64) -> Self {
        SlicedQuery { grid: (width, phase), ..self }
    }

    /// Returns None after the last slice.
    pub async fn next(&mut self) -> StoreResult<Option<Vec<Series>>> {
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
                (Err(error), Some(middle)) if is_over_file_limit(&error) => {
                    self.waiting.extend([middle..slice.end, slice.start..middle]);
                }
                (first, _) => return first,
            }
        }
    }

    /// The server checks the file limit while it plans a query, so that error comes before any row.
    async fn begin(&mut self, Range { start, end }: &Range<i64>) -> StoreResult<Option<Vec<Series>>> {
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
