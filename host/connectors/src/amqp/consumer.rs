//! Hands one subscription's deliveries to the engine, and acknowledges those that it has made safe.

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

use super::incoming::Incoming;
use super::memory::{Event, Memory, Position};
use super::redelivery::Redeliveries;
use super::session::{Events, Failure, Session};
use crate::net::Logged;

const MOST_PER_BATCH: usize = 1024;

/// How long a subscription that is over waits for its last receipts.
const LAST_RECEIPTS_TIME: Duration = Duration::from_millis(1500);

/// How long flagged messages wait for the rest of those that they seem to repeat.
const HOLDING_TIME: Duration = Duration::from_secs(5);

pub struct Subscription {
    pub session: Session,
    pub channel: Channel,
    pub consumer: Consumer,
    pub is_stream: bool,
    pub prefetch: u16,
    pub heartbeat: Duration,
}

/// Goes on until the subscription fails, or gives None if the engine takes no more. Delivery tags belong to
/// this channel and never leave here: what is not acknowledged by the end is delivered again.
pub async fn consume(
    subscription: &Subscription,
    mut events: Events,
    memory: &mut Logged<Memory>,
    feed: &Feed,
) -> Option<Failure> {
    // The prefetch bounds it.
    let (handed_over, receipts) = mpsc::unbounded_channel();
    let (acknowledged, confirmed) = (AtomicU64::new(0), watch::Sender::new(0));
    let mut acknowledging = pin!(acknowledge(subscription, receipts, &acknowledged, &confirmed));
    let is_unverified = subscription.is_stream && matches!(memory.position, Some(Position::At { .. }));
    let mut intake = Intake { subscription, memory, sorted: Redeliveries::default(), is_unverified };
    let (failure, can_acknowledge) = tokio::select! {
        biased;
        () = feed.stopped() => (None, true),
        failure = events.lost(&subscription.session, feed.link()) => (Some(failure), false),
        failure = intake.hand_over(feed, &handed_over, confirmed.subscribe()) => (failure, true),
        outcome = &mut acknowledging => (outcome.err().map(Failure::from), false),
    };
    drop(handed_over);
    if can_acknowledge {
        timeout(LAST_RECEIPTS_TIME, acknowledging).await.ok();
    }
    intake.confirm(*confirmed.borrow());
    let unacknowledged = intake.count_after(acknowledged.load(Relaxed));
    memory.record(Event::Ended { unacknowledged });
    failure
}

struct Intake<'a> {
    subscription: &'a Subscription,
    memory: &'a mut Logged<Memory>,
    sorted: Redeliveries,
    /// A stream is asked for the last stored message again, which shows that it is still the same stream.
    is_unverified: bool,
}

impl Intake<'_> {
    /// It may be cancelled: a message is recorded as stored only in the step that hands it over.
    async fn hand_over(
        &mut self,
        feed: &Feed,
        handed_over: &mpsc::UnboundedSender<(Receipt, DeliveryTag)>,
        mut confirmed: watch::Receiver<DeliveryTag>,
    ) -> Option<Failure> {
        let mut batches = self.subscription.consumer.clone().ready_chunks(MOST_PER_BATCH);
        let (began, mut heard) = (Instant::now(), Instant::now());
        loop {
            let deadline = self.deadline(began, heard);
            let silence = async {
                if let Some(deadline) = deadline { sleep_until(deadline).await } else { pending().await }
            };
            let (batch, is_overdue) = tokio::select! {
                biased;
                batch = batches.next() => match batch.map(Result::<Vec<_>, _>::from_iter) {
                    Some(Ok(batch)) => (batch, false),
                    Some(Err(error)) => return Some(Failure::from(error)),
                    None => break,
                },
                () = async {}, if self.memory.has_update() => (Vec::new(), false),
                Ok(()) = confirmed.changed(), if !self.subscription.is_stream => (Vec::new(), false),
                () = silence => (Vec::new(), true),
            };
            let (slot, tag_before) = (feed.reserve().await.ok()?, self.sorted.last_tag);
            self.confirm(*confirmed.borrow_and_update());
            if !batch.is_empty() {
                heard = Instant::now();
            }
            let batch = batch.into_iter().map(Incoming::from);
            if self.subscription.is_stream {
                if self.is_unverified && is_overdue || !self.take_from_stream(batch, feed.link()) {
                    if let Some(Position::At { offset, time, .. }) = self.memory.position {
                        self.memory.record(Event::Position(Some(Position::Missing { offset, time })));
                    }
                    return Some(Failure::passing(
                        "the stream was replaced or emptied, and is read from its start",
                    ));
                }
            } else {
                batch.for_each(|incoming| self.sorted.push(incoming, self.memory));
                if is_overdue && self.sorted.is_holding() {
                    self.sorted.release(self.memory);
                } else if is_overdue {
                    self.memory.record(Event::Settled);
                }
            }
            feed.link().redelivered(take(&mut self.sorted.dropped));
            if self.memory.has_update() || self.sorted.last_tag > tag_before {
                let receipt = slot.collect(take(&mut self.sorted.kept), self.memory.take_update());
                handed_over.send((receipt, self.sorted.last_tag)).ok()?;
            }
        }
        Some(Failure::passing("it ended the subscription, as when the queue is deleted or its node fails"))
    }

    /// When to stop waiting for messages that should have come.
    fn deadline(&self, began: Instant, heard: Instant) -> Option<Instant> {
        if self.is_unverified {
            Some(began + 2 * self.subscription.heartbeat)
        } else if self.sorted.is_holding() {
            Some(heard + HOLDING_TIME)
        } else {
            (!self.subscription.is_stream && !self.memory.lost.is_empty())
                .then(|| began + self.settling_time())
        }
    }

    /// A broker takes up to three heartbeats to notice a dead connection, and only then gives its messages back.
    fn settling_time(&self) -> Duration {
        4 * self.subscription.heartbeat
    }

    /// Says whether it is the stream that was read before.
    fn take_from_stream(&mut self, batch: impl Iterator<Item = Incoming>, link: &Link) -> bool {
        let (now, mut position) = (wall_clock(), self.memory.position);
        for Incoming { message, fingerprint, tag, offset, .. } in batch {
            self.sorted.last_tag = tag;
            let is_first = take(&mut self.is_unverified);
            match (offset, position) {
                (Some(next), Some(Position::At { offset, message, .. })) if is_first && next <= offset => {
                    if (next, fingerprint) != (offset, message) {
                        return false;
                    }
                    continue;
                }
                (Some(next), Some(Position::At { offset, time, .. })) if is_first => {
                    report_gap(offset, next, time, link)
                }
                (Some(next), Some(Position::Missing { offset, time })) => {
                    report_gap(offset, next, time, link)
                }
                _ => {}
            }
            position = offset.map(|offset| Position::At { offset, message: fingerprint, time: now });
            self.sorted.kept.push(message);
        }
        if !self.sorted.kept.is_empty() {
            self.memory.record(Event::Position(position));
        }
        true
    }

    /// Tags count a channel's deliveries.
    fn count_after(&self, tag: DeliveryTag) -> usize {
        self.sorted.last_tag.saturating_sub(tag) as usize
    }

    fn confirm(&mut self, tag: DeliveryTag) {
        let but = self.count_after(tag);
        if but < self.memory.unconfirmed.len() {
            self.memory.record(Event::Confirmed { but });
        }
    }
}

/// If a stream has removed messages between the offset that was read at `began` and the `next` that it gives.
fn report_gap(offset: u64, next: u64, began: i64, link: &Link) {
    if let missed @ 1.. = next.saturating_sub(offset + 1) {
        let reason = format!("the stream no longer had {}", counted(missed, "message"));
        link.gap(Gap { began, ended: wall_clock(), reason });
    }
}

/// `acknowledged` gets a tag before its acknowledgement is sent, and `confirmed` once the broker has read that.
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
            // AMQP does not answer an acknowledgement. This changes nothing, and is answered in its turn.
            channel.basic_qos(*prefetch, Default::default()).await?;
            confirmed.send_replace(last);
        }
    }
    Ok(())
}
