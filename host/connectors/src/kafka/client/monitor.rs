//! Tells the user, through a [`Link`], whether the brokers can be reached, and if not, why.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use contextor_model::connector::{Error, Link};
use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

use super::ClientError;

const MIN_TIMEOUT: Duration = Duration::from_millis(500);
/// The longest wait for the answer to one request.
pub const MAX_TIMEOUT: Duration = Duration::from_secs(8);
const HUNG_UP: &str = "it closed the connection";

#[derive(Clone)]
struct LastError {
    reason: String,
    is_refusal: bool,
}

/// A client context that remembers the last connection error. A call to librdkafka only times out; the reason, such as
/// a wrong password, arrives here while the client is polled.
#[derive(Clone, Default)]
pub struct ErrorListener(Arc<Mutex<Option<LastError>>>);

impl ClientContext for ErrorListener {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("librdkafka: {facility} {message}");
    }

    fn stats_raw(&self, _: &[u8]) {}

    fn error(&self, error: KafkaError, reason: &str) {
        if matches!(error, KafkaError::Global(Code::PartitionEOF)) {
            return;
        }
        tracing::debug!("librdkafka: {reason}");
        // librdkafka puts the broker's name before the message, and timings after it.
        let message = reason.split_once(": ").map_or(reason, |(_, rest)| rest);
        let message = message.split_once(" (after ").map_or(message, |(message, _)| message);
        let mentions = |words: &[&str]| words.iter().any(|word| message.contains(word));
        let mut last = self.0.lock();
        let (reason, is_refusal) = match error.rdkafka_error_code() {
            Some(Code::Authentication) => (message, !mentions(&["Local: ", "Disconnected"])),
            Some(Code::SSL) if mentions(&["verify failed", "could not be verified"]) => (
                "its certificate is not trusted, or is for another host; `tls: { ca }` names whom to trust",
                true,
            ),
            Some(Code::SSL | Code::BrokerTransportFailure) => (
                message,
                mentions(&["bad certificate", "certificate required", "certificate unknown", "unknown ca"]),
            ),
            Some(Code::Resolve) => (message, false),
            Some(Code::AllBrokersDown) if last.is_none() => (HUNG_UP, false),
            _ => return,
        };
        if is_refusal || !last.as_ref().is_some_and(|last| last.is_refusal) {
            *last = Some(LastError { reason: reason.into(), is_refusal });
        }
    }
}

impl ConsumerContext for ErrorListener {}

/// Updates a [`Link`] with the outcome of each request to the brokers.
pub struct ConnectionMonitor {
    pub link: Link,
    pub listener: ErrorListener,
    peer: String,
    was_up: bool,
    /// How long to wait for the next answer. It starts short, so that a refused connection is reported at once.
    pub timeout: Duration,
}

impl ConnectionMonitor {
    pub fn new(link: Link, brokers: &str) -> Self {
        link.connecting();
        let peer = format!("Kafka at {brokers}");
        ConnectionMonitor {
            link,
            listener: ErrorListener::default(),
            peer,
            was_up: false,
            timeout: MIN_TIMEOUT,
        }
    }

    pub(crate) fn has_error(&self) -> bool {
        self.listener.0.lock().is_some()
    }

    pub fn clear_error(&mut self) {
        self.listener.0.lock().take();
    }

    /// Reports that the connection is up. `how` precedes the brokers' name, as in `is connected to`.
    pub(crate) fn up(&mut self, how: impl Display) {
        self.clear_error();
        (self.was_up, self.timeout) = (true, MIN_TIMEOUT);
        self.link.up(format_args!("{how} {}", self.peer));
    }

    /// The error for giving up on these brokers.
    pub fn refused(&self, reason: impl Display) -> Error {
        Error::Refused(format!("cannot use {}: {reason}", self.peer))
    }

    /// Reports a failed request. Returns an error if retrying cannot help. A refusal counts as such only before the
    /// first success; after that it is an outage.
    pub fn report(&mut self, error: ClientError) -> Result<(), Error> {
        let (reason, is_refusal) = match error {
            ClientError::Fatal(error) => return Err(error),
            ClientError::Retriable(reason) => (reason, false),
            ClientError::Denied(reason) => (reason, true),
            ClientError::Timeout => {
                let waited = self.timeout;
                self.timeout = MAX_TIMEOUT.min(waited * 2);
                match self.listener.0.lock().clone() {
                    Some(LastError { reason, .. }) if reason == HUNG_UP && !self.was_up => {
                        (format!("{HUNG_UP}; that port may need `tls` or a `username`"), false)
                    }
                    Some(LastError { reason, is_refusal }) => (reason, is_refusal),
                    None if waited < MAX_TIMEOUT => return Ok(()),
                    None => ("it does not answer".into(), false),
                }
            }
        };
        if is_refusal && !self.was_up {
            return Err(self.refused(reason));
        }
        self.link.down(&self.peer, reason);
        Ok(())
    }
}
