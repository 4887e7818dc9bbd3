//! PostgreSQL. Values are sent and received as text, which every type has, and the server converts them.
//!
//! A connection pooler may give each transaction another session. So no setting and no named statement may outlast a
//! transaction. The driver names a statement for each `prepare`, `query` and `execute`, and to look up an unknown type
//! in a result, so this module uses the `_typed` calls.

mod columns;
mod insert;
mod select;
mod server;
mod statement;
mod url;

use std::error::Error;

use tokio_postgres::error::SqlState;

pub(super) use self::insert::PostgresSinkTable;
pub(super) use self::select::PostgresSourceTable;
pub(super) use self::server::PostgresServer;
use crate::net::{root_cause, tls_refusal};
use crate::store::{StoreError, quoted};

const SETTINGS: &str = "SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO'; SET LOCAL extra_float_digits = 3; \
                        SET LOCAL synchronize_seqscans = off; SET LOCAL cursor_tuple_fraction = 1";

/// PgBouncer gives all its errors one code. These words mark the errors that waiting does not cure.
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

/// Quotes a table's name, in which the first dot separates the schema from the table.
fn qualified(table: &str) -> String {
    table.splitn(2, '.').map(quoted).collect::<Vec<_>>().join(".")
}

fn bytea(bytes: &[u8]) -> String {
    bytes.iter().fold("\\x".into(), |text, byte| text + &format!("{byte:02x}"))
}

impl From<tokio_postgres::Error> for StoreError {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(fault) = error.as_db_error() else {
            let is_lost = error.is_closed()
                || error.source().is_some_and(|it| it.is::<std::io::Error>() || it.is::<native_tls::Error>());
            return match tls_refusal(&error) {
                None if is_lost => StoreError::Outage(root_cause(&error)),
                refusal => StoreError::fatal(refusal.unwrap_or_else(|| root_cause(&error))),
            };
        };
        let reason = fault.message().to_owned();
        match *fault.code() {
            SqlState::QUERY_CANCELED => StoreError::Interrupted(reason),
            SqlState::PROTOCOL_VIOLATION if POOLER_REFUSALS.iter().any(|words| reason.contains(words)) => {
                StoreError::fatal(reason)
            }
            SqlState::LOCK_NOT_AVAILABLE | SqlState::IDLE_IN_TRANSACTION_SESSION_TIMEOUT => {
                StoreError::Outage(reason)
            }
            // The connection, a conflict with another transaction, resources, and a shutdown.
            _ if ["08", "40", "53", "57"].iter().any(|class| fault.code().code().starts_with(class)) => {
                StoreError::Outage(reason)
            }
            _ => StoreError::fatal(reason),
        }
    }
}
