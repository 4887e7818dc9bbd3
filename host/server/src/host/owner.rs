//! What one user's topologies share: a workspace, plugins, and limits on memory and disk.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use axum::http::StatusCode;
use contextor_model::allowance::Allowance;
use contextor_sandbox::Shelf;
use contextor_topology::{Fence, Hosting};
use tokio::sync::watch;

use super::disk::bytes_under;
use crate::Config;
use crate::refusal::{Outcome, Refusal};
use crate::store::{Item, Store, User};
use crate::wire::Amounts;

pub struct Owner {
    pub id: i64,
    pub name: String,
    /// All that counts against their disk: the workspace, states and spools.
    pub(super) folder: PathBuf,
    pub workspace: Arc<Fence>,
    pub memory: Allowance,
    /// With every plugin that each file has held.
    pub(super) shelf: Mutex<(Shelf, BTreeSet<(PathBuf, u64)>)>,
    disk_used: AtomicU64,
    disk_most: AtomicU64,
    /// While there is none, nothing of theirs collects or writes a file.
    pub(super) has_room: watch::Sender<bool>,
}

impl Owner {
    pub(super) fn open(user: &User, config: &Config, shelf: Shelf) -> Outcome<Self> {
        let folder = config.data.join("users").join(format!("{}-{}", user.id, user.name));
        fs::create_dir_all(folder.join("workspace"))?;
        let owner = Owner {
            id: user.id,
            name: user.name.clone(),
            workspace: Arc::new(Fence::around(&folder.join("workspace"))?),
            memory: Allowance::new(0),
            shelf: Mutex::new((shelf, BTreeSet::new())),
            disk_used: AtomicU64::new(bytes_under(&folder)),
            disk_most: AtomicU64::new(0),
            has_room: watch::Sender::new(true),
            folder,
        };
        owner.set_limits(user.limits(config.limits));
        Ok(owner)
    }

    pub fn set_limits(&self, limits: Amounts) {
        self.memory.resize(u64::from(limits.memory_mb) << 20);
        self.disk_most.store(u64::from(limits.disk_mb) << 20, Relaxed);
        self.judge_room();
    }

    pub(super) fn hosting(&self, store: &Store) -> Outcome<Hosting> {
        Ok(Hosting { fence: self.workspace.clone(), secrets: store.secret_values(self.id)? })
    }

    pub(super) fn folder_of(&self, item: &Item) -> PathBuf {
        self.folder.join(item.kind.plural()).join(item.id.to_string())
    }

    pub fn disk_used(&self) -> u64 {
        self.disk_used.load(Relaxed)
    }

    pub fn disk_left(&self) -> u64 {
        self.disk_most.load(Relaxed).saturating_sub(self.disk_used())
    }

    /// For what is being written now, and so may have escaped the last count.
    pub fn charge_disk(&self, bytes: u64) -> Outcome {
        if bytes > self.disk_left() {
            return Err(self.no_room());
        }
        self.disk_used.fetch_add(bytes, Relaxed);
        Ok(())
    }

    /// It may block.
    pub fn measure_disk(&self) {
        self.disk_used.store(bytes_under(&self.folder), Relaxed);
        self.judge_room();
    }

    fn judge_room(&self) {
        let has_room = self.disk_left() > 0;
        self.has_room.send_if_modified(|had_room| std::mem::replace(had_room, has_room) != has_room);
    }

    pub(super) fn no_room(&self) -> Refusal {
        let error = format!(
            "`{}` has no room left in their {} MB of disk",
            self.name,
            self.disk_most.load(Relaxed) >> 20
        );
        Refusal::new(StatusCode::INSUFFICIENT_STORAGE, error)
            .help("Remove files, kill a topology, or ask an admin for more.")
    }
}
