//! Recognises a redelivered message by a hash of its content.

use std::collections::VecDeque;
use std::hash::Hasher;

use contextor_model::connector::Message;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3Default;

const MAX_RECENT: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MessageFingerprint([u8; 8]);

impl MessageFingerprint {
    /// `properties` are the other values that the broker keeps the same when it redelivers the message.
    pub fn of(message: &Message, properties: &[&[u8]]) -> Self {
        let headers = message.headers.iter().flat_map(|(name, value)| [name.as_bytes(), value]);
        let mut hasher = Xxh3Default::new();
        for part in
            [message.topic.as_bytes(), &message.payload].iter().chain(properties).copied().chain(headers)
        {
            hasher.update(&(part.len() as u64).to_le_bytes());
            hasher.update(part);
        }
        MessageFingerprint(hasher.finish().to_le_bytes())
    }
}

/// The fingerprints of the last stored messages. They show whether publishers send identical messages.
#[derive(Default, Serialize, Deserialize)]
pub struct RecentMessages(VecDeque<MessageFingerprint>);

impl RecentMessages {
    pub fn push(&mut self, message: MessageFingerprint) {
        if self.0.len() >= MAX_RECENT {
            self.0.pop_front();
        }
        self.0.push_back(message);
    }

    /// Whether this sequence of messages was stored more than once. `messages` must not be empty.
    pub fn contains_twice(&self, messages: &[MessageFingerprint]) -> bool {
        let starts = 0..(self.0.len() + 1).saturating_sub(messages.len());
        starts.filter(|start| self.0.range(*start..start + messages.len()).eq(messages)).nth(1).is_some()
    }

    /// Whether any sequence of `length` messages was directly followed by an identical sequence.
    pub fn has_repeated_sequence(&self, length: usize) -> bool {
        let mut equal = 0;
        self.0.iter().zip(self.0.iter().skip(length)).any(|(earlier, later)| {
            equal = if earlier == later { equal + 1 } else { 0 };
            equal == length
        })
    }
}
