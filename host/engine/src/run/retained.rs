//! What the tasks of one plan leave for those of the next.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use crate::chain::StoppedChains;
use crate::checkpoint::{Piece, SavedInlet, Store};
use crate::runtime::locked;
use crate::runtime::stop::SwapSignal;
use crate::sink::HaltedSink;
use crate::source::HaltedSource;

/// A run that may be swapped has one for each plan.
#[derive(Default)]
pub struct Handover {
    pub orders: SwapSignal,
    remains: Mutex<Remains>,
}

/// All by the names of parts.
#[derive(Default)]
pub struct Remains {
    pub sources: BTreeMap<String, HaltedSource>,
    pub inlets: BTreeMap<String, SavedInlet>,
    pub chains: StoppedChains,
    pub sinks: BTreeMap<String, HaltedSink>,
    pub store: Option<Store>,
}

impl Remains {
    /// Takes the coordinator's store, and what the input gates held at the last signal.
    pub fn add_last_checkpoint(&mut self, (store, pieces): (Option<Store>, Vec<(String, Piece)>)) {
        self.store = store;
        for (name, piece) in pieces {
            if let Piece::Inlet(inlet) = piece {
                self.inlets.insert(name, inlet);
            }
        }
    }
}

impl Handover {
    pub fn remains(&self) -> MutexGuard<'_, Remains> {
        locked(&self.remains)
    }
}
