//! A file that this sink alone writes. The lock is advisory, and ends with the process.

use std::fs::{File, Metadata, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;

use crate::file::location::identity;

pub struct LockedFile {
    file: File,
    identity: Option<(u64, u64)>,
    length: u64,
    is_synced: bool,
}

fn lock(file: &File) -> io::Result<()> {
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => Err(io::Error::new(
            io::ErrorKind::WouldBlock,
            "another run is writing it; stop that run, or write somewhere else",
        )),
        // Some file systems have no locks, and must still take output.
        Ok(()) | Err(TryLockError::Error(_)) => Ok(()),
    }
}

/// Fails if a sink has the file open.
pub fn check_unused(path: &Path) -> io::Result<()> {
    File::open(path).map_or(Ok(()), |file| lock(&file).map(|()| _ = file.unlock()))
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Makes a file's content, or a folder's list of names, durable.
pub fn sync(path: &Path) -> io::Result<()> {
    match File::open(path) {
        Ok(file) if cfg!(unix) => file.sync_all(),
        Err(error) if cfg!(unix) && error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => Ok(()),
    }
}

/// Returns the bytes in `span`, or fewer if the file is shorter.
pub fn read(mut file: &File, span: Range<u64>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(span.start))?;
    file.take(span.end - span.start).read_to_end(&mut bytes).map(|_| bytes)
}

impl LockedFile {
    /// Makes the file and its folders if they are missing, and erases nothing.
    pub fn open(path: &Path) -> io::Result<Self> {
        let open = || File::options().read(true).append(true).create(true).open(path);
        let file = open().or_else(|_| std::fs::create_dir_all(folder_of(path)).and_then(|()| open()))?;
        lock(&file)?;
        let found = file.metadata()?;
        Ok(LockedFile { file, identity: identity(&found), length: found.len(), is_synced: true })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    /// Returns the part of the file's identity that survives a restart of the machine.
    pub fn inode(&self) -> Option<u64> {
        self.identity.map(|(_, inode)| inode)
    }

    pub fn is_synced(&self) -> bool {
        self.is_synced
    }

    /// Returns false once somebody else has moved, removed, emptied or appended to the file.
    pub fn is_at(&self, path: &Path) -> bool {
        path.metadata().is_ok_and(|found| identity(&found) == self.identity && found.len() == self.length)
    }

    pub fn is_deleted(&self) -> bool {
        self.file.metadata().is_ok_and(|found| has_no_name(&found))
    }

    /// Writes all of the bytes or none, so that a failed call can be repeated.
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.is_synced &= bytes.is_empty();
        self.file.write_all(bytes).inspect_err(|_| _ = self.file.set_len(self.length))?;
        self.length += bytes.len() as u64;
        Ok(())
    }

    pub fn truncate(&mut self, length: u64) -> io::Result<()> {
        if length < self.length {
            self.file.set_len(length)?;
            (self.length, self.is_synced) = (length, false);
        }
        Ok(())
    }

    pub fn sync(&mut self) -> io::Result<()> {
        if std::mem::replace(&mut self.is_synced, true) { Ok(()) } else { self.file.sync_data() }
    }
}

/// A child process that is being started shares the descriptor for a moment, and would keep the lock alive.
impl Drop for LockedFile {
    fn drop(&mut self) {
        self.file.unlock().ok();
    }
}

fn has_no_name(_file: &Metadata) -> bool {
    cfg_select! {
        unix => std::os::unix::fs::MetadataExt::nlink(_file) == 0,
        _ => false,
    }
}
