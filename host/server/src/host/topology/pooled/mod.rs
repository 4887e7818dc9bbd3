//! The supervisor of a topology that a pool shares. It does what the board says, and `orders` change that.

mod orders;

use std::path::PathBuf;
use std::sync::Arc;

use contextor_cluster::{Error, Layout, Member, Partitions, Settings};
use contextor_engine::{Changes, RunOptions};
use contextor_model::Problem;
use contextor_model::memory_budget::Reservation;
use contextor_model::plan::{Part, Plan};
use tokio::sync::mpsc;
use tokio::task::{JoinError, JoinHandle};
use tokio::time::Instant;

use super::standing::Standing;
use super::{Order, Orders, Topology, discard};
use crate::host::Host;
use crate::host::planning::{Planned, Planner};
use crate::host::plugins::Lookup;
use crate::host::pool::{Entry, Pool, with_patience};
use crate::refusal::{Outcome, Refusal};
use crate::store::{Item, Wanted};
use crate::wire::State;
use crate::{ends, locked};

pub struct Delegate {
    host: Arc<Host>,
    topology: Arc<Topology>,
    /// This server's copy of the entry.
    item: Item,
    planner: Planner,
    folder: PathBuf,
    standing: Standing,
    running: Option<Running>,
}

struct Running {
    entry: Entry,
    member: Member,
    work: JoinHandle<Result<(), Error>>,
    since: Instant,
    _memory: Reservation,
}

fn unshareable(problem: &Problem) -> Refusal {
    let cure = problem.cure.as_ref().map(|cure| format!("{cure} ")).unwrap_or_default();
    Refusal::invalid(&problem.message).help(format_args!("{cure}`submit --local` runs it on one server."))
}

impl Delegate {
    pub fn new(host: Arc<Host>, topology: Arc<Topology>, item: Item) -> Self {
        let planner = Planner::new(&host, &topology.owner, &topology.name, &topology.desk);
        let (folder, standing) = (topology.owner.folder_of(&item), Standing::of(&topology));
        Delegate { host, topology, item, planner, folder, standing, running: None }
    }

    pub async fn run(mut self, mut orders: mpsc::UnboundedReceiver<Orders>) {
        loop {
            tokio::select! {
                biased;
                Some((order, confirmed, tell)) = orders.recv() => {
                    let is_close = matches!(order, Order::Close);
                    let outcome = Box::pin(self.obey(order, &confirmed)).await;
                    if !self.topology.answer(&self.host, outcome, tell) || is_close {
                        return;
                    }
                }
                Some(end) = async { Some((&mut self.running.as_mut()?.work).await) } => self.note_end(end),
                () = self.standing.next_try() => self.topology.tell(Order::Follow),
            }
        }
    }

    fn pool(&self) -> Outcome<Arc<Pool>> {
        self.host.pool.clone().ok_or_else(|| {
            Refusal::conflict("it belongs to a pool, and this server is in none").help(
                "Start the server with `--cluster`. `contextor delete` removes only this server's copy.",
            )
        })
    }

    fn plugin_folder(&self) -> PathBuf {
        self.folder.join("plugins")
    }

    async fn follow(&mut self) {
        if let Err(refusal) = self.do_as_posted().await {
            self.halt().await;
            self.standing.fail(self.item.wanted, &refusal);
        }
    }

    async fn do_as_posted(&mut self) -> Outcome {
        let (pool, name) = (self.pool()?, self.topology.whole_name());
        let entry = pool.entry(&name)?.ok_or_else(|| {
            Refusal::conflict(format_args!("the pool at {} does not know it", pool.fabric.brokers()))
                .help("Submit it again, or delete it.")
        })?;
        if self.running.as_ref().is_some_and(|running| running.entry == entry) {
            return Ok(());
        }
        self.halt().await;
        let Some(wanted) = entry.wanted.filter(|_| self.is_copy_of(&entry)) else {
            return self.forget().await;
        };
        self.copy(&entry, wanted)?;
        if !entry.has_state() {
            discard(&self.topology.owner, self.folder.join("cache")).await?;
        }
        pool.receive_plugins(&name, &entry, &self.plugin_folder()).await?;
        if wanted == Wanted::Running {
            return self.start(entry).await;
        }
        // It still uses what its plan names.
        if wanted == Wanted::Paused
            && let Ok(Planned { plan, files, databases, .. }) = self.plan_as_posted(&entry).await
        {
            let mut view = self.topology.view();
            if !plan.parts.iter().map(Part::name).eq(view.plan.parts.iter().map(Part::name)) {
                view.meters.clear();
            }
            (view.plan, view.files, view.databases) = (plan, files, databases);
        }
        self.standing.forgive();
        self.standing.show_rest(wanted);
        Ok(())
    }

    fn is_copy_of(&self, entry: &Entry) -> bool {
        self.item.tuning.birth.is_none_or(|birth| birth == entry.birth)
    }

    /// Revisions that this server has missed stay missing.
    fn copy(&mut self, entry: &Entry, wanted: Wanted) -> Outcome {
        let (_, text) = self.host.store.text(self.item.id, self.item.revision)?;
        let is_new = entry.number != self.item.revision || entry.revision.text != text;
        let mut item = Item { wanted, revision: entry.number - u32::from(is_new), ..self.item.clone() };
        (item.tuning.tasks, item.tuning.birth) = (entry.tasks.clone(), Some(entry.birth));
        if is_new || (wanted, &item.tuning) != (self.item.wanted, &self.item.tuning) {
            self.item = self.host.store.save_item(&item, is_new.then_some(&entry.revision))?;
        }
        Ok(())
    }

    async fn forget(&mut self) -> Outcome {
        self.halt().await;
        self.standing.show_rest(Wanted::Killed);
        discard(&self.topology.owner, self.folder.clone()).await?;
        self.topology.discard_dead_letters().await?;
        self.host.store.remove_item(self.item.id)?;
        locked(&self.host.topologies).remove(&self.item.id);
        self.host.pool.iter().for_each(|pool| pool.reconsider(&self.topology.whole_name()));
        Ok(())
    }

    async fn plan(&self, entry: &Entry, lookup: Lookup) -> Outcome<Planned> {
        let planned = self.planner.looking(lookup).plan(&entry.revision.text, &entry.tasks).await?;
        self.topology.journal.keep_secret(&planned.secrets);
        if let Some((part, kind, name)) = ends::references(&planned.plan).next() {
            let problem =
                Problem::error(format!("`{part}` cannot run on a pool: {kind} `{name}` is one server's"));
            return Err(unshareable(&problem.cure("Write its settings into the topology.")));
        }
        Ok(planned)
    }

    /// With the plugins that every server has for it.
    async fn plan_as_posted(&self, entry: &Entry) -> Outcome<Planned> {
        self.plan(entry, Lookup::Only(self.plugin_folder())).await
    }

    fn layout(&self, plan: &Arc<Plan>, entry: &Entry) -> Outcome<Layout> {
        Layout::of(plan.clone(), Some(entry.life)).map_err(|problems| unshareable(&problems[0]))
    }

    async fn prepare(&self, layout: Layout, entry: &Entry) -> Outcome<Member> {
        let Host { config, pools, .. } = &*self.host;
        let settings = Settings {
            options: RunOptions { swaps: false, ..config.options },
            partitions: config.partitions.map(Partitions::IfNew),
            seats: entry.servers.map(i32::from),
            cache: Some(self.folder.join("cache")),
            surroundings: self.topology.clone(),
        };
        let (fabric, pools) = (self.pool()?.fabric.clone(), pools.clone());
        with_patience(move |recall| Member::prepare(layout, fabric, settings, pools, recall)).await
    }

    async fn start(&mut self, entry: Entry) -> Outcome {
        let Planned { plan, files, databases, .. } = self.plan_as_posted(&entry).await?;
        let member = self.prepare(self.layout(&plan, &entry)?, &entry).await?;
        self.planner.check_spills(&plan, |place| member.copies_of(place))?;
        let memory = self.planner.reserve_for(&plan, |place| member.copies_of(place))?;
        let (working, span) = (member.clone(), tracing::Span::current());
        let work = tokio::task::spawn_blocking(move || span.in_scope(|| working.take_part()));
        let mut view = self.topology.view();
        (view.plan, view.files, view.databases) = (plan, files, databases);
        (view.member, view.outdated) = (Some(member.clone()), None);
        drop(view);
        self.running = Some(Running { entry, member, work, since: Instant::now(), _memory: memory });
        self.standing.show(State::Running);
        Ok(())
    }

    /// If something that only this server knows, such as a secret, has changed the plan.
    async fn restart_if_changed(&mut self) -> Outcome {
        let Some(running) = &self.running else { return Ok(()) };
        let planned = self.plan_as_posted(&running.entry).await?;
        self.topology.view().outdated = None;
        if !Changes::between(&self.topology.plan(), &planned.plan).is_empty() {
            self.halt().await;
            self.follow().await;
        }
        Ok(())
    }

    fn wind_up(&mut self, end: Result<Result<(), Error>, JoinError>) -> Outcome {
        self.running.take().inspect(|running| self.standing.note_run(running.since));
        let mut view = self.topology.view();
        (view.meters, view.member) = (view.meters(), None);
        Ok(end??)
    }

    fn note_end(&mut self, end: Result<Result<(), Error>, JoinError>) {
        let refusal = self.wind_up(end).err().unwrap_or_else(|| Refusal::conflict("it has left its groups"));
        self.standing.fail(self.item.wanted, &refusal);
    }

    async fn halt(&mut self) {
        let Some(Running { member, work, .. }) = &mut self.running else { return };
        member.leave();
        let end = work.await;
        if let Err(refusal) = self.wind_up(end) {
            tracing::warn!("Stopped without a last commit: {refusal}");
        }
    }
}
