//! What a topology holds while it is not running too: hubs for its own sources, its places in named ones, the
//! sources that it publishes, and the files that it writes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use contextor_engine::{Hub, Subscription};
use contextor_model::connector::Recovery;
use contextor_model::plan::{Plan, SourcePlan};
use openssl::sha::sha256;

use super::{Topology, discard};
use crate::ends::{self, SOURCE};
use crate::host::planning::Planned;
use crate::host::station::Station;
use crate::host::{Host, Named};
use crate::locked;
use crate::refusal::{Outcome, Refusal, blocking};
use crate::store::{Kind, Revision, Text, Wanted};

/// A source with another is another source, whose messages the old one's format might not read.
pub fn key_of(source: &SourcePlan) -> String {
    let named = source.transport.as_str().filter(|_| source.connector == SOURCE).unwrap_or_default();
    format!("{} {} {named}", source.name, source.connector)
}

pub struct Supply {
    host: Arc<Host>,
    topology: Arc<Topology>,
    folder: PathBuf,
    /// By [`key_of`] their sources.
    stations: BTreeMap<String, Arc<Station>>,
}

fn collecting(plan: &Plan) -> impl Iterator<Item = &Arc<SourcePlan>> {
    plan.sources().map(|(_, source)| source).filter(|source| source.source.recovery() == Recovery::Spools)
}

fn files_of(plan: &Plan) -> Vec<PathBuf> {
    plan.sinks().filter_map(|(_, sink)| sink.sink.writes()).collect()
}

impl Supply {
    pub fn new(host: &Arc<Host>, topology: &Arc<Topology>, folder: PathBuf) -> Self {
        Supply { host: host.clone(), topology: topology.clone(), folder, stations: BTreeMap::new() }
    }

    /// All its readers' names begin so.
    fn prefix(&self) -> String {
        format!("{}/", self.topology.id)
    }

    /// Adds what this plan needs, and gives up nothing. `resets` begin at their spools' ends.
    pub async fn prepare(&mut self, planned: &Planned, resets: &[String]) -> Outcome {
        self.claim_files(&planned.plan)?;
        for source in collecting(&planned.plan) {
            let (hub, reader) = (self.hub_for(planned, source).await?, self.prefix() + &source.name);
            let is_reset = resets.contains(&source.name);
            let subscription = blocking(move || {
                is_reset.then(|| hub.unsubscribe(&reader)).transpose()?;
                Ok(hub.subscribe(&reader)?)
            });
            let subscription = subscription.await?;
            self.topology.view().subscriptions.insert(key_of(source), subscription);
        }
        let mut uses: Vec<i64> = planned.named.values().map(|named| named.id).collect();
        for (name, yaml) in ends::publications(&planned.plan) {
            uses.push(self.publish(name, yaml).await?.id);
        }
        self.topology.view().uses.extend(uses);
        Ok(())
    }

    /// So that the last of their messages are read before they go.
    pub async fn stop_all_but(&self, plan: &Plan) {
        let kept: BTreeSet<String> = collecting(plan).map(|source| key_of(source)).collect();
        for (_, station) in self.stations.iter().filter(|(key, _)| !kept.contains(*key)) {
            station.stop("it is stopped").await;
        }
    }

    /// Gives up all that this plan does not need, and has its own sources collect. With none, it keeps nothing.
    pub async fn commit(&mut self, planned: Option<&Planned>) -> Outcome {
        let nothing = Plan::default();
        let plan = planned.map_or(&nothing, |planned| &planned.plan);
        let (kept, files): (BTreeSet<String>, _) =
            (collecting(plan).map(|it| key_of(it)).collect(), files_of(plan));
        locked(&self.host.written).retain(|file, writer| *writer != self.topology.id || files.contains(file));

        let published = ends::publications(plan).filter_map(|(name, _)| self.find_source(name).ok());
        let named = planned.into_iter().flat_map(|planned| planned.named.values().cloned());
        let uses = named.chain(published).map(|named| named.id).collect();
        let subscriptions: Vec<Subscription> = {
            let mut view = self.topology.view();
            view.uses = uses;
            view.subscriptions.retain(|key, _| kept.contains(key));
            view.subscriptions.values().cloned().collect()
        };
        self.unsubscribe(move |hub, reader| {
            !subscriptions.iter().any(|it| Arc::ptr_eq(&it.hub, hub) && it.reader == reader)
        })
        .await?;

        for (_, station) in self.stations.extract_if(.., |key, _| !kept.contains(key)).collect::<Vec<_>>() {
            station.close().await;
        }
        let is_spent = |folder: &PathBuf| self.stations.values().all(|station| station.folder != *folder);
        for folder in self
            .folder
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|it| it.path())
            .filter(is_spent)
            .collect::<Vec<_>>()
        {
            discard(&self.topology.owner, folder).await?;
        }
        for source in collecting(plan) {
            if let Some(station) = self.stations.get(&key_of(source)) {
                station.collect(&source.source, &source.transport).await;
            }
        }
        Ok(())
    }

    /// Its own sources stop, and it leaves the named ones that its owner may no longer use.
    pub async fn withdraw(&mut self, reason: &str) -> Outcome {
        for station in self.stations.values().filter(|station| !station.is_allowed_by(&self.host.allowed)) {
            station.stop(reason).await;
        }
        let is_barred = |named: &Arc<Named>| {
            self.host
                .find_named(&self.topology.owner, named.kind, &format!("{}/{}", named.owner.name, named.name))
                .is_err()
        };
        let barred: Vec<_> = self.host.all_named().into_iter().filter(is_barred).collect();
        self.topology.view().uses.retain(|id| barred.iter().all(|named| named.id != *id));
        let is_barred = move |hub: &Arc<Hub>| {
            barred.iter().filter_map(|it| it.hub()).any(|other| Arc::ptr_eq(hub, other))
        };
        self.topology.view().subscriptions.retain(|_, subscription| !is_barred(&subscription.hub));
        self.unsubscribe(move |hub, _| is_barred(hub)).await
    }

    pub async fn close(&self) {
        for station in self.stations.values() {
            station.close().await;
        }
    }

    /// From named sources.
    async fn unsubscribe(&self, is_spent: impl Fn(&Arc<Hub>, &str) -> bool + Send + 'static) -> Outcome {
        let (all, prefix) = (self.host.all_named(), self.prefix());
        blocking(move || {
            for hub in all.iter().filter_map(|named| named.hub()) {
                let own = hub.readers().into_iter().filter(|reader| reader.starts_with(&prefix));
                own.filter(|reader| is_spent(hub, reader)).try_for_each(|reader| hub.unsubscribe(&reader))?;
            }
            Ok(())
        })
        .await
    }

    async fn hub_for(&mut self, planned: &Planned, source: &SourcePlan) -> Outcome<Arc<Hub>> {
        if let Some(named) = planned.named.get(&source.name) {
            named.defined()?;
            return named
                .hub()
                .cloned()
                .ok_or_else(|| Refusal::conflict(format_args!("source `{}` has no spool", named.name)));
        }
        let key = key_of(source);
        if let Some(station) = self.stations.get(&key) {
            if !station.hub.has_ended() {
                return Ok(station.hub.clone());
            }
            station.close().await;
        }
        let name: String = sha256(key.as_bytes())[..8].iter().map(|byte| format!("{byte:02x}")).collect();
        let station =
            Station::open(&self.host, &self.topology.owner, &source.name, self.folder.join(name)).await?;
        self.stations.insert(key, station.clone());
        Ok(station.hub.clone())
    }

    fn claim_files(&self, plan: &Plan) -> Outcome {
        let (files, mut written) = (files_of(plan), locked(&self.host.written));
        if let Some((file, other)) =
            files.iter().find_map(|it| Some((it, *written.get(it).filter(|id| **id != self.topology.id)?)))
        {
            drop(written);
            let other = self.host.topology(other)?;
            let whose = if other.owner.id == self.topology.owner.id {
                format!("`{}`", other.name)
            } else {
                format!("one of {}'s", other.owner.name)
            };
            return Err(Refusal::conflict(format_args!("another topology, {whose}, writes {}", file.display()))
                .help("A file has one writer. To join streams, `publish` them, and write the file from that source."));
        }
        written.extend(files.into_iter().map(|file| (file, self.topology.id)));
        Ok(())
    }

    fn find_source(&self, name: &str) -> Outcome<Arc<Named>> {
        self.host.find_named(&self.topology.owner, Kind::Source, name)
    }

    /// Makes the source that a sink publishes to, or gives it the sink's fields.
    async fn publish(
        &self,
        name: &str,
        (fields, yaml): (&[contextor_model::Field], String),
    ) -> Outcome<Arc<Named>> {
        let Topology { id, owner, name: publisher, .. } = &*self.topology;
        let text = Text { yaml, ..Text::default() };
        let revision =
            Revision { text, author: owner.name.clone(), note: format!("published by `{publisher}`") };
        let Ok(named) = self.find_source(name) else {
            return self
                .host
                .add_named(Kind::Source, &self.host.user(&owner.name)?, name, &revision, Wanted::Running)
                .await;
        };
        let defined = named.defined()?;
        if !defined.is_published() {
            return Err(Refusal::conflict(format_args!("source `{name}` has a connector of its own"))
                .help("Publish under another name."));
        }
        if defined.fields.iter().any(|field| !fields.contains(field)) || fields.len() > defined.fields.len() {
            let publishes = |it: &Topology| {
                it.owner.id == owner.id && ends::publications(&it.plan()).any(|(other, _)| other == name)
            };
            if let Some(other) =
                self.host.topologies().iter().find(|it| it.id != *id && it.uses(named.id) && publishes(it))
            {
                let error = format!("topology `{}` publishes other fields to `{name}`", other.name);
                return Err(Refusal::conflict(error)
                    .help("Give both the same fields, or publish under another name."));
            }
            named.update(&self.host, &revision, None).await?;
        }
        Ok(named)
    }
}
