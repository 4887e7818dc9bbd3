//! Finds the stored messages among those that a queue delivers again.
//!
//! The broker's flag says only that somebody may have had a message. But acknowledgements are cumulative and a queue
//! keeps its order, so what a lost subscription gives back begins with the *end* of its unconfirmed messages, and goes on
//! with those that were never stored. Flagged messages are therefore held while they match the beginning of such an end,
//! and dropped once they have matched all of it. They are kept if publishers could as well have sent them twice.

use contextor_model::connector::Message;

use super::incoming::Incoming;
use super::memory::{Event, Lost, Memory};
use crate::net::Logged;

/// For one subscription.
#[derive(Default)]
pub struct Redeliveries {
    held: Vec<Incoming>,
    /// The ends that begin with what is held: each as a lost subscription's index, and a count of its last messages.
    ends: Vec<(usize, usize)>,
    /// The flagged messages that are coming now have proved to be new.
    are_new: bool,
    /// What is to be stored, and how many were dropped. The caller takes both.
    pub kept: Vec<Message>,
    pub dropped: usize,
    /// Of the last delivery that is kept or dropped.
    pub last_tag: u64,
}

impl Redeliveries {
    pub fn is_holding(&self) -> bool {
        !self.held.is_empty()
    }

    pub fn push(&mut self, incoming: Incoming, memory: &mut Logged<Memory>) {
        if !incoming.is_redelivered || self.are_new {
            self.are_new = incoming.is_redelivered;
            self.release(memory);
            return self.keep(incoming, memory);
        }
        if self.held.is_empty() {
            let ends_of = |(index, lost): (usize, &Lost)| {
                (lost.unacknowledged.max(1)..=lost.messages.len()).map(move |count| (index, count))
            };
            self.ends = memory.lost.iter().enumerate().flat_map(ends_of).collect();
        }
        let matched = self.held.len();
        self.ends.retain(|&(lost, count)| {
            let messages = &memory.lost[lost].messages;
            messages[messages.len() - count + matched] == incoming.fingerprint
        });
        self.held.push(incoming);
        // The shortest end that fits drops the fewest.
        if let Some(&(lost, count)) = self.ends.iter().rfind(|(_, count)| *count == self.held.len()) {
            self.settle(lost, count, memory);
        } else if self.ends.is_empty() {
            self.are_new = true;
            self.release(memory);
        }
    }

    /// Keeps what is held, as when the rest of it went to another consumer.
    pub fn release(&mut self, memory: &mut Logged<Memory>) {
        std::mem::take(&mut self.held).into_iter().for_each(|incoming| self.keep(incoming, memory));
    }

    /// What is held equals the last `count` messages of that lost subscription.
    fn settle(&mut self, lost: usize, count: usize, memory: &mut Logged<Memory>) {
        let Lost { messages, unacknowledged } = &memory.lost[lost];
        let may_be_new =
            memory.recent.has_twice(&messages[messages.len() - count..]) || memory.recent.has_echo(count);
        let certain = if may_be_new { *unacknowledged } else { count };
        let last_tag = self.held.last().map_or(self.last_tag, |last| last.tag);
        self.held.truncate(count - certain);
        self.release(memory);
        if certain > 0 {
            memory.record(Event::Returned { lost, count: certain });
        }
        (self.dropped, self.last_tag) = (self.dropped + certain, last_tag);
    }

    fn keep(&mut self, incoming: Incoming, memory: &mut Logged<Memory>) {
        memory.record(Event::Stored(incoming.fingerprint));
        self.last_tag = incoming.tag;
        self.kept.push(incoming.message);
    }
}
