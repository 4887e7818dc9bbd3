//! Which rows of an ordered store have been given. Offsets hold these types as they are.
//!
//! Rows are not always stored in the order of their cursor or time, so one value cannot say that. The newest rows are
//! known one by one, by their fingerprints. Older ones are counted in blocks, which have checksums.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::cell::digest;
use super::checksum::Ranges;
use super::{Cell, Snapshot};

/// A block may grow to so many rows, or to this share of all blocks' rows. So there are never many.
const BLOCK_ROWS: u64 = 100_000;
const BLOCK_SHARE: u64 = 50;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct StoreOffset {
    /// The rows from this cursor or time on are in `recent`, if they were given.
    pub floor: Option<Cell>,
    /// The last cursor or time that was read.
    pub newest: Option<Cell>,
    /// Sorted.
    recent: Vec<Fingerprint>,
    /// Before the floor, oldest first. Only a store whose rows have versions has any.
    pub blocks: Vec<Block>,
    /// Too many rows had no time to remember them.
    pub skips_untimed: bool,
    /// A digest of the names of the columns that were read.
    columns: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Fingerprint {
    /// The same for all rows with one cursor or time.
    #[serde(with = "postcard::fixint::le")]
    pub group: u64,
    #[serde(with = "postcard::fixint::le")]
    pub digest: u32,
    /// A read has not found the row. It may come back, as on a replica that lags.
    pub is_gone: bool,
}

impl Fingerprint {
    pub fn new(group: u64, digest: u64) -> Self {
        Fingerprint { group, digest: (digest as u32).max(1), is_gone: false }
    }

    /// The row was read with other columns, so its digest is unknown.
    pub fn is_outdated(&self) -> bool {
        self.digest == 0
    }
}

pub fn group_of(order: &Cell) -> u64 {
    digest(std::slice::from_ref(order), 0)
}

/// A range of cursors or times, in which all the rows of a snapshot have been given.
#[derive(Clone, Serialize, Deserialize)]
pub struct Block {
    pub from: Option<Cell>,
    pub until: Cell,
    pub snapshot: Snapshot,
    /// As the store counts them.
    pub rows: u64,
    pub ranges: Ranges,
    pub late: Option<LateRows>,
}

/// How far a block's late rows have been given.
#[derive(Clone, Serialize, Deserialize)]
pub struct LateRows {
    /// What the block will have afterwards.
    pub snapshot: Snapshot,
    pub rows: u64,
    /// The positions of the ranges whose rows are as they were given, though some were written again. They ascend.
    pub unchanged: Vec<usize>,
    pub from: Option<Cell>,
    /// The digests of those at `from`.
    pub given: Vec<u64>,
}

/// Changes to an offset's fingerprints, which are made a page at a time.
#[derive(Default)]
pub struct Edits {
    pub added: Vec<Fingerprint>,
    pub removed: Vec<Fingerprint>,
    /// Groups that now lie before the floor.
    pub dropped: Vec<u64>,
    /// So many of the added rows may have been given before.
    pub repeats: u64,
}

impl StoreOffset {
    /// For one that goes on at `from`, and has given these rows from there on.
    pub fn at(from: Option<Cell>, given: impl Iterator<Item = Fingerprint>) -> Self {
        let mut offset = StoreOffset { floor: from.clone(), newest: from, ..StoreOffset::default() };
        offset.apply(Edits { added: given.collect(), ..Edits::default() });
        offset
    }

    /// Before a read of the columns with these names.
    pub fn use_columns(&mut self, names: &[Cell]) {
        let columns = digest(names, 0);
        if self.columns.replace(columns).is_some_and(|before| before != columns) {
            self.recent.retain(|it| !it.is_gone);
            self.recent.iter_mut().for_each(|it| it.digest = 0);
        }
    }

    pub fn recent_rows(&self) -> usize {
        self.recent.len()
    }

    pub fn group(&self, group: u64) -> &[Fingerprint] {
        let rest = &self.recent[self.recent.partition_point(|it| it.group < group)..];
        &rest[..rest.iter().take_while(|it| it.group == group).count()]
    }

    pub fn apply(&mut self, Edits { mut added, mut removed, mut dropped, .. }: Edits) {
        if !added.is_empty() {
            added.sort_unstable();
            self.recent.append(&mut added);
            // This sort merges the two runs.
            self.recent.sort();
        }
        if !removed.is_empty() || !dropped.is_empty() {
            dropped.sort_unstable();
            removed.sort_unstable();
            let (mut removed, mut dropped) = (removed.into_iter().peekable(), dropped.into_iter().peekable());
            self.recent.retain(|it| {
                while removed.next_if(|other| other < it).is_some() {}
                while dropped.next_if(|group| *group < it.group).is_some() {}
                removed.next_if_eq(it).is_none() && dropped.peek() != Some(&it.group)
            });
        }
    }

    /// After a read of all from the floor on, which found these groups. It remembers up to `most` rows that are gone.
    pub fn note_gone(&mut self, found: &HashSet<u64>, most: usize) {
        self.recent.iter_mut().for_each(|it| it.is_gone |= !found.contains(&it.group));
        if self.recent.iter().filter(|it| it.is_gone).count() > most {
            self.recent.retain(|it| !it.is_gone);
        }
        self.recent.sort();
    }

    /// The `ranges` lie between the floor and `until`.
    pub fn raise_floor(&mut self, until: Cell, ranges: Ranges, snapshot: Option<&Snapshot>) {
        let from = self.floor.replace(until.clone());
        if let Some(snapshot) = snapshot {
            let (snapshot, rows) = (snapshot.clone(), ranges.rows());
            self.blocks.push(Block { from, until, snapshot, rows, ranges, late: None });
            self.merge_blocks();
        }
    }

    pub fn merge_blocks(&mut self) {
        let most = BLOCK_ROWS.max(self.blocks.iter().map(|block| block.rows).sum::<u64>() / BLOCK_SHARE);
        self.blocks.dedup_by(|later, block| {
            let fits = later.from.as_ref() == Some(&block.until)
                && later.snapshot == block.snapshot
                && later.late.is_none()
                && block.late.is_none()
                && block.rows + later.rows <= most;
            if fits {
                (block.until, block.rows) = (later.until.clone(), block.rows + later.rows);
                block.ranges.extend(later.ranges.0.drain(..));
            }
            fits
        });
        for block in self.blocks.iter_mut().filter(|block| block.late.is_none()) {
            block.ranges.join_small();
        }
    }
}
