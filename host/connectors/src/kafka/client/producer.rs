//! A librdkafka producer that keeps track of its records' delivery reports.

use std::borrow::Cow;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::{DeliveryResult, Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer as _, ProducerContext, PurgeConfig, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext};

use super::{ErrorListener, MAX_TIMEOUT};

pub struct Record<'a> {
    pub topic: Cow<'a, str>,
    pub key: Option<Vec<u8>>,
    pub headers: Vec<(&'a str, Vec<u8>)>,
    /// None is a tombstone.
    pub payload: Option<&'a [u8]>,
    /// None lets the partitioner choose, by the key.
    pub partition: Option<i32>,
}

impl Record<'_> {
    /// A lower bound on the size that a broker counts for the record, alone in an uncompressed batch.
    pub(crate) fn size(&self) -> usize {
        const FRAMING: usize = 68;
        let headers: usize = self.headers.iter().map(|(name, value)| name.len() + value.len() + 2).sum();
        FRAMING + self.key.as_ref().map_or(0, Vec::len) + headers + self.payload.map_or(0, <[u8]>::len)
    }
}

pub struct DeliveryReports {
    listener: ErrorListener,
    count: AtomicUsize,
    /// The count at which to wake `waiter`.
    awaited: AtomicUsize,
    waiter: Thread,
    /// Each failed record's row number and error.
    failures: Mutex<Vec<(usize, Code)>>,
}

impl ClientContext for DeliveryReports {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.listener.log(level, facility, message);
    }

    fn stats_raw(&self, _: &[u8]) {}

    fn error(&self, error: KafkaError, reason: &str) {
        self.listener.error(error, reason);
    }
}

impl ProducerContext for DeliveryReports {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, row: usize) {
        if let Err((error, _)) = result {
            self.failures.lock().push((row, error.rdkafka_error_code().unwrap_or(Code::Fail)));
        }
        if self.count.fetch_add(1, SeqCst) + 1 == self.awaited.load(SeqCst) {
            self.waiter.unpark();
        }
    }
}

/// Only the thread that created a producer is woken by its reports. After any failure librdkafka accepts no more
/// records, and the producer must be replaced.
pub struct Producer {
    pub client: ThreadedProducer<DeliveryReports>,
    sent: usize,
}

impl Producer {
    pub fn new(config: &ClientConfig, listener: ErrorListener) -> KafkaResult<Self> {
        let reports = DeliveryReports {
            listener,
            count: AtomicUsize::new(0),
            awaited: AtomicUsize::new(0),
            waiter: thread::current(),
            failures: Mutex::default(),
        };
        Ok(Producer { client: config.create_with_context(reports)?, sent: 0 })
    }

    /// Fetches the topic's metadata, and returns its error if it has one. A broker may create the topic in response.
    pub(crate) fn topic_error(&self, topic: &str, timeout: Duration) -> KafkaResult<Option<Code>> {
        let metadata = self.client.client().fetch_metadata(Some(topic), timeout)?;
        Ok(metadata.topics().first().and_then(|topic| topic.error()).map(Into::into))
    }

    /// Queues a record. `row` identifies the record among the failures.
    pub fn send(&mut self, row: usize, record: &Record) -> Result<(), Code> {
        let mut message = BaseRecord::<[u8], [u8], _>::with_opaque_to(&record.topic, row);
        message.payload = record.payload;
        (message.key, message.partition) = (record.key.as_deref(), record.partition);
        if !record.headers.is_empty() {
            let add = |all: OwnedHeaders, (key, value): &(&str, Vec<u8>)| {
                all.insert(Header { key, value: Some(value) })
            };
            message.headers = Some(record.headers.iter().fold(OwnedHeaders::new(), add));
        }
        self.client.send(message).map_err(|(error, _)| error.rdkafka_error_code().unwrap_or(Code::Fail))?;
        self.sent += 1;
        Ok(())
    }

    pub(crate) fn reported(&self) -> usize {
        self.client.context().count.load(SeqCst)
    }

    /// Waits until every record is confirmed or has failed. Returns false on timeout.
    pub fn await_reports(&self, timeout: Duration) -> bool {
        let deadline = Instant::now() + timeout;
        self.client.context().awaited.store(self.sent, SeqCst);
        while self.reported() < self.sent {
            let Some(rest) = deadline.checked_duration_since(Instant::now()) else { return false };
            thread::park_timeout(rest);
        }
        true
    }

    /// Call this before a commit. A record stays in the queue for an instant after its report, and a commit that finds
    /// the queue not empty sleeps for 100 ms.
    pub fn await_empty_queue(&self) {
        let began = Instant::now();
        while self.client.in_flight_count() > 0 && began.elapsed() < Duration::from_secs(1) {
            thread::sleep(Duration::from_micros(100));
        }
    }

    /// Why the producer has failed. Call this only on a producer that is being given up.
    ///
    /// When a broker refuses a batch, librdkafka first purges its queue and stops taking records, and only then reports
    /// the refusal. So neither the first failed record nor the error of `send` need show the cause.
    pub fn failure_cause(&self) -> Option<Code> {
        match self.fatal_error() {
            // This says only that some batch was refused. That batch's reports say why.
            Some(Code::GaplessGuarantee) => {
                self.await_reports(Duration::from_secs(1));
                self.first_delivery_error().or(Some(Code::GaplessGuarantee))
            }
            fatal => fatal.or_else(|| self.transaction_error()).or_else(|| self.first_delivery_error()),
        }
    }

    /// The error for which the open transaction must be aborted. librdkafka shows it only as the result of a
    /// transactional call, and this call asks no broker.
    fn transaction_error(&self) -> Option<Code> {
        match self.client.begin_transaction() {
            Err(KafkaError::Transaction(error)) if error.txn_requires_abort() => Some(error.code()),
            _ => None,
        }
    }

    fn first_delivery_error(&self) -> Option<Code> {
        let failures = self.client.context().failures.lock();
        failures.iter().map(|(_, code)| *code).find(|code| *code != Code::PurgeQueue)
    }

    pub fn has_failures(&self) -> bool {
        !self.client.context().failures.lock().is_empty()
    }

    pub(crate) fn fatal_error(&self) -> Option<Code> {
        self.client.client().fatal_error().map(|(code, _)| code)
    }

    /// Drops the records that are not sent yet, and returns all rows that failed. None if some reports never arrive.
    pub(crate) fn purge_and_list_failures(&self) -> Option<Vec<(usize, Code)>> {
        let began = Instant::now();
        while began.elapsed() < MAX_TIMEOUT {
            // Purge repeatedly, since a failed request puts its records back in the queue.
            self.client.purge(PurgeConfig::default().queue().non_blocking());
            if self.await_reports(Duration::from_millis(100)) {
                return Some(self.client.context().failures.lock().clone());
            }
        }
        None
    }
}
