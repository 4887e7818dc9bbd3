//! A librdkafka producer, and what has become of the records given to it.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::{DeliveryResult, Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer as _, ProducerContext, PurgeConfig, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext};

use super::records::Record;
use crate::kafka::contact::{Complaints, MOST_PATIENCE, lock};

pub struct Reports {
    complaints: Complaints,
    count: AtomicUsize,
    /// The count at which to wake the worker.
    awaited: AtomicUsize,
    worker: Thread,
    /// By the row's number.
    failures: Mutex<Vec<(usize, Code)>>,
}

impl ClientContext for Reports {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.complaints.log(level, facility, message);
    }

    fn stats_raw(&self, _: &[u8]) {}

    fn error(&self, error: KafkaError, reason: &str) {
        self.complaints.error(error, reason);
    }
}

impl ProducerContext for Reports {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, row: usize) {
        if let Err((error, _)) = result {
            lock(&self.failures).push((row, error.rdkafka_error_code().unwrap_or(Code::Fail)));
        }
        if self.count.fetch_add(1, SeqCst) + 1 == self.awaited.load(SeqCst) {
            self.worker.unpark();
        }
    }
}

/// For the thread that made it. After any failure it is dropped, as librdkafka takes nothing more.
pub struct Producer {
    pub client: ThreadedProducer<Reports>,
    sent: usize,
}

impl Producer {
    pub fn new(config: &ClientConfig, complaints: Complaints) -> KafkaResult<Self> {
        let reports = Reports {
            complaints,
            count: AtomicUsize::new(0),
            awaited: AtomicUsize::new(0),
            worker: thread::current(),
            failures: Mutex::default(),
        };
        Ok(Producer { client: config.create_with_context(reports)?, sent: 0 })
    }

    /// Asks a broker, which may create the topic.
    pub fn obstacle_to(&self, topic: &str, patience: Duration) -> KafkaResult<Option<Code>> {
        let metadata = self.client.client().fetch_metadata(Some(topic), patience)?;
        Ok(metadata.topics().first().and_then(|topic| topic.error()).map(Into::into))
    }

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

    pub fn reported(&self) -> usize {
        self.client.context().count.load(SeqCst)
    }

    /// Whether every record has been confirmed or has failed within that time.
    pub fn await_reports(&self, longest: Duration) -> bool {
        let deadline = Instant::now() + longest;
        self.client.context().awaited.store(self.sent, SeqCst);
        while self.reported() < self.sent {
            let Some(rest) = deadline.checked_duration_since(Instant::now()) else { return false };
            thread::park_timeout(rest);
        }
        true
    }

    /// A record stays in the queue for an instant after its report, and a commit that finds it sleeps 100 ms.
    pub fn await_empty_queue(&self) {
        let began = Instant::now();
        while self.client.in_flight_count() > 0 && began.elapsed() < Duration::from_secs(1) {
            thread::sleep(Duration::from_micros(100));
        }
    }

    pub fn first_failure(&self) -> Option<Code> {
        lock(&self.client.context().failures).first().map(|(_, code)| *code)
    }

    pub fn has_failures(&self) -> bool {
        !lock(&self.client.context().failures).is_empty()
    }

    pub fn fatal_error(&self) -> Option<Code> {
        self.client.client().fatal_error().map(|(code, _)| code)
    }

    /// Sends nothing more, and gives the rows that failed. None if the fate of some stays unknown.
    pub fn wind_up(&self) -> Option<Vec<(usize, Code)>> {
        let began = Instant::now();
        while began.elapsed() < MOST_PATIENCE {
            // Again and again, since a request that fails puts its records back.
            self.client.purge(PurgeConfig::default().queue().non_blocking());
            if self.await_reports(Duration::from_millis(100)) {
                return Some(std::mem::take(&mut lock(&self.client.context().failures)));
            }
        }
        None
    }
}
