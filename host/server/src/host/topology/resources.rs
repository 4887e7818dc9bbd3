//! What a topology holds even while it is not running: the shared sources for its own sources, its subscriptions to
//! named sources, the sources that it publishes, and its claim on the files that it writes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use contextor_engine::{SharedSource, WhenFull};
use contextor_model::connector::{Recovery, Sink};
use contextor_model::plan::{Plan, SourcePlan};
use openssl::sha::sha256;
use parking_lot::MutexGuard;

use super::{Topology, discard};
use crate::connectors::{self, SOURCE};
use crate::error::{ApiError, Result, blocking};
use crate::host::planning::PlannedTopology;
use crate::host::shared_source::SourceSupervisor;
use crate::host::{FileWriters, Host, NamedItem};
use crate::util::hex;
use contextor_api::State;

/// A running source with less lag than this works off its backlog while it is being removed.
const HARMLESS_LAG: Duration = Duration::from_millis(500);

/// Returns the identity of a source's spool. When the key changes, the source gets a new spool, since its format might
/// not read the old messages.
pub fn key_of(source: &SourcePlan) -> String {
    let named = source.transport.as_str().filter(|_| source.connector == SOURCE).unwrap_or_default();
    format!("{} {} {named}", source.name, source.connector)
}

pub struct TopologyResources {
    host: Arc<Host>,
    topology: Arc<Topology>,
    folder: PathBuf,
    /// Keyed by [`key_of`].
    supervisors: BTreeMap<String, Arc<SourceSupervisor>>,
}

fn spooled_sources(plan: &Plan) -> impl Iterator<Item = &SourcePlan> {
    plan.sources()
        .map(|(_, source)| &**source)
        .filter(|source| source.source.info().recovery == Recovery::Spools)
}

fn keys_of(plan: &Plan) -> BTreeSet<String> {
    spooled_sources(plan).map(key_of).collect()
}

fn files_of(plan: &Plan) -> BTreeMap<PathBuf, Arc<dyn Sink>> {
    plan.sinks().filter_map(|(_, it)| Some((it.sink.info().file.clone()?, it.sink.clone()))).collect()
}

impl Topology {
    /// Returns the bytes that each source selected by `goes` would leave unread if it were removed now.
    pub(in crate::host) fn backlogs(&self, goes: impl Fn(&SourcePlan) -> bool) -> Vec<(String, u64)> {
        let view = self.view();
        let backlog = |(index, source): (usize, &Arc<SourcePlan>)| {
            let subscription = view.subscriptions.get(&key_of(source))?;
            let bytes = subscription.source.backlog_of(&subscription.reader)?;
            let keeps_up = view.state == State::Running
                && view.meters.get(index).is_some_and(|it| it.lag() < HARMLESS_LAG);
            (bytes > 0 && !keeps_up).then(|| (source.name.clone(), bytes))
        };
        view.plan.sources().filter(|(_, source)| goes(source)).filter_map(backlog).collect()
    }
}

impl TopologyResources {
    pub fn new(host: &Arc<Host>, topology: &Arc<Topology>, folder: PathBuf) -> Self {
        TopologyResources {
            host: host.clone(),
            topology: topology.clone(),
            folder,
            supervisors: BTreeMap::new(),
        }
    }

    /// Refuses a plan that would drop messages which were collected and not yet read, unless `resets` allow that.
    pub fn check_backlogs(&self, new: &Plan, resets: &[String]) -> Result {
        let kept = keys_of(new);
        let goes = |source: &SourcePlan| !kept.contains(&key_of(source)) && !resets.contains(&source.name);
        let Some((name, _)) = self.topology.backlogs(goes).into_iter().next() else { return Ok(()) };
        let error =
            format!("source `{name}` is gone or is another now, but has messages that are not read yet");
        let help = format!("Let the topology catch up first, or give them up with `--reset {name}`.");
        Err(ApiError::invalid(error).help(help).with_resets(vec![name]))
    }

    /// Acquires what the plan needs. Releases nothing, and changes nothing that other topologies use.
    pub async fn prepare(&mut self, planned: &PlannedTopology) -> Result {
        self.claim_files(&planned.plan)?;
        connectors::publications(&planned.plan)
            .try_for_each(|new| self.host.check_publication(&self.topology, &new).map(drop))?;
        for source in spooled_sources(&planned.plan) {
            let (shared, reader) =
                (self.shared_source_for(planned, source).await?, self.topology.reader_for(&source.name));
            let subscription = blocking(move || Ok(shared.subscribe(&reader)?)).await?;
            self.topology.view().subscriptions.insert(key_of(source), subscription);
        }
        self.topology.view().files.extend(planned.files.iter().cloned());
        self.topology.view().databases.extend(&planned.databases);
        self.topology.view().uses.extend(planned.named.values().map(|named| named.id));
        Ok(())
    }

    /// Marks exactly these sources to discard their backlogs when a run starts.
    pub fn skip_at_start(&self, plan: &Plan, sources: &[String]) {
        let keys: Vec<String> =
            spooled_sources(plan).filter(|source| sources.contains(&source.name)).map(key_of).collect();
        for (key, subscription) in &mut self.topology.view().subscriptions {
            subscription.skips_backlog = keys.contains(key);
        }
    }

    /// Discards these sources' backlogs at once, for a topology that does not start now.
    pub async fn skip_now(&self, plan: &Plan, sources: &[String]) -> Result {
        let skipping = spooled_sources(plan).filter(|source| sources.contains(&source.name));
        let all: Vec<_> = skipping
            .filter_map(|source| self.topology.view().subscriptions.get(&key_of(source)).cloned())
            .collect();
        blocking(move || Ok(all.iter().try_for_each(|it| it.source.skip_backlog(&it.reader))?)).await
    }

    /// Stops collecting for the sources that `plan` lacks, so that their last messages are read before they are
    /// removed.
    pub async fn stop_all_but(&self, plan: &Plan) {
        let kept = keys_of(plan);
        for (_, supervisor) in self.supervisors.iter().filter(|(key, _)| !kept.contains(*key)) {
            supervisor.stop("it is stopped").await;
        }
    }

    pub async fn collect_for(&self, plan: &Plan) {
        for source in spooled_sources(plan) {
            if let Some(supervisor) = self.supervisors.get(&key_of(source)) {
                supervisor.collect(&source.source, &source.transport).await;
            }
        }
    }

    /// Releases all that the plan does not need, starts its sources collecting, and defines the sources that it
    /// publishes. Without a plan, releases everything.
    pub async fn commit(&mut self, planned: Option<&PlannedTopology>) -> Result {
        let nothing = (Plan::default(), BTreeMap::new());
        let (plan, named) =
            planned.map_or((&nothing.0, &nothing.1), |planned| (&*planned.plan, &planned.named));
        let (kept, files) = (keys_of(plan), files_of(plan));
        self.host
            .written
            .lock()
            .retain(|file, (writer, _)| *writer != self.topology.id || files.contains_key(file));
        self.topology.view().subscriptions.retain(|key, _| kept.contains(key));

        for (_, supervisor) in
            self.supervisors.extract_if(.., |key, _| !kept.contains(key)).collect::<Vec<_>>()
        {
            supervisor.close().await;
        }
        self.collect_for(plan).await;
        let mut uses: Vec<i64> = named.values().map(|named| named.id).collect();
        for new in connectors::publications(plan).collect::<Vec<_>>() {
            uses.push(self.host.publish(&self.topology, &new).await?.id);
        }
        self.topology.view().uses = uses;
        self.topology.view().files = planned.map(|planned| planned.files.clone()).unwrap_or_default();
        self.topology.view().databases = planned.map(|planned| planned.databases.clone()).unwrap_or_default();

        let readers: Vec<_> =
            named.iter().map(|(part, named)| (named.id, self.topology.reader_for(part))).collect();
        self.unsubscribe(move |named, reader| !readers.contains(&(named.id, reader.into()))).await?;
        let folders = self.folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        for folder in folders
            .filter(|folder| kept.iter().all(|key| self.folder_for(key) != *folder))
            .collect::<Vec<_>>()
        {
            discard(&self.topology.owner, folder).await?;
        }
        Ok(())
    }

    /// Stops the topology's own sources whose endpoints are no longer allowed, and unsubscribes from the named sources
    /// that are no longer shared with its owner.
    pub async fn withdraw(&mut self) -> Result {
        for supervisor in self.supervisors.values() {
            if let Err(problem) = supervisor.check(&self.host.allowed) {
                supervisor.stop(&problem.message).await;
            }
        }
        let is_barred = |named: &Arc<NamedItem>| {
            let reference = format!("{}/{}", named.owner.name, named.name);
            self.topology.uses(named)
                && self.host.find_named(&self.topology.owner, named.kind, &reference).is_err()
        };
        let barred: Vec<_> = self.host.all_named().into_iter().filter(is_barred).collect();
        let shared_sources: Vec<_> = barred.iter().filter_map(|named| named.shared_source()).collect();
        self.topology.view().uses.retain(|id| barred.iter().all(|named| named.id != *id));
        let is_barred = |shared| shared_sources.iter().any(|other| Arc::ptr_eq(other, &shared));
        self.topology.view().subscriptions.retain(|_, it| !is_barred(it.source.clone()));
        self.unsubscribe(move |named, _| barred.iter().any(|other| other.id == named.id)).await
    }

    pub async fn close(&self) {
        for supervisor in self.supervisors.values() {
            supervisor.close().await;
        }
    }

    async fn unsubscribe(&self, is_unused: impl Fn(&NamedItem, &str) -> bool + Send + 'static) -> Result {
        let (all, topology) = (self.host.all_named(), self.topology.clone());
        blocking(move || {
            for (named, shared) in all.iter().filter_map(|named| Some((named, named.shared_source()?))) {
                for reader in topology.readers_in(&shared).iter().filter(|reader| is_unused(named, reader)) {
                    shared.unsubscribe(reader)?;
                }
            }
            Ok(())
        })
        .await
    }

    fn folder_for(&self, key: &str) -> PathBuf {
        self.folder.join(hex(&sha256(key.as_bytes())[..8]))
    }

    async fn shared_source_for(
        &mut self,
        planned: &PlannedTopology,
        source: &SourcePlan,
    ) -> Result<Arc<SharedSource>> {
        if let Some(named) = planned.named.get(&source.name) {
            named.defined()?;
            return named
                .shared_source()
                .ok_or_else(|| ApiError::conflict(format_args!("source `{}` has no spool", named.name)));
        }
        let key = key_of(source);
        if let Some(supervisor) = self.supervisors.get(&key) {
            if !supervisor.shared.has_ended() {
                return Ok(supervisor.shared.clone());
            }
            supervisor.close().await;
        }
        let (owner, folder) = (&self.topology.owner, self.folder_for(&key));
        let supervisor =
            SourceSupervisor::open(&self.host, owner, &source.name, folder, WhenFull::HoldsBack).await?;
        self.supervisors.insert(key, supervisor.clone());
        Ok(supervisor.shared.clone())
    }

    pub fn check_files_are_free(&self, plan: &Plan) -> Result {
        let files = files_of(plan);
        for other in self.host.topologies().iter().filter(|it| it.id != self.topology.id) {
            let written = other.databases().written;
            if let Some(file) = written.iter().find(|file| files.values().any(|sink| sink.may_write(file))) {
                return Err(self.written_by(other, file));
            }
        }
        self.lock_writers(&files).map(drop)
    }

    fn written_by(&self, other: &Topology, file: &Path) -> ApiError {
        let whose = if other.owner.id == self.topology.owner.id {
            format!("`{}`", other.name)
        } else {
            format!("one of {}'s", other.owner.name)
        };
        ApiError::conflict(format_args!("another topology, {whose}, writes {}", file.display())).help(
            "A file has one writer. To join streams, `publish` them, and write the file from that source.",
        )
    }

    fn claim_files(&self, plan: &Plan) -> Result {
        let files = files_of(plan);
        self.lock_writers(&files)?
            .extend(files.into_iter().map(|(file, sink)| (file, (self.topology.id, sink))));
        Ok(())
    }

    /// Locks the table of file writers. Fails if another topology writes one of `files`, or a file that matches one of
    /// their patterns.
    fn lock_writers(&self, files: &BTreeMap<PathBuf, Arc<dyn Sink>>) -> Result<MutexGuard<'_, FileWriters>> {
        let written = self.host.written.lock();
        let overlap =
            written.iter().filter(|(_, (id, _))| *id != self.topology.id).find(|(taken, (_, other))| {
                files.iter().any(|(file, sink)| other.may_write(file) || sink.may_write(taken))
            });
        if let Some((file, other)) = overlap.map(|(file, (id, _))| (file.clone(), *id)) {
            drop(written);
            return Err(self.written_by(&*self.host.topology(other)?, &file));
        }
        Ok(written)
    }
}
