//! Messages on their way to being safe. It outlives connections, and gives back acknowledgements in the order
//! of arrival.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::mem::take;
use std::task::{Context, Poll};

use contextor_model::connector::{BoxFuture, Feed, Message, Receipt, Stopped};
use futures_util::FutureExt;

use crate::limits::MIB;
use crate::mqtt::client::{Ack, Delivery};

/// Past this, the rest stays with the broker.
const MOST_WAITING_BYTES: usize = MIB;
/// And so does all past these, of what the engine has taken and not yet made safe.
const MOST_RECEIPTS: usize = 64;
const MOST_TAKEN_BYTES: usize = 4 * MIB;

pub struct Intake {
    feed: Feed,
    waiting: Waiting,
    /// The batch for which the engine has no room yet.
    offered: Option<Offer>,
    /// A batch of nothing but unwanted messages has no receipt, and only waits its turn.
    taken: VecDeque<Taken>,
}

#[derive(Default)]
struct Waiting {
    messages: Vec<Message>,
    acks: Vec<Ack>,
    bytes: usize,
}

struct Offer {
    collecting: BoxFuture<'static, Result<Receipt, Stopped>>,
    acks: Vec<Ack>,
    bytes: usize,
}

struct Taken {
    receipt: Option<Receipt>,
    acks: Vec<Ack>,
    bytes: usize,
}

impl Intake {
    pub fn new(feed: Feed) -> Self {
        Intake { feed, waiting: Waiting::default(), offered: None, taken: VecDeque::new() }
    }

    pub fn has_room(&self) -> bool {
        self.waiting.bytes < MOST_WAITING_BYTES
    }

    pub fn push(&mut self, delivery: Delivery, is_wanted: bool) {
        self.waiting.bytes += delivery.bytes;
        self.waiting.acks.extend(delivery.ack);
        self.waiting.messages.extend(is_wanted.then_some(delivery.message));
    }

    /// A packet id means nothing on another connection. The messages stay: the broker may have lost them.
    pub fn forget_acks(&mut self) {
        self.waiting.acks.clear();
        self.offered.iter_mut().for_each(|offer| offer.acks.clear());
        self.taken.iter_mut().for_each(|taken| taken.acks.clear());
    }

    /// Forgets what the engine has not taken.
    pub fn stop(&mut self) {
        (self.waiting, self.offered) = Default::default();
    }

    pub fn awaits_receipts(&self) -> bool {
        !self.taken.is_empty()
    }

    /// Returns when there is room again or messages are safe, with their acknowledgements. It is safe to cancel.
    /// After an error, [`Self::stop`] must come first.
    pub async fn advance(&mut self) -> Result<Vec<Ack>, Stopped> {
        poll_fn(|context| {
            let was_full = !self.has_room();
            self.hand_over(context)?;
            match self.safe_acks(context) {
                Poll::Pending if was_full && self.has_room() => Poll::Ready(Ok(Vec::new())),
                outcome => outcome,
            }
        })
        .await
    }

    fn hand_over(&mut self, context: &mut Context<'_>) -> Result<(), Stopped> {
        loop {
            if let Some(offer) = &mut self.offered {
                let Poll::Ready(receipt) = offer.collecting.poll_unpin(context)? else { return Ok(()) };
                self.taken.push_back(Taken {
                    receipt: Some(receipt),
                    acks: take(&mut offer.acks),
                    bytes: offer.bytes,
                });
                self.offered = None;
            }
            let taken_bytes: usize = self.taken.iter().map(|taken| taken.bytes).sum();
            if self.waiting.bytes == 0 || self.taken.len() >= MOST_RECEIPTS || taken_bytes >= MOST_TAKEN_BYTES
            {
                return Ok(());
            }
            let Waiting { messages, acks, bytes } = take(&mut self.waiting);
            if messages.is_empty() {
                self.taken.push_back(Taken { receipt: None, acks, bytes });
            } else {
                let feed = self.feed.clone();
                self.offered = Some(Offer {
                    collecting: Box::pin(async move { feed.collect(messages).await }),
                    acks,
                    bytes,
                });
            }
        }
    }

    fn safe_acks(&mut self, context: &mut Context<'_>) -> Poll<Result<Vec<Ack>, Stopped>> {
        let mut safe = Poll::Pending;
        while let Some(Taken { receipt, acks, .. }) = self.taken.front_mut() {
            match receipt.as_mut().map_or(Poll::Ready(Ok(())), |receipt| receipt.poll_unpin(context)) {
                Poll::Pending => break,
                Poll::Ready(Ok(())) => {
                    match &mut safe {
                        Poll::Pending => safe = Poll::Ready(take(acks)),
                        Poll::Ready(earlier) => earlier.append(acks),
                    }
                    self.taken.pop_front();
                }
                Poll::Ready(Err(_)) => {
                    self.taken.clear();
                    return Poll::Ready(Err(Stopped));
                }
            }
        }
        safe.map(Ok)
    }
}
