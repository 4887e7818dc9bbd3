//! Brings rows to the brokers, in order, until each is confirmed or refused.

use std::collections::{BTreeMap, BTreeSet};

use contextor_model::connector::Refusal;
use rdkafka::error::RDKafkaErrorCode as Code;

use super::producer::Producer;
use super::records::Rows;
use super::worker::Worker;
use crate::kafka::contact::{Trouble, in_words};

/// Into how many parts a refused batch is cut, to find the record at fault.
const PARTS: usize = 16;

/// What the tries so far have shown, by the row's number.
pub struct Progress {
    pub is_confirmed: Vec<bool>,
    refusals: BTreeMap<usize, String>,
    /// Rows that wait until all before them are confirmed, and so begin a new batch.
    cuts: BTreeSet<usize>,
    /// The first row for each topic that has not taken one yet.
    first_rows: BTreeMap<String, usize>,
}

/// Why a try failed. The next has a new producer.
pub enum Setback {
    /// A broker refused some records, and the next try will come further.
    Verdict,
    Fenced,
    Trouble(Trouble),
}

impl<T: Into<Trouble>> From<T> for Setback {
    fn from(trouble: T) -> Self {
        Setback::Trouble(trouble.into())
    }
}

impl Setback {
    pub fn of(code: Code) -> Self {
        match code {
            Code::Fenced | Code::ProducerFenced | Code::InvalidProducerEpoch => Setback::Fenced,
            _ => Trouble::of(code).into(),
        }
    }
}

impl Progress {
    pub fn new(rows: &Rows) -> Self {
        Progress {
            is_confirmed: vec![false; rows.count()],
            refusals: BTreeMap::new(),
            cuts: BTreeSet::new(),
            first_rows: BTreeMap::new(),
        }
    }

    pub fn refusals(self) -> Vec<Refusal> {
        self.refusals.into_iter().map(|(row, reason)| Refusal { row, reason }).collect()
    }
}

/// The broker would say the same of that record at any time.
fn is_verdict(code: Code) -> bool {
    matches!(
        code,
        Code::MessageSizeTooLarge
            | Code::MessageBatchTooLarge
            | Code::InvalidRecord
            | Code::InvalidTimestamp
            | Code::PolicyViolation
    )
}

impl Worker {
    pub fn screen(&self, rows: &Rows) -> Vec<Refusal> {
        let mut payload = Vec::new();
        let refusal = |(number, row)| {
            let outcome = self.job.recipe.record(row, &mut payload).and_then(|it| self.topics.admit(&it));
            outcome.err().map(|reason| Refusal { row: number, reason })
        };
        rows.iter().enumerate().filter_map(refusal).collect()
    }

    /// Returns once every row is confirmed or refused.
    pub fn send(
        &mut self,
        producer: &mut Producer,
        rows: &Rows,
        progress: &mut Progress,
    ) -> Result<(), Setback> {
        let mut under_way = Vec::new();
        let stumbled = self.enqueue(producer, rows, progress, &mut under_way)?;
        let mut failures = Vec::new();
        let has_failed = stumbled.is_some() || !self.await_confirmations(producer)?;
        if has_failed {
            failures = producer.wind_up().ok_or(Trouble::Silence)?;
        }
        under_way.into_iter().for_each(|row| progress.is_confirmed[row] = true);
        failures.iter().for_each(|(row, _)| progress.is_confirmed[*row] = false);
        for (topic, _) in progress.first_rows.extract_if(.., |_, row| progress.is_confirmed[*row]) {
            self.topics.took_row(topic);
        }
        if !has_failed {
            return Ok(());
        }
        failures.sort_by_key(|(row, _)| *row);
        if self.learn_from(&failures, rows, progress) {
            return Err(Setback::Verdict);
        }
        let codes = failures.iter().map(|(_, code)| *code).filter(|code| *code != Code::PurgeQueue);
        let cause = producer.fatal_error().into_iter().chain(codes).chain(stumbled).next();
        Err(Setback::of(cause.unwrap_or(Code::Fail)))
    }

    /// Gives the reason if it did not come to the end.
    fn enqueue(
        &mut self,
        producer: &mut Producer,
        rows: &Rows,
        progress: &mut Progress,
        under_way: &mut Vec<usize>,
    ) -> Result<Option<Code>, Trouble> {
        let (job, mut payload) = (self.job.clone(), Vec::new());
        for (number, row) in rows.iter().enumerate() {
            if progress.cuts.contains(&number) && !self.await_confirmations(producer)? {
                return Ok(Some(Code::Fail));
            }
            if progress.is_confirmed[number] || progress.refusals.contains_key(&number) {
                continue;
            }
            let record =
                match job.recipe.record(row, &mut payload).and_then(|it| self.topics.admit(&it).map(|()| it))
                {
                    Ok(record) => record,
                    Err(reason) => {
                        progress.refusals.insert(number, reason);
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
                    under_way.push(number);
                    if self.may_be_misnamed(&record.topic) {
                        progress.first_rows.entry(record.topic.to_string()).or_insert(number);
                    }
                }
                Err(Code::MessageSizeTooLarge | Code::QueueFull) => {
                    let reason = "the message is too large for `message.max.bytes` or the producer's queue";
                    progress.refusals.insert(number, reason.into());
                }
                Err(code) => {
                    let is_barred = self.learn_of_topic(&record.topic, code);
                    return Ok(Some(if is_barred { Code::Fail } else { code }));
                }
            }
        }
        Ok(None)
    }

    /// Whether rows name this topic, and it has never taken one.
    fn may_be_misnamed(&self, topic: &str) -> bool {
        self.job.recipe.only_topic.is_none() && !self.topics.has_taken_rows(topic)
    }

    /// True if the rows that name the topic are to be set aside.
    fn learn_of_topic(&mut self, topic: &str, code: Code) -> bool {
        match code {
            Code::TopicAuthorizationFailed | Code::InvalidTopic if self.may_be_misnamed(topic) => {
                self.topics.bar(topic, &in_words(code));
                return true;
            }
            Code::UnknownTopicOrPartition | Code::UnknownTopic | Code::UnknownPartition => {
                self.topics.forget(topic)
            }
            _ => {}
        }
        false
    }

    /// A verdict is on a whole batch, so only a record that had it alone is at fault. False if there was none.
    fn learn_from(&mut self, failures: &[(usize, Code)], rows: &Rows, progress: &mut Progress) -> bool {
        let (job, mut payload) = (self.job.clone(), Vec::new());
        let (mut suspects, mut has_barred) = (Vec::new(), false);
        let mut failures = failures.iter().peekable();
        for (number, row) in rows.iter().enumerate() {
            let Some(&(_, code)) = failures.next_if(|(failed, _)| *failed == number) else { continue };
            let Ok(record) = job.recipe.record(row, &mut payload) else { continue };
            let is_barred = self.learn_of_topic(&record.topic, code);
            has_barred |= is_barred;
            if is_verdict(code) && !is_barred {
                suspects.push((number, code, record.topic.to_string(), record.size()));
            }
        }
        let is_about_size =
            |code: Code| matches!(code, Code::MessageSizeTooLarge | Code::MessageBatchTooLarge);
        match &suspects[..] {
            [] => return has_barred,
            [(row, code, topic, size)] => {
                progress
                    .refusals
                    .insert(*row, format!("Kafka refused the message: {}", in_words(*code).to_lowercase()));
                if is_about_size(*code) {
                    self.topics.lower_limit(topic, *size);
                }
            }
            many => {
                progress.cuts.extend(many.iter().step_by(many.len().div_ceil(PARTS)).map(|(row, ..)| *row));
                if many.iter().any(|(_, code, ..)| is_about_size(*code)) {
                    self.halve_batches();
                }
            }
        }
        true
    }
}
