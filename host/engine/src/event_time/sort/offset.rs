//! Where a source stands while its sorted rows go on.
//!
//! The connector's offset stays where the sort began. After a restart the same rows are sorted again, and those that
//! were sent are skipped.

use contextor_model::connector::{Error, Offset};
use contextor_model::plan::SourcePlan;
use contextor_model::wording::counted;
use serde::{Deserialize, Serialize};

/// No connector's own offset begins so.
const MAGIC: [u8; 8] = *b"CXSORT01";

/// It is part of the state's format.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SortOffset {
    pub input: Option<Offset>,
    pub rejects: u64,
    pub rows: u64,
    /// The sum of those rows' times, which shows whether they are still the first.
    pub checksum: i64,
}

impl SortOffset {
    /// None for an offset that is the connector's own.
    pub fn of(offset: &Offset) -> Option<SortOffset> {
        offset.read::<[u8; 8]>().ok().filter(|start| *start == MAGIC)?;
        offset.read::<([u8; 8], SortOffset)>().ok().map(|(_, offset)| offset)
    }

    pub fn offset(&self) -> Offset {
        Offset::of((MAGIC, self.clone()))
    }

    pub fn pass(&mut self, times: impl ExactSizeIterator<Item = i64>) {
        self.rows += times.len() as u64;
        self.checksum = times.fold(self.checksum, i64::wrapping_add);
    }
}

/// The connector's own part of a source's offset.
pub fn input_of(offset: &Offset) -> Option<Offset> {
    SortOffset::of(offset).map_or_else(|| Some(offset.clone()), |offset| offset.input)
}

/// As [`contextor_model::connector::Source::describe_offset`].
pub fn describe_offset(plan: &SourcePlan, offset: &Offset) -> Result<String, Error> {
    let Some(offset) = SortOffset::of(offset) else { return plan.source.describe_offset(offset) };
    if !plan.sorts || plan.source.info().is_live {
        return Err(Error::Changed(
            "it was stopped among its sorted rows, and is now to be read unsorted".into(),
        ));
    }
    offset.input.iter().try_for_each(|input| plan.source.describe_offset(input).map(drop))?;
    Ok(format!("after {} in order of time", counted(offset.rows, "row")))
}
