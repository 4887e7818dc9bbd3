//! Reads a store to its end, or polls it, and goes on from its place after every setback.

use std::sync::Arc;
use std::time::{Duration, Instant};

use contextor_model::connector::{Buckets, Chunk, Connection, Error, Feed, StoreQuery};
use contextor_model::time::wall_clock;
use tokio::sync::mpsc;

use super::binding::{Binding, find_column, print};
use super::buckets::Summing;
use super::offset::StoreOffset;
use super::place::{Count, Place};
use super::scan::{Horizon, Lookback, Ordering, Scan};
use super::sorter::read_in_order;
use super::source::Job;
use super::{Cell, Order, Pages, Request, Row, Session, Setback, Span, Subject, Tried, Versions};
use crate::net::Backoff;
use contextor_formats::field::time::TimeReader;
use contextor_formats::field::trim;

/// So many answers in a row may break off with nothing new in them.
const MOST_BREAKS: u32 = 3;

pub struct Reader {
    job: Arc<Job>,
    output: Output,
    since: Option<i64>,
    place: Place,
    lookback: Lookback,
}

/// Where a reader's rows go.
pub struct Output {
    feed: Feed,
    subject: String,
    rows: u64,
    waited: Duration,
    breaks: u32,
}

impl Output {
    /// The source's.
    pub fn name(&self) -> &str {
        self.feed.link().name()
    }

    /// How many have been sent.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// For how long the engine has had no room for them.
    pub fn waited(&self) -> Duration {
        self.waited
    }

    pub fn has_succeeded(&mut self) {
        self.breaks = 0;
    }

    pub async fn send_rows(&mut self, binding: &Arc<Binding>, rows: Vec<Row>, offset: &StoreOffset) {
        if !rows.is_empty() {
            self.send(binding.chunk(rows), Place::Ordered(offset.clone())).await;
        }
    }

    async fn send(&mut self, chunk: Chunk, place: Place) {
        (self.breaks, self.rows) = (0, self.rows + chunk.work);
        let began = Instant::now();
        // A stop ends all of the reading, from outside.
        if self.feed.send(chunk.up_to(place.offset(&self.subject))).await.is_err() {
            std::future::pending().await
        }
        self.waited += began.elapsed();
    }
}

/// Where a row has its time.
#[derive(Clone)]
pub struct Timing {
    cells: Vec<usize>,
    reader: TimeReader,
}

impl Timing {
    pub fn span(&self, binding: &Binding, since: Option<i64>, until: Option<i64>) -> Order {
        let [cell] = self.cells[..] else { return Order::Any };
        Order::Time(Span { column: binding.columns[cell], reader: self.reader.clone(), since, until })
    }

    pub fn of(&self, row: &Row) -> Option<i64> {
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
    /// Without an `excerpt`, it is the source itself that is read.
    pub async fn run(job: Arc<Job>, excerpt: Option<StoreQuery>, feed: Feed) -> Result<(), Error> {
        let subject = job.subject();
        let place = match feed.offset() {
            Some(offset) => Place::of(offset, &subject)?,
            None if job.cursor.is_some() => Place::Ordered(StoreOffset::default()),
            None if job.is_timed() => Place::Time { from: None, given: Vec::new(), is_past_untimed: false },
            None => Place::Counted(Count::default()),
        };
        let lookback = match excerpt {
            _ if job.poll.is_some() || feed.identity().is_some() => Lookback::All,
            Some(_) => Lookback::Recent,
            None => Lookback::Nothing,
        };
        let excerpt = excerpt.unwrap_or_default();
        let (since, output) = (
            job.since.max(excerpt.since),
            Output { feed: feed.clone(), subject, rows: 0, waited: Duration::ZERO, breaks: 0 },
        );
        let mut reader = Reader { job, output, since, place, lookback };
        tokio::select! {
            biased;
            () = feed.stopped() => Ok(()),
            outcome = reader.persist(excerpt.buckets) => outcome,
        }
    }

    async fn persist(&mut self, mut buckets: Option<Buckets>) -> Result<(), Error> {
        let (job, link, mut backoff) =
            (self.job.clone(), self.output.feed.link().clone(), Backoff::default());
        if link.state() != Connection::Up {
            link.connecting();
        }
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
                    self.output.breaks = 0;
                    link.down(job.table.peer(), reason);
                }
                Err(Setback::Break(reason)) if self.output.breaks < MOST_BREAKS => {
                    self.output.breaks += 1;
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
        let is_among_buckets = matches!(&self.place, Place::Time { given, .. } if given.is_empty());
        if let (Some(wanted), Some(timing), true) = (&*buckets, &timing, is_among_buckets) {
            match self.read_buckets(session, &binding, timing, wanted).await {
                Err(Setback::Fatal(reason)) => {
                    tracing::info!("`{}` reads rows in place of buckets: {reason}", self.output.name());
                }
                other => other?,
            }
        }
        *buckets = None;
        let binding = Arc::new(binding);
        let Some(ordering) = &cursor.map(Ordering::Cursor).or(timing.map(Ordering::Time)) else {
            return self.read_unordered(session, &binding).await;
        };
        let (since, mut offset) = (self.since(), self.place.clone().into_offset());
        offset.floor = since.map(Cell::Time).or(offset.floor);
        let name = |column: &usize| Cell::Text(session.columns()[*column].name.to_string());
        offset.use_columns(&binding.columns.iter().map(name).collect::<Vec<_>>());
        let (job, output, lookback) = (&*self.job, &mut self.output, self.lookback);
        let outcome = Scan {
            job,
            session,
            binding,
            ordering,
            offset: &mut offset,
            output,
            lookback,
            turn: 0,
            horizon: Horizon::default(),
        }
        .run()
        .await;
        self.place = Place::Ordered(offset);
        outcome
    }

    /// The earliest time that is still to be read.
    fn since(&self) -> Option<i64> {
        match &self.place {
            Place::Time { from, .. } => self.since.max(*from),
            Place::Ordered(StoreOffset { floor: Some(Cell::Time(floor)), .. }) => {
                self.since.max(Some(*floor))
            }
            _ => self.since.filter(|_| self.job.cursor.is_none()),
        }
    }

    async fn read_unordered(&mut self, session: &mut dyn Session, binding: &Arc<Binding>) -> Tried {
        let (Place::Counted(given), output) = (&mut self.place, &mut self.output) else {
            return Err(Setback::Fatal(Error::Changed("it was reading in order".into())));
        };
        let columns = binding.columns.clone();
        let request = Request { columns, order: Order::Any, summary: None, versions: Versions::Ignored };
        let (sender, mut pages) = mpsc::channel::<Vec<Row>>(1);
        // Both run to their ends, so that whatever the place has passed is also sent.
        let (read, taken) = tokio::join!(session.read(&request, sender), async move {
            let mut read = Count::default();
            while let Some(page) = pages.recv().await {
                let mut new = Vec::new();
                for row in page {
                    if given.admit(&row, &mut read)? {
                        new.push(row);
                    }
                }
                if !new.is_empty() {
                    output.send(binding.chunk(new), Place::Counted(*given)).await;
                }
            }
            Ok(given.finish(&read))
        });
        let finished = taken.map_err(Setback::Fatal)?;
        read.and(finished.map_err(Setback::Fatal))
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
        let until = buckets.start_of(wall_clock().saturating_sub(buckets.tail));
        let (columns, order) = (binding.columns.clone(), timing.span(binding, self.since(), Some(until)));
        let request = Request { columns, order, summary: Some(summary), versions: Versions::Ignored };
        let ((sender, mut pages), timing) = (mpsc::channel(1), &Timing { cells: vec![0], ..timing.clone() });
        let (read, taken) = tokio::join!(fetch(session, &request, Some(timing), None, sender), async move {
            while let Some(page) = pages.recv().await {
                let are_exact = page.into_iter().all(|bucket| summing.add(timing.of(&bucket), bucket));
                if let Some((chunk, boundary)) = summing.release() {
                    if let Place::Time { from, .. } = &mut self.place {
                        *from = Some(boundary).max(*from);
                    }
                    self.output.send(chunk, self.place.clone()).await;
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
}

/// In order of time, if it has a `timing`.
pub async fn fetch(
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
