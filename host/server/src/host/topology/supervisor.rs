//! Starts, swaps and stops one topology's run, and starts it again when it fails.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use contextor_engine::{Changes, Ending, Error, Run, State as Saved, StateOptions, SwapError};
use contextor_model::connector::Connection;
use contextor_model::memory_budget::Reservation;
use contextor_model::plan::Plan;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use super::standing::Standing;
use super::supply::Supply;
use super::{Order, Orders, Topology, discard};
use crate::host::Host;
use crate::host::planning::{Planned, Planner};
use crate::refusal::{Outcome, Refusal, blocking};
use crate::store::{Item, Text, Wanted};
use crate::wire::State;

/// A swap waits for the sinks. Past this it gives way to a stop and a start, which need not.
const PATIENCE_FOR_SWAP: Duration = Duration::from_secs(15);

pub struct Supervisor {
    pub host: Arc<Host>,
    pub topology: Arc<Topology>,
    /// As it is stored.
    pub item: Item,
    pub supply: Supply,
    /// What the supply is for.
    pub planned: Option<Arc<Planned>>,
    pub running: Option<Running>,
    /// The one that made `planned`.
    planner: Planner,
    folder: PathBuf,
    pub standing: Standing,
}

pub struct Running {
    run: Run,
    since: Instant,
    _memory: Reservation,
}

/// For the engine's steps that restore state on the spot. Other tasks move to another thread meanwhile.
fn aside<T>(work: impl Future<Output = T>) -> T {
    tokio::task::block_in_place(|| Handle::current().block_on(work))
}

fn writes_files(plan: &Plan) -> bool {
    plan.sinks().any(|(_, sink)| sink.sink.info().file.is_some())
}

impl Supervisor {
    pub fn new(host: Arc<Host>, topology: Arc<Topology>, item: Item) -> Self {
        let folder = topology.owner.folder_of(&item);
        let supply = Supply::new(&host, &topology, folder.join("spools"));
        let planner = Planner::new(&host, &topology.owner, &topology.name, &topology.desk);
        let standing = Standing::of(&topology);
        Supervisor { host, topology, item, supply, planned: None, running: None, planner, folder, standing }
    }

    pub async fn run(mut self, mut orders: mpsc::UnboundedReceiver<Orders>) {
        let mut has_room = self.topology.owner.has_room_to_write.subscribe();
        loop {
            let needs_room = self.running.as_ref().is_some_and(|running| writes_files(&running.run.plan()));
            // Boxed, since these are large and every supervisor would carry them at rest.
            tokio::select! {
                Some((order, confirmed, tell)) = orders.recv() => {
                    let is_close = matches!(order, Order::Close);
                    let outcome = Box::pin(self.obey(order, &confirmed)).await;
                    if !self.topology.answer(&self.host, outcome, tell) || is_close {
                        return;
                    }
                }
                Some(_) = async { Some(self.running.as_mut()?.run.wait().await) } => Box::pin(self.note_end()).await,
                () = self.standing.next_try() => Box::pin(self.try_again()).await,
                () = async { _ = has_room.wait_for(|has_room| !has_room).await }, if needs_room => {
                    Box::pin(self.halt()).await;
                    self.fail(&self.topology.owner.no_room());
                }
            }
        }
    }

    pub fn fail(&mut self, refusal: &Refusal) {
        self.standing.fail(self.item.wanted, refusal);
    }

    pub async fn try_again(&mut self) {
        let host = self.host.clone();
        let _turn = host.starts.acquire().await;
        if let Err(refusal) = self.recover().await {
            self.fail(&refusal);
        }
    }

    pub fn state_folder(&self) -> PathBuf {
        self.folder.join("state")
    }

    pub fn text(&self) -> Outcome<Text> {
        Ok(self.host.store.text(self.item.id, self.item.revision)?.1)
    }

    pub async fn plan(&mut self, text: &Text, item: &Item) -> Outcome<Arc<Planned>> {
        // Only a swap wants the same sources again. A start looks at their files anew.
        if self.running.is_none() {
            self.planner =
                Planner::new(&self.host, &self.topology.owner, &self.topology.name, &self.topology.desk);
        }
        let planned = self.planner.plan(text, &item.tuning.tasks).await?;
        self.topology.journal.keep_secret(&planned.secrets);
        Ok(Arc::new(planned))
    }

    /// Makes this the plan, running or paused as the item wants, and says how. If that is refused, all is as before.
    /// `resets` are those that have just been asked for.
    pub async fn take_up(&mut self, planned: Arc<Planned>, resets: &[String]) -> Outcome<String> {
        let (before, was_running) = (self.planned.clone(), self.running.is_some());
        let outcome = self.change_to(&planned, resets).await;
        if outcome.is_ok() {
            let meters = self.running.as_ref().map(|running| running.run.meters()).unwrap_or_default();
            let plan =
                self.running.as_ref().map_or_else(|| planned.plan.clone(), |running| running.run.plan());
            let mut view = self.topology.view();
            (view.plan, view.meters, view.outdated) = (plan, meters, None);
            drop(view);
            self.standing.show(if self.running.is_some() { State::Running } else { State::Paused });
            self.planned = Some(planned);
        } else if let Some(before) = before.filter(|_| was_running && self.running.is_none()) {
            match self.start(&before.plan, Vec::new()).await {
                Ok(()) => {
                    self.topology.view().meters = self.running.iter().flat_map(|it| it.run.meters()).collect()
                }
                Err(refusal) => self.fail(&refusal),
            }
        }
        // Without a plan there is no telling what a spool from before the server's start is still needed for.
        if let Some(planned) = self.planned.clone()
            && let Err(refusal) = self.supply.commit(Some(&planned)).await
        {
            tracing::error!("{refusal}");
        }
        outcome
    }

    /// For the stored plan of one that is not running: its sources collect even if it then fails to start.
    pub async fn supply_for(&mut self, planned: &Arc<Planned>) -> Outcome {
        self.supply.prepare(planned).await?;
        (self.topology.view().plan, self.planned) = (planned.plan.clone(), Some(planned.clone()));
        self.topology.view().meters.clear();
        self.supply.commit(Some(planned)).await
    }

    /// The same for a text that cannot be planned whole. Nothing is given up for it.
    pub async fn supply_for_fragment(&mut self, text: &Text) -> Outcome {
        let fragment = self.planner.plan_fragment(text).await?;
        self.topology.journal.keep_secret(&fragment.secrets);
        self.supply.prepare(&fragment).await?;
        self.supply.collect_for(&fragment.plan).await;
        let mut view = self.topology.view();
        (view.plan, view.meters) = (fragment.plan, Vec::new());
        Ok(())
    }

    async fn change_to(&mut self, planned: &Planned, new_resets: &[String]) -> Outcome<String> {
        let (plan, resets) = (&planned.plan, self.item.tuning.resets.clone());
        let changes = self.running.as_ref().map(|running| Changes::between(&running.run.plan(), plan));
        self.supply.check_backlogs(plan, new_resets)?;
        self.supply.prepare(planned).await?;
        if resets.is_empty() && changes.as_ref().is_some_and(Changes::is_empty) {
            return Ok("nothing that runs has changed".into());
        }
        self.supply.stop_all_but(plan).await;
        if let Some(changes) = &changes
            && resets.is_empty()
            && let Some(pause) = self.swap(plan).await?
        {
            return Ok(format!("swapped in {:.1} ms; {changes}", pause.as_secs_f64() * 1e3));
        }
        self.halt().await;
        let saved = self.open_state(plan, resets).await?;
        if self.item.wanted != Wanted::Running {
            return self.supply.skip_now(plan, new_resets).await.map(|()| "it is paused".into());
        }
        self.supply.skip_at_start(plan, new_resets);
        let started = self.start_from(plan, saved).await;
        self.supply.skip_at_start(plan, &[]);
        started?;
        if !std::mem::take(&mut self.item.tuning.resets).is_empty() {
            self.item = self.host.store.save_item(&self.item, None)?;
        }
        Ok(changes
            .filter(|it| !it.is_empty())
            .map_or("started".into(), |it| format!("restarted from a checkpoint; {it}")))
    }

    /// None if it takes a stop and a start instead.
    async fn swap(&mut self, plan: &Arc<Plan>) -> Outcome<Option<Duration>> {
        let Some(Running { run, _memory: memory, .. }) = &mut self.running else { return Ok(None) };
        let (running, meters) = (run.plan(), run.meters());
        if running.sinks().any(|(place, _)| matches!(meters[place].link().state(), Connection::Down(_))) {
            return Ok(None);
        }
        let (share, stop_handle) = (self.planner.reserve(plan)?, run.stop_handle());
        let giving_up = tokio::spawn(async move {
            sleep(PATIENCE_FOR_SWAP).await;
            stop_handle.stop();
        });
        let swapped = aside(run.swap(plan.clone()));
        giving_up.abort();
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

    async fn open_state(&self, plan: &Arc<Plan>, resets: Vec<String>) -> Outcome<Saved> {
        let (directory, spool_bytes, plan) =
            (self.state_folder(), self.host.config.spool_bytes, plan.clone());
        blocking(move || {
            Ok(Saved::open(&plan, &StateOptions { directory, resets, spool_bytes, is_update: true })?)
        })
        .await
    }

    async fn start(&mut self, plan: &Arc<Plan>, resets: Vec<String>) -> Outcome {
        let saved = self.open_state(plan, resets).await?;
        self.start_from(plan, saved).await
    }

    async fn start_from(&mut self, plan: &Arc<Plan>, saved: Saved) -> Outcome {
        if writes_files(plan) && !*self.topology.owner.has_room_to_write.borrow() {
            return Err(self.topology.owner.no_room());
        }
        let (memory, Host { config, pools, .. }) = (self.planner.reserve(plan)?, &*self.host);
        let run =
            aside(Run::start_in(self.topology.clone(), plan.clone(), config.options, pools, Some(saved)))?;
        self.running = Some(Running { run, since: Instant::now(), _memory: memory });
        Ok(())
    }

    async fn finish(&mut self) -> Option<Result<Ending, Error>> {
        let Running { run, since, .. } = self.running.take()?;
        self.standing.note_run(since);
        Some(run.finish().await)
    }

    /// With a last checkpoint if it can. If not, the next start goes on from the one before.
    pub async fn halt(&mut self) {
        self.running.iter().for_each(|running| running.run.stop_handle().stop());
        if let Some(Err(error)) = self.finish().await {
            tracing::warn!("Stopped without a last checkpoint: {error}");
        }
    }

    async fn note_end(&mut self) {
        match self.finish().await {
            Some(Err(error)) => self.fail(&error.into()),
            Some(Ok(Ending::Stopped)) => self.try_again().await,
            _ => match self.retire(Wanted::Finished).await {
                Ok(()) => tracing::info!("Finished: its input has ended"),
                Err(refusal) => self.fail(&refusal),
            },
        }
    }

    /// Gives up its state and its supply. That is stored first, so a crash in between leaves nothing half gone.
    pub async fn retire(&mut self, wanted: Wanted) -> Outcome {
        if self.item.wanted != wanted {
            let mut item = Item { wanted, ..self.item.clone() };
            item.tuning.resets.clear();
            self.item = self.host.store.save_item(&item, None)?;
        }
        self.supply.stop_all_but(&Plan::default()).await;
        self.halt().await;
        self.planned = None;
        self.standing.forgive();
        self.supply.commit(None).await?;
        discard(&self.topology.owner, self.folder.clone()).await?;
        self.standing.show_rest(self.item.wanted);
        Ok(())
    }
}
