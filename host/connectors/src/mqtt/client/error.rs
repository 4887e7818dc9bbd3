//! Why a connection failed or the broker rejected a packet, in words for the user.

use crate::net::root_cause;

pub struct MqttError {
    pub kind: MqttErrorKind,
    pub reason: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MqttErrorKind {
    /// A fault of the network or the broker, which another attempt may cure.
    Transient,
    /// The broker gives no reason. Some brokers refuse a packet this way.
    Unexplained,
    /// The same request would be refused again.
    Refused,
    /// Refused for lack of a permission, which an administrator may grant later.
    Denied,
    /// The broker does not speak this version of MQTT.
    Version,
}

impl MqttErrorKind {
    pub fn because(self, reason: impl Into<String>) -> MqttError {
        MqttError { kind: self, reason: reason.into() }
    }
}

impl MqttError {
    pub fn is_refusal(&self) -> bool {
        matches!(self.kind, MqttErrorKind::Refused | MqttErrorKind::Denied | MqttErrorKind::Version)
    }

    pub fn malformed() -> Self {
        MqttErrorKind::Transient.because("what it sends is not MQTT")
    }

    /// OpenSSL tells its failures apart only by their text.
    pub fn of_error(error: &dyn std::error::Error, otherwise: MqttErrorKind) -> Self {
        let text = root_cause(error);
        let whole = format!("{error} {text}");
        let has = |signs: &[&str]| signs.iter().any(|sign| whole.contains(sign));
        if has(&["certificate verify failed"]) {
            let shown = error.to_string();
            let detail = shown.rfind(" (").map_or("", |start| &shown[start..]);
            MqttErrorKind::Refused.because(format!(
                "its certificate is not trusted{detail}; `tls: {{ ca: FILE }}` names whom to trust"
            ))
        } else if has(&[
            "certificate required",
            "alert unknown ca",
            "alert bad certificate",
            "alert certificate",
        ]) {
            MqttErrorKind::Refused
                .because("it wants a client certificate that it trusts, as `tls: { certificate, key }`")
        } else if has(&["wrong version number", "alert protocol version", "alert handshake failure"]) {
            MqttErrorKind::Refused.because("it does not speak TLS, or not on these terms")
        } else {
            otherwise.because(text)
        }
    }

    /// The codes below 0x80 are those with which 3.1.1 refuses a connection.
    pub fn of_code(code: u8) -> Self {
        use MqttErrorKind::{Denied, Refused, Transient, Unexplained, Version};
        let (kind, reason) = match code {
            0x01 | 0x84 => (Version, "the broker does not speak this version of MQTT"),
            0x02 | 0x85 => (Refused, "the broker does not accept the client id"),
            0x03 | 0x88 | 0x89 => (Transient, "the broker is busy or unavailable"),
            0x04 | 0x86 => (Refused, "the username or password is wrong"),
            0x05 | 0x87 => (Denied, "not authorized"),
            0x81 | 0x82 => (Unexplained, "the broker takes it for a breach of the protocol"),
            0x83 => (Denied, "a rule of the broker's own forbids it"),
            0x8a => (Refused, "the client is banned"),
            0x8b => (Transient, "the broker is shutting down"),
            0x8c => (Refused, "the broker wants another way of signing in"),
            0x8d => (Transient, "the broker missed the keep-alive"),
            0x8e => (Transient, "another client connected with the same client id"),
            0x8f | 0x90 => (Refused, "the broker does not accept the topic"),
            0x91 | 0x92 => (Transient, "the broker lost track of a message"),
            0x93 | 0x96 | 0x97 | 0x9f => (Transient, "a quota of the broker's is used up"),
            0x95 => (Refused, "the message is larger than the broker allows"),
            0x98 | 0xa0 => (Transient, "the broker ended the connection"),
            0x99 => (Refused, "the broker does not accept the payload"),
            0x9a => (Refused, "the broker does not retain messages"),
            0x9b => (Refused, "the broker does not offer this `qos`"),
            0x9c | 0x9d => (Transient, "the broker says to use another server"),
            0x9e => (Refused, "the broker has no shared subscriptions"),
            0xa2 => (Refused, "the broker allows no wildcards"),
            _ => return Unexplained.because(format!("the broker gives no reason but code {code:#04x}")),
        };
        kind.because(reason)
    }
}
