//! Commits a checkpoint: syncs spools and dead letters, stores the snapshots, and then commits the sources' offsets. No
//! other order is safe. Everything here may block.

use std::sync::Arc;
use std::time::Duration;

use contextor_model::connector::Offset;
use tokio::sync::watch;

use super::snapshot::Snapshot;
use super::store::CheckpointStore;
use crate::error::Error;
use crate::event_time::sort;
use crate::runtime::StopSignal;
use crate::storage::{DeadLetters, DiskFull, SpoolCursor, disk};

pub struct CheckpointCommitter {
    /// None in a run without state.
    pub store: Option<CheckpointStore>,
    pub sources: Vec<OffsetCommitter>,
    pub dead_letters: Option<Arc<DeadLetters>>,
    pub stop: StopSignal,
}

/// Where to commit a source's offset once a checkpoint has it: to the source's spool, or else to its connector.
#[derive(Clone)]
pub struct OffsetCommitter {
    pub source: String,
    pub committed: watch::Sender<Option<Offset>>,
    pub cursor: Option<SpoolCursor>,
}

impl CheckpointCommitter {
    /// Returns the time that storing the checkpoint cost this machine.
    pub fn commit(&mut self, number: u64, snapshots: Vec<&(String, Snapshot)>) -> Result<Duration, Error> {
        let mut effort = Duration::ZERO;
        for OffsetCommitter { source, cursor, .. } in &self.sources {
            let synced = cursor.as_ref().map_or(Ok(()), |cursor| cursor.spool.sync());
            synced.map_err(|cause| Error::of_spool(source, cause))?;
        }
        self.dead_letters.iter().for_each(|letters| letters.sync());
        if let Some(store) = &mut self.store {
            let (header, mut disk_full) = (store.header_for(number), DiskFull::default());
            while let Err(error) = store.save(&header, &snapshots).map(|spent| effort = spent) {
                if *self.stop.borrow() || !disk_full.is_retryable(&error, "a checkpoint") {
                    return Err(store.failure(error));
                }
                std::thread::sleep(disk::RETRY_INTERVAL);
            }
        }
        for (name, snapshot) in snapshots {
            let Snapshot::Source(saved) = snapshot else { continue };
            let committer = self.sources.iter().find(|committer| committer.source == *name);
            match (committer, &saved.offset) {
                (Some(OffsetCommitter { cursor: Some(cursor), .. }), Some(offset)) => cursor.commit(offset),
                (Some(committer), Some(offset)) if let Some(own) = sort::input_of(offset) => {
                    committer.committed.send_replace(Some(own));
                }
                _ => {}
            }
        }
        self.store.iter().for_each(CheckpointStore::refill_reserve);
        Ok(effort)
    }
}
