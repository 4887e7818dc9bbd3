//! The server's SQLite database. A call that changes the database returns once the change is on disk.

mod accounts;
mod items;

use std::path::Path;

use parking_lot::{Mutex, MutexGuard};
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ToSqlOutput, ValueRef};
use rusqlite::{Connection, OptionalExtension, Params, Row, ToSql};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::accounts::{Credential, User};
pub use self::items::{DesiredState, Item, ItemKind, ItemText, ParallelismOverride, Revision, Tuning};
use crate::error::{ApiError, Result};

/// "CXTR", and the version of the data folder as a whole. Both are in the file's header.
const APPLICATION_ID: u32 = 0x4358_5452;
const FORMAT: u32 = 1;

pub struct Store(Mutex<Connection>);

impl Store {
    pub fn open(file: &Path) -> Result<Self> {
        let shown = file.display();
        let unusable = |error| ApiError::conflict(format_args!("cannot open {shown}: {error}"));
        let mut connection = Connection::open(file).map_err(unusable)?;
        let header =
            |name| connection.pragma_query_value(None, name, |row| row.get::<_, u32>(0)).map_err(unusable);
        let is_new = match (header("application_id")?, header("user_version")?, header("schema_version")?) {
            (0, 0, 0) => true,
            (APPLICATION_ID, FORMAT, _) => false,
            (APPLICATION_ID, other, _) => {
                let error = format!("{shown} is in format {other}, and this version reads format {FORMAT}");
                return Err(ApiError::conflict(error).help("Use the version that wrote it, or a later one."));
            }
            _ => {
                return Err(ApiError::conflict(format_args!("{shown} is another program's database")));
            }
        };
        if is_new {
            let transaction = connection.transaction()?;
            transaction.execute_batch(include_str!("schema.sql"))?;
            transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
            transaction.pragma_update(None, "user_version", FORMAT)?;
            transaction.commit()?;
        }
        connection.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON",
        )?;
        Ok(Store(Mutex::new(connection)))
    }

    fn connection(&self) -> MutexGuard<'_, Connection> {
        self.0.lock()
    }

    /// Returns whether the statement changed a row.
    fn change(&self, sql: &str, parameters: impl Params) -> Result<bool> {
        Ok(self.connection().prepare(sql)?.execute(parameters)? > 0)
    }

    fn one<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        read: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.connection().prepare(sql)?.query_row(parameters, read).optional()?)
    }

    fn all<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self.connection().prepare(sql)?.query_map(parameters, read)?.collect::<Result<_, _>>()?)
    }

    pub fn setting<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T> {
        let value =
            self.one("SELECT value FROM settings WHERE name = ?", [name], |row| row.get::<_, Json<T>>(0))?;
        Ok(value.map(|value| value.0).unwrap_or_default())
    }

    pub fn set(&self, name: &str, value: &impl Serialize) -> Result {
        self.change("INSERT OR REPLACE INTO settings VALUES (?, ?)", (name, Json(value))).map(drop)
    }
}

/// A value that is stored as JSON.
struct Json<T>(T);

/// A variant that is stored as its name.
struct Variant<T>(T);

fn conversion_error(error: serde_json::Error) -> rusqlite::Error {
    rusqlite::Error::ToSqlConversionFailure(error.into())
}

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        serde_json::to_string(&self.0).map(Into::into).map_err(conversion_error)
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Json).map_err(FromSqlError::other)
    }
}

impl<T: Serialize> ToSql for Variant<T> {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(serde_json::to_string(&self.0).map_err(conversion_error)?.trim_matches('"').to_owned().into())
    }
}

impl<T: DeserializeOwned> FromSql for Variant<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_value(value.as_str()?.into()).map(Variant).map_err(FromSqlError::other)
    }
}

fn variant<T: DeserializeOwned>(row: &Row, column: &str) -> rusqlite::Result<T> {
    row.get::<_, Variant<T>>(column).map(|variant| variant.0)
}
