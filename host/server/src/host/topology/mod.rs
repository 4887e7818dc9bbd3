//! One stored topology. Its supervisor is an async task that executes commands one at a time. All other code reads the
//! topology's status from [`Topology`].

mod commands;
mod losses;
mod pooled;
mod resources;
mod state_tracker;
mod status;
mod supervisor;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use contextor_cluster::ClusterHost;
use contextor_engine::{DeadLetters, Meter, RunContext, SharedSource, Subscription, Taps};
use contextor_model::connector::Address;
use contextor_model::plan::{Part, Plan, SourcePlan};
use contextor_model::time::wall_clock;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{mpsc, oneshot};
use tracing::Instrument;

pub use self::commands::{Command, CommandResult};
use self::pooled::PooledSupervisor;
use self::supervisor::Supervisor;

use super::databases::Databases;
use super::planning::has_plugin;
use super::{ConfirmedLosses, Host, NamedItem, Owner};
use crate::connectors::CallRegistry;
use crate::error::{ApiError, Result, blocking};
use crate::logging::ItemLog;
use crate::store::Item;
use contextor_api::{Incident, State};

/// A command, the losses that it may cause, and where to send its result.
type CommandRequest = (Command, ConfirmedLosses, Option<oneshot::Sender<Result<CommandResult>>>);

pub struct Topology {
    pub id: i64,
    pub owner: Arc<Owner>,
    pub name: String,
    pub is_pooled: bool,
    pub log: Arc<ItemLog>,
    pub taps: Taps,
    pub dead_letters: Arc<DeadLetters>,
    pub calls: Arc<CallRegistry>,
    commands: mpsc::UnboundedSender<CommandRequest>,
    view: Mutex<TopologyView>,
}

/// What the supervisor publishes for other code to read.
#[derive(Default)]
struct TopologyView {
    state: State,
    since: i64,
    failures: u32,
    last_failure: Option<Incident>,
    next_try: Option<i64>,
    is_recovering: bool,
    /// Why the topology could not follow a change to something that it uses.
    outdated: Option<String>,
    plan: Arc<Plan>,
    /// Empty until `plan` has run.
    meters: Vec<Arc<Meter>>,
    /// Present while this server runs a share of a pooled topology. The member then has the meters.
    cluster_host: Option<ClusterHost>,
    /// The ids of the named sources and destinations that the topology uses.
    uses: Vec<i64>,
    /// As [`super::planning::PlannedTopology::files`].
    files: BTreeSet<PathBuf>,
    databases: Databases,
    /// Keyed by [`resources::key_of`].
    subscriptions: BTreeMap<String, Subscription>,
}

impl TopologyView {
    fn meters(&self) -> Vec<Arc<Meter>> {
        self.cluster_host.as_ref().map_or_else(|| self.meters.clone(), ClusterHost::meters)
    }
}

impl Topology {
    pub(super) fn supervise(host: &Arc<Host>, owner: Arc<Owner>, item: Item) -> Arc<Self> {
        let ((commands, waiting), (log, span)) = (mpsc::unbounded_channel(), ItemLog::of(&item));
        let view = TopologyView { since: wall_clock(), ..TopologyView::default() };
        let (id, name, (taps, calls)) = (item.id, item.name.clone(), Default::default());
        let (is_pooled, view, io) = (item.tuning.is_pooled, Mutex::new(view), &host.pools.io);
        let letters = DeadLetters::in_folder(owner.dead_letter_folder_of(&item))
            .shown_by(format!("contextor dead-letters --server {}/{name}", owner.name));
        let dead_letters = Arc::new(if is_pooled { letters.never_resent() } else { letters });
        let topology =
            Arc::new(Topology { id, owner, name, is_pooled, log, taps, dead_letters, calls, commands, view });
        if is_pooled {
            io.spawn(
                PooledSupervisor::new(host.clone(), topology.clone(), item).run(waiting).instrument(span),
            );
        } else {
            io.spawn(Supervisor::new(host.clone(), topology.clone(), item).run(waiting).instrument(span));
        }
        topology
    }

    fn view(&self) -> MutexGuard<'_, TopologyView> {
        self.view.lock()
    }

    /// Sends a command and awaits its result. The command is executed even if the caller stops waiting.
    pub async fn request(&self, command: Command, confirmed: ConfirmedLosses) -> Result<CommandResult> {
        let (reply, response) = oneshot::channel();
        self.commands.send((command, confirmed, Some(reply))).ok();
        response
            .await
            .map_err(|_| ApiError::conflict("it has just been deleted, or the server is stopping"))?
    }

    pub(super) fn notify(&self, command: Command) {
        self.view().is_recovering |= matches!(command, Command::Recover);
        self.commands.send((command, ConfirmedLosses::default(), None)).ok();
    }

    pub fn state(&self) -> State {
        self.view().state
    }

    /// Returns the last plan that could be made.
    pub fn plan(&self) -> Arc<Plan> {
        self.view().plan.clone()
    }

    pub fn meters(&self) -> Vec<Arc<Meter>> {
        self.view().meters()
    }

    pub(super) fn cluster_host(&self) -> Option<ClusterHost> {
        self.view().cluster_host.clone()
    }

    /// Returns `OWNER/NAME`.
    pub(super) fn qualified_name(&self) -> String {
        format!("{}/{}", self.owner.name, self.name)
    }

    /// Sends a command's result to its caller, if there is one. Returns false if the topology has been deleted.
    fn send_result(
        &self,
        host: &Host,
        outcome: Result<CommandResult>,
        reply: Option<oneshot::Sender<Result<CommandResult>>>,
    ) -> bool {
        if let Some(reply) = reply {
            reply.send(outcome.map_err(|error| error.redact(&self.log.secrets()))).ok();
        }
        host.topology(self.id).is_ok()
    }

    /// Whether the topology uses `named`. An offset in its spool counts, even while the topology has no plan.
    pub fn uses(&self, named: &NamedItem) -> bool {
        self.view().uses.contains(&named.id)
            || named.shared_source().is_some_and(|shared| !self.readers_in(&shared).is_empty())
    }

    pub(super) fn uses_file(&self, file: &Path) -> bool {
        self.has_source_for(file)
            || self.plan().sinks().any(|(_, sink)| sink.sink.may_write(file))
            || self.view().files.contains(file)
            || self.view().databases.contains(file)
    }

    /// Whether appending rows to the file would harm the topology, which uses it otherwise than as a source's input.
    pub(super) fn needs_unchanged(&self, file: &Path) -> bool {
        let is_of_node = |part: &Part| matches!(part, Part::Node(node) if node.setup.files.iter().any(|it| it.path == file));
        self.plan().parts.iter().any(is_of_node)
            || self.view().databases.contains(file)
            || self.uses_file(file) && !self.has_source_for(file)
    }

    fn has_source_for(&self, file: &Path) -> bool {
        self.plan().sources().any(|(_, source)| {
            source.source.reads(file) || source.history.iter().any(|history| history.source.reads(file))
        })
    }

    pub(super) fn databases(&self) -> Databases {
        self.view().databases.clone()
    }

    /// Returns every address that the topology may connect to or listen on.
    pub(super) fn addresses(&self) -> Vec<Address> {
        let plan = self.plan();
        let sources = plan.sources().flat_map(|(_, source)| source.addresses());
        sources.chain(plan.sinks().flat_map(|(_, sink)| sink.sink.info().addresses.clone())).collect()
    }

    async fn discard_dead_letters(&self) -> Result {
        discard(&self.owner, self.dead_letters.folder().into()).await
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(self.state(), State::Killed | State::Finished)
    }

    fn reader_for(&self, source: &str) -> String {
        format!("{}/{source}", self.id)
    }

    fn readers_in(&self, shared: &SharedSource) -> Vec<String> {
        let prefix = self.reader_for("");
        shared.readers().into_iter().filter(|reader| reader.starts_with(&prefix)).collect()
    }

    /// Returns the shared source that now collects with the same connection settings, under whatever name.
    pub(super) fn shared_source_for(&self, source: &SourcePlan) -> Option<Arc<SharedSource>> {
        self.plan().parts.iter().find_map(|running| match running {
            Part::Source(it) if it.transport == source.transport => Some(self.subscription(it)?.source),
            _ => None,
        })
    }

    pub(super) fn is_recovering(&self) -> bool {
        self.view().is_recovering
    }

    pub(super) fn has_plugin(&self, digest: u64) -> bool {
        has_plugin(&self.plan(), digest)
    }

    /// Returns a number that changes whenever the topology may have written to disk.
    pub(super) fn activity(&self) -> u64 {
        let view = self.view();
        let collected = view.subscriptions.values().map(|it| it.source.messages_collected());
        view.meters().iter().map(|meter| meter.rows_in()).chain(collected).sum::<u64>() + 1
    }
}

impl RunContext for Topology {
    fn subscription(&self, source: &SourcePlan) -> Option<Subscription> {
        self.view().subscriptions.get(&resources::key_of(source)).cloned()
    }

    fn taps(&self) -> Option<&Taps> {
        Some(&self.taps)
    }

    fn dead_letters(&self) -> Option<&Arc<DeadLetters>> {
        Some(&self.dead_letters)
    }
}

pub(super) async fn discard(owner: &Arc<Owner>, folder: PathBuf) -> Result {
    let owner = owner.clone();
    blocking(move || {
        if folder.exists() {
            std::fs::remove_dir_all(folder)?;
            if owner.disk_left() == 0 {
                owner.measure_disk();
            }
        }
        Ok(())
    })
    .await
}
