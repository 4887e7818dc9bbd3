//! Where a run keeps its checkpoints.

use std::borrow::Borrow;
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use contextor_model::wording::counted;
use serde::Serialize;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::changelog::Journal;
use super::directory::Directory;
use super::snapshot::{Checkpoint, Heading, Piece, SavedSource};
use crate::error::{Error, StateFault};
use crate::storage::spool::{Seat, Spool};

pub enum Medium {
    Directory(Directory),
    Journal(Journal),
}

pub struct Store {
    pub(super) medium: Medium,
    /// The directory, or what the changelog is called.
    pub(super) place: PathBuf,
    /// For the checkpoints to come.
    pub heading: Heading,
    pub(super) spool_bytes: u64,
}

impl Store {
    /// The next checkpoint has a greater one.
    pub fn last_number(&self) -> u64 {
        self.next_number().saturating_sub(1)
    }

    pub(super) fn next_number(&self) -> u64 {
        match &self.medium {
            Medium::Directory(directory) => directory.next_number(),
            Medium::Journal(journal) => journal.next_number(),
        }
    }

    /// Returns the time that it cost this machine.
    pub(super) fn keep(
        &mut self,
        checkpoint: &Checkpoint<impl Serialize + Borrow<(String, Piece)>>,
    ) -> io::Result<Duration> {
        let began = Instant::now();
        match &mut self.medium {
            Medium::Directory(directory) => directory.store(checkpoint).map(|()| began.elapsed()),
            Medium::Journal(journal) => {
                journal.store(&checkpoint.heading, checkpoint.pieces.iter().map(Borrow::borrow))
            }
        }
    }

    pub(super) fn refill_reserve(&self) {
        if let Medium::Directory(directory) = &self.medium {
            directory.refill_reserve();
        }
    }

    /// The same at every start, and different for every part and every state directory.
    pub fn identity_of(&self, part: &str) -> String {
        format!("contextor{:014x}", xxh3_64_with_seed(part.as_bytes(), self.heading.id) >> 8)
    }

    pub(super) fn spool_folder(&self, source: &str) -> PathBuf {
        let legible: String = source.chars().filter(char::is_ascii_alphanumeric).take(32).collect();
        self.place.join("spools").join(format!("{legible}-{:016x}", xxh3_64(source.as_bytes())))
    }

    pub fn open_spool(&self, source: &str, saved: Option<&SavedSource>) -> Result<Seat, Error> {
        let offset = saved.and_then(|saved| saved.offset.as_ref()).map(|offset| offset.read()).transpose();
        let offset = offset.map_err(|cause| Error::Source { name: source.into(), cause })?;
        let (spool, unread) = Spool::open(self.spool_folder(source), offset, self.spool_bytes)
            .map_err(|cause| Error::Spool { source_name: source.into(), cause })?;
        if offset.is_some() || unread > 0 {
            tracing::info!("`{source}` goes on from its spool, which has {}", counted(unread, "message"));
        }
        Ok(spool.only_seat(offset.unwrap_or(0)))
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
        Error::State { directory: self.place.clone(), fault: fault.into() }
    }
}
