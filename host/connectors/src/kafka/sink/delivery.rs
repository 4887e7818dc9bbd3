//! Sends rows to the brokers, in order, until each is confirmed or refused.

use std::collections::{BTreeMap, BTreeSet};

use contextor_model::connector::Refusal;
use rdkafka::error::RDKafkaErrorCode as Code;

use super::records::Rows;
use super::worker::SinkWorker;
use crate::kafka::client::{ClientError, Producer, describe_code};

/// Into how many smaller batches a rejected batch is split, to find the record at fault.
const SPLIT_FACTOR: usize = 16;

/// The outcome of the attempts so far, by row number.
pub struct DeliveryState {
    pub is_confirmed: Vec<bool>,
    refusals: BTreeMap<usize, String>,
    /// Rows that wait until all before them are confirmed, and so begin a new batch.
    split_points: BTreeSet<usize>,
    /// For each topic that has never been written to, the first row sent there.
    first_rows: BTreeMap<String, usize>,
}

/// Why an attempt failed. The next attempt uses a new producer.
pub enum AttemptError {
    /// A broker rejected some records. The next attempt gets further, so it needs no pause.
    RecordsRejected,
    Fenced,
    Client(ClientError),
}

impl<T: Into<ClientError>> From<T> for AttemptError {
    fn from(error: T) -> Self {
        AttemptError::Client(error.into())
    }
}

impl AttemptError {
    pub fn of(code: Code) -> Self {
        match code {
            Code::Fenced | Code::ProducerFenced | Code::InvalidProducerEpoch => AttemptError::Fenced,
            _ => ClientError::of(code).into(),
        }
    }
}

impl DeliveryState {
    pub fn new(rows: &Rows) -> Self {
        DeliveryState {
            is_confirmed: vec![false; rows.count()],
            refusals: BTreeMap::new(),
            split_points: BTreeSet::new(),
            first_rows: BTreeMap::new(),
        }
    }

    pub fn refusals(self) -> Vec<Refusal> {
        self.refusals.into_iter().map(|(row, reason)| Refusal { row, reason }).collect()
    }
}

/// Whether a broker would always give this error for the same record.
fn is_permanent_rejection(code: Code) -> bool {
    matches!(
        code,
        Code::MessageSizeTooLarge
            | Code::MessageBatchTooLarge
            | Code::InvalidRecord
            | Code::InvalidTimestamp
            | Code::PolicyViolation
    )
}

impl SinkWorker {
    pub fn validate(&self, rows: &Rows) -> Vec<Refusal> {
        let mut payload = Vec::new();
        let refusal = |(number, row)| {
            let outcome = self.topics.checked_record(&self.config.encoder, row, &mut payload);
            outcome.err().map(|reason| Refusal { row: number, reason })
        };
        rows.iter().enumerate().filter_map(refusal).collect()
    }

    /// Returns once every row is confirmed or refused.
    pub fn send(
        &mut self,
        producer: &mut Producer,
        rows: &Rows,
        delivery: &mut DeliveryState,
    ) -> Result<(), AttemptError> {
        let mut in_flight = Vec::new();
        let enqueue_error = self.enqueue(producer, rows, delivery, &mut in_flight)?;
        let mut failures = Vec::new();
        let has_failed = enqueue_error.is_some() || !self.await_confirmations(producer)?;
        if has_failed {
            failures = producer.purge_and_list_failures().ok_or(ClientError::Timeout)?;
        }
        in_flight.into_iter().for_each(|row| delivery.is_confirmed[row] = true);
        failures.iter().for_each(|(row, _)| delivery.is_confirmed[*row] = false);
        for (topic, _) in delivery.first_rows.extract_if(.., |_, row| delivery.is_confirmed[*row]) {
            self.topics.note_written(topic);
        }
        if !has_failed {
            return Ok(());
        }
        failures.sort_by_key(|(row, _)| *row);
        if self.isolate_rejected(&failures, rows, delivery) {
            return Err(AttemptError::RecordsRejected);
        }
        Err(AttemptError::of(producer.failure_cause().or(enqueue_error).unwrap_or(Code::Fail)))
    }

    /// Queues the rows that are neither confirmed nor refused. Returns the error code if it had to stop early.
    fn enqueue(
        &mut self,
        producer: &mut Producer,
        rows: &Rows,
        delivery: &mut DeliveryState,
        in_flight: &mut Vec<usize>,
    ) -> Result<Option<Code>, ClientError> {
        let (config, mut payload) = (self.config.clone(), Vec::new());
        for (number, row) in rows.iter().enumerate() {
            if delivery.split_points.contains(&number) && !self.await_confirmations(producer)? {
                return Ok(Some(Code::Fail));
            }
            if delivery.is_confirmed[number] || delivery.refusals.contains_key(&number) {
                continue;
            }
            let record = match self.topics.checked_record(&config.encoder, row, &mut payload) {
                Ok(record) => record,
                Err(reason) => {
                    delivery.refusals.insert(number, reason);
                    continue;
                }
            };
            let mut outcome = producer.send(number, &record);
            if outcome == Err(Code::QueueFull) {
                if !self.await_confirmations(producer)? {
                    return Ok(Some(Code::Fail));
                }
                producer.await_empty_queue();
                outcome = producer.send(number, &record);
            }
            match outcome {
                Ok(()) => {
                    in_flight.push(number);
                    if self.may_be_misnamed(&record.topic) {
                        delivery.first_rows.entry(record.topic.to_string()).or_insert(number);
                    }
                }
                Err(Code::MessageSizeTooLarge | Code::QueueFull) => {
                    let reason = "the message is too large for `message.max.bytes` or the producer's queue";
                    delivery.refusals.insert(number, reason.into());
                }
                Err(code) => {
                    let is_blocked = self.note_topic_error(&record.topic, code);
                    return Ok(Some(if is_blocked { Code::Fail } else { code }));
                }
            }
        }
        Ok(None)
    }

    /// Whether the topic's name comes from a row, and nothing has ever been written to the topic.
    fn may_be_misnamed(&self, topic: &str) -> bool {
        self.config.encoder.fixed_topic.is_none() && !self.topics.was_written(topic)
    }

    /// Updates the topic cache after an error. Returns true if the topic's rows are to be refused.
    fn note_topic_error(&mut self, topic: &str, code: Code) -> bool {
        match code {
            Code::TopicAuthorizationFailed | Code::InvalidTopic if self.may_be_misnamed(topic) => {
                self.topics.block(topic, &describe_code(code));
                return true;
            }
            Code::UnknownTopicOrPartition | Code::UnknownTopic | Code::UnknownPartition => {
                self.topics.forget(topic)
            }
            _ => {}
        }
        false
    }

    /// Narrows down which record a broker has rejected. A broker rejects whole batches, so a record is at fault only if
    /// it failed alone. Returns false if no failure was a rejection.
    fn isolate_rejected(
        &mut self,
        failures: &[(usize, Code)],
        rows: &Rows,
        delivery: &mut DeliveryState,
    ) -> bool {
        let (config, mut payload) = (self.config.clone(), Vec::new());
        let (mut suspects, mut has_blocked) = (Vec::new(), false);
        let mut failures = failures.iter().peekable();
        for (number, row) in rows.iter().enumerate() {
            let Some(&(_, code)) = failures.next_if(|(failed, _)| *failed == number) else { continue };
            let Ok(record) = config.encoder.record(row, &mut payload) else { continue };
            let is_blocked = self.note_topic_error(&record.topic, code);
            has_blocked |= is_blocked;
            if is_permanent_rejection(code) && !is_blocked {
                suspects.push((number, code, record.topic.to_string(), record.size()));
            }
        }
        let is_about_size =
            |code: Code| matches!(code, Code::MessageSizeTooLarge | Code::MessageBatchTooLarge);
        match &suspects[..] {
            [] => return has_blocked,
            [(row, code, topic, size)] => {
                delivery.refusals.insert(
                    *row,
                    format!("Kafka refused the message: {}", describe_code(*code).to_lowercase()),
                );
                if is_about_size(*code) {
                    self.topics.lower_limit(topic, *size);
                }
            }
            many => {
                delivery
                    .split_points
                    .extend(many.iter().step_by(many.len().div_ceil(SPLIT_FACTOR)).map(|(row, ..)| *row));
                if many.iter().any(|(_, code, ..)| is_about_size(*code)) {
                    self.halve_batches();
                }
            }
        }
        true
    }
}
