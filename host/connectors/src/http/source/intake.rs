//! Gathers the messages of all requests into batches, so that they share one write to the disk.

use std::sync::Arc;
use std::time::Duration;

use contextor_model::connector::{Feed, Message};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::time::{Instant, timeout, timeout_at};

use contextor_formats::limits::MIB;

/// Of all the requests that are not safe yet.
const MOST_BYTES: usize = 64 * MIB;
const MOST_PER_BATCH: usize = 1024;

/// How long a message waits for the engine to take it.
const ROOM_TIME: Duration = Duration::from_secs(5);
/// How long a sender waits in all. The engine has its message by then, and may yet make it safe.
const ANSWER_TIME: Duration = Duration::from_secs(10);

pub struct Intake {
    /// `memory` bounds it.
    arrivals: mpsc::UnboundedSender<(Message, Sender)>,
    memory: Arc<Semaphore>,
}

/// A share of the memory, given back when dropped.
pub type Share = OwnedSemaphorePermit;

struct Sender {
    since: Instant,
    tell: oneshot::Sender<()>,
    _share: Share,
}

/// The future does the work, until the run stops.
pub fn open(feed: Feed) -> (Intake, impl Future<Output = ()>) {
    let (arrivals, waiting) = mpsc::unbounded_channel();
    let work = async move {
        tokio::select! {
            biased;
            () = feed.stopped() => {}
            () = hand_over(waiting, &feed) => {}
        }
    };
    (Intake { arrivals, memory: Arc::new(Semaphore::new(MOST_BYTES)) }, work)
}

impl Intake {
    /// It never waits, since bodies that each hold a part would wait for each other.
    pub fn share(&self, bytes: usize) -> Option<Share> {
        self.memory.clone().try_acquire_many_owned(bytes.try_into().ok()?).ok()
    }

    /// Whether the message is safe.
    pub async fn keep(&self, message: Message, share: Share) -> bool {
        let (tell, told) = oneshot::channel();
        self.arrivals.send((message, Sender { since: Instant::now(), tell, _share: share })).ok();
        matches!(timeout(ANSWER_TIME, told).await, Ok(Ok(())))
    }
}

async fn hand_over(mut waiting: mpsc::UnboundedReceiver<(Message, Sender)>, feed: &Feed) {
    let mut batch = Vec::new();
    while waiting.recv_many(&mut batch, MOST_PER_BATCH).await > 0 {
        let (messages, senders): (Vec<_>, Vec<_>) = batch.drain(..).unzip();
        match timeout_at(senders[0].since + ROOM_TIME, feed.collect(messages)).await {
            Ok(Ok(receipt)) => drop(tokio::spawn(async move {
                if receipt.await.is_ok() {
                    senders.into_iter().for_each(|sender| sender.tell.send(()).unwrap_or_default());
                }
            })),
            Ok(Err(_stopped)) => return,
            Err(_no_room) => {}
        }
    }
}
