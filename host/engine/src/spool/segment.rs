//! The files of a spool. Each is named after the offset of its first byte.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use contextor_model::connector::Message;
use serde::{Deserialize, Serialize};

use crate::checkpoint::sync_folder;
use crate::records::{self, Found, RecordFile};
use crate::source::Arrival;

pub const MAGIC: &[u8; 8] = b"CXSPOOL1";

/// Messages that arrived together.
#[derive(Serialize, Deserialize)]
pub struct Record<'a> {
    pub arrival: Arrival,
    pub messages: Cow<'a, [Message]>,
}

impl Record<'_> {
    pub fn encode(&self) -> io::Result<Vec<u8>> {
        records::encode(self)
    }
}

pub fn path_of(folder: &Path, start: u64) -> PathBuf {
    folder.join(format!("{start:020}.spool"))
}

/// The offsets at which the files start, ascending.
pub fn starts_in(folder: &Path) -> io::Result<Vec<u64>> {
    let names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    let start = |name: &std::ffi::OsString| name.to_str()?.strip_suffix(".spool")?.parse().ok();
    let mut starts: Vec<u64> = names.iter().filter_map(start).collect();
    starts.sort_unstable();
    Ok(starts)
}

/// It has its name only once its beginning is on disk.
pub fn create(folder: &Path, start: u64) -> io::Result<File> {
    let unfinished = folder.join("unfinished");
    let mut file = File::create(&unfinished)?;
    file.write_all(MAGIC)?;
    file.sync_data()?;
    fs::rename(unfinished, path_of(folder, start))?;
    sync_folder(folder).map(|()| file)
}

pub struct Segment {
    pub records: RecordFile,
    pub start: u64,
}

impl Segment {
    pub fn open(folder: &Path, start: u64, offset: u64) -> io::Result<Self> {
        let records = RecordFile::open(path_of(folder, start), MAGIC, offset.saturating_sub(start))?;
        Ok(Segment { records, start })
    }

    /// Of the next record.
    pub fn offset(&self) -> u64 {
        self.start + self.records.position
    }

    /// A torn one was never acknowledged.
    pub fn next(&mut self) -> io::Result<Found<Record<'static>>> {
        self.records.next()
    }
}
