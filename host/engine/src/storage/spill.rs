//! Spills bytes to temporary files, which vanish once nothing refers to them.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use parking_lot::Mutex;

/// A checkpoint reads the file from another thread.
type SharedFile = Arc<Mutex<File>>;

const LARGEST_FILE_BYTES: u64 = 256 << 20;

#[derive(Clone)]
pub struct Extent {
    file: SharedFile,
    offset: u64,
    length: usize,
}

impl Extent {
    pub fn read_onto(&self, bytes: &mut Vec<u8>) -> io::Result<()> {
        let (mut file, start) = (self.file.lock(), bytes.len());
        bytes.resize(start + self.length, 0);
        file.seek(SeekFrom::Start(self.offset))?;
        file.read_exact(&mut bytes[start..])
    }
}

pub struct Spill {
    file: Option<SharedFile>,
    written: u64,
    /// The size at which a new file begins. A file's space is freed only when none of it is needed any more.
    file_bytes: u64,
}

impl Default for Spill {
    fn default() -> Self {
        Spill::in_files_of(LARGEST_FILE_BYTES)
    }
}

impl Spill {
    pub fn in_files_of(bytes: u64) -> Self {
        Spill { file: None, written: 0, file_bytes: bytes.min(LARGEST_FILE_BYTES) }
    }

    pub fn write_one(&mut self, bytes: &[u8]) -> io::Result<Extent> {
        let mut written = None;
        self.write(|write| write(bytes).map(|extent| written = Some(extent)))?;
        written.ok_or_else(|| io::ErrorKind::WriteZero.into())
    }

    /// Calls `spill_all` with a function that writes some bytes and returns their extent.
    pub fn write(
        &mut self,
        spill_all: impl FnOnce(&mut dyn FnMut(&[u8]) -> io::Result<Extent>) -> io::Result<()>,
    ) -> io::Result<()> {
        let file = match self.file.take().filter(|_| self.written < self.file_bytes) {
            Some(file) => file,
            None => {
                self.written = 0;
                Arc::new(Mutex::new(tempfile::tempfile()?))
            }
        };
        self.file = Some(file.clone());
        let open = file.lock();
        let mut writer = BufWriter::with_capacity(1 << 16, &*open);
        writer.seek(SeekFrom::Start(self.written))?;
        spill_all(&mut |bytes| {
            writer.write_all(bytes)?;
            let offset = self.written;
            self.written += bytes.len() as u64;
            Ok(Extent { file: file.clone(), offset, length: bytes.len() })
        })?;
        writer.flush()
    }
}
