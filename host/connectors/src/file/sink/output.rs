//! The interface that the writer drives, and the outputs that are written once from start to end. Everything here may
//! block.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use arrow_array::RecordBatch;
use contextor_formats::Encoder;
use contextor_formats::WholeFileWriter;
use contextor_formats::field::print::Values;
use contextor_formats::file::FrameWriter;
use contextor_model::connector::{Error, Offset, Refusal, STANDARD};

use super::finish::{self, WholeFileFormat};
use super::layout::FileLayout;
use super::locked::{self, LockedFile};
use super::{failure, numbered};

pub const BUFFER_BYTES: usize = 128 << 10;

type Bytes = Box<dyn Write + Send>;

pub trait Output: Send {
    fn write(&mut self, rows: &RecordBatch) -> Result<Vec<Refusal>, Error>;
    fn flush(&mut self) -> Result<(), Error>;
    fn finish(&mut self) -> Result<(), Error>;

    fn sync(&mut self) -> Result<Option<Offset>, Error> {
        self.flush().map(|()| None)
    }

    fn validate(&mut self, _rows: &RecordBatch) -> Vec<Refusal> {
        Vec::new()
    }

    fn commit(&mut self, _checkpoint: u64, _rows: &[RecordBatch]) -> Result<Vec<Refusal>, Error> {
        Err(Error::Refused("a pipe or a device cannot be written exactly once".into()))
    }

    /// Returns an interval if the output has work to do while no rows come.
    fn tick_every(&self) -> Option<Duration> {
        None
    }

    fn tick(&mut self) -> Result<(), Error> {
        Ok(())
    }
}

/// Whether the path is standard output, a named pipe or a device.
pub fn is_stream(path: &Path) -> bool {
    path == Path::new(STANDARD) || path.metadata().is_ok_and(|found| !found.is_file())
}

/// Checks that the file can be written. The check leaves nothing behind but the file's folder.
pub fn probe(path: &Path) -> io::Result<()> {
    if path.is_file() {
        return File::options().write(true).open(path).map(drop);
    }
    // Opening a named pipe or a device would be noticed at its other end.
    if is_stream(path) || path.is_symlink() {
        return Ok(());
    }
    std::fs::create_dir_all(locked::folder_of(path))?;
    // An example is a name that is too long.
    if let Some(error) = path.metadata().err().filter(|error| error.kind() != io::ErrorKind::NotFound) {
        return Err(error);
    }
    // Try another name, because another run may create the file itself at any moment, and must not lose it.
    let trial = path.with_file_name(format!(".contextor-{:016x}", fastrand::u64(..)));
    File::create_new(&trial)?;
    std::fs::remove_file(trial)
}

pub fn stream(path: &Path, name: String, layout: &FileLayout) -> io::Result<Box<dyn Output>> {
    let bytes: Bytes =
        if path == Path::new(STANDARD) { Box::new(io::stdout()) } else { Box::new(File::create(path)?) };
    let (encoder, target) = match layout {
        FileLayout::Lines(encoder) => (encoder, Target::Plain(bytes)),
        FileLayout::Compressed(encoder, compression) => {
            (encoder, Target::Compressed(compression.writer(bytes)?))
        }
        FileLayout::Journal(format) => {
            return Ok(Box::new(WholeFileOutput {
                name,
                writer: format.encoder.create(bytes, &format.fields)?,
                file: None,
            }));
        }
    };
    Ok(Box::new(Lines { name, encoder: encoder.clone(), buffer: layout.header_line(), target }))
}

/// Opens a whole file without a journal, for a run that can simply be repeated after a crash.
pub fn whole_file(path: &Path, format: &WholeFileFormat) -> io::Result<Box<dyn Output>> {
    locked::check_unused(&finish::journal_of(path))?;
    let mut file = LockedFile::open(path)?;
    file.truncate(0)?;
    numbered::taken(path).skip(1).try_for_each(std::fs::remove_file)?;
    let writer = format.encoder.create(Box::new(file.file().try_clone()?), &format.fields)?;
    Ok(Box::new(WholeFileOutput {
        name: path.display().to_string(),
        writer,
        file: Some((file, path.into())),
    }))
}

enum Target {
    Plain(Bytes),
    Compressed(Box<dyn FrameWriter>),
}

struct Lines {
    name: String,
    encoder: Arc<Encoder>,
    /// Holds whole rows only, so that sinks which share standard output never tear each other's lines.
    buffer: Vec<u8>,
    target: Target,
}

impl Lines {
    fn drain(&mut self) -> io::Result<&mut dyn Write> {
        let target: &mut dyn Write = match &mut self.target {
            Target::Plain(plain) => plain,
            Target::Compressed(frame) => frame,
        };
        target.write_all(&self.buffer)?;
        self.buffer.clear();
        Ok(target)
    }
}

impl Output for Lines {
    fn write(&mut self, rows: &RecordBatch) -> Result<Vec<Refusal>, Error> {
        let columns = Values::of_batch(rows);
        self.encoder.records(&columns, 0..rows.num_rows(), &mut self.buffer);
        if self.buffer.len() >= BUFFER_BYTES {
            self.drain().map(drop).map_err(|cause| failure(&self.name, cause))?;
        }
        Ok(self.encoder.refusals(&columns, 0..rows.num_rows()))
    }

    fn flush(&mut self) -> Result<(), Error> {
        self.drain().and_then(|target| target.flush()).map_err(|cause| failure(&self.name, cause))
    }

    fn finish(&mut self) -> Result<(), Error> {
        self.flush()?;
        let Target::Compressed(frame) = &mut self.target else { return Ok(()) };
        frame.end().map_err(|cause| failure(&self.name, cause))
    }
}

struct WholeFileOutput {
    name: String,
    writer: Box<dyn WholeFileWriter>,
    /// None for a stream.
    file: Option<(LockedFile, PathBuf)>,
}

impl WholeFileOutput {
    fn restore_if_deleted(&self) -> io::Result<()> {
        let Some((file, path)) = self.file.as_ref().filter(|(file, _)| file.is_deleted()) else {
            return Ok(());
        };
        let (mut rows, copy) = (file.file(), LockedFile::open(&numbered::first_free(path))?);
        rows.rewind()?;
        io::copy(&mut rows, &mut copy.file()).map(drop)
    }
}

impl Output for WholeFileOutput {
    fn write(&mut self, rows: &RecordBatch) -> Result<Vec<Refusal>, Error> {
        self.writer.write(rows).map(|()| Vec::new()).map_err(|cause| failure(&self.name, cause))
    }

    /// Nobody can read the file before it is finished, so flushing would gain nothing.
    fn flush(&mut self) -> Result<(), Error> {
        Ok(())
    }

    fn finish(&mut self) -> Result<(), Error> {
        self.writer
            .finish()
            .and_then(|()| self.restore_if_deleted())
            .map_err(|cause| failure(&self.name, cause))
    }
}
