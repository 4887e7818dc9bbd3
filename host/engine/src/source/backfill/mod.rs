//! A live source's history. The `prelude` puts its rows ahead of the live ones, the `seam` knows the live rows that
//! repeat them, `stragglers` finds those that are stored late, and `warm_up` keeps what they cause from the sinks.

mod delayed_rows;
mod reader;

use arrow_array::{ArrayRef, RecordBatch, new_null_array};
use contextor_model::plan::{History, SourcePlan};

pub use self::reader::{BackfillReader, verify};
use crate::checkpoint::{BackfillState, SourceSnapshot};
use crate::event_time::DecodedRows;
use crate::event_time::cutover::Cutover;

impl BackfillState {
    /// None for a source that has given rows before it had a history, which would count them again.
    pub fn of(source: &SourcePlan, saved: Option<&SourceSnapshot>, run_started: i64) -> Option<Self> {
        source.history.as_ref()?;
        let mut backfill = match saved {
            Some(SourceSnapshot { backfill: Some(backfill), .. }) => backfill.clone(),
            Some(saved) if saved.count > 0 => return None,
            _ => {
                let began = saved.map_or(run_started, |saved| saved.clock.now.max(run_started));
                BackfillState { began, offset: None, is_read: false, cutover: Cutover::default() }
            }
        };
        if !backfill.is_read {
            backfill.cutover.expect(source.buckets());
        }
        Some(backfill)
    }
}

/// A history's rows in the order of the live source's fields. Those of buckets stay at the end.
pub fn as_live(plan: &SourcePlan, history: &History, rows: &RecordBatch) -> Vec<ArrayRef> {
    let column = |(own, field): (&Option<usize>, &contextor_model::Field)| match own {
        Some(index) => rows.column(*index).clone(),
        None => new_null_array(&field.kind.data_type(), rows.num_rows()),
    };
    let buckets = &rows.columns()[history.source.info().fields.len()..];
    let own = history.columns.iter().zip(&plan.source.info().fields).map(column);
    own.chain(buckets.iter().cloned()).collect()
}

/// The columns that a live row and its repeat have in common.
pub fn compared<'a>(plan: &SourcePlan, rows: &'a DecodedRows) -> Vec<&'a ArrayRef> {
    supplied(plan, &rows.columns)
}

fn supplied<'a>(plan: &SourcePlan, columns: &'a [ArrayRef]) -> Vec<&'a ArrayRef> {
    let supplied = plan.history.iter().flat_map(|history| &history.columns);
    supplied.zip(columns).filter_map(|(own, column)| own.map(|_| column)).collect()
}
