//! Replaces a running plan. The new one's plugins are prepared while the old one runs; then a stop passes
//! through the old one, and the new one takes up what it leaves. If that fails, the old one takes it up again.

use std::collections::BTreeSet;
use std::mem::take;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use contextor_model::connector::{self, Recovery};
use contextor_model::plan::{Part, Plan};

use super::plan_diff::{keeps_connection, keeps_writer};
use super::prepared::Draft;
use super::retained::Remains;
use super::{Run, deploy};
use crate::checkpoint::{Checkpoint, compatibility, follow_renamed_nodes, signatures};
use crate::error::{Error, Flow, Halt};
use crate::event_time::sort;
use crate::runtime::stop::Orders;
use crate::runtime::tasks;

#[derive(Debug)]
pub enum SwapError {
    /// The old plan runs on.
    Refused(Error),
    /// The run has failed or was stopped, and [`Run::finish`] says why.
    Over,
}

impl From<Halt> for SwapError {
    fn from(halt: Halt) -> Self {
        if let Halt::Failed(error) = halt { SwapError::Refused(*error) } else { SwapError::Over }
    }
}

impl Run {
    /// Says how long no task was running. It must not be cancelled, and needs [`crate::RunOptions::swaps`].
    pub async fn swap(&mut self, plan: Arc<Plan>) -> Result<Duration, SwapError> {
        let (old, handover) = (self.plan.clone(), self.handover.clone().ok_or(SwapError::Over)?);
        let orders = self.orders_for(&plan).map_err(SwapError::Refused)?;
        let mut draft = self.draft_of(plan).await?;

        let retiring = orders.retiring.clone();
        handover.orders.send_replace(Some(orders));
        retiring.iter().for_each(|source| self.ingestion.intakes[source].stop());
        // After a stop, sinks may have left rows in the checkpoint, which only a start takes up.
        if !self.wait().await || self.stop_handle().is_stopping() {
            return Err(SwapError::Over);
        }
        let (halted, mut remains) = (Instant::now(), take(&mut *handover.remains()));
        for intake in
            retiring.iter().filter_map(|source| self.ingestion.intakes.remove(source)).collect::<Vec<_>>()
        {
            intake.retire().await;
        }

        let mut outcome = self.take_up(&mut draft, &mut remains).await;
        let refusal = outcome.as_mut().err().map(|halt| std::mem::replace(halt, Halt::Unplugged));
        if refusal.is_some() {
            draft = self.draft_of(old).await?;
            outcome = self.take_up(&mut draft, &mut remains).await;
        }
        let launched = match outcome {
            Ok(checkpoint) => deploy::launch(self, draft, &checkpoint, remains).await,
            Err(halt) => Err(halt),
        };
        match (launched, refusal) {
            (Ok(()), None) => Ok(halted.elapsed()),
            (Ok(()), Some(refusal)) => Err(refusal.into()),
            (Err(halt), _) => {
                self.note(Err(halt));
                Err(SwapError::Over)
            }
        }
    }

    async fn draft_of(&mut self, plan: Arc<Plan>) -> Flow<Draft> {
        let (running, options) = ((self.plan.clone(), self.meters()), self.options);
        tasks::blocking(&self.pools.workers, move || Draft::prepare(plan, Some(running), options)).await
    }

    fn orders_for(&self, new: &Plan) -> Result<Orders, Error> {
        let mut retiring = BTreeSet::new();
        for (name, intake) in &self.ingestion.intakes {
            match new.part(name) {
                Some(Part::Source(source)) if keeps_connection(&intake.plan, source) => continue,
                Some(Part::Source(source)) if source.source.info().recovery == Recovery::Never => {
                    let reason = "it reads a pipe, which cannot be begun again";
                    return Err(Error::Unfit([(name.clone(), reason.into())].into()));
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
        Ok(Orders { retiring, flushing: other_inputs.map(|(name, _)| name).collect() })
    }

    /// Sinks are opened while no task runs.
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

    /// Gives the draft its state, and returns the rest that it is to go on from. The remains stay whole.
    async fn take_up(&mut self, draft: &mut Draft, remains: &mut Remains) -> Flow<Checkpoint> {
        let (mut checkpoint, new) = (Checkpoint::empty(), signatures(&draft.plan));
        checkpoint.heading.signatures = signatures(&self.plan);
        checkpoint.pieces = draft.pieces_from(&self.plan, remains).await?;
        follow_renamed_nodes(&mut checkpoint, &new, &[]);
        compatibility::follow_renamed_sinks(&mut checkpoint, &new);
        compatibility::drop_what_was_removed(&mut checkpoint, &new);
        let misfits = compatibility::misfits(&checkpoint, &draft.plan, &new);
        if !misfits.is_empty() {
            return Err(Error::Unfit(misfits).into());
        }
        compatibility::drop_what_does_not_fit(&mut checkpoint, &new);
        for part in draft.plan.parts.iter().filter(|part| !self.ingestion.intakes.contains_key(part.name())) {
            if let (Part::Source(source), Some(saved)) = (part, checkpoint.source(part.name()))
                && let Some(offset) =
                    saved.offset.as_ref().filter(|_| source.source.info().recovery != Recovery::Spools)
            {
                sort::describe_offset(source, offset)
                    .map_err(|cause| Error::Source { name: source.name.clone(), cause })?;
            }
        }
        draft.take_up(&checkpoint, remains).await.map(|()| checkpoint)
    }
}
