//! Reads on a thread of its own, and hands the chunks to the engine.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use contextor_formats::file::{
    ByteStream, FileOffset, RawBatch, StreamDecoder, StreamReader, quoted, with_file_name,
};
use contextor_model::Problem;
use contextor_model::connector::{Chunk, Error, Feed, Offset};
use tokio::sync::mpsc;

use super::progress::{Checksum, ChecksumReader, ProgressLog, Start, replaced};
use super::{follow, samples};
use crate::file::location::Location;
use crate::file::pipe::Pipe;

/// Closed when the run is stopping.
pub type ChunkSender = mpsc::Sender<Chunk>;

pub trait FileInput: Send + Sync {
    /// Sends all the input from `offset` on. May block.
    fn read(&self, sender: &ChunkSender, offset: Option<&Offset>) -> Result<(), Error>;

    /// See [`contextor_model::connector::Source::samples`].
    fn samples(&self) -> Vec<Chunk> {
        Vec::new()
    }
}

/// Runs the input on a thread. The thread never holds the feed, so a read that blocks for ever cannot keep the run from
/// ending.
pub async fn forward(input: Arc<dyn FileInput>, feed: Feed) -> Result<(), Error> {
    let (sender, mut chunks) = mpsc::channel(1);
    let offset = feed.offset().cloned();
    let span = tracing::Span::current();
    let read = move || span.in_scope(|| input.read(&sender, offset.as_ref()));
    let (report, outcome) = tokio::sync::oneshot::channel();
    std::thread::Builder::new()
        .name("file".into())
        .spawn(move || report.send(read()))
        .map_err(|cause| Error::Io { action: "start reading".into(), cause })?;
    loop {
        let chunk = tokio::select! {
            chunk = chunks.recv() => chunk,
            () = feed.stopped() => break,
        };
        let Some(chunk) = chunk else {
            return outcome.await.unwrap_or_else(|_| Err(Error::Input("the reader broke down".into())));
        };
        if feed.send(chunk).await.is_err() {
            break;
        }
    }
    // What has been taken from a pipe cannot be read again.
    chunks.close();
    if let Ok(chunk) = chunks.try_recv() {
        _ = feed.send(chunk).await;
    }
    Ok(())
}

pub fn progress_log(location: &Location, offset: Option<&Offset>) -> Result<ProgressLog, Error> {
    match location {
        Location::Files { paths, pattern, .. } => ProgressLog::new(offset, paths, pattern.is_some()),
        Location::Pipe(_) => ProgressLog::new(None, &[], false),
    }
}

pub struct StreamInput {
    pub location: Arc<Location>,
    pub decoder: Arc<StreamDecoder>,
    pub follow: bool,
}

impl FileInput for StreamInput {
    fn samples(&self) -> Vec<Chunk> {
        let (Location::Files { paths, .. }, Some(_)) = (&*self.location, &self.decoder.planned) else {
            return Vec::new();
        };
        let read = |(path, lines): (&Path, Vec<u8>)| {
            let mut reader = self.open(Box::new(io::Cursor::new(lines)), path, false).ok()?;
            reader.reports_new_columns = false;
            Some(std::iter::from_fn(move || {
                reader.next_batch().ok()?.and_then(|raw| reader.chunk(raw, 0).ok())
            }))
        };
        samples::of(paths).filter_map(read).flatten().collect()
    }

    fn read(&self, sender: &ChunkSender, offset: Option<&Offset>) -> Result<(), Error> {
        let paths = match &*self.location {
            Location::Pipe(path) => {
                let pipe = Pipe::at(path);
                let is_whole = pipe.take_sample().map_err(|cause| cannot_read(path, cause))?;
                return self.stream(Box::new(pipe.take()), path, !is_whole, None, sender);
            }
            Location::Files { .. } if self.follow => return follow::run(self, sender, offset),
            Location::Files { paths, .. } => paths,
        };
        let mut log = progress_log(&self.location, offset)?;
        for (index, path) in paths.iter().enumerate() {
            if sender.is_closed() {
                break;
            }
            let start = match log.start_of(index, path)? {
                Start::Done => continue,
                Start::Replaced => return Err(replaced(path)),
                Start::Beginning => FileOffset::default(),
                Start::At(offset) => offset,
            };
            let file = File::open(path).map_err(|cause| cannot_read(path, cause))?;
            log.open(path);
            self.stream(Box::new(file), path, false, Some((&mut log, start)), sender)?;
        }
        Ok(())
    }
}

impl StreamInput {
    pub fn open(&self, stream: ByteStream, path: &Path, is_live: bool) -> Result<StreamReader, Error> {
        let reader = self.decoder.open(stream, path, self.location.name_of(path), is_live);
        reader.map_err(|problem| refusal(path, vec![problem]))
    }

    fn stream(
        &self,
        stream: ByteStream,
        path: &Path,
        is_live: bool,
        mut resumption: Option<(&mut ProgressLog, FileOffset)>,
        sender: &ChunkSender,
    ) -> Result<(), Error> {
        let checksum = Checksum::default();
        let mut reader =
            self.open(Box::new(ChecksumReader { stream, checksum: checksum.clone() }), path, is_live)?;
        if let Some((_, start)) = &resumption {
            reader.skip_to(*start).map_err(|cause| cannot_read(path, cause))?;
        }
        let mut worked = 0;
        loop {
            let raw = reader.next_batch().map_err(|cause| cannot_read(path, cause))?;
            let (is_last, taken) = (raw.is_none(), checksum.get());
            let work = taken.0 - std::mem::replace(&mut worked, taken.0);
            let chunk = reader.chunk(raw.unwrap_or_else(RawBatch::empty), work);
            let mut chunk = chunk.map_err(|problems| refusal(path, problems))?;
            if let Some((log, _)) = &mut resumption {
                chunk = chunk.up_to(log.offset(taken, reader.offset(), is_last));
            }
            if sender.blocking_send(chunk).is_err() || is_last {
                return Ok(());
            }
        }
    }
}

pub fn cannot_read(path: &Path, cause: io::Error) -> Error {
    Error::Io { action: format!("read {}", quoted(path)), cause }
}

/// Returns the error for problems that show only once the run has begun.
pub fn refusal(path: &Path, problems: Vec<Problem>) -> Error {
    let sentence = |problem: Problem| format!("{}. {}", problem.message, problem.cure.unwrap_or_default());
    Error::Input(with_file_name(path, problems).into_iter().map(sentence).collect::<Vec<_>>().join("\n"))
}
