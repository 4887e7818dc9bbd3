//! Keeps the messages of a source that cannot rewind, from their arrival until checkpoints have passed them.
//!
//! A place in a spool is an offset, counted through all the files that it has ever had.

mod collector;
mod reader;
mod segment;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use contextor_model::connector::Bookmark;
use tokio::sync::Notify;

pub use self::collector::Collector;
pub use self::reader::Reader;
use self::segment::{Found, MAGIC, Segment};
use crate::checkpoint::sync_folder;
use crate::source::Arrival;

const MOST_SEGMENT_BYTES: u64 = 16 << 20;

pub struct Spool {
    folder: PathBuf,
    most_bytes: u64,
    /// Where this run begins to read.
    first_offset: u64,
    /// Of the last record that was there when it was opened.
    pub last_arrival: Option<Arrival>,
    files: Mutex<Files>,
    trimmed: Notify,
}

struct Files {
    /// Never empty.
    starts: VecDeque<u64>,
    newest: Arc<File>,
    end: u64,
    /// The offset in the newest checkpoint.
    settled: u64,
    /// The disk is full, so even a short file is to be trimmed.
    is_starved: bool,
}

impl Spool {
    /// Checks all from `offset` on, and says how many messages that is.
    pub fn open(folder: PathBuf, offset: Option<u64>, most_bytes: u64) -> io::Result<(Self, u64)> {
        fs::create_dir_all(&folder)?;
        folder.ancestors().skip(1).take(2).try_for_each(sync_folder)?;
        let mut starts = segment::starts_in(&folder)?;
        if starts.is_empty() && offset.is_none() {
            segment::create(&folder, 0)?;
            starts.push(0);
        }
        let first_offset = offset.unwrap_or(0);
        let Some(first) = starts.iter().rposition(|start| *start <= first_offset) else {
            let message = format!("files are missing from {}", folder.display());
            return Err(io::Error::new(io::ErrorKind::InvalidData, message));
        };
        let (mut end, mut unread, mut last_arrival) = (first_offset, 0, None);
        for (index, start) in starts.iter().enumerate().skip(first) {
            let mut segment = Segment::open(&folder, *start, end)?;
            while let Found::Record(record) = segment.next()? {
                (unread, last_arrival) = (unread + record.messages.len() as u64, Some(record.arrival));
            }
            end = segment.offset;
            if starts.get(index + 1).is_some_and(|next| *next != end) {
                return Err(segment.damage());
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
        let files = Mutex::new(Files {
            starts: starts.into(),
            newest: Arc::new(newest),
            end,
            settled: 0,
            is_starved: false,
        });
        Ok((Spool { folder, most_bytes, first_offset, last_arrival, files, trimmed: Notify::new() }, unread))
    }

    fn files(&self) -> MutexGuard<'_, Files> {
        self.files.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn is_full(&self) -> bool {
        let files = self.files();
        files.end - files.starts[0] >= self.most_bytes
    }

    /// Begins a new file if the newest is long enough, so that the old one can be trimmed.
    fn roll_over(&self) -> io::Result<()> {
        self.roll_over_past((self.most_bytes / 8).min(MOST_SEGMENT_BYTES))
    }

    fn roll_over_past(&self, length: u64) -> io::Result<()> {
        let mut files = self.files();
        let (start, end) = (files.starts[files.starts.len() - 1], files.end);
        if end - start > length.max(MAGIC.len() as u64) {
            files.newest.sync_data()?;
            files.newest = Arc::new(segment::create(&self.folder, end)?);
            files.starts.push_back(end);
            files.end += MAGIC.len() as u64;
        }
        Ok(())
    }

    /// Returns the offset after the record. If it fails, nothing was added.
    fn append(&self, record: &[u8]) -> io::Result<u64> {
        let mut files = self.files();
        let (mut file, length) = (&*files.newest, files.end - files.starts[files.starts.len() - 1]);
        file.seek(SeekFrom::Start(length))?;
        file.write_all(record).or_else(|error| file.set_len(length).and(Err(error)))?;
        files.end += record.len() as u64;
        Ok(files.end)
    }

    /// Puts all that was appended on disk. It blocks.
    pub fn sync(&self) -> io::Result<()> {
        let newest = self.files().newest.clone();
        newest.sync_data()
    }

    /// A new checkpoint has this place. What the one before it has passed can go.
    pub fn settle(&self, bookmark: &Bookmark) {
        let Ok(offset) = bookmark.read::<u64>() else { return };
        // The checkpoint may have given up the directory's reserve, which leaves room for this.
        if self.files().is_starved && self.roll_over_past(0).is_ok() {
            self.files().is_starved = false;
        }
        let mut files = self.files();
        let passed = std::mem::replace(&mut files.settled, offset);
        let spent = files.starts.iter().skip(1).take_while(|next| **next <= passed).count();
        let spent: Vec<u64> = files.starts.drain(..spent).collect();
        drop(files);
        for start in spent {
            let path = segment::path_of(&self.folder, start);
            // The reader may still have it open, at its end.
            File::create(&path).and_then(|_| fs::remove_file(path)).ok();
        }
        self.trimmed.notify_one();
    }
}
