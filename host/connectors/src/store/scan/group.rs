//! Tells new rows from those that were given, among the rows with one cursor or time.

use crate::store::Row;
use crate::store::cell::digest;
use crate::store::checksum::Checksum;
use crate::store::offset::{Edits, Fingerprint, StoreOffset};

/// A row is new unless an identical one has been given.
pub struct Group {
    id: u64,
    /// Sorted, each with whether this read has come to it.
    given: Vec<(Fingerprint, bool)>,
    /// Rows that were given with other columns. Only their number says whether the group has grown.
    outdated: Vec<Fingerprint>,
    /// Unknown rows, no more than are outdated.
    held: Vec<(Fingerprint, Row)>,
    /// The read gives every row of the group that was given before.
    is_whole: bool,
    /// Of the rows that have come, and that this read or an earlier one has given.
    pub checksum: Checksum,
}

impl Group {
    pub fn open(id: u64, offset: &StoreOffset, is_whole: bool) -> Self {
        let known = offset.group(id).iter().copied();
        let given = known.clone().filter(|it| !it.is_outdated()).map(|it| (it, false)).collect();
        let outdated = known.filter(|it| it.is_outdated() && !it.is_gone).collect();
        Group { id, given, outdated, held: Vec::new(), is_whole, checksum: Checksum::default() }
    }

    /// Adds to `new` what has turned out to be new. A row that `must_wait` is left for a later read.
    pub fn take(&mut self, row: Row, must_wait: bool, new: &mut Vec<Row>, edits: &mut Edits) {
        let digest = digest(&row, 0);
        let print = Fingerprint::new(self.id, digest);
        let first =
            self.given.partition_point(|(it, has_come)| (it.digest, !has_come) < (print.digest, true));
        match self.given.get_mut(first).filter(|(it, _)| it.digest == print.digest) {
            Some((known, has_come)) => {
                *has_come = true;
                if known.is_gone {
                    edits.removed.push(*known);
                    edits.added.push(print);
                }
            }
            None if must_wait && self.outdated.is_empty() => return,
            None => self.held.push((print, row)),
        }
        self.checksum += Checksum::of(digest);
        if self.held.len() > self.outdated.len() {
            edits.repeats += self.outdated.len() as u64;
            edits.removed.append(&mut self.outdated);
            for (print, row) in self.held.drain(..) {
                edits.added.push(print);
                new.push(row);
            }
        }
    }

    /// Once all its rows have come.
    pub fn close(mut self, edits: &mut Edits) -> Checksum {
        edits.removed.append(&mut self.outdated);
        edits.added.extend(self.held.into_iter().map(|(print, _)| print));
        for (known, has_come) in self.given {
            if self.is_whole && !has_come && !known.is_gone {
                edits.removed.push(known);
                edits.added.push(Fingerprint { is_gone: true, ..known });
            }
        }
        self.checksum
    }
}
