//! Partition discovery: finds the partitions and their start offsets, measures the lag, and reports the state of the
//! connection. It has a client of its own, so that it goes on while the readers wait for the engine.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use contextor_model::connector::{Connection, Error};
use contextor_model::wording::counted;
use rdkafka::Offset;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode as Code;

use super::commits::{OffsetCommitter, commit_or_warn};
use super::offset::{PartitionCursor, SourceOffset};
use super::run::{POLL_INTERVAL, SourceState};
use super::{PartitionSubset, Start, reader};
use crate::kafka::client::{
    BrokerQueries, ClientError, ConnectionMonitor, ErrorListener, TopicPartition, Watchdog, creation_failed,
};
use crate::kafka::spawn;
use crate::net::Backoff;

const DISCOVERY_INTERVAL: Duration = Duration::from_secs(2);

struct PartitionDiscovery<'a> {
    shared: &'a Arc<SourceState>,
    consumer: BaseConsumer<ErrorListener>,
    monitor: ConnectionMonitor,
    /// The saved offset, plus every partition that has been found since.
    known: SourceOffset,
    /// Topics that were found not to exist. When one appears, all of it is read, even under `start: latest`.
    missing_topics: BTreeSet<&'a str>,
    has_started: bool,
}

pub fn run(shared: &Arc<SourceState>, saved: SourceOffset) -> Result<(), Error> {
    let monitor = ConnectionMonitor::new(shared.link.clone(), &shared.config.brokers.servers);
    let (consumer, missing_topics) = (new_consumer(shared, &monitor)?, BTreeSet::new());
    PartitionDiscovery { shared, consumer, monitor, known: saved, missing_topics, has_started: false }.run()
}

fn new_consumer(
    shared: &SourceState,
    monitor: &ConnectionMonitor,
) -> Result<BaseConsumer<ErrorListener>, Error> {
    shared.client_config().create_with_context(monitor.listener.clone()).map_err(creation_failed)
}

impl<'a> PartitionDiscovery<'a> {
    fn run(mut self) -> Result<(), Error> {
        let shared = self.shared;
        let commits_to_group = shared.config.group.is_some() && !shared.joins_group();
        let (mut backoff, mut committer) = (Backoff::default(), OffsetCommitter::default());
        let (mut due, mut is_healthy) = (Instant::now(), false);
        let mut watchdog = Watchdog::new(&shared.config.brokers.client);
        while !shared.has_ended.load(SeqCst) {
            let is_due = Instant::now() >= due || (is_healthy && self.monitor.has_error());
            if is_due && !shared.is_stopping.load(SeqCst) {
                let outcome = self.discover();
                is_healthy = outcome.is_ok();
                if let Err(error) = outcome {
                    while self.consumer.poll(Duration::from_millis(1)).is_some() {}
                    self.monitor.report(error)?;
                    if watchdog.is_stranded(self.consumer.client(), Some(&shared.config.topics[0])) {
                        let old = std::mem::replace(&mut self.consumer, new_consumer(shared, &self.monitor)?);
                        // Closing waits until its pending commits have timed out.
                        spawn("kafka-close", move || drop(old))?;
                    }
                    due = Instant::now() + backoff.next_pause().min(DISCOVERY_INTERVAL / 2);
                } else {
                    self.monitor.clear_error();
                    backoff.reset();
                    watchdog.reset();
                    due = Instant::now() + DISCOVERY_INTERVAL;
                }
            }
            if is_healthy && shared.link.state() != Connection::Up && self.would_miss_nothing() {
                self.monitor.up(format_args!("is reading {} from", shared.config.topic_names()));
            }
            if commits_to_group && is_healthy {
                committer.commit_if_due(&self.consumer, &next_offsets(&shared.settled()));
            }
            self.consumer.poll(POLL_INTERVAL);
        }
        if commits_to_group && self.has_started {
            commit_or_warn(&self.consumer, &next_offsets(&shared.settled()), shared.link.name());
        }
        Ok(())
    }

    /// Whether every message that is published from now on will be read, even after a crash. With `start: latest` that
    /// holds only once the start offsets have settled, since a restart would find later ones.
    fn would_miss_nothing(&self) -> bool {
        let SourceState { config, keeps_state, ready_readers, .. } = &**self.shared;
        let settled = self.shared.settled();
        let is_kept = || self.known.iter().all(|(partition, _)| settled.get(partition).is_some());
        ready_readers.load(SeqCst) == config.readers
            && (!keeps_state || self.shared.joins_group() || config.start == Start::Earliest || is_kept())
    }

    fn queries(&self) -> BrokerQueries<'_, ErrorListener> {
        BrokerQueries { consumer: &self.consumer, timeout: self.monitor.timeout }
    }

    fn discover(&mut self) -> Result<(), ClientError> {
        let partitions = self.partitions()?;
        // Only a partition's leader can answer this, so it also shows that all leaders are reachable.
        let ends = self.queries().end_offsets(&partitions)?;
        let is_bounded = self.shared.config.is_bounded;
        let mut cursors = self.known.clone();
        let mut has_changed = !self.has_started;
        for topic in partitions.chunk_by(|one, other| one.0 == other.0) {
            // A subset may have had no partition in a topic with few partitions. Its list of topics never changes, so
            // such a topic is not new.
            let is_known = self.known.0.contains_key(topic[0].0)
                || self.shared.config.subset.count > 1 && !self.known.0.is_empty();
            let new: Vec<_> = topic.iter().copied().filter(|it| self.known.get(*it).is_none()).collect();
            if new.is_empty() || (is_known && is_bounded) {
                continue;
            }
            let starts = match is_known {
                true => self.queries().beginning_offsets(&new)?,
                false => self.first_offsets(&new)?,
            };
            for (partition, next) in new.into_iter().zip(starts) {
                cursors.set(partition, PartitionCursor::at(next));
            }
            has_changed = true;
        }
        let unread = |(&partition, end): (&TopicPartition, &i64)| {
            let cursor = self.shared.sent(partition).or(cursors.get(partition))?;
            u64::try_from(end - cursor.next).ok()
        };
        self.shared.config.subset.lag.store(partitions.iter().zip(&ends).filter_map(unread).sum(), SeqCst);
        if has_changed {
            for (&partition, end) in partitions.iter().zip(ends) {
                let Some(cursor) = cursors.get(partition) else { continue };
                let end = is_bounded.then(|| cursor.end.unwrap_or(end));
                cursors.set(partition, PartitionCursor { end, ..cursor });
            }
            self.publish(cursors).map_err(ClientError::Fatal)?;
        }
        Ok(())
    }

    fn partitions(&mut self) -> Result<Vec<TopicPartition<'a>>, ClientError> {
        let shared = self.shared;
        let (mut partitions, mut missing) = (Vec::new(), None);
        for topic in &shared.config.topics {
            let count = self.queries().partition_count(topic)?;
            let had =
                self.known.0.get(topic).and_then(|known| known.keys().last()).map_or(0, |last| last + 1);
            if count == 0 {
                missing = Some(topic);
                if self.missing_topics.insert(topic) {
                    shared.generation.fetch_add(1, SeqCst);
                }
            } else if count < had && self.has_started && !self.missing_topics.contains(topic.as_str()) {
                // One broker may hear of new partitions later than another.
                let reason = format!("topic `{topic}` has fewer partitions than before");
                return Err(ClientError::Retriable(reason));
            } else if count < had {
                let has = counted(count.unsigned_abs().into(), "partition");
                let message = format!("topic `{topic}` has {has} and had {had}, so it has been created anew");
                return Err(ClientError::Fatal(Error::Changed(message)));
            }
            let PartitionSubset { index, count: step, .. } = shared.config.subset;
            partitions
                .extend((index..count).step_by(step as usize).map(|partition| (topic.as_str(), partition)));
        }
        missing
            .map_or(Ok(partitions), |topic| Err(ClientError::for_topic(topic, Code::UnknownTopicOrPartition)))
    }

    /// The start offsets for the partitions of a topic that the saved offset does not have.
    fn first_offsets(&self, partitions: &[TopicPartition]) -> Result<Vec<i64>, ClientError> {
        let (config, queries, topic) = (&self.shared.config, self.queries(), partitions[0].0);
        let committed = if config.group.is_some() { queries.committed(partitions)? } else { Vec::new() };
        let earliest = queries.beginning_offsets(partitions)?;
        let latest = queries.end_offsets(partitions)?;
        // If the group has offsets for other partitions, a partition without one was added later.
        let all_is_new = self.missing_topics.contains(topic) || committed.iter().any(Option::is_some);
        let mut starts = match config.start {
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

    /// Tells the readers of new partitions, and starts the readers the first time.
    fn publish(&mut self, cursors: SourceOffset) -> Result<(), Error> {
        let shared = self.shared;
        // An empty chunk carries the start offsets to the engine. A group member sends none, since other members may
        // read further before it is assigned the partitions.
        if !shared.joins_group() {
            let is_new = |partition| !self.has_started || self.known.get(partition).is_none();
            let updates = cursors.iter().filter(|(partition, _)| is_new(*partition));
            shared.send(shared.config.decoder.chunk_builder().finish(), updates, None);
        }
        shared.starts.lock().clone_from(&cursors);
        self.known = cursors;
        shared.generation.fetch_add(1, SeqCst);
        if !std::mem::replace(&mut self.has_started, true) {
            for index in 0..shared.config.readers {
                shared.spawn("kafka-reader", move |shared| reader::read(shared, index))?;
            }
        }
        Ok(())
    }
}

fn next_offsets(cursors: &SourceOffset) -> Vec<(TopicPartition<'_>, i64)> {
    cursors.iter().map(|(partition, cursor)| (partition, cursor.next)).collect()
}
