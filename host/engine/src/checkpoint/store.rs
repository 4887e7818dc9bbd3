//! Where a run keeps its checkpoints.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use contextor_model::time::wall_clock;
use contextor_model::wording::counted;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::changelog::ChangelogBackend;
use super::directory::StateDirectory;
use super::snapshot::{Checkpoint, CheckpointHeader, Coverage, Snapshot, SourceSnapshot};
use crate::error::{Error, StateFault};
use crate::storage::{Spool, SpoolCursor};

pub enum Backend {
    Directory(Box<StateDirectory>),
    Changelog(ChangelogBackend),
}

pub struct CheckpointStore {
    pub(super) backend: Backend,
    /// The directory, or the name of the changelog.
    pub(super) location: PathBuf,
    /// The template for the headers of new checkpoints.
    pub header: CheckpointHeader,
    pub(super) spool_bytes: u64,
}

impl CheckpointStore {
    /// Returns the number of the newest checkpoint, or 0 if there is none.
    pub fn last_number(&self) -> u64 {
        self.next_number().saturating_sub(1)
    }

    pub(super) fn next_number(&self) -> u64 {
        match &self.backend {
            Backend::Directory(directory) => directory.next_number(),
            Backend::Changelog(backend) => backend.next_number(),
        }
    }

    /// Returns the time that storing the checkpoint cost this machine.
    pub(super) fn save(
        &mut self,
        header: &CheckpointHeader,
        snapshots: &[&(String, Snapshot)],
    ) -> io::Result<Duration> {
        match &mut self.backend {
            Backend::Directory(directory) => directory.store(header, snapshots),
            Backend::Changelog(backend) => backend.store(header, snapshots),
        }
    }

    /// Stores a checkpoint that was loaded from this store, and has been adapted since.
    pub(super) fn save_adapted(&mut self, checkpoint: &mut Checkpoint) -> Result<(), Error> {
        let snapshots = Vec::from_iter(&checkpoint.snapshots);
        self.save(&checkpoint.header, &snapshots).map_err(|error| self.failure(error))?;
        checkpoint.snapshots.iter_mut().for_each(|(_, snapshot)| snapshot.set_coverage(Coverage::Stored));
        Ok(())
    }

    /// Whether the next checkpoint should have all keys, and not only those that change.
    pub(super) fn needs_all_keys(&self) -> bool {
        matches!(&self.backend, Backend::Directory(directory) if directory.needs_all_keys())
    }

    /// Fails if the run's last checkpoint lacks keys, since no later one will save them again.
    pub(super) fn check_last(&self) -> Result<(), Error> {
        match self.needs_all_keys() {
            true => Err(self.failure(StateFault::NoCheckpoint)),
            false => Ok(()),
        }
    }

    /// Returns the header of a checkpoint that is taken now.
    pub(super) fn header_for(&self, number: u64) -> CheckpointHeader {
        CheckpointHeader { number, taken_at: wall_clock(), ..self.header.clone() }
    }

    pub(super) fn refill_reserve(&self) {
        if let Backend::Directory(directory) = &self.backend {
            directory.refill_reserve();
        }
    }

    /// Returns a name that is the same at every start, and differs for every part and every state directory.
    pub fn identity_of(&self, part: &str) -> String {
        format!("contextor{:014x}", xxh3_64_with_seed(part.as_bytes(), self.header.id) >> 8)
    }

    pub(super) fn spool_folder(&self, source: &str) -> PathBuf {
        let legible: String = source.chars().filter(char::is_ascii_alphanumeric).take(32).collect();
        self.location.join("spools").join(format!("{legible}-{:016x}", xxh3_64(source.as_bytes())))
    }

    pub fn open_spool(&self, source: &str, saved: Option<&SourceSnapshot>) -> Result<SpoolCursor, Error> {
        let offset = saved.and_then(|saved| saved.offset.as_ref()).map(|offset| offset.read()).transpose();
        let offset = offset.map_err(|cause| Error::of_source(source, cause))?;
        let (spool, unread) = Spool::open(self.spool_folder(source), offset, self.spool_bytes)
            .map_err(|cause| Error::of_spool(source, cause))?;
        if offset.is_some() || unread > 0 {
            tracing::info!("`{source}` goes on from its spool, which has {}", counted(unread, "message"));
        }
        Ok(spool.into_sole_cursor(offset.unwrap_or(0)))
    }

    pub fn discard_spool(&self, source: &str) -> Result<(), Error> {
        let folder = self.spool_folder(source);
        if folder.exists() {
            std::fs::remove_dir_all(folder).map_err(|error| self.failure(error))
        } else {
            Ok(())
        }
    }

    pub(super) fn failure(&self, fault: impl Into<StateFault>) -> Error {
        Error::State { directory: self.location.clone(), fault: fault.into() }
    }
}
