//! Hands one subscription's deliveries to the engine, and acknowledges those that the engine has made durable.

use std::future::pending;
use std::mem::take;
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use contextor_model::connector::{Feed, Gap, Link, Receipt};
use contextor_model::time::wall_clock;
use contextor_model::wording::counted;
use futures_util::StreamExt;
use lapin::options::BasicAckOptions;
use lapin::types::DeliveryTag;
use lapin::{Channel, Consumer};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until, timeout};

use super::delivery::AmqpDelivery;
use super::redelivery::RedeliveryFilter;
use super::session::{AmqpError, AmqpSession, ConnectionEvents};
use super::state::{QueueEvent, QueueState, StreamOffset};
use crate::messaging::LoggedState;

const MAX_PER_BATCH: usize = 1024;

/// How long an ended subscription waits for its last receipts.
const RECEIPTS_TIMEOUT: Duration = Duration::from_millis(1500);

/// How long messages with the redelivered flag wait for the rest of the sequence that they seem to repeat.
const HOLDING_TIME: Duration = Duration::from_secs(5);

pub struct Subscription {
    pub session: AmqpSession,
    pub channel: Channel,
    pub consumer: Consumer,
    pub is_stream: bool,
    pub prefetch: u16,
    pub heartbeat: Duration,
}

/// Runs until the subscription fails, or returns None if the engine takes no more messages. Delivery tags belong to
/// one channel and never leave this function: the broker redelivers whatever is unacknowledged at the end.
pub async fn consume(
    subscription: &Subscription,
    mut events: ConnectionEvents,
    state: &mut LoggedState<QueueState>,
    feed: &Feed,
) -> Option<AmqpError> {
    // The prefetch count bounds this channel.
    let (submitted, receipts) = mpsc::unbounded_channel();
    let (acknowledged, confirmed) = (AtomicU64::new(0), watch::Sender::new(0));
    let mut acknowledging = pin!(acknowledge(subscription, receipts, &acknowledged, &confirmed));
    let is_unverified =
        subscription.is_stream && matches!(state.stream_offset, Some(StreamOffset::At { .. }));
    let mut handler =
        DeliveryHandler { subscription, state, filter: RedeliveryFilter::default(), is_unverified };
    let (failure, can_acknowledge) = tokio::select! {
        biased;
        () = feed.stopped() => (None, true),
        failure = events.lost(&subscription.session, feed.link()) => (Some(failure), false),
        failure = handler.submit(feed, &submitted, confirmed.subscribe()) => (failure, true),
        outcome = &mut acknowledging => (outcome.err().map(AmqpError::from), false),
    };
    drop(submitted);
    if can_acknowledge {
        timeout(RECEIPTS_TIMEOUT, acknowledging).await.ok();
    }
    handler.confirm(*confirmed.borrow());
    let unacknowledged = handler.count_after(acknowledged.load(Relaxed));
    state.record(QueueEvent::Ended { unacknowledged });
    failure
}

struct DeliveryHandler<'a> {
    subscription: &'a Subscription,
    state: &'a mut LoggedState<QueueState>,
    filter: RedeliveryFilter,
    /// A stream is asked for the last stored message again, to show that it is still the same stream. True until then.
    is_unverified: bool,
}

impl DeliveryHandler<'_> {
    /// Safe to cancel: a message is recorded as stored in the same step that hands it to the engine.
    async fn submit(
        &mut self,
        feed: &Feed,
        submitted: &mpsc::UnboundedSender<(Receipt, DeliveryTag)>,
        mut confirmed: watch::Receiver<DeliveryTag>,
    ) -> Option<AmqpError> {
        let mut batches = self.subscription.consumer.clone().ready_chunks(MAX_PER_BATCH);
        let (began, mut last_delivery) = (Instant::now(), Instant::now());
        loop {
            let deadline = self.deadline(began, last_delivery);
            let silence = async {
                if let Some(deadline) = deadline { sleep_until(deadline).await } else { pending().await }
            };
            let (batch, is_overdue) = tokio::select! {
                biased;
                batch = batches.next() => match batch.map(Result::<Vec<_>, _>::from_iter) {
                    Some(Ok(batch)) => (batch, false),
                    Some(Err(error)) => return Some(AmqpError::from(error)),
                    None => break,
                },
                () = async {}, if self.state.has_update() => (Vec::new(), false),
                Ok(()) = confirmed.changed(), if !self.subscription.is_stream => (Vec::new(), false),
                () = silence => (Vec::new(), true),
            };
            let (slot, tag_before) = (feed.reserve().await.ok()?, self.filter.last_tag);
            self.confirm(*confirmed.borrow_and_update());
            if !batch.is_empty() {
                last_delivery = Instant::now();
            }
            let batch = batch.into_iter().map(AmqpDelivery::from);
            if self.subscription.is_stream {
                if self.is_unverified && is_overdue || !self.take_from_stream(batch, feed.link()) {
                    if let Some(StreamOffset::At { offset, time, .. }) = self.state.stream_offset {
                        self.state
                            .record(QueueEvent::StreamOffset(Some(StreamOffset::Missing { offset, time })));
                    }
                    return Some(AmqpError::transient(
                        "the stream was replaced or emptied, and is read from its start",
                    ));
                }
            } else {
                batch.for_each(|delivery| self.filter.push(delivery, self.state));
                if is_overdue && self.filter.is_holding() {
                    self.filter.release(self.state);
                } else if is_overdue {
                    self.state.record(QueueEvent::Settled);
                }
            }
            feed.link().redelivered(take(&mut self.filter.dropped));
            if self.state.has_update() || self.filter.last_tag > tag_before {
                let receipt = slot.collect(take(&mut self.filter.kept), self.state.take_update());
                submitted.send((receipt, self.filter.last_tag)).ok()?;
            }
        }
        Some(AmqpError::transient(
            "it ended the subscription, as when the queue is deleted or its node fails",
        ))
    }

    /// Returns when to stop waiting for messages that should have come.
    fn deadline(&self, began: Instant, last_delivery: Instant) -> Option<Instant> {
        if self.is_unverified {
            Some(began + 2 * self.subscription.heartbeat)
        } else if self.filter.is_holding() {
            Some(last_delivery + HOLDING_TIME)
        } else {
            (!self.subscription.is_stream && !self.state.ended.is_empty())
                .then(|| began + self.settling_time())
        }
    }

    /// A broker takes up to three heartbeats to notice a dead connection, and only then requeues its messages.
    fn settling_time(&self) -> Duration {
        4 * self.subscription.heartbeat
    }

    /// Returns false if this is not the stream that was read before.
    fn take_from_stream(&mut self, batch: impl Iterator<Item = AmqpDelivery>, link: &Link) -> bool {
        let (now, mut stream_offset) = (wall_clock(), self.state.stream_offset);
        for AmqpDelivery { message, fingerprint, tag, offset, .. } in batch {
            self.filter.last_tag = tag;
            let is_first = take(&mut self.is_unverified);
            match (offset, stream_offset) {
                (Some(next), Some(StreamOffset::At { offset, message, .. }))
                    if is_first && next <= offset =>
                {
                    if (next, fingerprint) != (offset, message) {
                        return false;
                    }
                    continue;
                }
                (Some(next), Some(StreamOffset::At { offset, time, .. })) if is_first => {
                    report_gap(offset, next, time, link)
                }
                (Some(next), Some(StreamOffset::Missing { offset, time })) => {
                    report_gap(offset, next, time, link)
                }
                _ => {}
            }
            stream_offset = offset.map(|offset| StreamOffset::At { offset, message: fingerprint, time: now });
            self.filter.kept.push(message);
        }
        if !self.filter.kept.is_empty() {
            self.state.record(QueueEvent::StreamOffset(stream_offset));
        }
        true
    }

    /// Returns how many deliveries came after `tag`. Tags number a channel's deliveries consecutively.
    fn count_after(&self, tag: DeliveryTag) -> usize {
        self.filter.last_tag.saturating_sub(tag) as usize
    }

    fn confirm(&mut self, tag: DeliveryTag) {
        let but = self.count_after(tag);
        if but < self.state.unconfirmed.len() {
            self.state.record(QueueEvent::Confirmed { but });
        }
    }
}

/// Reports a gap if the stream has removed messages between `offset`, which was read at `began`, and `next`.
fn report_gap(offset: u64, next: u64, began: i64, link: &Link) {
    if let missed @ 1.. = next.saturating_sub(offset + 1) {
        let reason = format!("the stream no longer had {}", counted(missed, "message"));
        link.gap(Gap { began, ended: wall_clock(), reason });
    }
}

/// Sets `acknowledged` to a tag before its acknowledgement is sent, and `confirmed` once the broker has read it.
async fn acknowledge(
    Subscription { channel, prefetch, .. }: &Subscription,
    mut receipts: mpsc::UnboundedReceiver<(Receipt, DeliveryTag)>,
    acknowledged: &AtomicU64,
    confirmed: &watch::Sender<DeliveryTag>,
) -> lapin::Result<()> {
    let mut group = Vec::new();
    while receipts.recv_many(&mut group, usize::MAX).await > 0 {
        for (receipt, last) in group.drain(..) {
            if receipt.await.is_err() {
                return Ok(());
            }
            if acknowledged.fetch_max(last, Relaxed) < last {
                channel.basic_ack(last, BasicAckOptions { multiple: true }).await?;
            }
        }
        let last = acknowledged.load(Relaxed);
        if last > *confirmed.borrow() {
            // AMQP does not answer an acknowledgement. This call changes nothing, but is answered after it.
            channel.basic_qos(*prefetch, Default::default()).await?;
            confirmed.send_replace(last);
        }
    }
    Ok(())
}
