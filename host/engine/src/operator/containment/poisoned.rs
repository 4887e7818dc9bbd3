//! Poisoned partial results: they lack a row, because the plugin broke down on it. Their whole windows are set aside.

use std::collections::BTreeMap;

use contextor_model::plugin::{Operation, Steps};

use super::request::{FinishedWindows, PluginRequest};

/// The reason for each poisoned handle.
#[derive(Clone, Default)]
pub struct PoisonedPartials(pub BTreeMap<u32, String>);

/// A fold request without the steps that involve poisoned handles.
pub struct FilteredFold {
    pub request: PluginRequest,
    /// The indices of the windows that are still in the request.
    pub sent: Vec<u32>,
    pub failed: Vec<(u32, String)>,
    /// The handles that are poisoned once the request has been applied.
    pub afterwards: PoisonedPartials,
}

impl PoisonedPartials {
    /// Returns None if the request can be sent unchanged.
    pub fn filter(&self, request: &PluginRequest) -> Option<FilteredFold> {
        let (PluginRequest::Fold(rows, steps, windows), false) = (request, self.0.is_empty()) else {
            return None;
        };
        let (mut poisoned, mut kept, mut own_windows) =
            (self.0.clone(), Steps::default(), FinishedWindows::default());
        let (mut sent, mut failed) = (Vec::new(), Vec::new());
        for (operation, handle, operand) in steps.iter() {
            match operation {
                Operation::Finish | Operation::Report if !poisoned.contains_key(&handle) => {
                    sent.push(operand);
                    kept.push(operation, handle, own_windows.push_from(windows, operand));
                }
                Operation::Finish | Operation::Drop => {
                    let reason = poisoned.remove(&handle).filter(|_| operation == Operation::Finish);
                    failed.extend(reason.map(|reason| (operand, reason)));
                    kept.push(Operation::Drop, handle, 0);
                }
                Operation::Report => failed.push((operand, poisoned[&handle].clone())),
                _ if poisoned.contains_key(&handle) => {}
                Operation::Merge if poisoned.contains_key(&operand) => {
                    _ = poisoned.insert(handle, poisoned[&operand].clone())
                }
                _ => kept.push(operation, handle, operand),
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
