//! A server that a team shares: accounts, stored topologies, named sources and destinations, and the HTTP API.
//!
//! The layers, from the top: `serve` starts the process. `http` has the routes, and checks who may use them. `host`
//! runs the topologies and the named sources. `connectors` adapts the built-in connectors to a server, and adds its own.
//! `store` is the database. The API's types are in `contextor-api`.

mod accounts;
mod allowlist;
mod config;
mod connectors;
mod error;
mod host;
mod http;
mod logging;
mod names;
pub mod report;
mod serve;
mod store;
mod util;

pub use self::allowlist::EndpointPattern;
pub use self::config::{Config, Embedded};
pub use self::connectors::placeholder_connectors;
pub use self::error::ApiError;
pub use self::http::serve_metrics;
pub use self::logging::{LogFormat, start_logging};
pub use self::serve::serve;
