//! How far a store has been read, so that the next poll, connection or run gives each row once.

use std::collections::HashMap;

use contextor_model::connector::{Bookmark, Error};
use contextor_model::time::timestamp;
use contextor_model::wording::{counted, excerpt};
use serde::{Deserialize, Serialize};

use super::cell::digest;
use super::{Cell, Row};

/// Reading goes on at a value, not after it, since more rows may have that value by then. Those that were given
/// are known by their digests.
#[derive(Clone, Serialize, Deserialize)]
pub enum Place {
    /// Rows without an order are read from the start again, and must begin as they did.
    Counted {
        rows: u64,
        digest: u64,
    },
    Cursor {
        from: Option<Cell>,
        given: Vec<u64>,
    },
    Time {
        from: Option<i64>,
        given: Vec<(i64, u64)>,
        is_past_untimed: bool,
    },
}

/// What one read must leave out.
#[derive(Default)]
pub struct Repeats {
    digests: HashMap<u64, u32>,
    rows: u64,
    digest: u64,
}

impl Repeats {
    fn take(&mut self, digest: u64) -> bool {
        self.digests.get_mut(&digest).filter(|count| **count > 0).map(|count| *count -= 1).is_some()
    }
}

fn changed() -> Error {
    Error::Changed(
        "its first rows are not those that it gave before; a `cursor` or a `time` would order them".into(),
    )
}

impl Place {
    /// `subject` says what is read, and in which order.
    pub fn bookmark(&self, subject: &str) -> Bookmark {
        Bookmark::of((subject.to_owned(), self.clone()))
    }

    pub fn of(bookmark: &Bookmark, subject: &str) -> Result<Self, Error> {
        match bookmark.read::<(String, Place)>()? {
            (before, place) if before == subject => Ok(place),
            (before, _) => Err(Error::Changed(format!("it was reading {before}, not {subject}"))),
        }
    }

    pub fn describe(&self) -> String {
        match self {
            Place::Counted { rows, .. } => format!("after {}", counted(*rows, "row")),
            Place::Cursor { from: Some(from), .. } => format!("the cursor `{}`", excerpt(&from.shown(), 80)),
            Place::Time { from: Some(from), .. } => timestamp(*from).to_string(),
            _ => "its start".into(),
        }
    }

    pub fn repeats(&self) -> Repeats {
        let given: Vec<u64> = match self {
            Place::Counted { .. } => Vec::new(),
            Place::Cursor { given, .. } => given.clone(),
            Place::Time { given, .. } => given.iter().map(|(_, digest)| *digest).collect(),
        };
        let mut repeats = Repeats::default();
        given.into_iter().for_each(|digest| *repeats.digests.entry(digest).or_default() += 1);
        repeats
    }

    /// Whether the row is new. `order` is its cursor, or its time.
    pub fn admit(&mut self, row: &Row, order: &Cell, repeats: &mut Repeats) -> Result<bool, Error> {
        match (self, order) {
            (Place::Counted { rows, digest: whole }, _) => {
                (repeats.rows, repeats.digest) = (repeats.rows + 1, digest(row, repeats.digest));
                if repeats.rows <= *rows {
                    return if repeats.rows == *rows && repeats.digest != *whole {
                        Err(changed())
                    } else {
                        Ok(false)
                    };
                }
                (*rows, *whole) = (repeats.rows, repeats.digest);
            }
            _ if !repeats.digests.is_empty() && repeats.take(digest(row, 0)) => return Ok(false),
            (Place::Cursor { from, given }, cursor) => {
                if from.as_ref().unwrap_or(&Cell::Null) != cursor {
                    (*from, *given) = (Some(cursor.clone()), Vec::new());
                }
                given.push(digest(row, 0));
            }
            (Place::Time { given, is_past_untimed, .. }, Cell::Time(time)) => {
                *is_past_untimed = true;
                given.push((*time, digest(row, 0)));
            }
            (Place::Time { is_past_untimed, .. }, _) => return Ok(!*is_past_untimed),
        }
        Ok(true)
    }

    /// No row before this is looked for again.
    pub fn reach(&mut self, time: i64) {
        if let Place::Time { from, given, .. } = self {
            *from = Some(time).max(*from);
            given.retain(|(time, _)| Some(*time) >= *from);
        }
    }

    /// After a read that came to its end.
    pub fn finish(&mut self, repeats: &Repeats) -> Result<(), Error> {
        match self {
            Place::Counted { rows, .. } if repeats.rows < *rows => return Err(changed()),
            Place::Time { is_past_untimed, .. } => *is_past_untimed = true,
            _ => {}
        }
        Ok(())
    }
}
