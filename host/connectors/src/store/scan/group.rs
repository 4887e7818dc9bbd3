//! Tells new rows from those that were already emitted, among the rows that share one cursor or time.

use crate::store::Row;
use crate::store::cell::digest;
use crate::store::checksum::Checksum;
use crate::store::scan_offset::{FingerprintEdits, RowFingerprint, ScanOffset};

/// The rows that share one cursor or time. A row is new unless an identical row has been emitted.
pub struct OrderGroup {
    id: u64,
    /// The emitted rows, sorted, each with whether the current read has found it.
    emitted: Vec<(RowFingerprint, bool)>,
    /// Rows that were emitted with other columns. Only their number shows whether the group has grown.
    outdated: Vec<RowFingerprint>,
    /// Unknown rows, held back while they do not outnumber the outdated ones.
    held: Vec<(RowFingerprint, Row)>,
    /// Whether the read returns every row of the group, and not only the recently written rows.
    is_complete: bool,
    /// The checksum of the rows that this read has found, and that it or an earlier read has emitted.
    pub checksum: Checksum,
}

impl OrderGroup {
    pub fn open(id: u64, offset: &ScanOffset, is_complete: bool) -> Self {
        let known = offset.group(id).iter().copied();
        let emitted = known.clone().filter(|it| !it.is_outdated()).map(|it| (it, false)).collect();
        let outdated = known.filter(|it| it.is_outdated() && !it.is_gone).collect();
        OrderGroup { id, emitted, outdated, held: Vec::new(), is_complete, checksum: Checksum::default() }
    }

    /// Adds to `new` the rows that have turned out to be new. A row that `must_wait` is left for a later read.
    pub fn take(&mut self, row: Row, must_wait: bool, new: &mut Vec<Row>, edits: &mut FingerprintEdits) {
        let digest = digest(&row, 0);
        let fingerprint = RowFingerprint::new(self.id, digest);
        let first = self
            .emitted
            .partition_point(|(it, is_found)| (it.digest, !is_found) < (fingerprint.digest, true));
        match self.emitted.get_mut(first).filter(|(it, _)| it.digest == fingerprint.digest) {
            Some((known, is_found)) => {
                *is_found = true;
                if known.is_gone {
                    edits.removed.push(*known);
                    edits.added.push(fingerprint);
                }
            }
            None if must_wait && self.outdated.is_empty() => return,
            None => self.held.push((fingerprint, row)),
        }
        self.checksum += Checksum::of(digest);
        if self.held.len() > self.outdated.len() {
            edits.repeats += self.outdated.len() as u64;
            edits.removed.append(&mut self.outdated);
            for (fingerprint, row) in self.held.drain(..) {
                edits.added.push(fingerprint);
                new.push(row);
            }
        }
    }

    /// Call once all rows of the group have been read.
    pub fn close(mut self, edits: &mut FingerprintEdits) -> Checksum {
        edits.removed.append(&mut self.outdated);
        edits.added.extend(self.held.into_iter().map(|(fingerprint, _)| fingerprint));
        for (known, is_found) in self.emitted {
            if self.is_complete && !is_found && !known.is_gone {
                edits.removed.push(known);
                edits.added.push(RowFingerprint { is_gone: true, ..known });
            }
        }
        self.checksum
    }
}
