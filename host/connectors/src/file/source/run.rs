//! Reads on a thread of its own, and hands the chunks to the engine.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use contextor_model::connector::{Chunk, Error, Feed};
use contextor_model::{Problem, Severity};
use tokio::sync::mpsc;

use super::look::naming;
use crate::field::Rule;
use crate::file::follow::Follower;
use crate::file::pipe::Pipe;
use crate::file::place::{Place, quoted};
use crate::file::reader::{Reader, Reading};
use crate::file::text::Stream;
use crate::format::decoder::Decoder;
use crate::format::piece::Piece;
use crate::format::survey::Survey;

/// Closed when the run is stopping.
pub type Outlet = mpsc::Sender<Chunk>;

pub trait Job: Send + Sync {
    /// May block.
    fn read(&self, outlet: &Outlet) -> Result<(), Error>;
}

/// The thread never holds the feed, so a read that blocks for ever cannot keep the run from ending.
pub async fn forward(job: Arc<dyn Job>, feed: Feed) -> Result<(), Error> {
    let (outlet, mut chunks) = mpsc::channel(1);
    let (report, outcome) = tokio::sync::oneshot::channel();
    std::thread::Builder::new()
        .name("file".into())
        .spawn(move || report.send(job.read(&outlet)))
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

pub struct TextJob {
    pub place: Arc<Place>,
    pub reading: Reading,
    /// None if planning could not look at the input.
    pub rules: Option<Vec<Rule>>,
    pub follow: bool,
}

impl Job for TextJob {
    fn read(&self, outlet: &Outlet) -> Result<(), Error> {
        let paths = match &*self.place {
            Place::Pipe(path) => {
                let pipe = Pipe::at(path);
                let is_whole = pipe.take_sample().map_err(|cause| cannot_read(path, cause))?;
                return self.stream(Box::new(pipe.take()), path, !is_whole, outlet);
            }
            Place::Files { paths, .. } => paths,
        };
        for path in paths.iter().cycle().take(if self.follow { usize::MAX } else { paths.len() }) {
            if outlet.is_closed() {
                break;
            }
            let watched = outlet.clone();
            let stream = match self.follow {
                true => Follower::open(path, move || watched.is_closed()).map(|it| Box::new(it) as Stream),
                false => File::open(path).map(|it| Box::new(it) as Stream),
            };
            self.stream(stream.map_err(|cause| cannot_read(path, cause))?, path, self.follow, outlet)?;
        }
        Ok(())
    }
}

impl TextJob {
    fn stream(&self, stream: Stream, path: &Path, arriving: bool, outlet: &Outlet) -> Result<(), Error> {
        let work = Arc::new(AtomicU64::new(0));
        let counted = Box::new(Counted { stream, count: work.clone() });
        let mut reader = self.reading.open(counted, path, arriving).map_err(|it| refusal(path, vec![it]))?;
        reader.size_pieces_for(
            self.rules.as_ref().or(self.reading.rules.declared.as_ref()).map_or(1, Vec::len),
        );
        let next = |reader: &mut Reader| reader.next_piece().map_err(|cause| cannot_read(path, cause));
        let empty = || Piece::of_file(Vec::new(), "".into(), 1, None);
        let mut piece = next(&mut reader)?.unwrap_or_else(empty);
        let decoder = Arc::new(self.decoder(&reader, &piece).map_err(|problems| refusal(path, problems))?);
        while outlet.blocking_send(decoder.chunk(piece, work.swap(0, Ordering::Relaxed))).is_ok() {
            piece = match next(&mut reader)? {
                Some(piece) => piece,
                None if work.load(Ordering::Relaxed) > 0 => empty(),
                None => break,
            };
        }
        Ok(())
    }

    fn decoder(&self, reader: &Reader, first: &Piece) -> Result<Decoder, Vec<Problem>> {
        if let Some(rules) = &self.rules {
            return Decoder::new(&*reader.layout, rules.clone());
        }
        let mut survey = Survey::new(&self.reading.rules, None);
        survey.add(&*reader.layout, first)?;
        let (rules, mut findings) = survey.finish(false);
        findings.problems.retain(|problem| problem.severity == Severity::Error);
        if findings.problems.is_empty() {
            Decoder::new(&*reader.layout, rules)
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

/// Counts bytes before they are unpacked, since the total is the size of the file.
struct Counted {
    stream: Stream,
    count: Arc<AtomicU64>,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream.read(buffer).inspect(|length| _ = self.count.fetch_add(*length as u64, Ordering::Relaxed))
    }
}
