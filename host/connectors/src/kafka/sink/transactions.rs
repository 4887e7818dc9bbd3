//! Exactly once. A checkpoint's rows are committed together with its number, which is kept as an offset of a
//! consumer group that nobody else uses. The group and the transactions are both named after the sink's identity.

use std::time::{Duration, Instant};

use contextor_model::connector::{Error, Refusal};
use contextor_model::time::wall_clock;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::producer::Producer as _;
use rdkafka::{Offset, TopicPartitionList};

use super::delivery::{Progress, Setback};
use super::ledger::{Ledger, Marker};
use super::producer::Producer;
use super::records::Rows;
use super::worker::Worker;
use crate::kafka::contact::{MOST_PATIENCE, Trouble};

const USUAL_TIMEOUT: Duration = Duration::from_secs(60);
const MOST_FENCINGS: usize = 3;

impl Worker {
    pub fn commit(&mut self, checkpoint: u64, rows: &Rows) -> Result<Vec<Refusal>, Error> {
        let mut ledger =
            self.ledger.take().ok_or_else(|| Error::Refused("exactly-once needs state".into()))?;
        let outcome = self.commit_to(&mut ledger, checkpoint, rows);
        self.ledger = Some(ledger);
        outcome
    }

    fn commit_to(
        &mut self,
        ledger: &mut Ledger,
        checkpoint: u64,
        rows: &Rows,
    ) -> Result<Vec<Refusal>, Error> {
        if !std::mem::take(&mut ledger.is_in_doubt) {
            ledger.standing.as_of = wall_clock();
        }
        let (mut progress, mut fencings, began) = (Progress::new(rows), 0, Instant::now());
        let mut is_first_try = true;
        self.persist(rows, |worker, producer| {
            let was_established = std::mem::take(&mut is_first_try) && worker.is_established;
            match worker.transact(ledger, producer, checkpoint, rows, &mut progress) {
                // A broker also fences a transaction that took too long, as across an outage.
                Err(Setback::Fenced) if was_established && began.elapsed() < worker.transaction_timeout() => {
                    Err(Trouble::Final(ledger.rival()).into())
                }
                Err(Setback::Fenced) => {
                    fencings += 1;
                    if fencings < MOST_FENCINGS {
                        return Err(Setback::Fenced);
                    }
                    let reason = format!("{}; or `transaction.timeout.ms` is too short", ledger.rival());
                    Err(Trouble::Final(Error::Refused(reason)).into())
                }
                other => {
                    fencings = 0;
                    other
                }
            }
        })?;
        Ok(progress.refusals())
    }

    fn transaction_timeout(&self) -> Duration {
        let given = self.job.cluster.config.get("transaction.timeout.ms");
        given.and_then(|text| text.parse().ok()).map_or(USUAL_TIMEOUT, Duration::from_millis)
    }

    fn transact(
        &mut self,
        ledger: &mut Ledger,
        producer: &mut Producer,
        checkpoint: u64,
        rows: &Rows,
        progress: &mut Progress,
    ) -> Result<(), Setback> {
        if !self.is_established {
            // This also ends, one way or the other, the transaction that the last producer left.
            self.resume_until_done(producer, || producer.client.init_transactions(MOST_PATIENCE))?;
            let found = self.read_marker(ledger, producer)?;
            let is_done = ledger.judge(found, checkpoint, rows.count() > 0, self.contact.link.name());
            self.is_established = true;
            if is_done.map_err(Trouble::Final)? {
                return Ok(());
            }
        }
        if rows.count() == 0 {
            return Ok(());
        }
        progress.is_confirmed.fill(false);
        self.resume_until_done(producer, || producer.client.begin_transaction())?;
        self.send(producer, rows, progress)?;
        let first = rows.iter().zip(&progress.is_confirmed).find(|(_, is_confirmed)| **is_confirmed);
        let topic = first.and_then(|(row, _)| self.job.recipe.topic(row).ok()).map(String::from);
        if let (Some(topic), Some(group)) = (&topic, &ledger.group) {
            let mut offsets = TopicPartitionList::new();
            let mut marker = offsets.add_partition(topic, 0);
            marker.set_offset(Offset::Offset(checkpoint.cast_signed()))?;
            marker.set_metadata(&ledger.author);
            let send = || producer.client.send_offsets_to_transaction(&offsets, group, MOST_PATIENCE);
            self.resume_until_done(producer, send)?;
        }
        producer.await_empty_queue();
        self.resume_until_done(producer, || producer.client.commit_transaction(MOST_PATIENCE))?;
        ledger.standing.marked = topic.map(|_| checkpoint).or(ledger.standing.marked);
        Ok(())
    }

    /// A transactional call that timed out goes on where it was when it is made again.
    fn resume_until_done(
        &mut self,
        producer: &Producer,
        call: impl Fn() -> KafkaResult<()>,
    ) -> Result<(), Setback> {
        let began = Instant::now();
        loop {
            match call() {
                Ok(()) => return Ok(()),
                Err(KafkaError::Transaction(error))
                    if error.is_retriable() && began.elapsed() < self.transaction_timeout() =>
                {
                    self.look_into_delay(producer, began)?;
                }
                Err(error) => {
                    let code = producer.fatal_error().or(error.rdkafka_error_code());
                    return Err(code.map_or_else(|| error.into(), Setback::of));
                }
            }
        }
    }

    /// The marker lies on the first partition of some topic that its transaction wrote to.
    fn read_marker(&self, ledger: &mut Ledger, producer: &Producer) -> Result<Option<Marker>, Trouble> {
        let mut config = self.job.cluster.config.clone();
        config.set("group.id", &ledger.name).set("isolation.level", "read_committed");
        config.set("enable.auto.commit", "false");
        let consumer: BaseConsumer<_> = config.create_with_context(self.contact.complaints.clone())?;
        ledger.group = Some(consumer.group_metadata().ok_or(Trouble::Silence)?);
        let mut places = TopicPartitionList::new();
        if let Some(topic) = &self.job.recipe.only_topic {
            places.add_partition(topic, 0);
        } else {
            let metadata = producer.client.client().fetch_metadata(None, MOST_PATIENCE)?;
            for topic in metadata.topics().iter().filter(|topic| self.job.recipe.could_name(topic.name())) {
                places.add_partition(topic.name(), 0);
            }
        }
        if places.count() == 0 {
            return Ok(None);
        }
        let mut markers = Vec::new();
        for place in consumer.committed_offsets(places, MOST_PATIENCE)?.elements() {
            place.error()?;
            if let Offset::Offset(number) = place.offset() {
                markers.push(Marker { checkpoint: number.cast_unsigned(), author: place.metadata().into() });
            }
        }
        Ok(markers.into_iter().max_by_key(|marker| marker.checkpoint))
    }
}
