//! Commands for a pooled topology. The server that receives a command checks it and publishes a new record. It then
//! applies that record as every other server does.

use contextor_model::wording::counted;

use super::PooledSupervisor;
use crate::host::loss::{Confirmed, Loss, dead_letters_given_up, parts_given_up, parts_with_state};
use crate::host::plugins::Lookup;
use crate::host::pool::{PluginBundle, TopologyRecord};
use crate::host::topology::orders::{add_overrides, not_running};
use crate::host::topology::{Done, Order};
use crate::refusal::{Outcome, Refusal};
use crate::store::{Revision, Wanted};
use crate::wire::{self, Problem};

const MAX_SERVERS: u16 = 1024;

/// A description of a command's outcome, and any warnings.
type Reply = (String, Vec<Problem>);

fn reply(outcome: impl Into<String>) -> Reply {
    (outcome.into(), Vec::new())
}

fn refuse_resets(resets: &[String]) -> Outcome {
    if resets.is_empty() {
        return Ok(());
    }
    Err(Refusal::invalid("a pool cannot reset a part of a topology")
        .help("`contextor kill` discards all its state."))
}

impl PooledSupervisor {
    pub(super) async fn handle(&mut self, order: Order, confirmed: &Confirmed) -> Outcome<Done> {
        let (outcome, warnings) = match order {
            Order::Begin => self.begin().await?,
            Order::Update { revision, expected, resets } => {
                refuse_resets(&resets)?;
                self.update(revision, expected, true, confirmed).await?
            }
            Order::Amend { revision, expected } => self.update(revision, expected, false, confirmed).await?,
            Order::Rebalance(how) => self.rebalance(how).await?,
            Order::Pause => self.pause().await?,
            Order::Resume { resets } => {
                refuse_resets(&resets)?;
                self.resume().await?
            }
            Order::Kill => self
                .end(Some(Wanted::Killed), confirmed)
                .await
                .map(|()| reply("killed, and its state is discarded"))?,
            Order::Delete if self.host.pool.is_none() => {
                confirmed.check(&self.host, dead_letters_given_up(&self.topology).await?)?;
                self.remove_locally().await.map(|()| reply("deleted here"))?
            }
            Order::Delete => self.end(None, confirmed).await.map(|()| reply("deleted"))?,
            internal => {
                self.handle_internal(internal).await;
                reply("")
            }
        };
        if !outcome.is_empty() {
            tracing::info!("Revision {}: {outcome}", self.item.revision);
        }
        Ok(Done { item: self.item.clone(), outcome, warnings })
    }

    async fn handle_internal(&mut self, order: Order) {
        match order {
            Order::Close => self.stop().await,
            Order::PlanAgain if self.running.is_some() => {
                let outcome = self.republish_plugins().await.and(self.restart_if_changed().await);
                outcome.unwrap_or_else(|refusal| self.standing.show_outdated(&refusal));
            }
            Order::Enforce if self.running.is_some() => {
                if let Err(refusal) = self.restart_if_changed().await {
                    self.stop().await;
                    self.standing.fail(self.item.wanted, &refusal);
                }
            }
            Order::PlanAgain => {
                self.republish_plugins().await.ok();
                self.reconcile().await;
            }
            _ => self.reconcile().await,
        }
        self.topology.view().is_recovering = false;
    }

    /// The latest record. If the pool does not know the topology, makes a record from this server's copy.
    async fn record(&self) -> Outcome<TopologyRecord> {
        let pool = self.pool()?;
        pool.refresh().await?;
        let own = || -> Outcome<TopologyRecord> {
            let (wire::Revision { author, note, .. }, text) =
                self.host.store.text(self.item.id, self.item.revision)?;
            let revision = Revision { text, author, note };
            let new = TopologyRecord::new(Some(Wanted::Killed), self.item.revision, revision);
            Ok(TopologyRecord { creation_id: self.item.tuning.birth.unwrap_or(new.creation_id), ..new })
        };
        match pool.record(&self.topology.whole_name())?.filter(|record| record.wanted.is_some()) {
            Some(record) if !self.is_same_topology(&record) => {
                Err(Refusal::conflict("it has just been deleted"))
            }
            published => published.map_or_else(own, Ok),
        }
    }

    async fn live_record(&self) -> Outcome<TopologyRecord> {
        Some(self.record().await?).filter(TopologyRecord::has_state).ok_or_else(|| not_running(&self.item))
    }

    async fn publish(&mut self, old: &TopologyRecord, new: &TopologyRecord) -> Outcome {
        let (pool, name) = (self.pool()?, self.topology.whole_name());
        pool.publish(&name, new).await?;
        self.standing.forgive();
        self.reconcile().await;
        if let Err(refusal) = pool.remove_plugins(&name, old, new).await {
            tracing::warn!("Plugins that it no longer uses stay in Kafka: {refusal}");
        }
        Ok(())
    }

    /// Publishes `new` with this server's plugins, if it can run and is compatible with the existing state.
    async fn check_and_publish(
        &mut self,
        old: &TopologyRecord,
        new: TopologyRecord,
        confirmed: &Confirmed,
    ) -> Outcome<Vec<Problem>> {
        let (pool, mut new) = (self.pool()?, if old.has_state() { new } else { new.with_new_state_id() });
        let planned = self.plan(&new, Lookup::SourceDefaults(Some(self.plugin_folder()))).await?;
        let (graph, bundle) =
            (self.graph(&planned.plan, &new)?, PluginBundle::of(planned.plugin_files).await?);
        let warnings =
            graph.warnings(&pool.kafka).map(|it| Problem::of_whole(wire::Severity::Warning, it, None));
        let warnings = planned.warnings.into_iter().chain(warnings).collect();
        (new.tasks, new.plugins, new.origin) = (planned.overrides, bundle.list(), pool.id.clone());
        if new.has_state() {
            self.prepare(graph, &new).await?;
        }
        if old.has_state() {
            let present = self.topology.plan();
            let parts = parts_with_state(&present, &[], &parts_given_up(&present, &planned.plan));
            confirmed
                .check(&self.host, parts.into_iter().map(|it| Loss::of_part(&self.topology, it)).collect())?;
        }
        pool.upload_plugins(&self.topology.whole_name(), bundle).await?;
        self.publish(old, &new).await.map(|()| warnings)
    }

    async fn begin(&mut self) -> Outcome<Reply> {
        let begun = async {
            let old = self.record().await?;
            if old.has_state() {
                return Err(Refusal::conflict(format_args!(
                    "the pool has a topology `{}` already",
                    self.item.name
                )));
            }
            let (_, text) = self.host.store.text(self.item.id, self.item.revision)?;
            let revision = Revision { text, author: self.item.owner.clone(), note: "submitted".into() };
            let new = TopologyRecord::new(Some(self.item.wanted), self.item.revision, revision);
            self.check_and_publish(&old, new, &Confirmed::default()).await
        };
        match begun.await {
            Ok(warnings) => Ok((self.outcome(), warnings)),
            Err(refusal) => {
                self.remove_locally().await?;
                Err(refusal)
            }
        }
    }

    fn outcome(&self) -> String {
        match self.item.wanted {
            Wanted::Running => "the pool's servers take it up",
            Wanted::Paused => "it is paused",
            Wanted::Killed | Wanted::Finished => "stored, and not started",
        }
        .into()
    }

    async fn update(
        &mut self,
        revision: Revision,
        expected: Option<u32>,
        revives: bool,
        confirmed: &Confirmed,
    ) -> Outcome<Reply> {
        let old = self.record().await?;
        self.store_locally(&old, old.wanted.unwrap_or(Wanted::Killed))?;
        self.item.check_revision(expected)?;
        let mut new = old.clone();
        if revision.text != old.revision.text {
            (new.number, new.revision) = (old.number.saturating_add(1), revision);
        }
        if revives && !old.has_state() {
            new.wanted = Some(Wanted::Running);
        }
        let warnings = self.check_and_publish(&old, new, confirmed).await?;
        Ok((self.outcome(), warnings))
    }

    async fn rebalance(&mut self, how: wire::Rebalance) -> Outcome<Reply> {
        if how.servers > Some(MAX_SERVERS) {
            return Err(Refusal::invalid(format_args!("at most {MAX_SERVERS} servers can take part")));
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

    async fn pause(&mut self) -> Outcome<Reply> {
        let old = self.live_record().await?;
        self.publish(&old, &TopologyRecord { wanted: Some(Wanted::Paused), ..old.clone() })
            .await
            .map(|()| reply("paused"))
    }

    async fn resume(&mut self) -> Outcome<Reply> {
        let old = self.record().await?;
        let new = TopologyRecord { wanted: Some(Wanted::Running), ..old.clone() };
        match old.wanted {
            Some(Wanted::Running) => self.reconcile().await,
            Some(Wanted::Paused) => self.publish(&old, &new).await?,
            _ => _ = self.check_and_publish(&old, new, &Confirmed::default()).await?,
        }
        Ok(reply(self.outcome()))
    }

    async fn end(&mut self, wanted: Option<Wanted>, confirmed: &Confirmed) -> Outcome {
        let (pool, old) = (self.pool()?, self.record().await?);
        // Even a topology without stateful nodes has its offsets to lose.
        let state = old.has_state().then(|| Loss::of_all_state(&self.topology, &[]));
        let letters =
            if wanted.is_none() { dead_letters_given_up(&self.topology).await? } else { Vec::new() };
        confirmed.check(&self.host, state.into_iter().chain(letters).collect())?;
        let new = if wanted.is_some() { old.ended() } else { old.deleted() };
        self.publish(&old, &new).await?;
        pool.delete_topics(&self.topology.whole_name(), old.topic_prefix(&self.item.name)).await.map_err(
            |it| {
                it.help(format_args!(
                    "It has ended, but the topics `{}*` are left.",
                    old.topic_prefix(&self.item.name)
                ))
            },
        )
    }

    /// Publishes the plugins again if they come from this server, and have changed here.
    async fn republish_plugins(&mut self) -> Outcome {
        let pool = self.pool()?;
        let published = pool.record(&self.topology.whole_name())?;
        let Some(old) = published.filter(|record| record.origin == pool.id && record.has_state()) else {
            return Ok(());
        };
        let planned = self.plan(&old, Lookup::SourceDefaults(Some(self.plugin_folder()))).await?;
        planned.check_spoiled(&self.topology.plan())?;
        if PluginBundle::of(planned.plugin_files).await?.list() != old.plugins {
            let old = self.live_record().await?;
            self.check_and_publish(&old, old.clone(), &Confirmed::default()).await?;
            tracing::info!("Its plugins have changed, and the pool's servers take them up");
        }
        Ok(())
    }
}
