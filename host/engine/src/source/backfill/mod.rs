//! Backfill: reads a live source's `history`.
//!
//! `reader` puts the history's rows ahead of the live rows, and `delayed_rows` finds those that are stored late. See
//! also `event_time::cutover`, which drops the live rows that repeat them, and `sink::warm_up`.

mod delayed_rows;
mod reader;

use arrow_array::{ArrayRef, RecordBatch, new_null_array};
use contextor_model::plan::{History, SourcePlan};

pub use self::reader::{BackfillReader, verify};
use crate::checkpoint::{BackfillState, SourceSnapshot};
use crate::event_time::DecodedRows;
use crate::event_time::cutover::Cutover;

impl BackfillState {
    /// Returns None without a history, and for a source that gave rows before it had one, which would count them again.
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

/// Returns a history's columns in the order of the live source's fields. The columns of buckets stay at the end.
pub fn as_live(plan: &SourcePlan, history: &History, rows: &RecordBatch) -> Vec<ArrayRef> {
    let column = |(own, field): (&Option<usize>, &contextor_model::Field)| match own {
        Some(index) => rows.column(*index).clone(),
        None => new_null_array(&field.kind.data_type(), rows.num_rows()),
    };
    let buckets = &rows.columns()[history.source.info().fields.len()..];
    let own = history.columns.iter().zip(&plan.source.info().fields).map(column);
    own.chain(buckets.iter().cloned()).collect()
}

/// Returns the columns that the history supplies, by which a live row is compared with it.
pub fn compared<'a>(plan: &SourcePlan, rows: &'a DecodedRows) -> Vec<&'a ArrayRef> {
    supplied(plan, &rows.columns)
}

fn supplied<'a>(plan: &SourcePlan, columns: &'a [ArrayRef]) -> Vec<&'a ArrayRef> {
    let supplied = plan.history.iter().flat_map(|history| &history.columns);
    supplied.zip(columns).filter_map(|(own, column)| own.map(|_| column)).collect()
}
