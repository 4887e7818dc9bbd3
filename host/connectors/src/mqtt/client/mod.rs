//! One client for both versions of MQTT, on rumqttc's packets.
//!
//! rumqttc's event loop does not serve here: it cannot ping without also reading, which back-pressure needs,
//! and it drops the connection over a packet that is too large.

mod connect;
mod connection;
mod error;
mod frames;
mod incoming;
mod outgoing;

use schemars::JsonSchema;
use serde::Deserialize;

pub use self::connect::{MqttBroker, MqttClient};
pub use self::connection::MqttConnection;
pub use self::error::{MqttError, MqttErrorKind};
pub use self::incoming::{MqttDelivery, Packet};
pub use self::outgoing::{Ack, RetainHandling};

/// MQTT's limit for a topic or any other string.
pub const MAX_TEXT_BYTES: usize = u16::MAX as usize;

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum Version {
    #[serde(rename = "5")]
    V5,
    #[serde(rename = "3.1.1")]
    V3,
}

impl Version {
    pub fn name(self) -> &'static str {
        match self {
            Version::V5 => "MQTT 5",
            Version::V3 => "MQTT 3.1.1",
        }
    }
}

/// How long the broker keeps a session after a disconnect. In 3.1.1 a session that is kept never expires.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SessionLifetime {
    /// The broker keeps nothing, and drops any earlier session.
    None,
    /// Long enough to reconnect within a run.
    Brief,
    /// Long enough for the next run.
    Persistent,
}

impl SessionLifetime {
    pub fn expiry_seconds(self) -> u32 {
        match self {
            SessionLifetime::None => 0,
            SessionLifetime::Brief => 5 * 60,
            SessionLifetime::Persistent => 30 * 24 * 60 * 60,
        }
    }
}

/// Whether MQTT forbids the character: it is a control character or one of Unicode's non-characters.
pub fn is_forbidden(letter: char) -> bool {
    letter.is_control() || ('\u{fdd0}'..='\u{fdef}').contains(&letter) || u32::from(letter) & 0xfffe == 0xfffe
}
