//! Messages on their way to being safe. It outlives connections, and gives back acknowledgements in the order
//! of arrival.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::mem::take;
use std::task::{Context, Poll};

use contextor_model::connector::{BoxFuture, Feed, Message, Receipt, Slot, Stopped};
use futures_util::FutureExt;

use super::session::Memory;
use crate::mqtt::client::{Ack, Delivery};
use contextor_formats::limits::MIB;

/// Past this, the rest stays with the broker.
const MOST_WAITING_BYTES: usize = MIB;
/// And so does all past these, of what the engine has taken and not yet made safe.
const MOST_RECEIPTS: usize = 64;
const MOST_TAKEN_BYTES: usize = 4 * MIB;

pub struct Intake {
    feed: Feed,
    pub memory: Memory,
    waiting: Waiting,
    /// While the engine has no room for what is waiting.
    reserving: Option<BoxFuture<'static, Result<Slot, Stopped>>>,
    taken: VecDeque<Taken>,
    /// `memory` knows of messages that will not be stored, and so it must not be stored either.
    has_discarded: bool,
}

/// An acknowledgement that is to be sent.
pub struct Due {
    pub ack: Ack,
    /// The message's number in the session, unless it is unwanted.
    pub number: Option<u64>,
}

#[derive(Default)]
struct Waiting {
    messages: Vec<Message>,
    acks: Vec<Due>,
    bytes: usize,
}

struct Taken {
    /// A batch with nothing to store has none, and only waits its turn.
    receipt: Option<Receipt>,
    acks: Vec<Due>,
    bytes: usize,
}

impl Intake {
    pub fn new(feed: Feed) -> Self {
        let (memory, (waiting, reserving, taken)) = (Memory::restore(&feed), Default::default());
        Intake { feed, memory, waiting, reserving, taken, has_discarded: false }
    }

    pub fn has_room(&self) -> bool {
        self.waiting.bytes < MOST_WAITING_BYTES
    }

    pub fn push(&mut self, delivery: Delivery, is_wanted: bool) {
        let admitted = delivery.ack.filter(|_| is_wanted).map(|ack| self.memory.admit(&delivery, ack));
        let is_redelivered = admitted.is_some_and(|(_, is_new)| !is_new);
        self.feed.link().redelivered(is_redelivered.into());
        self.waiting.bytes += delivery.bytes;
        self.waiting
            .acks
            .extend(delivery.ack.map(|ack| Due { ack, number: admitted.map(|(number, _)| number) }));
        self.waiting.messages.extend((is_wanted && !is_redelivered).then_some(delivery.message));
    }

    /// An acknowledgement is good only on its own connection. The messages stay: the broker may have lost them.
    pub fn forget_acks(&mut self) {
        self.waiting.acks.clear();
        self.taken.iter_mut().for_each(|taken| taken.acks.clear());
    }

    /// Forgets what the engine has not taken.
    pub fn stop(&mut self) {
        self.has_discarded |= !take(&mut self.waiting).messages.is_empty();
        self.reserving = None;
    }

    /// Whether anything is still on its way to being safe.
    pub fn is_busy(&self) -> bool {
        !self.taken.is_empty() || self.has_update()
    }

    fn has_update(&self) -> bool {
        self.memory.has_update() && !self.has_discarded
    }

    /// Returns when there is room again or messages are safe, with their acknowledgements. It is safe to cancel.
    /// After an error, [`Self::stop`] must come first.
    pub async fn advance(&mut self) -> Result<Vec<Due>, Stopped> {
        poll_fn(|context| {
            let was_full = !self.has_room();
            let handing_over = self.hand_over(context);
            match self.safe_acks(context) {
                Poll::Pending if was_full && self.has_room() => Poll::Ready(Ok(Vec::new())),
                Poll::Pending if handing_over.is_err() => Poll::Ready(Err(Stopped)),
                outcome => outcome,
            }
        })
        .await
    }

    fn hand_over(&mut self, context: &mut Context<'_>) -> Result<(), Stopped> {
        let (taken_bytes, has_update) =
            (self.taken.iter().map(|it| it.bytes).sum::<usize>(), self.has_update());
        let is_far_ahead = self.taken.len() >= MOST_RECEIPTS || taken_bytes >= MOST_TAKEN_BYTES;
        if is_far_ahead || self.waiting.bytes == 0 && !has_update {
            return Ok(());
        }
        let mut receipt = None;
        if has_update || !self.waiting.messages.is_empty() {
            let reserving = self.reserving.get_or_insert_with(|| {
                let feed = self.feed.clone();
                Box::pin(async move { feed.reserve().await })
            });
            let Poll::Ready(slot) = reserving.poll_unpin(context) else { return Ok(()) };
            self.reserving = None;
            receipt = Some(slot?.collect(take(&mut self.waiting.messages), self.memory.take_update()));
        }
        let Waiting { acks, bytes, .. } = take(&mut self.waiting);
        self.taken.push_back(Taken { receipt, acks, bytes });
        Ok(())
    }

    fn safe_acks(&mut self, context: &mut Context<'_>) -> Poll<Result<Vec<Due>, Stopped>> {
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
