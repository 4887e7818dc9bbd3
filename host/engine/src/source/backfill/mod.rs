//! A live source's history. The `prelude` puts its rows ahead of the live ones, the `seam` knows the live rows that
//! repeat them, `stragglers` finds those that are stored late, and `warm_up` keeps what they cause from the sinks.

mod delayed_rows;
mod reader;

use arrow_array::{ArrayRef, RecordBatch, new_null_array};
use contextor_model::plan::{History, SourcePlan};

pub use self::reader::{Prelude, verify};
use crate::checkpoint::{Past, SavedSource};
use crate::event_time::Rows;
use crate::event_time::cutover::Seam;

impl Past {
    /// None for a source that has given rows before it had a history, which would count them again.
    pub fn of(source: &SourcePlan, saved: Option<&SavedSource>, run_started: i64) -> Option<Past> {
        source.history.as_ref()?;
        let mut past = match saved {
            Some(SavedSource { past: Some(past), .. }) => past.clone(),
            Some(saved) if saved.count > 0 => return None,
            _ => {
                let began = saved.map_or(run_started, |saved| saved.clock.now.max(run_started));
                Past { began, offset: None, is_read: false, seam: Seam::default() }
            }
        };
        if !past.is_read {
            past.seam.expect(source.buckets());
        }
        Some(past)
    }
}

/// A history's rows in the order of the live source's fields. Those of buckets stay at the end.
pub fn as_live(plan: &SourcePlan, history: &History, rows: &RecordBatch) -> Vec<ArrayRef> {
    let column = |(own, field): (&Option<usize>, &contextor_model::Field)| match own {
        Some(position) => rows.column(*position).clone(),
        None => new_null_array(&field.kind.data_type(), rows.num_rows()),
    };
    let buckets = &rows.columns()[history.source.info().fields.len()..];
    history
        .columns
        .iter()
        .zip(plan.source.info().fields.as_slice())
        .map(column)
        .chain(buckets.iter().cloned())
        .collect()
}

/// The columns that a live row and its repeat have in common.
pub fn compared<'a>(plan: &SourcePlan, rows: &'a Rows) -> Vec<&'a ArrayRef> {
    supplied(plan, &rows.columns)
}

fn supplied<'a>(plan: &SourcePlan, columns: &'a [ArrayRef]) -> Vec<&'a ArrayRef> {
    let supplied = plan.history.iter().flat_map(|history| &history.columns);
    supplied.zip(columns).filter_map(|(own, column)| own.map(|_| column)).collect()
}
