//! Reads a store to its end, or polls it, and resumes from its offset after every outage.

use std::sync::Arc;

use contextor_formats::field::time::TimeReader;
use contextor_model::connector::{Buckets, Connection, Error, Feed, StoreQuery};
use contextor_model::time::wall_clock;
use tokio::sync::mpsc;

use super::binding::{ColumnBinding, TimeCells, find_column};
use super::buckets::BucketBuffer;
use super::plan::ReadPlan;
use super::saved_offset::{RowCountOffset, SavedOffset};
use super::scan::{Lookback, Scan, ScanOrder};
use super::scan_offset::ScanOffset;
use super::sender::ChunkSender;
use super::sorter::fetch;
use super::{Cell, ReadOrder, ReadRequest, ReadSession, Row, StoreError, StoreResult, VersionQuery};
use crate::net::Backoff;

/// How many responses in a row may break off without bringing a new row.
const MAX_INTERRUPTIONS: u32 = 3;

pub struct StoreReader {
    plan: Arc<ReadPlan>,
    output: ChunkSender,
    since: Option<i64>,
    offset: SavedOffset,
    lookback: Lookback,
}

impl StoreReader {
    /// With a `query`, reads a backfill. Without one, reads the source itself.
    pub async fn run(plan: Arc<ReadPlan>, query: Option<StoreQuery>, feed: Feed) -> Result<(), Error> {
        let subject = plan.subject();
        let offset = match feed.offset() {
            Some(offset) => SavedOffset::of(offset, &subject)?,
            None if plan.cursor.is_some() => SavedOffset::Ordered(ScanOffset::default()),
            None if plan.is_timed() => {
                SavedOffset::Time { from: None, emitted: Vec::new(), is_past_untimed: false }
            }
            None => SavedOffset::Counted(RowCountOffset::default()),
        };
        let lookback = match query {
            _ if plan.poll.is_some() || feed.identity().is_some() => Lookback::All,
            Some(_) => Lookback::Recent,
            None => Lookback::Nothing,
        };
        let query = query.unwrap_or_default();
        let (since, output) = (plan.since.max(query.since), ChunkSender::new(feed.clone(), subject));
        let mut reader = StoreReader { plan, output, since, offset, lookback };
        tokio::select! {
            biased;
            () = feed.stopped() => Ok(()),
            outcome = reader.read_with_retries(query.buckets) => outcome,
        }
    }

    async fn read_with_retries(&mut self, mut buckets: Option<Buckets>) -> Result<(), Error> {
        let (plan, link, mut backoff) = (self.plan.clone(), self.output.link().clone(), Backoff::default());
        let table = plan.table.info();
        if link.state() != Connection::Up {
            link.connecting();
        }
        loop {
            let outcome = match plan.table.connect().await {
                Ok(mut session) => {
                    link.up(format_args!("is reading {}", table.describe()));
                    self.read(&mut *session, &mut buckets).await
                }
                Err(error) => Err(error),
            };
            match outcome {
                Ok(()) => return Ok(()),
                Err(StoreError::Outage(reason)) => {
                    self.output.interruptions = 0;
                    link.down(&table.peer, reason);
                }
                Err(StoreError::Interrupted(reason)) if self.output.interruptions < MAX_INTERRUPTIONS => {
                    self.output.interruptions += 1;
                    link.down(&table.peer, reason);
                }
                Err(fatal) => return Err(fatal.into_error(&table.peer)),
            }
            backoff.wait().await;
        }
    }

    async fn read(&mut self, session: &mut dyn ReadSession, buckets: &mut Option<Buckets>) -> StoreResult {
        let mut binding = self.plan.bind(session.columns()).map_err(StoreError::Fatal)?;
        let (columns, owner) = (session.columns(), self.plan.table.info().name);
        let mut cell_named = |name: &str| {
            let column = find_column(columns, name, &owner);
            column.map(|column| binding.cell_of(column)).map_err(StoreError::fatal)
        };
        let cursor = self.plan.cursor.as_deref().map(&mut cell_named).transpose()?;
        let own_time = self.plan.table.own_time().map(cell_named).transpose()?;
        let time_cells = match self.plan.time.map(|time| &binding.rules[time]) {
            _ if cursor.is_some() => None,
            Some((rule, cells)) => Some(TimeCells { cells: cells.clone(), reader: rule.time.clone() }),
            None => own_time.map(|cell| TimeCells { cells: vec![cell], reader: TimeReader::default() }),
        };
        let is_among_buckets =
            matches!(&self.offset, SavedOffset::Time { emitted, .. } if emitted.is_empty());
        if let (Some(wanted), Some(time_cells), true) = (&*buckets, &time_cells, is_among_buckets) {
            match self.read_buckets(session, &binding, time_cells, wanted).await {
                Err(StoreError::Fatal(reason)) => {
                    tracing::info!(
                        "`{}` reads rows in place of buckets: {reason}",
                        self.output.link().name()
                    );
                }
                other => other?,
            }
        }
        *buckets = None;
        let binding = Arc::new(binding);
        let Some(ordering) = &cursor.map(ScanOrder::Cursor).or(time_cells.map(ScanOrder::Time)) else {
            return self.read_unordered(session, &binding).await;
        };
        let (since, mut offset) = (self.since(), self.offset.clone().into_scan_offset());
        offset.floor = since.map(Cell::Time).or(offset.floor);
        let name = |column: &usize| Cell::Text(session.columns()[*column].name.to_string());
        offset.use_columns(&binding.columns.iter().map(name).collect::<Vec<_>>());
        let (plan, output, lookback) = (&*self.plan, &mut self.output, self.lookback);
        let outcome = Scan {
            plan,
            session,
            binding,
            ordering,
            offset: &mut offset,
            output,
            lookback,
            last_checked: 0,
            horizon: Default::default(),
        }
        .run()
        .await;
        self.offset = SavedOffset::Ordered(offset);
        outcome
    }

    /// Returns the earliest time that is still to be read.
    fn since(&self) -> Option<i64> {
        match &self.offset {
            SavedOffset::Time { from, .. } => self.since.max(*from),
            SavedOffset::Ordered(ScanOffset { floor: Some(Cell::Time(floor)), .. }) => {
                self.since.max(Some(*floor))
            }
            _ => self.since.filter(|_| self.plan.cursor.is_none()),
        }
    }

    async fn read_unordered(
        &mut self,
        session: &mut dyn ReadSession,
        binding: &Arc<ColumnBinding>,
    ) -> StoreResult {
        let (SavedOffset::Counted(emitted), output) = (&mut self.offset, &mut self.output) else {
            return Err(StoreError::Fatal(Error::Changed("it was reading in order".into())));
        };
        let columns = binding.columns.clone();
        let request =
            ReadRequest { columns, order: ReadOrder::Any, summary: None, versions: VersionQuery::Ignored };
        let (sender, mut pages) = mpsc::channel::<Vec<Row>>(1);
        // Both futures run to their ends, so that every row which the offset has passed is also sent.
        let (read, taken) = tokio::join!(session.read(&request, sender), async move {
            let mut read = RowCountOffset::default();
            while let Some(page) = pages.recv().await {
                let mut new = Vec::new();
                for row in page {
                    if emitted.admit(&row, &mut read)? {
                        new.push(row);
                    }
                }
                if !new.is_empty() {
                    output.send(binding.chunk(new), SavedOffset::Counted(*emitted)).await;
                }
            }
            Ok(emitted.finish(&read))
        });
        let finished = taken.map_err(StoreError::Fatal)?;
        read.and(finished.map_err(StoreError::Fatal))
    }

    /// Reads the buckets that are old enough. The caller reads the rest as rows, also after a failure.
    async fn read_buckets(
        &mut self,
        session: &mut dyn ReadSession,
        binding: &ColumnBinding,
        time_cells: &TimeCells,
        buckets: &Buckets,
    ) -> StoreResult {
        let (mut buffer, summary) = BucketBuffer::new(buckets, binding, self.plan.time.unwrap_or_default());
        let until = buckets.start_of(wall_clock().saturating_sub(buckets.tail));
        let (columns, order) =
            (binding.columns.clone(), time_cells.range(binding, self.since(), Some(until)));
        let request = ReadRequest { columns, order, summary: Some(summary), versions: VersionQuery::Ignored };
        let ((sender, mut pages), time_cells) =
            (mpsc::channel(1), &TimeCells { cells: vec![0], ..time_cells.clone() });
        let (read, taken) =
            tokio::join!(fetch(session, &request, Some(time_cells), None, sender), async move {
                while let Some(page) = pages.recv().await {
                    let are_exact = page.into_iter().all(|bucket| buffer.add(time_cells.of(&bucket), bucket));
                    if let Some((chunk, boundary)) = buffer.release() {
                        if let SavedOffset::Time { from, .. } = &mut self.offset {
                            *from = Some(boundary).max(*from);
                        }
                        self.output.send(chunk, self.offset.clone()).await;
                    }
                    if !are_exact {
                        return Err(StoreError::fatal(
                            "some values are not plain numbers, or their sum is too large",
                        ));
                    }
                }
                Ok(())
            });
        taken.and(read)
    }
}
