//! Finds the messages that are already stored among those that a queue redelivers.
//!
//! The redelivered flag says only that some consumer may have had the message. But acknowledgements are cumulative
//! and a queue keeps its order. So the redeliveries after a lost subscription begin with a *suffix* of its unconfirmed
//! messages, and continue with messages that were never stored. Flagged messages are therefore held while they match
//! the start of such a suffix, and dropped once they match all of it. They are kept if publishers could as well have
//! sent the same messages twice.

use contextor_model::connector::Message;

use super::delivery::AmqpDelivery;
use super::state::{EndedSubscription, QueueEvent, QueueState};
use crate::messaging::LoggedState;

/// Filters the deliveries of one subscription.
#[derive(Default)]
pub struct RedeliveryFilter {
    held: Vec<AmqpDelivery>,
    /// The suffixes that begin with the held messages. Each is an ended subscription's index, and the suffix's length.
    suffixes: Vec<(usize, usize)>,
    /// The current run of flagged messages has proved to be new.
    are_new: bool,
    /// The messages to store, and the number that were dropped. The caller takes both.
    pub kept: Vec<Message>,
    pub dropped: usize,
    /// The tag of the last delivery that was kept or dropped.
    pub last_tag: u64,
}

impl RedeliveryFilter {
    pub fn is_holding(&self) -> bool {
        !self.held.is_empty()
    }

    pub fn push(&mut self, delivery: AmqpDelivery, state: &mut LoggedState<QueueState>) {
        if !delivery.is_redelivered || self.are_new {
            self.are_new = delivery.is_redelivered;
            self.release(state);
            return self.keep(delivery, state);
        }
        if self.held.is_empty() {
            let suffixes_of = |(index, ended): (usize, &EndedSubscription)| {
                (ended.unacknowledged.max(1)..=ended.messages.len()).map(move |count| (index, count))
            };
            self.suffixes = state.ended.iter().enumerate().flat_map(suffixes_of).collect();
        }
        let matched = self.held.len();
        self.suffixes.retain(|&(ended, count)| {
            let messages = &state.ended[ended].messages;
            messages[messages.len() - count + matched] == delivery.fingerprint
        });
        self.held.push(delivery);
        // The shortest suffix that matches drops the fewest messages.
        if let Some(&(ended, count)) = self.suffixes.iter().rfind(|(_, count)| *count == self.held.len()) {
            self.settle(ended, count, state);
        } else if self.suffixes.is_empty() {
            self.are_new = true;
            self.release(state);
        }
    }

    /// Keeps the held messages, as when the rest of the suffix went to another consumer.
    pub fn release(&mut self, state: &mut LoggedState<QueueState>) {
        std::mem::take(&mut self.held).into_iter().for_each(|delivery| self.keep(delivery, state));
    }

    /// Called when the held messages equal the last `count` messages of the ended subscription at this index.
    fn settle(&mut self, ended: usize, count: usize, state: &mut LoggedState<QueueState>) {
        let EndedSubscription { messages, unacknowledged } = &state.ended[ended];
        let may_be_new = state.recent.contains_twice(&messages[messages.len() - count..])
            || state.recent.has_repeated_sequence(count);
        let certain = if may_be_new { *unacknowledged } else { count };
        let last_tag = self.held.last().map_or(self.last_tag, |last| last.tag);
        self.held.truncate(count - certain);
        self.release(state);
        if certain > 0 {
            state.record(QueueEvent::Redelivered { ended, count: certain });
        }
        (self.dropped, self.last_tag) = (self.dropped + certain, last_tag);
    }

    fn keep(&mut self, delivery: AmqpDelivery, state: &mut LoggedState<QueueState>) {
        state.record(QueueEvent::Stored(delivery.fingerprint));
        self.last_tag = delivery.tag;
        self.kept.push(delivery.message);
    }
}
