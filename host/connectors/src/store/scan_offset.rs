//! Which rows of an ordered store have been emitted. Checkpoints store these types, so their layout is fixed.
//!
//! Rows are not always stored in the order of their cursor or time, so a single value is not enough. The **floor**
//! divides the rows in two. Those from the floor on are known one by one, by their fingerprints. Older rows are counted
//! in **blocks**, which have checksums.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::cell::digest;
use super::checksum::ChecksumRanges;
use super::{Cell, Snapshot};

/// A block may grow to this many rows, or to 1/`BLOCK_SHARE` of the rows of all blocks. So there are never many blocks.
const BLOCK_ROWS: u64 = 100_000;
const BLOCK_SHARE: u64 = 50;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ScanOffset {
    /// Every emitted row from this cursor or time on has a fingerprint in `recent`.
    pub floor: Option<Cell>,
    /// The last cursor or time that was read.
    pub newest: Option<Cell>,
    /// The fingerprints of the rows from the floor on, sorted.
    recent: Vec<RowFingerprint>,
    /// The blocks before the floor, oldest first. Only a store whose rows have versions has any.
    pub blocks: Vec<Block>,
    /// Too many rows had no time to remember them all, so later reads skip such rows.
    pub skips_untimed: bool,
    /// A digest of the names of the columns that were read.
    columns: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RowFingerprint {
    /// The hash of the row's cursor or time.
    #[serde(with = "postcard::fixint::le")]
    pub group: u64,
    #[serde(with = "postcard::fixint::le")]
    pub digest: u32,
    /// The last read did not find the row. The row may reappear, as on a replica that lags.
    pub is_gone: bool,
}

impl RowFingerprint {
    pub fn new(group: u64, digest: u64) -> Self {
        RowFingerprint { group, digest: (digest as u32).max(1), is_gone: false }
    }

    /// Whether the row was read with other columns, so that its digest is unknown.
    pub fn is_outdated(&self) -> bool {
        self.digest == 0
    }
}

pub fn group_of(order: &Cell) -> u64 {
    digest(std::slice::from_ref(order), 0)
}

/// A range of cursors or times in which every row of `snapshot` has been emitted.
#[derive(Clone, Serialize, Deserialize)]
pub struct Block {
    pub from: Option<Cell>,
    pub until: Cell,
    pub snapshot: Snapshot,
    /// The number of rows, as the store counts them.
    pub rows: u64,
    pub ranges: ChecksumRanges,
    pub late: Option<LateRows>,
}

/// The progress of emitting a block's late rows.
#[derive(Clone, Serialize, Deserialize)]
pub struct LateRows {
    /// The snapshot and the row count that the block gets once its late rows are emitted.
    pub snapshot: Snapshot,
    pub rows: u64,
    /// The indexes, ascending, of the ranges whose rows are as they were emitted, though some were written again.
    pub unchanged: Vec<usize>,
    pub from: Option<Cell>,
    /// The digests of the emitted rows whose cursor or time is `from`.
    pub emitted: Vec<u64>,
}

/// Changes to an offset's fingerprints, which are made a page at a time.
#[derive(Default)]
pub struct FingerprintEdits {
    pub added: Vec<RowFingerprint>,
    pub removed: Vec<RowFingerprint>,
    /// The groups that the floor has passed.
    pub dropped: Vec<u64>,
    /// How many of the added rows may have been emitted before.
    pub repeats: u64,
}

impl ScanOffset {
    /// Returns an offset that resumes at `from`, with these rows from there on already emitted.
    pub fn at(from: Option<Cell>, emitted: impl Iterator<Item = RowFingerprint>) -> Self {
        let mut offset = ScanOffset { floor: from.clone(), newest: from, ..ScanOffset::default() };
        offset.apply(FingerprintEdits { added: emitted.collect(), ..FingerprintEdits::default() });
        offset
    }

    /// Call before reading the columns with these names. Other columns than before make all digests outdated.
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

    pub fn group(&self, group: u64) -> &[RowFingerprint] {
        let rest = &self.recent[self.recent.partition_point(|it| it.group < group)..];
        &rest[..rest.iter().take_while(|it| it.group == group).count()]
    }

    pub fn apply(&mut self, FingerprintEdits { mut added, mut removed, mut dropped, .. }: FingerprintEdits) {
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

    /// Call after reading everything from the floor on. Marks the rows outside the `found` groups as gone, and forgets
    /// all such rows if there are more than `limit`.
    pub fn note_gone(&mut self, found: &HashSet<u64>, limit: usize) {
        self.recent.iter_mut().for_each(|it| it.is_gone |= !found.contains(&it.group));
        if self.recent.iter().filter(|it| it.is_gone).count() > limit {
            self.recent.retain(|it| !it.is_gone);
        }
        self.recent.sort();
    }

    /// The `ranges` lie between the floor and `until`.
    pub fn raise_floor(&mut self, until: Cell, ranges: ChecksumRanges, snapshot: Option<&Snapshot>) {
        let from = self.floor.replace(until.clone());
        if let Some(snapshot) = snapshot {
            let (snapshot, rows) = (snapshot.clone(), ranges.rows());
            self.blocks.push(Block { from, until, snapshot, rows, ranges, late: None });
            self.merge_blocks();
        }
    }

    pub fn merge_blocks(&mut self) {
        let limit = BLOCK_ROWS.max(self.blocks.iter().map(|block| block.rows).sum::<u64>() / BLOCK_SHARE);
        self.blocks.dedup_by(|later, block| {
            let fits = later.from.as_ref() == Some(&block.until)
                && later.snapshot == block.snapshot
                && later.late.is_none()
                && block.late.is_none()
                && block.rows + later.rows <= limit;
            if fits {
                (block.until, block.rows) = (later.until.clone(), block.rows + later.rows);
                block.ranges.extend(later.ranges.0.drain(..));
            }
            fits
        });
        for block in self.blocks.iter_mut().filter(|block| block.late.is_none()) {
            block.ranges.merge_small();
        }
    }
}
