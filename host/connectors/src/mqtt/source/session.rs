//! What a source remembers of its session, across connections and runs: the messages that the broker may send again,
//! and when the broker was last heard from.
//!
//! A broker sends an unacknowledged message again with the DUP flag and the same packet id. The flag alone proves
//! nothing, since the first delivery may never have been stored. The id alone proves nothing either, since ids are
//! reused once they are acknowledged. So a message is dropped only if it has the flag, and its id and content are those
//! of a stored message whose acknowledgement the broker is not known to have read.

use std::collections::VecDeque;

use contextor_model::connector::{Feed, Gap, Link};
use contextor_model::time::{MINUTE, SECOND, format_duration, wall_clock};
use serde::{Deserialize, Serialize};

use crate::messaging::{LoggedState, MessageFingerprint, RecentMessages, SessionState};
use crate::mqtt::client::{Ack, MqttDelivery};

/// Four times the receive maximum that the client states in version 5.
const MAX_UNCONFIRMED: usize = 16_384;

/// How stale the stored time of the last contact may become, while messages arrive and while none do.
const CONTACT_AGE_WHEN_BUSY: i64 = SECOND;
const CONTACT_AGE_WHEN_IDLE: i64 = MINUTE;

/// Stored messages are numbered in the order of their arrival.
#[derive(Default, Serialize, Deserialize)]
pub struct MqttSessionState {
    /// The stored messages, starting at the sequence number `confirmed`.
    unconfirmed: VecDeque<MessageFingerprint>,
    confirmed: u64,
    recent: RecentMessages,
    /// None until the source has subscribed for the first time.
    last_contact: Option<i64>,
    /// Some while the broker has forgotten the subscription and has not yet confirmed a new one.
    gap_began: Option<i64>,
}

#[derive(Serialize, Deserialize)]
pub enum SessionEvent {
    Stored(MessageFingerprint),
    /// The messages before this number will not come again.
    Confirmed(u64),
    Contact(i64),
    Forgotten,
    Subscribed(i64),
}

impl MqttSessionState {
    fn next_number(&self) -> u64 {
        self.confirmed + self.unconfirmed.len() as u64
    }

    fn confirm(&mut self, before: u64) {
        while self.confirmed < before && self.unconfirmed.pop_front().is_some() {
            self.confirmed += 1;
        }
    }
}

impl SessionState for MqttSessionState {
    const MAGIC: &[u8; 8] = b"CXMQTT01";
    type Event = SessionEvent;

    fn apply(&mut self, event: &SessionEvent) {
        match *event {
            SessionEvent::Stored(message) => {
                self.unconfirmed.push_back(message);
                self.recent.push(message);
                self.confirm(self.next_number().saturating_sub(MAX_UNCONFIRMED as u64));
            }
            SessionEvent::Confirmed(before) => self.confirm(before),
            SessionEvent::Contact(time) => self.last_contact = Some(time),
            SessionEvent::Forgotten => {
                self.confirm(u64::MAX);
                self.gap_began = self.gap_began.or(self.last_contact);
            }
            SessionEvent::Subscribed(time) => (self.last_contact, self.gap_began) = (Some(time), None),
        }
    }
}

pub struct SessionTracker {
    pub state: LoggedState<MqttSessionState>,
    /// When the current connection last received a packet.
    last_packet: Option<i64>,
}

impl SessionTracker {
    pub fn restore(feed: &Feed) -> Self {
        SessionTracker { state: LoggedState::restore(feed), last_packet: None }
    }

    /// Returns the message's sequence number, and whether the message is new. The caller must store a new message.
    pub fn admit(&mut self, delivery: &MqttDelivery, ack: Ack) -> (u64, bool) {
        let message = MessageFingerprint::of(&delivery.message, &[&ack.packet_id().to_le_bytes()]);
        let MqttSessionState { unconfirmed, confirmed, recent, .. } = &*self.state;
        let stored =
            delivery.is_duplicate.then(|| unconfirmed.iter().position(|it| *it == message)).flatten();
        // A broker that soon reuses ids may give one to an identical reading. A duplicate is better than a loss.
        if let Some(index) = stored.filter(|_| !recent.contains_twice(&[message])) {
            return (confirmed + index as u64, false);
        }
        let number = self.state.next_number();
        self.state.record(SessionEvent::Stored(message));
        (number, true)
    }

    /// Records that the broker has read the acknowledgement of this message, and so of all earlier ones.
    pub fn confirm(&mut self, number: u64) {
        self.state.record(SessionEvent::Confirmed(number + 1));
    }

    pub fn connected(&mut self, has_session: bool) {
        if !has_session {
            self.state.record(SessionEvent::Forgotten);
        }
        // Forces an update before any message is dropped. Its fsync covers all that an earlier run left unsynced.
        self.state.record(SessionEvent::Confirmed(0));
    }

    /// `expiry` is how long the broker keeps a session, in seconds, if it has any such limit.
    pub fn subscribed(&mut self, expiry: Option<u32>, link: &Link) {
        let ended = wall_clock();
        if let Some(began) = self.state.gap_began {
            let reason = match expiry
                .map(|seconds| i64::from(seconds) * SECOND)
                .filter(|it| ended - began > *it)
            {
                Some(expiry) => format!("the broker keeps a session for only {}", format_duration(expiry)),
                None => "the broker had forgotten the subscription and its queue".into(),
            };
            link.gap(Gap { began, ended, reason });
        }
        self.state.record(SessionEvent::Subscribed(ended));
    }

    pub fn note_packet(&mut self, has_messages: bool) {
        let (now, age) =
            (wall_clock(), if has_messages { CONTACT_AGE_WHEN_BUSY } else { CONTACT_AGE_WHEN_IDLE });
        self.last_packet = Some(now);
        if self.state.last_contact.is_some_and(|last| now - last > age) {
            self.state.record(SessionEvent::Contact(now));
        }
    }

    /// Unless it `was_broken`, the connection is known to have worked until now.
    pub fn disconnected(&mut self, was_broken: bool) {
        let last_packet =
            self.last_packet.take().map(|last_packet| if was_broken { last_packet } else { wall_clock() });
        if let Some(time) = last_packet.filter(|_| self.state.last_contact.is_some()) {
            self.state.record(SessionEvent::Contact(time));
        }
    }
}
