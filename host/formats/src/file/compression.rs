//! gzip and Zstandard, for sources and sinks alike.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use flate2::bufread::{GzDecoder, MultiGzDecoder};
use flate2::write::GzEncoder;

use crate::limits::{EXPANDED_STREAM_BYTES, MIB, STREAM_EXPANSION};

const READ_BYTES: usize = 32 << 10;

pub type ByteStream = Box<dyn Read + Send>;

/// In both kinds, a file is a series of frames that each unpack by themselves. gzip calls them members.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    /// How many bytes [`Self::of_start`] needs.
    pub const MAGIC_BYTES: usize = 4;

    pub fn of_start(start: &[u8]) -> Option<Self> {
        match start {
            [0x1f, 0x8b, ..] => Some(Compression::Gzip),
            // The second is a skippable frame, with which pzstd begins its files.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Compression::Zstd),
            _ => None,
        }
    }

    /// Returns a file's name without a final `.gz` or `.zst`, and the compression that this ending stands for.
    pub fn split_name(name: &str) -> (&str, Option<Self>) {
        match name.rsplit_once('.') {
            Some((inner, "gz")) => (inner, Some(Compression::Gzip)),
            Some((inner, "zst")) => (inner, Some(Compression::Zstd)),
            _ => (name, None),
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Compression::Gzip => "gzip",
            Compression::Zstd => "Zstandard",
        }
    }

    /// Returns the unpacked bytes of all frames. A read fails once they outgrow the limit.
    pub fn unpack(self, stream: impl Read + Send + 'static) -> ByteStream {
        let packed = Arc::new(AtomicU64::new(0));
        let counted = BufReader::with_capacity(READ_BYTES, Counted { stream, bytes: packed.clone() });
        let stream: ByteStream = match self {
            Compression::Gzip => Box::new(MultiGzDecoder::new(counted)),
            Compression::Zstd => {
                Box::new(zstd::Decoder::with_buffer(counted).expect("without a dictionary, nothing can fail"))
            }
        };
        Box::new(Limited { stream, packed, unpacked: 0 })
    }

    /// Fails if the stream unpacks past the limit. Only a stream that begins to swell at that rate is read to its end.
    pub fn check_limit(stream: impl Read + Send + 'static) -> io::Result<()> {
        const PROBE_BYTES: u64 = 4 * MIB as u64;
        let packed = Arc::new(AtomicU64::new(0));
        let mut stream = BufReader::with_capacity(512, Counted { stream, bytes: packed.clone() });
        let Some(compression) = Self::of_start(stream.fill_buf()?) else { return Ok(()) };
        let (mut stream, mut unpacked) = (compression.unpack(stream), 0);
        loop {
            match io::copy(&mut stream.by_ref().take(PROBE_BYTES), &mut io::sink()) {
                Ok(PROBE_BYTES) => unpacked += PROBE_BYTES,
                Err(error) if error.kind() == io::ErrorKind::FileTooLarge => return Err(error),
                // Damage is reported by whoever reads the rows.
                _ => return Ok(()),
            }
            if unpacked
                < STREAM_EXPANSION * packed.load(Ordering::Relaxed).saturating_sub(2 * READ_BYTES as u64)
            {
                return Ok(());
            }
        }
    }

    /// Reads past one frame. Fails if the frame is damaged or cut short.
    pub fn skip_frame(self, stream: impl BufRead) -> io::Result<()> {
        match self {
            Compression::Gzip => io::copy(&mut GzDecoder::new(stream), &mut io::sink()),
            Compression::Zstd => {
                io::copy(&mut zstd::Decoder::with_buffer(stream)?.single_frame(), &mut io::sink())
            }
        }
        .map(drop)
    }

    /// Returns the bytes as one frame.
    pub fn frame(self, bytes: &[u8]) -> io::Result<Vec<u8>> {
        let mut frame = Vec::new();
        let mut writer = self.writer(&mut frame)?;
        writer.write_all(bytes)?;
        writer.end()?;
        drop(writer);
        Ok(frame)
    }

    /// Returns a writer of one frame.
    pub fn writer<'a>(self, target: impl Write + Send + 'a) -> io::Result<Box<dyn FrameWriter + 'a>> {
        Ok(match self {
            Compression::Gzip => Box::new(GzEncoder::new(target, flate2::Compression::fast())),
            Compression::Zstd => {
                let mut encoder = zstd::Encoder::new(target, zstd::DEFAULT_COMPRESSION_LEVEL)?;
                encoder.include_checksum(true)?;
                Box::new(encoder)
            }
        })
    }
}

pub trait FrameWriter: Write + Send {
    /// Writes the end of the frame.
    fn end(&mut self) -> io::Result<()>;
}

impl<W: Write + Send> FrameWriter for GzEncoder<W> {
    fn end(&mut self) -> io::Result<()> {
        self.try_finish()
    }
}

impl<W: Write + Send> FrameWriter for zstd::Encoder<'static, W> {
    fn end(&mut self) -> io::Result<()> {
        self.do_finish()
    }
}

struct Counted<R> {
    stream: R,
    bytes: Arc<AtomicU64>,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream.read(buffer).inspect(|length| _ = self.bytes.fetch_add(*length as u64, Ordering::Relaxed))
    }
}

struct Limited {
    stream: ByteStream,
    packed: Arc<AtomicU64>,
    unpacked: u64,
}

impl Read for Limited {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unpacked > EXPANDED_STREAM_BYTES + STREAM_EXPANSION * self.packed.load(Ordering::Relaxed) {
            return Err(io::Error::new(
                io::ErrorKind::FileTooLarge,
                format!(
                    "it unpacks past the limit of {STREAM_EXPANSION} times its size plus {} MiB; unpack it first",
                    EXPANDED_STREAM_BYTES / MIB as u64
                ),
            ));
        }
        self.stream.read(buffer).inspect(|length| self.unpacked += *length as u64)
    }
}
