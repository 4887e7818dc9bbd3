//! Counts the rows that miss some or all of their windows, and sends the late rows to `.late`.

use std::collections::BTreeMap;
use std::mem::take;

use crate::data::{Batch, example};
use crate::error::Result;
use crate::operator::{Outputs, PluginRunner};
use crate::runtime::SetAside;

/// For each reason, the indices of the rows, and the `lateness` that would have kept them.
#[derive(Default)]
pub struct MissedRows(BTreeMap<SetAside, (Vec<u32>, Option<i64>)>);

impl MissedRows {
    #[cold]
    pub fn note(&mut self, row: usize, is_kept: bool, is_late: bool, lateness_needed: Option<i64>) {
        let aside = match (is_late, is_kept) {
            (true, true) => SetAside::PartlyLate,
            (true, false) => SetAside::Late,
            (false, _) => SetAside::Unwindowed,
        };
        let (rows, needed) = self.0.entry(aside).or_default();
        rows.push(row as u32);
        *needed = lateness_needed.max(*needed);
    }

    pub fn take(&mut self, runner: &PluginRunner, batch: &Batch) -> Result<Outputs> {
        let mut outputs = Vec::new();
        for (aside, (rows, needed)) in take(&mut self.0) {
            if aside == SetAside::Late {
                outputs.extend(runner.late(batch.take(rows)?, needed));
                continue;
            }
            let example = || example::row(runner.node.row_fields(), &batch.columns, rows[0] as usize);
            runner.meter.set_aside(aside, rows.len(), needed, example);
        }
        Ok(outputs)
    }
}
