//! How far a store has been read, so that the next poll, connection or run gives each row once.

use contextor_model::connector::{Error, Offset};
use contextor_model::time::timestamp;
use contextor_model::wording::{counted, excerpt};
use serde::{Deserialize, Serialize};

use super::cell::digest;
use super::offset::{Fingerprint, StoreOffset, group_of};
use super::{Cell, Row};

/// A new format is a new variant, at the end.
#[derive(Clone, Serialize, Deserialize)]
pub enum Place {
    Counted(Count),
    /// As 1.0 saved it. `given` has the digests of the rows at `from`.
    Cursor {
        from: Option<Cell>,
        given: Vec<u64>,
    },
    /// Among buckets; and with rows in `given`, as 1.0 saved it.
    Time {
        from: Option<i64>,
        given: Vec<(i64, u64)>,
        is_past_untimed: bool,
    },
    Ordered(StoreOffset),
}

/// Rows without an order are read from the start again, and must begin as they did.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Count {
    rows: u64,
    digest: u64,
}

fn changed() -> Error {
    Error::Changed(
        "its first rows are not those that it gave before; a `cursor` or a `time` would order them".into(),
    )
}

impl Place {
    /// `subject` says what is read, and in which order.
    pub fn offset(self, subject: &str) -> Offset {
        Offset::of((subject.to_owned(), self))
    }

    pub fn of(offset: &Offset, subject: &str) -> Result<Self, Error> {
        match offset.read::<(String, Place)>()? {
            (before, place) if before == subject => Ok(place),
            (before, _) => Err(Error::Changed(format!("it was reading {before}, not {subject}"))),
        }
    }

    pub fn describe(&self) -> String {
        if let Place::Counted(count) = self {
            return format!("after {}", counted(count.rows, "row"));
        }
        match self.clone().into_offset().newest {
            Some(Cell::Time(time)) => timestamp(time).to_string(),
            Some(cursor) => format!("the cursor `{}`", excerpt(&cursor.shown(), 80)),
            None => "its start".into(),
        }
    }

    /// For a store that is read in order.
    pub fn into_offset(self) -> StoreOffset {
        match self {
            Place::Ordered(offset) => offset,
            Place::Counted(_) => StoreOffset::default(),
            Place::Cursor { from, given } => {
                let group = group_of(from.as_ref().unwrap_or(&Cell::Null));
                StoreOffset::at(from, given.into_iter().map(|digest| Fingerprint::new(group, digest)))
            }
            Place::Time { from, given, is_past_untimed } => {
                let print = |(time, digest)| Fingerprint::new(group_of(&Cell::Time(time)), digest);
                let mut offset = StoreOffset::at(from.map(Cell::Time), given.into_iter().map(print));
                offset.skips_untimed = is_past_untimed;
                offset
            }
        }
    }
}

impl Count {
    /// Whether the row is new. `read` counts the rows of this read.
    pub fn admit(&mut self, row: &Row, read: &mut Count) -> Result<bool, Error> {
        *read = Count { rows: read.rows + 1, digest: digest(row, read.digest) };
        if read.rows == self.rows && read.digest != self.digest {
            return Err(changed());
        }
        let is_new = read.rows > self.rows;
        if is_new {
            *self = *read;
        }
        Ok(is_new)
    }

    /// After a read that came to its end.
    pub fn finish(&self, read: &Count) -> Result<(), Error> {
        if read.rows < self.rows { Err(changed()) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_places_that_the_first_release_saved_go_on() {
        let read = |bytes: &[u8]| postcard::from_bytes::<Place>(bytes).unwrap();
        assert_eq!(read(&[0, 5, 9]).describe(), "after 5 rows");
        for (bytes, floor) in
            [(&[1, 1, 1, 14, 1, 9][..], Cell::Int(7)), (&[2, 1, 14, 1, 14, 9, 1], Cell::Time(7))]
        {
            let (offset, group) = (read(bytes).into_offset(), group_of(&floor));
            assert!(offset.floor == Some(floor) && offset.group(group) == [Fingerprint::new(group, 9)]);
        }
    }
}
