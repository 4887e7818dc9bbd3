//! The file sink's offset, which a checkpoint stores. The hashes are XXH3-64.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;

use contextor_model::connector::{Error, Offset, WriterContext};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::locked::{self, LockedFile};

/// Marks an offset that has a version. Version 1 began with a file's length, which cannot be this value.
const VERSIONED: u64 = u64::MAX;
const VERSION: u8 = 2;

/// How many of a file's last bytes are hashed to recognise the file.
const RECOGNISED_BYTES: u64 = 256;

#[derive(Default, Serialize, Deserialize)]
pub struct SinkOffset {
    pub header_hash: u64,
    /// The ends of files, by name: of the sink's one file, or, if the sink rotates, of the files that a commit may have
    /// reached.
    pub ends: BTreeMap<String, FileEnd>,
    /// The hashes of the names that the sink has written, if the sink replaces each file at the first write.
    pub replaced: Option<BTreeSet<u64>>,
    /// The file is to be moved aside, and a new one begun.
    pub is_reset: bool,
}

/// Where a file ended.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct FileEnd {
    pub length: u64,
    last_bytes_hash: u64,
    pub inode: Option<u64>,
}

impl SinkOffset {
    pub fn of(context: &WriterContext) -> Result<Self, Error> {
        let mut saved = match &context.offset {
            None => SinkOffset { replaced: Some(BTreeSet::new()), ..SinkOffset::default() },
            Some(offset) => SinkOffset::read(offset)?,
        };
        saved.replaced.take_if(|_| !context.may_overwrite);
        Ok(saved)
    }

    fn read(offset: &Offset) -> Result<Self, Error> {
        if offset.read::<u64>()? != VERSIONED {
            let (length, header_hash, last_bytes_hash) = offset.read()?;
            let end = FileEnd { length, last_bytes_hash, inode: None };
            return Ok(SinkOffset {
                header_hash,
                ends: [(String::new(), end)].into(),
                ..SinkOffset::default()
            });
        }
        match offset.read::<(u64, u8)>()? {
            (_, VERSION) => offset.read::<(u64, u8, SinkOffset)>().map(|(.., saved)| saved),
            _ => Err(Error::Refused("its state was written by a later version".into())),
        }
    }

    pub fn into_offset(self) -> Offset {
        Offset::of((VERSIONED, VERSION, self))
    }
}

pub fn name_hash(name: &str) -> u64 {
    xxh3_64(name.as_bytes())
}

fn hash_before(file: &File, end: u64) -> io::Result<u64> {
    locked::read(file, end.saturating_sub(RECOGNISED_BYTES)..end).map(|bytes| xxh3_64(&bytes))
}

impl FileEnd {
    pub fn of(file: &LockedFile) -> io::Result<Self> {
        let last_bytes_hash = hash_before(file.file(), file.length())?;
        Ok(FileEnd { length: file.length(), last_bytes_hash, inode: file.inode() })
    }

    /// Whether `file` is the file that ended here. The file may have grown since.
    pub fn is_in(&self, file: &File) -> io::Result<bool> {
        hash_before(file, self.length).map(|sum| sum == self.last_bytes_hash)
    }
}
