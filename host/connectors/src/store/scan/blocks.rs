//! Finds the rows that were stored before the floor after it had passed.
//!
//! Their versions show which rows were written since a block's snapshot. An update gives a row a new version too, and
//! so the block's count must say whether rows were added.

use std::time::{Duration, Instant};

use tokio::sync::mpsc;

use super::{Ordering, Scan};
use crate::store::cell::digest;
use crate::store::offset::LateRows;
use crate::store::{Cell, Interval, Request, Row, Setback, Snapshot, Tried, Versions};

/// New rows wait meanwhile, so a poll checks the blocks of a large table in turns.
const LONGEST_TURN: Duration = Duration::from_millis(500);

/// A block's rows, by when they were written: before its snapshot, since, or after the present snapshot.
struct Census {
    old: u64,
    written: u64,
    later: u64,
}

impl Census {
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
        if old > block.rows {
            tracing::warn!(
                "`{}` has missed {} rows that were stored before `{}`: it cannot tell which they are",
                self.output.name(),
                old - block.rows,
                block.until.shown()
            );
        }
        let vanished = block.rows.saturating_sub(old);
        let are_updates = vanished > 0 && (written..=written + later).contains(&vanished);
        // Rows come so far behind their cursor much more seldom than old ones are updated and deleted.
        let has_shrunk = matches!(self.ordering, Ordering::Cursor(_)) && vanished > written;
        let rows = if are_updates { block.rows } else { old + written };
        if written == 0 || are_updates || has_shrunk {
            (block.snapshot, block.rows) = (now.clone(), rows);
            return Ok(());
        }
        block.late = Some(LateRows { snapshot: now.clone(), rows, from: None, given: Vec::new() });
        self.give_late_rows(at).await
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
                page.retain(|row| {
                    let (order, digest) = (ordering.of(row), digest(row, 0));
                    if order != late.from {
                        (late.from, late.given, repeats) = (order, Vec::new(), Vec::new());
                    }
                    let is_new = repeats.binary_search(&digest).map(|found| repeats.remove(found)).is_err();
                    late.given.extend(is_new.then_some(digest));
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
