//! Finds late rows: those that were stored with a cursor or time that the floor had already passed.
//!
//! Row versions show which rows were written since a block's snapshot. If the block still has all its other rows, the
//! written rows are new. Otherwise they may be updates. The block is then read, and its checksums show the ranges in
//! which nothing has changed.

use std::time::{Duration, Instant};

use contextor_model::wording::counted;
use tokio::sync::mpsc;

use super::Scan;
use crate::store::cell::digest;
use crate::store::checksum::Checksum;
use crate::store::scan_offset::LateRows;
use crate::store::{
    Cell, ReadRequest, Row, Snapshot, StoreError, StoreResult, VersionInterval, VersionQuery,
};

/// New rows wait while blocks are checked, so each rescan of a large table checks only as many as fit in this time.
const MAX_CHECK_TIME: Duration = Duration::from_millis(500);

/// Rows by when they were written: before their block's snapshot, since then, or after the current snapshot.
#[derive(Clone, Default)]
struct ByVersion<T> {
    old: T,
    written: T,
    later: T,
}

impl ByVersion<u64> {
    fn of(page: Option<Vec<Row>>) -> StoreResult<Self> {
        let Some([Cell::Int(all), Cell::Int(by_now), Cell::Int(written)]) =
            page.as_ref().and_then(|page| page.first()).map(Vec::as_slice)
        else {
            return Err(StoreError::fatal("it did not count its rows"));
        };
        let [old, written, later] = [by_now - written, *written, all - by_now].map(i64::unsigned_abs);
        Ok(ByVersion { old, written, later })
    }
}

/// What a read has found in one checksum range.
#[derive(Clone, Default)]
struct RangeSummary {
    by_version: ByVersion<Checksum>,
    /// The greatest version among the range's old rows.
    version: Option<i64>,
}

impl Scan<'_> {
    /// Checks all blocks. A polling source checks the newest block, and the others in rotation.
    pub(super) async fn check_blocks(&mut self, now: &Snapshot) -> StoreResult {
        let (count, began) = (self.offset.blocks.len(), Instant::now());
        if self.plan.poll.is_none() {
            for block in 0..count {
                self.check_block(block, now).await?;
            }
        } else if let Some(newest) = count.checked_sub(1) {
            self.check_block(newest, now).await?;
            for checked in 0..newest {
                if checked >= 2 && began.elapsed() > MAX_CHECK_TIME {
                    break;
                }
                self.last_checked = self.last_checked.min(newest).checked_sub(1).unwrap_or(newest - 1);
                self.check_block(self.last_checked, now).await?;
            }
        }
        self.offset.merge_blocks();
        Ok(())
    }

    async fn check_block(&mut self, at: usize, now: &Snapshot) -> StoreResult {
        self.emit_late_rows(at).await?;
        let block = &self.offset.blocks[at];
        if block.snapshot == *now {
            return Ok(());
        }
        let counted =
            VersionQuery::Counted(VersionInterval { from: block.snapshot.clone(), to: now.clone() });
        let request = self.request(block.from.as_ref(), Some(&block.until), counted);
        let (sender, mut pages) = mpsc::channel(1);
        let (read, page) =
            tokio::join!(self.session.read(&request, sender), async move { pages.recv().await });
        let ByVersion { old, written, later } = read.and_then(|()| ByVersion::of(page))?;

        let block = &mut self.offset.blocks[at];
        let (rows, unchanged) = if old == block.rows && now.next >= block.snapshot.next {
            if written == 0 {
                block.snapshot = now.clone();
                return Ok(());
            }
            (old + written, Vec::new())
        } else {
            // Counts the later rows too, so that the next check compares them.
            (old + written + later, self.compare(at, now).await?)
        };
        self.offset.blocks[at].late =
            Some(LateRows { snapshot: now.clone(), rows, unchanged, from: None, emitted: Vec::new() });
        self.emit_late_rows(at).await
    }

    /// Reads a block, and computes the checksums of each of its ranges.
    async fn sum_ranges(&mut self, at: usize, now: &Snapshot) -> StoreResult<Vec<RangeSummary>> {
        let block = &self.offset.blocks[at];
        let request = self.request(block.from.as_ref(), Some(&block.until), VersionQuery::Appended);
        let mut found = vec![RangeSummary::default(); block.ranges.0.len()];
        let ((sender, mut pages), ordering) = (mpsc::channel::<Vec<Row>>(1), self.ordering);
        let summing = async {
            while let Some(page) = pages.recv().await {
                for mut row in page {
                    let Some(Cell::Int(version)) = row.pop() else { continue };
                    let Some(order) = ordering.of(&row) else { continue };
                    let RangeSummary { by_version, version: greatest } =
                        &mut found[block.ranges.position(&order)];
                    let checksum = if block.snapshot.contains(version) {
                        *greatest = Some(version).max(*greatest);
                        &mut by_version.old
                    } else if now.contains(version) {
                        &mut by_version.written
                    } else {
                        &mut by_version.later
                    };
                    *checksum += Checksum::of(digest(&row, 0));
                }
            }
        };
        tokio::join!(self.session.read(&request, sender), summing).0?;
        Ok(found)
    }

    /// If new rows may have old versions, returns the versions that are still certain to be old. That happens because
    /// SQLite reuses its greatest rowids, and a partition that is attached in PostgreSQL brings its versions along.
    fn narrowed_snapshot(&self, at: usize, found: &[RangeSummary], now: &Snapshot) -> Option<Snapshot> {
        let block = &self.offset.blocks[at];
        let ranges = || block.ranges.0.iter().zip(found);
        if ranges().any(|(range, it)| it.by_version.old.rows > range.checksum.rows) {
            return Some(Snapshot::EMPTY);
        }
        (now.next < block.snapshot.next).then(|| {
            let intact = ranges().filter(|(range, it)| it.by_version.old == range.checksum);
            match intact.filter_map(|(_, it)| it.version).max() {
                Some(version) => Snapshot { next: now.next.min(version + 1), open: Vec::new() },
                None => Snapshot::EMPTY,
            }
        })
    }

    /// Returns the indexes of the block's unchanged ranges. The other ranges keep only the checksum of their old rows.
    async fn compare(&mut self, at: usize, now: &Snapshot) -> StoreResult<Vec<usize>> {
        let mut found = self.sum_ranges(at, now).await?;
        if let Some(snapshot) = self.narrowed_snapshot(at, &found, now) {
            self.offset.blocks[at].snapshot = snapshot;
            found = self.sum_ranges(at, now).await?;
        }
        let (block, mut unchanged, mut doubtful) = (&mut self.offset.blocks[at], Vec::new(), 0);
        for (index, (range, found)) in block.ranges.0.iter_mut().zip(found).enumerate() {
            let ByVersion { old, written, later } = found.by_version;
            if [old + written, old + written + later].contains(&range.checksum) {
                unchanged.push(index);
            } else if range.checksum != old {
                doubtful += written.rows.min(range.checksum.rows.saturating_sub(old.rows));
                range.checksum = old;
            }
        }
        if doubtful > 0 {
            tracing::warn!(
                "`{}` may give {} again: rows before `{}` have changed, and it cannot tell which of them are new",
                self.output.link().name(),
                counted(doubtful, "row"),
                block.until.shown()
            );
        }
        Ok(unchanged)
    }

    async fn emit_late_rows(&mut self, at: usize) -> StoreResult {
        let block = &self.offset.blocks[at];
        let Some(mut late) = block.late.clone() else { return Ok(()) };
        let within =
            VersionQuery::Within(VersionInterval { from: block.snapshot.clone(), to: late.snapshot.clone() });
        let request: ReadRequest =
            self.request(late.from.as_ref().or(block.from.as_ref()), Some(&block.until), within);
        let ((sender, mut pages), mut repeats) = (mpsc::channel::<Vec<Row>>(1), late.emitted.clone());
        repeats.sort_unstable();
        let Scan { session, ordering, offset, output, binding, .. } = self;
        let taking = async {
            while let Some(mut page) = pages.recv().await {
                let ranges = &mut offset.blocks[at].ranges;
                page.retain(|row| {
                    let (order, digest) = (ordering.of(row), digest(row, 0));
                    let range = order.as_ref().map(|order| ranges.position(order));
                    if range.is_some_and(|range| late.unchanged.binary_search(&range).is_ok()) {
                        return false;
                    }
                    if order != late.from {
                        (late.from, late.emitted, repeats) = (order, Vec::new(), Vec::new());
                    }
                    let is_new = repeats.binary_search(&digest).map(|found| repeats.remove(found)).is_err();
                    late.emitted.extend(is_new.then_some(digest));
                    if let Some(range) = range.filter(|_| is_new) {
                        ranges.0[range].checksum += Checksum::of(digest);
                    }
                    is_new
                });
                offset.blocks[at].late = Some(late.clone());
                output.send_rows(binding, page, offset).await;
            }
        };
        tokio::join!(session.read(&request, sender), taking).0?;
        let block = &mut offset.blocks[at];
        (block.snapshot, block.rows, block.late) = (late.snapshot, late.rows, None);
        Ok(())
    }
}
