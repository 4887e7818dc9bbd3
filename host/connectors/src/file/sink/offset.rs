//! What a checkpoint keeps of a file sink. The sums are XXH3-64.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;

use contextor_model::connector::{Error, Offset, WriterContext};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::locked::{self, LockedFile};

/// Version 1 began with a file's length, which this cannot be.
const VERSIONED: u64 = u64::MAX;
const VERSION: u8 = 2;

/// So many bytes tell the file that was written from another.
const RECOGNISED_BYTES: u64 = 256;

#[derive(Default, Serialize, Deserialize)]
pub struct Saved {
    pub sum_of_header: u64,
    /// By name: the one file of a sink that does not rotate, and else those that a commit may have reached.
    pub ends: BTreeMap<String, End>,
    /// If the sink replaces each file when it first writes it, the sums of the names that it has written.
    pub replaced: Option<BTreeSet<u64>>,
    /// The file is to be moved aside, and a new one begun.
    pub is_reset: bool,
}

/// Where a file ended.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct End {
    pub length: u64,
    sum_of_last_bytes: u64,
    pub inode: Option<u64>,
}

impl Saved {
    pub fn of(opening: &WriterContext) -> Result<Self, Error> {
        let mut saved = match &opening.offset {
            None => Saved { replaced: Some(BTreeSet::new()), ..Saved::default() },
            Some(offset) => Saved::read(offset)?,
        };
        saved.replaced.take_if(|_| !opening.may_overwrite);
        Ok(saved)
    }

    fn read(offset: &Offset) -> Result<Self, Error> {
        if offset.read::<u64>()? != VERSIONED {
            let (length, sum_of_header, sum_of_last_bytes) = offset.read()?;
            let end = End { length, sum_of_last_bytes, inode: None };
            return Ok(Saved { sum_of_header, ends: [(String::new(), end)].into(), ..Saved::default() });
        }
        match offset.read::<(u64, u8)>()? {
            (_, VERSION) => offset.read::<(u64, u8, Saved)>().map(|(.., saved)| saved),
            _ => Err(Error::Refused("its state was written by a later version".into())),
        }
    }

    pub fn into_offset(self) -> Offset {
        Offset::of((VERSIONED, VERSION, self))
    }
}

pub fn sum_of_name(name: &str) -> u64 {
    xxh3_64(name.as_bytes())
}

fn sum_before(file: &File, end: u64) -> io::Result<u64> {
    locked::read(file, end.saturating_sub(RECOGNISED_BYTES)..end).map(|bytes| xxh3_64(&bytes))
}

impl End {
    pub fn of(file: &LockedFile) -> io::Result<Self> {
        let sum_of_last_bytes = sum_before(file.file(), file.length())?;
        Ok(End { length: file.length(), sum_of_last_bytes, inode: file.inode() })
    }

    /// Whether the file is the one that ended here. It may have grown since.
    pub fn is_in(&self, file: &File) -> io::Result<bool> {
        sum_before(file, self.length).map(|sum| sum == self.sum_of_last_bytes)
    }
}
