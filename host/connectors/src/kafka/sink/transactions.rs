//! Exactly-once delivery. One transaction commits a checkpoint's rows together with a commit marker: the checkpoint's
//! number, stored as an offset of a consumer group that nothing else uses. The group and the transactional id are both
//! named after the sink's identity.

use std::time::{Duration, Instant};

use contextor_model::connector::{Error, Refusal};
use contextor_model::time::wall_clock;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::producer::Producer as _;
use rdkafka::{Offset, TopicPartitionList};

use super::delivery::{AttemptError, DeliveryState};
use super::marker::{CommitMarker, MarkerTracker};
use super::records::Rows;
use super::worker::SinkWorker;
use crate::kafka::client::{ClientError, MAX_TIMEOUT, Producer};

const DEFAULT_TRANSACTION_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_FENCINGS: usize = 3;

impl SinkWorker {
    pub fn commit(&mut self, checkpoint: u64, rows: &Rows) -> Result<Vec<Refusal>, Error> {
        let mut tracker =
            self.tracker.take().ok_or_else(|| Error::Refused("exactly-once needs state".into()))?;
        let outcome = self.commit_to(&mut tracker, checkpoint, rows);
        self.tracker = Some(tracker);
        outcome
    }

    fn commit_to(
        &mut self,
        tracker: &mut MarkerTracker,
        checkpoint: u64,
        rows: &Rows,
    ) -> Result<Vec<Refusal>, Error> {
        if !std::mem::take(&mut tracker.is_in_doubt) {
            tracker.offset.as_of = wall_clock();
        }
        let (mut delivery, mut fencings, began) = (DeliveryState::new(rows), 0, Instant::now());
        let mut is_first_try = true;
        self.retry_until_delivered(rows, |worker, producer| {
            let was_initialized = std::mem::take(&mut is_first_try) && worker.is_initialized;
            match worker.transact(tracker, producer, checkpoint, rows, &mut delivery) {
                // Fencing proves that there is another writer only this early. A broker also fences a transaction that
                // has timed out, as during an outage.
                Err(AttemptError::Fenced)
                    if was_initialized && began.elapsed() < worker.transaction_timeout() =>
                {
                    Err(ClientError::Fatal(tracker.duplicate_writer()).into())
                }
                Err(AttemptError::Fenced) => {
                    fencings += 1;
                    if fencings < MAX_FENCINGS {
                        return Err(AttemptError::Fenced);
                    }
                    let reason =
                        format!("{}; or `transaction.timeout.ms` is too short", tracker.duplicate_writer());
                    Err(ClientError::Fatal(Error::Refused(reason)).into())
                }
                other => {
                    fencings = 0;
                    other
                }
            }
        })?;
        Ok(delivery.refusals())
    }

    fn transaction_timeout(&self) -> Duration {
        let given = self.config.brokers.client.get("transaction.timeout.ms");
        given.and_then(|text| text.parse().ok()).map_or(DEFAULT_TRANSACTION_TIMEOUT, Duration::from_millis)
    }

    fn transact(
        &mut self,
        tracker: &mut MarkerTracker,
        producer: &mut Producer,
        checkpoint: u64,
        rows: &Rows,
        delivery: &mut DeliveryState,
    ) -> Result<(), AttemptError> {
        if !self.is_initialized {
            // This also commits or aborts any transaction that the previous producer left open.
            self.resume_until_done(producer, || producer.client.init_transactions(MAX_TIMEOUT))?;
            let found = self.read_marker(tracker, producer)?;
            let is_done = tracker.is_committed(found, checkpoint, rows.count() > 0, self.monitor.link.name());
            self.is_initialized = true;
            if is_done.map_err(ClientError::Fatal)? {
                return Ok(());
            }
        }
        if rows.count() == 0 {
            return Ok(());
        }
        delivery.is_confirmed.fill(false);
        self.resume_until_done(producer, || producer.client.begin_transaction())?;
        self.send(producer, rows, delivery)?;
        let first = rows.iter().zip(&delivery.is_confirmed).find(|(_, is_confirmed)| **is_confirmed);
        let topic = first.and_then(|(row, _)| self.config.encoder.topic(row).ok()).map(String::from);
        if let (Some(topic), Some(group)) = (&topic, &tracker.group) {
            let mut offsets = TopicPartitionList::new();
            let mut marker = offsets.add_partition(topic, 0);
            marker.set_offset(Offset::Offset(checkpoint.cast_signed()))?;
            marker.set_metadata(&tracker.author);
            let send = || producer.client.send_offsets_to_transaction(&offsets, group, MAX_TIMEOUT);
            self.resume_until_done(producer, send)?;
        }
        producer.await_empty_queue();
        self.resume_until_done(producer, || producer.client.commit_transaction(MAX_TIMEOUT))?;
        tracker.offset.marked = topic.map(|_| checkpoint).or(tracker.offset.marked);
        Ok(())
    }

    /// Repeats a transactional call that times out. librdkafka resumes such a call where it stopped.
    fn resume_until_done(
        &mut self,
        producer: &Producer,
        call: impl Fn() -> KafkaResult<()>,
    ) -> Result<(), AttemptError> {
        let began = Instant::now();
        loop {
            match call() {
                Ok(()) => return Ok(()),
                Err(KafkaError::Transaction(error))
                    if error.is_retriable() && began.elapsed() < self.transaction_timeout() =>
                {
                    self.report_delay(producer, began)?;
                }
                Err(error) => {
                    let code = producer.fatal_error().or(error.rdkafka_error_code());
                    return Err(code.map_or_else(|| error.into(), AttemptError::of));
                }
            }
        }
    }

    /// Finds the newest marker. A marker is an offset for partition 0 of one of the topics that its transaction wrote
    /// to.
    fn read_marker(
        &self,
        tracker: &mut MarkerTracker,
        producer: &Producer,
    ) -> Result<Option<CommitMarker>, ClientError> {
        let mut config = self.config.brokers.client.clone();
        config.set("group.id", &tracker.name).set("isolation.level", "read_committed");
        config.set("enable.auto.commit", "false");
        let consumer: BaseConsumer<_> = config.create_with_context(self.monitor.listener.clone())?;
        tracker.group = Some(consumer.group_metadata().ok_or(ClientError::Timeout)?);
        let mut partitions = TopicPartitionList::new();
        if let Some(topic) = &self.config.encoder.fixed_topic {
            partitions.add_partition(topic, 0);
        } else {
            let metadata = producer.client.client().fetch_metadata(None, MAX_TIMEOUT)?;
            for topic in metadata.topics().iter().filter(|it| self.config.encoder.could_name(it.name())) {
                partitions.add_partition(topic.name(), 0);
            }
        }
        if partitions.count() == 0 {
            return Ok(None);
        }
        let mut markers = Vec::new();
        for partition in consumer.committed_offsets(partitions, MAX_TIMEOUT)?.elements() {
            partition.error()?;
            if let Offset::Offset(number) = partition.offset() {
                let author = partition.metadata().into();
                markers.push(CommitMarker { checkpoint: number.cast_unsigned(), author });
            }
        }
        Ok(markers.into_iter().max_by_key(|marker| marker.checkpoint))
    }
}
