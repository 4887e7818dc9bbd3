//! One transaction after another under one name, which shuts out whoever had that name before.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use contextor_model::connector::{Connection, Error, Link};
use contextor_model::wording::grouped;
use rdkafka::ClientConfig;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{Producer as _, PurgeConfig};
use tokio::sync::watch;

use super::{Fabric, MOST_MESSAGE_BYTES, Recall};
use crate::kafka::contact::{Complaints, Contact, Trouble, in_words, lock, unusable};
use crate::kafka::sink::producer::Producer;
use crate::kafka::sink::records::Record;

const MOMENT: Duration = Duration::from_millis(1);
const PATIENCE: Duration = Duration::from_secs(2);

/// Past its usual length and this, the brokers abort a transaction.
const OVERTIME: Duration = Duration::from_secs(60);

/// Brokers allow no longer one, unless they are told to.
const LONGEST: Duration = Duration::from_secs(15 * 60);
const LEAST_BATCH_BYTES: usize = 512;

/// The limits of a name's transactions. They give way to what has made one fail, or it would fail so for ever.
pub struct Terms {
    length: Duration,
    batch_bytes: usize,
}

impl Terms {
    pub fn new(usual_length: Duration) -> Self {
        Terms { length: usual_length.saturating_add(OVERTIME), batch_bytes: usize::MAX }
    }
}

/// A producer that is of no more use after its first failure.
pub struct Appender {
    pub(super) producer: Producer,
    recall: Recall,
    /// Why it failed, if starting over may help.
    interruption: Option<String>,
    has_sent_too_much: bool,
}

impl Appender {
    fn new(config: &ClientConfig, complaints: Complaints, recall: &Recall) -> Result<Self, Error> {
        let producer = Producer::new(config, complaints).map_err(unusable)?;
        Ok(Appender { producer, recall: recall.clone(), interruption: None, has_sent_too_much: false })
    }

    pub fn interruption(&self) -> Option<String> {
        self.interruption.clone()
    }

    fn failure(&mut self, code: Code) -> Error {
        let code = self.producer.first_failure().or(self.producer.fatal_error()).unwrap_or(code);
        let reason = match (code, Trouble::of(code)) {
            (_, Trouble::Denied(reason)) => return Error::Refused(format!("Kafka refuses it: {reason}")),
            (Code::MessageSizeTooLarge | Code::MessageBatchTooLarge | Code::InvalidRecord, _) => {
                self.has_sent_too_much = code != Code::InvalidRecord;
                return Error::Refused(format!("Kafka refuses a message: {}", in_words(code)));
            }
            (Code::Fenced | Code::ProducerFenced | Code::InvalidProducerEpoch, _) => {
                "it has been fenced".into()
            }
            _ => in_words(code),
        };
        Error::Refused(self.interruption.get_or_insert(reason).clone())
    }

    /// Before waiting any longer.
    fn check(&mut self) -> Result<(), Error> {
        let is_hopeless = self.producer.has_failures() || self.recall.is_overdue();
        if is_hopeless { Err(self.failure(Code::OperationTimedOut)) } else { Ok(()) }
    }

    pub(super) fn send_record(&mut self, record: &Record) -> Result<(), Error> {
        loop {
            match self.producer.send(0, record) {
                Err(Code::QueueFull) => self.check().map(|()| std::thread::sleep(MOMENT))?,
                sent => return sent.map_err(|code| self.failure(code)),
            }
        }
    }

    pub fn send(
        &mut self,
        (topic, partition): (&str, i32),
        key: Option<Vec<u8>>,
        payload: Option<&[u8]>,
    ) -> Result<(), Error> {
        self.send_record(&Record {
            topic: topic.into(),
            key,
            headers: Vec::new(),
            payload,
            partition: Some(partition),
        })
    }

    /// Returns once the brokers have all that was sent.
    pub fn flush(&mut self) -> Result<(), Error> {
        while !self.producer.await_reports(MOMENT) {
            self.check()?;
        }
        self.producer.first_failure().map_or(Ok(()), |code| Err(self.failure(code)))
    }

    /// A transactional call that timed out goes on where it was when it is made again.
    fn until_done(&mut self, call: impl Fn(&Producer) -> KafkaResult<()>) -> Result<(), Error> {
        loop {
            match call(&self.producer) {
                Ok(()) => return Ok(()),
                Err(KafkaError::Transaction(error)) if error.is_retriable() => self.check()?,
                Err(error) => return Err(self.failure(error.rdkafka_error_code().unwrap_or(Code::Fail))),
            }
        }
    }
}

impl Drop for Appender {
    fn drop(&mut self) {
        self.producer.client.purge(PurgeConfig::default().queue().inflight());
    }
}

pub struct Transaction {
    /// And since when a transaction is open.
    state: Mutex<(Appender, Option<Instant>)>,
    batch_bytes: usize,
    /// How many have been committed, or [`Self::OVER`].
    pub(super) commits: watch::Sender<u64>,
    pub(super) fabric: Fabric,
    pub(super) recall: Recall,
}

impl Fabric {
    /// Outside any transaction. It waits out an outage.
    pub fn appender(&self, recall: &Recall) -> Result<Appender, Error> {
        Appender::new(
            self.producer.config.clone().set("message.timeout.ms", "0"),
            Complaints::default(),
            recall,
        )
    }

    /// Once it returns, what an earlier holder of the name had begun is committed or aborted.
    pub fn transaction(
        &self,
        name: &str,
        terms: &Terms,
        link: Link,
        recall: &Recall,
    ) -> Result<Arc<Transaction>, Error> {
        let (mut config, mut contact) = (self.producer.config.clone(), Contact::new(link, self.brokers()));
        config.set("transactional.id", name).remove("enable.gapless.guarantee");
        if config.get("transaction.timeout.ms").is_none() {
            config.set("transaction.timeout.ms", terms.length.as_millis().to_string());
        }
        let usual_bytes = config.get("batch.size").and_then(|bytes| bytes.parse().ok());
        let batch_bytes = terms.batch_bytes.min(usual_bytes.unwrap_or(MOST_MESSAGE_BYTES));
        config.set("batch.size", batch_bytes.to_string());
        let (complaints, mut unfinished) = (contact.complaints.clone(), None);
        let appender = recall.persist(&mut contact, |patience| {
            let new = || Appender::new(&config, complaints.clone(), recall).map_err(Trouble::Final);
            let appender = unfinished.take().map_or_else(new, Ok)?;
            match appender.producer.client.init_transactions(patience) {
                Ok(()) => Ok(appender),
                Err(KafkaError::Transaction(error)) if error.is_retriable() => {
                    unfinished = Some(appender);
                    Err(Trouble::Silence)
                }
                Err(error) => Err(error.into()),
            }
        })?;
        contact.link.change_to(Connection::Up);
        let (state, commits) = (Mutex::new((appender, None)), watch::Sender::new(0));
        Ok(Arc::new(Transaction {
            state,
            batch_bytes,
            commits,
            fabric: self.clone(),
            recall: recall.clone(),
        }))
    }
}

impl Transaction {
    const OVER: u64 = u64::MAX;

    pub(super) fn lock(&self) -> MutexGuard<'_, (Appender, Option<Instant>)> {
        lock(&self.state)
    }

    /// Within the present transaction. After [`Self::end`] nothing can be committed, and so nothing is sent.
    pub fn add<T: Default>(&self, send: impl FnOnce(&mut Appender) -> Result<T, Error>) -> Result<T, Error> {
        let (appender, opened) = &mut *self.lock();
        if *self.commits.borrow() == Self::OVER {
            return Ok(T::default());
        }
        if opened.is_none() {
            *opened = Some(Instant::now());
            appender.until_done(|producer| producer.client.begin_transaction())?;
        }
        send(appender)
    }

    /// After at least one [`Self::add`].
    pub fn commit(&self) -> Result<(), Error> {
        let (appender, opened) = &mut *self.lock();
        appender.flush()?;
        appender.producer.await_empty_queue();
        appender.until_done(|producer| producer.client.commit_transaction(PATIENCE))?;
        *opened = None;
        self.commits.send_modify(|count| *count = count.saturating_add(1));
        Ok(())
    }

    /// No commit is to come, so no writer should wait for one.
    pub fn end(&self) {
        self.commits.send_replace(Self::OVER);
    }

    /// So that readers of its topics need not wait for the next holder of the name.
    pub fn abort(&self) {
        if let (appender, Some(_)) = &*self.lock() {
            appender.producer.client.abort_transaction(PATIENCE).ok();
        }
    }

    /// Why it has failed, if another on the changed terms may not.
    pub fn interruption(&self, terms: &mut Terms) -> Option<String> {
        let (appender, opened) = &*self.lock();
        if opened.is_some_and(|opened| opened.elapsed() > terms.length) {
            terms.length = terms.length.max(LONGEST.min(terms.length * 2));
        }
        // A topic's limit is also that of a batch.
        if appender.has_sent_too_much && self.batch_bytes > LEAST_BATCH_BYTES {
            terms.batch_bytes = self.batch_bytes / 8;
            return Some(format!(
                "a topic does not take batches of {} bytes",
                grouped(self.batch_bytes as u64)
            ));
        }
        appender.interruption()
    }
}
