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

/// Once these are given, every source sends a stop.
pub struct SwapRequest {
    /// Sources whose connectors are being stopped. They first send all that they have.
    pub retiring: BTreeSet<String>,
    /// Merges whose waiting rows would not fit the next plan. They give them out, though out of turn.
    pub flushing: BTreeSet<String>,
}

/// Holds None until a swap of the running plan begins.
pub type SwapSignal = watch::Sender<Option<SwapRequest>>;
