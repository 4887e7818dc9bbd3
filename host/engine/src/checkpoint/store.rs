//! A state directory in use.

use std::path::PathBuf;

use contextor_model::wording::counted;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::directory::Directory;
use super::saved::{Heading, SavedSource};
use crate::error::{Error, StateFault};
use crate::spool::{Seat, Spool};

pub struct Store {
    pub(super) directory: Directory,
    /// For the checkpoints to come.
    pub heading: Heading,
    pub(super) spool_bytes: u64,
}

impl Store {
    /// The next checkpoint has a greater one.
    pub fn last_number(&self) -> u64 {
        self.directory.next_number().saturating_sub(1)
    }

    /// The same at every start, and different for every part and every state directory.
    pub fn identity_of(&self, part: &str) -> String {
        format!("contextor{:014x}", xxh3_64_with_seed(part.as_bytes(), self.heading.id) >> 8)
    }

    pub(super) fn spool_folder(&self, source: &str) -> PathBuf {
        let legible: String = source.chars().filter(char::is_ascii_alphanumeric).take(32).collect();
        self.directory.path().join("spools").join(format!("{legible}-{:016x}", xxh3_64(source.as_bytes())))
    }

    pub fn open_spool(&self, source: &str, saved: Option<&SavedSource>) -> Result<Seat, Error> {
        let offset =
            saved.and_then(|saved| saved.bookmark.as_ref()).map(|bookmark| bookmark.read()).transpose();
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
        Error::State { directory: self.directory.path().into(), fault: fault.into() }
    }
}
