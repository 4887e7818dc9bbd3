//! The messages of one write, until each is confirmed or refused.
//!
//! Some brokers refuse a message only by hanging up. After that, the messages that were in flight go one at a
//! time, and one that costs several connections by itself is refused.

use std::collections::VecDeque;

use bytes::Bytes;
use contextor_model::connector::Refusal;
use contextor_model::wording::grouped;

use crate::mqtt::client::{Ack, Cause, Connection, Loss};

const MOST_IN_FLIGHT: u16 = 1024;
/// For a broker that states no limit. Mosquitto holds no more for a client of 3.1.1.
const MOST_IN_FLIGHT_AT_QOS_2: u16 = 20;
const MOST_UNSENT_BYTES: usize = 256 << 10;
const MOST_STRIKES: u8 = 3;

pub struct Outbox {
    qos: u8,
    retain: bool,
    unsent: VecDeque<Letter>,
    in_flight: VecDeque<Letter>,
    refusals: Vec<Refusal>,
    /// The rows before this one were in flight when the broker hung up.
    suspects_end: usize,
}

struct Letter {
    row: usize,
    topic: String,
    payload: Bytes,
    /// How often the broker hung up while this alone was in flight.
    strikes: u8,
}

impl Letter {
    /// An id is free again once its message is confirmed, and a write ends only then.
    fn packet_id(&self) -> u16 {
        (self.row % usize::from(u16::MAX)) as u16 + 1
    }
}

impl Outbox {
    pub fn new(qos: u8, retain: bool) -> Self {
        let (unsent, in_flight) = Default::default();
        Outbox { qos, retain, unsent, in_flight, refusals: Vec::new(), suspects_end: 0 }
    }

    pub fn add(&mut self, row: usize, topic: String, payload: Bytes) {
        self.unsent.push_back(Letter { row, topic, payload, strikes: 0 });
    }

    pub fn refuse(&mut self, row: usize, reason: String) {
        self.refusals.push(Refusal { row, reason });
    }

    pub fn is_empty(&self) -> bool {
        self.unsent.is_empty() && self.in_flight.is_empty()
    }

    pub fn into_refusals(mut self) -> Vec<Refusal> {
        self.refusals.sort_by_key(|refusal| refusal.row);
        self.refusals
    }

    /// As many as the broker will take now.
    pub fn send(&mut self, connection: &mut Connection) {
        let usual = if self.qos == 2 { MOST_IN_FLIGHT_AT_QOS_2 } else { MOST_IN_FLIGHT };
        let window = usize::from(connection.terms.most_in_flight.unwrap_or(usual));
        let largest = connection.terms.largest_packet.map_or(usize::MAX, |bytes| bytes as usize);
        while self.in_flight.len() < window
            && self.in_flight.front().is_none_or(|first| first.row >= self.suspects_end)
            && connection.out.unsent.len() < MOST_UNSENT_BYTES
            && let Some(letter) = self.unsent.pop_front()
        {
            let (id, payload) = (letter.packet_id(), letter.payload.clone());
            if !connection.out.publish(id, &letter.topic, payload, self.qos, self.retain, largest) {
                let size = grouped(letter.payload.len() as u64);
                self.refuse(
                    letter.row,
                    format!("the message is larger than the broker allows, at {size} bytes"),
                );
            } else if self.qos > 0 {
                self.in_flight.push_back(letter);
            }
        }
    }

    /// At QoS 2 only PUBCOMP confirms: until PUBREL, a broker may keep the message in a session that we lose.
    pub fn take(
        &mut self,
        ack: Ack,
        outcome: Result<(), Loss>,
        connection: &mut Connection,
    ) -> Result<(), Loss> {
        let id = match ack {
            Ack::Received(id) if outcome.is_ok() => {
                connection.out.ack(Ack::Released(id));
                return Ok(());
            }
            Ack::Taken(id) | Ack::Received(id) | Ack::Completed(id) => id,
            Ack::Released(_) => return Err(Loss::malformed()),
        };
        let objection = match outcome {
            Err(loss) if !loss.is_refusal() => return Err(loss),
            outcome => outcome.err(),
        };
        let place = self.in_flight.iter().position(|letter| letter.packet_id() == id);
        if let Some((letter, objection)) = place.and_then(|place| self.in_flight.remove(place)).zip(objection)
        {
            self.refuse(letter.row, format!("the broker refused it: {}", objection.reason));
        }
        Ok(())
    }

    /// Takes back what was in flight, and says whether one of those messages may be the cause.
    pub fn recall(&mut self, loss: &Loss) -> bool {
        let last = self.in_flight.back().filter(|_| loss.cause != Cause::Passing).map(|last| last.row);
        if let Some(row) = last {
            self.suspects_end = self.suspects_end.max(row + 1);
            if let [alone] = self.in_flight.make_contiguous() {
                alone.strikes += 1;
                if alone.strikes == MOST_STRIKES {
                    self.in_flight.clear();
                    let reason = format!("it was sent {MOST_STRIKES} times, and each time {}", loss.reason);
                    self.refuse(row, format!("{reason}; it may be too large, or its topic forbidden"));
                }
            }
        }
        self.in_flight.drain(..).rev().for_each(|letter| self.unsent.push_front(letter));
        last.is_some()
    }
}
