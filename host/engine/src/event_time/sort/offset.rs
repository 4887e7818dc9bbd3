//! The offset of a source while its sorted rows are being passed on.
//!
//! The connector's offset stays where the sort began. After a restart the same rows are sorted again, and those that
//! were sent are skipped.

use contextor_model::connector::{Error, Offset};
use contextor_model::plan::SourcePlan;
use contextor_model::wording::counted;
use serde::{Deserialize, Serialize};

/// No connector's own offset begins with these bytes.
const MAGIC: [u8; 8] = *b"CXSORT01";

/// This type is part of the checkpoint format.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SortOffset {
    pub input: Option<Offset>,
    pub rejects: u64,
    pub rows: u64,
    /// The sum of the sent rows' times. It shows whether those rows are still the earliest after a restart.
    pub checksum: i64,
}

impl SortOffset {
    /// Returns None for an offset that is the connector's own.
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

/// Returns the connector's own part of a source's offset.
pub fn input_of(offset: &Offset) -> Option<Offset> {
    SortOffset::of(offset).map_or_else(|| Some(offset.clone()), |offset| offset.input)
}

/// Like [`contextor_model::connector::Source::describe_offset`], and also for the offset of a sort.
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
