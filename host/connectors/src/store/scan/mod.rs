//! Reads a store in order of a cursor or of time, and emits each row once, even if rows are stored out of that order.
//!
//! A **poll** reads only the newest rows. Now and then a **rescan** replaces a poll: it checks the blocks for late
//! rows, and reads everything from the offset's floor on.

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

use self::horizon::TransactionHorizon;
use self::pass::{Rescan, ScanPass};
use super::binding::{ColumnBinding, TimeCells};
use super::plan::ReadPlan;
use super::scan_offset::ScanOffset;
use super::sender::ChunkSender;
use super::sorter::fetch;
use super::{
    Cell, ReadOrder, ReadRequest, ReadSession, Row, Snapshot, StoreError, StoreResult, VersionInterval,
    VersionQuery,
};

/// How many of the newest rows are known by their fingerprints.
pub const KEPT_ROWS: u64 = 50_000;

/// The pause after a rescan, as a multiple of the time that the rescan took.
const RESCAN_PAUSE_FACTOR: u32 = 20;
const MAX_RESCAN_PAUSE: Duration = Duration::from_secs(600);

/// A poll by cursor begins where the poll this many before it ended, as transactions commit slightly out of order.
const POLLS_BACK: usize = 3;

pub enum ScanOrder {
    /// Holds the index of the cursor's cell.
    Cursor(usize),
    Time(TimeCells),
}

impl ScanOrder {
    /// Returns the row's cursor or time, or None for a row without a time.
    fn of(&self, row: &Row) -> Option<Cell> {
        match self {
            ScanOrder::Cursor(cell) => Some(row[*cell].clone()),
            ScanOrder::Time(time_cells) => time_cells.of(row).map(Cell::Time),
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
    /// The rows from the floor on.
    Recent,
    /// The rows in blocks too.
    All,
}

pub struct Scan<'a> {
    pub plan: &'a ReadPlan,
    pub session: &'a mut dyn ReadSession,
    pub binding: Arc<ColumnBinding>,
    pub ordering: &'a ScanOrder,
    pub offset: &'a mut ScanOffset,
    pub output: &'a mut ChunkSender,
    pub lookback: Lookback,
    /// The index of the block that the rotation checked last.
    pub last_checked: usize,
    pub horizon: TransactionHorizon,
}

impl Scan<'_> {
    /// Reads to the store's end, or for ever if the source polls.
    pub async fn run(mut self) -> StoreResult {
        loop {
            let (began, emitted, waited) = (Instant::now(), self.output.rows, self.output.waited);
            let (mut snapshot, read) = self.rescan().await?;
            self.output.interruptions = 0;
            if read == 0 && self.start_over() {
                continue;
            }
            let Some(poll) = self.plan.poll else { return Ok(()) };
            // The share of the time that went into new rows does not count towards the pause.
            let wasted = 1.0 - (self.output.rows - emitted) as f64 / (read + 1) as f64;
            let took = began.elapsed().saturating_sub(self.output.waited - waited);
            let pause = MAX_RESCAN_PAUSE.min(took.mul_f64(wasted.max(0.0)) * RESCAN_PAUSE_FACTOR);
            let (due, limit) = (Instant::now() + pause, self.offset.recent_rows() + KEPT_ROWS as usize);
            let mut ends = VecDeque::from([self.offset.newest.clone()]);
            loop {
                tokio::time::sleep(poll).await;
                if Instant::now() >= due {
                    break;
                }
                self.poll(ends.front().cloned().flatten(), &mut snapshot, limit).await?;
                if self.offset.recent_rows() > limit {
                    break;
                }
                ends.push_back(self.offset.newest.clone());
                ends.drain(..ends.len().saturating_sub(POLLS_BACK));
            }
        }
    }

    /// Call after a rescan that found no row. The cursors may have restarted, and without blocks the rows before the
    /// floor would never be found. Returns whether it has reset the offset.
    fn start_over(&mut self) -> bool {
        let ScanOffset { floor, newest, blocks, .. } = &mut *self.offset;
        let has_blocks = blocks.first().is_some_and(|block| block.from.is_none());
        // The loss of a single cursor value is no sign of a restart.
        if matches!(self.ordering, ScanOrder::Time(_)) || has_blocks || floor == newest {
            return false;
        }
        let Some(floor) = floor.take() else { return false };
        tracing::warn!(
            "`{}` reads from the start, as all rows from the cursor `{}` on are gone: older rows that remain come again",
            self.output.link().name(),
            floor.shown()
        );
        (*newest, *blocks) = (None, Vec::new());
        true
    }

    fn request(&self, from: Option<&Cell>, until: Option<&Cell>, versions: VersionQuery) -> ReadRequest {
        let order = match self.ordering {
            ScanOrder::Cursor(cell) => ReadOrder::Cursor {
                column: self.binding.columns[*cell],
                from: from.cloned(),
                until: until.cloned(),
            },
            ScanOrder::Time(time_cells) => time_cells.range(&self.binding, time_of(from), time_of(until)),
        };
        ReadRequest { columns: self.binding.columns.clone(), order, summary: None, versions }
    }

    /// Returns the snapshot, if it was used, and the number of rows read.
    async fn rescan(&mut self) -> StoreResult<(Option<Snapshot>, u64)> {
        let is_ordered = matches!(self.ordering, ScanOrder::Cursor(_))
            || self.session.is_ordered(&self.request(None, None, VersionQuery::Ignored));
        let snapshot = if self.lookback == Lookback::All { self.session.snapshot().await? } else { None };
        let Some(snapshot) = snapshot else { return Ok((None, self.read_from_floor(None, None).await?)) };
        if is_ordered && self.session.has_versions() {
            let with_versions = async {
                self.check_blocks(&snapshot).await?;
                self.read_from_floor(Some(snapshot.clone()), None).await
            };
            // Some kinds of table have a version column, but fail when it is read.
            let reason = match with_versions.await {
                Err(StoreError::Fatal(reason)) => reason,
                other => return Ok((Some(snapshot), other?)),
            };
            let read = self.read_from_floor(None, None).await?;
            tracing::warn!(
                "`{}` can find late rows only among its newest: {reason}",
                self.output.link().name()
            );
            self.lookback = Lookback::Recent;
            return Ok((None, read));
        }
        let held = self.horizon.rows_since_open(&snapshot, self.output.rows);
        let read = self.read_from_floor(None, held).await?;
        self.horizon.record(&snapshot, self.output.rows);
        Ok((None, read))
    }

    async fn read_from_floor(&mut self, snapshot: Option<Snapshot>, held: Option<u64>) -> StoreResult<u64> {
        let versions = if snapshot.is_some() { VersionQuery::Appended } else { VersionQuery::Ignored };
        let request = self.request(self.offset.floor.as_ref(), None, versions);
        let rescan = Rescan {
            snapshot,
            kept: if self.lookback == Lookback::Nothing { 0 } else { KEPT_ROWS },
            held,
            overlap: self.plan.overlap,
            // Rows from the future must not hide all that come before them.
            latest: if self.plan.poll.is_some() { wall_clock() } else { i64::MAX },
        };
        let since = time_of(self.offset.floor.as_ref());
        self.read(&request, since, Some(rescan), usize::MAX).await
    }

    /// `end` is where an earlier read ended. Gives up once the offset has more than `limit` recent rows.
    async fn poll(
        &mut self,
        end: Option<Cell>,
        snapshot: &mut Option<Snapshot>,
        limit: usize,
    ) -> StoreResult {
        let floor = self.offset.floor.clone();
        let (from, versions) = match (snapshot, self.ordering) {
            (Some(last), _) if self.session.has_index_of_versions() => {
                let Some(to) = self.session.snapshot().await?.filter(|now| now != last) else {
                    return Ok(());
                };
                (
                    floor,
                    VersionQuery::Within(VersionInterval { from: std::mem::replace(last, to.clone()), to }),
                )
            }
            (_, ScanOrder::Cursor(_)) => (end.or(floor), VersionQuery::Ignored),
            (_, ScanOrder::Time(_)) => {
                let newest = time_of(self.offset.newest.as_ref());
                let since = newest.map(|newest| newest.min(wall_clock()).saturating_sub(self.plan.overlap));
                (since.max(time_of(floor.as_ref())).map(Cell::Time), VersionQuery::Ignored)
            }
        };
        let request = self.request(from.as_ref(), None, versions);
        self.read(&request, time_of(from.as_ref()), None, limit).await.map(drop)
    }

    /// Returns the number of rows read.
    async fn read(
        &mut self,
        request: &ReadRequest,
        since: Option<i64>,
        rescan: Option<Rescan>,
        limit: usize,
    ) -> StoreResult<u64> {
        let Scan { session, ordering, offset, output, binding, .. } = self;
        let mut pass =
            ScanPass::new(ordering, since, !matches!(request.versions, VersionQuery::Within(_)), rescan);
        let time_cells = if let ScanOrder::Time(time_cells) = ordering { Some(time_cells) } else { None };
        let ((sender, pages), mut count) = (mpsc::channel::<Vec<Row>>(1), 0);
        let taking = async {
            let mut pages = pages;
            while let Some(page) = pages.recv().await {
                count += page.len() as u64;
                let new = pass.take(page, offset);
                output.send_rows(binding, new, offset).await;
                if offset.recent_rows() > limit {
                    return false;
                }
            }
            true
        };
        // Both futures run to their ends, so that every row which the offset has passed is also sent.
        let (read, is_complete) =
            tokio::join!(fetch(&mut **session, request, time_cells, since, sender), taking);
        if pass.repeats > 0 {
            tracing::warn!(
                "`{}` may have given {} again: its columns have changed, so it cannot tell them from new rows",
                output.link().name(),
                counted(pass.repeats, "row")
            );
        }
        read?;
        if is_complete {
            pass.finish(offset);
        }
        Ok(count)
    }
}
