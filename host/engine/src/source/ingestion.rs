//! Starts and stops the side of each source that outlasts a swap: its connector, its ingest task and its spool.

use std::collections::BTreeMap;
use std::sync::Arc;

use contextor_model::connector::{self, Feed, FeedParts, Offset, Recovery, SessionLog, StoreQuery};
use contextor_model::plan::SourcePlan;
use tokio::sync::{mpsc, oneshot, watch};
use tracing::Instrument;

use super::TickRequests;
use super::backfill::{self, BackfillReader};
use super::clock::IngestClock;
use super::ingest_task::{Destination, IngestTask};
use super::shared::SharedSourceReader;
use crate::checkpoint::{BackfillState, OffsetCommitter};
use crate::data::EventReceiver;
use crate::error::{Error, Result};
use crate::event_time::sort::{self, Sort};
use crate::runtime::{Meter, StopHandle, TaskSet, ThreadPools, TickDemand};
use crate::storage::{Player, SpoolCursor, SpoolReader, SpoolWriter};

/// The deliveries that may wait for an ingest task. Many small ones are spooled together.
pub const WAITING_MESSAGES: usize = 64;

/// The ingest side of all the sources of a run. It outlasts a swap.
pub struct Ingestion {
    /// By the name of the source.
    pub sources: BTreeMap<String, IngestHandle>,
    pub tasks: TaskSet,
    pub demand: TickDemand,
    /// The requests of the running plan's sources.
    pub tick_requests: Vec<TickRequests>,
    pub(super) pools: ThreadPools,
    pub(super) stop_handle: StopHandle,
}

/// Controls one running connector and its ingest task.
pub struct IngestHandle {
    /// The plan that the connector was started with.
    pub plan: Arc<SourcePlan>,
    pub committer: OffsetCommitter,
    stop: watch::Sender<bool>,
    headers: watch::Sender<Option<Vec<String>>>,
    /// Closes when the connector has returned.
    gone: oneshot::Receiver<()>,
}

pub struct IngestSetup {
    pub meter: Arc<Meter>,
    pub clock: IngestClock,
    pub identity: Option<String>,
    pub offset: Option<Offset>,
    pub cursor: Option<SpoolCursor>,
    /// The history is yet to be read and no spool keeps the messages, so the history is checked before connecting.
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
        let (sources, tasks, demand, tick_requests) = Default::default();
        Ingestion { sources, tasks, demand, tick_requests, pools, stop_handle }
    }

    /// Starts a backfill reader if some of the history is unread. Returns its events, followed by those of `live`.
    pub fn backfill_before(
        &mut self,
        source: &str,
        backfill: &BackfillState,
        meter: Arc<Meter>,
        live: EventReceiver,
        is_stateful: bool,
    ) -> EventReceiver {
        let IngestHandle { plan, committer, stop, .. } = &self.sources[source];
        let Some(history) = plan.history.clone().filter(|_| !backfill.is_read) else { return live };
        let reader = BackfillReader {
            plan: plan.clone(),
            sort: Sort::of_history(plan, meter.clone(), self.pools.workers.clone()),
            history,
            backfill: backfill.clone(),
            meter,
            io: self.pools.io.clone(),
            stop: stop.subscribe(),
            run_stop: self.stop_handle.watch(),
            is_kept: committer.cursor.is_some()
                || is_stateful && plan.source.info().recovery != Recovery::Never,
        };
        let (sender, events) = mpsc::channel(1);
        self.tasks.spawn_on(reader.run(live, sender), &self.pools.workers);
        events
    }

    pub fn start(&mut self, plan: &Arc<SourcePlan>, setup: IngestSetup) -> Result<EventReceiver, Error> {
        let IngestSetup { meter, clock, identity, offset, cursor, is_recorded, .. } = setup;
        let link = meter.link().clone();
        let (workers, source_name) = (self.pools.workers.clone(), plan.name.clone());
        let (sender, events) = mpsc::channel(1);
        let destination = match &cursor {
            None => Destination::DecodeTask(sender),
            Some(cursor) => {
                let failed = move |cause| Error::of_spool(&source_name, cause);
                let spool_writer = SpoolWriter::new(cursor.spool.clone(), meter.clone(), &workers);
                let reading =
                    SpoolReader::new(cursor).map_err(&failed)?.run(sender, self.stop_handle.watch());
                self.tasks.spawn_on(async move { Ok(reading.await.map_err(failed)?) }, &workers);
                Destination::Spool(spool_writer)
            }
        };
        let gives_messages = plan.source.info().recovery == Recovery::Spools;
        let (sender, inputs) = mpsc::channel(if gives_messages { WAITING_MESSAGES } else { 1 });
        let (stop, committed) = (watch::Sender::new(false), watch::Sender::new(None));
        let parts = FeedParts {
            inputs: sender,
            stop: stop.subscribe(),
            link: link.clone(),
            identity,
            offset,
            committed: committed.subscribe(),
            is_recorded,
            session: SessionLog::of(cursor.as_ref().map(|cursor| cursor.spool.session()).unwrap_or_default()),
        };
        let sort = Sort::of_source(plan, meter, workers).map(|sort| sort.after(setup.sent_past_offset));
        let reading = read(plan.clone(), Feed::new(parts), sort, setup.verifies_history);
        let reading = self.pools.io.spawn(reading.in_current_span());
        let headers = watch::Sender::new(plan.source.info().headers.clone());
        let ingest_task = IngestTask {
            is_live: plan.source.info().is_live,
            clock,
            link,
            destination,
            stop: stop.subscribe(),
            demand: self.demand.clone(),
            headers: headers.subscribe(),
        };
        let ingesting = ingest_task.run(inputs, reading, committed.subscribe());
        let committer = OffsetCommitter { source: plan.name.clone(), committed, cursor };
        self.spawn(plan, committer, stop, ingesting).headers = headers;
        Ok(events)
    }

    /// Starts reading a shared source, which runs the connector.
    pub fn follow(&mut self, plan: &Arc<SourcePlan>, reader: SharedSourceReader) -> EventReceiver {
        let ((sender, events), stop) = (mpsc::channel(1), watch::Sender::new(false));
        let cursor = Some(reader.cursor().clone());
        let committer =
            OffsetCommitter { source: plan.name.clone(), committed: watch::Sender::new(None), cursor };
        let following = reader.run(sender, self.demand.clone(), stop.subscribe());
        self.spawn(plan, committer, stop, following);
        events
    }

    /// Starts a playback in place of the connector.
    pub fn play(&mut self, plan: &Arc<SourcePlan>, player: Player) -> EventReceiver {
        let ((sender, events), stop) = (mpsc::channel(1), watch::Sender::new(false));
        let committer =
            OffsetCommitter { source: plan.name.clone(), committed: watch::Sender::new(None), cursor: None };
        let playing = player.run(sender, stop.subscribe());
        self.spawn(plan, committer, stop, playing);
        events
    }

    fn spawn(
        &mut self,
        plan: &Arc<SourcePlan>,
        committer: OffsetCommitter,
        stop: watch::Sender<bool>,
        work: impl Future<Output = Result> + Send + 'static,
    ) -> &mut IngestHandle {
        let ((alive, gone), mut run_stop, own_stop) =
            (oneshot::channel(), self.stop_handle.watch(), stop.clone());
        let until_gone = async move {
            let (mut work, _alive) = (std::pin::pin!(work), alive);
            tokio::select! {
                outcome = &mut work => return outcome,
                _ = run_stop.wait_for(|stop| *stop) => own_stop.send_replace(true),
            };
            work.await
        };
        self.tasks.spawn_on(until_gone, &self.pools.workers);
        let ingest =
            IngestHandle { plan: plan.clone(), committer, stop, headers: watch::Sender::default(), gone };
        self.sources.entry(plan.name.clone()).insert_entry(ingest).into_mut()
    }
}

impl IngestHandle {
    /// Updates the headers to keep after a swap, as the new `fields` may read other headers over the same connection.
    pub fn keep_headers_for(&self, plan: &SourcePlan) {
        self.headers.send_replace(plan.source.info().headers.clone());
    }

    pub fn stop(&self) {
        self.stop.send_replace(true);
    }

    /// Waits for the connector to return, after its end has been received. Its port and its client id are then free.
    pub async fn retire(self) {
        drop(self.committer);
        self.gone.await.ok();
    }
}
