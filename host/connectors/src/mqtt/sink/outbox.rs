//! Some messages, until the broker has answered each of them or has denied one.
//!
//! Some brokers refuse a message only by hanging up. After that, the messages that were in flight go one at a
//! time, and one that costs several connections by itself counts as denied.

use std::collections::VecDeque;

use contextor_model::wording::{excerpt, grouped};

use crate::mqtt::client::{Ack, Cause, Connection, Loss};
use crate::net::{Answer, Answers, Publication};

const MOST_IN_FLIGHT: u16 = 1024;
/// For a broker that states no limit. Mosquitto holds no more for a client of 3.1.1.
const MOST_IN_FLIGHT_AT_QOS_2: u16 = 20;
const MOST_UNSENT_BYTES: usize = 256 << 10;
const MOST_STRIKES: u8 = 3;

pub struct Outbox {
    qos: u8,
    retain: bool,
    unsent: VecDeque<Publication>,
    in_flight: VecDeque<Publication>,
    answers: Answers,
    is_denied: bool,
    /// The rows before this one were in flight when the broker hung up.
    suspects_end: usize,
    /// A row, and how often the broker hung up while it alone was in flight.
    strikes: (usize, u8),
}

/// An id is free again once its message is answered, and the next outbox begins only then.
fn packet_id(message: &Publication) -> u16 {
    (message.row % usize::from(u16::MAX)) as u16 + 1
}

impl Outbox {
    pub fn new(qos: u8, retain: bool, unsent: VecDeque<Publication>) -> Self {
        let (in_flight, answers, strikes) = Default::default();
        Outbox { qos, retain, unsent, in_flight, answers, is_denied: false, suspects_end: 0, strikes }
    }

    pub fn is_done(&self) -> bool {
        (self.unsent.is_empty() || self.is_denied) && self.in_flight.is_empty()
    }

    pub fn is_denied(&self) -> bool {
        self.is_denied
    }

    /// With what was not sent.
    pub fn into_answers(self) -> (Answers, VecDeque<Publication>) {
        (self.answers, self.unsent)
    }

    fn answer(&mut self, message: Publication, answer: Answer) {
        self.is_denied |= matches!(answer, Answer::Denied(_));
        self.answers.push((message, answer));
    }

    /// As many as the broker will take now.
    pub fn send(&mut self, connection: &mut Connection) {
        let usual = if self.qos == 2 { MOST_IN_FLIGHT_AT_QOS_2 } else { MOST_IN_FLIGHT };
        let window = usize::from(connection.terms.most_in_flight.unwrap_or(usual));
        let largest = connection.terms.largest_packet.map_or(usize::MAX, |bytes| bytes as usize);
        while !self.is_denied
            && self.in_flight.len() < window
            && self.in_flight.front().is_none_or(|first| first.row >= self.suspects_end)
            && connection.out.unsent.len() < MOST_UNSENT_BYTES
            && let Some(message) = self.unsent.pop_front()
        {
            let (id, payload) = (packet_id(&message), message.payload.clone());
            if !connection.out.publish(id, &message.address, payload, self.qos, self.retain, largest) {
                let size = grouped(message.payload.len() as u64);
                let reason = format!("the message is larger than the broker allows, at {size} bytes");
                self.answer(message, Answer::Refused(reason));
            } else if self.qos > 0 {
                self.in_flight.push_back(message);
            } else {
                self.answer(message, Answer::Accepted);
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
        let place = self.in_flight.iter().position(|message| packet_id(message) == id);
        if let Some(message) = place.and_then(|place| self.in_flight.remove(place)) {
            let answer = match objection {
                None => Answer::Accepted,
                Some(Loss { cause: Cause::Denied, reason }) => Answer::Denied(format!(
                    "the broker denies `{}`: {reason}",
                    excerpt(&message.address, 200)
                )),
                Some(Loss { reason, .. }) => Answer::Refused(format!("the broker refused it: {reason}")),
            };
            self.answer(message, answer);
        }
        Ok(())
    }

    /// Takes back what was in flight, and says whether one of those messages may be the cause.
    pub fn recall(&mut self, loss: &Loss) -> bool {
        let last = self.in_flight.back().filter(|_| loss.cause != Cause::Passing).map(|last| last.row);
        if let Some(row) = last {
            self.suspects_end = self.suspects_end.max(row + 1);
            if self.in_flight.len() == 1 {
                self.strikes = (row, if self.strikes.0 == row { self.strikes.1 + 1 } else { 1 });
            }
            let is_out = self.strikes == (row, MOST_STRIKES);
            if let Some(message) = self.in_flight.pop_front_if(|_| is_out) {
                let reason = format!(
                    "a message to `{}` was sent {MOST_STRIKES} times, and each time {}; it may be too large, or its topic forbidden",
                    excerpt(&message.address, 200),
                    loss.reason
                );
                self.answer(message, Answer::Denied(reason));
            }
        }
        self.in_flight.drain(..).rev().for_each(|message| self.unsent.push_front(message));
        last.is_some()
    }
}
