//! The part of a source that outlasts a swap: its connector at work, its listener and its spool.

use std::sync::Arc;

use contextor_model::connector::{self, Feed, FeedParts, Offset, Recovery, SessionLog, StoreQuery};
use contextor_model::plan::SourcePlan;
use tokio::sync::{mpsc, oneshot, watch};
use tracing::Instrument;

use super::clock::ListeningClock;
use super::history::{self, Past, Prelude};
use super::hub::Follower;
use super::listener::{Heard, Listener, Onward};
use crate::checkpoint::Settling;
use crate::error::{Error, Flow};
use crate::event_time::sort::{self, Sort};
use crate::meter::Meter;
use crate::recording::Player;
use crate::run::Run;
use crate::spool::{self, Collector, Seat};

/// Many small deliveries may wait, to be spooled together.
pub const WAITING_MESSAGES: usize = 64;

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
}

async fn read(
    plan: Arc<SourcePlan>,
    feed: Feed,
    sort: Option<Sort>,
    verifies_history: bool,
) -> Result<(), connector::Error> {
    if let Some(history) = plan.history.as_ref().filter(|_| verifies_history) {
        history::verify(history).await?;
    }
    match plan.source.store().filter(|_| plan.history.is_none()).zip(plan.buckets()) {
        Some((store, buckets)) => {
            store.read(StoreQuery { since: None, buckets: Some(buckets.clone()) }, feed).await
        }
        None => sort::read(plan.source.clone(), feed, sort).await,
    }
}

impl Intake {
    /// Puts what is left of the history ahead of `live`.
    pub fn after_history(
        &self,
        run: &mut Run,
        past: &Past,
        meter: Arc<Meter>,
        live: mpsc::Receiver<Heard>,
        saves: bool,
    ) -> mpsc::Receiver<Heard> {
        let Some(history) = self.plan.history.clone().filter(|_| !past.is_read) else { return live };
        let prelude = Prelude {
            plan: self.plan.clone(),
            sort: Sort::of_history(&self.plan, meter.clone(), run.pools.workers.clone()),
            history,
            past: past.clone(),
            meter,
            io: run.pools.io.clone(),
            stop: self.stop.subscribe(),
            run_stop: run.stop_handle().watch(),
            is_kept: self.settling.seat.is_some()
                || saves && self.plan.source.info().recovery != Recovery::Never,
        };
        let (to_driver, heard) = mpsc::channel(1);
        run.listeners.spawn_on(prelude.run(live, to_driver), &run.pools.workers);
        heard
    }

    pub fn start(
        run: &mut Run,
        plan: &Arc<SourcePlan>,
        beginning: Beginning,
    ) -> Result<(Self, mpsc::Receiver<Heard>), Error> {
        let Beginning { meter, clock, identity, offset, seat, verifies_history, sent_past_offset } =
            beginning;
        let link = meter.link().clone();
        let (workers, source_name) = (run.pools.workers.clone(), plan.name.clone());
        let (to_driver, heard) = mpsc::channel(1);
        let onward = match &seat {
            None => Onward::Driver(to_driver),
            Some(seat) => {
                let failed = move |cause| Error::Spool { source_name: source_name.clone(), cause };
                let collector = Collector::new(seat.spool.clone(), meter.clone(), &workers);
                let reading =
                    spool::Reader::new(seat).map_err(&failed)?.run(to_driver, run.stop_handle().watch());
                run.listeners.spawn_on(async move { Ok(reading.await.map_err(failed)?) }, &workers);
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
            is_recorded: run.surroundings.recorder().is_some(),
            session: SessionLog::of(seat.as_ref().map(|seat| seat.spool.session()).unwrap_or_default()),
        };
        let sort = Sort::of_source(plan, meter, workers).map(|sort| sort.after(sent_past_offset));
        let reading = read(plan.clone(), Feed::new(parts), sort, verifies_history);
        let reading = run.pools.io.spawn(reading.in_current_span());
        let headers = watch::Sender::new(plan.source.info().headers.clone());
        let listener = Listener {
            is_live: plan.source.info().is_live,
            clock,
            link,
            onward,
            stop: stop.subscribe(),
            demand: run.demand.clone(),
            headers: headers.subscribe(),
        };
        let listening = listener.run(inputs, reading, settled.subscribe());
        let settling = Settling { source: plan.name.clone(), settled, seat };
        Ok((Intake { headers, ..Intake::at_work(run, plan, settling, stop, listening) }, heard))
    }

    /// For a source whose connector a hub runs.
    pub fn follow(
        run: &mut Run,
        plan: &Arc<SourcePlan>,
        follower: Follower,
    ) -> (Self, mpsc::Receiver<Heard>) {
        let ((to_driver, heard), stop) = (mpsc::channel(1), watch::Sender::new(false));
        let seat = Some(follower.seat().clone());
        let settling = Settling { source: plan.name.clone(), settled: watch::Sender::new(None), seat };
        let following = follower.run(to_driver, run.demand.clone(), stop.subscribe());
        (Intake::at_work(run, plan, settling, stop, following), heard)
    }

    /// For a source whose connector is not run at all.
    pub fn play(run: &mut Run, plan: &Arc<SourcePlan>, player: Player) -> (Self, mpsc::Receiver<Heard>) {
        let ((to_driver, heard), stop) = (mpsc::channel(1), watch::Sender::new(false));
        let settling = Settling { source: plan.name.clone(), settled: watch::Sender::new(None), seat: None };
        let playing = player.run(to_driver, stop.subscribe());
        (Intake::at_work(run, plan, settling, stop, playing), heard)
    }

    fn at_work(
        run: &mut Run,
        plan: &Arc<SourcePlan>,
        settling: Settling,
        stop: watch::Sender<bool>,
        work: impl Future<Output = Flow> + Send + 'static,
    ) -> Self {
        let ((here, gone), mut run_stop, own_stop) =
            (oneshot::channel(), run.stop_handle().watch(), stop.clone());
        let until_gone = async move {
            let (mut work, _here) = (std::pin::pin!(work), here);
            tokio::select! {
                outcome = &mut work => return outcome,
                _ = run_stop.wait_for(|stop| *stop) => own_stop.send_replace(true),
            };
            work.await
        };
        run.listeners.spawn_on(until_gone, &run.pools.workers);
        Intake { plan: plan.clone(), settling, stop, headers: watch::Sender::default(), gone }
    }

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
