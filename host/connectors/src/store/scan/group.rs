//! Tells new rows from those that were given, among the rows with one cursor or time.

use crate::store::Row;
use crate::store::cell::digest;
use crate::store::offset::{Edits, Fingerprint, Offset};

/// An unknown row is new, unless it takes the place of one that is missing: that is an update.
pub struct Group {
    id: u64,
    /// Sorted, each with whether this read has come to it.
    given: Vec<(Fingerprint, bool)>,
    /// How many of those were there at the last read, and have not come yet.
    missing: usize,
    /// Unknown rows, no more than are missing.
    held: Vec<(Fingerprint, Row)>,
    may_be_updates: bool,
    /// The read gives every row of the group that was given before.
    is_whole: bool,
    /// How many of its rows have been given, by this read or an earlier one.
    pub rows: u64,
}

impl Group {
    pub fn open(id: u64, offset: &Offset, is_whole: bool) -> Self {
        let given: Vec<_> = offset.group(id).iter().map(|it| (*it, false)).collect();
        let missing = given.iter().filter(|(it, _)| !it.is_gone).count();
        Group { id, given, missing, held: Vec::new(), may_be_updates: is_whole, is_whole, rows: 0 }
    }

    /// Adds to `new` what has turned out to be new. A row that `must_wait` is left for a later read.
    pub fn take(&mut self, row: Row, must_wait: bool, new: &mut Vec<Row>, edits: &mut Edits) {
        let print = Fingerprint::new(self.id, digest(&row, 0));
        let first =
            self.given.partition_point(|(it, has_come)| (it.digest, !has_come) < (print.digest, true));
        match self.given.get_mut(first).filter(|(it, _)| it.digest == print.digest) {
            Some((known, has_come)) => {
                (*has_come, self.rows) = (true, self.rows + 1);
                if known.is_gone {
                    edits.removed.push(*known);
                    edits.added.push(print);
                } else {
                    self.missing -= 1;
                }
            }
            None if must_wait => self.is_whole = false,
            None if self.missing == 0 && self.held.is_empty() => return self.give(print, row, new, edits),
            None => self.held.push((print, row)),
        }
        self.may_be_updates &= self.held.len() <= self.missing;
        if !self.may_be_updates {
            for (print, row) in std::mem::take(&mut self.held) {
                self.give(print, row, new, edits);
            }
        }
    }

    fn give(&mut self, print: Fingerprint, row: Row, new: &mut Vec<Row>, edits: &mut Edits) {
        self.rows += 1;
        edits.added.push(print);
        new.push(row);
    }

    /// Once all its rows have come. Returns how many have been given.
    pub fn close(self, edits: &mut Edits) -> u64 {
        let missing = self.given.iter().filter(|(it, has_come)| !has_come && !it.is_gone).map(|(it, _)| *it);
        let (mut updated, mut rows) =
            (self.held.into_iter().map(|(print, _)| print).filter(|_| self.is_whole), self.rows);
        for old in missing {
            let successor = match updated.next() {
                Some(update) => update,
                None => Fingerprint { is_gone: self.is_whole, ..old },
            };
            rows += u64::from(!successor.is_gone);
            if successor != old {
                edits.removed.push(old);
                edits.added.push(successor);
            }
        }
        rows
    }
}
