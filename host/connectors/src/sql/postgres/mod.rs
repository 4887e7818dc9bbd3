//! PostgreSQL. Values cross as text, which every type has, and the server converts them.
//!
//! A pooler may give each transaction another session. So nothing here outlasts a transaction: no setting, and no
//! named statement. The driver makes one for each `prepare`, `query` and `execute`, and to look up a type in a result.

mod columns;
mod insert;
mod select;
mod server;
mod statement;
mod url;

use std::error::Error;

use tokio_postgres::error::SqlState;

pub(super) use self::insert::Inserting;
pub(super) use self::select::Selecting;
pub(super) use self::server::Server;
use crate::net::{root_cause, tls_refusal};
use crate::store::{Setback, quoted};

const SETTINGS: &str = "SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO'; SET LOCAL extra_float_digits = 3; \
                        SET LOCAL synchronize_seqscans = off; SET LOCAL cursor_tuple_fraction = 1";

/// PgBouncer gives all its errors one code. These words are in those that waiting does not cure.
const POOLER_REFUSALS: [&str; 9] = [
    "authentication failed",
    "no authentication method",
    "no such user",
    "no such database",
    "not allowed",
    "login rejected",
    "empty password",
    "SSL required",
    "unsupported startup parameter",
];

/// A dot parts a schema from its table.
fn qualified(table: &str) -> String {
    table.splitn(2, '.').map(quoted).collect::<Vec<_>>().join(".")
}

fn bytea(bytes: &[u8]) -> String {
    bytes.iter().fold("\\x".into(), |text, byte| text + &format!("{byte:02x}"))
}

impl From<tokio_postgres::Error> for Setback {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(fault) = error.as_db_error() else {
            let is_lost = error.is_closed()
                || error.source().is_some_and(|it| it.is::<std::io::Error>() || it.is::<native_tls::Error>());
            return match tls_refusal(&error) {
                None if is_lost => Setback::Outage(root_cause(&error)),
                refusal => Setback::fatal(refusal.unwrap_or_else(|| root_cause(&error))),
            };
        };
        let reason = fault.message().to_owned();
        match *fault.code() {
            SqlState::QUERY_CANCELED => Setback::Break(reason),
            SqlState::PROTOCOL_VIOLATION if POOLER_REFUSALS.iter().any(|words| reason.contains(words)) => {
                Setback::fatal(reason)
            }
            SqlState::LOCK_NOT_AVAILABLE | SqlState::IDLE_IN_TRANSACTION_SESSION_TIMEOUT => {
                Setback::Outage(reason)
            }
            // The connection, a conflict with another transaction, resources, and a shutdown.
            _ if ["08", "40", "53", "57"].iter().any(|class| fault.code().code().starts_with(class)) => {
                Setback::Outage(reason)
            }
            _ => Setback::fatal(reason),
        }
    }
}
