//! Decides whose fault it is when a broker denies a message's address, which is its topic or routing key.
//!
//! A broker answers the same way for one forbidden address as for a user who has lost all rights. So a denial is the
//! row's fault only if the broker has never accepted the address, accepts another message (a probe) after denying it,
//! and then denies the address again. Any other denial is an outage, and the row is held.

use std::collections::{HashMap, HashSet, VecDeque};
use std::pin::pin;

use arrow_array::RecordBatch;
use contextor_model::connector::{Error, Link, Lookahead, Refusal, WriterContext};
use tokio::time::sleep;
use xxhash_rust::xxh3::xxh3_64;

use super::publisher::{OutgoingMessage, PublishOutcome, PublishReport, Publisher};
use crate::net::Backoff;

const MAX_ADDRESSES: usize = 100_000;
const MAX_PROBES_PER_PAUSE: usize = 16;
/// At the end of the input there may be no message left to probe with. Up to this many denied addresses then count
/// as bad.
const MAX_DENIED_AT_END: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
enum AddressStatus {
    Accepted,
    /// First denied when the broker had accepted this many messages.
    DeniedAfter(u64),
}

/// Remembers which addresses the broker has accepted and denied, across the writes of one sink.
pub struct DenialTracker {
    link: Link,
    peer: String,
    lookahead: Lookahead,
    /// Keyed by [`Self::key_of`].
    statuses: HashMap<u64, AddressStatus>,
    /// How many messages the broker has accepted.
    accepted: u64,
    /// A payload up to this size is not denied for its size.
    safe_bytes: usize,
    /// The digests of messages of later writes that were accepted as probes.
    sent_ahead: Vec<u64>,
}

/// The state of the search for a probe. It starts afresh whenever a denial is resolved.
#[derive(Default)]
struct ProbeSearch {
    denied: HashSet<u64>,
    /// How many rows after the current write have been looked at.
    rows_ahead: usize,
    backoff: Backoff,
}

impl DenialTracker {
    /// Pass `usize::MAX` as `safe_bytes` for a broker that always says so when a message is too large.
    pub fn new(context: &WriterContext, peer: String, safe_bytes: usize) -> Self {
        let (link, lookahead) = (context.link.clone(), context.lookahead.clone());
        let (statuses, sent_ahead) = Default::default();
        DenialTracker { link, peer, lookahead, statuses, accepted: 0, safe_bytes, sent_ahead }
    }

    /// Returns once every row is accepted or refused.
    pub async fn write(&mut self, publisher: &Publisher, rows: &RecordBatch) -> Result<Vec<Refusal>, Error> {
        let (mut queue, mut refusals) = publisher.messages(rows);
        queue.retain(|message| {
            let index = self.sent_ahead.iter().position(|sent| *sent == message.digest());
            index.map(|index| self.sent_ahead.swap_remove(index)).is_none()
        });
        let (mut search, mut is_down) = (ProbeSearch::default(), false);
        while !queue.is_empty() {
            let rest = queue.split_off(if search.denied.is_empty() { queue.len() } else { 1 });
            let denial = self.send(publisher, &mut queue, &mut refusals).await?;
            queue.extend(rest);
            let key = queue.front().map(|first| self.key_of(first));
            let Some((reason, key)) = denial.zip(key).filter(|(_, key)| !self.is_bad(*key)) else {
                search = ProbeSearch::default();
                if std::mem::take(&mut is_down) {
                    self.link.up(format_args!("is let through by {} again", self.peer));
                }
                continue;
            };
            search.denied.insert(key);
            let mut pause = pin!(sleep(search.backoff.next_pause()));
            for _ in 0..MAX_PROBES_PER_PAUSE {
                if self.statuses.get(&key) == Some(&AddressStatus::Accepted) || self.is_bad(key) {
                    break;
                }
                let probe = tokio::select! {
                    biased;
                    probe = self.next_probe(publisher, &queue, rows.num_rows(), &mut search) => probe,
                    () = &mut pause => break,
                };
                let Some(probe) = probe else {
                    self.accepted += u64::from(self.accepted > 0 && search.denied.len() <= MAX_DENIED_AT_END);
                    break;
                };
                let (row, digest) = (probe.row, probe.digest());
                if !self.is_accepted(publisher, probe, &mut search).await? {
                    continue;
                }
                queue.retain(|message| message.row != row);
                self.sent_ahead.extend((row >= rows.num_rows()).then_some(digest));
            }
            if !self.is_bad(key) {
                self.link.down(&self.peer, reason);
                is_down = true;
                pause.await;
            }
        }
        refusals.sort_by_key(|refusal| refusal.row);
        Ok(refusals)
    }

    /// Publishes `queue`, and leaves in it the messages that must be sent again. Returns the reason if the first of
    /// those was denied.
    async fn send(
        &mut self,
        publisher: &Publisher,
        queue: &mut VecDeque<OutgoingMessage>,
        refusals: &mut Vec<Refusal>,
    ) -> Result<Option<String>, Error> {
        let PublishReport { mut outcomes, unsent } = publisher.publish(std::mem::take(queue)).await?;
        *queue = unsent;
        let mut denied = Vec::new();
        outcomes.sort_by_key(|(message, _)| message.row);
        for (message, outcome) in outcomes {
            self.record(&message, &outcome);
            match outcome {
                PublishOutcome::Accepted => {}
                PublishOutcome::Denied(reason) if !self.is_bad(self.key_of(&message)) => {
                    denied.push((message, reason))
                }
                PublishOutcome::Denied(reason) | PublishOutcome::Refused(reason) => {
                    refusals.push(Refusal { row: message.row, reason })
                }
            }
        }
        let reason = denied.first().map(|(_, reason)| reason.clone());
        denied.into_iter().rev().for_each(|(message, _)| queue.push_front(message));
        Ok(reason)
    }

    async fn is_accepted(
        &mut self,
        publisher: &Publisher,
        probe: OutgoingMessage,
        search: &mut ProbeSearch,
    ) -> Result<bool, Error> {
        search.denied.insert(self.key_of(&probe));
        let outcomes = publisher.publish([probe].into()).await?.outcomes;
        outcomes.iter().for_each(|(message, outcome)| self.record(message, outcome));
        Ok(matches!(outcomes[..], [(_, PublishOutcome::Accepted)]))
    }

    /// Returns the next message whose address has not been denied, so that the probe overtakes no message with the
    /// same address. Returns None if the input ends first. Safe to cancel.
    async fn next_probe(
        &self,
        publisher: &Publisher,
        queue: &VecDeque<OutgoingMessage>,
        rows: usize,
        search: &mut ProbeSearch,
    ) -> Option<OutgoingMessage> {
        let is_untried = |message: &OutgoingMessage| {
            !search.denied.contains(&self.key_of(message)) && !self.sent_ahead.contains(&message.digest())
        };
        if let Some(message) = queue.iter().find(|message| is_untried(message)) {
            return Some(message.clone());
        }
        loop {
            let row = rows + search.rows_ahead;
            let (mut messages, _) = publisher.messages(&self.lookahead.row(row).await?);
            search.rows_ahead += 1;
            if let Some(message) =
                messages.pop_front().map(|it| OutgoingMessage { row, ..it }).filter(is_untried)
            {
                return Some(message);
            }
        }
    }

    /// Identifies what a denial is about: the address, or the message itself if its size may be the cause.
    fn key_of(&self, message: &OutgoingMessage) -> u64 {
        if message.payload.len() > self.safe_bytes {
            message.digest()
        } else {
            xxh3_64(message.address.as_bytes())
        }
    }

    fn record(&mut self, message: &OutgoingMessage, outcome: &PublishOutcome) {
        if self.statuses.len() >= MAX_ADDRESSES {
            self.statuses.clear();
        }
        match outcome {
            PublishOutcome::Accepted => {
                self.accepted += 1;
                self.safe_bytes = self.safe_bytes.max(message.payload.len());
                self.statuses.insert(self.key_of(message), AddressStatus::Accepted);
            }
            PublishOutcome::Denied(_) => {
                self.statuses
                    .entry(self.key_of(message))
                    .or_insert(AddressStatus::DeniedAfter(self.accepted));
            }
            PublishOutcome::Refused(_) => {}
        }
    }

    /// Whether another message was accepted since the key's first denial. A further denial is then the row's fault.
    fn is_bad(&self, key: u64) -> bool {
        matches!(self.statuses.get(&key), Some(AddressStatus::DeniedAfter(accepted)) if *accepted < self.accepted)
    }
}
