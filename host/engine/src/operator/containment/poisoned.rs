//! Partial results that lack a row, because the plugin broke down on it. Their windows are set aside whole.

use std::collections::BTreeMap;

use contextor_model::plugin::{Operation, Steps};

use super::request::{FinishedWindows, PluginRequest};

/// Why, for each handle.
#[derive(Clone, Default)]
pub struct PoisonedPartials(pub BTreeMap<u32, String>);

/// A fold without what is spoiled.
pub struct FilteredFold {
    pub request: PluginRequest,
    /// The windows that are still in it.
    pub sent: Vec<u32>,
    pub failed: Vec<(u32, String)>,
    /// What is spoiled once it has been applied.
    pub afterwards: PoisonedPartials,
}

impl PoisonedPartials {
    /// None if the request can go as it is.
    pub fn filter(&self, request: &PluginRequest) -> Option<FilteredFold> {
        let (PluginRequest::Fold(rows, steps, windows), false) = (request, self.0.is_empty()) else {
            return None;
        };
        let (mut poisoned, mut kept, mut own_windows) =
            (self.0.clone(), Steps::default(), FinishedWindows::default());
        let (mut sent, mut failed) = (Vec::new(), Vec::new());
        for (operation, handle, operand) in steps.iter() {
            match operation {
                Operation::Add | Operation::Merge if poisoned.contains_key(&handle) => {}
                Operation::Merge if poisoned.contains_key(&operand) => {
                    _ = poisoned.insert(handle, poisoned[&operand].clone())
                }
                Operation::Add | Operation::Merge => kept.push(operation, handle, operand),
                Operation::Finish if !poisoned.contains_key(&handle) => {
                    sent.push(operand);
                    kept.push(operation, handle, own_windows.push_from(windows, operand));
                }
                Operation::Finish | Operation::Drop => {
                    let reason = poisoned.remove(&handle).filter(|_| operation == Operation::Finish);
                    failed.extend(reason.map(|reason| (operand, reason)));
                    kept.push(Operation::Drop, handle, 0);
                }
            }
        }
        Some(FilteredFold {
            request: PluginRequest::Fold(rows.clone(), kept, own_windows),
            sent,
            failed,
            afterwards: PoisonedPartials(poisoned),
        })
    }
}
