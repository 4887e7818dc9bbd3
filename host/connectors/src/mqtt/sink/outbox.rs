//! Holds the messages of one publish request, until the broker has answered all of them or has denied one.
//!
//! Some brokers refuse a message only by closing the connection. The messages that were in flight are then sent one
//! at a time, and a message that causes several disconnects by itself counts as denied.

use std::collections::VecDeque;

use contextor_model::wording::{excerpt, grouped};

use crate::messaging::{OutgoingMessage, PublishOutcome, PublishRequest};
use crate::mqtt::client::{Ack, MqttConnection, MqttError, MqttErrorKind};

const MAX_IN_FLIGHT: u16 = 1024;
/// For a broker that states no limit. Mosquitto holds no more for a client of 3.1.1.
const MAX_IN_FLIGHT_AT_QOS_2: u16 = 20;
const MAX_UNSENT_BYTES: usize = 256 << 10;
const MAX_DISCONNECTS: u8 = 3;

pub struct Outbox {
    pub request: PublishRequest,
    in_flight: VecDeque<OutgoingMessage>,
    /// The rows before this index were in flight when the broker disconnected, and so are sent one at a time.
    send_singly_before: usize,
    /// A row, and how often the broker disconnected while that row alone was in flight.
    disconnects: (usize, u8),
}

/// An id is free again once its message is answered, and the next request begins only then.
fn packet_id(message: &OutgoingMessage) -> u16 {
    (message.row % usize::from(u16::MAX)) as u16 + 1
}

impl Outbox {
    pub fn new(request: PublishRequest) -> Self {
        Outbox { request, in_flight: VecDeque::new(), send_singly_before: 0, disconnects: (0, 0) }
    }

    pub fn is_done(&self) -> bool {
        self.request.is_done() && self.in_flight.is_empty()
    }

    /// Sends as many messages as the broker will take now.
    pub fn send(&mut self, connection: &mut MqttConnection, qos: u8, retain: bool) {
        let default = if qos == 2 { MAX_IN_FLIGHT_AT_QOS_2 } else { MAX_IN_FLIGHT };
        let window = usize::from(connection.conn_ack.max_in_flight.unwrap_or(default));
        let max_bytes = connection.conn_ack.max_packet_bytes.map_or(usize::MAX, |bytes| bytes as usize);
        while !self.request.is_denied()
            && self.in_flight.len() < window
            && self.in_flight.front().is_none_or(|first| first.row >= self.send_singly_before)
            && connection.out.unsent.len() < MAX_UNSENT_BYTES
            && let Some(message) = self.request.unsent.pop_front()
        {
            let (id, payload) = (packet_id(&message), message.payload.clone());
            if !connection.out.publish(id, &message.address, payload, qos, retain, max_bytes) {
                let size = grouped(message.payload.len() as u64);
                let reason = format!("the message is larger than the broker allows, at {size} bytes");
                self.request.record(message, PublishOutcome::Refused(reason));
            } else if qos > 0 {
                self.in_flight.push_back(message);
            } else {
                self.request.record(message, PublishOutcome::Accepted);
            }
        }
    }

    /// Handles an acknowledgement. At QoS 2 only PUBCOMP confirms a message: until PUBREL, the broker may hold the
    /// message in a session that is lost on a disconnect.
    pub fn handle_ack(
        &mut self,
        ack: Ack,
        outcome: Result<(), MqttError>,
        connection: &mut MqttConnection,
    ) -> Result<(), MqttError> {
        let id = match ack {
            Ack::PubRec(id) if outcome.is_ok() => {
                connection.out.ack(Ack::PubRel(id));
                return Ok(());
            }
            Ack::PubAck(id) | Ack::PubRec(id) | Ack::PubComp(id) => id,
            Ack::PubRel(_) => return Err(MqttError::malformed()),
        };
        let refusal = match outcome {
            Err(error) if !error.is_refusal() => return Err(error),
            outcome => outcome.err(),
        };
        let index = self.in_flight.iter().position(|message| packet_id(message) == id);
        if let Some(message) = index.and_then(|index| self.in_flight.remove(index)) {
            let outcome = match refusal {
                None => PublishOutcome::Accepted,
                Some(MqttError { kind: MqttErrorKind::Denied, reason }) => PublishOutcome::Denied(format!(
                    "the broker denies `{}`: {reason}",
                    excerpt(&message.address, 200)
                )),
                Some(MqttError { reason, .. }) => {
                    PublishOutcome::Refused(format!("the broker refused it: {reason}"))
                }
            };
            self.request.record(message, outcome);
        }
        Ok(())
    }

    /// Requeues the messages that were in flight. Returns whether one of them may have caused the disconnect.
    pub fn requeue(&mut self, error: &MqttError) -> bool {
        let last =
            self.in_flight.back().filter(|_| error.kind != MqttErrorKind::Transient).map(|last| last.row);
        if let Some(row) = last {
            self.send_singly_before = self.send_singly_before.max(row + 1);
            if self.in_flight.len() == 1 {
                self.disconnects = (row, if self.disconnects.0 == row { self.disconnects.1 + 1 } else { 1 });
            }
            let is_at_fault = self.disconnects == (row, MAX_DISCONNECTS);
            if let Some(message) = self.in_flight.pop_front_if(|_| is_at_fault) {
                let reason = format!(
                    "a message to `{}` was sent {MAX_DISCONNECTS} times, and each time {}; it may be too large, or its topic forbidden",
                    excerpt(&message.address, 200),
                    error.reason
                );
                self.request.record(message, PublishOutcome::Denied(reason));
            }
        }
        self.in_flight.drain(..).rev().for_each(|message| self.request.unsent.push_front(message));
        last.is_some()
    }
}
