//! Durable file writes, and waiting for room on a full disk. Waiting loses nothing, since unwritten data is still safe
//! where it came from.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::Duration;

pub const RETRY_INTERVAL: Duration = Duration::from_millis(250);

/// One wait for room on the disk. It warns the user once.
#[derive(Default)]
pub struct DiskFull {
    has_warned: bool,
}

impl DiskFull {
    /// Whether the error is a full disk, so that trying again may help.
    pub fn is_retryable(&mut self, error: &io::Error, what: &str) -> bool {
        let is_full = matches!(
            error.kind(),
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge
        );
        if is_full && !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!("There is no room for {what}, so the run waits; nothing is lost: {error}");
        }
        is_full
    }
}

/// Makes the names in a folder durable, on systems where that takes a step of its own.
pub fn sync_folder(path: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
}

/// Fills the file `unfinished`, syncs it, and renames it to `path` in the same folder. After a crash, `path`
/// has either its old content or all of the new. Returns the open file.
pub fn write_atomically(
    path: &Path,
    unfinished: &str,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<File> {
    let unfinished = path.with_file_name(unfinished);
    let mut file = File::create(&unfinished)?;
    fill(&mut file).and_then(|()| file.sync_data()).inspect_err(|_| _ = fs::remove_file(&unfinished))?;
    fs::rename(unfinished, path)?;
    path.parent().map_or(Ok(()), sync_folder).map(|()| file)
}
