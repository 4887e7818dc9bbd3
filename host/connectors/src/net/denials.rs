//! Decides whose fault it is when a broker denies a message's address, which is its topic or routing key.
//!
//! The broker's answer is the same for one forbidden address as for a user who has lost all rights. So a denial is the
//! row's fault only if the broker has never accepted the address, accepts another message after denying it, and then
//! denies it again. Anything else is an outage, and the row is held.

use std::collections::{HashMap, HashSet, VecDeque};
use std::pin::pin;

use arrow_array::RecordBatch;
use bytes::Bytes;
use contextor_model::connector::{Error, Link, Lookahead, Refusal, WriterContext};
use tokio::time::sleep;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::Backoff;

const MOST_ADDRESSES: usize = 100_000;
const MOST_PROBES_PER_PAUSE: usize = 16;
/// At the end of the input there may be no other message to try. So few addresses are then taken to be bad ones.
const MOST_DENIED_AT_THE_END: usize = 3;

#[derive(Clone)]
pub struct Publication {
    pub row: usize,
    pub address: String,
    pub payload: Bytes,
}

impl Publication {
    fn digest(&self) -> u64 {
        xxh3_64_with_seed(&self.payload, xxh3_64(self.address.as_bytes()))
    }
}

pub enum Answer {
    Accepted,
    /// And why. The broker will never take this message.
    Refused(String),
    /// And why. That may be the fault of the address or of the broker.
    Denied(String),
}

pub type Answers = Vec<(Publication, Answer)>;

pub trait Publish: Sync {
    /// And the rows that no message can be made of.
    fn messages(&self, rows: &RecordBatch) -> (VecDeque<Publication>, Vec<Refusal>);

    /// Keeps trying while the broker is out of reach. It stops soon after a denial, and gives back what it has not sent.
    fn publish(
        &self,
        messages: VecDeque<Publication>,
    ) -> impl Future<Output = Result<(Answers, VecDeque<Publication>), Error>> + Send;
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Accepted,
    /// When so many messages had been accepted.
    DeniedAfter(u64),
}

pub struct Denials {
    link: Link,
    peer: String,
    lookahead: Lookahead,
    /// By [`Self::key_of`].
    standings: HashMap<u64, Standing>,
    accepted: u64,
    /// A payload up to this size is not denied for its size.
    safe_bytes: usize,
    /// The digests of messages of later writes that were accepted as probes.
    sent_ahead: Vec<u64>,
}

/// The search for a message that the broker accepts, since it last accepted one.
#[derive(Default)]
struct Search {
    denied: HashSet<u64>,
    /// How many rows behind the write have been looked at.
    rows_ahead: usize,
    backoff: Backoff,
}

impl Denials {
    /// A broker that always says when a message is too large has `usize::MAX` for `safe_bytes`.
    pub fn new(opening: &WriterContext, peer: String, safe_bytes: usize) -> Self {
        let (link, lookahead) = (opening.link.clone(), opening.lookahead.clone());
        let (standings, sent_ahead) = Default::default();
        Denials { link, peer, lookahead, standings, accepted: 0, safe_bytes, sent_ahead }
    }

    /// Returns once every row is accepted or refused.
    pub async fn write(&mut self, broker: &impl Publish, rows: &RecordBatch) -> Result<Vec<Refusal>, Error> {
        let (mut queue, mut refusals) = broker.messages(rows);
        queue.retain(|message| {
            let place = self.sent_ahead.iter().position(|sent| *sent == message.digest());
            place.map(|place| self.sent_ahead.swap_remove(place)).is_none()
        });
        let (mut search, mut is_down) = (Search::default(), false);
        while !queue.is_empty() {
            let rest = queue.split_off(if search.denied.is_empty() { queue.len() } else { 1 });
            let denial = self.send(broker, &mut queue, &mut refusals).await?;
            queue.extend(rest);
            let key = queue.front().map(|first| self.key_of(first));
            let Some((reason, key)) = denial.zip(key).filter(|(_, key)| !self.is_bad(*key)) else {
                search = Search::default();
                if std::mem::take(&mut is_down) {
                    self.link.up(format_args!("is let through by {} again", self.peer));
                }
                continue;
            };
            search.denied.insert(key);
            let mut pause = pin!(sleep(search.backoff.next_pause()));
            for _ in 0..MOST_PROBES_PER_PAUSE {
                if self.standings.get(&key) == Some(&Standing::Accepted) || self.is_bad(key) {
                    break;
                }
                let probe = tokio::select! {
                    biased;
                    probe = self.next_probe(broker, &queue, rows.num_rows(), &mut search) => probe,
                    () = &mut pause => break,
                };
                let Some(probe) = probe else {
                    self.accepted +=
                        u64::from(self.accepted > 0 && search.denied.len() <= MOST_DENIED_AT_THE_END);
                    break;
                };
                let (row, digest) = (probe.row, probe.digest());
                if !self.is_accepted(broker, probe, &mut search).await? {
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

    /// Leaves in `queue` what must still be sent. If the first of those was denied, it says why.
    async fn send(
        &mut self,
        broker: &impl Publish,
        queue: &mut VecDeque<Publication>,
        refusals: &mut Vec<Refusal>,
    ) -> Result<Option<String>, Error> {
        let (mut answers, mut denied);
        ((answers, *queue), denied) = (broker.publish(std::mem::take(queue)).await?, Vec::new());
        answers.sort_by_key(|(message, _)| message.row);
        for (message, answer) in answers {
            self.note(&message, &answer);
            match answer {
                Answer::Accepted => {}
                Answer::Denied(reason) if !self.is_bad(self.key_of(&message)) => {
                    denied.push((message, reason))
                }
                Answer::Denied(reason) | Answer::Refused(reason) => {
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
        broker: &impl Publish,
        probe: Publication,
        search: &mut Search,
    ) -> Result<bool, Error> {
        search.denied.insert(self.key_of(&probe));
        let (answers, _) = broker.publish([probe].into()).await?;
        answers.iter().for_each(|(message, answer)| self.note(message, answer));
        Ok(matches!(answers[..], [(_, Answer::Accepted)]))
    }

    /// The next message with an address that has not been denied, so that it overtakes none with the same address.
    /// None if the input ends before one comes. It is safe to cancel.
    async fn next_probe(
        &self,
        broker: &impl Publish,
        queue: &VecDeque<Publication>,
        rows: usize,
        search: &mut Search,
    ) -> Option<Publication> {
        let is_untried = |message: &Publication| {
            !search.denied.contains(&self.key_of(message)) && !self.sent_ahead.contains(&message.digest())
        };
        if let Some(message) = queue.iter().find(|message| is_untried(message)) {
            return Some(message.clone());
        }
        loop {
            let row = rows + search.rows_ahead;
            let (mut messages, _) = broker.messages(&self.lookahead.row(row).await?);
            search.rows_ahead += 1;
            if let Some(message) = messages.pop_front().map(|it| Publication { row, ..it }).filter(is_untried)
            {
                return Some(message);
            }
        }
    }

    /// A message that may be denied for its size stands for itself, and not for its address.
    fn key_of(&self, message: &Publication) -> u64 {
        if message.payload.len() > self.safe_bytes {
            message.digest()
        } else {
            xxh3_64(message.address.as_bytes())
        }
    }

    fn note(&mut self, message: &Publication, answer: &Answer) {
        if self.standings.len() >= MOST_ADDRESSES {
            self.standings.clear();
        }
        match answer {
            Answer::Accepted => {
                self.accepted += 1;
                self.safe_bytes = self.safe_bytes.max(message.payload.len());
                self.standings.insert(self.key_of(message), Standing::Accepted);
            }
            Answer::Denied(_) => {
                self.standings.entry(self.key_of(message)).or_insert(Standing::DeniedAfter(self.accepted));
            }
            Answer::Refused(_) => {}
        }
    }

    /// Another message has been accepted since it was first denied, so a denial now is its own fault.
    fn is_bad(&self, key: u64) -> bool {
        matches!(self.standings.get(&key), Some(Standing::DeniedAfter(accepted)) if *accepted < self.accepted)
    }
}
