//! The offset that a store source saves, so that the next poll, connection or run emits each row once.

use contextor_model::connector::{Error, Offset};
use contextor_model::time::timestamp;
use contextor_model::wording::{counted, excerpt};
use serde::{Deserialize, Serialize};

use super::cell::digest;
use super::scan_offset::{RowFingerprint, ScanOffset, group_of};
use super::{Cell, Row};

/// Checkpoints store this type. To change the format, add a variant at the end.
#[derive(Clone, Serialize, Deserialize)]
pub enum SavedOffset {
    Counted(RowCountOffset),
    /// Saved by release 1.0.0. `emitted` has the digests of the rows at `from`.
    Cursor {
        from: Option<Cell>,
        emitted: Vec<u64>,
    },
    /// Used while buckets are read. Only offsets of release 1.0.0 have rows in `emitted`.
    Time {
        from: Option<i64>,
        emitted: Vec<(i64, u64)>,
        is_past_untimed: bool,
    },
    Ordered(ScanOffset),
}

/// The offset of a table without an order. It is read from the start again, and must begin with the same rows.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct RowCountOffset {
    rows: u64,
    digest: u64,
}

fn changed() -> Error {
    Error::Changed(
        "its first rows are not those that it gave before; a `cursor` or a `time` would order them".into(),
    )
}

impl SavedOffset {
    /// `subject` says what is read, and in which order. It is stored too, so that a changed source does not resume.
    pub fn offset(self, subject: &str) -> Offset {
        Offset::of((subject.to_owned(), self))
    }

    pub fn of(offset: &Offset, subject: &str) -> Result<Self, Error> {
        match offset.read::<(String, SavedOffset)>()? {
            (before, place) if before == subject => Ok(place),
            (before, _) => Err(Error::Changed(format!("it was reading {before}, not {subject}"))),
        }
    }

    pub fn describe(&self) -> String {
        if let SavedOffset::Counted(count) = self {
            return format!("after {}", counted(count.rows, "row"));
        }
        match self.clone().into_scan_offset().newest {
            Some(Cell::Time(time)) => timestamp(time).to_string(),
            Some(cursor) => format!("the cursor `{}`", excerpt(&cursor.shown(), 80)),
            None => "its start".into(),
        }
    }

    /// Converts any format to the offset of a store that is read in order.
    pub fn into_scan_offset(self) -> ScanOffset {
        match self {
            SavedOffset::Ordered(offset) => offset,
            SavedOffset::Counted(_) => ScanOffset::default(),
            SavedOffset::Cursor { from, emitted } => {
                let group = group_of(from.as_ref().unwrap_or(&Cell::Null));
                ScanOffset::at(from, emitted.into_iter().map(|digest| RowFingerprint::new(group, digest)))
            }
            SavedOffset::Time { from, emitted, is_past_untimed } => {
                let fingerprint = |(time, digest)| RowFingerprint::new(group_of(&Cell::Time(time)), digest);
                let mut offset = ScanOffset::at(from.map(Cell::Time), emitted.into_iter().map(fingerprint));
                offset.skips_untimed = is_past_untimed;
                offset
            }
        }
    }
}

impl RowCountOffset {
    /// Returns whether the row is new. `read` counts the rows of the current read.
    pub fn admit(&mut self, row: &Row, read: &mut RowCountOffset) -> Result<bool, Error> {
        *read = RowCountOffset { rows: read.rows + 1, digest: digest(row, read.digest) };
        if read.rows == self.rows && read.digest != self.digest {
            return Err(changed());
        }
        let is_new = read.rows > self.rows;
        if is_new {
            *self = *read;
        }
        Ok(is_new)
    }

    /// Call after a read that reached its end. Fails if the table has fewer rows than before.
    pub fn finish(&self, read: &RowCountOffset) -> Result<(), Error> {
        if read.rows < self.rows { Err(changed()) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offsets_saved_by_the_first_release_still_resume() {
        let read = |bytes: &[u8]| postcard::from_bytes::<SavedOffset>(bytes).unwrap();
        assert_eq!(read(&[0, 5, 9]).describe(), "after 5 rows");
        for (bytes, floor) in
            [(&[1, 1, 1, 14, 1, 9][..], Cell::Int(7)), (&[2, 1, 14, 1, 14, 9, 1], Cell::Time(7))]
        {
            let (offset, group) = (read(bytes).into_scan_offset(), group_of(&floor));
            assert!(offset.floor == Some(floor) && offset.group(group) == [RowFingerprint::new(group, 9)]);
        }
    }
}
