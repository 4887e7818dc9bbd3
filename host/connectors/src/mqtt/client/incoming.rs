//! Parses the packets that a broker sends. The fixed parts are parsed here, because rumqttc fails on reason codes
//! that brokers do use, and does not say what to acknowledge for a message that it cannot read.

use bytes::{Buf, Bytes};
use contextor_formats::limits::RECORD_BYTES;
use contextor_model::connector::Message;
use rumqttc::v5::mqttbytes::v5::{ConnAckProperties, PublishProperties};

use super::Version;
use super::error::{MqttError, MqttErrorKind};
use super::frames::{Frame, variable_length};
use super::outgoing::Ack;

pub enum Packet {
    ConnAck(ConnAck),
    Publish(MqttDelivery),
    Ack(Ack, Result<(), MqttError>),
    /// The packet id, and the QoS that was granted.
    SubAck(u16, Result<u8, MqttError>),
    /// The broker has read everything that was sent before the ping.
    PingResp,
    /// A packet that only shows that the broker is alive.
    Other,
}

/// The limits and features that a broker states when it accepts a connection.
#[derive(Clone, Copy, Default)]
pub struct ConnAck {
    pub has_session: bool,
    /// In seconds. None if the broker grants the expiry that was asked for.
    pub session_expiry: Option<u32>,
    pub keep_alive: Option<u16>,
    pub max_in_flight: Option<u16>,
    pub max_packet_bytes: Option<u32>,
    pub max_qos: Option<u8>,
    pub refuses_retain: bool,
    pub has_subscription_ids: bool,
}

pub struct MqttDelivery {
    pub message: Message,
    pub ack: Option<Ack>,
    /// A retained message that was sent because of subscribing. This is false for a live message that was published
    /// with the retain flag.
    pub is_retained: bool,
    /// The DUP flag: the broker has tried to send this message before.
    pub is_duplicate: bool,
    pub subscription_ids: Vec<usize>,
    /// The memory that the message takes.
    pub bytes: usize,
}

impl Packet {
    /// A packet that ends the connection is an error.
    pub fn read(mut frame: Frame, version: Version) -> Result<Self, MqttError> {
        let body = &mut frame.body;
        let packet = match frame.first_byte {
            0x20 => match body[..] {
                [flags, 0, ..] => conn_ack(flags, body.slice(2..), version).map(Packet::ConnAck),
                [_, code, ..] => return Err(MqttError::of_code(code)),
                _ => None,
            },
            0x30..=0x3f => delivery(frame, version).map(Packet::Publish),
            0x40 => ack(Ack::PubAck, body),
            0x50 => ack(Ack::PubRec, body),
            0x62 => ack(Ack::PubRel, body),
            0x70 => ack(Ack::PubComp, body),
            0x90 => subscribed(body, version),
            0xb0 => Some(Packet::Other),
            0xd0 => Some(Packet::PingResp),
            0xe0 => {
                return Err(MqttError::of_code(
                    body.first().copied().filter(|code| *code >= 0x80).unwrap_or(0x98),
                ));
            }
            _ => None,
        };
        packet.ok_or_else(MqttError::malformed)
    }
}

fn conn_ack(flags: u8, mut rest: Bytes, version: Version) -> Option<ConnAck> {
    let is_v5 = version == Version::V5;
    let default = ConnAck { has_session: flags & 1 == 1, has_subscription_ids: is_v5, ..ConnAck::default() };
    let stated = if is_v5 { ConnAckProperties::read(&mut rest).ok()? } else { None };
    Some(stated.map_or(default, |stated| ConnAck {
        session_expiry: stated.session_expiry_interval,
        keep_alive: stated.server_keep_alive.filter(|seconds| *seconds > 0),
        max_in_flight: stated.receive_max.filter(|count| *count > 0),
        max_packet_bytes: stated.max_packet_size,
        max_qos: stated.max_qos,
        refuses_retain: stated.retain_available == Some(0),
        has_subscription_ids: stated.subscription_identifiers_available != Some(0),
        ..default
    }))
}

fn delivery(Frame { first_byte, mut body, is_truncated }: Frame, version: Version) -> Option<MqttDelivery> {
    let size = body.len();
    let topic_length = body.try_get_u16().ok()?.into();
    let topic = String::from_utf8_lossy(body.get(..topic_length)?).into_owned();
    body.advance(topic_length);
    let ack = match (first_byte >> 1) & 3 {
        0 => None,
        1 => Some(Ack::PubAck(body.try_get_u16().ok()?)),
        2 => Some(Ack::PubRec(body.try_get_u16().ok()?)),
        _ => return None,
    };
    let mut properties = PublishProperties::default();
    if version == Version::V5 {
        let mut block = properties_block(&mut body)?;
        properties = PublishProperties::read(&mut block).ok().flatten().unwrap_or_default();
    }
    let payload = if is_truncated { oversized(&body) } else { body };
    let headers: Vec<_> =
        properties.user_properties.into_iter().map(|(name, value)| (name, value.into())).collect();
    Some(MqttDelivery {
        bytes: size.max(payload.len()) + size_of::<Message>() + size_of_val(&headers[..]),
        message: Message { topic, headers, payload, arrival: None },
        ack,
        is_retained: first_byte & 1 == 1,
        is_duplicate: first_byte & 8 != 0,
        subscription_ids: properties.subscription_identifiers,
    })
}

/// Returns a placeholder for a truncated payload, just large enough for the decoder to reject it for its size.
fn oversized(start: &[u8]) -> Bytes {
    let mut payload = vec![0; RECORD_BYTES + 16];
    payload[..start.len()].copy_from_slice(start);
    payload.into()
}

/// Splits off the properties, with their length prefix. Of a truncated frame, returns as much as there is.
fn properties_block(body: &mut Bytes) -> Option<Bytes> {
    let mut rest = &body[..];
    let length = variable_length(&mut rest).ok()??;
    let end = body.len() - rest.len().saturating_sub(length);
    Some(body.split_to(end))
}

fn ack(kind: fn(u16) -> Ack, body: &mut Bytes) -> Option<Packet> {
    let ack = kind(body.try_get_u16().ok()?);
    let failure = body.first().filter(|code| **code >= 0x80);
    Some(Packet::Ack(ack, failure.map_or(Ok(()), |code| Err(MqttError::of_code(*code)))))
}

fn subscribed(body: &mut Bytes, version: Version) -> Option<Packet> {
    let id = body.try_get_u16().ok()?;
    let outcome = match *body.last()? {
        granted @ 0..=2 => Ok(granted),
        _ if version == Version::V3 => Err(MqttErrorKind::Refused.because("the broker denies it")),
        code => Err(MqttError::of_code(code)),
    };
    Some(Packet::SubAck(id, outcome))
}
