//! A run, from the outside: its settings, its start and its end.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use contextor_model::plan::{Plan, SourcePlan};
use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::checkpoint::{Adoption, Checkpoint, State};
use crate::dead_letters::DeadLetters;
use crate::draft::Draft;
use crate::error::{Error, Flow, Halt};
use crate::meter::Meter;
use crate::recording::{Playback, Recorder};
use crate::source::{Claims, Demand, Intake, Subscription};
use crate::swap::{Handover, Remains};
use crate::tap::Taps;
use crate::tasks::Tasks;
use crate::{tasks, wiring};

#[derive(Clone, Copy, Debug)]
pub struct RunOptions {
    /// The most rows in one call to a plugin.
    pub batch_rows: usize,
    /// For nodes that do not set their own.
    pub parallelism: usize,
    /// The bytes of rows that open windows may hold between them, before rows go to disk.
    pub window_memory: usize,
    /// The bytes that the sandbox grants each plugin.
    pub plugin_memory: usize,
    pub checkpoint_every: Duration,
    /// The plan may be replaced while it runs.
    pub swaps: bool,
    /// Send a barrier whenever a source has given so many rows, and move every plugin's state at it.
    pub barrier_every: Option<u64>,
    /// Stop when a source has given so many rows.
    pub stop_after: Option<u64>,
}

/// Threads that many runs may share. Plugins and decoding stay on `workers`, so they never hold up `io`.
#[derive(Clone)]
pub struct ThreadPools {
    pub io: Handle,
    pub workers: Handle,
}

/// What a run has around it: what a server keeps for a topology between its runs, or a recording.
pub trait RunContext: Send + Sync {
    /// If a hub runs this source's connector.
    fn subscription(&self, _source: &SourcePlan) -> Option<Subscription> {
        None
    }

    fn taps(&self) -> Option<&Taps> {
        None
    }

    /// Where a live run keeps the rows that its parts set aside.
    fn dead_letters(&self) -> Option<&Arc<DeadLetters>> {
        None
    }

    fn recorder(&self) -> Option<&Recorder> {
        None
    }

    fn playback(&self) -> Option<&Playback> {
        None
    }
}

pub struct DefaultContext;

impl RunContext for DefaultContext {}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    InputEnded,
    Stopped,
    /// Nobody reads any of the sinks' pipes.
    PipesClosed,
}

/// Ends the sources early. What they have read still flows to the sinks.
#[derive(Clone)]
pub struct StopHandle(watch::Sender<bool>);

impl StopHandle {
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
    pub(crate) plan: Arc<Plan>,
    pub(crate) options: RunOptions,
    pub(crate) pools: ThreadPools,
    pub(crate) meters: Vec<Arc<Meter>>,
    /// Those of the plan.
    pub(crate) tasks: Tasks,
    pub(crate) claims: Vec<Claims>,
    pub(crate) handover: Option<Arc<Handover>>,
    /// These, and their tasks, outlast a plan.
    pub(crate) intakes: BTreeMap<String, Intake>,
    pub(crate) listeners: Tasks,
    pub(crate) demand: Demand,
    pub(crate) surroundings: Arc<dyn RunContext>,
    stop_handle: StopHandle,
    open_sinks: Arc<AtomicUsize>,
    is_sound: bool,
    failure: Option<Error>,
}

impl Run {
    /// Plugins are prepared and given their state, and sinks are probed, before any output or state is touched.
    pub async fn start(
        plan: Arc<Plan>,
        options: RunOptions,
        pools: &ThreadPools,
        state: Option<State>,
    ) -> Result<Run, Error> {
        Run::start_in(Arc::new(DefaultContext), plan, options, pools, state).await
    }

    pub async fn start_in(
        surroundings: Arc<dyn RunContext>,
        plan: Arc<Plan>,
        options: RunOptions,
        pools: &ThreadPools,
        state: Option<State>,
    ) -> Result<Run, Error> {
        let mut run = Run {
            plan: Arc::default(),
            options,
            pools: pools.clone(),
            meters: Vec::new(),
            tasks: Tasks::default(),
            claims: Vec::new(),
            handover: None,
            intakes: BTreeMap::new(),
            listeners: Tasks::default(),
            demand: Demand::default(),
            surroundings,
            stop_handle: StopHandle(watch::Sender::new(false)),
            open_sinks: Arc::default(),
            is_sound: true,
            failure: None,
        };
        match run.begin(plan, state).await {
            Err(Halt::Failed(error)) => Err(*error),
            Ok(()) | Err(Halt::Unplugged) => Ok(run),
        }
    }

    /// Fails where a start with this state would, for want of a fit, but starts nothing and discards nothing.
    pub async fn try_state(
        plan: Arc<Plan>,
        options: RunOptions,
        pools: &ThreadPools,
        state: State,
    ) -> Result<(), Error> {
        match Run::prepare(plan, options, pools, Some(state)).await {
            Err(Halt::Failed(error)) => Err(*error),
            Ok(_) | Err(Halt::Unplugged) => Ok(()),
        }
    }

    async fn prepare(
        plan: Arc<Plan>,
        options: RunOptions,
        pools: &ThreadPools,
        state: Option<State>,
    ) -> Flow<(Draft, Checkpoint, Remains, Option<Adoption>)> {
        let mut draft = tasks::blocking(&pools.workers, move || Draft::prepare(plan, None, options)).await?;
        let (store, checkpoint, adoption) = match state {
            Some(State { store, checkpoint, adoption }) => (Some(store), checkpoint, Some(adoption)),
            None => (None, Checkpoint::empty(), None),
        };
        draft.resets = adoption.iter().flat_map(|it| it.resets.clone()).collect();
        let mut remains = Remains { store, ..Remains::default() };
        draft.take_up(&checkpoint, &mut remains).await?;
        Ok((draft, checkpoint, remains, adoption))
    }

    async fn begin(&mut self, plan: Arc<Plan>, state: Option<State>) -> Flow {
        let (draft, mut checkpoint, mut remains, adoption) =
            Run::prepare(plan, self.options, &self.pools, state).await?;
        if let (Some(store), Some(adoption)) = (&mut remains.store, adoption) {
            adoption.apply(store, &mut checkpoint)?;
        }
        wiring::launch(self, draft, &checkpoint, remains).await
    }

    pub(crate) fn on_pipe_closed(&self) -> Box<dyn Fn() + Send> {
        let (open_sinks, stop_handle) = (self.open_sinks.clone(), self.stop_handle());
        Box::new(move || {
            if open_sinks.fetch_sub(1, Ordering::AcqRel) == 1 {
                stop_handle.stop();
            }
        })
    }

    pub(crate) fn count_open_sinks(&self, count: usize) {
        self.open_sinks.store(count, Ordering::Release);
    }

    pub fn plan(&self) -> Arc<Plan> {
        self.plan.clone()
    }

    /// One for each of the plan's parts. A part keeps its counts across a swap.
    pub fn meters(&self) -> Vec<Arc<Meter>> {
        self.meters.clone()
    }

    pub fn stop_handle(&self) -> StopHandle {
        self.stop_handle.clone()
    }

    /// Resolves when the plan's tasks have returned, and says whether all went well. Safe to cancel.
    pub async fn wait(&mut self) -> bool {
        while !self.tasks.is_empty() {
            let outcome = tokio::select! {
                Some(outcome) = self.tasks.next_outcome() => outcome,
                Some(outcome) = self.listeners.next_outcome() => outcome,
            };
            self.note(outcome);
        }
        self.is_sound
    }

    /// The first failure stops the sources, and is the one reported.
    pub(crate) fn note(&mut self, outcome: Flow) {
        self.is_sound &= outcome.is_ok();
        if let Err(Halt::Failed(error)) = outcome {
            self.failure.get_or_insert(*error);
            self.stop_handle.stop();
        }
    }

    pub async fn finish(mut self) -> Result<Ending, Error> {
        self.wait().await;
        let sinks =
            self.handover.take().map(|handover| take(&mut *handover.remains()).sinks).unwrap_or_default();
        for mut sink in sinks.into_values() {
            let closed = sink.line.close().await;
            self.note(closed);
        }
        self.intakes.clear();
        while let Some(outcome) = self.listeners.next_outcome().await {
            self.note(outcome);
        }
        match (self.failure, self.open_sinks.load(Ordering::Acquire), self.stop_handle.is_stopping()) {
            (Some(failure), ..) => Err(failure),
            (None, 0, _) => Ok(Ending::PipesClosed),
            (None, _, true) => Ok(Ending::Stopped),
            (None, _, false) => Ok(Ending::InputEnded),
        }
    }
}
