//! Gathers the messages of all requests into batches, so that they share one write to the disk.

use std::sync::Arc;
use std::time::Duration;

use contextor_formats::limits::MIB;
use contextor_model::connector::{Feed, Message};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::time::{Instant, timeout, timeout_at};

/// The memory for all requests that are not yet durable.
const MAX_BYTES: usize = 64 * MIB;
const MAX_PER_BATCH: usize = 1024;

/// How long a message waits for the engine to take it.
const SUBMIT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a request waits in all. The engine has its message by then, and may still make it durable.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(10);

pub struct MessageBatcher {
    /// `memory` bounds this channel.
    arrivals: mpsc::UnboundedSender<(Message, WaitingRequest)>,
    memory: Arc<Semaphore>,
}

/// A part of the batcher's memory, which is released when dropped.
pub type MemoryPermit = OwnedSemaphorePermit;

struct WaitingRequest {
    since: Instant,
    done: oneshot::Sender<()>,
    _permit: MemoryPermit,
}

/// Returns the batcher, and the future that hands its batches to the engine until the run stops.
pub fn open(feed: Feed) -> (MessageBatcher, impl Future<Output = ()>) {
    let (arrivals, waiting) = mpsc::unbounded_channel();
    let work = async move {
        tokio::select! {
            biased;
            () = feed.stopped() => {}
            () = submit_batches(waiting, &feed) => {}
        }
    };
    (MessageBatcher { arrivals, memory: Arc::new(Semaphore::new(MAX_BYTES)) }, work)
}

impl MessageBatcher {
    /// Reserves memory, or returns None at once. If it waited, half-read bodies could deadlock.
    pub fn reserve(&self, bytes: usize) -> Option<MemoryPermit> {
        self.memory.clone().try_acquire_many_owned(bytes.try_into().ok()?).ok()
    }

    /// Queues the message, and returns whether it became durable in time.
    pub async fn submit(&self, message: Message, permit: MemoryPermit) -> bool {
        let (done, is_done) = oneshot::channel();
        self.arrivals.send((message, WaitingRequest { since: Instant::now(), done, _permit: permit })).ok();
        matches!(timeout(RESPONSE_TIMEOUT, is_done).await, Ok(Ok(())))
    }
}

async fn submit_batches(mut waiting: mpsc::UnboundedReceiver<(Message, WaitingRequest)>, feed: &Feed) {
    let mut batch = Vec::new();
    while waiting.recv_many(&mut batch, MAX_PER_BATCH).await > 0 {
        let (messages, requests): (Vec<_>, Vec<_>) = batch.drain(..).unzip();
        match timeout_at(requests[0].since + SUBMIT_TIMEOUT, feed.collect(messages)).await {
            Ok(Ok(receipt)) => drop(tokio::spawn(async move {
                if receipt.await.is_ok() {
                    requests.into_iter().for_each(|request| request.done.send(()).unwrap_or_default());
                }
            })),
            Ok(Err(_stopped)) => return,
            Err(_no_room) => {}
        }
    }
}
