//! A producer for the cluster's own topics, whose calls block until they succeed, fail or are cancelled.

use std::time::Duration;

use contextor_connectors::kafka::client::{
    ClientError, ErrorListener, Producer, Record, TopicPartition, Watchdog, creation_failed, describe_code,
};
use contextor_model::connector::Error;
use rdkafka::ClientConfig;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{Producer as _, PurgeConfig};

use super::KafkaCoordination;
use crate::cancellation::CancellationToken;

const POLL_INTERVAL: Duration = Duration::from_millis(1);

impl KafkaCoordination {
    /// A producer without transactions. It retries through an outage of any length.
    pub(crate) fn producer(&self, token: &CancellationToken) -> Result<BlockingProducer, Error> {
        let mut config = self.producer.client.clone();
        BlockingProducer::new(config.set("message.timeout.ms", "0"), ErrorListener::default(), token)
    }
}

/// After its first failure, a producer must be replaced.
pub struct BlockingProducer {
    pub(super) inner: Producer,
    token: CancellationToken,
    watchdog: Watchdog,
    /// Why the producer has failed, if a new one may succeed.
    pub retriable_failure: Option<String>,
    pub(super) has_sent_too_much: bool,
}

impl BlockingProducer {
    pub(super) fn new(
        config: &ClientConfig,
        listener: ErrorListener,
        token: &CancellationToken,
    ) -> Result<Self, Error> {
        let inner = Producer::new(config, listener).map_err(creation_failed)?;
        let (token, watchdog) = (token.clone(), Watchdog::new(config));
        Ok(Self { inner, token, watchdog, retriable_failure: None, has_sent_too_much: false })
    }

    pub(super) fn is_stranded(&mut self) -> bool {
        self.watchdog.is_stranded(self.inner.client.client(), None)
    }

    fn failure(&mut self, code: Code) -> Error {
        let code = self.inner.failure_cause().unwrap_or(code);
        let reason = match (code, ClientError::of(code)) {
            // As for any Kafka sink, a revoked right to write a topic is an outage.
            (Code::TopicAuthorizationFailed, _) => format!("Kafka refuses it: {}", describe_code(code)),
            (_, ClientError::Denied(reason)) => return Error::Refused(format!("Kafka refuses it: {reason}")),
            (Code::MessageSizeTooLarge | Code::MessageBatchTooLarge | Code::InvalidRecord, _) => {
                self.has_sent_too_much = code != Code::InvalidRecord;
                return Error::Refused(format!("Kafka refuses a message: {}", describe_code(code)));
            }
            (Code::Fenced | Code::ProducerFenced | Code::InvalidProducerEpoch, _) => {
                "it has been fenced".into()
            }
            _ => describe_code(code),
        };
        Error::Refused(self.retriable_failure.get_or_insert(reason).clone())
    }

    /// Fails if there is no point in waiting any longer.
    fn check(&mut self) -> Result<(), Error> {
        let is_hopeless = self.inner.has_failures() || self.token.is_overdue() || self.is_stranded();
        if is_hopeless { Err(self.failure(Code::OperationTimedOut)) } else { Ok(()) }
    }

    pub(super) fn send_record(&mut self, record: &Record) -> Result<(), Error> {
        loop {
            match self.inner.send(0, record) {
                Err(Code::QueueFull) => self.check().map(|()| std::thread::sleep(POLL_INTERVAL))?,
                sent => return sent.map_err(|code| self.failure(code)),
            }
        }
    }

    pub fn send(
        &mut self,
        (topic, partition): TopicPartition,
        key: Option<Vec<u8>>,
        payload: Option<&[u8]>,
    ) -> Result<(), Error> {
        let partition = Some(partition);
        self.send_record(&Record { topic: topic.into(), key, headers: Vec::new(), payload, partition })
    }

    /// Returns once the brokers have all that was sent.
    pub fn flush(&mut self) -> Result<(), Error> {
        self.watchdog.reset();
        while !self.inner.await_reports(POLL_INTERVAL) {
            self.check()?;
        }
        if self.inner.has_failures() { Err(self.failure(Code::Fail)) } else { Ok(()) }
    }

    /// Repeats a transactional call that times out. librdkafka resumes such a call where it stopped.
    pub(super) fn until_done(&mut self, call: impl Fn(&Producer) -> KafkaResult<()>) -> Result<(), Error> {
        loop {
            match call(&self.inner) {
                Ok(()) => return Ok(()),
                Err(KafkaError::Transaction(error)) if error.is_retriable() => self.check()?,
                Err(error) => return Err(self.failure(error.rdkafka_error_code().unwrap_or(Code::Fail))),
            }
        }
    }
}

impl Drop for BlockingProducer {
    fn drop(&mut self) {
        self.inner.client.purge(PurgeConfig::default().queue().inflight());
    }
}
