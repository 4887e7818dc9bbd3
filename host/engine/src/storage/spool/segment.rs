//! The files of a spool. Each is named after the offset of its first byte.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use contextor_model::connector::{Message, SessionUpdate};
use serde::{Deserialize, Serialize};

use crate::data::Arrival;
use crate::storage::disk::write_atomically;
use crate::storage::records::{self, ReadOutcome, RecordFile};

pub const MAGIC: &[u8; 8] = b"CXSPOOL2";
/// The records of version 1 have no `session`. Such a file is read, but never appended to.
const VERSION_1: &[u8; 8] = b"CXSPOOL1";

/// Messages that arrived together.
#[derive(Serialize, Deserialize)]
pub struct Record<'a> {
    pub arrival: Arrival,
    pub messages: Cow<'a, [Message]>,
    /// A file begins with a record that repeats the session so far, so the newest file has all of it.
    pub session: Cow<'a, [SessionUpdate]>,
}

impl Record<'_> {
    pub fn encode(&self) -> io::Result<Vec<u8>> {
        records::encode(self)
    }
}

pub fn path_of(folder: &Path, start: u64) -> PathBuf {
    folder.join(format!("{start:020}.spool"))
}

/// Returns the offsets at which the files start, ascending.
pub fn starts_in(folder: &Path) -> io::Result<Vec<u64>> {
    let names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    let start = |name: &std::ffi::OsString| name.to_str()?.strip_suffix(".spool")?.parse().ok();
    let mut starts: Vec<u64> = names.iter().filter_map(start).collect();
    starts.sort_unstable();
    Ok(starts)
}

/// Creates a file, which gets its name only once its beginning is durable. `first_record` may be empty.
pub fn create(folder: &Path, start: u64, first_record: &[u8]) -> io::Result<File> {
    write_atomically(&path_of(folder, start), "unfinished", |file| {
        file.write_all(&[MAGIC, first_record].concat())
    })
}

pub struct Segment {
    pub records: RecordFile,
    pub start: u64,
    pub is_version_1: bool,
}

impl Segment {
    pub fn open(folder: &Path, start: u64, offset: u64) -> io::Result<Self> {
        let (path, mut magic) = (path_of(folder, start), [0; 8]);
        let is_version_1 = File::open(&path)?.read_exact(&mut magic).is_ok() && magic == *VERSION_1;
        let magic = if is_version_1 { VERSION_1 } else { MAGIC };
        let records = RecordFile::open(path, magic, offset.saturating_sub(start))?;
        Ok(Segment { records, start, is_version_1 })
    }

    /// Returns the offset of the next record.
    pub fn offset(&self) -> u64 {
        self.start + self.records.byte_offset
    }

    /// Returns the arrival of the next message.
    pub fn first_arrival(mut self) -> io::Result<Option<Arrival>> {
        while let ReadOutcome::Record(record) = self.next()? {
            if !record.messages.is_empty() {
                return Ok(Some(record.arrival));
            }
        }
        Ok(None)
    }

    /// A torn record was never acknowledged, so it can be dropped.
    pub fn next(&mut self) -> io::Result<ReadOutcome<Record<'static>>> {
        if !self.is_version_1 {
            return self.records.next();
        }
        Ok(match self.records.next()? {
            ReadOutcome::Record((arrival, messages)) => {
                ReadOutcome::Record(Record { arrival, messages, session: Cow::default() })
            }
            ReadOutcome::End => ReadOutcome::End,
            ReadOutcome::Torn => ReadOutcome::Torn,
        })
    }
}
