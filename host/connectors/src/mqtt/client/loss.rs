//! Why a connection ended or never began, in plain words.

use crate::net::root_cause;

pub struct Loss {
    pub cause: Cause,
    pub reason: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// The network's or the broker's own trouble.
    Passing,
    /// The broker does not say why. That may be its way of refusing what it was sent.
    Unexplained,
    /// The same request would meet the same answer.
    Refused,
    /// Refused by a permission, which somebody may grant or take away.
    Denied,
    /// Refused for its version of MQTT.
    Version,
}

impl Cause {
    pub fn because(self, reason: impl Into<String>) -> Loss {
        Loss { cause: self, reason: reason.into() }
    }
}

impl Loss {
    pub fn is_refusal(&self) -> bool {
        matches!(self.cause, Cause::Refused | Cause::Denied | Cause::Version)
    }

    pub fn malformed() -> Self {
        Cause::Passing.because("what it sends is not MQTT")
    }

    /// OpenSSL tells its failures apart only by their text.
    pub fn of_error(error: &dyn std::error::Error, otherwise: Cause) -> Self {
        let text = root_cause(error);
        let whole = format!("{error} {text}");
        let has = |signs: &[&str]| signs.iter().any(|sign| whole.contains(sign));
        if has(&["certificate verify failed"]) {
            let shown = error.to_string();
            let detail = shown.rfind(" (").map_or("", |start| &shown[start..]);
            Cause::Refused.because(format!(
                "its certificate is not trusted{detail}; `tls: {{ ca: FILE }}` names whom to trust"
            ))
        } else if has(&[
            "certificate required",
            "alert unknown ca",
            "alert bad certificate",
            "alert certificate",
        ]) {
            Cause::Refused
                .because("it wants a client certificate that it trusts, as `tls: { certificate, key }`")
        } else if has(&["wrong version number", "alert protocol version", "alert handshake failure"]) {
            Cause::Refused.because("it does not speak TLS, or not on these terms")
        } else {
            otherwise.because(text)
        }
    }

    /// The codes below 0x80 are those with which 3.1.1 refuses a connection.
    pub fn of_code(code: u8) -> Self {
        use Cause::{Denied, Passing, Refused, Unexplained, Version};
        let (cause, reason) = match code {
            0x01 | 0x84 => (Version, "the broker does not speak this version of MQTT"),
            0x02 | 0x85 => (Refused, "the broker does not accept the client id"),
            0x03 | 0x88 | 0x89 => (Passing, "the broker is busy or unavailable"),
            0x04 | 0x86 => (Refused, "the username or password is wrong"),
            0x05 | 0x87 => (Denied, "not authorized"),
            0x81 | 0x82 => (Unexplained, "the broker takes it for a breach of the protocol"),
            0x83 => (Denied, "a rule of the broker's own forbids it"),
            0x8a => (Refused, "the client is banned"),
            0x8b => (Passing, "the broker is shutting down"),
            0x8c => (Refused, "the broker wants another way of signing in"),
            0x8d => (Passing, "the broker missed the keep-alive"),
            0x8e => (Passing, "another client connected with the same client id"),
            0x8f | 0x90 => (Refused, "the broker does not accept the topic"),
            0x91 | 0x92 => (Passing, "the broker lost track of a message"),
            0x93 | 0x96 | 0x97 | 0x9f => (Passing, "a quota of the broker's is used up"),
            0x95 => (Refused, "the message is larger than the broker allows"),
            0x98 | 0xa0 => (Passing, "the broker ended the connection"),
            0x99 => (Refused, "the broker does not accept the payload"),
            0x9a => (Refused, "the broker does not retain messages"),
            0x9b => (Refused, "the broker does not offer this `qos`"),
            0x9c | 0x9d => (Passing, "the broker says to use another server"),
            0x9e => (Refused, "the broker has no shared subscriptions"),
            0xa2 => (Refused, "the broker allows no wildcards"),
            _ => return Unexplained.because(format!("the broker gives no reason but code {code:#04x}")),
        };
        cause.because(reason)
    }
}
