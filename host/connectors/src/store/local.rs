//! A SQLite connection for asynchronous code. It touches no file but its own.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::limits::Limit;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::{Setback, Tried};
use contextor_formats::limits::RECORD_BYTES;

const LONGEST_WAIT_FOR_LOCK: Duration = Duration::from_secs(1);

/// How many of SQLite's instructions pass between two looks at whether it is still wanted.
pub const STEPS: i32 = 10_000;

/// Dropping it interrupts what it is doing.
pub struct Local {
    connection: Arc<Mutex<Connection>>,
    is_dropped: Arc<AtomicBool>,
}

impl From<rusqlite::Error> for Setback {
    fn from(error: rusqlite::Error) -> Self {
        match (error.sqlite_error_code(), error) {
            (Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked), _) => {
                Setback::Outage("another program has it locked".into())
            }
            (_, rusqlite::Error::SqlInputError { msg, .. }) => Setback::fatal(msg),
            (_, other) => Setback::fatal(other.to_string()),
        }
    }
}

/// It may block. An empty path gives a temporary database.
pub fn open(file: &Path, flags: OpenFlags) -> Tried<Connection> {
    // Or SQLite might take it for a URI, or for `:memory:`.
    let whole = std::path::absolute(file).unwrap_or_default();
    let connection = Connection::open_with_flags(whole, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.busy_timeout(LONGEST_WAIT_FOR_LOCK)?;
    connection.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
    connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, 2 * RECORD_BYTES as i32)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
    // Else a misspelled name in double quotes is a text.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
    Ok(connection)
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Tried<T> + Send + 'static) -> Tried<T> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| Err(Setback::fatal(error.to_string())))
}

impl Local {
    pub async fn open(file: &Path, flags: OpenFlags) -> Tried<Self> {
        let (file, is_dropped) = (file.to_owned(), Arc::new(AtomicBool::new(false)));
        let (connection, flag) = (blocking(move || open(&file, flags)).await?, is_dropped.clone());
        connection.progress_handler(STEPS, Some(move || flag.load(Relaxed)))?;
        Ok(Local { connection: Arc::new(Mutex::new(connection)), is_dropped })
    }

    pub async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> Tried<T> + Send + 'static,
    ) -> Tried<T> {
        let connection = self.connection.clone();
        blocking(move || work(&mut connection.lock().unwrap_or_else(PoisonError::into_inner))).await
    }
}

impl Drop for Local {
    fn drop(&mut self) {
        self.is_dropped.store(true, Relaxed);
    }
}

/// Sends a statement's rows, until nobody takes them. It blocks.
pub fn send_pages(
    mut rows: rusqlite::Rows,
    pages: &super::Pages,
    convert: impl Fn(&rusqlite::Row) -> Tried<super::Row>,
) -> Tried {
    loop {
        let mut page = Vec::new();
        while page.len() < super::PAGE_ROWS
            && let Some(row) = rows.next()?
        {
            page.push(convert(row)?);
        }
        if page.is_empty() || pages.blocking_send(page).is_err() {
            return Ok(());
        }
    }
}
