//! Reads a store in order of a cursor or of time, and gives each row once, though rows are stored out of that order.
//!
//! A poll reads only the newest rows. Now and then a sweep takes its place: that checks the blocks, and reads all from
//! the offset's floor on.

mod blocks;
mod group;
mod horizon;
mod pass;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use contextor_model::time::wall_clock;
use contextor_model::wording::counted;
use tokio::sync::mpsc;

pub use self::horizon::Horizon;
use self::pass::{Pass, Sweep};
use super::binding::Binding;
use super::offset::StoreOffset;
use super::reader::{Output, Timing, fetch};
use super::source::Job;
use super::{Cell, Interval, Order, Request, Row, Session, Setback, Snapshot, Tried, Versions};

/// So many of the newest rows are known one by one.
pub const KEPT_ROWS: u64 = 50_000;

/// The pause after a sweep, in multiples of the time that it took.
const SWEEP_PAUSE: u32 = 20;
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

/// A poll by cursor begins where the one so many before it ended, as transactions commit slightly out of order.
const POLLS_BACK: usize = 3;

pub enum Ordering {
    /// Where a row has it.
    Cursor(usize),
    Time(Timing),
}

impl Ordering {
    /// None for a row without a time.
    fn of(&self, row: &Row) -> Option<Cell> {
        match self {
            Ordering::Cursor(cell) => Some(row[*cell].clone()),
            Ordering::Time(timing) => timing.of(row).map(Cell::Time),
        }
    }
}

fn time_of(order: Option<&Cell>) -> Option<i64> {
    if let Some(Cell::Time(time)) = order { Some(*time) } else { None }
}

/// Which late rows a later read must find.
#[derive(Clone, Copy, PartialEq)]
pub enum Lookback {
    /// There is no later read.
    Nothing,
    /// Those from the floor on.
    Recent,
    /// Those in blocks too.
    All,
}

pub struct Scan<'a> {
    pub job: &'a Job,
    pub session: &'a mut dyn Session,
    pub binding: Arc<Binding>,
    pub ordering: &'a Ordering,
    pub offset: &'a mut StoreOffset,
    pub output: &'a mut Output,
    pub lookback: Lookback,
    /// The block that was last checked in turn.
    pub turn: usize,
    pub horizon: Horizon,
}

impl Scan<'_> {
    /// To the store's end, or for ever if it is polled.
    pub async fn run(mut self) -> Tried {
        loop {
            let (began, given, waited) = (Instant::now(), self.output.rows(), self.output.waited());
            let (mut snapshot, read) = self.sweep().await?;
            self.output.has_succeeded();
            if read == 0 && self.start_over() {
                continue;
            }
            let Some(poll) = self.job.poll else { return Ok(()) };
            // The time that new rows took was not wasted.
            let wasted = 1.0 - (self.output.rows() - given) as f64 / (read + 1) as f64;
            let took = began.elapsed().saturating_sub(self.output.waited() - waited);
            let pause = LONGEST_PAUSE.min(took.mul_f64(wasted.max(0.0)) * SWEEP_PAUSE);
            let (due, most) = (Instant::now() + pause, self.offset.recent_rows() + KEPT_ROWS as usize);
            let mut ends = VecDeque::from([self.offset.newest.clone()]);
            loop {
                tokio::time::sleep(poll).await;
                if Instant::now() >= due {
                    break;
                }
                self.poll(ends.front().cloned().flatten(), &mut snapshot, most).await?;
                if self.offset.recent_rows() > most {
                    break;
                }
                ends.push_back(self.offset.newest.clone());
                ends.drain(..ends.len().saturating_sub(POLLS_BACK));
            }
        }
    }

    /// After a sweep that found no row. Cursors may have begun again, and only blocks would find rows before the floor.
    fn start_over(&mut self) -> bool {
        let StoreOffset { floor, newest, blocks, .. } = &mut *self.offset;
        let has_blocks = blocks.first().is_some_and(|block| block.from.is_none());
        // The loss of a single cursor is no sign of that.
        if matches!(self.ordering, Ordering::Time(_)) || has_blocks || floor == newest {
            return false;
        }
        let Some(floor) = floor.take() else { return false };
        tracing::warn!(
            "`{}` reads from the start, as all rows from the cursor `{}` on are gone: older rows that remain come again",
            self.output.name(),
            floor.shown()
        );
        (*newest, *blocks) = (None, Vec::new());
        true
    }

    fn request(&self, from: Option<&Cell>, until: Option<&Cell>, versions: Versions) -> Request {
        let order = match self.ordering {
            Ordering::Cursor(cell) => Order::Cursor {
                column: self.binding.columns[*cell],
                from: from.cloned(),
                until: until.cloned(),
            },
            Ordering::Time(timing) => timing.span(&self.binding, time_of(from), time_of(until)),
        };
        Request { columns: self.binding.columns.clone(), order, summary: None, versions }
    }

    /// Returns its snapshot, and how many rows it read.
    async fn sweep(&mut self) -> Tried<(Option<Snapshot>, u64)> {
        let is_ordered = matches!(self.ordering, Ordering::Cursor(_))
            || self.session.is_ordered(&self.request(None, None, Versions::Ignored));
        let snapshot = if self.lookback == Lookback::All { self.session.snapshot().await? } else { None };
        let Some(snapshot) = snapshot else { return Ok((None, self.read_from_floor(None, None).await?)) };
        if is_ordered && self.session.has_versions() {
            let with_versions = async {
                self.check_blocks(&snapshot).await?;
                self.read_from_floor(Some(snapshot.clone()), None).await
            };
            // Some kinds of table name their rows' versions, and then fail to give them.
            let reason = match with_versions.await {
                Err(Setback::Fatal(reason)) => reason,
                other => return Ok((Some(snapshot), other?)),
            };
            let read = self.read_from_floor(None, None).await?;
            tracing::warn!("`{}` can find late rows only among its newest: {reason}", self.output.name());
            self.lookback = Lookback::Recent;
            return Ok((None, read));
        }
        let held = self.horizon.rows_since_open(&snapshot, self.output.rows());
        let read = self.read_from_floor(None, held).await?;
        self.horizon.mark(&snapshot, self.output.rows());
        Ok((None, read))
    }

    async fn read_from_floor(&mut self, snapshot: Option<Snapshot>, held: Option<u64>) -> Tried<u64> {
        let versions = if snapshot.is_some() { Versions::Appended } else { Versions::Ignored };
        let request = self.request(self.offset.floor.as_ref(), None, versions);
        let sweep = Sweep {
            snapshot,
            kept: if self.lookback == Lookback::Nothing { 0 } else { KEPT_ROWS },
            held,
            overlap: self.job.overlap,
            // Rows from the future must not hide all that come before them.
            latest: if self.job.poll.is_some() { wall_clock() } else { i64::MAX },
        };
        let since = time_of(self.offset.floor.as_ref());
        self.read(&request, since, Some(sweep), usize::MAX).await
    }

    /// `end` is where an earlier read ended. It gives up once the offset has over `most` recent rows.
    async fn poll(&mut self, end: Option<Cell>, snapshot: &mut Option<Snapshot>, most: usize) -> Tried {
        let floor = self.offset.floor.clone();
        let (from, versions) = match (snapshot, self.ordering) {
            (Some(last), _) if self.session.has_index_of_versions() => {
                let Some(to) = self.session.snapshot().await?.filter(|now| now != last) else {
                    return Ok(());
                };
                (floor, Versions::Within(Interval { from: std::mem::replace(last, to.clone()), to }))
            }
            (_, Ordering::Cursor(_)) => (end.or(floor), Versions::Ignored),
            (_, Ordering::Time(_)) => {
                let newest = time_of(self.offset.newest.as_ref());
                let since = newest.map(|newest| newest.min(wall_clock()).saturating_sub(self.job.overlap));
                (since.max(time_of(floor.as_ref())).map(Cell::Time), Versions::Ignored)
            }
        };
        let request = self.request(from.as_ref(), None, versions);
        self.read(&request, time_of(from.as_ref()), None, most).await.map(drop)
    }

    /// Returns how many rows it read.
    async fn read(
        &mut self,
        request: &Request,
        since: Option<i64>,
        sweep: Option<Sweep>,
        most: usize,
    ) -> Tried<u64> {
        let Scan { session, ordering, offset, output, binding, .. } = self;
        let mut pass = Pass::new(ordering, since, !matches!(request.versions, Versions::Within(_)), sweep);
        let timing = if let Ordering::Time(timing) = ordering { Some(timing) } else { None };
        let ((sender, pages), mut count) = (mpsc::channel::<Vec<Row>>(1), 0);
        let taking = async {
            let mut pages = pages;
            while let Some(page) = pages.recv().await {
                count += page.len() as u64;
                let new = pass.take(page, offset);
                output.send_rows(binding, new, offset).await;
                if offset.recent_rows() > most {
                    return false;
                }
            }
            true
        };
        // Both run to their ends, so that whatever the offset has passed is also sent.
        let (read, is_whole) = tokio::join!(fetch(&mut **session, request, timing, since, sender), taking);
        if pass.repeats > 0 {
            tracing::warn!(
                "`{}` may have given {} again: its columns have changed, so it cannot tell them from new rows",
                output.name(),
                counted(pass.repeats, "row")
            );
        }
        read?;
        if is_whole {
            pass.finish(offset);
        }
        Ok(count)
    }
}
