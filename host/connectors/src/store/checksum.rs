//! Checksums of rows that are too many to fingerprint one by one. Offsets store these types, so their layout is fixed.

use std::ops::{Add, AddAssign};

use contextor_formats::field::time::TimeReader;
use serde::{Deserialize, Serialize};

use super::Cell;

/// Neighbouring ranges are merged up to this many rows, or up to 1/`RANGE_SHARE` of their block's rows.
const RANGE_ROWS: u64 = 100;
const RANGE_SHARE: u64 = 100;

/// A count and a hash of some rows, which do not depend on the rows' order.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Checksum {
    pub rows: u64,
    #[serde(with = "postcard::fixint::le")]
    sum: u64,
}

impl Checksum {
    /// Returns the checksum of one row.
    pub fn of(digest: u64) -> Self {
        Checksum { rows: 1, sum: digest }
    }
}

impl Add for Checksum {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Checksum { rows: self.rows + other.rows, sum: self.sum.wrapping_add(other.sum) }
    }
}

impl AddAssign for Checksum {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

/// The rows of a block, from one cursor or time up to the start of the next range.
#[derive(Clone, Serialize, Deserialize)]
pub struct ChecksumRange {
    from: i64,
    pub checksum: Checksum,
}

/// The ranges of a block, in ascending order. A block always has at least one.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ChecksumRanges(pub Vec<ChecksumRange>);

/// The rank of a cursor whose order only the store knows. A range with this rank is its block's only range.
const UNRANKED: i64 = i64::MAX;

/// Maps a cursor or time to a number with the same order.
fn rank(order: &Cell) -> i64 {
    let of_text = |text: &str| {
        let number = text.parse().ok().or_else(|| Some(text.parse::<f64>().ok()? as i64));
        number.or_else(|| TimeReader::default().read(text.as_bytes()).ok())
    };
    match order {
        Cell::Null => i64::MIN,
        Cell::Int(number) | Cell::Time(number) => *number,
        Cell::Float(number) => *number as i64,
        Cell::Text(text) => of_text(text).unwrap_or(UNRANKED),
        Cell::Bool(_) | Cell::Bytes(_) => UNRANKED,
    }
}

impl ChecksumRanges {
    /// Returns the index of the range that holds the rows with this cursor or time.
    pub fn position(&self, order: &Cell) -> usize {
        let rank = rank(order);
        self.0.partition_point(|range| range.from <= rank).saturating_sub(1)
    }

    /// Adds the rows with a later cursor or time.
    pub fn push(&mut self, order: &Cell, checksum: Checksum) {
        self.extend([ChecksumRange { from: rank(order), checksum }]);
    }

    pub fn extend(&mut self, later: impl IntoIterator<Item = ChecksumRange>) {
        for range in later {
            match self.0.last_mut() {
                Some(last) if last.from == range.from => last.checksum += range.checksum,
                Some(last) if last.from > range.from || range.from == UNRANKED => {
                    let checksum = self.0.drain(..).fold(range.checksum, |sum, it| sum + it.checksum);
                    self.0.push(ChecksumRange { from: UNRANKED, checksum });
                }
                _ => self.0.push(range),
            }
        }
    }

    pub fn rows(&self) -> u64 {
        self.0.iter().map(|range| range.checksum.rows).sum()
    }

    /// Merges small neighbours, to keep the offset small.
    pub fn merge_small(&mut self) {
        let limit = RANGE_ROWS.max(self.rows() / RANGE_SHARE);
        self.0.dedup_by(|later, range| {
            let fits = range.checksum.rows + later.checksum.rows <= limit;
            if fits {
                range.checksum += later.checksum;
            }
            fits
        });
    }
}
