//! The files that a followed source has at one moment.

use std::collections::{HashMap, HashSet};
use std::fs::{File, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use contextor_formats::file::Compression;

use super::fingerprint::{Comparison, Fingerprint};
use super::offset::{FileId, FollowOffset, file_name};
use super::stream::{compression_of, unpacked};
use super::tail::Tail;
use crate::file::location::Location;
use crate::file::source::progress::{Stamp, stamp};

/// Files that agree for this many bytes do not agree by chance.
pub const SIGNIFICANT_BYTES: u64 = 1024;

#[derive(Clone)]
pub struct ListedFile {
    pub path: PathBuf,
    /// The path as an offset stores it.
    pub absolute: String,
    pub id: Option<FileId>,
    pub stamp: Stamp,
}

impl ListedFile {
    fn new(path: PathBuf, absolute: String, file: &Metadata) -> Self {
        ListedFile { path, absolute, id: FileId::of(file), stamp: stamp(file) }
    }

    /// Whether this is the offset's file, or has taken that file's path.
    pub fn succeeds(&self, offset: &FollowOffset) -> bool {
        self.id == offset.id || (self.absolute == offset.path && !offset.is_rotated)
    }

    /// Whether equal content would prove that this file is a copy of the offset's file. Two short files may well have
    /// the same rows by chance.
    pub fn may_be_copy_of(&self, offset: &FollowOffset, was_seen: bool) -> bool {
        let (name, other) = (file_name(&self.absolute), offset.file_name());
        let has_moved = !was_seen && (name == other || self.stamp == offset.stamp);
        self.absolute != offset.path
            && offset.fingerprint.length > 0
            && (offset.fingerprint.length >= SIGNIFICANT_BYTES
                || has_moved
                || has_suffix(name, other)
                || has_suffix(other, name))
    }
}

/// Whether `name` is `base` with a suffix, as `log.1`, `log.gz` and `log~` are to `log`.
fn has_suffix(name: &str, base: &str) -> bool {
    // An editor's backup has its `~` only for a moment.
    name.strip_prefix(base.trim_end_matches('~'))
        .is_some_and(|suffix| !suffix.starts_with(char::is_alphanumeric))
        && name != base
}

pub struct Listing {
    /// In the order of their names. A file with several names is listed once.
    pub files: Vec<ListedFile>,
    /// The files that are not the source's, for each folder that has been searched.
    neighbours: HashMap<PathBuf, Vec<ListedFile>>,
}

impl Listing {
    pub fn of(location: &Location) -> Self {
        let mut ids = HashSet::new();
        let list = |(path, absolute): (PathBuf, String)| {
            let file = path.metadata().ok().filter(Metadata::is_file)?;
            Some(ListedFile::new(path, absolute, &file)).filter(|listed| ids.insert(listed.id))
        };
        Listing {
            files: location.paths_now().into_iter().filter_map(list).collect(),
            neighbours: HashMap::new(),
        }
    }

    /// Returns the files that the offset's file may have been rotated to: by renaming within its folder, or by copying
    /// to its name with a suffix.
    pub fn rotations_of(&mut self, offset: &FollowOffset) -> Vec<ListedFile> {
        let folder = Path::new(&offset.path).parent().unwrap_or(Path::new(""));
        let neighbours = self.neighbours.entry(folder.into()).or_insert_with(|| {
            let ids: HashSet<_> = self.files.iter().map(|listed| listed.id).collect();
            let list = |entry: std::fs::DirEntry| {
                let file = entry.metadata().ok().filter(Metadata::is_file)?;
                Some(ListedFile::new(entry.path(), entry.path().to_string_lossy().into(), &file))
            };
            let all = folder.read_dir().into_iter().flatten().flatten().filter_map(list);
            all.filter(|listed| !ids.contains(&listed.id)).collect()
        });
        let is_copy = |listed: &ListedFile| {
            has_suffix(file_name(&listed.absolute), offset.file_name())
                && listed.stamp.1 >= offset.stamp.1
                && offset.resume_at.line > 0
        };
        neighbours.iter().filter(|listed| listed.id == offset.id || is_copy(listed)).cloned().collect()
    }
}

/// A file that is open to be compared with what has been read.
pub struct Candidate {
    file: File,
    compression: Option<Compression>,
    head: Fingerprint,
}

impl Candidate {
    /// Returns None if the file has gone or been replaced since it was listed.
    pub fn open(listed: &ListedFile, is_raw: bool) -> io::Result<Option<Self>> {
        let file = match File::open(&listed.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        if FileId::of(&file.metadata()?) != listed.id {
            return Ok(None);
        }
        let compression = if is_raw { None } else { compression_of(&file)? };
        let head = Fingerprint::of_head(unpacked(file.try_clone()?, compression))?;
        Ok(Some(Candidate { file, compression, head }))
    }

    pub fn is_empty(&self) -> bool {
        self.head.length == 0
    }

    /// Whether the file's length or name rules out that it begins like the offset's file by chance.
    pub fn is_significant(&self, listed: &ListedFile, offset: &FollowOffset) -> bool {
        self.head.length >= SIGNIFICANT_BYTES || has_suffix(file_name(&listed.absolute), offset.file_name())
    }

    pub fn begins_like(&self, known: &Fingerprint) -> bool {
        self.head.agrees_with(known)
    }

    pub fn compare(&self, known: &Fingerprint) -> io::Result<Comparison> {
        io::Seek::rewind(&mut &self.file)?;
        // A fingerprint with only a hash covers the bytes on disk, before they are unpacked.
        known.compare(unpacked(self.file.try_clone()?, self.compression.filter(|_| !known.has_only_hash())))
    }

    pub fn into_tail(self, path: PathBuf) -> Tail {
        Tail::new(self.file, self.compression, path)
    }
}
