//! The files of a state directory. Everything here may block.
//!
//! A checkpoint's file holds [`MAGIC`], the checkpoint without its keys, the [`KeyIndex`] that leads to the keys, and
//! the XXH3-64 of all that. The encoding is Postcard's. The file gets its name only once it and its key files are
//! complete and synced. No file is ever changed.

mod compaction;
mod entries;
mod key_file;
mod key_store;
#[cfg(test)]
mod tests;

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use xxhash_rust::xxh3::xxh3_64;

use self::key_store::{KeyIndex, KeyStore};
use super::snapshot::{Checkpoint, CheckpointHeader, Snapshot};
use super::version_1;
use crate::error::StateFault;
use crate::storage::{DeadLetters, write_atomically};

const FORMAT: &str = "contextor state, format 3\n";
const EARLIER_FORMATS: [&[u8]; 2] = [b"contextor state, format 1\n", b"contextor state, format 2\n"];
const MAGIC: &[u8; 8] = b"CXCHKPT3";
const MAGIC_2: &[u8; 8] = b"CXCHKPT2";
const MAGIC_1: &[u8; 8] = b"CXCHKPT1";
const PREFIX: &str = "checkpoint-";
const UNFINISHED: &str = "unfinished";

/// The size of a file that is deleted when the disk is full. That makes room for the checkpoint that trims a spool.
const RESERVE_BYTES: usize = 1 << 20;

/// A process that was just killed may hold the lock a moment longer.
const LOCK_TIMEOUT: Duration = Duration::from_secs(1);

pub struct StateDirectory {
    path: PathBuf,
    /// Dropped before the lock, so that no compaction outlasts the lock.
    keys: KeyStore,
    _lock: File,
    has_format: bool,
    /// The file `format` names an earlier version. It must be rewritten before a new checkpoint, which an earlier
    /// release would take for damaged.
    is_outdated: bool,
    /// The numbers of the checkpoints in the directory, ascending.
    present: Vec<u64>,
    /// The number of the newest checkpoint that is known to be undamaged.
    newest_valid: Option<u64>,
}

impl StateDirectory {
    pub fn open(path: &Path) -> Result<Self, StateFault> {
        fs::create_dir_all(path)?;
        let (has_format, is_outdated) = match fs::read(path.join("format")) {
            Ok(format) if format == FORMAT.as_bytes() => (true, false),
            Ok(format) if EARLIER_FORMATS.contains(&&format[..]) => (true, true),
            Ok(other) => return Err(StateFault::OtherFormat(String::from_utf8_lossy(&other).trim().into())),
            Err(error) if error.kind() == io::ErrorKind::NotFound => (false, false),
            Err(error) => return Err(error.into()),
        };
        // A first start that was interrupted, or a run without state, leaves only these files.
        let is_harmless = |name: &String| {
            ["lock", "lost+found", DeadLetters::FOLDER, UNFINISHED, &file_name(0)].contains(&&**name)
        };
        if let Some(other) = names_in(path)?.into_iter().find(|name| !has_format && !is_harmless(name)) {
            return Err(StateFault::Foreign(other));
        }
        let lock = lock(&path.join("lock"))?;
        let names = names_in(path)?;
        let number = |name: &String| name.strip_prefix(PREFIX)?.parse().ok();
        let mut present: Vec<u64> = names.iter().filter_map(number).collect();
        let keys = KeyStore::new(path, &names);
        present.sort_unstable();
        Ok(Self {
            path: path.into(),
            keys,
            _lock: lock,
            has_format,
            is_outdated,
            present,
            newest_valid: None,
        })
    }

    pub fn next_number(&self) -> u64 {
        self.present.last().filter(|_| self.has_format).map_or(0, |last| last.saturating_add(1))
    }

    /// Returns the newest undamaged checkpoint. None only if the directory is new.
    pub fn load(&mut self) -> Result<Option<Checkpoint>, StateFault> {
        if !self.has_format {
            return Ok(None);
        }
        for number in self.present.iter().rev() {
            let file = self.path.join(file_name(*number));
            let Some((mut checkpoint, index)) = decode(&fs::read(&file)?) else {
                tracing::warn!("{} is damaged", file.display());
                continue;
            };
            match index.map_or(Ok(()), |index| self.keys.load(index, &mut checkpoint.snapshots)) {
                Ok(()) => {
                    self.newest_valid = Some(*number);
                    return Ok(Some(checkpoint));
                }
                Err(error) if key_file::is_damage(&error) => {
                    tracing::warn!("{} is damaged, because {error}", file.display());
                }
                Err(error) => return Err(error.into()),
            }
        }
        Err(StateFault::NoCheckpoint)
    }

    /// Stores the checkpoint, and deletes all earlier ones but the newest. Returns the time that writing took. After a
    /// failure, the same checkpoint may be stored again.
    pub fn store(
        &mut self,
        header: &CheckpointHeader,
        snapshots: &[&(String, Snapshot)],
    ) -> io::Result<Duration> {
        self.keys.catch_up();
        let (began, number, reserve) = (Instant::now(), header.number, self.path.join("reserve"));
        let mut write = || self.write(header, snapshots).inspect_err(|_| self.keys.abort());
        let index =
            write().or_else(|error| fs::remove_file(&reserve).map_err(|_| error).and_then(|()| write()))?;
        let effort = began.elapsed();
        (self.has_format, self.is_outdated) = (true, false);
        let before = self.newest_valid.replace(number);
        for old in std::mem::replace(&mut self.present, before.into_iter().chain([number]).collect()) {
            if Some(old) != before && old != number {
                fs::remove_file(self.path.join(file_name(old))).ok();
            }
        }
        self.keys.commit(index);
        Ok(effort)
    }

    fn write(
        &mut self,
        header: &CheckpointHeader,
        snapshots: &[&(String, Snapshot)],
    ) -> io::Result<KeyIndex> {
        let index = self.keys.write(snapshots)?;
        let snapshots = snapshots.iter().map(|(name, it)| (name.clone(), it.without_keys())).collect();
        let bytes = encode(&Checkpoint { header: header.clone(), snapshots }, &index)?;
        if self.is_outdated {
            self.replace("format", FORMAT.as_bytes())?;
        }
        self.replace(&file_name(header.number), &bytes)?;
        if !self.has_format {
            self.replace("format", FORMAT.as_bytes())?;
        }
        Ok(index)
    }

    /// Whether the next checkpoint should have all keys, because some are stored in a damaged file.
    pub fn needs_all_keys(&self) -> bool {
        self.keys.has_damage()
    }

    pub fn refill_reserve(&self) {
        let reserve = self.path.join("reserve");
        if !reserve.metadata().is_ok_and(|found| found.len() == RESERVE_BYTES as u64) {
            fs::write(reserve, vec![0xff; RESERVE_BYTES]).ok();
        }
    }

    fn replace(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        write_atomically(&self.path.join(name), UNFINISHED, |file| file.write_all(bytes)).map(drop)
    }
}

fn file_name(number: u64) -> String {
    format!("{PREFIX}{number:010}")
}

fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into())).collect()
}

fn lock(path: &Path) -> Result<File, StateFault> {
    let (file, began) = (File::options().create(true).append(true).open(path)?, Instant::now());
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(error.into()),
            Err(TryLockError::WouldBlock) if began.elapsed() > LOCK_TIMEOUT => {
                return Err(StateFault::InUse);
            }
            Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_TIMEOUT / 20),
        }
    }
}

fn encode(checkpoint: &Checkpoint, index: &KeyIndex) -> io::Result<Vec<u8>> {
    let mut bytes = postcard::to_extend(&(checkpoint, index), MAGIC.to_vec()).map_err(io::Error::other)?;
    bytes.extend(xxh3_64(&bytes).to_le_bytes());
    Ok(bytes)
}

/// A checkpoint of an earlier version has no index, and holds its keys itself.
fn decode(bytes: &[u8]) -> Option<(Checkpoint, Option<KeyIndex>)> {
    let (summed, sum) = bytes.split_last_chunk()?;
    match summed.split_first_chunk().filter(|_| xxh3_64(summed) == u64::from_le_bytes(*sum))? {
        (MAGIC, body) => postcard::from_bytes(body).ok().map(|(checkpoint, index)| (checkpoint, Some(index))),
        (MAGIC_2, body) => Some((postcard::from_bytes(body).ok()?, None)),
        (MAGIC_1, body) => Some((version_1::upgraded(postcard::from_bytes(body).ok()?), None)),
        _ => None,
    }
}
