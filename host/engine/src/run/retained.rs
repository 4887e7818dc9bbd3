//! What the tasks of a stopped plan leave for the tasks of the next plan.

use std::collections::BTreeMap;

use parking_lot::{Mutex, MutexGuard};

use crate::chain::StoppedChains;
use crate::checkpoint::{CheckpointStore, InputGateSnapshot, Snapshot, Snapshots};
use crate::runtime::SwapSignal;
use crate::sink::StoppedSink;
use crate::source::StoppedSource;

/// Requests the stop of one plan, and collects its state. Only a run that may be swapped has one.
#[derive(Default)]
pub struct SwapContext {
    pub request: SwapSignal,
    retained: Mutex<RetainedState>,
}

/// Every map is by the name of the part.
#[derive(Default)]
pub struct RetainedState {
    pub sources: BTreeMap<String, StoppedSource>,
    pub input_gates: BTreeMap<String, InputGateSnapshot>,
    pub chains: StoppedChains,
    pub sinks: BTreeMap<String, StoppedSink>,
    pub store: Option<CheckpointStore>,
}

impl RetainedState {
    /// Takes the coordinator's store, and what the input gates held at the last signal.
    pub fn add_last_checkpoint(&mut self, (store, snapshots): (Option<CheckpointStore>, Snapshots)) {
        self.store = store;
        for (name, snapshot) in snapshots {
            if let Snapshot::InputGate(input_gate) = snapshot {
                self.input_gates.insert(name, input_gate);
            }
        }
    }
}

impl SwapContext {
    pub fn retained(&self) -> MutexGuard<'_, RetainedState> {
        self.retained.lock()
    }
}
