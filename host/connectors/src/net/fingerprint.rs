//! Tells a message that is delivered again from another one, as far as its content can.

use std::collections::VecDeque;
use std::hash::Hasher;

use contextor_model::connector::Message;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3Default;

const MOST_RECENT: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint([u8; 8]);

impl Fingerprint {
    /// `marks` are whatever else the broker keeps the same when it delivers the message again.
    pub fn of(message: &Message, marks: &[&[u8]]) -> Self {
        let headers = message.headers.iter().flat_map(|(name, value)| [name.as_bytes(), value]);
        let mut hasher = Xxh3Default::new();
        for part in [message.topic.as_bytes(), &message.payload].iter().chain(marks).copied().chain(headers) {
            hasher.update(&(part.len() as u64).to_le_bytes());
            hasher.update(part);
        }
        Fingerprint(hasher.finish().to_le_bytes())
    }
}

/// The last messages that were stored. They show whether publishers send the same thing more than once.
#[derive(Default, Serialize, Deserialize)]
pub struct RecentMessages(VecDeque<Fingerprint>);

impl RecentMessages {
    pub fn push(&mut self, message: Fingerprint) {
        if self.0.len() >= MOST_RECENT {
            self.0.pop_front();
        }
        self.0.push_back(message);
    }

    /// Whether these messages were stored more than once in this order. There must be at least one.
    pub fn has_twice(&self, messages: &[Fingerprint]) -> bool {
        let starts = 0..(self.0.len() + 1).saturating_sub(messages.len());
        starts.filter(|start| self.0.range(*start..start + messages.len()).eq(messages)).nth(1).is_some()
    }

    /// Whether any `length` messages were followed at once by the same ones.
    pub fn has_echo(&self, length: usize) -> bool {
        let mut equal = 0;
        self.0.iter().zip(self.0.iter().skip(length)).any(|(earlier, later)| {
            equal = if earlier == later { equal + 1 } else { 0 };
            equal == length
        })
    }
}
