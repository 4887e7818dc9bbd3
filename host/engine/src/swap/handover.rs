//! What the tasks of one plan leave for those of the next.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::watch;

use crate::checkpoint::{SavedInlet, Store};
use crate::sink::HaltedSink;
use crate::source::HaltedSource;
use crate::stage::{Router, Unit};

/// A run that may be swapped has one for each plan.
#[derive(Default)]
pub struct Handover {
    pub orders: watch::Sender<Option<Orders>>,
    remains: Mutex<Remains>,
}

/// Once these are given, every source sends a stop.
pub struct Orders {
    /// Sources whose connectors are being stopped. They first send all that they have.
    pub retiring: BTreeSet<String>,
    /// Merges whose waiting rows would not fit the next plan. They give them out, though out of turn.
    pub flushing: BTreeSet<String>,
}

/// All by the names of parts.
#[derive(Default)]
pub struct Remains {
    pub sources: BTreeMap<String, HaltedSource>,
    pub inlets: BTreeMap<String, SavedInlet>,
    /// By their chains' heads.
    pub routers: BTreeMap<String, Router>,
    /// And by the numbers of tasks.
    pub units: BTreeMap<String, BTreeMap<usize, Unit>>,
    pub sinks: BTreeMap<String, HaltedSink>,
    pub store: Option<Store>,
}

impl Handover {
    pub fn remains(&self) -> MutexGuard<'_, Remains> {
        self.remains.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn has_order(&self, is_given: impl Fn(&Orders) -> bool) -> bool {
        self.orders.borrow().as_ref().is_some_and(is_given)
    }
}
