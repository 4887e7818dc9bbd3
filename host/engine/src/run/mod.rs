//! A run of a plan: how it starts, is swapped for another plan, and ends.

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
pub use self::plan_diff::PlanDiff;
use self::prepared::PreparedPlan;
use self::retained::{RetainedState, SwapContext};
pub use self::swap::SwapError;
use crate::checkpoint::{Checkpoint, PendingChanges, RestoredState};
use crate::error::{Error, Result, TaskError};
use crate::runtime::{Meter, RunOptions, StopHandle, TaskSet, ThreadPools, tasks};
use crate::source::Ingestion;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    InputEnded,
    Stopped,
    /// Nobody reads any of the sinks' pipes.
    PipesClosed,
}

/// A running plan. [`Run::finish`] waits for its end.
pub struct Run {
    plan: Arc<Plan>,
    options: RunOptions,
    pools: ThreadPools,
    meters: Vec<Arc<Meter>>,
    /// The async tasks of the running plan. Those in `ingestion` outlast it.
    tasks: TaskSet,

    swap_context: Option<Arc<SwapContext>>,
    ingestion: Ingestion,
    context: Arc<dyn RunContext>,
    stop_handle: StopHandle,
    open_sinks: Arc<AtomicUsize>,
    is_sound: bool,
    failure: Option<Error>,
}

impl Run {
    /// Starts the plan. Plugins are prepared and restored, and sinks are probed, before any output or state is touched.
    pub async fn start(
        plan: Arc<Plan>,
        options: RunOptions,
        pools: &ThreadPools,
        state: Option<RestoredState>,
    ) -> Result<Run, Error> {
        Run::start_in(Arc::new(DefaultContext), plan, options, pools, state).await
    }

    pub async fn start_in(
        context: Arc<dyn RunContext>,
        plan: Arc<Plan>,
        options: RunOptions,
        pools: &ThreadPools,
        state: Option<RestoredState>,
    ) -> Result<Run, Error> {
        let stop_handle = StopHandle::default();
        let mut run = Run {
            plan: Arc::default(),
            options,
            pools: pools.clone(),
            meters: Vec::new(),
            tasks: TaskSet::default(),

            swap_context: None,
            ingestion: Ingestion::new(pools.clone(), stop_handle.clone()),
            context,
            stop_handle,
            open_sinks: Arc::default(),
            is_sound: true,
            failure: None,
        };
        match run.begin(plan, state).await {
            Err(TaskError::Failed(error)) => Err(*error),
            Ok(()) | Err(TaskError::Disconnected) => Ok(run),
        }
    }

    /// Returns the error that a start with this state would give, but starts nothing and discards nothing.
    pub async fn try_state(
        plan: Arc<Plan>,
        options: RunOptions,
        pools: &ThreadPools,
        state: RestoredState,
    ) -> Result<(), Error> {
        match Run::prepare(plan, options, pools, Some(state)).await {
            Err(TaskError::Failed(error)) => Err(*error),
            Ok(_) | Err(TaskError::Disconnected) => Ok(()),
        }
    }

    async fn prepare(
        plan: Arc<Plan>,
        options: RunOptions,
        pools: &ThreadPools,
        state: Option<RestoredState>,
    ) -> Result<(PreparedPlan, Checkpoint, RetainedState, Option<PendingChanges>)> {
        let mut prepared =
            tasks::blocking(&pools.workers, move || PreparedPlan::prepare(plan, None, options)).await?;
        let (store, checkpoint, pending) = match state {
            Some(RestoredState { store, checkpoint, pending }) => (Some(store), checkpoint, Some(pending)),
            None => (None, Checkpoint::empty(), None),
        };
        prepared.resets = pending.iter().flat_map(|it| it.resets.clone()).collect();
        let mut retained = RetainedState { store, ..RetainedState::default() };
        prepared.restore(&checkpoint, &mut retained).await?;
        Ok((prepared, checkpoint, retained, pending))
    }

    async fn begin(&mut self, plan: Arc<Plan>, state: Option<RestoredState>) -> Result {
        let (prepared, mut checkpoint, mut retained, pending) =
            Run::prepare(plan, self.options, &self.pools, state).await?;
        if let (Some(store), Some(pending)) = (&mut retained.store, pending) {
            pending.apply(store, &mut checkpoint)?;
        }
        deploy::launch(self, prepared, &checkpoint, retained).await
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

    /// Returns a meter for each of the plan's parts. A part keeps its counts across a swap.
    pub fn meters(&self) -> Vec<Arc<Meter>> {
        self.meters.clone()
    }

    pub fn stop_handle(&self) -> StopHandle {
        self.stop_handle.clone()
    }

    /// Resolves when the plan's tasks have returned, to true if none has failed. Safe to cancel.
    pub async fn wait(&mut self) -> bool {
        while !self.tasks.is_empty() {
            let outcome = tokio::select! {
                Some(outcome) = self.tasks.join_next() => outcome,
                Some(outcome) = self.ingestion.tasks.join_next() => outcome,
            };
            self.note(outcome);
        }
        self.is_sound
    }

    /// Records a task's outcome. The first failure stops the sources, and is the one that is reported.
    fn note(&mut self, outcome: Result) {
        self.is_sound &= outcome.is_ok();
        if let Err(TaskError::Failed(error)) = outcome {
            self.failure.get_or_insert(*error);
            self.stop_handle.stop();
        }
    }

    pub async fn finish(mut self) -> Result<Ending, Error> {
        self.wait().await;
        let sinks = self.swap_context.take().map(|it| take(&mut *it.retained()).sinks).unwrap_or_default();
        for mut sink in sinks.into_values() {
            let closed = sink.writer.close().await;
            self.note(closed);
        }
        self.ingestion.sources.clear();
        while let Some(outcome) = self.ingestion.tasks.join_next().await {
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
