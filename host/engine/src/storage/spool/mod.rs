//! The spool: a write-ahead log for a source that cannot rewind. It keeps messages until checkpoints have passed them.
//!
//! An offset in a spool counts the bytes of all the files that the spool has ever had.

mod cursor;
mod reader;
mod segment;
#[cfg(test)]
mod tests;
mod writer;

use std::borrow::Cow;
use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use contextor_model::connector::{Message, SessionLog, SessionUpdate};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, watch};

use self::cursor::ReaderTable;
pub use self::cursor::SpoolCursor;
pub use self::reader::SpoolReader;
use self::segment::{MAGIC, Record, Segment};
pub use self::writer::SpoolWriter;
use super::disk::sync_folder;
use super::records::ReadOutcome;
use crate::data::Arrival;

const MAX_SEGMENT_BYTES: u64 = 16 << 20;

pub struct Spool {
    folder: PathBuf,
    max_bytes: u64,

    /// The arrival of the last message that was in the spool when it was opened.
    pub last_arrival: Option<Arrival>,
    files: Mutex<Files>,
    log_end: watch::Sender<LogEnd>,
    trimmed: Notify,
    /// Held while the list of readers is written.
    saving: Mutex<()>,
}

/// How far a spool may be read.
#[derive(Clone, Copy, Default)]
struct LogEnd {
    end: u64,
    /// No record after `end` has an earlier arrival than this.
    clock: Option<Arrival>,
    has_ended: bool,
    /// The spool's writer has failed, and reports the error.
    is_abandoned: bool,
    /// The messages added since the spool was opened.
    messages: u64,
}

struct Files {
    /// The offset at which each file starts. Never empty.
    starts: VecDeque<u64>,
    newest: Arc<File>,
    end: u64,
    /// No message lies past this offset.
    messages_end: u64,
    /// Where the newest file ended when it was made.
    empty_end: u64,
    /// The connector's session as of `end`.
    session: SessionLog,
    readers: ReaderTable,
    /// The disk is full, so even a short file is to be trimmed.
    is_disk_full: bool,
}

impl Files {
    fn begin_file(&mut self, folder: &Path) -> io::Result<()> {
        let session = Cow::from(self.session.updates());
        let first_record = match session.is_empty() {
            true => Vec::new(),
            false => Record { arrival: Arrival::EARLIEST, messages: Cow::default(), session }.encode()?,
        };
        self.newest.sync_data()?;
        self.newest = Arc::new(segment::create(folder, self.end, &first_record)?);
        self.starts.push_back(self.end);
        self.end += (MAGIC.len() + first_record.len()) as u64;
        self.empty_end = self.end;
        Ok(())
    }
}

fn missing_from(folder: &Path) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("files are missing from {}", folder.display()))
}

impl Spool {
    /// Verifies the records from `offset` on. Also returns the count of messages in them.
    pub fn open(folder: PathBuf, offset: Option<u64>, max_bytes: u64) -> io::Result<(Self, u64)> {
        fs::create_dir_all(&folder)?;
        folder.ancestors().skip(1).take(2).try_for_each(sync_folder)?;
        let mut starts = segment::starts_in(&folder)?;
        if starts.is_empty() && offset.is_none() {
            segment::create(&folder, 0, &[])?;
            starts.push(0);
        }
        let first_offset = offset.unwrap_or(0);
        let Some(first) = starts.iter().rposition(|start| *start <= first_offset) else {
            return Err(missing_from(&folder));
        };
        let (mut end, mut unread, mut last_arrival) = (first_offset, 0, None);
        let mut messages_end = first_offset;
        for (index, start) in starts.iter().enumerate().skip(first) {
            let mut segment = Segment::open(&folder, *start, end)?;
            while let ReadOutcome::Record(record) = segment.next()? {
                if !record.messages.is_empty() {
                    unread += record.messages.len() as u64;
                    (last_arrival, messages_end) = (Some(record.arrival), segment.offset());
                }
            }
            end = segment.offset();
            if starts.get(index + 1).is_some_and(|next| *next != end) {
                return Err(segment.records.damage());
            }
        }
        let newest_start = starts[starts.len() - 1];
        let newest = File::options().write(true).open(segment::path_of(&folder, newest_start))?;
        if let torn @ 1.. = newest.metadata()?.len().saturating_sub(end - newest_start) {
            tracing::warn!(
                "{} ends in {torn} bytes of an unfinished write, which are dropped",
                folder.display()
            );
            newest.set_len(end - newest_start)?;
        }
        let (session, mut segment) = (SessionLog::default(), Segment::open(&folder, newest_start, 0)?);
        while let ReadOutcome::Record(record) = segment.next()? {
            record.session.iter().for_each(|update| session.push(update.clone()));
        }
        let mut files = Files {
            starts: starts.into(),
            newest: Arc::new(newest),
            end,
            messages_end,
            empty_end: newest_start + MAGIC.len() as u64,
            session,
            readers: ReaderTable::new(),
            is_disk_full: false,
        };
        if segment.is_version_1 && end == files.empty_end {
            files.newest = Arc::new(segment::create(&folder, newest_start, &[])?);
        } else if segment.is_version_1 {
            files.begin_file(&folder)?;
        }
        let files = Mutex::new(files);
        let log_end = watch::Sender::new(LogEnd { end, ..LogEnd::default() });
        let (trimmed, saving) = Default::default();
        Ok((Spool { folder, max_bytes, last_arrival, files, log_end, trimmed, saving }, unread))
    }

    /// Verifies only the last two files, as a shared spool may be long. Each reader verifies the rest as it reads.
    pub fn open_shared(folder: PathBuf, max_bytes: u64) -> io::Result<Self> {
        fs::create_dir_all(&folder)?;
        let starts = segment::starts_in(&folder)?;
        let mut readers = cursor::load(&folder)?;
        let offset = starts.get(starts.len().saturating_sub(2)).copied();
        let (spool, _) = Spool::open(folder, offset, max_bytes)?;
        let first = spool.files().starts[0];
        readers.values_mut().for_each(|offsets| offsets.kept_from = offsets.kept_from.max(first));
        spool.files().readers = readers;
        Ok(spool)
    }

    pub fn bytes(&self) -> u64 {
        let files = self.files();
        files.end - files.starts[0]
    }

    /// Returns the connector's session as of the last record.
    pub fn session(&self) -> Vec<SessionUpdate> {
        self.files().session.updates()
    }

    pub fn messages_added(&self) -> u64 {
        self.log_end.borrow().messages
    }

    /// Returns up to `max` of the last messages in the newest file, each with its arrival. May block.
    pub fn recent(&self, max: usize) -> io::Result<Vec<(Arrival, Message)>> {
        let (start, mut recent) = (self.files().starts.back().copied().unwrap_or_default(), VecDeque::new());
        let mut segment = Segment::open(&self.folder, start, 0)?;
        while let Ok(ReadOutcome::Record(record)) = segment.next() {
            let arrived =
                |message| (record.arrival, Message { arrival: Some(record.arrival.as_time()), ..message });
            recent.extend(record.messages.into_owned().into_iter().map(arrived));
            recent.drain(..recent.len().saturating_sub(max));
        }
        Ok(recent.into())
    }

    fn files(&self) -> MutexGuard<'_, Files> {
        self.files.lock()
    }

    pub fn is_full(&self) -> bool {
        self.bytes() >= self.max_bytes
    }

    /// Begins a new file if the newest is long enough, so that the old one can be trimmed.
    fn roll_over(&self) -> io::Result<()> {
        if self.roll_over_past((self.max_bytes / 8).min(MAX_SEGMENT_BYTES))? {
            self.trim();
        }
        Ok(())
    }

    fn roll_over_past(&self, length: u64) -> io::Result<bool> {
        let mut files = self.files();
        let is_long = files.end - files.empty_end > length;
        if is_long {
            files.begin_file(&self.folder)?;
        }
        Ok(is_long)
    }

    /// Appends `bytes`, the record's encoding, and returns the offset after it. After an error, nothing was added.
    fn append(&self, record: &Record, bytes: &[u8]) -> io::Result<u64> {
        let mut files = self.files();
        let (mut file, length) = (&*files.newest, files.end - files.starts[files.starts.len() - 1]);
        file.seek(SeekFrom::Start(length))?;
        file.write_all(bytes).or_else(|error| file.set_len(length).and(Err(error)))?;
        files.end += bytes.len() as u64;
        if !record.messages.is_empty() {
            files.messages_end = files.end;
        }
        record.session.iter().for_each(|update| files.session.push(update.clone()));
        Ok(files.end)
    }

    /// Makes all appended records durable. Blocks.
    pub fn sync(&self) -> io::Result<()> {
        let newest = self.files().newest.clone();
        newest.sync_data()
    }

    /// Frees all the space that no reader needs, even that of a short file.
    pub fn compact(&self) {
        self.files().is_disk_full = true;
        self.trim();
    }

    /// Removes the files that every reader has passed.
    fn trim(&self) {
        // A checkpoint may have deleted the state directory's reserve, which leaves room for a new file.
        if self.files().is_disk_full && self.roll_over_past(0).is_ok() {
            self.files().is_disk_full = false;
        }
        let mut files = self.files();
        let passed = files.readers.values().map(|offsets| offsets.kept_from).min().unwrap_or(0);
        let spent = files.starts.iter().skip(1).take_while(|next| **next <= passed).count();
        let spent: Vec<u64> = files.starts.drain(..spent).collect();
        drop(files);
        for start in spent {
            let path = segment::path_of(&self.folder, start);
            // The reader may still have the file open, so it is truncated first to free its space.
            File::create(&path).and_then(|_| fs::remove_file(path)).ok();
        }
        self.trimmed.notify_one();
    }
}
