//! A server that a team shares: accounts, stored topologies, named sources and destinations, and the HTTP API.
//!
//! `api` checks who may do what, `store` keeps what must outlast the process, and `host` runs it. `ends` are the
//! connectors that only a hosted topology has.

mod accounts;
mod api;
mod ends;
mod host;
mod journal;
mod names;
pub mod query;
mod refusal;
pub mod report;
mod serve;
mod store;
pub mod wire;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use self::api::serve_metrics;
pub use self::ends::stand_ins;
pub use self::host::Pattern;
pub use self::journal::{LogFormat, start_logging};
pub use self::names::ME;
pub use self::refusal::Refusal;
pub use self::serve::{Config, Embedded, serve};

/// No change under any of the server's locks can be left half made, so a panic elsewhere spoils nothing.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
