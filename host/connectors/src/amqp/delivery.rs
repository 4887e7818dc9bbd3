//! Converts lapin's delivery to a message, with its fingerprint, tag and stream offset.

use bytes::Bytes;
use contextor_model::connector::Message;
use lapin::message::Delivery;
use lapin::types::{AMQPValue, DeliveryTag, FieldTable, ShortString};

use crate::messaging::MessageFingerprint;

/// An argument of a subscription, and a header of what a stream delivers.
pub const STREAM_OFFSET: &str = "x-stream-offset";

/// A quorum queue changes these each time that it delivers a message.
const COUNTERS: [&str; 2] = ["x-delivery-count", "x-acquired-count"];

pub struct AmqpDelivery {
    pub message: Message,
    pub fingerprint: MessageFingerprint,
    pub tag: DeliveryTag,
    pub is_redelivered: bool,
    pub offset: Option<u64>,
}

impl From<Delivery> for AmqpDelivery {
    fn from(Delivery { delivery_tag, routing_key, redelivered, properties, data, .. }: Delivery) -> Self {
        let table = properties.headers().as_ref();
        let headers = table.into_iter().flat_map(FieldTable::inner);
        let (counters, headers): (Vec<_>, _) = headers
            .filter_map(|(name, value)| Some((name.to_string(), text_of(value)?)))
            .partition(|(name, _)| COUNTERS.contains(&name.as_str()));
        let mut message = Message { topic: routing_key.into(), headers, payload: data.into(), arrival: None };
        let [id, correlation] = [properties.message_id(), properties.correlation_id()]
            .map(|text| text.as_ref().map_or("", ShortString::as_str).as_bytes());
        let timestamp = properties.timestamp().unwrap_or_default().to_le_bytes();
        let fingerprint = MessageFingerprint::of(&message, &[id, correlation, &timestamp]);
        message.headers.extend(counters);
        let offset =
            table.and_then(|table| table.inner().get(STREAM_OFFSET)?.as_long_long_int()?.try_into().ok());
        AmqpDelivery { message, fingerprint, tag: delivery_tag, is_redelivered: redelivered, offset }
    }
}

/// Returns None for a list, a table or no value.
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
