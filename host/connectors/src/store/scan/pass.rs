//! One read of a store's recent rows. It filters each page down to the new rows, and keeps the offset up to date.

use std::collections::{HashSet, VecDeque};
use std::mem::take;

use super::group::OrderGroup;
use super::horizon::MAX_HELD_ROWS;
use super::{KEPT_ROWS, ScanOrder};
use crate::store::checksum::{Checksum, ChecksumRanges};
use crate::store::scan_offset::{FingerprintEdits, ScanOffset, group_of};
use crate::store::{Cell, Row, Snapshot};

/// The settings of a read from the floor on. Only such a read may raise the floor.
pub struct Rescan {
    /// If there is a snapshot, each row's last cell is its version.
    pub snapshot: Option<Snapshot>,
    /// The floor stays this many rows behind the newest row. When polling, it also stays `overlap` behind the
    /// earlier of the newest row's time and `latest`.
    pub kept: u64,
    pub overlap: i64,
    pub latest: i64,
    /// While a transaction is open, the floor also stays behind the rows emitted since it began. Holds their number.
    pub held: Option<u64>,
}

pub struct ScanPass<'a> {
    ordering: &'a ScanOrder,
    rescan: Option<Rescan>,
    /// Whether the store returns all rows of a group, and not only the new rows.
    is_complete: bool,
    /// A store may return rows from before this time, which are skipped.
    since: Option<i64>,
    open: Option<(Cell, OrderGroup)>,
    untimed: Option<OrderGroup>,
    /// The groups from the floor on, with their checksums.
    closed: VecDeque<(Cell, Checksum)>,
    closed_rows: u64,
    /// How many of the new rows may have been emitted before, with other columns.
    pub repeats: u64,
}

impl<'a> ScanPass<'a> {
    pub fn new(
        ordering: &'a ScanOrder,
        since: Option<i64>,
        is_complete: bool,
        rescan: Option<Rescan>,
    ) -> Self {
        let closed = VecDeque::new();
        ScanPass {
            ordering,
            rescan,
            is_complete,
            since,
            open: None,
            untimed: None,
            closed,
            closed_rows: 0,
            repeats: 0,
        }
    }

    /// Returns the rows that are new.
    pub fn take(&mut self, page: Vec<Row>, offset: &mut ScanOffset) -> Vec<Row> {
        let (mut new, mut edits, mut newest) = (Vec::new(), FingerprintEdits::default(), None);
        for mut row in page {
            // A block can count only the rows of its snapshot.
            let snapshot = self.rescan.as_ref().and_then(|rescan| rescan.snapshot.as_ref());
            let must_wait = snapshot
                .is_some_and(|it| matches!(row.pop(), Some(Cell::Int(version)) if !it.contains(version)));
            let order = match self.ordering.of(&row) {
                Some(Cell::Time(time)) if Some(time) < self.since => continue,
                Some(order) => order,
                None => {
                    self.take_untimed(row, offset, &mut new, &mut edits);
                    continue;
                }
            };
            if self.open.as_ref().is_some_and(|(open, _)| *open != order) {
                self.close(&mut edits);
            }
            let (_, group) = self.open.get_or_insert_with(|| {
                (order.clone(), OrderGroup::open(group_of(&order), offset, self.is_complete))
            });
            group.take(row, must_wait, &mut new, &mut edits);
            if !must_wait && order != Cell::Null {
                newest = Some(order);
            }
        }
        if newest.is_some() {
            offset.skips_untimed |= self.has_too_many_untimed();
            offset.newest = newest;
        }
        if let Some(Rescan { held: Some(held), .. }) = &mut self.rescan {
            *held += new.len() as u64;
        }
        self.raise_floor(offset, &mut edits);
        self.repeats += edits.repeats;
        offset.apply(edits);
        new
    }

    fn has_too_many_untimed(&self) -> bool {
        self.untimed.as_ref().is_some_and(|group| group.checksum.rows >= KEPT_ROWS)
    }

    fn take_untimed(
        &mut self,
        row: Row,
        offset: &ScanOffset,
        new: &mut Vec<Row>,
        edits: &mut FingerprintEdits,
    ) {
        if self.has_too_many_untimed() {
            new.push(row);
        } else if self.rescan.is_some() && !offset.skips_untimed {
            let group =
                self.untimed.get_or_insert_with(|| OrderGroup::open(group_of(&Cell::Null), offset, false));
            group.take(row, false, new, edits);
        }
    }

    fn close(&mut self, edits: &mut FingerprintEdits) {
        let Some((order, group)) = self.open.take() else { return };
        let checksum = group.close(edits);
        if self.rescan.is_some() {
            self.closed_rows += checksum.rows;
            self.closed.push_back((order, checksum));
        }
    }

    fn raise_floor(&mut self, offset: &mut ScanOffset, edits: &mut FingerprintEdits) {
        let (Some(rescan), Some((open, _))) = (&self.rescan, &self.open) else { return };
        let is_in_overlap = |order: &Cell| match (order, open) {
            (Cell::Time(time), Cell::Time(open)) => {
                *time >= rescan.latest.min(*open).saturating_sub(rescan.overlap)
            }
            _ => false,
        };
        let (kept, mut ranges) =
            (rescan.kept + rescan.held.unwrap_or(0).min(MAX_HELD_ROWS), ChecksumRanges::default());
        while let Some((order, checksum)) = self
            .closed
            .pop_front_if(|(order, it)| self.closed_rows - it.rows >= kept && !is_in_overlap(order))
        {
            self.closed_rows -= checksum.rows;
            if rescan.snapshot.is_some() {
                ranges.push(&order, if order == Cell::Null { Checksum::default() } else { checksum });
            }
            edits.dropped.push(group_of(&order));
        }
        if !edits.dropped.is_empty() {
            let floor = self.closed.front().map_or(open, |(order, _)| order);
            offset.raise_floor(floor.clone(), ranges, rescan.snapshot.as_ref());
            // The rows up to the floor may all have been left for a later read.
            if offset.newest.as_ref().is_some_and(|newest| edits.dropped.contains(&group_of(newest))) {
                offset.newest = Some(floor.clone());
            }
        }
    }

    /// Call after a read that reached its end.
    pub fn finish(mut self, offset: &mut ScanOffset) {
        let mut edits = FingerprintEdits::default();
        self.close(&mut edits);
        offset.skips_untimed |= self.has_too_many_untimed();
        if let Some(untimed) = self.untimed.take() {
            untimed.close(&mut edits);
        }
        offset.apply(edits);
        if self.rescan.is_some() {
            let orders = take(&mut self.closed).into_iter().map(|(order, _)| order).chain([Cell::Null]);
            let found: HashSet<u64> = orders.map(|order| group_of(&order)).collect();
            offset.note_gone(&found, 2 * KEPT_ROWS as usize);
        }
    }
}
