//! Encodes the packets that a client sends. Each call only appends to the bytes that wait to be written.
//!
//! rumqttc fails only on a packet that is too large, and only a PUBLISH can be. So the other results are ignored.

use bytes::{Bytes, BytesMut};
use rumqttc::mqttbytes::{self as codec3, v4 as v3};
use rumqttc::v5::mqttbytes::{self as codec5, v5};

use super::{SessionLifetime, Version};
use crate::net::Endpoint;

/// How many unacknowledged messages a broker may send. Each acknowledgement waits for the disk.
const RECEIVE_MAXIMUM: u16 = 4096;

/// A step in a message's delivery, with its packet id.
#[derive(Clone, Copy)]
#[expect(clippy::enum_variant_names, reason = "these are the packets' names in the specification")]
pub enum Ack {
    /// The only step of QoS 1. The other three belong to QoS 2.
    PubAck(u16),
    PubRec(u16),
    PubRel(u16),
    PubComp(u16),
}

impl Ack {
    pub fn packet_id(self) -> u16 {
        let (Ack::PubAck(id) | Ack::PubRec(id) | Ack::PubRel(id) | Ack::PubComp(id)) = self;
        id
    }
}

/// When the broker sends retained messages. A broker that speaks 3.1.1 always sends them.
pub type RetainHandling = v5::RetainForwardRule;

pub struct PacketWriter {
    pub version: Version,
    pub unsent: BytesMut,
    /// How many pings have been appended.
    pub pings: u64,
}

impl PacketWriter {
    pub fn connect(
        &mut self,
        endpoint: &Endpoint,
        client_id: &str,
        keep_alive: u16,
        session: SessionLifetime,
    ) {
        let password = endpoint.password.as_deref().unwrap_or_default();
        let username = endpoint.username.as_deref();
        let (client_id, clean) = (client_id.to_owned(), session == SessionLifetime::None);
        match self.version {
            Version::V5 => {
                let mut properties = v5::ConnectProperties::new();
                properties.session_expiry_interval = Some(session.expiry_seconds());
                properties.receive_maximum = Some(RECEIVE_MAXIMUM);
                let packet =
                    v5::Connect { keep_alive, client_id, clean_start: clean, properties: Some(properties) };
                let login = username.map(|username| v5::Login::new(username, password));
                packet.write(&None, &login, &mut self.unsent).ok();
            }
            Version::V3 => {
                let login = username.map(|username| v3::Login::new(username, password));
                let packet =
                    v3::Connect { keep_alive, clean_session: clean, login, ..v3::Connect::new(client_id) };
                packet.write(&mut self.unsent).ok();
            }
        }
    }

    pub fn subscribe(
        &mut self,
        pkid: u16,
        filter: &str,
        qos: u8,
        retain_handling: RetainHandling,
        id: Option<usize>,
    ) {
        match self.version {
            Version::V5 => {
                let filter =
                    v5::Filter { retain_forward_rule: retain_handling, ..v5::Filter::new(filter, qos5(qos)) };
                let properties = Some(v5::SubscribeProperties { id, user_properties: Vec::new() });
                v5::Subscribe { pkid, filters: vec![filter], properties }.write(&mut self.unsent).ok();
            }
            Version::V3 => {
                v3::Subscribe { pkid, ..v3::Subscribe::new(filter, qos3(qos)) }.write(&mut self.unsent).ok();
            }
        }
    }

    pub fn unsubscribe(&mut self, pkid: u16, filter: &str) {
        match self.version {
            Version::V5 => {
                v5::Unsubscribe { pkid, ..v5::Unsubscribe::new(filter, None) }.write(&mut self.unsent).ok()
            }
            Version::V3 => {
                v3::Unsubscribe { pkid, ..v3::Unsubscribe::new(filter) }.write(&mut self.unsent).ok()
            }
        };
    }

    /// Returns false, and appends nothing, if the packet would be larger than `max_bytes` or than MQTT allows.
    pub fn publish(
        &mut self,
        pkid: u16,
        topic: &str,
        payload: Bytes,
        qos: u8,
        retain: bool,
        max_bytes: usize,
    ) -> bool {
        let start = self.unsent.len();
        let is_written = match self.version {
            Version::V5 => {
                let packet =
                    v5::Publish { pkid, retain, ..v5::Publish::new(topic, qos5(qos), payload, None) };
                packet.write(&mut self.unsent).is_ok()
            }
            Version::V3 => {
                let packet =
                    v3::Publish { pkid, retain, ..v3::Publish::from_bytes(topic, qos3(qos), payload) };
                packet.write(&mut self.unsent).is_ok()
            }
        };
        let fits = is_written && self.unsent.len() - start <= max_bytes;
        if !fits {
            self.unsent.truncate(start);
        }
        fits
    }

    // Without a reason code, the remaining packets are the same in both versions.

    pub fn ack(&mut self, ack: Ack) {
        match ack {
            Ack::PubAck(id) => v3::PubAck::new(id).write(&mut self.unsent),
            Ack::PubRec(id) => v3::PubRec::new(id).write(&mut self.unsent),
            Ack::PubRel(id) => v3::PubRel::new(id).write(&mut self.unsent),
            Ack::PubComp(id) => v3::PubComp::new(id).write(&mut self.unsent),
        }
        .ok();
    }

    pub fn ping(&mut self) {
        self.pings += 1;
        v3::PingReq.write(&mut self.unsent).ok();
    }

    pub fn disconnect(&mut self) {
        v3::Disconnect.write(&mut self.unsent).ok();
    }
}

fn qos5(qos: u8) -> codec5::QoS {
    codec5::qos(qos).unwrap_or(codec5::QoS::ExactlyOnce)
}

fn qos3(qos: u8) -> codec3::QoS {
    codec3::qos(qos).unwrap_or(codec3::QoS::ExactlyOnce)
}
