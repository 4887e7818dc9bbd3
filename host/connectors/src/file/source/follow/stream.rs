//! The bytes of a file that is still being written. If there are no more bytes yet, a read fails with `WouldBlock`.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::sync::Arc;

use contextor_formats::file::{ByteStream, Compression};
use parking_lot::{Mutex, MutexGuard};

use super::fingerprint::Hasher;

const REMEMBERED_BYTES: usize = 256;

/// A reader that its creator can still reach after handing it on.
pub struct SharedReader<T>(Arc<Mutex<T>>);

impl<T> SharedReader<T> {
    pub fn new(inner: T) -> Self {
        SharedReader(Arc::new(Mutex::new(inner)))
    }

    pub fn share(&self) -> Self {
        SharedReader(self.0.clone())
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock()
    }
}

impl<T: Read> Read for SharedReader<T> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.lock().read(buffer)
    }
}

/// Checks the file's first bytes, and rewinds the file.
pub fn compression_of(mut file: &File) -> io::Result<Option<Compression>> {
    let mut start = Vec::new();
    file.rewind()?;
    file.take(Compression::MAGIC_BYTES as u64).read_to_end(&mut start)?;
    file.rewind()?;
    Ok(Compression::of_start(&start))
}

pub fn unpacked(stream: impl Read + Send + 'static, compression: Option<Compression>) -> ByteStream {
    match compression {
        Some(compression) => compression.unpack(stream),
        None => Box::new(stream),
    }
}

/// The bytes as they are on disk.
#[derive(Default)]
pub struct RawFile {
    /// None while the file is closed.
    pub file: Option<File>,
    /// Reading stops here, so that a file that keeps growing does not hold up the others.
    pub limit: u64,
    /// The file was emptied or written anew, so nothing more is read from it.
    pub is_rewritten: bool,
    offset: u64,
    /// The last bytes read.
    last: Vec<u8>,
}

impl RawFile {
    pub fn of(file: File) -> Self {
        RawFile { file: Some(file), ..RawFile::default() }
    }

    pub fn is_at_limit(&self) -> bool {
        self.offset >= self.limit
    }

    /// Sets `is_rewritten` if the last bytes read are no longer in place, however much the file has grown since.
    pub fn check(&mut self) -> io::Result<()> {
        let Some(file) = &mut self.file else { return Ok(()) };
        let mut found = Vec::with_capacity(self.last.len());
        file.seek(SeekFrom::Start(self.offset - self.last.len() as u64))?;
        file.take(self.last.len() as u64).read_to_end(&mut found)?;
        self.is_rewritten |= found != self.last;
        Ok(())
    }
}

impl Read for RawFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(file) = self.file.as_mut().filter(|_| !self.is_rewritten && self.offset < self.limit) else {
            return Err(ErrorKind::WouldBlock.into());
        };
        file.seek(SeekFrom::Start(self.offset))?;
        let length = file.take(self.limit - self.offset).read(buffer)?;
        // Check after reading, so that no byte of other content gets through.
        self.check()?;
        if length == 0 || self.is_rewritten {
            return Err(ErrorKind::WouldBlock.into());
        }
        self.offset += length as u64;
        self.last.extend_from_slice(&buffer[length.saturating_sub(REMEMBERED_BYTES)..length]);
        self.last.drain(..self.last.len().saturating_sub(REMEMBERED_BYTES));
        Ok(length)
    }
}

/// The bytes after compression has been undone.
pub struct HashedContent {
    stream: ByteStream,
    pub hasher: Hasher,
    /// No more bytes will come.
    pub is_ending: bool,
    /// The last read found nothing.
    pub is_starved: bool,
    /// The bytes read so far, kept for rewinding while they are too few to show the layout.
    head: io::Cursor<Vec<u8>>,
    keeps_head: bool,
}

impl HashedContent {
    pub fn of(stream: ByteStream) -> Self {
        let (hasher, head) = Default::default();
        HashedContent { stream, hasher, is_ending: false, is_starved: false, head, keeps_head: true }
    }

    pub fn rewind(&mut self) {
        self.head.set_position(0);
    }

    /// Drops the bytes that were kept for rewinding.
    pub fn release_head(&mut self) {
        let read = self.head.position() as usize;
        (self.head, self.keeps_head) = (io::Cursor::new(self.head.get_ref()[read..].into()), false);
    }
}

impl Read for HashedContent {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.is_starved = false;
        if let length @ 1.. = self.head.read(buffer)? {
            return Ok(length);
        }
        let length = match self.stream.read(buffer) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                self.is_starved = !self.is_ending;
                return if self.is_ending { Ok(0) } else { Err(error) };
            }
            read => read?,
        };
        self.hasher.update(&buffer[..length]);
        if self.keeps_head {
            io::Write::write_all(&mut self.head, &buffer[..length])?;
        }
        Ok(length)
    }
}
