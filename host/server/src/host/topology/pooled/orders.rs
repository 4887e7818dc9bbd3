//! An order for a shared topology is checked here and posted. This server then follows it as the others do.

use contextor_model::wording::counted;

use super::Delegate;
use crate::host::loss::{Confirmed, Loss, dead_letters_given_up, parts_given_up, parts_with_state};
use crate::host::plugins::Lookup;
use crate::host::pool::{Entry, Parcel};
use crate::host::topology::orders::{add_overrides, not_running};
use crate::host::topology::{Done, Order};
use crate::refusal::{Outcome, Refusal};
use crate::store::{Revision, Wanted};
use crate::wire::{self, Problem};

const MOST_SERVERS: u16 = 1024;

/// What an order came to, and any warnings.
type Said = (String, Vec<Problem>);

fn said(outcome: impl Into<String>) -> Said {
    (outcome.into(), Vec::new())
}

fn refuse_resets(resets: &[String]) -> Outcome {
    if resets.is_empty() {
        return Ok(());
    }
    Err(Refusal::invalid("a pool cannot reset a part of a topology")
        .help("`contextor kill` discards all its state."))
}

impl Delegate {
    pub(super) async fn obey(&mut self, order: Order, confirmed: &Confirmed) -> Outcome<Done> {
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
                .map(|()| said("killed, and its state is discarded"))?,
            Order::Delete if self.host.pool.is_none() => {
                confirmed.check(&self.host, dead_letters_given_up(&self.topology).await?)?;
                self.forget().await.map(|()| said("deleted here"))?
            }
            Order::Delete => self.end(None, confirmed).await.map(|()| said("deleted"))?,
            unasked => {
                self.see_to(unasked).await;
                said("")
            }
        };
        if !outcome.is_empty() {
            tracing::info!("Revision {}: {outcome}", self.item.revision);
        }
        Ok(Done { item: self.item.clone(), outcome, warnings })
    }

    async fn see_to(&mut self, order: Order) {
        match order {
            Order::Close => self.halt().await,
            Order::PlanAgain if self.running.is_some() => {
                let outcome = self.pass_on_plugins().await.and(self.restart_if_changed().await);
                outcome.unwrap_or_else(|refusal| self.standing.show_outdated(&refusal));
            }
            Order::Enforce if self.running.is_some() => {
                if let Err(refusal) = self.restart_if_changed().await {
                    self.halt().await;
                    self.standing.fail(self.item.wanted, &refusal);
                }
            }
            Order::PlanAgain => {
                self.pass_on_plugins().await.ok();
                self.follow().await;
            }
            _ => self.follow().await,
        }
        self.topology.view().is_recovering = false;
    }

    /// The newest. For a topology that the pool does not know, one that is made of this server's copy.
    async fn entry(&self) -> Outcome<Entry> {
        let pool = self.pool()?;
        pool.refresh().await?;
        let own = || -> Outcome<Entry> {
            let (wire::Revision { author, note, .. }, text) =
                self.host.store.text(self.item.id, self.item.revision)?;
            let new = Entry::new(Some(Wanted::Killed), self.item.revision, Revision { text, author, note });
            Ok(Entry { birth: self.item.tuning.birth.unwrap_or(new.birth), ..new })
        };
        match pool.entry(&self.topology.whole_name())?.filter(|entry| entry.wanted.is_some()) {
            Some(entry) if !self.is_copy_of(&entry) => Err(Refusal::conflict("it has just been deleted")),
            posted => posted.map_or_else(own, Ok),
        }
    }

    async fn live_entry(&self) -> Outcome<Entry> {
        Some(self.entry().await?).filter(Entry::has_state).ok_or_else(|| not_running(&self.item))
    }

    async fn post(&mut self, old: &Entry, new: &Entry) -> Outcome {
        let (pool, name) = (self.pool()?, self.topology.whole_name());
        pool.post(&name, new).await?;
        self.standing.forgive();
        self.follow().await;
        if let Err(refusal) = pool.remove_plugins(&name, old, new).await {
            tracing::warn!("Plugins that it no longer uses stay in Kafka: {refusal}");
        }
        Ok(())
    }

    /// Posts `new` with this server's plugins, if it can run and fits the state that there is.
    async fn propose(&mut self, old: &Entry, new: Entry, confirmed: &Confirmed) -> Outcome<Vec<Problem>> {
        let (pool, mut new) = (self.pool()?, if old.has_state() { new } else { new.afresh() });
        let planned = self.plan(&new, Lookup::SourceDefaults(Some(self.plugin_folder()))).await?;
        let (layout, parcel) = (self.layout(&planned.plan, &new)?, Parcel::of(planned.plugin_files).await?);
        let warnings =
            layout.warnings(&pool.fabric).map(|it| Problem::of_whole(wire::Severity::Warning, it, None));
        let warnings = planned.warnings.into_iter().chain(warnings).collect();
        (new.tasks, new.plugins, new.origin) = (planned.overrides, parcel.list(), pool.id.clone());
        if new.has_state() {
            self.prepare(layout, &new).await?;
        }
        if old.has_state() {
            let present = self.topology.plan();
            let parts = parts_with_state(&present, &[], &parts_given_up(&present, &planned.plan));
            confirmed
                .check(&self.host, parts.into_iter().map(|it| Loss::of_part(&self.topology, it)).collect())?;
        }
        pool.send_plugins(&self.topology.whole_name(), parcel).await?;
        self.post(old, &new).await.map(|()| warnings)
    }

    async fn begin(&mut self) -> Outcome<Said> {
        let begun = async {
            let old = self.entry().await?;
            if old.has_state() {
                return Err(Refusal::conflict(format_args!(
                    "the pool has a topology `{}` already",
                    self.item.name
                )));
            }
            let (_, text) = self.host.store.text(self.item.id, self.item.revision)?;
            let revision = Revision { text, author: self.item.owner.clone(), note: "submitted".into() };
            self.propose(
                &old,
                Entry::new(Some(self.item.wanted), self.item.revision, revision),
                &Confirmed::default(),
            )
            .await
        };
        match begun.await {
            Ok(warnings) => Ok((self.outcome(), warnings)),
            Err(refusal) => {
                self.forget().await?;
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
    ) -> Outcome<Said> {
        let old = self.entry().await?;
        self.copy(&old, old.wanted.unwrap_or(Wanted::Killed))?;
        self.item.check_revision(expected)?;
        let mut new = old.clone();
        if revision.text != old.revision.text {
            (new.number, new.revision) = (old.number.saturating_add(1), revision);
        }
        if revives && !old.has_state() {
            new.wanted = Some(Wanted::Running);
        }
        let warnings = self.propose(&old, new, confirmed).await?;
        Ok((self.outcome(), warnings))
    }

    async fn rebalance(&mut self, how: wire::Rebalance) -> Outcome<Said> {
        if how.servers > Some(MOST_SERVERS) {
            return Err(Refusal::invalid(format_args!("at most {MOST_SERVERS} servers can take part")));
        }
        let old = self.live_entry().await?;
        let mut new = old.clone();
        new.servers = how.servers.or(old.servers).filter(|servers| *servers > 0);
        if !how.parallelism.is_empty() {
            add_overrides(&mut new.tasks, how.parallelism)?;
            new.tasks = self.plan_as_posted(&new).await?.overrides;
        }
        self.post(&old, &new).await?;
        let most = |servers: u16| format!("it runs on at most {}", counted(servers.into(), "server"));
        Ok(said(new.servers.map_or("it runs on all servers".into(), most)))
    }

    async fn pause(&mut self) -> Outcome<Said> {
        let old = self.live_entry().await?;
        self.post(&old, &Entry { wanted: Some(Wanted::Paused), ..old.clone() }).await.map(|()| said("paused"))
    }

    async fn resume(&mut self) -> Outcome<Said> {
        let old = self.entry().await?;
        let new = Entry { wanted: Some(Wanted::Running), ..old.clone() };
        match old.wanted {
            Some(Wanted::Running) => self.follow().await,
            Some(Wanted::Paused) => self.post(&old, &new).await?,
            _ => _ = self.propose(&old, new, &Confirmed::default()).await?,
        }
        Ok(said(self.outcome()))
    }

    async fn end(&mut self, wanted: Option<Wanted>, confirmed: &Confirmed) -> Outcome {
        let (pool, old) = (self.pool()?, self.entry().await?);
        // At the least, its topics hold its offsets.
        let state = old.has_state().then(|| Loss::of_all_state(&self.topology, &[]));
        let letters =
            if wanted.is_none() { dead_letters_given_up(&self.topology).await? } else { Vec::new() };
        confirmed.check(&self.host, state.into_iter().chain(letters).collect())?;
        let new = if wanted.is_some() { old.ended() } else { old.deleted() };
        self.post(&old, &new).await?;
        pool.clear_away(&self.topology.whole_name(), old.topic_prefix(&self.item.name)).await.map_err(|it| {
            it.help(format_args!(
                "It has ended, but the topics `{}*` are left.",
                old.topic_prefix(&self.item.name)
            ))
        })
    }

    /// If its plugins come from this server, and have changed here.
    async fn pass_on_plugins(&mut self) -> Outcome {
        let pool = self.pool()?;
        let posted = pool.entry(&self.topology.whole_name())?;
        let Some(old) = posted.filter(|entry| entry.origin == pool.id && entry.has_state()) else {
            return Ok(());
        };
        let planned = self.plan(&old, Lookup::SourceDefaults(Some(self.plugin_folder()))).await?;
        planned.check_spoiled(&self.topology.plan())?;
        if Parcel::of(planned.plugin_files).await?.list() != old.plugins {
            let old = self.live_entry().await?;
            self.propose(&old, old.clone(), &Confirmed::default()).await?;
            tracing::info!("Its plugins have changed, and the pool's servers take them up");
        }
        Ok(())
    }
}
