//! What the connectors that use the network share.

mod access;
mod backoff;
mod denials;
mod endpoint;
mod fingerprint;
mod logged;
mod pattern;
mod tls_refusal;
mod web;

pub use self::access::{Access, Tls};
pub use self::backoff::Backoff;
pub use self::denials::{Answer, Answers, Denials, Publication, Publish};
pub use self::endpoint::{Endpoint, Scheme};
pub use self::fingerprint::{Fingerprint, RecentMessages};
pub use self::logged::{Logged, SessionState};
pub use self::pattern::Pattern;
pub use self::tls_refusal::tls_refusal;
pub use self::web::{is_loopback, web_client};

/// The innermost cause of an error, which is the one that says what happened.
pub fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(cause) = error.source() {
        error = cause;
    }
    error.to_string()
}
