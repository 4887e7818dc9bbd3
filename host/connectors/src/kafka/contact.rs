//! What goes wrong between us and the brokers, and what the user is told of it.

use std::fmt::Display;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use contextor_model::connector::{Error, Link};
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

const LEAST_PATIENCE: Duration = Duration::from_millis(500);
pub const MOST_PATIENCE: Duration = Duration::from_secs(8);
const HUNG_UP: &str = "it closed the connection";

pub enum Trouble {
    /// No broker answered in time.
    Silence,
    /// It may well pass.
    Passing(String),
    /// It will not pass unless somebody changes the cluster.
    Denied(String),
    Final(Error),
}

impl Trouble {
    pub fn of(code: Code) -> Self {
        match code {
            Code::BrokerTransportFailure | Code::AllBrokersDown | Code::OperationTimedOut | Code::Resolve => {
                Trouble::Silence
            }
            Code::TopicAuthorizationFailed
            | Code::GroupAuthorizationFailed
            | Code::ClusterAuthorizationFailed
            | Code::TransactionalIdAuthorizationFailed
            | Code::InvalidTransactionTimeout
            | Code::InvalidSessionTimeout
            | Code::InconsistentGroupProtocol
            | Code::UnsupportedFeature => Trouble::Denied(in_words(code)),
            _ => Trouble::Passing(in_words(code)),
        }
    }

    pub fn with_topic(topic: &str, code: Code) -> Self {
        match (code, Trouble::of(code)) {
            (Code::UnknownTopicOrPartition, _) => Trouble::Passing(format!("topic `{topic}` does not exist")),
            (_, Trouble::Passing(reason)) => Trouble::Passing(format!("topic `{topic}`: {reason}")),
            (_, Trouble::Denied(reason)) => Trouble::Denied(format!("topic `{topic}`: {reason}")),
            (_, other) => other,
        }
    }
}

impl From<KafkaError> for Trouble {
    fn from(error: KafkaError) -> Self {
        match error.rdkafka_error_code() {
            Some(code) => Trouble::of(code),
            None if matches!(error, KafkaError::ClientCreation(_)) => Trouble::Final(unusable(error)),
            None => Trouble::Passing(error.to_string()),
        }
    }
}

/// For a client that cannot be made.
pub fn unusable(error: KafkaError) -> Error {
    Error::Refused(match error {
        KafkaError::ClientCreation(reason) => format!("librdkafka cannot start: {reason}"),
        _ => "librdkafka does not take the settings".into(),
    })
}

/// From `PolicyViolation (Broker: Policy violation)`, the last two words.
pub fn in_words(code: Code) -> String {
    let text = code.to_string();
    text.split_once(": ").and_then(|(_, words)| words.strip_suffix(')')).unwrap_or(&text).into()
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Clone)]
struct Complaint {
    reason: String,
    is_refusal: bool,
}

/// librdkafka's calls only time out. Why they do is said here, on the side.
#[derive(Clone, Default)]
pub struct Complaints(Arc<Mutex<Option<Complaint>>>);

impl ClientContext for Complaints {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("librdkafka: {facility} {message}");
    }

    fn stats_raw(&self, _: &[u8]) {}

    fn error(&self, error: KafkaError, reason: &str) {
        if matches!(error, KafkaError::Global(Code::PartitionEOF)) {
            return;
        }
        tracing::debug!("librdkafka: {reason}");
        // It has the broker's name in front, and timings behind.
        let gist = reason.split_once(": ").map_or(reason, |(_, rest)| rest);
        let gist = gist.split_once(" (after ").map_or(gist, |(gist, _)| gist);
        let mentions = |words: &[&str]| words.iter().any(|word| gist.contains(word));
        let mut last = lock(&self.0);
        let (reason, is_refusal) = match error.rdkafka_error_code() {
            Some(Code::Authentication) => (gist, !mentions(&["Local: ", "Disconnected"])),
            Some(Code::SSL) if mentions(&["verify failed", "could not be verified"]) => (
                "its certificate is not trusted, or is for another host; `tls: { ca }` names whom to trust",
                true,
            ),
            Some(Code::SSL | Code::BrokerTransportFailure) => (
                gist,
                mentions(&["bad certificate", "certificate required", "certificate unknown", "unknown ca"]),
            ),
            Some(Code::Resolve) => (gist, false),
            Some(Code::AllBrokersDown) if last.is_none() => (HUNG_UP, false),
            _ => return,
        };
        if is_refusal || !last.as_ref().is_some_and(|last| last.is_refusal) {
            *last = Some(Complaint { reason: reason.into(), is_refusal });
        }
    }
}

impl ConsumerContext for Complaints {}

/// Keeps a link true to how the calls to the brokers turn out.
pub struct Contact {
    pub link: Link,
    pub complaints: Complaints,
    peer: String,
    was_up: bool,
    /// How long to wait for an answer. Short at first, so that a refused connection shows at once.
    pub patience: Duration,
}

impl Contact {
    pub fn new(link: Link, brokers: &str) -> Self {
        link.connecting();
        let peer = format!("Kafka at {brokers}");
        Contact { link, complaints: Complaints::default(), peer, was_up: false, patience: LEAST_PATIENCE }
    }

    pub fn has_complaint(&self) -> bool {
        lock(&self.complaints.0).is_some()
    }

    pub fn answered(&mut self) {
        lock(&self.complaints.0).take();
    }

    /// `how` goes before the brokers' name.
    pub fn up(&mut self, how: impl Display) {
        self.answered();
        (self.was_up, self.patience) = (true, LEAST_PATIENCE);
        self.link.up(format_args!("{how} {}", self.peer));
    }

    pub fn refused(&self, reason: impl Display) -> Error {
        Error::Refused(format!("cannot use {}: {reason}", self.peer))
    }

    /// Fails where trying again is of no use.
    pub fn suffer(&mut self, trouble: Trouble) -> Result<(), Error> {
        let (reason, is_refusal) = match trouble {
            Trouble::Final(error) => return Err(error),
            Trouble::Passing(reason) => (reason, false),
            Trouble::Denied(reason) => (reason, true),
            Trouble::Silence => {
                let waited = self.patience;
                self.patience = MOST_PATIENCE.min(waited * 2);
                match lock(&self.complaints.0).clone() {
                    Some(Complaint { reason, .. }) if reason == HUNG_UP && !self.was_up => {
                        (format!("{HUNG_UP}; that port may need `tls` or a `username`"), false)
                    }
                    Some(Complaint { reason, is_refusal }) => (reason, is_refusal),
                    None if waited < MOST_PATIENCE => return Ok(()),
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
