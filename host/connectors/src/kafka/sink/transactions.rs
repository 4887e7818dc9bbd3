//! Exactly once. A checkpoint's rows are committed together with its number, which is kept as an offset of a
//! consumer group that nobody else uses. The group and the transactions are both named after the sink's identity.

use std::time::{Duration, Instant};

use contextor_model::connector::{Error, Refusal};
use contextor_model::time::{DAY, wall_clock};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerGroupMetadata};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::producer::Producer as _;
use rdkafka::{Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};

use super::delivery::{Progress, Setback};
use super::producer::Producer;
use super::records::Rows;
use super::worker::Worker;
use crate::kafka::contact::{MOST_PATIENCE, Trouble};

/// Brokers keep a group's offsets for seven days unless told otherwise. We count on one.
const MARKERS_LAST: i64 = DAY;
const USUAL_TIMEOUT: Duration = Duration::from_secs(60);
const MOST_FENCINGS: usize = 3;

/// The sink's bookmark. It is part of the state's format.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Standing {
    /// The last checkpoint whose number Kafka is known to have had.
    pub marked: Option<u64>,
    /// No later checkpoint was committed before this time.
    pub as_of: i64,
}

#[derive(Clone, PartialEq)]
struct Marker {
    checkpoint: u64,
    /// The run that wrote it.
    author: String,
}

pub struct Ledger {
    pub name: String,
    pub standing: Standing,
    /// An earlier run may have committed more than its bookmark says, and Kafka has not been asked yet.
    is_in_doubt: bool,
    author: String,
    /// Some once the present producer has shut out those before it.
    pub group: Option<ConsumerGroupMetadata>,
    /// What the first look in this run found.
    inherited: Option<Option<Marker>>,
}

impl Ledger {
    pub fn new(identity: &str, saved: Option<Standing>) -> Self {
        let author = format!("{}-{}", std::process::id(), wall_clock());
        let standing = saved.unwrap_or(Standing { marked: None, as_of: wall_clock() });
        Ledger {
            name: format!("contextor-{identity}"),
            standing,
            is_in_doubt: saved.is_some(),
            author,
            group: None,
            inherited: None,
        }
    }

    fn rival(&self) -> Error {
        Error::Refused(format!(
            "another process writes to Kafka as `{}`, so it must run on a copy of this state",
            self.name
        ))
    }

    /// Whether Kafka has that checkpoint already.
    fn judge(
        &mut self,
        found: Option<Marker>,
        checkpoint: u64,
        has_rows: bool,
        sink: &str,
    ) -> Result<bool, Error> {
        let inherited = self.inherited.get_or_insert_with(|| found.clone());
        if found != *inherited && found.as_ref().is_some_and(|marker| marker.author != self.author) {
            return Err(self.rival());
        }
        let (found, Standing { marked, as_of }) = (found.map(|marker| marker.checkpoint), self.standing);
        if found > Some(checkpoint) {
            return Err(Error::Ahead);
        }
        if found.is_some() && found >= marked {
            self.standing.marked = found;
            return Ok(found == Some(checkpoint));
        }
        // Anything that was committed since then would still have its marker.
        if wall_clock().saturating_sub(as_of) < MARKERS_LAST {
            return Ok(marked == Some(checkpoint));
        }
        let doubt = format!("Kafka no longer says what `{}` committed last", self.name);
        match (marked, has_rows) {
            (Some(marked), _) if marked == checkpoint => return Ok(true),
            (Some(_), true) => {
                let message =
                    format!("{doubt}, so the last checkpoint's rows may or may not be in the topic");
                return Err(Error::Changed(message));
            }
            (Some(_), false) => tracing::warn!("`{sink}` cannot check that the state is the newest: {doubt}"),
            (None, true) => tracing::warn!("`{sink}` may repeat the rows of its first checkpoint: {doubt}"),
            (None, false) => {}
        }
        Ok(false)
    }
}

impl Worker {
    pub fn commit(&mut self, checkpoint: u64, rows: &Rows) -> Result<Vec<Refusal>, Error> {
        let mut ledger =
            self.ledger.take().ok_or_else(|| Error::Refused("exactly-once needs `--state`".into()))?;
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
