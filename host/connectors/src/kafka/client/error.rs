//! librdkafka's errors, sorted by what the caller should do about them.

use contextor_model::connector::Error;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

pub enum ClientError {
    /// No broker answered in time.
    Timeout,
    /// A retry may succeed.
    Retriable(String),
    /// Retries fail until an administrator changes the brokers' settings or ACLs.
    Denied(String),
    /// The source or sink must fail.
    Fatal(Error),
}

impl ClientError {
    pub fn of(code: Code) -> Self {
        match code {
            Code::BrokerTransportFailure | Code::AllBrokersDown | Code::OperationTimedOut | Code::Resolve => {
                ClientError::Timeout
            }
            Code::TopicAuthorizationFailed
            | Code::GroupAuthorizationFailed
            | Code::ClusterAuthorizationFailed
            | Code::TransactionalIdAuthorizationFailed
            | Code::InvalidTransactionTimeout
            | Code::InvalidSessionTimeout
            | Code::InconsistentGroupProtocol
            | Code::UnsupportedFeature => ClientError::Denied(describe_code(code)),
            _ => ClientError::Retriable(describe_code(code)),
        }
    }

    /// Like [`Self::of`], with the topic's name in the reason.
    pub fn for_topic(topic: &str, code: Code) -> Self {
        match (code, ClientError::of(code)) {
            (Code::UnknownTopicOrPartition, _) => {
                ClientError::Retriable(format!("topic `{topic}` does not exist"))
            }
            (_, ClientError::Retriable(reason)) => {
                ClientError::Retriable(format!("topic `{topic}`: {reason}"))
            }
            (_, ClientError::Denied(reason)) => ClientError::Denied(format!("topic `{topic}`: {reason}")),
            (_, other) => other,
        }
    }
}

impl From<KafkaError> for ClientError {
    fn from(error: KafkaError) -> Self {
        match error.rdkafka_error_code() {
            Some(code) => ClientError::of(code),
            None if matches!(error, KafkaError::ClientCreation(_)) => {
                ClientError::Fatal(creation_failed(error))
            }
            None => ClientError::Retriable(error.to_string()),
        }
    }
}

/// The error for a client that librdkafka cannot create.
pub fn creation_failed(error: KafkaError) -> Error {
    Error::Refused(match error {
        KafkaError::ClientCreation(reason) => format!("librdkafka cannot start: {reason}"),
        _ => "librdkafka does not take the settings".into(),
    })
}

/// The readable part of an error code: `Policy violation` for `PolicyViolation (Broker: Policy violation)`.
pub fn describe_code(code: Code) -> String {
    let text = code.to_string();
    text.split_once(": ").and_then(|(_, words)| words.strip_suffix(')')).unwrap_or(&text).into()
}
