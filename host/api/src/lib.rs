//! The request and response bodies of the server's HTTP API, shared by the server and the command line's client.
//!
//! The types' names and doc comments are published in the OpenAPI document. Times are RFC 3339, in UTC.

mod accounts;
mod dead_letters;
mod editing;
mod failure;
mod inspection;
mod items;
mod query;
mod status;

use std::time::{SystemTime, UNIX_EPOCH};

pub use self::accounts::*;
pub use self::dead_letters::*;
pub use self::editing::*;
pub use self::failure::*;
pub use self::inspection::*;
pub use self::items::*;
pub use self::query::*;
pub use self::status::*;

/// The user name that stands for the caller in a route.
pub const ME: &str = "me";

/// Formats nanoseconds since the epoch as the API writes times: to the millisecond.
pub fn format_time(time: i64) -> String {
    format!("{:.3}", contextor_model::time::timestamp(time))
}

pub fn format_system_time(time: SystemTime) -> String {
    format_time(time.duration_since(UNIX_EPOCH).map_or(0, |age| age.as_nanos() as i64))
}
