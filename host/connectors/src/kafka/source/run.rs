//! Between the source's threads and the engine.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use contextor_model::connector::{Chunk, Connection, Error, Feed, Link, Offset};
use rdkafka::ClientConfig;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::places::{Place, Places};
use super::queries::Partition;
use super::{Job, overseer};
use crate::kafka::contact::lock;
use crate::kafka::spawn;

/// How long a thread goes without looking at what the others have done.
pub const TICK: Duration = Duration::from_millis(50);
const TIME_TO_LEAVE: Duration = Duration::from_secs(2);

enum Event {
    /// With whom to tell once the engine has taken it. Readers wait for that, which bounds this queue.
    Chunk(Chunk, Option<mpsc::Sender<()>>),
    ReaderFinished,
    Failed(Error),
}

pub struct Shared {
    pub job: Arc<Job>,
    pub link: Link,
    pub keeps_state: bool,
    pub is_recorded: bool,
    /// What the chunks so far cover.
    sent: Mutex<Places>,
    settled: Mutex<Arc<Places>>,
    /// Where the partitions start that nothing has been sent of.
    pub starts: Mutex<Places>,
    /// Rises when the readers must look at their partitions anew.
    pub era: AtomicUsize,
    /// How many readers know where their first partitions start.
    pub ready: AtomicUsize,
    pub stopping: AtomicBool,
    /// Nothing more will settle.
    pub over: AtomicBool,
    events: UnboundedSender<Event>,
}

impl Shared {
    /// The group hands out the partitions. An end needs all of them in one process, and so does state that the user has asked for.
    pub fn is_member(&self) -> bool {
        self.job.group.is_some() && (self.job.always_joins || !self.keeps_state) && !self.job.is_bounded
    }

    pub fn config(&self) -> ClientConfig {
        let mut config = self.job.cluster.config.clone();
        // librdkafka assigns nothing without a group's name, though it then never uses it.
        config.set("group.id", self.job.group.as_deref().unwrap_or("contextor"));
        config
    }

    pub fn sent(&self, topic: &str, partition: i32) -> Option<Place> {
        lock(&self.sent).get(topic, partition)
    }

    pub fn settled(&self) -> Arc<Places> {
        lock(&self.settled).clone()
    }

    /// One lock spans the offset and the queue, so that an offset covers exactly the chunks up to its own.
    pub fn send<'a>(
        &self,
        chunk: Chunk,
        moves: impl Iterator<Item = (Partition<'a>, Place)>,
        taken: Option<mpsc::Sender<()>>,
    ) {
        let mut sent = lock(&self.sent);
        moves.for_each(|((topic, partition), place)| sent.set(topic, partition, place));
        self.events.send(Event::Chunk(chunk.up_to(Offset::of(sent.clone())), taken)).ok();
    }

    pub fn reader_finished(&self) {
        self.events.send(Event::ReaderFinished).ok();
    }

    pub fn spawn(
        self: &Arc<Self>,
        name: &str,
        work: impl FnOnce(&Arc<Shared>) -> Result<(), Error> + Send + 'static,
    ) -> Result<(), Error> {
        let shared = self.clone();
        spawn(name, move || {
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(&shared)));
            if let Err(error) =
                outcome.unwrap_or_else(|_| Err(Error::Input("its consumer broke down".into())))
            {
                shared.events.send(Event::Failed(error)).ok();
            }
        })
    }
}

/// Ends the threads however the run ends.
struct Running(Arc<Shared>);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.stopping.store(true, SeqCst);
        self.0.over.store(true, SeqCst);
    }
}

pub async fn run(job: Arc<Job>, feed: Feed) -> Result<(), Error> {
    let saved = feed.offset().map(|offset| job.places_in(offset)).transpose()?.unwrap_or_default();
    let (sender, mut events) = unbounded_channel();
    let running = Running(Arc::new(Shared {
        job: job.clone(),
        link: feed.link().clone(),
        keeps_state: feed.identity().is_some(),
        is_recorded: feed.is_recorded(),
        sent: Mutex::default(),
        settled: Mutex::new(Arc::new(saved.clone())),
        starts: Mutex::default(),
        era: AtomicUsize::new(0),
        ready: AtomicUsize::new(0),
        stopping: AtomicBool::new(false),
        over: AtomicBool::new(false),
        events: sender,
    }));
    let shared = &running.0;
    if shared.is_member() {
        // The group's offsets may lag behind the checkpoint.
        lock(&shared.sent).clone_from(&saved);
    }
    shared.spawn("kafka-overseer", move |shared| overseer::oversee(shared, saved))?;
    let read = async {
        tokio::select! {
            outcome = forward(&mut events, &feed, job.readers) => outcome?,
            () = feed.stopped() => {}
        }
        shared.stopping.store(true, SeqCst);
        feed.end().await;
        Ok(())
    };
    let outcome = tokio::try_join!(read, follow_settled(shared, feed.clone()));
    let has_begun = shared.ready.load(SeqCst) > 0;
    drop(running);
    let patience = if feed.link().state() == Connection::Up { TIME_TO_LEAVE } else { TICK * 4 };
    // The queue closes when the last thread has ended.
    let left = tokio::time::timeout(patience, async { while events.recv().await.is_some() {} }).await;
    if let (Ok(_), Err(_), Some(group), true) = (&outcome, left, &job.group, has_begun) {
        tracing::warn!("`{}` has no word that group `{group}` has its last offsets", feed.link().name());
    }
    outcome.map(drop)
}

async fn forward(
    events: &mut UnboundedReceiver<Event>,
    feed: &Feed,
    mut readers: usize,
) -> Result<(), Error> {
    while readers > 0 {
        match events.recv().await {
            Some(Event::Chunk(chunk, taken)) => {
                if feed.send(chunk).await.is_err() {
                    break;
                }
                if let Some(taken) = taken {
                    taken.send(()).ok();
                }
            }
            Some(Event::ReaderFinished) => readers -= 1,
            Some(Event::Failed(error)) => return Err(error),
            None => break,
        }
    }
    Ok(())
}

async fn follow_settled(shared: &Shared, mut feed: Feed) -> Result<(), Error> {
    while let Some(offset) = feed.settled().await {
        *lock(&shared.settled) = Arc::new(offset.read()?);
    }
    Ok(())
}
