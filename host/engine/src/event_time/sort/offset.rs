//! Where a source stands while its sorted rows go on.
//!
//! The connector's bookmark stays where the sort began. After a restart the same rows are sorted again, and those that
//! were sent are skipped.

use contextor_model::connector::{Bookmark, Error};
use contextor_model::plan::SourcePlan;
use contextor_model::wording::counted;
use serde::{Deserialize, Serialize};

/// No connector's own bookmark begins so.
const MAGIC: [u8; 8] = *b"CXSORT01";

/// It is part of the state's format.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Offset {
    pub input: Option<Bookmark>,
    pub rejects: u64,
    pub rows: u64,
    /// The sum of those rows' times, which shows whether they are still the first.
    pub checksum: i64,
}

impl Offset {
    /// None for a bookmark that is the connector's own.
    pub fn of(bookmark: &Bookmark) -> Option<Offset> {
        bookmark.read::<[u8; 8]>().ok().filter(|start| *start == MAGIC)?;
        bookmark.read::<([u8; 8], Offset)>().ok().map(|(_, offset)| offset)
    }

    pub fn bookmark(&self) -> Bookmark {
        Bookmark::of((MAGIC, self.clone()))
    }

    pub fn pass(&mut self, times: impl ExactSizeIterator<Item = i64>) {
        self.rows += times.len() as u64;
        self.checksum = times.fold(self.checksum, i64::wrapping_add);
    }
}

/// The connector's own part of a source's bookmark.
pub fn input_of(bookmark: &Bookmark) -> Option<Bookmark> {
    Offset::of(bookmark).map_or_else(|| Some(bookmark.clone()), |offset| offset.input)
}

/// As [`contextor_model::connector::Source::place_of`].
pub fn place_of(plan: &SourcePlan, bookmark: &Bookmark) -> Result<String, Error> {
    let Some(offset) = Offset::of(bookmark) else { return plan.source.place_of(bookmark) };
    if !plan.sorts || plan.source.is_live() {
        return Err(Error::Changed(
            "it was stopped among its sorted rows, and is now to be read unsorted".into(),
        ));
    }
    offset.input.iter().try_for_each(|input| plan.source.place_of(input).map(drop))?;
    Ok(format!("after {} in order of time", counted(offset.rows, "row")))
}
