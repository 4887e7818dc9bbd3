//! Partial results that lack a row, because the plugin broke down on it. Their windows are set aside whole.

use std::collections::BTreeMap;

use contextor_model::plugin::{Operation, Steps};

use super::request::{Request, Windows};

/// Why, for each handle.
#[derive(Clone, Default)]
pub struct Spoiled(pub BTreeMap<u32, String>);

/// A fold without what is spoiled.
pub struct Sifted {
    pub request: Request,
    /// The windows that are still in it.
    pub sent: Vec<u32>,
    pub failed: Vec<(u32, String)>,
    /// What is spoiled once it has been applied.
    pub afterwards: Spoiled,
}

impl Spoiled {
    /// None if the request can go as it is.
    pub fn sift(&self, request: &Request) -> Option<Sifted> {
        let (Request::Fold(rows, steps, windows), false) = (request, self.0.is_empty()) else { return None };
        let (mut spoiled, mut kept, mut own_windows) = (self.0.clone(), Steps::default(), Windows::default());
        let (mut sent, mut failed) = (Vec::new(), Vec::new());
        for (operation, handle, operand) in steps.iter() {
            match operation {
                Operation::Add | Operation::Merge if spoiled.contains_key(&handle) => {}
                Operation::Merge if spoiled.contains_key(&operand) => {
                    _ = spoiled.insert(handle, spoiled[&operand].clone())
                }
                Operation::Add | Operation::Merge => kept.push(operation, handle, operand),
                Operation::Finish if !spoiled.contains_key(&handle) => {
                    sent.push(operand);
                    kept.push(operation, handle, own_windows.push_from(windows, operand));
                }
                Operation::Finish | Operation::Drop => {
                    let reason = spoiled.remove(&handle).filter(|_| operation == Operation::Finish);
                    failed.extend(reason.map(|reason| (operand, reason)));
                    kept.push(Operation::Drop, handle, 0);
                }
            }
        }
        Some(Sifted {
            request: Request::Fold(rows.clone(), kept, own_windows),
            sent,
            failed,
            afterwards: Spoiled(spoiled),
        })
    }
}
