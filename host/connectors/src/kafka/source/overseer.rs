//! Finds the partitions and where each starts, and keeps the link true. It has a client of its own, so that it
//! goes on while the readers wait for the engine.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use contextor_model::connector::{Connection, Error};
use contextor_model::wording::counted;
use rdkafka::Offset;
use rdkafka::consumer::BaseConsumer;
use rdkafka::error::RDKafkaErrorCode as Code;

use super::commits::{Commits, commit_or_warn};
use super::places::{Place, Places};
use super::queries::{Partition, Queries};
use super::run::{Shared, TICK};
use super::{Share, Start, reader};
use crate::kafka::contact::{Complaints, Contact, Trouble, lock, unusable};
use crate::net::Backoff;

const SURVEY_EVERY: Duration = Duration::from_secs(2);

struct Overseer<'a> {
    shared: &'a Arc<Shared>,
    consumer: BaseConsumer<Complaints>,
    contact: Contact,
    /// The offset, and then every partition that has been found.
    known: Places,
    /// Topics that were seen not to exist. Everything in them is new, whatever `start` says.
    awaited: BTreeSet<&'a str>,
    has_begun: bool,
}

pub fn oversee(shared: &Arc<Shared>, saved: Places) -> Result<(), Error> {
    let contact = Contact::new(shared.link.clone(), &shared.job.cluster.brokers);
    let consumer = shared.config().create_with_context(contact.complaints.clone()).map_err(unusable)?;
    Overseer { shared, consumer, contact, known: saved, awaited: BTreeSet::new(), has_begun: false }.run()
}

impl<'a> Overseer<'a> {
    fn run(mut self) -> Result<(), Error> {
        let shared = self.shared;
        let tells_group = shared.job.group.is_some() && !shared.is_member();
        let (mut backoff, mut commits) = (Backoff::default(), Commits::default());
        let (mut due, mut is_healthy) = (Instant::now(), false);
        while !shared.over.load(SeqCst) {
            let is_due = Instant::now() >= due || (is_healthy && self.contact.has_complaint());
            if is_due && !shared.stopping.load(SeqCst) {
                let outcome = self.survey();
                is_healthy = outcome.is_ok();
                if let Err(trouble) = outcome {
                    while self.consumer.poll(Duration::from_millis(1)).is_some() {}
                    self.contact.suffer(trouble)?;
                    due = Instant::now() + backoff.next_pause().min(SURVEY_EVERY / 2);
                } else {
                    self.contact.answered();
                    backoff.reset();
                    due = Instant::now() + SURVEY_EVERY;
                }
            }
            if is_healthy && shared.link.state() != Connection::Up && self.would_miss_nothing() {
                self.contact.up(format_args!("is reading {} from", shared.job.topic_names()));
            }
            if tells_group && is_healthy {
                commits.in_passing(&self.consumer, &next_offsets(&shared.settled()));
            }
            self.consumer.poll(TICK);
        }
        if tells_group && self.has_begun {
            commit_or_warn(&self.consumer, &next_offsets(&shared.settled()), shared.link.name());
        }
        Ok(())
    }

    /// Not even after a crash, when `latest` would be somewhere else.
    fn would_miss_nothing(&self) -> bool {
        let Shared { job, keeps_state, ready, .. } = &**self.shared;
        let settled = self.shared.settled();
        let is_kept =
            || self.known.iter().all(|(topic, partition, _)| settled.get(topic, partition).is_some());
        ready.load(SeqCst) == job.readers
            && (!keeps_state || self.shared.is_member() || job.start == Start::Earliest || is_kept())
    }

    fn queries(&self) -> Queries<'_, Complaints> {
        Queries { consumer: &self.consumer, patience: self.contact.patience }
    }

    fn survey(&mut self) -> Result<(), Trouble> {
        let partitions = self.partitions()?;
        // Every leader must answer this, and not just any broker.
        let ends = self.queries().edges(&partitions, Offset::End)?;
        let is_bounded = self.shared.job.is_bounded;
        let mut places = self.known.clone();
        let mut has_news = !self.has_begun;
        for topic in partitions.chunk_by(|one, other| one.0 == other.0) {
            // A share may have had no partition of a narrow topic, and its topics never change.
            let is_known = self.known.0.contains_key(topic[0].0)
                || self.shared.job.share.of > 1 && !self.known.0.is_empty();
            let is_new = |(topic, partition): &&Partition| self.known.get(topic, *partition).is_none();
            let new: Vec<_> = topic.iter().filter(is_new).copied().collect();
            if new.is_empty() || (is_known && is_bounded) {
                continue;
            }
            let starts = match is_known {
                true => self.queries().edges(&new, Offset::Beginning)?,
                false => self.first_offsets(&new)?,
            };
            for ((topic, partition), next) in new.into_iter().zip(starts) {
                places.set(topic, partition, Place::at(next));
            }
            has_news = true;
        }
        let unread = |(&(topic, partition), end): (&Partition, &i64)| {
            let place = self.shared.sent(topic, partition).or(places.get(topic, partition))?;
            u64::try_from(end - place.next).ok()
        };
        self.shared.job.share.lag.store(partitions.iter().zip(&ends).filter_map(unread).sum(), SeqCst);
        if has_news {
            for (&(topic, partition), end) in partitions.iter().zip(ends) {
                let Some(place) = places.get(topic, partition) else { continue };
                places.set(
                    topic,
                    partition,
                    Place { end: is_bounded.then(|| place.end.unwrap_or(end)), ..place },
                );
            }
            self.announce(places).map_err(Trouble::Final)?;
        }
        Ok(())
    }

    fn partitions(&mut self) -> Result<Vec<Partition<'a>>, Trouble> {
        let shared = self.shared;
        let (mut partitions, mut missing) = (Vec::new(), None);
        for topic in &shared.job.topics {
            let count = self.queries().partition_count(topic)?;
            let had =
                self.known.0.get(topic).and_then(|known| known.keys().last()).map_or(0, |last| last + 1);
            if count == 0 {
                missing = Some(topic);
                if self.awaited.insert(topic) {
                    shared.era.fetch_add(1, SeqCst);
                }
            } else if count < had && self.has_begun && !self.awaited.contains(topic.as_str()) {
                // One broker may hear of new partitions later than another.
                return Err(Trouble::Passing(format!("topic `{topic}` has fewer partitions than before")));
            } else if count < had {
                let has = counted(count.unsigned_abs().into(), "partition");
                let message = format!("topic `{topic}` has {has} and had {had}, so it has been created anew");
                return Err(Trouble::Final(Error::Changed(message)));
            }
            let Share { index, of, .. } = shared.job.share;
            partitions
                .extend((index..count).step_by(of as usize).map(|partition| (topic.as_str(), partition)));
        }
        missing.map_or(Ok(partitions), |topic| Err(Trouble::with_topic(topic, Code::UnknownTopicOrPartition)))
    }

    /// For all partitions of a topic that the offset does not have.
    fn first_offsets(&self, partitions: &[Partition]) -> Result<Vec<i64>, Trouble> {
        let (job, queries, topic) = (&self.shared.job, self.queries(), partitions[0].0);
        let committed = if job.group.is_some() { queries.committed(partitions)? } else { Vec::new() };
        let earliest = queries.edges(partitions, Offset::Beginning)?;
        let latest = queries.edges(partitions, Offset::End)?;
        // A partition that the group lacks while it has others was added since.
        let all_is_new = self.awaited.contains(topic) || committed.iter().any(Option::is_some);
        let mut starts = match job.start {
            Start::Latest if !all_is_new => latest.clone(),
            Start::Earliest | Start::Latest => earliest.clone(),
            Start::Milliseconds(time) => {
                let found = queries.offsets_at(partitions, Offset::Offset(time))?;
                found.into_iter().zip(&latest).map(|(found, end)| found.unwrap_or(*end)).collect()
            }
        };
        for (index, committed) in committed.into_iter().enumerate() {
            match committed {
                Some(offset) if offset > latest[index] => {
                    let (name, partition) = (self.shared.link.name(), partitions[index].1);
                    tracing::warn!(
                        "`{name}` reads partition {partition} of `{topic}` from its beginning: \
                         the group's offset {offset} lies past its end"
                    );
                    starts[index] = earliest[index];
                }
                Some(offset) => starts[index] = offset,
                None => {}
            }
        }
        Ok(starts)
    }

    fn announce(&mut self, places: Places) -> Result<(), Error> {
        let shared = self.shared;
        // A member's partitions may have moved on in other hands by the time it is given them.
        if !shared.is_member() {
            let is_new = |topic, partition| !self.has_begun || self.known.get(topic, partition).is_none();
            let new = places.iter().filter(|(topic, partition, _)| is_new(topic, *partition));
            let moves = new.map(|(topic, partition, place)| ((topic, partition), place));
            shared.send(shared.job.decoder.gather().finish(), moves, None);
        }
        lock(&shared.starts).clone_from(&places);
        self.known = places;
        shared.era.fetch_add(1, SeqCst);
        if !std::mem::replace(&mut self.has_begun, true) {
            for index in 0..shared.job.readers {
                shared.spawn("kafka-reader", move |shared| reader::read(shared, index))?;
            }
        }
        Ok(())
    }
}

fn next_offsets(places: &Places) -> Vec<(Partition<'_>, i64)> {
    places.iter().map(|(topic, partition, place)| ((topic, partition), place.next)).collect()
}
