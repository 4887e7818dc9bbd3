//! A shared source collects messages into a spool, whether or not any run is reading. Each run follows the spool at its
//! own pace, and finds there what came while it was not running.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use contextor_model::connector::{Feed, FeedParts, Input, Link, Message, Offset, SessionLog};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tracing::Instrument;

use super::clock::IngestClock;
use super::ingest_task::{Destination, IngestTask};
use super::ingestion::WAITING_MESSAGES;
use crate::data::{Arrival, EventReceiver, EventSender, SourceEvent};
use crate::error::{Error, Result, TaskError};
use crate::runtime::{Meter, StopSignal, ThreadPools, TickDemand};
use crate::storage::{Script, Spool, SpoolCursor, SpoolReader, SpoolWriter};

/// While no connector delivers to it, its stream clock behaves as in an outage.
pub struct SharedSource {
    spool: Arc<Spool>,
    link: Link,
    demand: TickDemand,
    inputs: mpsc::Sender<Input>,
    /// The connector's session, with the updates that still wait in `inputs`, so that a new connector sees them.
    session: SessionLog,
    headers: watch::Sender<Option<Vec<String>>>,
    closing: watch::Sender<bool>,
    ingesting: tokio::sync::Mutex<Option<JoinHandle<Result>>>,
}

/// Lets a run read all that a shared source has collected since `reader` subscribed, or since it last had a reader.
#[derive(Clone)]
pub struct Subscription {
    pub source: Arc<SharedSource>,
    pub reader: String,
    /// A run that starts with this set skips the backlog, once the run is sure to start.
    pub skips_backlog: bool,
}

impl Subscription {
    /// Moves a visitor back to the time `since`, or as near as the spool reaches. Returns the arrival of the first
    /// message that it will see. May block.
    pub fn rewind(&self, since: i64) -> io::Result<Option<i64>> {
        self.source.spool.rewind_visitor(&self.reader, since)
    }
}

/// What a full spool does while it has no reader.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WhenFull {
    HoldsBack,
    DropsOldest,
}

impl SharedSource {
    /// No other shared source may have `folder` open. May block.
    pub fn open(
        name: &str,
        folder: PathBuf,
        max_bytes: u64,
        unread: WhenFull,
        pools: &ThreadPools,
    ) -> Result<Arc<Self>, Error> {
        let spool = Spool::open_shared(folder, max_bytes);
        let spool = Arc::new(spool.map_err(|cause| Error::of_spool(name, cause))?);
        let (meter, demand, closing) =
            (Arc::new(Meter::new(name, 1)), TickDemand::default(), watch::Sender::new(false));
        let (link, (inputs, waiting)) = (meter.link().clone(), mpsc::channel(WAITING_MESSAGES));
        link.connecting();
        let mut spool_writer = SpoolWriter::new(spool.clone(), meter, &pools.io);
        spool_writer.sheds_unread = unread == WhenFull::DropsOldest;
        let (session, headers) = (SessionLog::of(spool.session()), watch::Sender::default());
        let ingest_task = IngestTask {
            is_live: true,
            clock: IngestClock::new(Arrival::of_run(), spool.last_arrival),
            link: link.clone(),
            destination: Destination::Spool(spool_writer),
            stop: closing.subscribe(),
            demand: demand.clone(),
            headers: headers.subscribe(),
        };
        let mut closed = closing.subscribe();
        let until_closed = pools.io.spawn(async move {
            closed.wait_for(|closed| *closed).await.ok();
            Ok(())
        });
        let ingesting = ingest_task.run(waiting, until_closed, watch::Sender::new(None).subscribe());
        let reporting = link.clone();
        let ingesting = async move {
            let outcome = ingesting.await;
            if let Err(TaskError::Failed(error)) = &outcome {
                reporting.down("its spool", error);
            }
            outcome
        };
        // The task runs on the I/O pool, so that collecting never waits for any run's plugins.
        let ingesting = tokio::sync::Mutex::new(Some(pools.io.spawn(ingesting.in_current_span())));
        Ok(Arc::new(SharedSource { spool, link, demand, inputs, session, headers, closing, ingesting }))
    }

    /// Returns a feed for a connector that gives messages.
    pub fn feed(&self, identity: Option<String>, stop: StopSignal) -> Feed {
        let parts = FeedParts::from_start(self.inputs.clone(), stop, self.link.clone());
        Feed::new(FeedParts { identity, session: self.session.clone(), ..parts })
    }

    /// Stores only these headers from now on, or all if None.
    pub fn keep_headers(&self, names: Option<Vec<String>>) {
        self.headers.send_replace(names);
    }

    pub fn link(&self) -> &Link {
        &self.link
    }

    /// Whether the source takes no more messages, because it was closed or its spool could not be written.
    pub fn has_ended(&self) -> bool {
        self.inputs.is_closed()
    }

    /// From now on, nothing is trimmed before `reader` has read it. Subscribing again changes nothing. May block.
    pub fn subscribe(self: &Arc<Self>, reader: &str) -> io::Result<Subscription> {
        self.spool.add_reader(reader)?;
        Ok(Subscription { source: self.clone(), reader: reader.into(), skips_backlog: false })
    }

    /// Subscribes a visitor, which only looks: messages that wait for a first reader are still there afterwards.
    pub fn visit(self: &Arc<Self>) -> Subscription {
        Subscription { source: self.clone(), reader: self.spool.add_visitor(), skips_backlog: false }
    }

    /// May block.
    pub fn unsubscribe(&self, reader: &str) -> io::Result<()> {
        self.spool.remove_reader(reader)
    }

    /// Moves a reader that no run is using to the end of the spool. May block.
    pub fn skip_backlog(&self, reader: &str) -> io::Result<()> {
        self.spool.skip_backlog(reader)
    }

    /// Frees all the disk space that no reader needs. May block.
    pub fn compact(&self) {
        self.spool.compact();
    }

    /// Whether the spool is full. The source then takes nothing, and its stream clock stands still.
    pub fn is_full(&self) -> bool {
        self.spool.is_full()
    }

    pub fn readers(&self) -> Vec<String> {
        self.spool.readers()
    }

    /// Returns the bytes that no checkpoint of that reader has passed yet.
    pub fn backlog_of(&self, reader: &str) -> Option<u64> {
        self.spool.backlog_of(reader)
    }

    pub fn bytes_on_disk(&self) -> u64 {
        self.spool.bytes()
    }

    pub fn messages_collected(&self) -> u64 {
        self.spool.messages_added()
    }

    /// Returns up to `max` of the newest messages in the spool, oldest first. May block.
    pub fn recent_messages(&self, max: usize) -> io::Result<Vec<Message>> {
        Ok(self.spool.recent(max)?.into_iter().map(|(_, message)| message).collect())
    }

    /// Returns the newest messages as a script, to be played back with their arrivals. May block.
    pub fn recent_script(&self, max: usize) -> io::Result<Script> {
        Ok(Script::of_messages(self.spool.recent(max)?))
    }

    /// Returns once every message that the source has taken is in its spool.
    pub async fn close(&self) {
        self.closing.send_replace(true);
        if let Some(ingesting) = self.ingesting.lock().await.take() {
            ingesting.await.ok();
        }
        self.spool.save_readers().ok();
    }
}

/// One run's reader of a shared source's spool.
pub struct SharedSourceReader {
    source: Arc<SharedSource>,
    cursor: SpoolCursor,
    reader: SpoolReader,
    /// The link of the run's own source, which mirrors the shared source's link.
    link: Link,
}

impl SharedSourceReader {
    pub fn new(subscription: Subscription, offset: Option<&Offset>, link: Link) -> Result<Self, Error> {
        let Subscription { source, reader, skips_backlog } = subscription;
        let failed = |cause| Error::of_spool(link.name(), cause);
        if skips_backlog {
            source.skip_backlog(&reader).map_err(failed)?;
        }
        let cursor = source.spool.cursor(&reader, offset).map_err(failed)?;
        Ok(SharedSourceReader { reader: SpoolReader::new(&cursor).map_err(failed)?, source, cursor, link })
    }

    pub fn cursor(&self) -> &SpoolCursor {
        &self.cursor
    }

    /// `demand` is the tick demand of the run.
    pub async fn run(self, onward: EventSender, demand: TickDemand, stop: StopSignal) -> Result {
        let SharedSourceReader { source, reader, link, .. } = self;
        let (to_forwarder, events) = mpsc::channel(1);
        let (read, ()) = tokio::join!(
            reader.run_shared(to_forwarder, stop),
            forward(&source, events, onward, &demand, &link)
        );
        Ok(read.map_err(|cause| Error::of_spool(link.name(), cause))?)
    }
}

/// Forwards the spool's events to the run, and the run's tick demand to the shared source.
async fn forward(
    source: &SharedSource,
    mut events: EventReceiver,
    onward: EventSender,
    demand: &TickDemand,
    link: &Link,
) {
    let (mut peers, mut earliest, mut connection) = (demand.peers(), demand.earliest(), source.link.watch());
    let (mut deadline, mut merge) = (source.demand.deadline(), None);
    let mut deliveries = source.link.watch_deliveries();
    source.demand.wake();
    loop {
        link.set_deliveries(deliveries.borrow_and_update().clone());
        deadline.set(*earliest.borrow_and_update());
        link.change_to(connection.borrow_and_update().clone());
        if merge.is_some() != demand.is_merged() {
            merge = demand.is_merged().then(|| source.demand.merge());
        }
        tokio::select! {
            event = events.recv() => {
                let Some(event) = event else { return };
                let causes_rows = match &event {
                    SourceEvent::Tick(arrival) => peers.fires_at(arrival.now),
                    _ => true,
                };
                if onward.send(event).await.is_err() {
                    return;
                }
                if causes_rows {
                    peers.wake();
                }
            }
            () = peers.woken() => if demand.is_merged() { source.demand.wake() },
            _ = earliest.changed() => {}
            _ = connection.changed() => {}
            _ = deliveries.changed() => {}
            () = onward.closed() => return,
        }
    }
}
