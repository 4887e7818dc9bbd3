//! Append-only files of records, as used by spools, recordings and dead letters.
//!
//! A file is eight bytes that name its format, followed by records. A record is its length, a check of that length and
//! the XXH3-64 of its body, all little-endian, and then the body in Postcard's encoding.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_64;

const HEAD_BYTES: usize = 16;

fn head_of(length: u32, sum: u64) -> [u8; HEAD_BYTES] {
    let check = xxh3_64(&length.to_le_bytes()) as u32;
    (u128::from(length) | u128::from(check) << 32 | u128::from(sum) << 64).to_le_bytes()
}

pub fn encode(record: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut bytes = postcard::to_extend(record, vec![0; HEAD_BYTES]).map_err(io::Error::other)?;
    let (head, body) = bytes.split_at_mut(HEAD_BYTES);
    head.copy_from_slice(&head_of(body.len().try_into().map_err(io::Error::other)?, xxh3_64(body)));
    Ok(bytes)
}

pub struct RecordFile {
    path: PathBuf,
    file: BufReader<File>,
    /// The offset of the next record.
    pub byte_offset: u64,
}

pub enum ReadOutcome<T> {
    Record(T),
    End,
    /// The rest of the file is a record that was never finished.
    Torn,
}

impl RecordFile {
    /// Opens the file at `byte_offset`, or at the first record if that comes later.
    pub fn open(path: PathBuf, magic: &[u8; 8], byte_offset: u64) -> io::Result<Self> {
        let file = BufReader::with_capacity(1 << 16, File::open(&path)?);
        let mut records = RecordFile { path, file, byte_offset: 0 };
        if records.read_up_to(magic.len())? != magic {
            return Err(records.damage());
        }
        records.byte_offset = byte_offset.max(magic.len() as u64);
        if records.byte_offset > records.file.get_ref().metadata()?.len() {
            return Err(records.damage());
        }
        records.file.seek(SeekFrom::Start(records.byte_offset))?;
        Ok(records)
    }

    /// Discards buffered bytes, since those past the last complete record may be written anew.
    pub fn discard_buffer(&mut self) -> io::Result<()> {
        if self.file.buffer().is_empty() {
            return Ok(());
        }
        self.file.seek(SeekFrom::Start(self.byte_offset)).map(drop)
    }

    pub fn next<T: DeserializeOwned>(&mut self) -> io::Result<ReadOutcome<T>> {
        let head = self.read_up_to(HEAD_BYTES)?;
        let Ok(head) = <[u8; HEAD_BYTES]>::try_from(&head[..]) else {
            return Ok(if head.is_empty() { ReadOutcome::End } else { ReadOutcome::Torn });
        };
        let whole = u128::from_le_bytes(head);
        let (length, sum) = (whole as u32, (whole >> 64) as u64);
        if head != head_of(length, sum) {
            return self.torn_or_damaged(&head);
        }
        let body = self.read_up_to(length as usize)?;
        if body.len() < length as usize {
            return Ok(ReadOutcome::Torn);
        }
        let Some(record) = postcard::from_bytes(&body).ok().filter(|_| xxh3_64(&body) == sum) else {
            return self.torn_or_damaged(&body);
        };
        self.byte_offset += (HEAD_BYTES + body.len()) as u64;
        Ok(ReadOutcome::Record(record))
    }

    /// After a power cut, a file may end in zeros where its last writes should be.
    fn torn_or_damaged<T>(&mut self, bad: &[u8]) -> io::Result<ReadOutcome<T>> {
        let is_blank = bad.ends_with(&[0; 4]) && self.read_up_to(usize::MAX)?.iter().all(|byte| *byte == 0);
        if is_blank { Ok(ReadOutcome::Torn) } else { Err(self.damage()) }
    }

    pub fn damage(&self) -> io::Error {
        let message = format!("{} is damaged at byte {}", self.path.display(), self.byte_offset);
        io::Error::new(io::ErrorKind::InvalidData, message)
    }

    fn read_up_to(&mut self, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(length.min(1 << 20));
        self.file.by_ref().take(length as u64).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}
