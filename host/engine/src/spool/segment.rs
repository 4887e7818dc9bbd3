//! The files of a spool.
//!
//! A file is named after the offset of its first byte, and is [`MAGIC`] followed by records. A record is its
//! length, a check of that length and the XXH3-64 of its body, all little-endian, and then the body in
//! Postcard's encoding.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use contextor_model::connector::Message;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::checkpoint::sync_folder;
use crate::source::Arrival;

pub const MAGIC: &[u8; 8] = b"CXSPOOL1";
const HEAD_BYTES: usize = 16;

/// Messages that arrived together.
#[derive(Serialize, Deserialize)]
pub struct Record<'a> {
    pub arrival: Arrival,
    pub messages: Cow<'a, [Message]>,
}

fn head_of(length: u32, sum: u64) -> [u8; HEAD_BYTES] {
    let check = xxh3_64(&length.to_le_bytes()) as u32;
    (u128::from(length) | u128::from(check) << 32 | u128::from(sum) << 64).to_le_bytes()
}

impl Record<'_> {
    pub fn encode(&self) -> io::Result<Vec<u8>> {
        let mut bytes = postcard::to_extend(self, vec![0; HEAD_BYTES]).map_err(io::Error::other)?;
        let (head, body) = bytes.split_at_mut(HEAD_BYTES);
        head.copy_from_slice(&head_of(body.len().try_into().map_err(io::Error::other)?, xxh3_64(body)));
        Ok(bytes)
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
    path: PathBuf,
    file: BufReader<File>,
    pub start: u64,
    /// Of the next record.
    pub offset: u64,
}

pub enum Found {
    Record(Record<'static>),
    End,
    /// The rest of the file is a record that was never finished, and so never acknowledged.
    Torn,
}

impl Segment {
    pub fn open(folder: &Path, start: u64, offset: u64) -> io::Result<Self> {
        let path = path_of(folder, start);
        let file = BufReader::with_capacity(1 << 16, File::open(&path)?);
        let mut segment = Segment { path, file, start, offset: start };
        if segment.read_up_to(MAGIC.len())? != MAGIC {
            return Err(segment.damage());
        }
        segment.offset = offset.max(start + MAGIC.len() as u64);
        if segment.offset - start > segment.file.get_ref().metadata()?.len() {
            return Err(segment.damage());
        }
        segment.file.seek(SeekFrom::Start(segment.offset - start))?;
        Ok(segment)
    }

    /// Forgets what was read ahead, which past the end of the records may be written anew.
    pub fn forget_ahead(&mut self) -> io::Result<()> {
        if self.file.buffer().is_empty() {
            return Ok(());
        }
        self.file.seek(SeekFrom::Start(self.offset - self.start)).map(drop)
    }

    pub fn next(&mut self) -> io::Result<Found> {
        let head = self.read_up_to(HEAD_BYTES)?;
        let Ok(head) = <[u8; HEAD_BYTES]>::try_from(&head[..]) else {
            return Ok(if head.is_empty() { Found::End } else { Found::Torn });
        };
        let whole = u128::from_le_bytes(head);
        let (length, sum) = (whole as u32, (whole >> 64) as u64);
        if head != head_of(length, sum) {
            return self.torn_or_damaged(&head);
        }
        let body = self.read_up_to(length as usize)?;
        if body.len() < length as usize {
            return Ok(Found::Torn);
        }
        let Some(record) = postcard::from_bytes(&body).ok().filter(|_| xxh3_64(&body) == sum) else {
            return self.torn_or_damaged(&body);
        };
        self.offset += (HEAD_BYTES + body.len()) as u64;
        Ok(Found::Record(record))
    }

    /// After a power cut, a file may end in zeros where its last writes should be.
    fn torn_or_damaged(&mut self, bad: &[u8]) -> io::Result<Found> {
        let is_blank = bad.ends_with(&[0; 4]) && self.read_up_to(usize::MAX)?.iter().all(|byte| *byte == 0);
        if is_blank { Ok(Found::Torn) } else { Err(self.damage()) }
    }

    pub fn damage(&self) -> io::Error {
        let message = format!("{} is damaged at byte {}", self.path.display(), self.offset - self.start);
        io::Error::new(io::ErrorKind::InvalidData, message)
    }

    fn read_up_to(&mut self, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(length.min(1 << 20));
        self.file.by_ref().take(length as u64).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}
