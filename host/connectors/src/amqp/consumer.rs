//! Hands one subscription's deliveries to the engine, and acknowledges those that it has made safe.

use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use contextor_model::connector::{Feed, Message, Receipt};
use futures_util::StreamExt;
use lapin::message::Delivery;
use lapin::options::BasicAckOptions;
use lapin::types::{AMQPValue, DeliveryTag, FieldTable};
use lapin::{Channel, Consumer};
use tokio::sync::mpsc;

use super::session::{Events, Failure, Session};

const MOST_PER_BATCH: usize = 1024;

/// How long a subscription that is over waits for its last receipts.
const LAST_RECEIPTS_TIME: Duration = Duration::from_millis(1500);

/// Goes on until the subscription fails, or gives None if the engine takes no more. Delivery tags belong to
/// this channel and never leave here: what is not acknowledged by the end is delivered again.
pub async fn consume(
    session: &Session,
    channel: &Channel,
    consumer: Consumer,
    mut events: Events,
    feed: &Feed,
) -> Option<Failure> {
    // The prefetch bounds it.
    let (handed_over, receipts) = mpsc::unbounded_channel();
    let mut acknowledging = pin!(acknowledge(channel, receipts));
    let failure = tokio::select! {
        biased;
        () = feed.stopped() => None,
        failure = events.lost(session, feed.link()) => return Some(failure),
        failure = hand_over(consumer, feed, &handed_over) => failure,
        outcome = &mut acknowledging => return outcome.err().map(Failure::from),
    };
    drop(handed_over);
    tokio::time::timeout(LAST_RECEIPTS_TIME, acknowledging).await.ok();
    failure
}

async fn hand_over(
    consumer: Consumer,
    feed: &Feed,
    handed_over: &mpsc::UnboundedSender<(Receipt, DeliveryTag)>,
) -> Option<Failure> {
    let mut batches = consumer.ready_chunks(MOST_PER_BATCH);
    while let Some(batch) = batches.next().await {
        let deliveries: Vec<Delivery> = match batch.into_iter().collect() {
            Ok(deliveries) => deliveries,
            Err(error) => return Some(Failure::from(error)),
        };
        let last = deliveries.last()?.delivery_tag;
        let receipt = feed.collect(deliveries.into_iter().map(message).collect()).await.ok()?;
        handed_over.send((receipt, last)).ok()?;
    }
    Some(Failure::passing("it ended the subscription, as when the queue is deleted or its node fails"))
}

async fn acknowledge(
    channel: &Channel,
    mut receipts: mpsc::UnboundedReceiver<(Receipt, DeliveryTag)>,
) -> lapin::Result<()> {
    while let Some((receipt, last)) = receipts.recv().await {
        if receipt.await.is_err() {
            break;
        }
        channel.basic_ack(last, BasicAckOptions { multiple: true }).await?;
    }
    Ok(())
}

fn message(delivery: Delivery) -> Message {
    let headers = delivery.properties.headers().iter().flat_map(FieldTable::inner);
    Message {
        headers: headers.filter_map(|(name, value)| Some((name.to_string(), text_of(value)?))).collect(),
        topic: delivery.routing_key.into(),
        payload: delivery.data.into(),
        arrival: None,
    }
}

/// None for a list or a table.
fn text_of(value: &AMQPValue) -> Option<Bytes> {
    let text = match value {
        AMQPValue::LongString(text) => return Some(Bytes::copy_from_slice(text.as_bytes())),
        AMQPValue::ByteArray(bytes) => return Some(Bytes::copy_from_slice(bytes.as_slice())),
        AMQPValue::ShortString(text) => text.to_string(),
        AMQPValue::Boolean(value) => value.to_string(),
        AMQPValue::ShortShortInt(number) => number.to_string(),
        AMQPValue::ShortShortUInt(number) => number.to_string(),
        AMQPValue::ShortInt(number) => number.to_string(),
        AMQPValue::ShortUInt(number) => number.to_string(),
        AMQPValue::LongInt(number) => number.to_string(),
        AMQPValue::LongUInt(number) => number.to_string(),
        AMQPValue::LongLongInt(number) => number.to_string(),
        AMQPValue::Float(number) => number.to_string(),
        AMQPValue::Double(number) => number.to_string(),
        AMQPValue::Timestamp(seconds) => seconds.to_string(),
        AMQPValue::DecimalValue(decimal) => format!("{}e-{}", decimal.value, decimal.scale),
        AMQPValue::FieldArray(_) | AMQPValue::FieldTable(_) | AMQPValue::Void => return None,
    };
    Some(text.into())
}
