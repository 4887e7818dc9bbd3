//! One client for both versions of MQTT, on rumqttc's packets.
//!
//! rumqttc's event loop does not serve here: it cannot ping without also reading, which back-pressure needs,
//! and it drops the connection over a packet that is too large.

mod connection;
mod dial;
mod frames;
mod incoming;
mod loss;
mod outgoing;

use schemars::JsonSchema;
use serde::Deserialize;

pub use self::connection::Connection;
pub use self::dial::{Broker, Dialer, Session};
pub use self::incoming::{Delivery, Packet};
pub use self::loss::{Cause, Loss};
pub use self::outgoing::{Ack, Replay};

/// In bytes, of a topic or any other text.
pub const LONGEST_TEXT: usize = u16::MAX as usize;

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

/// Control characters and Unicode's non-characters.
pub fn is_forbidden(letter: char) -> bool {
    letter.is_control() || ('\u{fdd0}'..='\u{fdef}').contains(&letter) || u32::from(letter) & 0xfffe == 0xfffe
}
