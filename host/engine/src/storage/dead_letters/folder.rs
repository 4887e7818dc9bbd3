//! The files of dead letters. A run and a command may use them at the same time. Everything here may block.
//!
//! Rows are added to `newer`, which becomes `older` when it is full. Those that are to be sent again move to
//! `requested`, which the run renames to `sending`, and removes once a checkpoint has them.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use tokio::sync::Notify;

use super::{DeadLetter, StoredLetter};
use crate::storage::disk::{sync_folder, write_atomically};
use crate::storage::records::{self, ReadOutcome, RecordFile};

const MAGIC: &[u8; 8] = b"CXDEADL1";
const MAX_FILE_BYTES: u64 = 32 << 20;

const OLDER: &str = "older";
const NEWER: &str = "newer";
const REQUESTED: &str = "requested";
const SENDING: &str = "sending";

pub struct DeadLetters {
    folder: PathBuf,
    /// The command that shows the dead letters, for the log.
    pub(super) command: Option<String>,
    pub(super) is_resent: bool,
    pub(super) added: Notify,
    /// The end of `newer` has been checked for a write that a crash cut short.
    is_repaired: AtomicBool,
    is_unsynced: AtomicBool,
}

impl DeadLetters {
    /// The name of their folder within a state folder.
    pub const FOLDER: &str = "dead-letters";

    /// The folder is made when the first row comes.
    pub fn in_folder(folder: impl Into<PathBuf>) -> Self {
        let (added, is_repaired, is_unsynced) = Default::default();
        DeadLetters { folder: folder.into(), command: None, is_resent: true, added, is_repaired, is_unsynced }
    }

    pub fn shown_by(self, command: String) -> Self {
        DeadLetters { command: Some(command), ..self }
    }

    /// Disables resending, for runs that each have only some of the keys.
    pub fn never_resent(self) -> Self {
        DeadLetters { is_resent: false, ..self }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Returns the dead letters, oldest first, including those that wait to be sent again.
    pub fn list(&self, part: Option<&str>) -> io::Result<Vec<DeadLetter>> {
        let Some(_lock) = self.lock_if_present()? else { return Ok(Vec::new()) };
        let mut records = Vec::new();
        for name in [SENDING, REQUESTED, OLDER, NEWER] {
            records.extend(self.read(name)?.0.into_iter().filter(|record| is_of(record, part)));
        }
        Ok(records.into_iter().filter_map(StoredLetter::into_letter).collect())
    }

    /// Asks the run, or else the next run, to give these rows again to the part that set them aside. Returns the count
    /// of rows. Windows are not sent again, since their rows are gone.
    pub fn send_again(&self, part: Option<&str>) -> io::Result<usize> {
        let Some(_lock) = self.lock_if_present()? else { return Ok(0) };
        let is_selected = |record: &StoredLetter| is_of(record, part) && !record.layout.is_of_windows;
        let mut requested = self.read(REQUESTED)?.0;
        for name in [OLDER, NEWER] {
            requested.extend(self.read(name)?.0.into_iter().filter(is_selected));
        }
        self.replace(REQUESTED, &requested)?;
        self.remove(&[OLDER, NEWER], is_selected)
    }

    /// Returns the count of rows that were removed.
    pub fn clear(&self, part: Option<&str>) -> io::Result<usize> {
        let Some(_lock) = self.lock_if_present()? else { return Ok(0) };
        self.remove(&[SENDING, REQUESTED, OLDER, NEWER], |record| is_of(record, part))
    }

    /// Returns the count of older rows that were dropped to make room.
    pub(super) fn add(&self, record: &StoredLetter) -> io::Result<usize> {
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&self.folder)?;
        let (_lock, bytes, path) = (self.lock()?, records::encode(record)?, self.folder.join(NEWER));
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(io::Error::other("they are larger than all the room for dead letters"));
        }
        let mut length = match self.is_repaired.swap(false, SeqCst) {
            true => path.metadata().map_or(0, |found| found.len()),
            false => self.read(NEWER)?.1,
        };
        let mut dropped = 0;
        if length + bytes.len() as u64 > MAX_FILE_BYTES {
            dropped = self.read(OLDER)?.0.iter().map(|record| record.rows.len()).sum();
            File::open(&path)?.sync_data()?;
            fs::rename(&path, self.folder.join(OLDER))?;
            length = 0;
        }
        let mut file = File::options().create(true).append(true).open(&path)?;
        file.set_len(length)?;
        file.write_all(&[if length == 0 { &MAGIC[..] } else { &[] }, &bytes].concat())?;
        self.is_repaired.store(true, SeqCst);
        self.is_unsynced.store(true, SeqCst);
        self.added.notify_one();
        Ok(dropped)
    }

    /// Must precede each checkpoint, since after the checkpoint the rows exist nowhere else.
    pub(crate) fn sync(&self) {
        if self.is_unsynced.swap(false, SeqCst) {
            // A command may have moved the rows out of this file. It has then synced their new file.
            File::open(self.folder.join(NEWER)).and_then(|file| file.sync_data()).ok();
            sync_folder(&self.folder).ok();
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.has_any(&[OLDER, NEWER, REQUESTED, SENDING])
    }

    pub(super) fn has_requests(&self) -> bool {
        self.has_any(&[REQUESTED, SENDING])
    }

    /// Returns the letters to resend. The same letters are returned until [`Self::confirm_sent`] is called.
    pub(super) fn take_requests(&self) -> io::Result<Vec<StoredLetter>> {
        let _lock = self.lock()?;
        if !self.has_any(&[SENDING]) && self.has_any(&[REQUESTED]) {
            fs::rename(self.folder.join(REQUESTED), self.folder.join(SENDING))?;
        }
        Ok(self.read(SENDING)?.0)
    }

    pub(super) fn confirm_sent(&self) -> io::Result<()> {
        self.sync();
        let _lock = self.lock()?;
        self.replace(SENDING, &[])
    }

    fn has_any(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.folder.join(name).exists())
    }

    fn lock(&self) -> io::Result<File> {
        let file = File::options().create(true).append(true).open(self.folder.join("lock"))?;
        file.lock().map(|()| file)
    }

    fn lock_if_present(&self) -> io::Result<Option<File>> {
        self.folder.is_dir().then(|| self.lock()).transpose()
    }

    /// Also returns the length of the file without any unfinished record at its end.
    fn read(&self, name: &str) -> io::Result<(Vec<StoredLetter>, u64)> {
        let (path, mut records) = (self.folder.join(name), Vec::new());
        if !path.metadata().is_ok_and(|found| found.len() > MAGIC.len() as u64) {
            return Ok((records, 0));
        }
        let mut file = RecordFile::open(path, MAGIC, 0)?;
        while let ReadOutcome::Record(record) = file.next()? {
            records.push(record);
        }
        Ok((records, file.byte_offset))
    }

    fn remove(&self, names: &[&str], is_selected: impl Fn(&StoredLetter) -> bool) -> io::Result<usize> {
        let mut count = 0;
        for name in names {
            let (removed, kept): (Vec<_>, Vec<_>) = self.read(name)?.0.into_iter().partition(&is_selected);
            count += removed.iter().map(|record| record.rows.len()).sum::<usize>();
            self.replace(name, &kept)?;
        }
        Ok(count)
    }

    /// Replaces a file's contents, or removes the file if there are no records.
    fn replace(&self, name: &str, records: &[StoredLetter]) -> io::Result<()> {
        let path = self.folder.join(name);
        if !records.is_empty() {
            let fill = |file: &mut File| {
                file.write_all(MAGIC)?;
                records.iter().try_for_each(|record| file.write_all(&records::encode(record)?))
            };
            return write_atomically(&path, "unfinished", fill).map(drop);
        }
        if path.exists() {
            fs::remove_file(path)?;
        }
        sync_folder(&self.folder)
    }
}

fn is_of(record: &StoredLetter, part: Option<&str>) -> bool {
    part.is_none_or(|part| record.part == part)
}
