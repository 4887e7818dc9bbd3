//! Starts, swaps and stops one topology's run, and starts it again when it fails.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use contextor_engine::{Ending, Error, PlanDiff, RestoredState, Run, StateOptions, SwapError};
use contextor_model::connector::Connection;
use contextor_model::memory_budget::Reservation;
use contextor_model::plan::Plan;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use super::resources::TopologyResources;
use super::state_tracker::StateTracker;
use super::{Command, CommandRequest, Topology, discard};
use crate::error::{ApiError, Result, blocking};
use crate::host::Host;
use crate::host::planning::{HostedPlanner, PlannedTopology};
use crate::store::{DesiredState, Item, ItemText};
use contextor_api::State;

/// A swap waits for the sinks. After this time it falls back to a stop and a start, which need not wait.
const SWAP_TIMEOUT: Duration = Duration::from_secs(15);

pub struct Supervisor {
    pub host: Arc<Host>,
    pub topology: Arc<Topology>,
    /// The topology as it is stored.
    pub item: Item,
    pub resources: TopologyResources,
    /// The plan for which `resources` are held.
    pub planned: Option<Arc<PlannedTopology>>,
    pub running: Option<ActiveRun>,
    /// The planner that made `planned`.
    planner: HostedPlanner,
    folder: PathBuf,
    pub tracker: StateTracker,
}

pub struct ActiveRun {
    run: Run,
    since: Instant,
    _memory: Reservation,
}

/// Runs an engine call that blocks while it restores state. The thread's other async tasks move to another thread.
fn block_in_place<T>(work: impl Future<Output = T>) -> T {
    tokio::task::block_in_place(|| Handle::current().block_on(work))
}

fn writes_files(plan: &Plan) -> bool {
    plan.sinks().any(|(_, sink)| sink.sink.info().file.is_some())
}

impl Supervisor {
    pub fn new(host: Arc<Host>, topology: Arc<Topology>, item: Item) -> Self {
        let folder = topology.owner.folder_of(&item);
        let resources = TopologyResources::new(&host, &topology, folder.join("spools"));
        let planner = HostedPlanner::new(&host, &topology.owner, &topology.name, &topology.calls);
        let tracker = StateTracker::of(&topology);
        Supervisor { host, topology, item, resources, planned: None, running: None, planner, folder, tracker }
    }

    pub async fn run(mut self, mut commands: mpsc::UnboundedReceiver<CommandRequest>) {
        let mut has_room = self.topology.owner.has_room_to_write.subscribe();
        loop {
            let needs_room = self.running.as_ref().is_some_and(|running| writes_files(&running.run.plan()));
            // These futures are large. Boxing them keeps an idle supervisor small.
            tokio::select! {
                Some((command, confirmed, reply)) = commands.recv() => {
                    let is_close = matches!(command, Command::Close);
                    let outcome = Box::pin(self.execute(command, &confirmed)).await;
                    if !self.topology.send_result(&self.host, outcome, reply) || is_close {
                        return;
                    }
                }
                Some(_) = async { Some(self.running.as_mut()?.run.wait().await) } => Box::pin(self.handle_end()).await,
                () = self.tracker.next_try() => Box::pin(self.try_again()).await,
                () = async { _ = has_room.wait_for(|has_room| !has_room).await }, if needs_room => {
                    Box::pin(self.halt()).await;
                    self.fail(&self.topology.owner.no_room());
                }
            }
        }
    }

    pub fn fail(&mut self, error: &ApiError) {
        self.tracker.fail(self.item.wanted, error);
    }

    pub async fn try_again(&mut self) {
        let host = self.host.clone();
        let _permit = host.starts.acquire().await;
        if let Err(error) = self.recover().await {
            self.fail(&error);
        }
    }

    pub fn state_folder(&self) -> PathBuf {
        self.folder.join("state")
    }

    pub fn text(&self) -> Result<ItemText> {
        Ok(self.host.store.text(self.item.id, self.item.revision)?.1)
    }

    pub async fn plan(&mut self, text: &ItemText, item: &Item) -> Result<Arc<PlannedTopology>> {
        // Only a swap needs the same source objects again. A start must inspect their files anew.
        if self.running.is_none() {
            let Topology { owner, name, calls, .. } = &*self.topology;
            self.planner = HostedPlanner::new(&self.host, owner, name, calls);
        }
        let planned = self.planner.plan(text, &item.tuning.tasks).await?;
        self.topology.log.add_secrets(&planned.secrets);
        Ok(Arc::new(planned))
    }

    /// Switches to the plan, running or paused as the item's desired state says, and returns the outcome in words. On
    /// failure, the previous plan stays. `resets` are the parts that this request resets.
    pub async fn apply_plan(&mut self, planned: Arc<PlannedTopology>, resets: &[String]) -> Result<String> {
        let (before, was_running) = (self.planned.clone(), self.running.is_some());
        let outcome = self.change_to(&planned, resets).await;
        if outcome.is_ok() {
            let meters = self.running.as_ref().map(|running| running.run.meters()).unwrap_or_default();
            let plan =
                self.running.as_ref().map_or_else(|| planned.plan.clone(), |running| running.run.plan());
            let mut view = self.topology.view();
            (view.plan, view.meters, view.outdated) = (plan, meters, None);
            drop(view);
            self.tracker.set_state(if self.running.is_some() { State::Running } else { State::Paused });
            self.planned = Some(planned);
        } else if let Some(before) = before.filter(|_| was_running && self.running.is_none()) {
            match self.start(&before.plan, Vec::new()).await {
                Ok(()) => {
                    self.topology.view().meters = self.running.iter().flat_map(|it| it.run.meters()).collect()
                }
                Err(error) => self.fail(&error),
            }
        }
        // Without a plan, release nothing: a spool from before the server's start may still be needed.
        if let Some(planned) = self.planned.clone()
            && let Err(error) = self.resources.commit(Some(&planned)).await
        {
            tracing::error!("{error}");
        }
        outcome
    }

    /// Acquires the resources of the stored plan before it runs, so that its sources collect even if it fails to start.
    pub async fn acquire_for(&mut self, planned: &Arc<PlannedTopology>) -> Result {
        self.resources.prepare(planned).await?;
        (self.topology.view().plan, self.planned) = (planned.plan.clone(), Some(planned.clone()));
        self.topology.view().meters.clear();
        self.resources.commit(Some(planned)).await
    }

    /// As [`Self::acquire_for`], for a text that can be planned only in part. Releases nothing.
    pub async fn acquire_for_fragment(&mut self, text: &ItemText) -> Result {
        let fragment = self.planner.plan_fragment(text).await?;
        self.topology.log.add_secrets(&fragment.secrets);
        self.resources.prepare(&fragment).await?;
        self.resources.collect_for(&fragment.plan).await;
        let mut view = self.topology.view();
        (view.plan, view.meters) = (fragment.plan, Vec::new());
        Ok(())
    }

    async fn change_to(&mut self, planned: &PlannedTopology, new_resets: &[String]) -> Result<String> {
        let (plan, resets) = (&planned.plan, self.item.tuning.resets.clone());
        let changes = self.running.as_ref().map(|running| PlanDiff::between(&running.run.plan(), plan));
        self.resources.check_backlogs(plan, new_resets)?;
        self.resources.prepare(planned).await?;
        if resets.is_empty() && changes.as_ref().is_some_and(PlanDiff::is_empty) {
            return Ok("nothing that runs has changed".into());
        }
        self.resources.stop_all_but(plan).await;
        if let Some(changes) = &changes
            && resets.is_empty()
            && let Some(pause) = self.swap(plan).await?
        {
            return Ok(format!("swapped in {:.1} ms; {changes}", pause.as_secs_f64() * 1e3));
        }
        self.halt().await;
        let saved = self.open_state(plan, resets).await?;
        if self.item.wanted != DesiredState::Running {
            return self.resources.skip_now(plan, new_resets).await.map(|()| "it is paused".into());
        }
        self.resources.skip_at_start(plan, new_resets);
        let started = self.start_from(plan, saved).await;
        self.resources.skip_at_start(plan, &[]);
        started?;
        if !std::mem::take(&mut self.item.tuning.resets).is_empty() {
            self.item = self.host.store.save_item(&self.item, None)?;
        }
        Ok(changes
            .filter(|it| !it.is_empty())
            .map_or("started".into(), |it| format!("restarted from a checkpoint; {it}")))
    }

    /// Returns how long the swap paused the run, or None if the change needs a stop and a start instead.
    async fn swap(&mut self, plan: &Arc<Plan>) -> Result<Option<Duration>> {
        let Some(ActiveRun { run, _memory: memory, .. }) = &mut self.running else { return Ok(None) };
        let (running, meters) = (run.plan(), run.meters());
        if running.sinks().any(|(index, _)| matches!(meters[index].link().state(), Connection::Down(_))) {
            return Ok(None);
        }
        let (share, stop_handle) = (self.planner.reserve(plan)?, run.stop_handle());
        let timer = tokio::spawn(async move {
            sleep(SWAP_TIMEOUT).await;
            stop_handle.stop();
        });
        let swapped = block_in_place(run.swap(plan.clone()));
        timer.abort();
        match swapped {
            Ok(_) | Err(SwapError::Refused(_)) if run.stop_handle().is_stopping() => Ok(None),
            Ok(pause) => {
                *memory = share;
                Ok(Some(pause))
            }
            Err(SwapError::Refused(error)) => Err(error.into()),
            Err(SwapError::Over) => Ok(None),
        }
    }

    async fn open_state(&self, plan: &Arc<Plan>, resets: Vec<String>) -> Result<RestoredState> {
        let (directory, spool_bytes, plan) =
            (self.state_folder(), self.host.config.spool_bytes, plan.clone());
        blocking(move || {
            Ok(RestoredState::open(&plan, &StateOptions { directory, resets, spool_bytes, is_update: true })?)
        })
        .await
    }

    async fn start(&mut self, plan: &Arc<Plan>, resets: Vec<String>) -> Result {
        let saved = self.open_state(plan, resets).await?;
        self.start_from(plan, saved).await
    }

    async fn start_from(&mut self, plan: &Arc<Plan>, saved: RestoredState) -> Result {
        if writes_files(plan) && !*self.topology.owner.has_room_to_write.borrow() {
            return Err(self.topology.owner.no_room());
        }
        let (memory, Host { config, pools, .. }) = (self.planner.reserve(plan)?, &*self.host);
        let starting = Run::start_in(self.topology.clone(), plan.clone(), config.options, pools, Some(saved));
        let run = block_in_place(starting)?;
        self.running = Some(ActiveRun { run, since: Instant::now(), _memory: memory });
        Ok(())
    }

    async fn finish(&mut self) -> Option<Result<Ending, Error>> {
        let ActiveRun { run, since, .. } = self.running.take()?;
        self.tracker.record_run(since);
        Some(run.finish().await)
    }

    /// Stops the run, with a last checkpoint if possible. Otherwise the next start resumes from the previous
    /// checkpoint.
    pub async fn halt(&mut self) {
        self.running.iter().for_each(|running| running.run.stop_handle().stop());
        if let Some(Err(error)) = self.finish().await {
            tracing::warn!("Stopped without a last checkpoint: {error}");
        }
    }

    async fn handle_end(&mut self) {
        match self.finish().await {
            Some(Err(error)) => self.fail(&error.into()),
            Some(Ok(Ending::Stopped)) => self.try_again().await,
            _ => match self.terminate(DesiredState::Finished).await {
                Ok(()) => tracing::info!("Finished: its input has ended"),
                Err(error) => self.fail(&error),
            },
        }
    }

    /// Ends the topology, and discards its state and its resources. The desired state is stored first, so that recovery
    /// completes the work after a crash.
    pub async fn terminate(&mut self, wanted: DesiredState) -> Result {
        if self.item.wanted != wanted {
            let mut item = Item { wanted, ..self.item.clone() };
            item.tuning.resets.clear();
            self.item = self.host.store.save_item(&item, None)?;
        }
        self.resources.stop_all_but(&Plan::default()).await;
        self.halt().await;
        self.planned = None;
        self.tracker.reset_backoff();
        self.resources.commit(None).await?;
        discard(&self.topology.owner, self.folder.clone()).await?;
        self.tracker.set_idle(self.item.wanted);
        Ok(())
    }
}
