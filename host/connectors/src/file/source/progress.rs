//! How far each file has been read, and whether it is still the same file.

use std::collections::{HashMap, HashSet};
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use contextor_formats::file::FileOffset;
use contextor_formats::file::quoted;
use contextor_model::connector::{Error, Offset};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize, Serializer};
use xxhash_rust::xxh3::Xxh3;

use super::follow::offset::progress_in;
use super::run::cannot_read;

/// How far one file has been read. An offset is a list of these, in which a later entry for a file replaces an earlier
/// entry.
#[derive(Clone, Serialize, Deserialize)]
pub struct Progress {
    pub path: String,
    /// The file's stamp when it was opened.
    pub stamp: Stamp,
    /// How many bytes have been read from the file, and their XXH3-64.
    pub taken: (u64, u64),
    pub offset: FileOffset,
    pub is_finished: bool,
}

/// A file's length, and the time of its last change in nanoseconds since 1970.
pub type Stamp = (u64, u128);

pub fn canonical_name(path: &Path) -> String {
    path.canonicalize().as_deref().unwrap_or(path).to_string_lossy().into()
}

pub fn stamp(file: &Metadata) -> Stamp {
    let changed = file.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    (file.len(), changed.unwrap_or_default().as_nanos())
}

fn stamp_of(path: &Path) -> Stamp {
    path.metadata().map_or((0, 0), |file| stamp(&file))
}

/// Counts and hashes a file's bytes before they are unzipped.
pub struct ChecksumReader<R> {
    pub stream: R,
    pub checksum: Checksum,
}

#[derive(Clone, Default)]
pub struct Checksum(Arc<Mutex<(u64, Xxh3)>>);

impl Checksum {
    pub fn of_start(path: &Path, bytes: u64) -> io::Result<(u64, u64)> {
        let mut reader =
            ChecksumReader { stream: File::open(path)?.take(bytes), checksum: Checksum::default() };
        io::copy(&mut io::BufReader::with_capacity(1 << 18, &mut reader), &mut io::sink())?;
        Ok(reader.checksum.get())
    }

    pub fn get(&self) -> (u64, u64) {
        let (count, checksum) = &*self.0.lock();
        (*count, checksum.digest())
    }
}

impl<R: Read> Read for ChecksumReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.stream.read(buffer)?;
        let (count, checksum) = &mut *self.checksum.0.lock();
        *count += length as u64;
        checksum.update(&buffer[..length]);
        Ok(length)
    }
}

pub enum Start {
    Beginning,
    At(FileOffset),
    /// The file has been read, and has not changed since.
    Done,
    /// The file no longer holds what was read from it.
    Replaced,
}

pub fn replaced(path: &Path) -> Error {
    Error::Changed(format!("{} was replaced or edited since it was read", quoted(path)))
}

/// The progress of all of one source's files.
pub struct ProgressLog {
    /// For each of the source's files, the progress that an earlier run made.
    earlier: Vec<Option<Progress>>,
    /// The files before the current one. The list only grows, so that offsets can share it.
    past: Arc<Mutex<Vec<Progress>>>,
    current: Option<Progress>,
}

impl ProgressLog {
    /// A source that names a single file keeps that file's progress, even if the setting now has another path.
    pub fn new(offset: Option<&Offset>, paths: &[PathBuf], is_pattern: bool) -> Result<Self, Error> {
        let saved: Vec<Progress> = offset.map_or(Ok(Vec::new()), progress_in)?;
        let by_path: HashMap<&str, &Progress> = saved.iter().map(|it| (&*it.path, it)).collect();
        let stamps: HashSet<_> = paths.iter().map(|path| stamp_of(path)).collect();
        // Renaming a file changes neither its length nor its time.
        let has_left = |it: &&Progress| stamp_of(Path::new(&it.path)) != it.stamp;
        let left: HashMap<_, &Progress> =
            by_path.values().copied().filter(has_left).map(|it| (it.stamp, it)).collect();
        let gone: Vec<&Progress> =
            left.values().copied().filter(|it| !Path::new(&it.path).exists()).collect();
        let find = |path: &PathBuf| {
            let name = canonical_name(path);
            let is_elsewhere = |it: &&Progress| left.contains_key(&it.stamp) && stamps.contains(&it.stamp);
            let own = || by_path.get(&*name).copied().filter(|it| !is_elsewhere(it));
            let moved =
                || gone.iter().find(|it| Path::new(&it.path).file_name() == path.file_name()).copied();
            let found = match is_pattern {
                true => left
                    .get(&stamp_of(path))
                    .copied()
                    .or_else(own)
                    .or_else(|| moved().filter(|it| !is_elsewhere(it))),
                false => by_path.get(&*name).copied().or(saved.last()),
            };
            found.map(|found| Progress { path: name.clone(), ..found.clone() })
        };
        let earlier: Vec<_> = paths.iter().map(find).collect();
        Ok(ProgressLog {
            past: Arc::new(Mutex::new(earlier.iter().flatten().cloned().collect())),
            earlier,
            current: None,
        })
    }

    /// Returns where to start in the source's file with this index. Call it once for each file.
    pub fn start_of(&mut self, index: usize, path: &Path) -> Result<Start, Error> {
        let Some(earlier) = self.earlier.get_mut(index).and_then(Option::take) else {
            return Ok(Start::Beginning);
        };
        let is_untouched = earlier.stamp == stamp_of(path);
        let begins_alike = || match Checksum::of_start(path, earlier.taken.0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            reader => {
                reader.map(|checksum| checksum == earlier.taken).map_err(|cause| cannot_read(path, cause))
            }
        };
        Ok(match is_untouched && earlier.is_finished {
            true => Start::Done,
            false if is_untouched || begins_alike()? => Start::At(earlier.offset),
            false => Start::Replaced,
        })
    }

    pub fn open(&mut self, path: &Path) {
        let (name, stamp) = (canonical_name(path), stamp_of(path));
        let before = self.current.take().filter(|before| before.path != name);
        self.past.lock().extend(before);
        let offset = FileOffset::default();
        self.current = Some(Progress { path: name, stamp, taken: (0, 0), offset, is_finished: false });
    }

    /// Updates the progress of the file that was opened last, and returns the source's offset.
    pub fn offset(&mut self, taken: (u64, u64), offset: FileOffset, is_finished: bool) -> Offset {
        self.current = self.current.take().map(|current| Progress { taken, offset, is_finished, ..current });
        let count = self.past.lock().len();
        Offset::of(Entries { past: self.past.clone(), count, current: self.current.clone() })
    }
}

struct Entries {
    past: Arc<Mutex<Vec<Progress>>>,
    count: usize,
    current: Option<Progress>,
}

impl Serialize for Entries {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let past = self.past.lock();
        past[..self.count].iter().chain(&self.current).collect::<Vec<_>>().serialize(serializer)
    }
}
