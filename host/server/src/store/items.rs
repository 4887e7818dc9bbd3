//! The tables of items: topologies, sources and destinations. Each item has an owner, revisions and shares.

use std::collections::BTreeMap;
use std::fmt;

use contextor_model::time::wall_clock;
use contextor_model::wording::excerpt;
use rusqlite::{Connection, Row};
use serde::{Deserialize, Serialize};

use super::{Json, Store, User, Variant, variant};
use crate::error::{ApiError, Result};
use contextor_api::{self as api, Access, Role};

const REVISIONS_KEPT: u32 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ItemKind {
    Topology,
    Source,
    Destination,
}

/// What an item should be doing, also after a restart of the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DesiredState {
    Running,
    Paused,
    Finished,
    Killed,
}

#[derive(Clone)]
pub struct Item {
    pub id: i64,
    pub kind: ItemKind,
    pub owner_id: i64,
    pub owner: String,
    pub name: String,
    pub wanted: DesiredState,
    pub tuning: Tuning,
    pub revision: u32,
    pub created: i64,
    pub changed: i64,
}

/// An item's settings that are not in its text.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Tuning {
    pub tasks: BTreeMap<String, ParallelismOverride>,
    pub resets: Vec<String>,
    /// The pool's record defines the topology and its desired state, and the store has only a copy.
    pub is_pooled: bool,
    /// The `birth` of the pool's record of which this item is a copy.
    pub birth: Option<u32>,
}

/// A node's parallelism from a rebalance. The override lapses when a revision changes the node's own setting.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ParallelismOverride {
    pub tasks: usize,
    /// The node's own setting at the time of the rebalance. None until the planner has read it.
    pub declared: Option<String>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ItemText {
    pub yaml: String,
    pub vars: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    pub text: ItemText,
    pub author: String,
    pub note: String,
}

impl ItemKind {
    pub fn plural(self) -> &'static str {
        match self {
            ItemKind::Topology => "topologies",
            ItemKind::Source => "sources",
            ItemKind::Destination => "destinations",
        }
    }
}

impl fmt::Display for ItemKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl Item {
    pub fn check_revision(&self, expected: Option<u32>) -> Result {
        match expected.filter(|expected| *expected != self.revision) {
            None => Ok(()),
            Some(expected) => Err(ApiError::conflict(format_args!(
                "`{}` is at revision {} now, and this is a change of revision {expected}",
                self.name, self.revision
            ))
            .help("Look at what was changed meanwhile, and make yours to that.")),
        }
    }
}

/// Selects items, each with the access that was shared with the user `?1`.
const ITEMS: &str = "SELECT items.*, users.name AS owner_name, number, revisions.created AS changed, access
    FROM items JOIN users ON users.id = owner
    JOIN revisions ON revisions.item = items.id AND number = (SELECT max(number) FROM revisions WHERE item = items.id)
    LEFT JOIN shares ON shares.item = items.id AND shares.user = ?1";

fn item(row: &Row) -> rusqlite::Result<Item> {
    Ok(Item {
        id: row.get("id")?,
        kind: variant(row, "kind")?,
        owner_id: row.get("owner")?,
        owner: row.get("owner_name")?,
        name: row.get("name")?,
        wanted: variant(row, "wanted")?,
        tuning: row.get::<_, Json<_>>("tuning")?.0,
        revision: row.get("number")?,
        created: row.get("created")?,
        changed: row.get("changed")?,
    })
}

/// The one place that says who may do what with an item.
fn seen_by(user: &User, row: &Row) -> rusqlite::Result<Option<(Item, Access)>> {
    let (item, shared) =
        (item(row)?, row.get::<_, Option<Variant<Access>>>("access")?.map(|access| access.0));
    let granted =
        if user.role == Role::Admin || item.owner_id == user.id { Some(Access::Own) } else { shared };
    Ok(granted.map(|access| (item, if user.role == Role::Viewer { Access::View } else { access })))
}

fn revision(row: &Row) -> rusqlite::Result<api::Revision> {
    let (number, author, note) = (row.get("number")?, row.get("author")?, row.get("note")?);
    Ok(api::Revision { number, author, note, created: api::format_time(row.get("created")?) })
}

fn insert_revision(
    connection: &Connection,
    item: i64,
    number: u32,
    revision: &Revision,
) -> rusqlite::Result<()> {
    let Revision { text, author, note } = revision;
    let values = (item, number, author, note, wall_clock(), Json(&text.vars), &text.yaml);
    connection.execute("INSERT INTO revisions VALUES (?, ?, ?, ?, ?, ?, ?)", values).map(drop)
}

impl Store {
    pub fn items(&self) -> Result<Vec<Item>> {
        self.all(&format!("{ITEMS} ORDER BY items.id"), [0], item)
    }

    pub fn item(&self, id: i64) -> Result<Item> {
        let found = self.one(&format!("{ITEMS} WHERE items.id = ?2"), [0, id], item)?;
        found.ok_or_else(|| ApiError::not_found("it has just been deleted"))
    }

    pub fn items_for(&self, user: &User, kind: ItemKind) -> Result<Vec<(Item, Access)>> {
        let sql = format!("{ITEMS} WHERE kind = ?2 ORDER BY users.name, items.name");
        let items = self.all(&sql, (user.id, Variant(kind)), |row| seen_by(user, row))?;
        Ok(items.into_iter().flatten().collect())
    }

    /// Returns the item and the user's access to it. An item that the user may not see is reported as missing.
    pub fn item_for(&self, user: &User, kind: ItemKind, owner: &str, name: &str) -> Result<(Item, Access)> {
        let sql = format!("{ITEMS} WHERE kind = ?2 AND users.name = ?3 AND items.name = ?4");
        let found = self.one(&sql, (user.id, Variant(kind), owner, name), |row| seen_by(user, row))?;
        found.flatten().ok_or_else(|| {
            let whole = if owner == user.name { name.into() } else { format!("{owner}/{name}") };
            ApiError::not_found(format_args!("there is no {kind} `{}`", excerpt(&whole, 140)))
        })
    }

    pub fn count_items(&self, owner: i64, kind: ItemKind) -> Result<u32> {
        let sql = "SELECT count(*) FROM items WHERE owner = ? AND kind = ?";
        Ok(self.one(sql, (owner, Variant(kind)), |row| row.get(0))?.unwrap_or_default())
    }

    pub fn add_item(
        &self,
        kind: ItemKind,
        owner: i64,
        name: &str,
        limit: u32,
        (wanted, tuning): (DesiredState, Tuning),
        first: &Revision,
    ) -> Result<Item> {
        let mut connection = self.connection();
        let transaction = connection.transaction()?;
        let sql = "SELECT count(*), coalesce(max(name = ?), FALSE) FROM items WHERE owner = ? AND kind = ?";
        let (count, exists): (u32, bool) =
            transaction.query_row(sql, (name, owner, Variant(kind)), |row| row.try_into())?;
        if exists {
            return Err(ApiError::conflict(format_args!("there is a {kind} `{name}` already")));
        }
        if count >= limit {
            let error = format!("that would pass the user's limit on {}, which is {limit}", kind.plural());
            return Err(ApiError::conflict(error).help("Delete one, or ask an admin for more."));
        }
        let sql = "INSERT INTO items (kind, owner, name, wanted, tuning, created) VALUES (?, ?, ?, ?, ?, ?)";
        transaction
            .execute(sql, (Variant(kind), owner, name, Variant(wanted), Json(tuning), wall_clock()))?;
        let id = transaction.last_insert_rowid();
        insert_revision(&transaction, id, 1, first)?;
        transaction.commit()?;
        drop(connection);
        self.item(id)
    }

    /// Stores the item's desired state and tuning, and `revision` as the successor of the item's revision.
    pub fn save_item(&self, item: &Item, revision: Option<&Revision>) -> Result<Item> {
        let mut connection = self.connection();
        let transaction = connection.transaction()?;
        let sql = "UPDATE items SET wanted = ?, tuning = ? WHERE id = ?";
        transaction.execute(sql, (Variant(item.wanted), Json(&item.tuning), item.id))?;
        // Deletes later revisions, so that saving an item as it was before rolls a change back.
        transaction
            .execute("DELETE FROM revisions WHERE item = ? AND number > ?", (item.id, item.revision))?;
        if let Some(revision) = revision {
            let number = item.revision.saturating_add(1);
            insert_revision(&transaction, item.id, number, revision)?;
            let last_expired = number.saturating_sub(REVISIONS_KEPT);
            transaction
                .execute("DELETE FROM revisions WHERE item = ? AND number <= ?", (item.id, last_expired))?;
        }
        transaction.commit()?;
        drop(connection);
        self.item(item.id)
    }

    pub fn remove_item(&self, id: i64) -> Result {
        self.change("DELETE FROM items WHERE id = ?", [id]).map(drop)
    }

    pub fn revisions(&self, item: i64) -> Result<Vec<api::Revision>> {
        let sql = "SELECT number, author, note, created FROM revisions WHERE item = ? ORDER BY number";
        self.all(sql, [item], revision)
    }

    pub fn text(&self, item: i64, number: u32) -> Result<(api::Revision, ItemText)> {
        let sql = "SELECT * FROM revisions WHERE item = ? AND number = ?";
        let found = self.one(sql, (item, number), |row| {
            let text = ItemText { yaml: row.get("text")?, vars: row.get::<_, Json<_>>("vars")?.0 };
            Ok((revision(row)?, text))
        })?;
        found.ok_or_else(|| ApiError::not_found(format_args!("there is no revision {number}")))
    }

    pub fn shares(&self, item: i64) -> Result<Vec<api::Share>> {
        let sql =
            "SELECT name, access FROM shares JOIN users ON users.id = user WHERE item = ? ORDER BY name";
        self.all(sql, [item], |row| {
            Ok(api::Share { user: row.get("name")?, access: variant(row, "access")? })
        })
    }

    pub fn share(&self, item: i64, user: i64, access: Access) -> Result {
        self.change("INSERT OR REPLACE INTO shares VALUES (?, ?, ?)", (item, user, Variant(access))).map(drop)
    }

    pub fn unshare(&self, item: i64, user: i64) -> Result<bool> {
        self.change("DELETE FROM shares WHERE item = ? AND user = ?", (item, user))
    }
}
