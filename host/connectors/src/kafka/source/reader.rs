//! A thread with one consumer, which reads its partitions into chunks.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use contextor_model::connector::Error;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{Message, Offset, TopicPartitionList};

use super::assignment::{AssignedPartition, Assignment};
use super::chunks::KafkaChunkBuilder;
use super::commits::OffsetCommitter;
use super::group::{self, Rebalance, RebalanceListener};
use super::run::{POLL_INTERVAL, SourceState};
use crate::kafka::client::{
    BrokerQueries, ClientError, MAX_TIMEOUT, Watchdog, creation_failed, describe_code, partition_list,
};
use crate::kafka::spawn;
use crate::net::Backoff;

const MAX_CHUNKS_IN_FLIGHT: usize = 2;
/// After this long without a permit, a group member stops fetching, so that it can keep polling and stay in its group.
const MAX_POLL_GAP: Duration = Duration::from_secs(1);

struct PartitionReader<'a> {
    shared: &'a SourceState,
    index: usize,
    consumer: Arc<BaseConsumer<RebalanceListener>>,
    watchdog: Watchdog,
    assignment: Assignment,
    /// Partitions that the group has assigned, and whose start offsets are not known yet.
    newly_assigned: Option<Vec<(String, i32)>>,
    /// The generation in which fetching began. None while nothing is being fetched.
    fetching: Option<usize>,
    is_ready: bool,
    has_read: bool,
    backoff: Backoff,
    retry_at: Instant,
    /// Holds a permit for each chunk that may be sent before the engine takes one.
    permits: (mpsc::Sender<()>, mpsc::Receiver<()>),
}

fn new_consumer(shared: &SourceState, index: usize) -> Result<Arc<BaseConsumer<RebalanceListener>>, Error> {
    let mut config = shared.client_config();
    config.set("enable.partition.eof", shared.config.is_bounded.to_string());
    if let Some(instance) = config.get("group.instance.id").map(|name| format!("{name}-{index}")) {
        config.set("group.instance.id", instance);
    }
    let consumer: BaseConsumer<_> =
        config.create_with_context(RebalanceListener::default()).map_err(creation_failed)?;
    if shared.joins_group() {
        let topics: Vec<_> = shared.config.topics.iter().map(String::as_str).collect();
        consumer.subscribe(&topics).map_err(|error| Error::Refused(error.to_string()))?;
    }
    Ok(Arc::new(consumer))
}

pub fn read(shared: &SourceState, index: usize) -> Result<(), Error> {
    let mut reader = PartitionReader {
        shared,
        index,
        consumer: new_consumer(shared, index)?,
        watchdog: Watchdog::new(&shared.config.brokers.client),
        assignment: Assignment::default(),
        newly_assigned: None,
        fetching: None,
        is_ready: false,
        has_read: false,
        backoff: Backoff::default(),
        retry_at: Instant::now(),
        permits: mpsc::channel(),
    };
    (0..MAX_CHUNKS_IN_FLIGHT).for_each(|_| reader.release_permit());
    let (outcome, consumer) = (reader.run(), &reader.consumer);
    consumer.context().is_leaving.store(true, SeqCst);
    if shared.joins_group() && outcome.is_ok() {
        group::release_partitions(shared, consumer, &reader.assignment.all);
    }
    consumer.unassign().ok();
    outcome
}

impl PartitionReader<'_> {
    fn run(&mut self) -> Result<(), Error> {
        let (shared, mut committer) = (self.shared, OffsetCommitter::default());
        let (mut polled, mut committed) = (Instant::now(), Instant::now());
        while !shared.has_ended.load(SeqCst) {
            self.handle_rebalance();
            let is_stopping = shared.is_stopping.load(SeqCst);
            if is_stopping && !shared.joins_group() {
                break;
            }
            if !is_stopping && self.permits.1.recv_timeout(POLL_INTERVAL).is_ok() {
                if self.fetching != Some(shared.generation.load(SeqCst)) {
                    self.stop_fetching();
                    self.try_to_fetch()?;
                }
                let unfinished = self.assignment.unfinished();
                self.read_chunk()?;
                polled = Instant::now();
                if shared.config.is_bounded && self.fetching.is_some() && self.pause_finished(unfinished) {
                    shared.reader_finished();
                    break;
                }
                if self.watchdog.is_stranded(self.consumer.client(), Some(&shared.config.topics[0])) {
                    self.replace_consumer()?;
                }
            } else if shared.joins_group() && (is_stopping || polled.elapsed() > MAX_POLL_GAP) {
                self.stop_fetching();
                self.consumer.poll(POLL_INTERVAL);
            }
            if shared.joins_group() && committed.elapsed() >= POLL_INTERVAL && !self.has_pending_rebalance() {
                let offsets = group::committable_offsets(shared, &self.assignment.all);
                committer.commit_if_due(&self.consumer, &offsets);
                committed = Instant::now();
            }
        }
        Ok(())
    }

    /// The new consumer goes on after the messages that have been sent. In a group, it is a new member.
    fn replace_consumer(&mut self) -> Result<(), Error> {
        let old = std::mem::replace(&mut self.consumer, new_consumer(self.shared, self.index)?);
        (self.fetching, self.newly_assigned) = (None, None);
        if self.shared.joins_group() {
            self.assignment = Assignment::default();
        }
        old.context().is_leaving.store(true, SeqCst);
        // Closing waits until its pending commits have timed out.
        spawn("kafka-close", move || _ = old.unassign())
    }

    fn has_pending_rebalance(&self) -> bool {
        self.consumer.context().rebalance.lock().is_some()
    }

    fn handle_rebalance(&mut self) {
        let Some(rebalance) = self.consumer.context().rebalance.lock().take() else { return };
        let assignment = std::mem::take(&mut self.assignment);
        (self.fetching, self.newly_assigned, self.retry_at) = (None, None, Instant::now());
        match rebalance {
            Rebalance::Assigned(partitions) => self.newly_assigned = Some(partitions),
            Rebalance::Revoked => {
                group::release_partitions(self.shared, &self.consumer, &assignment.all);
                self.consumer.unassign().ok();
            }
        }
    }

    fn stop_fetching(&mut self) {
        if self.fetching.take().is_some() {
            self.consumer.assign(&TopicPartitionList::new()).ok();
        }
    }

    /// Retriable errors are not reported here, since partition discovery meets and reports the same ones.
    fn try_to_fetch(&mut self) -> Result<(), Error> {
        let awaits_group =
            self.shared.joins_group() && self.newly_assigned.is_none() && self.assignment.all.is_empty();
        if awaits_group || Instant::now() < self.retry_at {
            return Ok(());
        }
        let outcome = self.fetch();
        self.retry_at = Instant::now() + self.backoff.next_pause().min(MAX_POLL_GAP);
        outcome.or_else(|error| self.handle_client_error(error))
    }

    fn fetch(&mut self) -> Result<(), ClientError> {
        let (shared, consumer) = (self.shared, self.consumer.clone());
        let queries = BrokerQueries { consumer: &consumer, timeout: MAX_TIMEOUT };
        let generation = shared.generation.load(SeqCst);
        if let Some(newly_assigned) = &self.newly_assigned {
            self.assignment.all = group::resume_partitions(shared, &queries, newly_assigned)?;
            self.newly_assigned = None;
        } else if !shared.joins_group() {
            self.assign_own_partitions();
        }
        self.consumer.assign(&self.assignment.verify(&queries, shared.link.name())?)?;
        self.fetching = Some(generation);
        self.backoff.reset();
        if !std::mem::replace(&mut self.is_ready, true) {
            shared.ready_readers.fetch_add(1, SeqCst);
        }
        Ok(())
    }

    /// Divides the partitions among the readers without a group. A partition keeps its reader when others are added.
    fn assign_own_partitions(&mut self) {
        let config = &self.shared.config;
        for ((topic, number), cursor) in self.shared.starts.lock().iter() {
            let turn = config.topics.partition_point(|other| other.as_str() < topic) + number as usize;
            if turn % config.readers == self.index && self.assignment.find((topic, number)).is_none() {
                self.assignment.all.push(AssignedPartition::new((topic, number), cursor, None));
            }
        }
    }

    /// Waits briefly for one message, adds those that are already buffered, and sends the chunk.
    fn read_chunk(&mut self) -> Result<(), Error> {
        let (consumer, mut wait) = (self.consumer.clone(), POLL_INTERVAL);
        let mut chunk = KafkaChunkBuilder::new(&self.shared.config.decoder, self.shared.is_recorded);
        while let Some(polled) = consumer.poll(wait) {
            let message = match polled {
                Ok(message) => message,
                Err(error) => {
                    self.handle_poll_error(error)?;
                    break;
                }
            };
            let topic = message.topic();
            let Some(assigned) = self.assignment.find((topic, message.partition())) else { break };
            if assigned.advance_past(&message)? {
                chunk.push(topic, &message);
            }
            if chunk.is_full() || assigned.cursor.is_finished() {
                break;
            }
            wait = Duration::ZERO;
        }
        if self.assignment.have_moved() {
            self.has_read = true;
            self.watchdog.reset();
        } else if self.fetching.is_some() && !self.has_pending_rebalance() {
            self.skip_transaction_markers();
        }
        if !self.assignment.have_moved() {
            self.release_permit();
            return Ok(());
        }
        let updates = self.assignment.all.iter().map(|assigned| (assigned.partition(), assigned.cursor));
        self.shared.send(chunk.finish(), updates, Some(self.permits.0.clone()));
        self.assignment.all.iter_mut().for_each(|assigned| assigned.sent = assigned.cursor);
        Ok(())
    }

    fn release_permit(&self) {
        self.permits.0.send(()).ok();
    }

    /// Transaction markers have offsets, but are never delivered as messages.
    fn skip_transaction_markers(&mut self) {
        let Ok(positions) = self.consumer.position() else { return };
        for position in positions.elements() {
            let assigned = self.assignment.find((position.topic(), position.partition()));
            if let (Some(assigned), Offset::Offset(next)) = (assigned, position.offset()) {
                assigned.cursor.advance(next);
            }
        }
    }

    /// Pauses the partitions that have reached their end, if fewer than `unfinished` are left. Returns whether all
    /// have.
    fn pause_finished(&self, unfinished: usize) -> bool {
        if self.assignment.unfinished() < unfinished {
            let ended = self.assignment.all.iter().filter(|assigned| assigned.cursor.is_finished());
            let ended = partition_list(ended.map(|assigned| (assigned.partition(), Offset::Invalid)));
            self.consumer.pause(&ended).ok();
        }
        self.assignment.unfinished() == 0
    }

    fn handle_client_error(&self, error: ClientError) -> Result<(), Error> {
        match error {
            ClientError::Fatal(error) => return Err(error),
            ClientError::Denied(reason) if !self.has_read => {
                let topics = self.shared.config.topic_names();
                return Err(Error::Refused(format!("cannot read {topics}: {reason}")));
            }
            ClientError::Denied(reason) => {
                tracing::warn!("`{}` is refused, and keeps trying: {reason}", self.shared.link.name());
            }
            ClientError::Retriable(reason) => tracing::debug!("`{}`: {reason}", self.shared.link.name()),
            ClientError::Timeout => {}
        }
        Ok(())
    }

    fn handle_poll_error(&mut self, error: KafkaError) -> Result<(), Error> {
        let code = match error {
            KafkaError::PartitionEOF(number) => {
                self.assignment.reach_end(number);
                return Ok(());
            }
            KafkaError::MessageConsumption(code) => code,
            fatal => {
                let reason = self.consumer.client().fatal_error().map_or(fatal.to_string(), |it| it.1);
                return Err(Error::Refused(format!("Kafka has shut its consumer out: {reason}")));
            }
        };
        match code {
            Code::AutoOffsetReset
            | Code::LogTruncation
            | Code::UnknownTopicOrPartition
            | Code::UnknownPartition
            | Code::UnknownTopic => self.stop_fetching(),
            // librdkafka would silently skip the batch.
            Code::BadMessage | Code::BadCompression | Code::NotImplemented | Code::InvalidMessage => {
                let reason = describe_code(code);
                return Err(Error::Input(format!("Kafka sent messages that cannot be read: {reason}")));
            }
            Code::GroupAuthorizationFailed if !self.shared.joins_group() => {}
            _ => self.handle_client_error(ClientError::of(code))?,
        }
        Ok(())
    }
}
