//! What a source stores about its queue, across subscriptions and runs.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::messaging::{MessageFingerprint, RecentMessages, SessionState};

const MAX_UNCONFIRMED: usize = 8192;
const MAX_ENDED: usize = 4;

#[derive(Default, Serialize, Deserialize)]
pub struct QueueState {
    pub queue: String,
    /// The stored messages of the current subscription whose acknowledgement the broker is not known to have read.
    pub unconfirmed: VecDeque<MessageFingerprint>,
    /// The unconfirmed messages of earlier subscriptions, oldest first. No entry is empty.
    pub ended: Vec<EndedSubscription>,
    pub recent: RecentMessages,
    /// Some if the queue is a stream.
    pub stream_offset: Option<StreamOffset>,
}

#[derive(Serialize, Deserialize)]
pub struct EndedSubscription {
    pub messages: Vec<MessageFingerprint>,
    /// How many of the last messages were certainly never acknowledged. It is 0 after a crash, when that is unknown.
    pub unacknowledged: usize,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum StreamOffset {
    /// Read the stream from this time on. No message has come yet.
    Since(i64),
    /// The last message that is stored, and when it came.
    At { offset: u64, message: MessageFingerprint, time: i64 },
    /// The stream no longer has that message, because it was recreated or emptied. Read it from its start.
    Missing { offset: u64, time: i64 },
}

#[derive(Serialize, Deserialize)]
pub enum QueueEvent {
    /// The source reads another queue from now on.
    Queue(String),
    Stored(MessageFingerprint),
    /// The last `count` messages of an ended subscription were redelivered, and now belong to the current one.
    Redelivered {
        ended: usize,
        count: usize,
    },
    /// The current subscription's messages are confirmed, except the last `but`.
    Confirmed {
        but: usize,
    },
    Ended {
        unacknowledged: usize,
    },
    /// The broker has had time to notice the loss of every earlier subscription.
    Settled,
    StreamOffset(Option<StreamOffset>),
}

impl QueueState {
    fn keep_last(&mut self, count: usize) {
        self.unconfirmed.drain(..self.unconfirmed.len().saturating_sub(count));
    }
}

impl SessionState for QueueState {
    const MAGIC: &[u8; 8] = b"CXAMQP01";
    type Event = QueueEvent;

    fn apply(&mut self, event: &QueueEvent) {
        match *event {
            QueueEvent::Queue(ref queue) => {
                *self = QueueState { queue: queue.clone(), ..QueueState::default() }
            }
            QueueEvent::Stored(message) => {
                self.unconfirmed.push_back(message);
                self.keep_last(MAX_UNCONFIRMED);
                self.recent.push(message);
            }
            QueueEvent::Redelivered { ended, count } if ended < self.ended.len() => {
                let EndedSubscription { messages, .. } = self.ended.remove(ended);
                self.unconfirmed.extend(&messages[messages.len().saturating_sub(count)..]);
            }
            QueueEvent::Confirmed { but } => self.keep_last(but),
            QueueEvent::Ended { unacknowledged } if !self.unconfirmed.is_empty() => {
                let unacknowledged = unacknowledged.min(self.unconfirmed.len());
                self.ended.push(EndedSubscription {
                    messages: self.unconfirmed.drain(..).collect(),
                    unacknowledged,
                });
                self.ended.drain(..self.ended.len().saturating_sub(MAX_ENDED));
            }
            QueueEvent::Settled => self.ended.clear(),
            QueueEvent::StreamOffset(stream_offset) => self.stream_offset = stream_offset,
            QueueEvent::Redelivered { .. } | QueueEvent::Ended { .. } => {}
        }
    }
}
