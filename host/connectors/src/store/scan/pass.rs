//! One read of a store's recent rows, a page at a time. It keeps the offset up to date.

use std::collections::{HashSet, VecDeque};
use std::mem::take;

use super::group::Group;
use super::horizon::MOST_HELD_ROWS;
use super::{KEPT_ROWS, Ordering};
use crate::store::checksum::{Checksum, Ranges};
use crate::store::offset::{Edits, StoreOffset, group_of};
use crate::store::{Cell, Row, Snapshot};

/// What a read from the floor on knows, which alone may raise the floor.
pub struct Sweep {
    /// With one, each row's last cell is its version.
    pub snapshot: Option<Snapshot>,
    /// So many rows stay behind the newest, and for a poll all within `overlap` of it or of `latest`.
    pub kept: u64,
    pub overlap: i64,
    pub latest: i64,
    /// While a transaction is open: how many more rows stay, which is those that were given since it began.
    pub held: Option<u64>,
}

pub struct Pass<'a> {
    ordering: &'a Ordering,
    sweep: Option<Sweep>,
    /// The store gives all the rows of a group, and not just the new ones.
    is_whole: bool,
    /// A store may give rows from before this time.
    since: Option<i64>,
    open: Option<(Cell, Group)>,
    untimed: Option<Group>,
    /// The groups from the floor on, with their checksums.
    closed: VecDeque<(Cell, Checksum)>,
    closed_rows: u64,
    /// So many of the new rows may have been given before, with other columns.
    pub repeats: u64,
}

impl<'a> Pass<'a> {
    pub fn new(ordering: &'a Ordering, since: Option<i64>, is_whole: bool, sweep: Option<Sweep>) -> Self {
        let closed = VecDeque::new();
        Pass {
            ordering,
            sweep,
            is_whole,
            since,
            open: None,
            untimed: None,
            closed,
            closed_rows: 0,
            repeats: 0,
        }
    }

    /// Returns the rows that are new.
    pub fn take(&mut self, page: Vec<Row>, offset: &mut StoreOffset) -> Vec<Row> {
        let (mut new, mut edits, mut newest) = (Vec::new(), Edits::default(), None);
        for mut row in page {
            // A block can count only the rows of its snapshot.
            let snapshot = self.sweep.as_ref().and_then(|sweep| sweep.snapshot.as_ref());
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
            let (_, group) = self
                .open
                .get_or_insert_with(|| (order.clone(), Group::open(group_of(&order), offset, self.is_whole)));
            group.take(row, must_wait, &mut new, &mut edits);
            if !must_wait && order != Cell::Null {
                newest = Some(order);
            }
        }
        if newest.is_some() {
            offset.skips_untimed |= self.has_too_many_untimed();
            offset.newest = newest;
        }
        if let Some(Sweep { held: Some(held), .. }) = &mut self.sweep {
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

    fn take_untimed(&mut self, row: Row, offset: &StoreOffset, new: &mut Vec<Row>, edits: &mut Edits) {
        if self.has_too_many_untimed() {
            new.push(row);
        } else if self.sweep.is_some() && !offset.skips_untimed {
            let group = self.untimed.get_or_insert_with(|| Group::open(group_of(&Cell::Null), offset, false));
            group.take(row, false, new, edits);
        }
    }

    fn close(&mut self, edits: &mut Edits) {
        let Some((order, group)) = self.open.take() else { return };
        let checksum = group.close(edits);
        if self.sweep.is_some() {
            self.closed_rows += checksum.rows;
            self.closed.push_back((order, checksum));
        }
    }

    fn raise_floor(&mut self, offset: &mut StoreOffset, edits: &mut Edits) {
        let (Some(sweep), Some((open, _))) = (&self.sweep, &self.open) else { return };
        let is_in_overlap = |order: &Cell| match (order, open) {
            (Cell::Time(time), Cell::Time(open)) => {
                *time >= sweep.latest.min(*open).saturating_sub(sweep.overlap)
            }
            _ => false,
        };
        let (kept, mut ranges) =
            (sweep.kept + sweep.held.unwrap_or(0).min(MOST_HELD_ROWS), Ranges::default());
        while let Some((order, checksum)) = self
            .closed
            .pop_front_if(|(order, it)| self.closed_rows - it.rows >= kept && !is_in_overlap(order))
        {
            self.closed_rows -= checksum.rows;
            if sweep.snapshot.is_some() {
                ranges.push(&order, if order == Cell::Null { Checksum::default() } else { checksum });
            }
            edits.dropped.push(group_of(&order));
        }
        if !edits.dropped.is_empty() {
            let floor = self.closed.front().map_or(open, |(order, _)| order);
            offset.raise_floor(floor.clone(), ranges, sweep.snapshot.as_ref());
            // The rows up to the floor may all have had to wait.
            if offset.newest.as_ref().is_some_and(|newest| edits.dropped.contains(&group_of(newest))) {
                offset.newest = Some(floor.clone());
            }
        }
    }

    /// After a read that came to its end.
    pub fn finish(mut self, offset: &mut StoreOffset) {
        let mut edits = Edits::default();
        self.close(&mut edits);
        offset.skips_untimed |= self.has_too_many_untimed();
        if let Some(untimed) = self.untimed.take() {
            untimed.close(&mut edits);
        }
        offset.apply(edits);
        if self.sweep.is_some() {
            let orders = take(&mut self.closed).into_iter().map(|(order, _)| order).chain([Cell::Null]);
            let found: HashSet<u64> = orders.map(|order| group_of(&order)).collect();
            offset.note_gone(&found, 2 * KEPT_ROWS as usize);
        }
    }
}
