//! The part of a source that outlasts a swap: its connector at work, its listener and its spool.

use std::collections::BTreeMap;
use std::sync::Arc;

use contextor_model::connector::{self, Feed, FeedParts, Offset, Recovery, SessionLog, StoreQuery};
use contextor_model::plan::SourcePlan;
use tokio::sync::{mpsc, oneshot, watch};
use tracing::Instrument;

use super::Claims;
use super::backfill::{self, Prelude};
use super::clock::ListeningClock;
use super::ingest_task::{Listener, Onward};
use super::shared::Follower;
use crate::checkpoint::{Past, Settling};
use crate::data::source_event::Heard;
use crate::error::{Error, Flow};
use crate::event_time::sort::{self, Sort};
use crate::runtime::meter::Meter;
use crate::runtime::options::ThreadPools;
use crate::runtime::stop::StopHandle;
use crate::runtime::tasks::Tasks;
use crate::runtime::tick_demand::Demand;
use crate::storage::recording::Player;
use crate::storage::spool::{self, Collector, Seat};

/// Many small deliveries may wait, to be spooled together.
pub const WAITING_MESSAGES: usize = 64;

/// The ingest side of all the sources of a run. It outlasts a swap.
pub struct Ingestion {
    /// By the name of the source.
    pub intakes: BTreeMap<String, Intake>,
    pub tasks: Tasks,
    pub demand: Demand,
    /// Those of the running plan.
    pub claims: Vec<Claims>,
    pub(super) pools: ThreadPools,
    pub(super) stop_handle: StopHandle,
}

pub struct Intake {
    /// The one that it was started with.
    pub plan: Arc<SourcePlan>,
    pub settling: Settling,
    stop: watch::Sender<bool>,
    headers: watch::Sender<Option<Vec<String>>>,
    /// Closes when the connector has returned.
    gone: oneshot::Receiver<()>,
}

pub struct Beginning {
    pub meter: Arc<Meter>,
    pub clock: ListeningClock,
    pub identity: Option<String>,
    pub offset: Option<Offset>,
    pub seat: Option<Seat>,
    /// Its history is yet to be read, and no spool keeps the messages meanwhile.
    pub verifies_history: bool,
    /// How many rows and rejects an earlier run has sent from past the offset.
    pub sent_past_offset: u64,
    pub is_recorded: bool,
}

async fn read(
    plan: Arc<SourcePlan>,
    feed: Feed,
    sort: Option<Sort>,
    verifies_history: bool,
) -> Result<(), connector::Error> {
    if let Some(history) = plan.history.as_ref().filter(|_| verifies_history) {
        backfill::verify(history).await?;
    }
    match plan.source.store().filter(|_| plan.history.is_none()).zip(plan.buckets()) {
        Some((store, buckets)) => {
            store.read(StoreQuery { since: None, buckets: Some(buckets.clone()) }, feed).await
        }
        None => sort::read(plan.source.clone(), feed, sort).await,
    }
}

impl Ingestion {
    pub fn new(pools: ThreadPools, stop_handle: StopHandle) -> Self {
        let (intakes, tasks, demand, claims) = Default::default();
        Ingestion { intakes, tasks, demand, claims, pools, stop_handle }
    }

    /// Puts what is left of the history ahead of `live`.
    pub fn after_history(
        &mut self,
        source: &str,
        past: &Past,
        meter: Arc<Meter>,
        live: mpsc::Receiver<Heard>,
        saves: bool,
    ) -> mpsc::Receiver<Heard> {
        let Intake { plan, settling, stop, .. } = &self.intakes[source];
        let Some(history) = plan.history.clone().filter(|_| !past.is_read) else { return live };
        let prelude = Prelude {
            plan: plan.clone(),
            sort: Sort::of_history(plan, meter.clone(), self.pools.workers.clone()),
            history,
            past: past.clone(),
            meter,
            io: self.pools.io.clone(),
            stop: stop.subscribe(),
            run_stop: self.stop_handle.watch(),
            is_kept: settling.seat.is_some() || saves && plan.source.info().recovery != Recovery::Never,
        };
        let (to_driver, heard) = mpsc::channel(1);
        self.tasks.spawn_on(prelude.run(live, to_driver), &self.pools.workers);
        heard
    }

    pub fn start(
        &mut self,
        plan: &Arc<SourcePlan>,
        beginning: Beginning,
    ) -> Result<mpsc::Receiver<Heard>, Error> {
        let Beginning {
            meter,
            clock,
            identity,
            offset,
            seat,
            verifies_history,
            sent_past_offset,
            is_recorded,
        } = beginning;
        let link = meter.link().clone();
        let (workers, source_name) = (self.pools.workers.clone(), plan.name.clone());
        let (to_driver, heard) = mpsc::channel(1);
        let onward = match &seat {
            None => Onward::Driver(to_driver),
            Some(seat) => {
                let failed = move |cause| Error::Spool { source_name: source_name.clone(), cause };
                let collector = Collector::new(seat.spool.clone(), meter.clone(), &workers);
                let reading =
                    spool::Reader::new(seat).map_err(&failed)?.run(to_driver, self.stop_handle.watch());
                self.tasks.spawn_on(async move { Ok(reading.await.map_err(failed)?) }, &workers);
                Onward::Spool(collector)
            }
        };
        let gives_messages = plan.source.info().recovery == Recovery::Spools;
        let (sender, inputs) = mpsc::channel(if gives_messages { WAITING_MESSAGES } else { 1 });
        let (stop, settled) = (watch::Sender::new(false), watch::Sender::new(None));
        let parts = FeedParts {
            inputs: sender,
            stop: stop.subscribe(),
            link: link.clone(),
            identity,
            offset,
            settled: settled.subscribe(),
            is_recorded,
            session: SessionLog::of(seat.as_ref().map(|seat| seat.spool.session()).unwrap_or_default()),
        };
        let sort = Sort::of_source(plan, meter, workers).map(|sort| sort.after(sent_past_offset));
        let reading = read(plan.clone(), Feed::new(parts), sort, verifies_history);
        let reading = self.pools.io.spawn(reading.in_current_span());
        let headers = watch::Sender::new(plan.source.info().headers.clone());
        let listener = Listener {
            is_live: plan.source.info().is_live,
            clock,
            link,
            onward,
            stop: stop.subscribe(),
            demand: self.demand.clone(),
            headers: headers.subscribe(),
        };
        let listening = listener.run(inputs, reading, settled.subscribe());
        let settling = Settling { source: plan.name.clone(), settled, seat };
        self.spawn(plan, settling, stop, listening).headers = headers;
        Ok(heard)
    }

    /// For a source whose connector a hub runs.
    pub fn follow(&mut self, plan: &Arc<SourcePlan>, follower: Follower) -> mpsc::Receiver<Heard> {
        let ((to_driver, heard), stop) = (mpsc::channel(1), watch::Sender::new(false));
        let seat = Some(follower.seat().clone());
        let settling = Settling { source: plan.name.clone(), settled: watch::Sender::new(None), seat };
        let following = follower.run(to_driver, self.demand.clone(), stop.subscribe());
        self.spawn(plan, settling, stop, following);
        heard
    }

    /// For a source whose connector is not run at all.
    pub fn play(&mut self, plan: &Arc<SourcePlan>, player: Player) -> mpsc::Receiver<Heard> {
        let ((to_driver, heard), stop) = (mpsc::channel(1), watch::Sender::new(false));
        let settling = Settling { source: plan.name.clone(), settled: watch::Sender::new(None), seat: None };
        let playing = player.run(to_driver, stop.subscribe());
        self.spawn(plan, settling, stop, playing);
        heard
    }

    fn spawn(
        &mut self,
        plan: &Arc<SourcePlan>,
        settling: Settling,
        stop: watch::Sender<bool>,
        work: impl Future<Output = Flow> + Send + 'static,
    ) -> &mut Intake {
        let ((here, gone), mut run_stop, own_stop) =
            (oneshot::channel(), self.stop_handle.watch(), stop.clone());
        let until_gone = async move {
            let (mut work, _here) = (std::pin::pin!(work), here);
            tokio::select! {
                outcome = &mut work => return outcome,
                _ = run_stop.wait_for(|stop| *stop) => own_stop.send_replace(true),
            };
            work.await
        };
        self.tasks.spawn_on(until_gone, &self.pools.workers);
        let intake = Intake { plan: plan.clone(), settling, stop, headers: watch::Sender::default(), gone };
        self.intakes.entry(plan.name.clone()).insert_entry(intake).into_mut()
    }
}

impl Intake {
    /// After a swap, whose `fields` may read other headers over the same connection.
    pub fn keep_headers_for(&self, plan: &SourcePlan) {
        self.headers.send_replace(plan.source.info().headers.clone());
    }

    pub fn stop(&self) {
        self.stop.send_replace(true);
    }

    /// After its end has been heard. Its port and its name at the broker are then free.
    pub async fn retire(self) {
        drop(self.settling);
        self.gone.await.ok();
    }
}
