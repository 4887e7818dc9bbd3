//! The state of the sink's thread. It manages the producer, reports the state of the connection, and retries without
//! limit.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use contextor_model::connector::{Connection, Error, Link, Refusal};
use rdkafka::producer::Producer as _;

use super::KafkaSinkConfig;
use super::delivery::{AttemptError, DeliveryState};
use super::marker::MarkerTracker;
use super::records::Rows;
use super::topics::TopicCache;
use crate::kafka::client::{ClientError, ConnectionMonitor, Producer, Watchdog};
use crate::net::Backoff;

const CHECK_INTERVAL: Duration = Duration::from_millis(500);
/// After this delay, brokers that answer but confirm no record count as down.
const MAX_CONFIRMATION_DELAY: Duration = Duration::from_secs(10);
const MIN_BATCH_BYTES: usize = 512;

pub struct SinkWorker {
    pub config: Arc<KafkaSinkConfig>,
    pub monitor: ConnectionMonitor,
    pub topics: TopicCache,
    pub tracker: Option<MarkerTracker>,
    /// The current producer has fenced the earlier ones, and has then read the commit marker.
    pub is_initialized: bool,
    transactional_id: Option<String>,
    producer: Option<Producer>,
    watchdog: Watchdog,
    batch_bytes: usize,
    has_delivered: bool,
    is_abandoned: Arc<AtomicBool>,
}

impl SinkWorker {
    pub fn new(
        config: Arc<KafkaSinkConfig>,
        link: Link,
        tracker: Option<MarkerTracker>,
        is_abandoned: Arc<AtomicBool>,
    ) -> Self {
        let batch_bytes = config.brokers.client.get("batch.size").and_then(|it| it.parse().ok());
        SinkWorker {
            monitor: ConnectionMonitor::new(link, &config.brokers.servers),
            topics: TopicCache::new(&config.brokers.client),
            transactional_id: tracker.as_ref().map(|tracker| tracker.name.clone()),
            tracker,
            is_initialized: false,
            producer: None,
            watchdog: Watchdog::new(&config.brokers.client),
            batch_bytes: batch_bytes.unwrap_or(1_000_000),
            has_delivered: false,
            is_abandoned,
            config,
        }
    }

    pub fn write(&mut self, rows: &Rows) -> Result<Vec<Refusal>, Error> {
        let mut delivery = DeliveryState::new(rows);
        self.retry_until_delivered(rows, |worker, producer| worker.send(producer, rows, &mut delivery))?;
        Ok(delivery.refusals())
    }

    /// Tries once to connect, if the connection is down while no rows arrive.
    pub fn idle(&mut self) -> Result<(), Error> {
        if self.monitor.link.state() == Connection::Up && !self.monitor.has_error() {
            return Ok(());
        }
        let outcome = self.prepare(&Rows::of(&[])).and_then(|producer| {
            let outcome = self.probe(&producer);
            self.producer = Some(producer);
            outcome
        });
        outcome.map(|()| self.up()).or_else(|error| self.monitor.report(error))
    }

    /// Calls `attempt` with a producer that suits the rows' topics, and after each failure with a new producer.
    pub fn retry_until_delivered(
        &mut self,
        rows: &Rows,
        attempt: impl FnMut(&mut Self, &mut Producer) -> Result<(), AttemptError>,
    ) -> Result<(), Error> {
        self.retry(rows, attempt)?;
        self.has_delivered |= rows.count() > 0;
        if self.monitor.link.state() != Connection::Up {
            self.up();
        }
        Ok(())
    }

    pub fn look_up_topics(&mut self, rows: &Rows) -> Result<(), Error> {
        self.retry(rows, |_, _| Ok(()))
    }

    fn retry(
        &mut self,
        rows: &Rows,
        mut attempt: impl FnMut(&mut Self, &mut Producer) -> Result<(), AttemptError>,
    ) -> Result<(), Error> {
        let mut backoff = Backoff::default();
        self.topics.evict_stale();
        loop {
            let outcome = self.prepare(rows).map_err(AttemptError::Client).and_then(|mut producer| {
                attempt(self, &mut producer)?;
                self.producer = Some(producer);
                Ok(())
            });
            match outcome {
                Ok(()) => return Ok(()),
                Err(AttemptError::RecordsRejected) => continue,
                Err(AttemptError::Fenced) => {}
                Err(AttemptError::Client(ClientError::Denied(reason))) if !self.has_delivered => {
                    return Err(self.monitor.refused(reason));
                }
                Err(AttemptError::Client(error)) => self.monitor.report(error)?,
            }
            self.check_abandoned()?;
            std::thread::sleep(backoff.next_pause().min(CHECK_INTERVAL * 2));
        }
    }

    fn check_abandoned(&self) -> Result<(), Error> {
        if self.is_abandoned.load(SeqCst) { Err(Error::PipeClosed) } else { Ok(()) }
    }

    fn up(&mut self) {
        self.watchdog.reset();
        self.monitor.up("is connected to");
    }

    fn prepare(&mut self, rows: &Rows) -> Result<Producer, ClientError> {
        let (config, producer) = (self.config.clone(), self.take_producer()?);
        let new = self.topics.unknown(&config.encoder, rows);
        if new.is_empty() {
            return Ok(producer);
        }
        let outcome = self.topics.look_up(new, &config.encoder, &producer, self.monitor.timeout);
        // A transactional producer does not find brokers that have moved, so it is not kept after a failure.
        self.producer = (outcome.is_ok() || self.transactional_id.is_none()).then_some(producer);
        outcome?;
        self.take_producer()
    }

    fn take_producer(&mut self) -> Result<Producer, ClientError> {
        let limit = self.topics.min_size_limit().max(1);
        if limit < self.batch_bytes {
            (self.batch_bytes, self.producer) = (limit, None);
        }
        if let Some(producer) = self.producer.take()
            && (self.monitor.link.state() == Connection::Up || !self.is_stranded(&producer))
        {
            return Ok(producer);
        }
        let mut config = self.config.brokers.client.clone();
        config.set("batch.size", self.batch_bytes.to_string());
        match &self.transactional_id {
            // When all brokers are down, librdkafka's own recovery discards them, but keeps the old one as the group's
            // coordinator. The next commit would wait for that broker for ever. `retry` makes a new producer instead.
            Some(name) => config.set("transactional.id", name).set("metadata.recovery.strategy", "none"),
            None => config.set("message.timeout.ms", "0"),
        };
        self.is_initialized = false;
        Ok(Producer::new(&config, self.monitor.listener.clone())?)
    }

    /// Shrinks the batches, for a topic whose size limit the sink has no right to read.
    pub fn halve_batches(&mut self) {
        self.batch_bytes = (self.batch_bytes / 2).max(MIN_BATCH_BYTES).min(self.batch_bytes);
    }

    fn is_stranded(&mut self, producer: &Producer) -> bool {
        self.watchdog.is_stranded(producer.client.client(), self.config.encoder.fixed_topic.as_deref())
    }

    fn probe(&self, producer: &Producer) -> Result<(), ClientError> {
        let topic = self.config.encoder.fixed_topic.as_deref();
        producer.client.client().fetch_metadata(topic, self.monitor.timeout)?;
        Ok(())
    }

    /// Waits until all records are confirmed. Returns false as soon as one has failed.
    pub fn await_confirmations(&mut self, producer: &Producer) -> Result<bool, ClientError> {
        let (mut reported, mut since) = (producer.reported(), Instant::now());
        while !producer.await_reports(CHECK_INTERVAL) {
            if producer.has_failures() || producer.fatal_error().is_some() {
                return Ok(false);
            }
            if producer.reported() == reported {
                self.report_delay(producer, since)?;
            } else {
                (reported, since) = (producer.reported(), Instant::now());
                self.up();
            }
        }
        Ok(!producer.has_failures())
    }

    /// Reports the connection as down if the brokers do not answer, or have confirmed nothing for too long `since`.
    /// Fails if the producer must be replaced.
    pub fn report_delay(&mut self, producer: &Producer, since: Instant) -> Result<(), ClientError> {
        self.check_abandoned().map_err(ClientError::Fatal)?;
        let error = match self.probe(producer) {
            Err(error) if self.is_stranded(producer) => return Err(error),
            Err(error) => error,
            Ok(()) if since.elapsed() > MAX_CONFIRMATION_DELAY => ClientError::Retriable(
                "it confirms nothing; a partition may lack its leader or replicas".into(),
            ),
            Ok(()) => return Ok(()),
        };
        self.monitor.report(error).map_err(ClientError::Fatal)
    }
}
