//! The commands that a supervisor executes. A change is stored before it is made, and rolled back if it fails, so the
//! state on disk is never ahead of the stored text.

use std::collections::{BTreeMap, BTreeSet};

use contextor_engine::PlanDiff;
use contextor_model::plan::Plan;
use contextor_model::wording::excerpt;

use super::supervisor::Supervisor;
use crate::error::{ApiError, Result};
use crate::host::confirmation::{ConfirmedLosses, dead_letters_given_up};
use crate::store::{DesiredState, Item, ParallelismOverride, Revision, Tuning};
use contextor_api::{self as api, State};

pub enum Command {
    /// Starts a new topology, and deletes it if it cannot start.
    Begin,
    /// Restores a topology that was stored before the server started.
    Recover,
    Update {
        revision: Revision,
        expected: Option<u32>,
        resets: Vec<String>,
    },
    /// As `Update`, but does not start a topology that has ended.
    Amend {
        revision: Revision,
        expected: Option<u32>,
    },
    Rebalance(api::Rebalance),
    Pause,
    Resume {
        resets: Vec<String>,
    },
    Kill,
    Delete,
    /// Something that the plan depends on has changed. If the new plan fails, the old plan keeps running.
    PlanAgain,
    /// A right has been withdrawn. The topology stops if it needs that right.
    Enforce,
    /// The pool's record of the topology has changed.
    Follow,
    /// The server is stopping.
    Close,
}

pub struct CommandResult {
    pub item: Item,
    pub outcome: String,
    pub warnings: Vec<api::Problem>,
}

pub fn add_overrides(
    to: &mut BTreeMap<String, ParallelismOverride>,
    tasks: BTreeMap<String, usize>,
) -> Result {
    if let Some((node, tasks)) = tasks.iter().find(|(_, tasks)| !(1..=128).contains(*tasks)) {
        let node = excerpt(node, 80);
        return Err(ApiError::invalid(format_args!(
            "a node has 1 to 128 tasks, and `{node}` cannot have {tasks}"
        )));
    }
    to.extend(tasks.into_iter().map(|(node, tasks)| (node, ParallelismOverride { tasks, declared: None })));
    Ok(())
}

/// Moves a renamed node's parallelism override and pending reset to its new name. Returns whether an override moved.
fn follow_renames(tuning: &mut Tuning, old: &Plan, new: &Plan) -> bool {
    let mut has_moved = false;
    for (before, now) in PlanDiff::between(old, new).renamed {
        tuning.resets.iter_mut().filter(|part| **part == before).for_each(|part| part.clone_from(&now));
        if let Some(tasks) = tuning.tasks.remove(&before) {
            tuning.tasks.insert(now, tasks);
            has_moved = true;
        }
    }
    has_moved
}

pub fn not_running(item: &Item) -> ApiError {
    let what = if item.wanted == DesiredState::Killed { "was killed" } else { "has finished" };
    ApiError::conflict(format_args!("`{}` {what}", item.name)).help("`contextor resume` starts it afresh.")
}

impl Supervisor {
    pub async fn execute(&mut self, command: Command, confirmed: &ConfirmedLosses) -> Result<CommandResult> {
        let is_change = matches!(command, Command::Begin | Command::Update { .. });
        let outcome = match command {
            Command::Begin => self.begin(confirmed).await?,
            Command::Update { revision, expected, resets } => {
                self.update(revision, expected, resets, confirmed).await?
            }
            Command::Amend { revision, expected } if self.is_terminated() => {
                self.store_only(&revision, expected).await?
            }
            Command::Amend { revision, expected } => {
                self.update(revision, expected, Vec::new(), confirmed).await?
            }
            Command::Rebalance(how) => self.rebalance(how).await?,
            Command::Pause => self.pause().await?,
            Command::Resume { resets } => self.resume(resets, confirmed).await?,
            Command::Kill => {
                confirmed.check(&self.host, self.losses_of_killing().await?)?;
                self.terminate(DesiredState::Killed)
                    .await
                    .map(|()| "killed, and its state is discarded".into())?
            }
            Command::Delete => {
                let mut losses = self.losses_of_killing().await?;
                losses.extend(dead_letters_given_up(&self.topology).await?);
                confirmed.check(&self.host, losses)?;
                self.delete().await.map(|()| "deleted".into())?
            }
            internal => {
                self.execute_internal(internal).await;
                String::new()
            }
        };
        if !outcome.is_empty() {
            tracing::info!("Revision {}: {outcome}", self.item.revision);
        }
        let warnings = self.planned.iter().filter(|_| is_change);
        let warnings = warnings
            .flat_map(|it| it.warnings.iter().cloned().chain(crate::connectors::stdout_warnings(&it.plan)))
            .collect();
        Ok(CommandResult { item: self.item.clone(), outcome, warnings })
    }

    /// Executes a command that the server itself gave. No client awaits the result, so a failure shows in the status.
    async fn execute_internal(&mut self, command: Command) {
        let host = self.host.clone();
        if matches!(command, Command::Close) {
            self.halt().await;
            return self.resources.close().await;
        }
        let _permit = host.starts.acquire().await;
        let outcome = match command {
            Command::Recover => self.recover().await,
            _ if self.is_terminated() => Ok(()),
            Command::Enforce => self.enforce().await,
            _ => self.plan_again().await,
        };
        outcome.unwrap_or_else(|error| self.fail(&error));
        self.topology.view().is_recovering = false;
    }

    fn is_terminated(&self) -> bool {
        matches!(self.item.wanted, DesiredState::Killed | DesiredState::Finished)
    }

    async fn begin(&mut self, confirmed: &ConfirmedLosses) -> Result<String> {
        let begun = self.change(self.item.clone(), None, &[], confirmed).await;
        if begun.is_err() {
            self.delete().await?;
        }
        // A new topology has nothing to reset, so the obstacle must be an existing output file.
        begun.map_err(|error| match error.body.resets.is_empty() {
            true => error,
            false => error
                .with_resets(Vec::new())
                .help("Give the sink another file, or remove that one first with `contextor files remove`."),
        })
    }

    /// Brings a topology that is not running to its stored, desired state.
    pub async fn recover(&mut self) -> Result {
        if self.is_terminated() {
            return self.terminate(self.item.wanted).await;
        }
        let text = self.text()?;
        let planned = self.plan(&text, &self.item.clone()).await;
        if planned.is_err() && self.planned.is_none() {
            self.acquire_for_fragment(&text).await.ok();
        }
        let planned = planned?;
        if self.planned.is_some() {
            self.confirm_change(&planned.plan, &[], &ConfirmedLosses::default()).await?;
        }
        self.acquire_for(&planned).await?;
        self.apply_plan(planned, &[]).await.map(drop)
    }

    /// Stores `item` with any new revision, and applies that to the run.
    async fn change(
        &mut self,
        mut item: Item,
        revision: Option<&Revision>,
        resets: &[String],
        confirmed: &ConfirmedLosses,
    ) -> Result<String> {
        let text = revision.map_or_else(|| self.text(), |revision| Ok(revision.text.clone()))?;
        let mut planned = self.plan(&text, &item).await?;
        if follow_renames(&mut item.tuning, &self.topology.plan(), &planned.plan) {
            planned = self.plan(&text, &item).await?;
        }
        item.tuning.tasks = planned.overrides.clone();
        let is_known = |name: &&String| planned.plan.part(name).or(self.topology.plan().part(name)).is_some();
        if let Some(unknown) = resets.iter().find(|name| !is_known(name)) {
            return Err(ApiError::invalid(format_args!("there is no `{}` to reset", excerpt(unknown, 80))));
        }
        let resets = &[resets, &self.confirm_change(&planned.plan, resets, confirmed).await?].concat();
        let all: BTreeSet<&String> = item.tuning.resets.iter().chain(resets).collect();
        item.tuning.resets =
            all.into_iter().filter(|name| planned.plan.part(name).is_some()).cloned().collect();
        let is_stored =
            revision.is_none() && (item.wanted, &item.tuning) == (self.item.wanted, &self.item.tuning);
        let stored = if is_stored { item } else { self.host.store.save_item(&item, revision)? };
        let before = std::mem::replace(&mut self.item, stored);

        let outcome = self.apply_plan(planned, resets).await;
        if outcome.is_err() && !is_stored {
            self.item = self.host.store.save_item(&before, None)?;
            if self.is_terminated() {
                self.terminate(before.wanted).await?;
            }
        }
        outcome
    }

    async fn update(
        &mut self,
        revision: Revision,
        expected: Option<u32>,
        resets: Vec<String>,
        confirmed: &ConfirmedLosses,
    ) -> Result<String> {
        self.item.check_revision(expected)?;
        let wanted = if self.item.wanted == DesiredState::Paused {
            DesiredState::Paused
        } else {
            DesiredState::Running
        };
        let is_new = self.text()? != revision.text;
        self.change(Item { wanted, ..self.item.clone() }, is_new.then_some(&revision), &resets, confirmed)
            .await
    }

    async fn store_only(&mut self, revision: &Revision, expected: Option<u32>) -> Result<String> {
        self.item.check_revision(expected)?;
        self.plan(&revision.text, &self.item.clone()).await?;
        self.item = self.host.store.save_item(&self.item, Some(revision))?;
        Ok("stored, and not started".into())
    }

    async fn rebalance(&mut self, how: api::Rebalance) -> Result<String> {
        if self.is_terminated() {
            return Err(not_running(&self.item));
        }
        if how.servers.is_some() {
            return Err(ApiError::invalid(format_args!("`{}` runs on this server alone", self.item.name))
                .help("Servers share what is submitted to one that was started with `--cluster`."));
        }
        let mut item = self.item.clone();
        add_overrides(&mut item.tuning.tasks, how.parallelism)?;
        self.change(item, None, &[], &ConfirmedLosses::default()).await
    }

    async fn pause(&mut self) -> Result<String> {
        if self.is_terminated() {
            return Err(not_running(&self.item));
        }
        self.item =
            self.host.store.save_item(&Item { wanted: DesiredState::Paused, ..self.item.clone() }, None)?;
        self.halt().await;
        self.tracker.set_state(State::Paused);
        if self.planned.is_none() {
            // Without a plan, some of the sources may not be collecting yet.
            self.tracker.try_again_later();
        }
        Ok("paused".into())
    }

    async fn resume(&mut self, resets: Vec<String>, confirmed: &ConfirmedLosses) -> Result<String> {
        if self.running.is_some() && resets.is_empty() {
            return Ok("it was running already".into());
        }
        self.change(Item { wanted: DesiredState::Running, ..self.item.clone() }, None, &resets, confirmed)
            .await
    }

    async fn delete(&mut self) -> Result {
        self.terminate(DesiredState::Killed).await?;
        self.topology.discard_dead_letters().await?;
        self.host.store.remove_item(self.item.id)?;
        self.host.topologies.lock().remove(&self.item.id);
        Ok(())
    }

    async fn plan_again(&mut self) -> Result {
        if self.tracker.is_waiting() {
            return self.recover().await;
        }
        match self.follow_changes().await {
            Ok(Some(outcome)) => tracing::info!("What it uses has changed: {outcome}"),
            Ok(None) => {}
            Err(error) => self.tracker.set_outdated(&error),
        }
        Ok(())
    }

    async fn follow_changes(&mut self) -> Result<Option<String>> {
        let (planned, running) = (self.plan(&self.text()?, &self.item.clone()).await?, self.topology.plan());
        planned.check_unloadable(&running)?;
        self.confirm_change(&planned.plan, &[], &ConfirmedLosses::default()).await?;
        let differs = self.running.is_some() && !PlanDiff::between(&running, &planned.plan).is_empty();
        self.apply_plan(planned, &[]).await.map(|outcome| differs.then_some(outcome))
    }

    async fn enforce(&mut self) -> Result {
        let verdict = self.check_rights();
        if verdict.is_err() {
            self.halt().await;
            self.planned = None;
        }
        self.resources.withdraw().await.and(verdict)
    }

    fn check_rights(&self) -> Result {
        let plan = self.topology.plan();
        let addresses = self.topology.addresses();
        self.host.allowed.check(&addresses).map_err(|problem| ApiError::forbidden(problem.message))?;
        crate::connectors::references(&plan)
            .try_for_each(|(_, kind, name)| self.host.find_named(&self.topology.owner, kind, name).map(drop))
    }
}
