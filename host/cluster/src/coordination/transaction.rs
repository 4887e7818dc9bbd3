//! A sequence of transactions under one transactional id. Taking the id fences the producer that had it before.

use std::sync::Arc;
use std::time::{Duration, Instant};

use contextor_connectors::kafka::client::{ClientError, ConnectionMonitor};
use contextor_model::connector::{Connection, Error, Link};
use contextor_model::wording::grouped;
use parking_lot::{Mutex, MutexGuard};
use rdkafka::error::KafkaError;
use rdkafka::producer::Producer as _;
use tokio::sync::watch;

use super::{BlockingProducer, KafkaCoordination, MAX_MESSAGE_BYTES};
use crate::cancellation::CancellationToken;

const CALL_TIMEOUT: Duration = Duration::from_secs(2);

/// The brokers abort a transaction that takes this much longer than the commit interval.
const TIMEOUT_MARGIN: Duration = Duration::from_secs(60);

/// The longest transaction timeout that brokers allow by default.
const MAX_TRANSACTION_TIMEOUT: Duration = Duration::from_secs(15 * 60);
const MIN_BATCH_BYTES: usize = 512;

/// The limits of a partition's transactions. After a limit has made a transaction fail, it is adjusted, or every retry
/// would fail in the same way.
pub struct TransactionLimits {
    timeout: Duration,
    batch_bytes: usize,
}

impl TransactionLimits {
    pub fn new(commit_interval: Duration) -> Self {
        TransactionLimits { timeout: commit_interval.saturating_add(TIMEOUT_MARGIN), batch_bytes: usize::MAX }
    }
}

/// Shared by a partition's sinks and its changelog, so that one commit covers them all.
pub struct TransactionalProducer {
    /// The producer, and when its open transaction began.
    state: Mutex<(BlockingProducer, Option<Instant>)>,
    batch_bytes: usize,
    /// How many transactions have been committed, or [`Self::ENDED`].
    pub(super) commits: watch::Sender<u64>,
    pub(super) kafka: KafkaCoordination,
    pub(super) token: CancellationToken,
}

impl KafkaCoordination {
    /// Takes over the transactional id `name`. When this returns, any transaction of the previous owner is committed or
    /// aborted.
    pub(crate) fn transactional_producer(
        &self,
        name: &str,
        limits: &TransactionLimits,
        link: Link,
        token: &CancellationToken,
    ) -> Result<Arc<TransactionalProducer>, Error> {
        let (mut config, mut monitor) =
            (self.producer.client.clone(), ConnectionMonitor::new(link, self.brokers()));
        config.set("transactional.id", name).remove("enable.gapless.guarantee");
        if config.get("transaction.timeout.ms").is_none() {
            config.set("transaction.timeout.ms", limits.timeout.as_millis().to_string());
        }
        let configured_bytes = config.get("batch.size").and_then(|bytes| bytes.parse().ok());
        let batch_bytes = limits.batch_bytes.min(configured_bytes.unwrap_or(MAX_MESSAGE_BYTES));
        config.set("batch.size", batch_bytes.to_string());
        let (listener, mut unfinished) = (monitor.listener.clone(), None);
        let producer = token.retry(&mut monitor, |timeout| {
            let new = || BlockingProducer::new(&config, listener.clone(), token).map_err(ClientError::Fatal);
            let mut producer = unfinished.take().map_or_else(new, Ok)?;
            match producer.inner.client.init_transactions(timeout) {
                Ok(()) => Ok(producer),
                Err(KafkaError::Transaction(error)) if error.is_retriable() => {
                    unfinished = (!producer.is_stranded()).then_some(producer);
                    Err(ClientError::Timeout)
                }
                Err(error) => Err(error.into()),
            }
        })?;
        monitor.link.change_to(Connection::Up);
        let (state, commits) = (Mutex::new((producer, None)), watch::Sender::new(0));
        let (kafka, token) = (self.clone(), token.clone());
        Ok(Arc::new(TransactionalProducer { state, batch_bytes, commits, kafka, token }))
    }
}

impl TransactionalProducer {
    const ENDED: u64 = u64::MAX;

    pub(super) fn lock(&self) -> MutexGuard<'_, (BlockingProducer, Option<Instant>)> {
        self.state.lock()
    }

    /// Runs `send` in the open transaction, or in a new one. After [`Self::end`] nothing can be committed, so nothing
    /// is sent.
    pub fn add<T: Default>(
        &self,
        send: impl FnOnce(&mut BlockingProducer) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let (producer, opened) = &mut *self.lock();
        if *self.commits.borrow() == Self::ENDED {
            return Ok(T::default());
        }
        if opened.is_none() {
            *opened = Some(Instant::now());
            producer.until_done(|it| it.client.begin_transaction())?;
        }
        send(producer)
    }

    /// Must follow at least one call of [`Self::add`].
    pub fn commit(&self) -> Result<(), Error> {
        let (producer, opened) = &mut *self.lock();
        producer.flush()?;
        producer.inner.await_empty_queue();
        producer.until_done(|it| it.client.commit_transaction(CALL_TIMEOUT))?;
        *opened = None;
        self.commits.send_modify(|count| *count = count.saturating_add(1));
        Ok(())
    }

    /// Announces that no commit will follow, so that no writer waits for one.
    pub fn end(&self) {
        self.commits.send_replace(Self::ENDED);
    }

    /// Aborts the open transaction, so that readers of its topics need not wait for the id's next owner.
    pub fn abort(&self) {
        if let (producer, Some(_)) = &*self.lock() {
            producer.inner.client.abort_transaction(CALL_TIMEOUT).ok();
        }
    }

    /// Returns why the producer has failed, if a new one may succeed. Adjusts `limits` for that new producer.
    pub fn retriable_failure(&self, limits: &mut TransactionLimits) -> Option<String> {
        let (producer, opened) = &*self.lock();
        if opened.is_some_and(|opened| opened.elapsed() > limits.timeout) {
            limits.timeout = limits.timeout.max(MAX_TRANSACTION_TIMEOUT.min(limits.timeout * 2));
        }
        // Brokers apply a topic's size limit to whole batches too.
        if producer.has_sent_too_much && self.batch_bytes > MIN_BATCH_BYTES {
            limits.batch_bytes = self.batch_bytes / 8;
            let bytes = grouped(self.batch_bytes as u64);
            return Some(format!("a topic does not take batches of {bytes} bytes"));
        }
        producer.retriable_failure.clone()
    }
}
