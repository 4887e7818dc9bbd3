//! Runs a topology as a Storm bolt: Storm's tuples feed its sources, and its sinks emit to Storm.
//!
//! The caller plans the topology with [mocks](Bolt::mock) in place of its connectors, reads the handshake from
//! [`Messages`], and [answers](answer) it. It then [attaches](Bolt::attach) the plan, and runs the plan while the
//! [`TupleRouter`] reads Storm's messages on another thread.

mod acks;
mod mocks;
pub mod output;
mod router;
mod sinks;
mod streams;

use std::fs::File;
use std::process;
use std::sync::Arc;

use contextor_model::connector::{Connector, Error};
use contextor_model::plan::Plan;
use parking_lot::Mutex;

use self::acks::SharedAckTracker;
use self::mocks::{MockConnector, PlannedSource};
pub use self::router::TupleRouter;
pub use self::streams::check_declared;
pub use crate::multilang::{Commands, Handshake, Level, Messages};

/// What the mock sources and sinks of one bolt share.
#[derive(Clone, Default)]
pub struct Bolt {
    tracker: SharedAckTracker,
    planned: Arc<Mutex<Vec<PlannedSource>>>,
}

impl Bolt {
    /// Returns a connector that takes the settings of `real`, but reads from Storm and writes to Storm.
    pub fn mock(&self, real: Arc<dyn Connector>) -> Arc<dyn Connector> {
        Arc::new(MockConnector { real, bolt: self.clone() })
    }

    /// Appends the sinks that track tuples to a plan that was made with the mocks.
    pub fn attach(&self, plan: &mut Plan, handshake: Handshake) -> TupleRouter {
        streams::announce(plan);
        let mut planned = self.planned.lock();
        let sources = planned.drain(..).filter_map(|source| source.find_in(plan)).collect();
        sinks::attach(plan, &self.tracker);
        TupleRouter::new(sources, handshake.inputs, self.tracker.clone())
    }

    /// Fails the tuples that are still pending, so that Storm replays them without waiting for its timeout.
    pub fn fail_pending(&self) {
        let failures = self.tracker.lock().fail_all();
        output::send(&failures).ok();
    }
}

/// Completes the handshake: makes the pid file, and tells Storm the pid.
pub fn answer(handshake: &Handshake) -> Result<(), Error> {
    let file = handshake.pid_folder.join(process::id().to_string());
    File::create(&file)
        .map_err(|cause| Error::Io { action: format!("make the pid file {}", file.display()), cause })?;
    output::send(&Commands::default().pid(process::id()))
}
