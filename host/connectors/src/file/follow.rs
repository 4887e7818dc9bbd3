//! A file that is still being written.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::place::identity;

const POLL: Duration = Duration::from_millis(50);
const REMEMBERED_BYTES: usize = 64;

/// Waits at the end of the file for more. It ends only when another file has taken this one's name, or
/// this one has been emptied; the caller then opens the name again.
pub struct Follower<F> {
    file: File,
    path: PathBuf,
    /// The last bytes read. If they are no longer there, the file was emptied, however much it has grown since.
    last: Vec<u8>,
    is_stopping: F,
}

impl<F: Fn() -> bool> Follower<F> {
    pub fn open(path: &Path, is_stopping: F) -> io::Result<Self> {
        loop {
            match File::open(path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => wait(&is_stopping)?,
                opened => {
                    return Ok(Follower { file: opened?, path: path.into(), last: Vec::new(), is_stopping });
                }
            }
        }
    }

    /// A writer goes on with the old file until it opens the new one, which then stops being empty.
    fn is_replaced(&self) -> io::Result<bool> {
        let own = identity(&self.file.metadata()?);
        Ok(self.path.metadata().is_ok_and(|named| identity(&named) != own && named.len() > 0))
    }

    fn is_emptied(&mut self) -> io::Result<bool> {
        let mut found = vec![0; self.last.len()];
        self.file.seek(SeekFrom::Current(-(found.len() as i64)))?;
        match self.file.read_exact(&mut found) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(true),
            outcome => outcome.map(|()| found != self.last),
        }
    }
}

fn wait(is_stopping: &impl Fn() -> bool) -> io::Result<()> {
    if is_stopping() {
        return Err(io::Error::other("the run is stopping"));
    }
    std::thread::sleep(POLL);
    Ok(())
}

impl<F: Fn() -> bool> Read for Follower<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !self.is_emptied()? {
            // Asked first, so that nothing written before the change is missed.
            let replaced = self.is_replaced()?;
            let length = self.file.read(buffer)?;
            if length > 0 || replaced {
                self.last.extend_from_slice(&buffer[length.saturating_sub(REMEMBERED_BYTES)..length]);
                self.last.drain(..self.last.len().saturating_sub(REMEMBERED_BYTES));
                return Ok(length);
            }
            wait(&self.is_stopping)?;
        }
        Ok(0)
    }
}
