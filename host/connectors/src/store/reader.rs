//! Reads a store to its end, or polls it, and goes on from its place after every setback.

use std::sync::Arc;

use contextor_model::connector::{Buckets, Chunk, Error, Excerpt, Feed};
use contextor_model::time::wall_clock;
use tokio::sync::mpsc;

use super::binding::{Binding, find_column, print};
use super::buckets::Summing;
use super::place::Place;
use super::sorter::read_in_order;
use super::source::Job;
use super::{Cell, Order, Pages, Request, Row, Session, Setback, Span, Subject, Tried};
use crate::field::time::TimeReader;
use crate::field::trim;
use crate::net::Backoff;

/// So many answers in a row may break off with nothing new in them.
const MOST_BREAKS: u32 = 3;

pub struct Reader {
    job: Arc<Job>,
    feed: Feed,
    since: Option<i64>,
    subject: String,
    place: Place,
    breaks: u32,
}

/// Where a row has its time.
#[derive(Clone)]
struct Timing {
    cells: Vec<usize>,
    reader: TimeReader,
}

impl Timing {
    fn of(&self, row: &Row) -> Option<i64> {
        if let (1, Cell::Time(time)) = (self.cells.len(), row.get(self.cells[0])?) {
            return Some(*time);
        }
        let mut text = Vec::new();
        print(row, &self.cells, &mut text).then(|| self.reader.read(trim(&text)).ok())?
    }
}

pub fn failure(subject: &dyn Subject, setback: Setback) -> Error {
    match setback {
        Setback::Outage(reason) | Setback::Break(reason) | Setback::Fatal(Error::Refused(reason)) => {
            Error::Refused(format!("{}: {reason}", subject.peer()))
        }
        Setback::Fatal(error) => error,
    }
}

impl Reader {
    pub async fn run(job: Arc<Job>, excerpt: Excerpt, feed: Feed) -> Result<(), Error> {
        let subject = job.subject();
        let place = match (feed.bookmark(), &job.cursor) {
            (Some(bookmark), _) => Place::of(bookmark, &subject)?,
            (None, Some(_)) => Place::Cursor { from: None, given: Vec::new() },
            (None, None) if job.is_timed() => {
                Place::Time { from: None, given: Vec::new(), is_past_untimed: false }
            }
            (None, None) => Place::Counted { rows: 0, digest: 0 },
        };
        let since = job.since.max(excerpt.since);
        let mut reader = Reader { job, feed: feed.clone(), since, subject, place, breaks: 0 };
        tokio::select! {
            biased;
            () = feed.stopped() => Ok(()),
            outcome = reader.persist(excerpt.buckets) => outcome,
        }
    }

    async fn persist(&mut self, mut buckets: Option<Buckets>) -> Result<(), Error> {
        let (job, link, mut backoff) = (self.job.clone(), self.feed.link().clone(), Backoff::default());
        link.connecting();
        loop {
            let outcome = match job.table.connect().await {
                Ok(mut session) => {
                    link.up(format_args!("is reading {}", job.table.describe()));
                    self.read(&mut *session, &mut buckets).await
                }
                Err(setback) => Err(setback),
            };
            match outcome {
                Ok(()) => return Ok(()),
                Err(Setback::Outage(reason)) => {
                    self.breaks = 0;
                    link.down(job.table.peer(), reason);
                }
                Err(Setback::Break(reason)) if self.breaks < MOST_BREAKS => {
                    self.breaks += 1;
                    link.down(job.table.peer(), reason);
                }
                Err(lasting) => return Err(failure(&*job.table, lasting)),
            }
            backoff.wait().await;
        }
    }

    async fn read(&mut self, session: &mut dyn Session, buckets: &mut Option<Buckets>) -> Tried {
        let mut binding = self.job.bind(session.columns()).map_err(Setback::Fatal)?;
        let (columns, owner) = (session.columns(), self.job.table.name());
        let mut cell_named = |name: &str| {
            let column = find_column(columns, name, &owner);
            column.map(|column| binding.cell_of(column)).map_err(Setback::fatal)
        };
        let cursor = self.job.cursor.as_deref().map(&mut cell_named).transpose()?;
        let own_time = self.job.table.own_time().map(cell_named).transpose()?;
        let timing = match self.job.time.map(|time| &binding.rules[time]) {
            _ if cursor.is_some() => None,
            Some((rule, cells)) => Some(Timing { cells: cells.clone(), reader: rule.time.clone() }),
            None => own_time.map(|cell| Timing { cells: vec![cell], reader: TimeReader::default() }),
        };
        let has_read_rows = matches!(&self.place, Place::Time { given, .. } if !given.is_empty());
        if let (Some(wanted), Some(timing), false) = (&*buckets, &timing, has_read_rows) {
            match self.read_buckets(session, &binding, timing, wanted).await {
                Err(Setback::Fatal(reason)) => {
                    tracing::info!("`{}` reads rows in place of buckets: {reason}", self.feed.link().name());
                }
                other => other?,
            }
        }
        *buckets = None;
        let binding = Arc::new(binding);
        loop {
            self.read_rows(session, &binding, cursor, timing.as_ref()).await?;
            self.breaks = 0;
            let Some(poll) = self.job.poll else { return Ok(()) };
            tokio::time::sleep(poll).await;
        }
    }

    /// The earliest time that is still to be read.
    fn since(&self) -> Option<i64> {
        if let Place::Time { from, .. } = &self.place { self.since.max(*from) } else { None }
    }

    fn span(&self, binding: &Binding, timing: &Timing, until: Option<i64>) -> Order {
        let [cell] = timing.cells[..] else { return Order::Any };
        Order::Time(Span {
            column: binding.columns[cell],
            reader: timing.reader.clone(),
            since: self.since(),
            until,
        })
    }

    async fn read_rows(
        &mut self,
        session: &mut dyn Session,
        binding: &Arc<Binding>,
        cursor: Option<usize>,
        timing: Option<&Timing>,
    ) -> Tried {
        let order = match (&self.place, cursor, timing) {
            (Place::Cursor { from, .. }, Some(cell), _) => {
                Order::Cursor { column: binding.columns[cell], from: from.clone() }
            }
            (_, _, Some(timing)) => self.span(binding, timing, None),
            _ => Order::Any,
        };
        let request = Request { columns: binding.columns.clone(), order, summary: None };
        let ((sender, mut pages), since, mut repeats) =
            (mpsc::channel(1), self.since(), self.place.repeats());
        // Both run to their ends, so that whatever the place has passed is also sent.
        let (read, taken) = tokio::join!(fetch(session, &request, timing, since, sender), async move {
            while let Some(page) = pages.recv().await {
                let (mut new, mut newest) = (Vec::new(), None);
                for row in page {
                    let time = timing.and_then(|timing| timing.of(&row));
                    let order = cursor.map_or(time.map_or(Cell::Null, Cell::Time), |cell| row[cell].clone());
                    newest = newest.max(time);
                    if (time.is_none() || time >= since) && self.place.admit(&row, &order, &mut repeats)? {
                        new.push(row);
                    }
                }
                // One row from the future must not hide all that come before it.
                let limit = if self.job.poll.is_some() { wall_clock() } else { i64::MAX };
                newest
                    .inspect(|newest| self.place.reach(limit.min(*newest).saturating_sub(self.job.overlap)));
                if !new.is_empty() {
                    self.send(binding.chunk(new)).await;
                }
            }
            Ok((self, repeats))
        });
        let (reader, repeats) = taken.map_err(Setback::Fatal)?;
        read.and_then(|()| reader.place.finish(&repeats).map_err(Setback::Fatal))
    }

    /// What it leaves, or fails at, is read as rows.
    async fn read_buckets(
        &mut self,
        session: &mut dyn Session,
        binding: &Binding,
        timing: &Timing,
        buckets: &Buckets,
    ) -> Tried {
        let (mut summing, summary) = Summing::new(buckets, binding, self.job.time.unwrap_or_default());
        let order =
            self.span(binding, timing, Some(buckets.start_of(wall_clock().saturating_sub(buckets.tail))));
        let request = Request { columns: binding.columns.clone(), order, summary: Some(summary) };
        let ((sender, mut pages), timing) = (mpsc::channel(1), &Timing { cells: vec![0], ..timing.clone() });
        let (read, taken) = tokio::join!(fetch(session, &request, Some(timing), None, sender), async move {
            while let Some(page) = pages.recv().await {
                let are_exact = page.into_iter().all(|bucket| summing.add(timing.of(&bucket), bucket));
                if let Some((chunk, boundary)) = summing.release() {
                    self.place.reach(boundary);
                    self.send(chunk).await;
                }
                if !are_exact {
                    return Err(Setback::fatal(
                        "some values are not plain numbers, or their sum is too large",
                    ));
                }
            }
            Ok(())
        });
        taken.and(read)
    }

    async fn send(&mut self, chunk: Chunk) {
        self.breaks = 0;
        // A stop ends all of the reading, from outside.
        if self.feed.send(chunk.up_to(self.place.bookmark(&self.subject))).await.is_err() {
            std::future::pending().await
        }
    }
}

async fn fetch(
    session: &mut dyn Session,
    request: &Request,
    timing: Option<&Timing>,
    since: Option<i64>,
    pages: Pages,
) -> Tried {
    match timing.filter(|_| matches!(request.order, Order::Any) || !session.is_ordered(request)) {
        Some(timing) => read_in_order(session, request, |row| timing.of(row), since, pages).await,
        None => session.read(request, pages).await,
    }
}
