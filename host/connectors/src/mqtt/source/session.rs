//! What a source remembers of its session, across connections and runs: the messages that the broker may send again,
//! and when the broker was last heard from.
//!
//! A broker sends an unacknowledged message again with the DUP flag and the same packet id. The flag alone proves
//! nothing, since the first try may never have been stored. The id alone proves nothing either, since it is used again
//! once it is acknowledged. So a message is dropped only if it has the flag, and its id and content are those of a
//! stored message whose acknowledgement the broker is not known to have read.

use std::collections::VecDeque;

use contextor_model::connector::{Feed, Gap, Link, SessionUpdate};
use contextor_model::time::{MINUTE, SECOND, format_duration, wall_clock};
use serde::{Deserialize, Serialize};

use crate::mqtt::client::{Ack, Delivery};
use crate::net::{Fingerprint, Logged, RecentMessages, SessionState};

/// Four times what a broker is allowed to send ahead in version 5.
const MOST_UNCONFIRMED: usize = 16_384;

/// How old the stored time of the last contact may be, while messages come and while none do.
const CONTACT_AGE: (i64, i64) = (SECOND, MINUTE);

/// Stored messages are numbered in the order of their arrival.
#[derive(Default, Serialize, Deserialize)]
struct State {
    /// The stored messages from the number `confirmed` on.
    unconfirmed: VecDeque<Fingerprint>,
    confirmed: u64,
    recent: RecentMessages,
    /// None until it has first subscribed.
    last_contact: Option<i64>,
    /// The broker has forgotten the subscription, and has not yet confirmed a new one.
    gap_began: Option<i64>,
}

#[derive(Serialize, Deserialize)]
enum Event {
    Stored(Fingerprint),
    /// The messages before this number will not come again.
    Confirmed(u64),
    Contact(i64),
    Forgotten,
    Subscribed(i64),
}

impl State {
    fn next_number(&self) -> u64 {
        self.confirmed + self.unconfirmed.len() as u64
    }

    fn confirm(&mut self, before: u64) {
        while self.confirmed < before && self.unconfirmed.pop_front().is_some() {
            self.confirmed += 1;
        }
    }
}

impl SessionState for State {
    const MAGIC: &[u8; 8] = b"CXMQTT01";
    type Event = Event;

    fn apply(&mut self, event: &Event) {
        match *event {
            Event::Stored(message) => {
                self.unconfirmed.push_back(message);
                self.recent.push(message);
                self.confirm(self.next_number().saturating_sub(MOST_UNCONFIRMED as u64));
            }
            Event::Confirmed(before) => self.confirm(before),
            Event::Contact(time) => self.last_contact = Some(time),
            Event::Forgotten => {
                self.confirm(u64::MAX);
                self.gap_began = self.gap_began.or(self.last_contact);
            }
            Event::Subscribed(time) => (self.last_contact, self.gap_began) = (Some(time), None),
        }
    }
}

pub struct Memory {
    state: Logged<State>,
    /// When the present connection last brought a packet.
    heard: Option<i64>,
}

impl Memory {
    pub fn restore(feed: &Feed) -> Self {
        Memory { state: Logged::restore(feed), heard: None }
    }

    pub fn has_update(&self) -> bool {
        self.state.has_update()
    }

    pub fn take_update(&mut self) -> Option<SessionUpdate> {
        self.state.take_update()
    }

    /// Gives the message's number, and whether it is new. The caller must store a new one.
    pub fn admit(&mut self, delivery: &Delivery, ack: Ack) -> (u64, bool) {
        let message = Fingerprint::of(&delivery.message, &[&ack.packet_id().to_le_bytes()]);
        let State { unconfirmed, confirmed, recent, .. } = &*self.state;
        let stored = delivery.is_resent.then(|| unconfirmed.iter().position(|it| *it == message)).flatten();
        // A broker that soon uses an id again can give it to an equal reading. To keep that is the lesser evil.
        if let Some(place) = stored.filter(|_| !recent.has_twice(&[message])) {
            return (confirmed + place as u64, false);
        }
        let number = self.state.next_number();
        self.state.record(Event::Stored(message));
        (number, true)
    }

    /// The broker has read the acknowledgement of this message. It gets them in order.
    pub fn confirm(&mut self, number: u64) {
        self.state.record(Event::Confirmed(number + 1));
    }

    pub fn connected(&mut self, has_session: bool) {
        if !has_session {
            self.state.record(Event::Forgotten);
        }
        // Messages are dropped only behind an update, whose fsync covers all that an earlier run left unsynced.
        self.state.record(Event::Confirmed(0));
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
        self.state.record(Event::Subscribed(ended));
    }

    pub fn heard(&mut self, has_messages: bool) {
        let (now, age) = (wall_clock(), if has_messages { CONTACT_AGE.0 } else { CONTACT_AGE.1 });
        self.heard = Some(now);
        if self.state.last_contact.is_some_and(|last| now - last > age) {
            self.state.record(Event::Contact(now));
        }
    }

    /// `was_broken`: else the connection was sound until now.
    pub fn disconnected(&mut self, was_broken: bool) {
        let heard = self.heard.take().map(|heard| if was_broken { heard } else { wall_clock() });
        if let Some(time) = heard.filter(|_| self.state.last_contact.is_some()) {
            self.state.record(Event::Contact(time));
        }
    }
}
