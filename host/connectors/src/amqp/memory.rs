//! What a source remembers of its queue, across subscriptions and runs.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::net::{Fingerprint, RecentMessages, SessionState};

const MOST_UNCONFIRMED: usize = 8192;
const MOST_LOST: usize = 4;

#[derive(Default, Serialize, Deserialize)]
pub struct Memory {
    pub queue: String,
    /// The messages of the present subscription that are stored, and whose acknowledgement the broker is not known to
    /// have read.
    pub unconfirmed: VecDeque<Fingerprint>,
    /// The same of subscriptions that are over, oldest first. None is empty.
    pub lost: Vec<Lost>,
    pub recent: RecentMessages,
    /// If the queue is a stream.
    pub position: Option<Position>,
}

#[derive(Serialize, Deserialize)]
pub struct Lost {
    pub messages: Vec<Fingerprint>,
    /// So many of the last were certainly never acknowledged. After a crash that is known of none.
    pub unacknowledged: usize,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Position {
    /// The stream is wanted from this time on, and has brought nothing yet.
    Since(i64),
    /// The last message that is stored, and when it came.
    At { offset: u64, message: Fingerprint, time: i64 },
    /// The stream no longer has that message, because it was made anew or emptied. It is wanted from its start.
    Missing { offset: u64, time: i64 },
}

#[derive(Serialize, Deserialize)]
pub enum Event {
    /// It reads another queue from now on.
    Queue(String),
    Stored(Fingerprint),
    /// The end of a lost subscription's messages has come again, and belongs to the present one now.
    Returned {
        lost: usize,
        count: usize,
    },
    /// All but so many of the present subscription's messages are confirmed.
    Confirmed {
        but: usize,
    },
    Ended {
        unacknowledged: usize,
    },
    /// The broker has had time to notice the loss of every earlier subscription.
    Settled,
    Position(Option<Position>),
}

impl Memory {
    fn keep_last(&mut self, count: usize) {
        self.unconfirmed.drain(..self.unconfirmed.len().saturating_sub(count));
    }
}

impl SessionState for Memory {
    const MAGIC: &[u8; 8] = b"CXAMQP01";
    type Event = Event;

    fn apply(&mut self, event: &Event) {
        match *event {
            Event::Queue(ref queue) => *self = Memory { queue: queue.clone(), ..Memory::default() },
            Event::Stored(message) => {
                self.unconfirmed.push_back(message);
                self.keep_last(MOST_UNCONFIRMED);
                self.recent.push(message);
            }
            Event::Returned { lost, count } if lost < self.lost.len() => {
                let Lost { messages, .. } = self.lost.remove(lost);
                self.unconfirmed.extend(&messages[messages.len().saturating_sub(count)..]);
            }
            Event::Confirmed { but } => self.keep_last(but),
            Event::Ended { unacknowledged } if !self.unconfirmed.is_empty() => {
                let unacknowledged = unacknowledged.min(self.unconfirmed.len());
                self.lost.push(Lost { messages: self.unconfirmed.drain(..).collect(), unacknowledged });
                self.lost.drain(..self.lost.len().saturating_sub(MOST_LOST));
            }
            Event::Settled => self.lost.clear(),
            Event::Position(position) => self.position = position,
            Event::Returned { .. } | Event::Ended { .. } => {}
        }
    }
}
