//! A SQLite connection for asynchronous code. It can open no file other than its own.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use contextor_formats::limits::RECORD_BYTES;
use parking_lot::Mutex;
use rusqlite::config::DbConfig;
use rusqlite::limits::Limit;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::{StoreError, StoreResult};

const LOCK_TIMEOUT: Duration = Duration::from_secs(1);

/// How many SQLite instructions run between two checks for cancellation.
pub const PROGRESS_INTERVAL: i32 = 10_000;

/// Dropping the connection interrupts its running statement.
pub struct SqliteConnection {
    connection: Arc<Mutex<Connection>>,
    is_dropped: Arc<AtomicBool>,
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        match (error.sqlite_error_code(), error) {
            (Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked), _) => {
                StoreError::Outage("another program has it locked".into())
            }
            (_, rusqlite::Error::SqlInputError { msg, .. }) => StoreError::fatal(msg),
            (_, other) => StoreError::fatal(other.to_string()),
        }
    }
}

/// May block. An empty path opens a temporary database.
pub fn open(file: &Path, flags: OpenFlags) -> StoreResult<Connection> {
    // SQLite might take a relative path for a URI, or for `:memory:`.
    let whole = std::path::absolute(file).unwrap_or_default();
    let connection = Connection::open_with_flags(whole, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.busy_timeout(LOCK_TIMEOUT)?;
    connection.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
    connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, 2 * RECORD_BYTES as i32)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
    // Otherwise SQLite reads a misspelled name in double quotes as a string.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
    Ok(connection)
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> StoreResult<T> + Send + 'static,
) -> StoreResult<T> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| Err(StoreError::fatal(error.to_string())))
}

impl SqliteConnection {
    pub async fn open(file: &Path, flags: OpenFlags) -> StoreResult<Self> {
        let (file, is_dropped) = (file.to_owned(), Arc::new(AtomicBool::new(false)));
        let (connection, flag) = (blocking(move || open(&file, flags)).await?, is_dropped.clone());
        connection.progress_handler(PROGRESS_INTERVAL, Some(move || flag.load(Relaxed)))?;
        Ok(SqliteConnection { connection: Arc::new(Mutex::new(connection)), is_dropped })
    }

    pub async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> StoreResult<T> + Send + 'static,
    ) -> StoreResult<T> {
        let connection = self.connection.clone();
        blocking(move || work(&mut connection.lock())).await
    }
}

impl Drop for SqliteConnection {
    fn drop(&mut self) {
        self.is_dropped.store(true, Relaxed);
    }
}

/// Sends a statement's rows in pages, until they end or the receiver is dropped. Blocks.
pub fn send_pages(
    mut rows: rusqlite::Rows,
    pages: &super::PageSender,
    convert: impl Fn(&rusqlite::Row) -> StoreResult<super::Row>,
) -> StoreResult {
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
