//! What a broker sends. The fixed parts are read here, because rumqttc fails on reason codes that brokers do
//! use, and on a message that it cannot read it does not say what to acknowledge.

use bytes::{Buf, Bytes};
use contextor_model::connector::Message;
use rumqttc::v5::mqttbytes::v5::{ConnAckProperties, PublishProperties};

use super::frames::{Frame, variable_length};
use super::{Ack, Cause, Loss, Version};
use contextor_formats::limits::RECORD_BYTES;

pub enum Packet {
    Accepted(Terms),
    Delivery(Delivery),
    Ack(Ack, Result<(), Loss>),
    /// With the QoS that was granted.
    Subscribed(u16, Result<u8, Loss>),
    /// PINGRESP. The broker has read all that was sent before the ping.
    Pong,
    /// A sign of life, and no more.
    Other,
}

/// What a broker says when it accepts a connection.
#[derive(Clone, Copy, Default)]
pub struct Terms {
    pub has_session: bool,
    /// In seconds, if it is not what was asked for.
    pub session_expiry: Option<u32>,
    pub keep_alive: Option<u16>,
    pub most_in_flight: Option<u16>,
    pub largest_packet: Option<u32>,
    pub highest_qos: Option<u8>,
    pub refuses_retain: bool,
    pub has_subscription_ids: bool,
}

pub struct Delivery {
    pub message: Message,
    pub ack: Option<Ack>,
    /// It is a retained message, sent because of subscribing. One that is merely published with the retain
    /// flag arrives without it.
    pub is_replay: bool,
    /// The DUP flag: the broker has tried to send it before.
    pub is_resent: bool,
    pub subscription_ids: Vec<usize>,
    /// The memory that it holds.
    pub bytes: usize,
}

impl Packet {
    /// A packet that ends the connection is an error.
    pub fn read(mut frame: Frame, version: Version) -> Result<Self, Loss> {
        let body = &mut frame.body;
        let packet = match frame.first_byte {
            0x20 => match body[..] {
                [flags, 0, ..] => terms(flags, body.slice(2..), version).map(Packet::Accepted),
                [_, code, ..] => return Err(Loss::of_code(code)),
                _ => None,
            },
            0x30..=0x3f => delivery(frame, version).map(Packet::Delivery),
            0x40 => ack(Ack::Taken, body),
            0x50 => ack(Ack::Received, body),
            0x62 => ack(Ack::Released, body),
            0x70 => ack(Ack::Completed, body),
            0x90 => subscribed(body, version),
            0xb0 => Some(Packet::Other),
            0xd0 => Some(Packet::Pong),
            0xe0 => {
                return Err(Loss::of_code(
                    body.first().copied().filter(|code| *code >= 0x80).unwrap_or(0x98),
                ));
            }
            _ => None,
        };
        packet.ok_or_else(Loss::malformed)
    }
}

fn terms(flags: u8, mut rest: Bytes, version: Version) -> Option<Terms> {
    let is_v5 = version == Version::V5;
    let usual = Terms { has_session: flags & 1 == 1, has_subscription_ids: is_v5, ..Terms::default() };
    let stated = if is_v5 { ConnAckProperties::read(&mut rest).ok()? } else { None };
    Some(stated.map_or(usual, |stated| Terms {
        session_expiry: stated.session_expiry_interval,
        keep_alive: stated.server_keep_alive.filter(|seconds| *seconds > 0),
        most_in_flight: stated.receive_max.filter(|count| *count > 0),
        largest_packet: stated.max_packet_size,
        highest_qos: stated.max_qos,
        refuses_retain: stated.retain_available == Some(0),
        has_subscription_ids: stated.subscription_identifiers_available != Some(0),
        ..usual
    }))
}

fn delivery(Frame { first_byte, mut body, is_cut }: Frame, version: Version) -> Option<Delivery> {
    let size = body.len();
    let topic_length = body.try_get_u16().ok()?.into();
    let topic = String::from_utf8_lossy(body.get(..topic_length)?).into_owned();
    body.advance(topic_length);
    let ack = match (first_byte >> 1) & 3 {
        0 => None,
        1 => Some(Ack::Taken(body.try_get_u16().ok()?)),
        2 => Some(Ack::Received(body.try_get_u16().ok()?)),
        _ => return None,
    };
    let mut properties = PublishProperties::default();
    if version == Version::V5 {
        let mut block = properties_block(&mut body)?;
        properties = PublishProperties::read(&mut block).ok().flatten().unwrap_or_default();
    }
    let payload = if is_cut { oversized(&body) } else { body };
    let headers: Vec<_> =
        properties.user_properties.into_iter().map(|(name, value)| (name, value.into())).collect();
    Some(Delivery {
        bytes: size.max(payload.len()) + size_of::<Message>() + size_of_val(&headers[..]),
        message: Message { topic, headers, payload, arrival: None },
        ack,
        is_replay: first_byte & 1 == 1,
        is_resent: first_byte & 8 != 0,
        subscription_ids: properties.subscription_identifiers,
    })
}

/// Stands in for a payload that was skipped, so that the decoder rejects it for its size.
fn oversized(start: &[u8]) -> Bytes {
    let mut payload = vec![0; RECORD_BYTES + 16];
    payload[..start.len()].copy_from_slice(start);
    payload.into()
}

/// With the length before it. Of a frame that was cut, as much as there is.
fn properties_block(body: &mut Bytes) -> Option<Bytes> {
    let mut rest = &body[..];
    let length = variable_length(&mut rest).ok()??;
    let end = body.len() - rest.len().saturating_sub(length);
    Some(body.split_to(end))
}

fn ack(kind: fn(u16) -> Ack, body: &mut Bytes) -> Option<Packet> {
    let ack = kind(body.try_get_u16().ok()?);
    let failure = body.first().filter(|code| **code >= 0x80);
    Some(Packet::Ack(ack, failure.map_or(Ok(()), |code| Err(Loss::of_code(*code)))))
}

fn subscribed(body: &mut Bytes, version: Version) -> Option<Packet> {
    let id = body.try_get_u16().ok()?;
    let outcome = match *body.last()? {
        granted @ 0..=2 => Ok(granted),
        _ if version == Version::V3 => Err(Cause::Refused.because("the broker denies it")),
        code => Err(Loss::of_code(code)),
    };
    Some(Packet::Subscribed(id, outcome))
}
