//! Reads on a thread of its own, and hands the chunks to the engine.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use contextor_model::connector::{Chunk, Error, Feed, Offset};
use contextor_model::{Problem, Severity};
use tokio::sync::mpsc;

use super::look::naming;
use super::progress::{Journal, Start, Sum, Summed, replaced};
use super::{excerpts, follow};
use crate::file::chunker::Position;
use crate::file::pipe::Pipe;
use crate::file::place::{Place, quoted};
use crate::file::reader::{Reader, Reading};
use crate::file::text::Stream;
use contextor_formats::field::Rule;
use contextor_formats::format::decoder::Decoder;
use contextor_formats::format::piece::Piece;
use contextor_formats::format::survey::Survey;

/// Closed when the run is stopping.
pub type Outlet = mpsc::Sender<Chunk>;

pub trait Job: Send + Sync {
    /// May block.
    fn read(&self, outlet: &Outlet, offset: Option<&Offset>) -> Result<(), Error>;

    /// As [`contextor_model::connector::Source::excerpts`].
    fn samples(&self) -> Vec<Chunk> {
        Vec::new()
    }
}

/// The thread never holds the feed, so a read that blocks for ever cannot keep the run from ending.
pub async fn forward(job: Arc<dyn Job>, feed: Feed) -> Result<(), Error> {
    let (outlet, mut chunks) = mpsc::channel(1);
    let offset = feed.offset().cloned();
    let read = move || job.read(&outlet, offset.as_ref());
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

pub fn journal_of(place: &Place, offset: Option<&Offset>) -> Result<Journal, Error> {
    match place {
        Place::Files { paths, pattern, .. } => Journal::new(offset, paths, pattern.is_some()),
        Place::Pipe(_) => Journal::new(None, &[], false),
    }
}

pub struct TextJob {
    pub place: Arc<Place>,
    pub reading: Reading,
    /// None if planning could not look at the input.
    pub rules: Option<Vec<Rule>>,
    pub follow: bool,
}

impl Job for TextJob {
    fn samples(&self) -> Vec<Chunk> {
        let Place::Files { paths, .. } = &*self.place else { return Vec::new() };
        let read = |(path, lines): (&Path, Vec<u8>)| {
            let reader = self.reading.open(Box::new(io::Cursor::new(lines)), path, false).ok()?;
            let mut reader = reader.named(self.place.name_of(path));
            let decoder = Arc::new(Decoder::new(&*reader.layout, self.rules.clone()?).ok()?);
            Some(std::iter::from_fn(move || Some(decoder.chunk(reader.next_piece().ok()??, 0))))
        };
        excerpts::of(paths).filter_map(read).flatten().collect()
    }

    fn read(&self, outlet: &Outlet, offset: Option<&Offset>) -> Result<(), Error> {
        let paths = match &*self.place {
            Place::Pipe(path) => {
                let pipe = Pipe::at(path);
                let is_whole = pipe.take_sample().map_err(|cause| cannot_read(path, cause))?;
                return self.stream(Box::new(pipe.take()), path, !is_whole, None, outlet);
            }
            Place::Files { .. } if self.follow => return follow::run(self, outlet, offset),
            Place::Files { paths, .. } => paths,
        };
        let mut journal = journal_of(&self.place, offset)?;
        for (number, path) in paths.iter().enumerate() {
            if outlet.is_closed() {
                break;
            }
            let start = match journal.start_of(number, path)? {
                Start::Done => continue,
                Start::Replaced => return Err(replaced(path)),
                Start::Beginning => Position::default(),
                Start::At(position) => position,
            };
            let file = File::open(path).map_err(|cause| cannot_read(path, cause))?;
            journal.open(path);
            self.stream(Box::new(file), path, false, Some((&mut journal, start)), outlet)?;
        }
        Ok(())
    }
}

impl TextJob {
    pub fn open(&self, stream: Stream, path: &Path, arriving: bool) -> Result<Reader, Error> {
        let reader = self.reading.open(stream, path, arriving).map_err(|it| refusal(path, vec![it]))?;
        let mut reader = reader.named(self.place.name_of(path));
        reader.size_pieces_for(
            self.rules.as_ref().or(self.reading.rules.declared.as_ref()).map_or(1, Vec::len),
        );
        Ok(reader)
    }

    fn stream(
        &self,
        stream: Stream,
        path: &Path,
        arriving: bool,
        mut resumption: Option<(&mut Journal, Position)>,
        outlet: &Outlet,
    ) -> Result<(), Error> {
        let sum = Sum::default();
        let mut reader = self.open(Box::new(Summed { stream, sum: sum.clone() }), path, arriving)?;
        if let Some((_, start)) = &resumption {
            reader.skip_to(*start).map_err(|cause| cannot_read(path, cause))?;
        }
        let (mut decoder, mut worked) = (None, 0);
        loop {
            let piece = reader.next_piece().map_err(|cause| cannot_read(path, cause))?;
            let is_last = piece.is_none();
            let piece = piece.unwrap_or_else(|| Piece::of_file(Vec::new(), "".into(), 1, None));
            let decoder = match &decoder {
                Some(decoder) => decoder,
                None => &*decoder.insert(self.decoder(&reader, &piece).map_err(|it| refusal(path, it))?),
            };
            let taken = sum.get();
            let mut chunk = decoder.chunk(piece, taken.0 - std::mem::replace(&mut worked, taken.0));
            if let Some((journal, _)) = &mut resumption {
                chunk = chunk.up_to(journal.offset(taken, reader.position(), is_last));
            }
            if outlet.blocking_send(chunk).is_err() || is_last {
                return Ok(());
            }
        }
    }

    pub fn decoder(&self, reader: &Reader, first: &Piece) -> Result<Arc<Decoder>, Vec<Problem>> {
        if let Some(rules) = &self.rules {
            return Decoder::new(&*reader.layout, rules.clone()).map(Arc::new);
        }
        let mut survey = Survey::new(&self.reading.rules, None);
        survey.add(&*reader.layout, first)?;
        let (rules, mut findings) = survey.finish(false);
        findings.problems.retain(|problem| problem.severity == Severity::Error);
        if findings.problems.is_empty() {
            Decoder::new(&*reader.layout, rules).map(Arc::new)
        } else {
            Err(findings.problems)
        }
    }
}

pub fn cannot_read(path: &Path, cause: io::Error) -> Error {
    Error::Io { action: format!("read {}", quoted(path)), cause }
}

/// Problems that show only once the run has begun.
pub fn refusal(path: &Path, problems: Vec<Problem>) -> Error {
    let sentence = |problem: Problem| format!("{}. {}", problem.message, problem.cure.unwrap_or_default());
    Error::Input(naming(path, problems).into_iter().map(sentence).collect::<Vec<_>>().join("\n"))
}
