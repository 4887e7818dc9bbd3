//! What one user's topologies share: a workspace, plugins, and limits on memory and disk.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use std::sync::Arc;

use axum::http::StatusCode;
use contextor_engine::DeadLetters;
use contextor_model::memory_budget::MemoryBudget;
use contextor_sandbox::PluginLoader;
use contextor_topology::{Diagnostic, OwnerContext, Workspace};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::disk::{DiskUsage, usage_of};
use crate::config::Config;
use crate::error::{ApiError, Result, problems_of};
use crate::store::{Item, Store, User};
use contextor_api::Amounts;

/// The start of the name of a file that is still being uploaded.
pub const UPLOAD_PREFIX: &str = ".upload-";

pub struct Owner {
    pub id: i64,
    pub name: String,
    /// Holds all that counts against the disk limit: the workspace, states and spools.
    pub(super) folder: PathBuf,
    pub workspace: Arc<Workspace>,
    pub memory: MemoryBudget,
    /// The loader, and the digest of every plugin that each file has held so far.
    pub(super) loader: Mutex<(PluginLoader, BTreeSet<(PathBuf, u64)>)>,
    /// The usage, and the limit in bytes.
    disk: Mutex<(DiskUsage, u64)>,
    pub(super) has_room_to_collect: watch::Sender<bool>,
    /// Ignores spools, since only a running topology can empty a spool.
    pub(super) has_room_to_write: watch::Sender<bool>,
}

impl Owner {
    pub(super) fn open(user: &User, config: &Config, loader: PluginLoader) -> Result<Self> {
        let folder = config.data.join("users").join(format!("{}-{}", user.id, user.name));
        fs::create_dir_all(folder.join("workspace"))?;
        let owner = Owner {
            id: user.id,
            name: user.name.clone(),
            workspace: Arc::new(Workspace::open(&folder.join("workspace"))?),
            memory: MemoryBudget::new(0),
            loader: Mutex::new((loader, BTreeSet::new())),
            disk: Mutex::default(),
            has_room_to_collect: watch::Sender::new(true),
            has_room_to_write: watch::Sender::new(true),
            folder,
        };
        let files = owner.workspace.root().read_dir()?.flatten();
        for left_by_a_crash in
            files.filter(|it| it.file_name().as_encoded_bytes().starts_with(UPLOAD_PREFIX.as_bytes()))
        {
            fs::remove_file(left_by_a_crash.path()).ok();
        }
        owner.measure_disk();
        owner.set_limits(user.limits(config.limits));
        Ok(owner)
    }

    pub fn set_limits(&self, limits: Amounts) {
        self.memory.resize(u64::from(limits.memory_mb) << 20);
        self.disk.lock().1 = u64::from(limits.disk_mb) << 20;
        self.update_room();
    }

    pub(super) fn hosting(&self, store: &Store) -> Result<OwnerContext> {
        Ok(OwnerContext { workspace: self.workspace.clone(), secrets: store.secret_values(self.id)? })
    }

    /// Returns the error for a text that was parsed under `name` in this workspace.
    pub(super) fn invalid_text(&self, diagnostics: &[Diagnostic], name: &str) -> ApiError {
        ApiError::from_problems(problems_of(diagnostics, self.workspace.root(), name))
    }

    pub(super) fn folder_of(&self, item: &Item) -> PathBuf {
        self.folder.join(item.kind.plural()).join(item.id.to_string())
    }

    /// Dead letters are kept apart from the topology's state, since they outlast a kill and the end of the input.
    pub(super) fn dead_letter_folder_of(&self, item: &Item) -> PathBuf {
        self.folder.join(DeadLetters::FOLDER).join(item.id.to_string())
    }

    pub fn disk_used(&self) -> u64 {
        self.disk.lock().0.bytes
    }

    pub fn disk_left(&self) -> u64 {
        let (used, limit) = *self.disk.lock();
        limit.saturating_sub(used.bytes)
    }

    /// Counts bytes that are about to be written, and that the last measurement therefore lacks. Fails if they do not
    /// fit.
    pub fn charge_disk(&self, bytes: u64) -> Result {
        if bytes > self.disk_left() {
            return Err(self.no_room());
        }
        self.disk.lock().0.bytes += bytes;
        Ok(())
    }

    /// May block.
    pub fn measure_disk(&self) {
        let used = usage_of(&self.folder, self.workspace.root());
        self.disk.lock().0 = used;
        self.update_room();
    }

    fn update_room(&self) {
        let (used, limit) = &*self.disk.lock();
        for (room, bytes) in
            [(&self.has_room_to_collect, used.bytes), (&self.has_room_to_write, used.bytes - used.in_spools)]
        {
            room.send_if_modified(|had_room| std::mem::replace(had_room, bytes < *limit) != (bytes < *limit));
        }
    }

    pub(super) fn no_room(&self) -> ApiError {
        let error =
            format!("`{}` has no room left in their {} MB of disk", self.name, self.disk.lock().1 >> 20);
        ApiError::new(StatusCode::INSUFFICIENT_STORAGE, error)
            .help("Remove files, kill a topology, or ask an admin for more.")
    }
}
