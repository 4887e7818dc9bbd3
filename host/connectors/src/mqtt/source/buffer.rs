//! Holds received messages until the engine has made them durable. The buffer outlives connections, and releases
//! acknowledgements in the order of arrival.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::mem::take;
use std::task::{Context, Poll};

use contextor_formats::limits::MIB;
use contextor_model::connector::{BoxFuture, Feed, Message, Permit, Receipt, Stopped};
use futures_util::FutureExt;

use super::session::SessionTracker;
use crate::mqtt::client::{Ack, MqttDelivery};

/// The limit for messages that the engine has not taken yet. Further messages stay with the broker.
const MAX_WAITING_BYTES: usize = MIB;
/// The limits for batches that the engine has taken but not yet made durable.
const MAX_RECEIPTS: usize = 64;
const MAX_SUBMITTED_BYTES: usize = 4 * MIB;

pub struct ReceiveBuffer {
    feed: Feed,
    pub session: SessionTracker,
    waiting: WaitingBatch,
    /// Some while the engine has no room for the waiting batch.
    reserving: Option<BoxFuture<'static, Result<Permit, Stopped>>>,
    submitted: VecDeque<SubmittedBatch>,
    /// `session` has recorded messages that will not be stored, so its updates must not be stored either.
    has_discarded: bool,
}

/// An acknowledgement that is to be sent.
pub struct PendingAck {
    pub ack: Ack,
    /// The message's sequence number in the session. None for an unwanted message.
    pub number: Option<u64>,
}

#[derive(Default)]
struct WaitingBatch {
    messages: Vec<Message>,
    acks: Vec<PendingAck>,
    bytes: usize,
}

struct SubmittedBatch {
    /// None for a batch with nothing to store, which only waits for the batches before it.
    receipt: Option<Receipt>,
    acks: Vec<PendingAck>,
    bytes: usize,
}

impl ReceiveBuffer {
    pub fn new(feed: Feed) -> Self {
        let (session, (waiting, reserving, submitted)) = (SessionTracker::restore(&feed), Default::default());
        ReceiveBuffer { feed, session, waiting, reserving, submitted, has_discarded: false }
    }

    pub fn has_room(&self) -> bool {
        self.waiting.bytes < MAX_WAITING_BYTES
    }

    pub fn push(&mut self, delivery: MqttDelivery, is_wanted: bool) {
        let admitted = delivery.ack.filter(|_| is_wanted).map(|ack| self.session.admit(&delivery, ack));
        let is_redelivered = admitted.is_some_and(|(_, is_new)| !is_new);
        self.feed.link().redelivered(is_redelivered.into());
        self.waiting.bytes += delivery.bytes;
        self.waiting
            .acks
            .extend(delivery.ack.map(|ack| PendingAck { ack, number: admitted.map(|(number, _)| number) }));
        self.waiting.messages.extend((is_wanted && !is_redelivered).then_some(delivery.message));
    }

    /// An acknowledgement is valid only on its own connection. The messages are kept, as the broker may have lost them.
    pub fn forget_acks(&mut self) {
        self.waiting.acks.clear();
        self.submitted.iter_mut().for_each(|submitted| submitted.acks.clear());
    }

    /// Discards the messages that the engine has not taken.
    pub fn stop(&mut self) {
        self.has_discarded |= !take(&mut self.waiting).messages.is_empty();
        self.reserving = None;
    }

    /// Whether anything is still to be made durable.
    pub fn is_busy(&self) -> bool {
        !self.submitted.is_empty() || self.has_update()
    }

    fn has_update(&self) -> bool {
        self.session.state.has_update() && !self.has_discarded
    }

    /// Waits until there is room again or messages are durable, and returns their acknowledgements. Safe to cancel.
    /// After an error, call [`Self::stop`] before calling this again.
    pub async fn advance(&mut self) -> Result<Vec<PendingAck>, Stopped> {
        poll_fn(|context| {
            let was_full = !self.has_room();
            let submitting = self.submit(context);
            match self.durable_acks(context) {
                Poll::Pending if was_full && self.has_room() => Poll::Ready(Ok(Vec::new())),
                Poll::Pending if submitting.is_err() => Poll::Ready(Err(Stopped)),
                outcome => outcome,
            }
        })
        .await
    }

    fn submit(&mut self, context: &mut Context<'_>) -> Result<(), Stopped> {
        let (submitted_bytes, has_update) =
            (self.submitted.iter().map(|it| it.bytes).sum::<usize>(), self.has_update());
        let is_far_ahead = self.submitted.len() >= MAX_RECEIPTS || submitted_bytes >= MAX_SUBMITTED_BYTES;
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
            receipt = Some(slot?.collect(take(&mut self.waiting.messages), self.session.state.take_update()));
        }
        let WaitingBatch { acks, bytes, .. } = take(&mut self.waiting);
        self.submitted.push_back(SubmittedBatch { receipt, acks, bytes });
        Ok(())
    }

    fn durable_acks(&mut self, context: &mut Context<'_>) -> Poll<Result<Vec<PendingAck>, Stopped>> {
        let mut durable = Poll::Pending;
        while let Some(SubmittedBatch { receipt, acks, .. }) = self.submitted.front_mut() {
            match receipt.as_mut().map_or(Poll::Ready(Ok(())), |receipt| receipt.poll_unpin(context)) {
                Poll::Pending => break,
                Poll::Ready(Ok(())) => {
                    match &mut durable {
                        Poll::Pending => durable = Poll::Ready(take(acks)),
                        Poll::Ready(earlier) => earlier.append(acks),
                    }
                    self.submitted.pop_front();
                }
                Poll::Ready(Err(_)) => {
                    self.submitted.clear();
                    return Poll::Ready(Err(Stopped));
                }
            }
        }
        durable.map(Ok)
    }
}
