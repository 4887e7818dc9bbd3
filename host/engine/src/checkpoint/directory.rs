//! The files of a state directory. Everything here may block.
//!
//! A checkpoint's file holds [`MAGIC`], the checkpoint in Postcard's encoding, and the XXH3-64 of both. The file gets
//! its name only once it is complete and synced.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::Serialize;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::snapshot::Checkpoint;
use super::version_1;
use crate::error::StateFault;
use crate::storage::{DeadLetters, write_atomically};

const FORMAT: &str = "contextor state, format 2\n";
const MAGIC: &[u8; 8] = b"CXCHKPT2";
const FORMAT_1: &str = "contextor state, format 1\n";
const MAGIC_1: &[u8; 8] = b"CXCHKPT1";
const PREFIX: &str = "checkpoint-";
const UNFINISHED: &str = "unfinished";

/// The size of a file that is deleted when the disk is full. That makes room for the checkpoint that trims a spool.
const RESERVE_BYTES: usize = 1 << 20;

/// A process that was just killed may hold the lock a moment longer.
const LOCK_TIMEOUT: Duration = Duration::from_secs(1);

pub struct StateDirectory {
    path: PathBuf,
    _lock: File,
    has_format: bool,
    /// The file `format` names version 1. It must be rewritten before a new checkpoint, which release 1.0 would take
    /// for damaged.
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
            Ok(format) if format == FORMAT_1.as_bytes() => (true, true),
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
        let number = |name: String| name.strip_prefix(PREFIX)?.parse().ok();
        let mut present: Vec<u64> = names_in(path)?.into_iter().filter_map(number).collect();
        present.sort_unstable();
        Ok(Self { path: path.into(), _lock: lock, has_format, is_outdated, present, newest_valid: None })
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
            if let Some(checkpoint) = decode(&fs::read(&file)?) {
                self.newest_valid = Some(*number);
                return Ok(Some(checkpoint));
            }
            tracing::warn!("{} is damaged", file.display());
        }
        Err(StateFault::NoCheckpoint)
    }

    /// Stores the checkpoint, and deletes all earlier ones but the newest.
    pub fn store(&mut self, checkpoint: &Checkpoint<impl Serialize>) -> io::Result<()> {
        let number = checkpoint.header.number;
        let write_format = || self.replace("format", |file| file.write_all(FORMAT.as_bytes()));
        let write = || {
            self.is_outdated.then(write_format).transpose()?;
            self.replace(&file_name(number), |file| encode(checkpoint, file))
        };
        let reserve = self.path.join("reserve");
        write().or_else(|error| fs::remove_file(&reserve).map_err(|_| error).and_then(|()| write()))?;
        if !self.has_format {
            write_format()?;
        }
        (self.has_format, self.is_outdated) = (true, false);
        let before = self.newest_valid.replace(number);
        for old in std::mem::replace(&mut self.present, before.into_iter().chain([number]).collect()) {
            if Some(old) != before && old != number {
                fs::remove_file(self.path.join(file_name(old))).ok();
            }
        }
        Ok(())
    }

    pub fn refill_reserve(&self) {
        let reserve = self.path.join("reserve");
        if !reserve.metadata().is_ok_and(|found| found.len() == RESERVE_BYTES as u64) {
            fs::write(reserve, vec![0xff; RESERVE_BYTES]).ok();
        }
    }

    fn replace(&self, name: &str, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
        write_atomically(&self.path.join(name), UNFINISHED, fill).map(drop)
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

fn encode(checkpoint: &impl Serialize, file: &mut File) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, ChecksumWriter { file, sum: Xxh3::new(), failure: None });
    out.write_all(MAGIC)?;
    if let Err(error) = postcard::to_io(checkpoint, &mut out) {
        return Err(out.get_mut().failure.take().unwrap_or_else(|| io::Error::other(error)));
    }
    let ChecksumWriter { file, sum, .. } = out.into_inner()?;
    file.write_all(&sum.digest().to_le_bytes())
}

fn decode(bytes: &[u8]) -> Option<Checkpoint> {
    let (summed, sum) = bytes.split_last_chunk()?;
    match summed.split_first_chunk().filter(|_| xxh3_64(summed) == u64::from_le_bytes(*sum))? {
        (MAGIC, body) => postcard::from_bytes(body).ok(),
        (MAGIC_1, body) => postcard::from_bytes(body).ok().map(version_1::upgraded),
        _ => None,
    }
}

struct ChecksumWriter<'a> {
    file: &'a mut File,
    sum: Xxh3,
    /// The I/O error, which Postcard does not pass on.
    failure: Option<io::Error>,
}

impl Write for ChecksumWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes).inspect(|length| self.sum.update(&bytes[..*length]));
        written.inspect_err(|error| self.failure = Some(io::Error::new(error.kind(), error.to_string())))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
