//! Commands for a pooled topology. The server that receives a command checks it and publishes a new record. It then
//! applies that record as every other server does.

use contextor_model::wording::counted;

use super::PooledSupervisor;
use crate::error::{ApiError, Result};
use crate::host::confirmation::{
    ConfirmedLosses, PendingLoss, dead_letters_given_up, parts_given_up, parts_with_state,
};
use crate::host::plugins::PluginSearch;
use crate::host::pool::{PluginBundle, TopologyRecord};
use crate::host::topology::commands::{add_overrides, not_running};
use crate::host::topology::{Command, CommandResult};
use crate::store::{DesiredState, Revision};
use contextor_api::{self as api, Problem};

const MAX_SERVERS: u16 = 1024;

/// A description of a command's outcome, and any warnings.
type Reply = (String, Vec<Problem>);

fn reply(outcome: impl Into<String>) -> Reply {
    (outcome.into(), Vec::new())
}

fn refuse_resets(resets: &[String]) -> Result {
    if resets.is_empty() {
        return Ok(());
    }
    Err(ApiError::invalid("a pool cannot reset a part of a topology")
        .help("`contextor kill` discards all its state."))
}

impl PooledSupervisor {
    pub(super) async fn handle(
        &mut self,
        command: Command,
        confirmed: &ConfirmedLosses,
    ) -> Result<CommandResult> {
        let (outcome, warnings) = match command {
            Command::Begin => self.begin().await?,
            Command::Update { revision, expected, resets } => {
                refuse_resets(&resets)?;
                self.update(revision, expected, true, confirmed).await?
            }
            Command::Amend { revision, expected } => {
                self.update(revision, expected, false, confirmed).await?
            }
            Command::Rebalance(how) => self.rebalance(how).await?,
            Command::Pause => self.pause().await?,
            Command::Resume { resets } => {
                refuse_resets(&resets)?;
                self.resume().await?
            }
            Command::Kill => self
                .end(Some(DesiredState::Killed), confirmed)
                .await
                .map(|()| reply("killed, and its state is discarded"))?,
            Command::Delete if self.host.pool.is_none() => {
                confirmed.check(&self.host, dead_letters_given_up(&self.topology).await?)?;
                self.remove_locally().await.map(|()| reply("deleted here"))?
            }
            Command::Delete => self.end(None, confirmed).await.map(|()| reply("deleted"))?,
            internal => {
                self.handle_internal(internal).await;
                reply("")
            }
        };
        if !outcome.is_empty() {
            tracing::info!("Revision {}: {outcome}", self.item.revision);
        }
        Ok(CommandResult { item: self.item.clone(), outcome, warnings })
    }

    async fn handle_internal(&mut self, command: Command) {
        match command {
            Command::Close => self.stop().await,
            Command::PlanAgain if self.running.is_some() => {
                let outcome = self.republish_plugins().await.and(self.restart_if_changed().await);
                outcome.unwrap_or_else(|error| self.tracker.set_outdated(&error));
            }
            Command::Enforce if self.running.is_some() => {
                if let Err(error) = self.restart_if_changed().await {
                    self.stop().await;
                    self.tracker.fail(self.item.wanted, &error);
                }
            }
            Command::PlanAgain => {
                self.republish_plugins().await.ok();
                self.reconcile().await;
            }
            _ => self.reconcile().await,
        }
        self.topology.view().is_recovering = false;
    }

    /// The latest record. If the pool does not know the topology, makes a record from this server's copy.
    async fn record(&self) -> Result<TopologyRecord> {
        let pool = self.pool()?;
        pool.refresh().await?;
        let own = || -> Result<TopologyRecord> {
            let (api::Revision { author, note, .. }, text) =
                self.host.store.text(self.item.id, self.item.revision)?;
            let revision = Revision { text, author, note };
            let new = TopologyRecord::new(Some(DesiredState::Killed), self.item.revision, revision);
            Ok(TopologyRecord { creation_id: self.item.tuning.birth.unwrap_or(new.creation_id), ..new })
        };
        match pool.record(&self.topology.qualified_name())?.filter(|record| record.wanted.is_some()) {
            Some(record) if !self.is_same_topology(&record) => {
                Err(ApiError::conflict("it has just been deleted"))
            }
            published => published.map_or_else(own, Ok),
        }
    }

    async fn live_record(&self) -> Result<TopologyRecord> {
        Some(self.record().await?).filter(TopologyRecord::has_state).ok_or_else(|| not_running(&self.item))
    }

    async fn publish(&mut self, old: &TopologyRecord, new: &TopologyRecord) -> Result {
        let (pool, name) = (self.pool()?, self.topology.qualified_name());
        pool.publish(&name, new).await?;
        self.tracker.reset_backoff();
        self.reconcile().await;
        if let Err(error) = pool.remove_plugins(&name, old, new).await {
            tracing::warn!("Plugins that it no longer uses stay in Kafka: {error}");
        }
        Ok(())
    }

    /// Publishes `new` with this server's plugins, if it can run and is compatible with the existing state.
    async fn check_and_publish(
        &mut self,
        old: &TopologyRecord,
        new: TopologyRecord,
        confirmed: &ConfirmedLosses,
    ) -> Result<Vec<Problem>> {
        let (pool, mut new) = (self.pool()?, if old.has_state() { new } else { new.with_new_state_id() });
        let planned = self.plan(&new, PluginSearch::Standard(Some(self.plugin_folder()))).await?;
        let (graph, bundle) =
            (self.graph(&planned.plan, &new)?, PluginBundle::of(planned.plugin_files).await?);
        let warnings =
            graph.warnings(&pool.kafka).map(|it| Problem::without_location(api::Severity::Warning, it, None));
        let warnings = planned.warnings.into_iter().chain(warnings).collect();
        (new.tasks, new.plugins, new.origin) = (planned.overrides, bundle.list(), pool.id.clone());
        if new.has_state() {
            self.prepare(graph, &new).await?;
        }
        if old.has_state() {
            let present = self.topology.plan();
            let parts = parts_with_state(&present, &[], &parts_given_up(&present, &planned.plan));
            confirmed.check(
                &self.host,
                parts.into_iter().map(|it| PendingLoss::of_part(&self.topology, it)).collect(),
            )?;
        }
        pool.upload_plugins(&self.topology.qualified_name(), bundle).await?;
        self.publish(old, &new).await.map(|()| warnings)
    }

    async fn begin(&mut self) -> Result<Reply> {
        let begun = async {
            let old = self.record().await?;
            if old.has_state() {
                return Err(ApiError::conflict(format_args!(
                    "the pool has a topology `{}` already",
                    self.item.name
                )));
            }
            let (_, text) = self.host.store.text(self.item.id, self.item.revision)?;
            let revision = Revision { text, author: self.item.owner.clone(), note: "submitted".into() };
            let new = TopologyRecord::new(Some(self.item.wanted), self.item.revision, revision);
            self.check_and_publish(&old, new, &ConfirmedLosses::default()).await
        };
        match begun.await {
            Ok(warnings) => Ok((self.outcome(), warnings)),
            Err(error) => {
                self.remove_locally().await?;
                Err(error)
            }
        }
    }

    fn outcome(&self) -> String {
        match self.item.wanted {
            DesiredState::Running => "the pool's servers take it up",
            DesiredState::Paused => "it is paused",
            DesiredState::Killed | DesiredState::Finished => "stored, and not started",
        }
        .into()
    }

    async fn update(
        &mut self,
        revision: Revision,
        expected: Option<u32>,
        revives: bool,
        confirmed: &ConfirmedLosses,
    ) -> Result<Reply> {
        let old = self.record().await?;
        self.store_locally(&old, old.wanted.unwrap_or(DesiredState::Killed))?;
        self.item.check_revision(expected)?;
        let mut new = old.clone();
        if revision.text != old.revision.text {
            (new.number, new.revision) = (old.number.saturating_add(1), revision);
        }
        if revives && !old.has_state() {
            new.wanted = Some(DesiredState::Running);
        }
        let warnings = self.check_and_publish(&old, new, confirmed).await?;
        Ok((self.outcome(), warnings))
    }

    async fn rebalance(&mut self, how: api::Rebalance) -> Result<Reply> {
        if how.servers > Some(MAX_SERVERS) {
            return Err(ApiError::invalid(format_args!("at most {MAX_SERVERS} servers can take part")));
        }
        let old = self.live_record().await?;
        let mut new = old.clone();
        new.servers = how.servers.or(old.servers).filter(|servers| *servers > 0);
        if !how.parallelism.is_empty() {
            add_overrides(&mut new.tasks, how.parallelism)?;
            new.tasks = self.plan_record(&new).await?.overrides;
        }
        self.publish(&old, &new).await?;
        let at_most = |servers: u16| format!("it runs on at most {}", counted(servers.into(), "server"));
        Ok(reply(new.servers.map_or("it runs on all servers".into(), at_most)))
    }

    async fn pause(&mut self) -> Result<Reply> {
        let old = self.live_record().await?;
        self.publish(&old, &TopologyRecord { wanted: Some(DesiredState::Paused), ..old.clone() })
            .await
            .map(|()| reply("paused"))
    }

    async fn resume(&mut self) -> Result<Reply> {
        let old = self.record().await?;
        let new = TopologyRecord { wanted: Some(DesiredState::Running), ..old.clone() };
        match old.wanted {
            Some(DesiredState::Running) => self.reconcile().await,
            Some(DesiredState::Paused) => self.publish(&old, &new).await?,
            _ => _ = self.check_and_publish(&old, new, &ConfirmedLosses::default()).await?,
        }
        Ok(reply(self.outcome()))
    }

    async fn end(&mut self, wanted: Option<DesiredState>, confirmed: &ConfirmedLosses) -> Result {
        let (pool, old) = (self.pool()?, self.record().await?);
        // Even a topology without stateful nodes has its offsets to lose.
        let state = old.has_state().then(|| PendingLoss::of_all_state(&self.topology, &[]));
        let letters =
            if wanted.is_none() { dead_letters_given_up(&self.topology).await? } else { Vec::new() };
        confirmed.check(&self.host, state.into_iter().chain(letters).collect())?;
        let new = if wanted.is_some() { old.ended() } else { old.deleted() };
        self.publish(&old, &new).await?;
        pool.delete_topics(&self.topology.qualified_name(), old.topic_prefix(&self.item.name)).await.map_err(
            |it| {
                it.help(format_args!(
                    "It has ended, but the topics `{}*` are left.",
                    old.topic_prefix(&self.item.name)
                ))
            },
        )
    }

    /// Publishes the plugins again if they come from this server, and have changed here.
    async fn republish_plugins(&mut self) -> Result {
        let pool = self.pool()?;
        let published = pool.record(&self.topology.qualified_name())?;
        let Some(old) = published.filter(|record| record.origin == pool.id && record.has_state()) else {
            return Ok(());
        };
        let planned = self.plan(&old, PluginSearch::Standard(Some(self.plugin_folder()))).await?;
        planned.check_unloadable(&self.topology.plan())?;
        if PluginBundle::of(planned.plugin_files).await?.list() != old.plugins {
            let old = self.live_record().await?;
            self.check_and_publish(&old, old.clone(), &ConfirmedLosses::default()).await?;
            tracing::info!("Its plugins have changed, and the pool's servers take them up");
        }
        Ok(())
    }
}
