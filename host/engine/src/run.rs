//! A run, from the outside: its settings, its start and its end.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use contextor_model::plan::{Part, Plan};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::checkpoint::State;
use crate::error::{Error, Flow, Halt};
use crate::meter::Meter;
use crate::wiring;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// The most rows in one call to a plugin.
    pub batch_rows: usize,
    /// For nodes that do not set their own.
    pub parallelism: usize,
    /// The bytes of rows that open windows may hold between them, before rows go to disk.
    pub window_memory: usize,
    /// The bytes that the sandbox grants each plugin.
    pub plugin_memory: usize,
    pub checkpoint_every: Duration,
    /// Send a barrier whenever a source has given so many rows, and move every plugin's state at it.
    pub barrier_every: Option<u64>,
    /// Stop when a source has given so many rows.
    pub stop_after: Option<u64>,
}

/// Threads that many runs may share. Plugins and decoding stay on `workers`, so they never hold up `io`.
#[derive(Clone)]
pub struct Pools {
    pub io: Handle,
    pub workers: Handle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    InputEnded,
    Stopped,
    /// Nobody reads any of the sinks' pipes.
    PipesClosed,
}

/// Ends the sources early. What they have read still flows to the sinks.
#[derive(Clone)]
pub struct Stopper(watch::Sender<bool>);

impl Stopper {
    pub fn stop(&self) {
        self.0.send_replace(true);
    }

    pub fn is_stopping(&self) -> bool {
        *self.0.borrow()
    }

    pub(crate) fn watch(&self) -> watch::Receiver<bool> {
        self.0.subscribe()
    }
}

pub struct Run {
    pub(crate) meters: Vec<Arc<Meter>>,
    stopper: Stopper,
    open_sinks: Arc<AtomicUsize>,
    pub(crate) tasks: JoinSet<Flow>,
}

impl Run {
    /// Plugins are prepared and given their state, and sinks are probed, before any output or state is touched.
    pub async fn start(
        plan: &Plan,
        options: Options,
        pools: &Pools,
        state: Option<State>,
    ) -> Result<Run, Error> {
        let outputs = |part: &Part| if let Part::Node(node) = part { node.outputs.len() } else { 1 };
        let sinks = plan.parts.iter().filter(|part| matches!(part, Part::Sink(_)));
        let mut run = Run {
            meters: plan.parts.iter().map(|part| Arc::new(Meter::new(part.name(), outputs(part)))).collect(),
            stopper: Stopper(watch::Sender::new(false)),
            open_sinks: Arc::new(sinks.count().into()),
            tasks: JoinSet::new(),
        };
        match wiring::start(&mut run, plan, options, pools, state).await {
            Err(Halt::Failed(error)) => Err(*error),
            Ok(()) | Err(Halt::Unplugged) => Ok(run),
        }
    }

    pub(crate) fn on_pipe_closed(&self) -> Box<dyn Fn() + Send> {
        let (open_sinks, stopper) = (self.open_sinks.clone(), self.stopper());
        Box::new(move || {
            if open_sinks.fetch_sub(1, Ordering::AcqRel) == 1 {
                stopper.stop();
            }
        })
    }

    /// One for each of the plan's parts.
    pub fn meters(&self) -> Vec<Arc<Meter>> {
        self.meters.clone()
    }

    pub fn stopper(&self) -> Stopper {
        self.stopper.clone()
    }

    /// The first failure stops the sources, and is the one reported.
    pub async fn finish(mut self) -> Result<Ending, Error> {
        let mut failure = None;
        while let Some(outcome) = self.tasks.join_next().await {
            if let Err(Halt::Failed(error)) = outcome.unwrap_or_else(|panic| Err(panic.into())) {
                failure.get_or_insert(*error);
                self.stopper.stop();
            }
        }
        match (failure, self.open_sinks.load(Ordering::Acquire), self.stopper.is_stopping()) {
            (Some(failure), ..) => Err(failure),
            (None, 0, _) => Ok(Ending::PipesClosed),
            (None, _, true) => Ok(Ending::Stopped),
            (None, _, false) => Ok(Ending::InputEnded),
        }
    }
}
