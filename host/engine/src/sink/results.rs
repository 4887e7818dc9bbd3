//! Counts what a sink did with its rows, and makes the rows of `.errors` and `.replies`.

use std::sync::Arc;

use arrow_array::{ArrayRef, StringArray};
use contextor_model::Field;
use contextor_model::connector::{Refusal, Written};

use crate::data::{Batch, Hidden, example};
use crate::error::Result;
use crate::runtime::{Meter, SetAside};
use crate::storage::DeadLetterWriter;

pub struct SinkResults {
    pub fields: Vec<Field>,
    pub meter: Arc<Meter>,
    /// All the sink's inputs have the same key, which its replies then keep.
    pub keeps_key: bool,
    pub dead_letters: Option<Arc<DeadLetterWriter>>,
}

/// Returns the rows that were not refused.
pub fn without(rows: &Batch, refusals: &[Refusal]) -> Result<Option<Batch>> {
    if refusals.is_empty() {
        return Ok(Some(rows.clone()));
    }
    let is_kept = |row: &u32| refusals.binary_search_by_key(&(*row as usize), |refusal| refusal.row).is_err();
    let kept: Vec<u32> = (0..rows.len() as u32).filter(is_kept).collect();
    (!kept.is_empty()).then(|| rows.take(kept)).transpose()
}

fn leaving(rows: Batch) -> Batch {
    rows.with(Hidden::Input, None).with(Hidden::UpstreamWatermark, None)
}

impl SinkResults {
    pub fn delivered(&self, rows: usize, refusals: &[Refusal]) {
        self.meter.add_rows_in(rows);
        self.meter.add_rows_out(0, rows - refusals.len());
    }

    pub fn errors(&self, rows: &Batch, refusals: &[Refusal]) -> Result<Option<Batch>> {
        let Some(first) = refusals.first() else { return Ok(None) };
        let example =
            || format!("{}\n{}", first.reason, example::row(&self.fields, &rows.columns, first.row));
        self.meter.set_aside(SetAside::Failed, refusals.len(), None, example);
        let mut refused = rows.take(refusals.iter().map(|refusal| refusal.row as u32).collect())?;
        if let Some(dead_letters) = &self.dead_letters {
            dead_letters
                .keep(refused.clone(), refusals.iter().map(|refusal| refusal.reason.clone()).collect())?;
        }
        let reasons = StringArray::from_iter_values(refusals.iter().map(|refusal| &refusal.reason));
        refused.columns.extend([Arc::new(reasons) as ArrayRef]);
        Ok(Some(leaving(refused).with(Hidden::Key, None)))
    }

    pub fn replies(&self, rows: &Batch, written: &Written) -> Result<Option<Batch>> {
        if written.replies.is_empty() {
            return Ok(None);
        }
        Ok(without(rows, &written.refusals)?.map(|mut answered| {
            answered.columns.extend(written.replies.iter().cloned());
            if self.keeps_key { leaving(answered) } else { leaving(answered).with(Hidden::Key, None) }
        }))
    }
}
