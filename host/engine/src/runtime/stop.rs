//! The two ways to stop a plan before its input ends: for good, or to swap it for another.

use std::collections::BTreeSet;

use tokio::sync::watch;

/// Ends the sources early. What they have read still flows to the sinks.
#[derive(Clone, Default)]
pub struct StopHandle(watch::Sender<bool>);

/// Turns true when the receiver is to stop.
pub type StopSignal = watch::Receiver<bool>;

impl StopHandle {
    pub fn stop(&self) {
        self.0.send_replace(true);
    }

    pub fn is_stopping(&self) -> bool {
        *self.0.borrow()
    }

    pub(crate) fn watch(&self) -> StopSignal {
        self.0.subscribe()
    }
}

/// Makes every source send a stop signal, so that the plan can be swapped.
pub struct SwapRequest {
    /// The sources whose connectors are being stopped. They first send all that they have read.
    pub retiring: BTreeSet<String>,
    /// The parts whose next plan could not take the rows that wait in their merges. They release those rows early.
    pub flushing: BTreeSet<String>,
}

/// Holds None until a swap of the running plan begins.
pub type SwapSignal = watch::Sender<Option<SwapRequest>>;
