//! A run, from the outside: its settings, its start and its end.

mod context;
mod deploy;
mod plan_diff;
mod prepared;
mod retained;
mod swap;

use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use contextor_model::plan::Plan;

pub use self::context::{DefaultContext, RunContext};
pub use self::plan_diff::Changes;
use self::prepared::Draft;
use self::retained::{Handover, Remains};
pub use self::swap::SwapError;
use crate::checkpoint::{Adoption, Checkpoint, State};
use crate::error::{Error, Flow, Halt};
use crate::runtime::meter::Meter;
use crate::runtime::options::{RunOptions, ThreadPools};
use crate::runtime::stop::StopHandle;
use crate::runtime::tasks::{self, Tasks};
use crate::source::Ingestion;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    InputEnded,
    Stopped,
    /// Nobody reads any of the sinks' pipes.
    PipesClosed,
}

pub struct Run {
    plan: Arc<Plan>,
    options: RunOptions,
    pools: ThreadPools,
    meters: Vec<Arc<Meter>>,
    /// Those of the plan.
    tasks: Tasks,

    handover: Option<Arc<Handover>>,
    ingestion: Ingestion,
    surroundings: Arc<dyn RunContext>,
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
        let stop_handle = StopHandle::default();
        let mut run = Run {
            plan: Arc::default(),
            options,
            pools: pools.clone(),
            meters: Vec::new(),
            tasks: Tasks::default(),

            handover: None,
            ingestion: Ingestion::new(pools.clone(), stop_handle.clone()),
            surroundings,
            stop_handle,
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
        deploy::launch(self, draft, &checkpoint, remains).await
    }

    fn on_pipe_closed(&self) -> Box<dyn Fn() + Send> {
        let (open_sinks, stop_handle) = (self.open_sinks.clone(), self.stop_handle());
        Box::new(move || {
            if open_sinks.fetch_sub(1, Ordering::AcqRel) == 1 {
                stop_handle.stop();
            }
        })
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
                Some(outcome) = self.ingestion.tasks.next_outcome() => outcome,
            };
            self.note(outcome);
        }
        self.is_sound
    }

    /// The first failure stops the sources, and is the one reported.
    fn note(&mut self, outcome: Flow) {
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
        self.ingestion.intakes.clear();
        while let Some(outcome) = self.ingestion.tasks.next_outcome().await {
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
