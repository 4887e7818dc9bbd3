//! What the network connectors share: URLs, credentials, TLS, templates and the pauses between attempts.

mod access;
mod backoff;
mod endpoint;
#[cfg(feature = "http-client")]
mod http_client;
mod message_source;
mod template;
mod tls_refusal;

pub use self::access::{AccessSettings, TlsFiles};
pub use self::backoff::Backoff;
pub use self::endpoint::{Endpoint, Scheme, is_loopback, percent_decoded};
#[cfg(feature = "http-client")]
pub use self::http_client::http_client;
pub use self::message_source::{MessageReceiver, plan_message_source};
pub use self::template::FieldTemplate;
pub use self::tls_refusal::tls_refusal;

/// Returns the innermost cause of an error, which usually says best what happened.
pub fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(cause) = error.source() {
        error = cause;
    }
    error.to_string()
}
