//! Works out the losses that a command would cause, and checks that they are confirmed.

use std::sync::Arc;
use std::time::Duration;

use contextor_engine::{Error, RestoredState, StateOptions};
use contextor_model::connector::Sink;
use contextor_model::plan::{Part, Plan, SinkPlan};

use super::supervisor::Supervisor;
use crate::error::{Result, blocking};
use crate::host::confirmation::{
    ConfirmedLosses, FileEffect, PendingLoss, backlogs_given_up, has_offset, parts_given_up, parts_with_state,
};

impl Supervisor {
    /// Checks the losses of changing to `new`. `resets` are the parts that this request resets, which confirms the loss
    /// of their state. Returns the sinks that must be reset too, since they will overwrite a file.
    pub async fn confirm_change(
        &self,
        new: &Arc<Plan>,
        resets: &[String],
        confirmed: &ConfirmedLosses,
    ) -> Result<Vec<String>> {
        self.resources.check_files_are_free(new)?;
        let (present, has_state) = (self.topology.plan(), self.state_folder().exists());
        let was_reset = |part: &String| self.item.tuning.resets.contains(part);
        let parts = self.state_given_up(new).await?.into_iter();
        let parts = parts.filter(|part| !resets.contains(part) && !was_reset(part));
        let mut losses: Vec<_> = parts.map(|part| PendingLoss::of_part(&self.topology, part)).collect();

        let mut overwriting = Vec::new();
        // A continuous plan that has not run yet has no offsets in the files that it would append to.
        let has_offsets = self.running.is_some() || !present.is_continuous();
        for (_, SinkPlan { name, sink, .. }) in new.sinks().filter(|(_, it)| it.sink.info().file.is_some()) {
            let before =
                present.sinks().map(|(_, it)| &it.sink).find(|it| it.info().file == sink.info().file);
            let is_same_file = has_state && before.is_some();
            let resumes = is_same_file && has_offsets && !resets.contains(name);
            if !new.is_continuous() && !resumes {
                let of_files = self.losses_of_sink(name, sink, FileEffect::Overwrites).await?;
                if !of_files.is_empty() && !is_same_file && self.planned.is_some() {
                    overwriting.push(name.clone());
                }
                losses.extend(of_files);
            }
            if new.is_continuous() {
                let is_own = before.is_some() && (has_state || self.planned.is_some());
                let is_reset = resets.contains(name) || !is_own && was_reset(name);
                if is_reset && sink.info().offset_after_reset.is_some() {
                    losses.extend(self.losses_of_sink(name, sink, FileEffect::MovesAside).await?);
                } else if !is_own {
                    losses.extend(self.losses_of_sink(name, sink, FileEffect::AddsTo).await?);
                }
            }
            let kept_for = before.and_then(|before| before.info().keeps_for).unwrap_or(Duration::MAX);
            if let Some(age) = sink.info().keeps_for.filter(|age| *age < kept_for) {
                losses.extend(self.losses_of_sink(name, sink, FileEffect::DeletesAfter(age)).await?);
            }
        }
        confirmed.check(&self.host, losses).map(|()| overwriting)
    }

    async fn losses_of_sink(
        &self,
        name: &str,
        sink: &Arc<dyn Sink>,
        effect: FileEffect,
    ) -> Result<Vec<PendingLoss>> {
        let (host, topology, name, sink) =
            (self.host.clone(), self.topology.clone(), name.to_owned(), sink.clone());
        blocking(move || Ok(host.losses_of_sink(&topology, &name, &*sink, effect))).await
    }

    pub async fn losses_of_killing(&self) -> Result<Vec<PendingLoss>> {
        let parts = self.state_given_up(&Arc::default()).await?;
        let state = (!parts.is_empty()).then(|| PendingLoss::of_all_state(&self.topology, &parts));
        Ok(state.into_iter().chain(backlogs_given_up(&self.topology)).collect())
    }

    /// Returns the parts whose state `new` would discard. This looks at the plan of a running topology, and otherwise
    /// at the checkpoint.
    async fn state_given_up(&self, new: &Arc<Plan>) -> Result<Vec<String>> {
        let (present, directory) = (self.topology.plan(), self.state_folder());
        let given_up = parts_given_up(&present, new);
        if self.running.is_some() {
            return Ok(parts_with_state(&present, &self.topology.meters(), &given_up));
        }
        if !directory.exists() || self.planned.is_some() && given_up.is_empty() {
            return Ok(Vec::new());
        }
        let (spool_bytes, new) = (self.host.config.spool_bytes, new.clone());
        let options = StateOptions { directory, resets: Vec::new(), spool_bytes, is_update: false };
        blocking(move || {
            // Unreadable state is lost already, and must not prevent a kill.
            let Err(Error::Incompatible(misfits)) = RestoredState::open(&new, &options) else {
                return Ok(Vec::new());
            };
            let is_worthless =
                |part: &String| matches!(present.part(part), Some(Part::Source(it)) if !has_offset(it));
            // If a part stays and its state no longer fits, the engine itself fails and names the reset.
            let goes = |part: &String| matches!(new.part(part), None | Some(Part::Source(_)));
            Ok(misfits.into_keys().filter(|part| goes(part) && !is_worthless(part)).collect())
        })
        .await
    }
}
