//! An open file, in its format. Everything here may block.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use arrow_array::RecordBatch;
use contextor_model::Field;
use contextor_model::connector::{Bookmark, STANDARD};
use flate2::write::GzEncoder;

use crate::file::place::extension;
use crate::format::Encoder;
use crate::format::parquet::ParquetWriter;

pub const BUFFER_BYTES: usize = 128 << 10;

type Bytes = Box<dyn Write + Send>;

#[derive(Clone)]
pub enum Encoding {
    Lines(Arc<Encoder>),
    Parquet(Vec<Field>),
}

/// Standard output, a named pipe or a device.
pub fn is_stream(path: &Path) -> bool {
    path == Path::new(STANDARD) || !path.is_file() && path.symlink_metadata().is_ok()
}

/// Whether the file can be written. At most its folder is left behind.
pub fn probe(path: &Path) -> io::Result<()> {
    // Opening a named pipe or a device would be noticed at its other end.
    if is_stream(path) {
        return Ok(());
    }
    if path.is_file() {
        return File::options().write(true).open(path).map(drop);
    }
    std::fs::create_dir_all(path.parent().unwrap_or(Path::new("")))?;
    File::create_new(path)?;
    std::fs::remove_file(path)
}

pub fn create(path: &Path, encoding: Encoding) -> io::Result<Box<dyn Output>> {
    let bytes: Bytes = if path == Path::new(STANDARD) {
        Box::new(io::stdout())
    } else {
        std::fs::create_dir_all(path.parent().unwrap_or(Path::new("")))?;
        Box::new(File::create(path)?)
    };
    let encoder = match encoding {
        Encoding::Lines(encoder) => encoder,
        Encoding::Parquet(fields) => return Ok(Box::new(ParquetWriter::new(bytes, &fields)?)),
    };
    let target = match extension(path) {
        (_, true) => Target::Gzip(Box::new(GzEncoder::new(bytes, flate2::Compression::fast()))),
        (_, false) => Target::Plain(bytes),
    };
    let mut buffer = Vec::new();
    encoder.header(&mut buffer);
    Ok(Box::new(Lines { encoder, buffer, target }))
}

pub trait Output: Send {
    fn write(&mut self, rows: &RecordBatch) -> io::Result<()>;
    fn flush(&mut self) -> io::Result<()>;
    fn finish(&mut self) -> io::Result<()>;

    fn secure(&mut self) -> io::Result<Option<Bookmark>> {
        self.flush().map(|()| None)
    }

    /// False if the file has more than these rows would add.
    fn commit(&mut self, _rows: &[RecordBatch]) -> io::Result<bool> {
        Err(io::Error::other("only a plain file can be written exactly once"))
    }
}

enum Target {
    Plain(Bytes),
    Gzip(Box<GzEncoder<Bytes>>),
}

struct Lines {
    encoder: Arc<Encoder>,
    /// Holds whole rows only, so that sinks which share standard output never tear each other's lines.
    buffer: Vec<u8>,
    target: Target,
}

impl Lines {
    fn drain(&mut self) -> io::Result<&mut dyn Write> {
        let target: &mut dyn Write = match &mut self.target {
            Target::Plain(plain) => plain,
            Target::Gzip(gzip) => gzip,
        };
        target.write_all(&self.buffer)?;
        self.buffer.clear();
        Ok(target)
    }
}

impl Output for Lines {
    fn write(&mut self, rows: &RecordBatch) -> io::Result<()> {
        self.encoder.lines(rows, &mut self.buffer);
        if self.buffer.len() >= BUFFER_BYTES { self.drain().map(drop) } else { Ok(()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.drain()?.flush()
    }

    fn finish(&mut self) -> io::Result<()> {
        self.flush()?;
        if let Target::Gzip(gzip) = &mut self.target { gzip.try_finish() } else { Ok(()) }
    }
}

impl Output for ParquetWriter<Bytes> {
    fn write(&mut self, rows: &RecordBatch) -> io::Result<()> {
        ParquetWriter::write(self, rows)
    }

    /// Nobody can read the file before its index is written, so small row groups would buy nothing.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// Only to show a later writer that the file has been begun.
    fn secure(&mut self) -> io::Result<Option<Bookmark>> {
        Ok(Some(Bookmark::of(())))
    }

    fn finish(&mut self) -> io::Result<()> {
        ParquetWriter::finish(self)
    }
}
