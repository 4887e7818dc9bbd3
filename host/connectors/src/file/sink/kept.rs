//! A file that outlasts the run, and that the next run adds to. Everything here may block.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;

use arrow_array::RecordBatch;
use contextor_model::connector::{Bookmark, Error};
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::output::{BUFFER_BYTES, Output};
use crate::file::place::{extension, quoted};
use crate::format::Encoder;

/// So many bytes tell the file that was written from another.
const RECOGNISED_BYTES: u64 = 256;

/// The sink's bookmark. The sums are XXH3-64.
#[derive(Serialize, Deserialize)]
pub struct Mark {
    length: u64,
    sum_of_header: u64,
    sum_of_end: u64,
}

pub struct KeptFile {
    file: File,
    encoder: Arc<Encoder>,
    /// Then it is a series of gzip members, and ends with a whole one at every bookmark.
    is_packed: bool,
    /// What lies past this belongs to a commit that was cut short, or to a later checkpoint.
    length: u64,
    buffer: Vec<u8>,
    is_secure: bool,
}

fn header_of(encoder: &Encoder) -> Vec<u8> {
    let mut header = Vec::new();
    encoder.header(&mut header);
    header
}

fn bytes_before(mut file: &File, end: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(end.saturating_sub(RECOGNISED_BYTES)))?;
    file.take(end.min(RECOGNISED_BYTES)).read_to_end(&mut bytes).map(|_| bytes)
}

/// The length to go on from. None if the file is to be begun, as after it was moved away or emptied.
pub fn place_in(path: &Path, encoder: &Encoder, bookmark: Option<&Bookmark>) -> Result<Option<u64>, Error> {
    let has_content = path.metadata().is_ok_and(|found| found.len() > 0);
    let Some(mark) = bookmark.filter(|_| has_content).map(Bookmark::read::<Mark>).transpose()? else {
        return Ok(None);
    };
    let end = File::open(path).and_then(|file| bytes_before(&file, mark.length));
    let end = end.map_err(|cause| Error::Io { action: format!("read {}", quoted(path)), cause })?;
    let fault = match (xxh3_64(&end) == mark.sum_of_end, xxh3_64(&header_of(encoder)) == mark.sum_of_header) {
        (true, true) => return Ok(Some(mark.length)),
        (false, _) => "is not as the last run left it",
        (true, false) => "has other columns than the rows have now",
    };
    Err(Error::Changed(format!("{} {fault}; move it away to begin a new one", quoted(path))))
}

impl KeptFile {
    /// `commits`: what lies past `place` is left for the first commit to judge.
    pub fn open(path: &Path, encoder: Arc<Encoder>, place: Option<u64>, commits: bool) -> io::Result<Self> {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        std::fs::create_dir_all(folder)?;
        let file =
            File::options().read(true).write(true).create(true).truncate(place.is_none()).open(path)?;
        if cfg!(unix) {
            File::open(folder)?.sync_all()?;
        }
        let (is_packed, length) = (extension(path).1, place.unwrap_or(0));
        let mut kept = KeptFile { file, encoder, is_packed, length, buffer: Vec::new(), is_secure: false };
        if place.is_none() {
            kept.buffer = header_of(&kept.encoder);
            kept.drain()?;
        } else if !commits {
            kept.keep_or_drop_tail()?;
        }
        Ok(kept)
    }

    /// Rows after the checkpoint are about to be written again, unless they came from a pipe. So they stay, if
    /// they end cleanly.
    fn keep_or_drop_tail(&mut self) -> io::Result<()> {
        let found = self.file.metadata()?.len();
        if !self.is_packed && bytes_before(&self.file, found)?.ends_with(b"\n") {
            self.length = found;
        }
        self.file.set_len(self.length)
    }

    fn pack(&mut self) -> io::Result<()> {
        if self.is_packed && !self.buffer.is_empty() {
            let mut member = GzEncoder::new(Vec::new(), flate2::Compression::fast());
            member.write_all(&self.buffer)?;
            self.buffer = member.finish()?;
        }
        Ok(())
    }

    fn append(&mut self) -> io::Result<()> {
        self.file.seek(SeekFrom::Start(self.length))?;
        self.file.write_all(&self.buffer)?;
        self.is_secure &= self.buffer.is_empty();
        self.length += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }

    /// If the file was emptied meanwhile, as a log rotation does, it is begun again.
    fn drain(&mut self) -> io::Result<()> {
        self.follow_emptying()?;
        self.pack().and_then(|()| self.append())
    }

    fn follow_emptying(&mut self) -> io::Result<()> {
        if self.length > 0 && self.file.metadata()?.len() == 0 {
            self.length = 0;
            self.buffer.splice(..0, header_of(&self.encoder));
        }
        Ok(())
    }
}

impl Output for KeptFile {
    fn write(&mut self, rows: &RecordBatch) -> io::Result<()> {
        self.encoder.lines(rows, &mut self.buffer);
        if self.buffer.len() >= BUFFER_BYTES { self.drain() } else { Ok(()) }
    }

    /// A gzip member for every few rows would be larger than they are.
    fn flush(&mut self) -> io::Result<()> {
        if self.is_packed { Ok(()) } else { self.drain() }
    }

    fn secure(&mut self) -> io::Result<Option<Bookmark>> {
        self.drain()?;
        if !std::mem::replace(&mut self.is_secure, true) {
            self.file.sync_data()?;
        }
        let (sum_of_header, end) =
            (xxh3_64(&header_of(&self.encoder)), bytes_before(&self.file, self.length)?);
        Ok(Some(Bookmark::of(Mark { length: self.length, sum_of_header, sum_of_end: xxh3_64(&end) })))
    }

    /// The bookmark in the checkpoint stands for its number: these rows belong right after it.
    fn commit(&mut self, rows: &[RecordBatch]) -> io::Result<bool> {
        rows.iter().for_each(|rows| self.encoder.lines(rows, &mut self.buffer));
        self.follow_emptying()?;
        self.pack()?;
        if self.file.metadata()?.len() > self.length + self.buffer.len() as u64 {
            self.buffer.clear();
            return Ok(false);
        }
        self.append().map(|()| true)
    }

    fn finish(&mut self) -> io::Result<()> {
        self.drain()
    }
}
