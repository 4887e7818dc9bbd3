//! Swaps a running plan for another.
//!
//! The new plan's plugins are prepared while the old plan runs. A stop signal then passes through the old plan, and the
//! new plan restores the state that the old one leaves. If that fails, the old plan is restored from it instead.

use std::collections::BTreeSet;
use std::mem::take;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use contextor_model::connector::{self, Recovery};
use contextor_model::plan::{Part, Plan};

use super::plan_diff::{keeps_connection, keeps_writer};
use super::prepared::PreparedPlan;
use super::retained::RetainedState;
use super::{Run, deploy};
use crate::checkpoint::{Checkpoint, compatibility, follow_renamed_nodes, signatures};
use crate::error::{Error, Result, TaskError};
use crate::event_time::sort;
use crate::runtime::{SwapRequest, tasks};

#[derive(Debug)]
pub enum SwapError {
    /// The old plan runs on.
    Refused(Error),
    /// The run has failed or was stopped, and [`Run::finish`] says why.
    Over,
}

impl From<TaskError> for SwapError {
    fn from(cause: TaskError) -> Self {
        if let TaskError::Failed(error) = cause { SwapError::Refused(*error) } else { SwapError::Over }
    }
}

impl Run {
    /// Replaces the plan, and returns how long no task was running. Must not be cancelled. Needs
    /// [`crate::RunOptions::swaps`].
    pub async fn swap(&mut self, plan: Arc<Plan>) -> Result<Duration, SwapError> {
        let (old, swap_context) = (self.plan.clone(), self.swap_context.clone().ok_or(SwapError::Over)?);
        let request = self.swap_request_for(&plan).map_err(SwapError::Refused)?;
        let mut prepared = self.prepare_replacement(plan).await?;

        let retiring = request.retiring.clone();
        swap_context.request.send_replace(Some(request));
        retiring.iter().for_each(|source| self.ingestion.sources[source].stop());
        // After a stop, sinks may have left rows in the checkpoint, and only a new start restores those.
        if !self.wait().await || self.stop_handle().is_stopping() {
            return Err(SwapError::Over);
        }
        let (stopped, mut retained) = (Instant::now(), take(&mut *swap_context.retained()));
        for ingest in
            retiring.iter().filter_map(|source| self.ingestion.sources.remove(source)).collect::<Vec<_>>()
        {
            ingest.retire().await;
        }

        let mut outcome = self.restore(&mut prepared, &mut retained).await;
        let refusal = outcome.as_mut().err().map(|cause| std::mem::replace(cause, TaskError::Disconnected));
        if refusal.is_some() {
            prepared = self.prepare_replacement(old).await?;
            outcome = self.restore(&mut prepared, &mut retained).await;
        }
        let launched = match outcome {
            Ok(checkpoint) => deploy::launch(self, prepared, &checkpoint, retained).await,
            Err(cause) => Err(cause),
        };
        match (launched, refusal) {
            (Ok(()), None) => Ok(stopped.elapsed()),
            (Ok(()), Some(refusal)) => Err(refusal.into()),
            (Err(cause), _) => {
                self.note(Err(cause));
                Err(SwapError::Over)
            }
        }
    }

    async fn prepare_replacement(&mut self, plan: Arc<Plan>) -> Result<PreparedPlan> {
        let (running, options) = ((self.plan.clone(), self.meters()), self.options);
        tasks::blocking(&self.pools.workers, move || PreparedPlan::prepare(plan, Some(running), options))
            .await
    }

    fn swap_request_for(&self, new: &Plan) -> Result<SwapRequest, Error> {
        let mut retiring = BTreeSet::new();
        for (name, ingest) in &self.ingestion.sources {
            match new.part(name) {
                Some(Part::Source(source)) if keeps_connection(&ingest.plan, source) => continue,
                Some(Part::Source(source)) if source.source.info().recovery == Recovery::Never => {
                    let reason = "it reads a pipe, which cannot be begun again";
                    return Err(Error::unfit(name, reason));
                }
                _ => retiring.insert(name.clone()),
            };
        }
        if let Some(name) = self.sink_that_would_wait(new) {
            let reason =
                "it is a named pipe, and all rows would wait for its reader; start the run again".into();
            return Err(Error::Sink { name, cause: connector::Error::Refused(reason) });
        }
        let (before, after) = (signatures(&self.plan), signatures(new));
        let other_inputs = before.into_iter().filter(|(name, old)| {
            after.get(name).is_none_or(|now| old.inputs.iter().any(|it| !now.inputs.contains(it)))
        });
        Ok(SwapRequest { retiring, flushing: other_inputs.map(|(name, _)| name).collect() })
    }

    /// Finds a new sink that would block when it is opened. No task runs while sinks are opened.
    fn sink_that_would_wait(&self, new: &Plan) -> Option<String> {
        let is_named_pipe =
            |file: PathBuf| !file.starts_with("/dev") && file.metadata().is_ok_and(|it| !it.is_file());
        let would_wait = |part: &&Part| match (self.plan.part(part.name()), part) {
            (Some(Part::Sink(old)), Part::Sink(sink)) if keeps_writer(old, sink) => false,
            (_, Part::Sink(sink)) => sink.sink.info().file.clone().is_some_and(is_named_pipe),
            _ => false,
        };
        new.parts.iter().find(would_wait).map(|part| part.name().into())
    }

    /// Restores the prepared plan's operators, and returns the checkpoint for its other parts. `retained` stays intact.
    async fn restore(
        &mut self,
        prepared: &mut PreparedPlan,
        retained: &mut RetainedState,
    ) -> Result<Checkpoint> {
        let (mut checkpoint, new) = (Checkpoint::empty(), signatures(&prepared.plan));
        checkpoint.header.signatures = signatures(&self.plan);
        checkpoint.snapshots = prepared.snapshots_from(&self.plan, retained).await?;
        follow_renamed_nodes(&mut checkpoint, &new, &[]);
        compatibility::follow_renamed_sinks(&mut checkpoint, &new);
        compatibility::drop_removed(&mut checkpoint, &new);
        let incompatible = compatibility::incompatible(&checkpoint, &prepared.plan, &new);
        if !incompatible.is_empty() {
            return Err(Error::Incompatible(incompatible).into());
        }
        compatibility::drop_incompatible(&mut checkpoint, &new);
        for part in
            prepared.plan.parts.iter().filter(|part| !self.ingestion.sources.contains_key(part.name()))
        {
            if let (Part::Source(source), Some(saved)) = (part, checkpoint.source(part.name()))
                && let Some(offset) =
                    saved.offset.as_ref().filter(|_| source.source.info().recovery != Recovery::Spools)
            {
                sort::describe_offset(source, offset)
                    .map_err(|cause| Error::of_source(&source.name, cause))?;
            }
        }
        prepared.restore(&checkpoint, retained).await.map(|()| checkpoint)
    }
}
