//! Starts the source's threads, holds the state that they share, and forwards their chunks to the engine.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use contextor_model::connector::{Chunk, Connection, Error, Feed, Link, Offset};
use parking_lot::Mutex;
use rdkafka::ClientConfig;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::offset::{PartitionCursor, SourceOffset};
use super::{KafkaSourceConfig, discovery};
use crate::kafka::client::TopicPartition;
use crate::kafka::spawn;

/// The longest that a thread waits before it looks at the shared state again.
pub const POLL_INTERVAL: Duration = Duration::from_millis(50);
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);

enum Event {
    /// A chunk, and where to return the reader's permit once the engine has taken the chunk. The permits bound this
    /// queue.
    Chunk(Chunk, Option<mpsc::Sender<()>>),
    ReaderFinished,
    Failed(Error),
}

pub struct SourceState {
    pub config: Arc<KafkaSourceConfig>,
    pub link: Link,
    pub keeps_state: bool,
    pub is_recorded: bool,
    /// The offset after all chunks that have been sent.
    sent: Mutex<SourceOffset>,
    /// The last offset that the engine has reported as settled, and so is safe to commit.
    settled: Mutex<Arc<SourceOffset>>,
    /// Where each partition starts if none of its messages has been sent yet.
    pub starts: Mutex<SourceOffset>,
    /// Incremented when the readers must verify their partitions and assign them again.
    pub generation: AtomicUsize,
    /// How many readers know where their first partitions start.
    pub ready_readers: AtomicUsize,
    /// No more messages are to be read.
    pub is_stopping: AtomicBool,
    /// No more offsets will settle, so the threads commit and exit.
    pub has_ended: AtomicBool,
    events: UnboundedSender<Event>,
}

impl SourceState {
    /// Whether the consumer group assigns the partitions. A bounded source needs all partitions in one process, and so
    /// does state that the user has asked for.
    pub fn joins_group(&self) -> bool {
        let config = &self.config;
        config.group.is_some() && (config.joins_group_with_state || !self.keeps_state) && !config.is_bounded
    }

    pub fn client_config(&self) -> ClientConfig {
        let mut config = self.config.brokers.client.clone();
        // librdkafka requires a group id even for manual assignment, where it never uses the group.
        config.set("group.id", self.config.group.as_deref().unwrap_or("contextor"));
        config
    }

    pub fn sent(&self, partition: TopicPartition) -> Option<PartitionCursor> {
        self.sent.lock().get(partition)
    }

    pub fn settled(&self) -> Arc<SourceOffset> {
        self.settled.lock().clone()
    }

    /// Queues a chunk with the cursors that it has moved. One lock covers the offset and the queue, so that each
    /// chunk's offset covers exactly the chunks up to that one.
    pub fn send<'a>(
        &self,
        chunk: Chunk,
        updates: impl Iterator<Item = (TopicPartition<'a>, PartitionCursor)>,
        permit: Option<mpsc::Sender<()>>,
    ) {
        let mut sent = self.sent.lock();
        updates.for_each(|(partition, cursor)| sent.set(partition, cursor));
        self.events.send(Event::Chunk(chunk.up_to(Offset::of(sent.clone())), permit)).ok();
    }

    pub fn reader_finished(&self) {
        self.events.send(Event::ReaderFinished).ok();
    }

    /// Runs `work` on a thread. An error or a panic there fails the source.
    pub fn spawn(
        self: &Arc<Self>,
        name: &str,
        work: impl FnOnce(&Arc<SourceState>) -> Result<(), Error> + Send + 'static,
    ) -> Result<(), Error> {
        let shared = self.clone();
        spawn(name, move || {
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(&shared)));
            let broken = |_| Err(Error::Input("its consumer broke down".into()));
            if let Err(error) = outcome.unwrap_or_else(broken) {
                shared.events.send(Event::Failed(error)).ok();
            }
        })
    }
}

/// Ends the threads however the run ends.
struct StopOnDrop(Arc<SourceState>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.is_stopping.store(true, SeqCst);
        self.0.has_ended.store(true, SeqCst);
    }
}

pub async fn run(config: Arc<KafkaSourceConfig>, feed: Feed) -> Result<(), Error> {
    let saved = feed.offset().map(|offset| config.read_offset(offset)).transpose()?.unwrap_or_default();
    let (sender, mut events) = unbounded_channel();
    let running = StopOnDrop(Arc::new(SourceState {
        config: config.clone(),
        link: feed.link().clone(),
        keeps_state: feed.identity().is_some(),
        is_recorded: feed.is_recorded(),
        sent: Mutex::default(),
        settled: Mutex::new(Arc::new(saved.clone())),
        starts: Mutex::default(),
        generation: AtomicUsize::new(0),
        ready_readers: AtomicUsize::new(0),
        is_stopping: AtomicBool::new(false),
        has_ended: AtomicBool::new(false),
        events: sender,
    }));
    let shared = &running.0;
    if shared.joins_group() {
        // The group's offsets may lag behind the checkpoint.
        shared.sent.lock().clone_from(&saved);
    }
    shared.spawn("kafka-discovery", move |shared| discovery::run(shared, saved))?;
    let read = async {
        tokio::select! {
            outcome = forward(&mut events, &feed, config.readers) => outcome?,
            () = feed.stopped() => {}
        }
        shared.is_stopping.store(true, SeqCst);
        feed.end().await;
        Ok(())
    };
    let outcome = tokio::try_join!(read, follow_settled(shared, feed.clone()));
    let has_started = shared.ready_readers.load(SeqCst) > 0;
    drop(running);
    let timeout = if feed.link().state() == Connection::Up { SHUTDOWN_TIMEOUT } else { POLL_INTERVAL * 4 };
    // The queue closes when the last thread has ended.
    let left = tokio::time::timeout(timeout, async { while events.recv().await.is_some() {} }).await;
    if let (Ok(_), Err(_), Some(group), true) = (&outcome, left, &config.group, has_started) {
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
            Some(Event::Chunk(chunk, permit)) => {
                if feed.send(chunk).await.is_err() {
                    break;
                }
                if let Some(permit) = permit {
                    permit.send(()).ok();
                }
            }
            Some(Event::ReaderFinished) => readers -= 1,
            Some(Event::Failed(error)) => return Err(error),
            None => break,
        }
    }
    Ok(())
}

async fn follow_settled(shared: &SourceState, mut feed: Feed) -> Result<(), Error> {
    while let Some(offset) = feed.committed().await {
        *shared.settled.lock() = Arc::new(offset.read()?);
    }
    Ok(())
}
