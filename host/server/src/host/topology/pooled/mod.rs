//! The supervisor of a pooled topology. It makes this server match the topology's record in the metadata topic.

mod commands;

use std::path::PathBuf;
use std::sync::Arc;

use contextor_cluster::{ClusterHost, Error, HostSettings, KeyedPartitions, StageGraph};
use contextor_engine::{PlanDiff, RunOptions};
use contextor_model::Problem;
use contextor_model::memory_budget::Reservation;
use contextor_model::plan::{Part, Plan};
use tokio::sync::mpsc;
use tokio::task::{JoinError, JoinHandle};
use tokio::time::Instant;

use super::state_tracker::StateTracker;
use super::{Command, CommandRequest, Topology, discard};
use crate::connectors;
use crate::error::{ApiError, Result};
use crate::host::Host;
use crate::host::planning::{HostedPlanner, PlannedTopology};
use crate::host::plugins::PluginSearch;
use crate::host::pool::{Pool, TopologyRecord, with_timeout};
use crate::store::{DesiredState, Item};
use contextor_api::State;

pub struct PooledSupervisor {
    host: Arc<Host>,
    topology: Arc<Topology>,
    /// This server's copy of the record.
    item: Item,
    planner: HostedPlanner,
    folder: PathBuf,
    tracker: StateTracker,
    running: Option<Running>,
}

struct Running {
    record: TopologyRecord,
    cluster_host: ClusterHost,
    work: JoinHandle<Result<(), Error>>,
    since: Instant,
    _memory: Reservation,
}

fn cannot_run_on_pool(problem: &Problem) -> ApiError {
    let cure = problem.cure.as_ref().map(|cure| format!("{cure} ")).unwrap_or_default();
    ApiError::invalid(&problem.message).help(format_args!("{cure}`submit --local` runs it on one server."))
}

impl PooledSupervisor {
    pub fn new(host: Arc<Host>, topology: Arc<Topology>, item: Item) -> Self {
        let planner = HostedPlanner::new(&host, &topology.owner, &topology.name, &topology.calls);
        let (folder, tracker) = (topology.owner.folder_of(&item), StateTracker::of(&topology));
        PooledSupervisor { host, topology, item, planner, folder, tracker, running: None }
    }

    pub async fn run(mut self, mut commands: mpsc::UnboundedReceiver<CommandRequest>) {
        loop {
            tokio::select! {
                biased;
                Some((command, confirmed, reply)) = commands.recv() => {
                    let is_close = matches!(command, Command::Close);
                    let outcome = Box::pin(self.handle(command, &confirmed)).await;
                    if !self.topology.send_result(&self.host, outcome, reply) || is_close {
                        return;
                    }
                }
                Some(end) = async { Some((&mut self.running.as_mut()?.work).await) } => self.on_run_ended(end),
                () = self.tracker.next_try() => self.topology.notify(Command::Follow),
            }
        }
    }

    fn pool(&self) -> Result<Arc<Pool>> {
        self.host.pool.clone().ok_or_else(|| {
            ApiError::conflict("it belongs to a pool, and this server is in none").help(
                "Start the server with `--cluster`. `contextor delete` removes only this server's copy.",
            )
        })
    }

    fn plugin_folder(&self) -> PathBuf {
        self.folder.join("plugins")
    }

    async fn reconcile(&mut self) {
        if let Err(error) = self.apply_record().await {
            self.stop().await;
            self.tracker.fail(self.item.wanted, &error);
        }
    }

    async fn apply_record(&mut self) -> Result {
        let (pool, name) = (self.pool()?, self.topology.qualified_name());
        let record = pool.record(&name)?.ok_or_else(|| {
            ApiError::conflict(format_args!("the pool at {} does not know it", pool.kafka.brokers()))
                .help("Submit it again, or delete it.")
        })?;
        if self.running.as_ref().is_some_and(|running| running.record == record) {
            return Ok(());
        }
        self.stop().await;
        let Some(wanted) = record.wanted.filter(|_| self.is_same_topology(&record)) else {
            return self.remove_locally().await;
        };
        self.store_locally(&record, wanted)?;
        if !record.has_state() {
            discard(&self.topology.owner, self.folder.join("cache")).await?;
        }
        pool.download_plugins(&name, &record, &self.plugin_folder()).await?;
        if wanted == DesiredState::Running {
            return self.start(record).await;
        }
        // A paused topology still counts as using the files and databases that its plan names.
        if wanted == DesiredState::Paused
            && let Ok(PlannedTopology { plan, files, databases, .. }) = self.plan_record(&record).await
        {
            let mut view = self.topology.view();
            if !plan.parts.iter().map(Part::name).eq(view.plan.parts.iter().map(Part::name)) {
                view.meters.clear();
            }
            (view.plan, view.files, view.databases) = (plan, files, databases);
        }
        self.tracker.reset_backoff();
        self.tracker.set_idle(wanted);
        Ok(())
    }

    fn is_same_topology(&self, record: &TopologyRecord) -> bool {
        self.item.tuning.birth.is_none_or(|birth| birth == record.creation_id)
    }

    /// Copies the record to this server's database. Revisions that this server has missed stay missing.
    fn store_locally(&mut self, record: &TopologyRecord, wanted: DesiredState) -> Result {
        let (_, text) = self.host.store.text(self.item.id, self.item.revision)?;
        let is_new = record.number != self.item.revision || record.revision.text != text;
        let mut item = Item { wanted, revision: record.number - u32::from(is_new), ..self.item.clone() };
        (item.tuning.tasks, item.tuning.birth) = (record.tasks.clone(), Some(record.creation_id));
        if is_new || (wanted, &item.tuning) != (self.item.wanted, &self.item.tuning) {
            self.item = self.host.store.save_item(&item, is_new.then_some(&record.revision))?;
        }
        Ok(())
    }

    async fn remove_locally(&mut self) -> Result {
        self.stop().await;
        self.tracker.set_idle(DesiredState::Killed);
        discard(&self.topology.owner, self.folder.clone()).await?;
        self.topology.discard_dead_letters().await?;
        self.host.store.remove_item(self.item.id)?;
        self.host.topologies.lock().remove(&self.item.id);
        self.host.pool.iter().for_each(|pool| pool.check_again(&self.topology.qualified_name()));
        Ok(())
    }

    async fn plan(&self, record: &TopologyRecord, search: PluginSearch) -> Result<PlannedTopology> {
        let planned = self.planner.with_search(search).plan(&record.revision.text, &record.tasks).await?;
        self.topology.log.add_secrets(&planned.secrets);
        if let Some((part, kind, name)) = connectors::references(&planned.plan).next() {
            let problem =
                Problem::error(format!("`{part}` cannot run on a pool: {kind} `{name}` is one server's"));
            return Err(cannot_run_on_pool(&problem.cure("Write its settings into the topology.")));
        }
        Ok(planned)
    }

    /// Plans with the pool's plugins for this topology, which are the same on every server.
    async fn plan_record(&self, record: &TopologyRecord) -> Result<PlannedTopology> {
        self.plan(record, PluginSearch::Only(self.plugin_folder())).await
    }

    fn graph(&self, plan: &Arc<Plan>, record: &TopologyRecord) -> Result<StageGraph> {
        StageGraph::new(plan.clone(), Some(record.state_id))
            .map_err(|problems| cannot_run_on_pool(&problems[0]))
    }

    async fn prepare(&self, graph: StageGraph, record: &TopologyRecord) -> Result<ClusterHost> {
        let Host { config, pools, .. } = &*self.host;
        let settings = HostSettings {
            options: RunOptions { swaps: false, ..config.options },
            partitions: config.partitions.map(KeyedPartitions::IfNew),
            max_hosts: record.servers.map(i32::from),
            cache: Some(self.folder.join("cache")),
            context: self.topology.clone(),
        };
        let (kafka, pools) = (self.pool()?.kafka.clone(), pools.clone());
        with_timeout(move |token| ClusterHost::prepare(graph, kafka, settings, pools, token)).await
    }

    async fn start(&mut self, record: TopologyRecord) -> Result {
        let PlannedTopology { plan, files, databases, .. } = self.plan_record(&record).await?;
        let cluster_host = self.prepare(self.graph(&plan, &record)?, &record).await?;
        self.planner.check_spills(&plan, |index| cluster_host.partitions_with_part(index))?;
        let memory = self.planner.reserve_for(&plan, |index| cluster_host.partitions_with_part(index))?;
        let (working, span) = (cluster_host.clone(), tracing::Span::current());
        let work = tokio::task::spawn_blocking(move || span.in_scope(|| working.run()));
        let mut view = self.topology.view();
        (view.plan, view.files, view.databases) = (plan, files, databases);
        (view.cluster_host, view.outdated) = (Some(cluster_host.clone()), None);
        drop(view);
        self.running = Some(Running { record, cluster_host, work, since: Instant::now(), _memory: memory });
        self.tracker.set_state(State::Running);
        Ok(())
    }

    /// Restarts if the plan has changed through something that only this server knows, such as a secret.
    async fn restart_if_changed(&mut self) -> Result {
        let Some(running) = &self.running else { return Ok(()) };
        let planned = self.plan_record(&running.record).await?;
        self.topology.view().outdated = None;
        if !PlanDiff::between(&self.topology.plan(), &planned.plan).is_empty() {
            self.stop().await;
            self.reconcile().await;
        }
        Ok(())
    }

    fn finish_run(&mut self, end: Result<Result<(), Error>, JoinError>) -> Result {
        self.running.take().inspect(|running| self.tracker.record_run(running.since));
        let mut view = self.topology.view();
        (view.meters, view.cluster_host) = (view.meters(), None);
        Ok(end??)
    }

    fn on_run_ended(&mut self, end: Result<Result<(), Error>, JoinError>) {
        let error =
            self.finish_run(end).err().unwrap_or_else(|| ApiError::conflict("it has left its groups"));
        self.tracker.fail(self.item.wanted, &error);
    }

    async fn stop(&mut self) {
        let Some(Running { cluster_host, work, .. }) = &mut self.running else { return };
        cluster_host.leave();
        let end = work.await;
        if let Err(error) = self.finish_run(end) {
            tracing::warn!("Stopped without a last commit: {error}");
        }
    }
}
