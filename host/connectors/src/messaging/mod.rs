//! What the MQTT and AMQP connectors share. Their sources recognise redelivered messages by fingerprints, which they
//! keep in a logged session state. They have one sink, which tells a forbidden address from an outage.

mod denials;
mod fingerprint;
mod logged_state;
mod publisher;
mod sink;

pub use self::fingerprint::{MessageFingerprint, RecentMessages};
pub use self::logged_state::{LoggedState, SessionState};
pub use self::publisher::{MessageEncoder, OutgoingMessage, Protocol, PublishOutcome, PublishRequest};
pub use self::sink::broker_sink;
