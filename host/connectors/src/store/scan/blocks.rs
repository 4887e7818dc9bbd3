//! Finds the rows that were stored before the floor after it had passed.
//!
//! Their versions show which rows were written since a block's snapshot. If the block still has all its other rows,
//! those are new. If not, they may be updates: then the block is read, and its checksums say where nothing has changed.

use std::time::{Duration, Instant};

use contextor_model::wording::counted;
use tokio::sync::mpsc;

use super::Scan;
use crate::store::cell::digest;
use crate::store::checksum::Checksum;
use crate::store::offset::LateRows;
use crate::store::{Cell, Interval, Request, Row, Setback, Snapshot, Tried, Versions};

/// New rows wait meanwhile, so a poll checks the blocks of a large table in turns.
const LONGEST_TURN: Duration = Duration::from_millis(500);

/// Rows, by when they were written: before their block's snapshot, since, or after the present snapshot.
#[derive(Clone, Default)]
struct Census<T> {
    old: T,
    written: T,
    later: T,
}

impl Census<u64> {
    fn of(page: Option<Vec<Row>>) -> Tried<Self> {
        let Some([Cell::Int(all), Cell::Int(by_now), Cell::Int(written)]) =
            page.as_ref().and_then(|page| page.first()).map(Vec::as_slice)
        else {
            return Err(Setback::fatal("it did not count its rows"));
        };
        let [old, written, later] = [by_now - written, *written, all - by_now].map(i64::unsigned_abs);
        Ok(Census { old, written, later })
    }
}

/// What a read has found in a range.
#[derive(Clone, Default)]
struct Found {
    census: Census<Checksum>,
    /// The greatest among its old rows.
    version: Option<i64>,
}

impl Scan<'_> {
    /// Checks all blocks, or for a poll the newest and some others.
    pub(super) async fn check_blocks(&mut self, now: &Snapshot) -> Tried {
        let (count, began) = (self.offset.blocks.len(), Instant::now());
        if self.job.poll.is_none() {
            for block in 0..count {
                self.check_block(block, now).await?;
            }
        } else if let Some(newest) = count.checked_sub(1) {
            self.check_block(newest, now).await?;
            for checked in 0..newest {
                if checked >= 2 && began.elapsed() > LONGEST_TURN {
                    break;
                }
                self.turn = self.turn.min(newest).checked_sub(1).unwrap_or(newest - 1);
                self.check_block(self.turn, now).await?;
            }
        }
        self.offset.merge_blocks();
        Ok(())
    }

    async fn check_block(&mut self, at: usize, now: &Snapshot) -> Tried {
        self.give_late_rows(at).await?;
        let block = &self.offset.blocks[at];
        if block.snapshot == *now {
            return Ok(());
        }
        let counted = Versions::Counted(Interval { from: block.snapshot.clone(), to: now.clone() });
        let request = self.request(block.from.as_ref(), Some(&block.until), counted);
        let (sender, mut pages) = mpsc::channel(1);
        let (read, page) =
            tokio::join!(self.session.read(&request, sender), async move { pages.recv().await });
        let Census { old, written, later } = read.and_then(|()| Census::of(page))?;

        let block = &mut self.offset.blocks[at];
        let (rows, unchanged) = if old == block.rows && now.next >= block.snapshot.next {
            if written == 0 {
                block.snapshot = now.clone();
                return Ok(());
            }
            (old + written, Vec::new())
        } else {
            // With the later rows, so that the next check compares those too.
            (old + written + later, self.compare(at, now).await?)
        };
        self.offset.blocks[at].late =
            Some(LateRows { snapshot: now.clone(), rows, unchanged, from: None, given: Vec::new() });
        self.give_late_rows(at).await
    }

    /// Reads a block, and sums up each of its ranges.
    async fn sum_ranges(&mut self, at: usize, now: &Snapshot) -> Tried<Vec<Found>> {
        let block = &self.offset.blocks[at];
        let request = self.request(block.from.as_ref(), Some(&block.until), Versions::Appended);
        let mut found = vec![Found::default(); block.ranges.0.len()];
        let ((sender, mut pages), ordering) = (mpsc::channel::<Vec<Row>>(1), self.ordering);
        let summing = async {
            while let Some(page) = pages.recv().await {
                for mut row in page {
                    let Some(Cell::Int(version)) = row.pop() else { continue };
                    let Some(order) = ordering.of(&row) else { continue };
                    let Found { census, version: greatest } = &mut found[block.ranges.position(&order)];
                    let checksum = if block.snapshot.contains(version) {
                        *greatest = Some(version).max(*greatest);
                        &mut census.old
                    } else if now.contains(version) {
                        &mut census.written
                    } else {
                        &mut census.later
                    };
                    *checksum += Checksum::of(digest(&row, 0));
                }
            }
        };
        tokio::join!(self.session.read(&request, sender), summing).0?;
        Ok(found)
    }

    /// If new rows can have old versions: the versions that are still sure to be old. SQLite uses its greatest rowids
    /// again, and an attached partition brings its versions along.
    fn narrowed_snapshot(&self, at: usize, found: &[Found], now: &Snapshot) -> Option<Snapshot> {
        let block = &self.offset.blocks[at];
        let ranges = || block.ranges.0.iter().zip(found);
        if ranges().any(|(range, it)| it.census.old.rows > range.checksum.rows) {
            return Some(Snapshot::EMPTY);
        }
        (now.next < block.snapshot.next).then(|| {
            let intact = ranges().filter(|(range, it)| it.census.old == range.checksum);
            match intact.filter_map(|(_, it)| it.version).max() {
                Some(version) => Snapshot { next: now.next.min(version + 1), open: Vec::new() },
                None => Snapshot::EMPTY,
            }
        })
    }

    /// Returns which of a block's ranges are unchanged. The others forget all but their old rows.
    async fn compare(&mut self, at: usize, now: &Snapshot) -> Tried<Vec<usize>> {
        let mut found = self.sum_ranges(at, now).await?;
        if let Some(snapshot) = self.narrowed_snapshot(at, &found, now) {
            self.offset.blocks[at].snapshot = snapshot;
            found = self.sum_ranges(at, now).await?;
        }
        let (block, mut unchanged, mut doubtful) = (&mut self.offset.blocks[at], Vec::new(), 0);
        for (position, (range, found)) in block.ranges.0.iter_mut().zip(found).enumerate() {
            let Census { old, written, later } = found.census;
            if [old + written, old + written + later].contains(&range.checksum) {
                unchanged.push(position);
            } else if range.checksum != old {
                doubtful += written.rows.min(range.checksum.rows.saturating_sub(old.rows));
                range.checksum = old;
            }
        }
        if doubtful > 0 {
            tracing::warn!(
                "`{}` may give {} again: rows before `{}` have changed, and it cannot tell which of them are new",
                self.output.name(),
                counted(doubtful, "row"),
                block.until.shown()
            );
        }
        Ok(unchanged)
    }

    async fn give_late_rows(&mut self, at: usize) -> Tried {
        let block = &self.offset.blocks[at];
        let Some(mut late) = block.late.clone() else { return Ok(()) };
        let within = Versions::Within(Interval { from: block.snapshot.clone(), to: late.snapshot.clone() });
        let request: Request =
            self.request(late.from.as_ref().or(block.from.as_ref()), Some(&block.until), within);
        let ((sender, mut pages), mut repeats) = (mpsc::channel::<Vec<Row>>(1), late.given.clone());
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
                        (late.from, late.given, repeats) = (order, Vec::new(), Vec::new());
                    }
                    let is_new = repeats.binary_search(&digest).map(|found| repeats.remove(found)).is_err();
                    late.given.extend(is_new.then_some(digest));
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
