//! The tables of users, their tokens and their secrets.

use std::collections::BTreeMap;

use contextor_model::time::wall_clock;
use rusqlite::Row;

use super::{Store, Variant, variant};
use crate::error::{ApiError, Result};
use contextor_api::{self as api, Amounts, Role, UserChange};

#[derive(Clone)]
pub struct User {
    pub id: i64,
    pub name: String,
    pub role: Role,
    pub password_hash: String,
    pub created: i64,
    pub changed: i64,
    /// The limits on topologies, memory and disk, where they differ from the server's defaults.
    own_limits: [Option<u32>; 3],
}

impl User {
    pub fn limits(&self, defaults: Amounts) -> Amounts {
        let [topologies, memory_mb, disk_mb] = self.own_limits;
        Amounts {
            topologies: topologies.unwrap_or(defaults.topologies),
            memory_mb: memory_mb.unwrap_or(defaults.memory_mb),
            disk_mb: disk_mb.unwrap_or(defaults.disk_mb),
        }
    }
}

/// A token or a session.
#[derive(Clone, Copy)]
pub struct Credential {
    pub id: i64,
    pub is_session: bool,
}

fn user(row: &Row) -> rusqlite::Result<User> {
    Ok(User {
        id: row.get("id")?,
        name: row.get("name")?,
        role: variant(row, "role")?,
        password_hash: row.get("password_hash")?,
        created: row.get("created")?,
        changed: row.get("changed")?,
        own_limits: [row.get("topologies")?, row.get("memory_mb")?, row.get("disk_mb")?],
    })
}

const ANOTHER_ADMIN: &str = "EXISTS (SELECT 1 FROM users WHERE role = 'admin' AND id <> ?1)";

fn last_admin() -> ApiError {
    ApiError::conflict("that would leave the server without an admin")
        .help("Make another user an admin first.")
}

impl Store {
    pub fn users(&self) -> Result<Vec<User>> {
        self.all("SELECT * FROM users ORDER BY name", [], user)
    }

    pub fn user(&self, name: &str) -> Result<Option<User>> {
        self.one("SELECT * FROM users WHERE name = ?", [name], user)
    }

    pub fn add_user(&self, name: &str, role: Role, password_hash: &str) -> Result<User> {
        let sql =
            "INSERT INTO users (name, role, password_hash, created, changed) VALUES (?1, ?2, ?3, ?4, ?4)
            ON CONFLICT DO NOTHING RETURNING *";
        let added = self.all(sql, (name, Variant(role), password_hash, wall_clock()), user)?.pop();
        added.ok_or_else(|| ApiError::conflict(format_args!("there is a user `{name}` already")))
    }

    /// Ignores `change.password`, and takes `password_hash` instead.
    pub fn change_user(&self, id: i64, change: &UserChange, password_hash: Option<&str>) -> Result<User> {
        let sql = format!(
            "UPDATE users SET role = coalesce(?2, role), password_hash = coalesce(?3, password_hash),
                topologies = coalesce(?4, topologies), memory_mb = coalesce(?5, memory_mb),
                disk_mb = coalesce(?6, disk_mb), changed = ?7
            WHERE id = ?1 AND (coalesce(?2, role) = 'admin' OR {ANOTHER_ADMIN}) RETURNING *"
        );
        let UserChange { role, topologies, memory_mb, disk_mb, .. } = change;
        let parameters = (id, role.map(Variant), password_hash, topologies, memory_mb, disk_mb, wall_clock());
        self.all(&sql, parameters, user)?.pop().ok_or_else(last_admin)
    }

    pub fn check_owns_nothing(&self, id: i64) -> Result {
        if self.one("SELECT 1 FROM items WHERE owner = ?", [id], |_| Ok(()))?.is_some() {
            return Err(ApiError::conflict("the user has topologies, sources or destinations")
                .help("Delete those first."));
        }
        Ok(())
    }

    pub fn remove_user(&self, id: i64) -> Result {
        self.check_owns_nothing(id)?;
        let is_removed =
            self.change(&format!("DELETE FROM users WHERE id = ?1 AND {ANOTHER_ADMIN}"), [id])?;
        is_removed.then_some(()).ok_or_else(last_admin)
    }

    /// Adds a session if `expires` is given, and otherwise an API token. Returns its id.
    pub fn add_token(&self, user: i64, hash: &[u8], label: &str, expires: Option<i64>) -> Result<i64> {
        const MAX_SESSIONS: u32 = 50;
        let expired = "DELETE FROM tokens WHERE expires < ?1 OR id IN
            (SELECT id FROM tokens WHERE user = ?2 AND expires NOT NULL ORDER BY id DESC LIMIT -1 OFFSET ?3)";
        self.change(expired, (wall_clock(), user, MAX_SESSIONS))?;
        let sql =
            "INSERT INTO tokens (user, hash, label, created, expires) VALUES (?, ?, ?, ?, ?) RETURNING id";
        let mut ids = self.all(sql, (user, hash, label, wall_clock(), expires), |row| row.get(0))?;
        Ok(ids.pop().unwrap_or_default())
    }

    pub fn authenticate(&self, hash: &[u8]) -> Result<Option<(User, Credential)>> {
        let sql = "SELECT users.*, tokens.id AS token, expires NOT NULL AS is_session
            FROM tokens JOIN users ON users.id = user WHERE hash = ? AND coalesce(expires > ?, TRUE)";
        self.one(sql, (hash, wall_clock()), |row| {
            Ok((user(row)?, Credential { id: row.get("token")?, is_session: row.get("is_session")? }))
        })
    }

    /// Returns one user's API tokens, or everybody's.
    pub fn tokens(&self, user: Option<i64>) -> Result<Vec<api::Token>> {
        let sql = "SELECT tokens.id, name, label, tokens.created FROM tokens JOIN users ON users.id = user
            WHERE expires IS NULL AND user = coalesce(?, user) ORDER BY tokens.id";
        self.all(sql, [user], |row| {
            let (id, user, label, created) = row.try_into()?;
            Ok(api::Token { id, user, label, created: api::format_time(created), token: None })
        })
    }

    /// Removes the token, but if `user` is given, only if it is that user's. Returns whether it was removed.
    pub fn remove_token(&self, id: i64, user: Option<i64>) -> Result<bool> {
        self.change("DELETE FROM tokens WHERE id = ? AND user = coalesce(?, user)", (id, user))
    }

    pub fn remove_sessions_but(&self, user: i64, kept: i64) -> Result {
        self.change("DELETE FROM tokens WHERE user = ? AND expires NOT NULL AND id <> ?", (user, kept))
            .map(drop)
    }

    pub fn remove_credentials(&self, user: i64) -> Result {
        self.change("DELETE FROM tokens WHERE user = ?", [user]).map(drop)
    }

    pub fn secret_values(&self, user: i64) -> Result<BTreeMap<String, String>> {
        let pairs =
            self.all("SELECT name, value FROM secrets WHERE user = ?", [user], |row| row.try_into())?;
        Ok(pairs.into_iter().collect())
    }

    pub fn secrets(&self, user: i64) -> Result<Vec<api::Secret>> {
        self.all("SELECT name, changed FROM secrets WHERE user = ? ORDER BY name", [user], |row| {
            Ok(api::Secret { name: row.get(0)?, changed: api::format_time(row.get(1)?) })
        })
    }

    pub fn set_secret(&self, user: i64, name: &str, value: &str) -> Result {
        self.change("INSERT OR REPLACE INTO secrets VALUES (?, ?, ?, ?)", (user, name, value, wall_clock()))
            .map(drop)
    }

    pub fn remove_secret(&self, user: i64, name: &str) -> Result<bool> {
        self.change("DELETE FROM secrets WHERE user = ? AND name = ?", (user, name))
    }
}
