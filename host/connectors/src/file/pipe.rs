//! Input that can be read only once, and may keep a reader waiting for ever.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::chunker::CHUNK_BYTES;
use super::place::STANDARD;

/// How long a writer has, after its first bytes, to give a fuller sample.
const SAMPLE_PATIENCE: Duration = Duration::from_millis(100);

/// One for each path in the whole process, so that what planning looked at is still there for the run.
static PIPES: Mutex<BTreeMap<PathBuf, Pipe>> = Mutex::new(BTreeMap::new());

#[derive(Clone)]
pub struct Pipe(Arc<Mutex<Arrivals>>);

struct Arrivals {
    incoming: Receiver<io::Result<Vec<u8>>>,
    waiting: VecDeque<u8>,
    has_begun: bool,
}

/// Reads a pipe, and waits only while nothing at all has arrived.
pub struct PipeReader {
    pipe: Pipe,
    /// How far it has looked, if it leaves the bytes for a later reader.
    peeked: Option<usize>,
}

impl Pipe {
    pub fn at(path: &Path) -> Pipe {
        let open = || {
            let ((outgoing, incoming), path) = (sync_channel(8), path.to_owned());
            std::thread::spawn(move || pump(&path, &outgoing).or_else(|error| outgoing.send(Err(error))));
            Pipe(Arc::new(Mutex::new(Arrivals { incoming, waiting: VecDeque::new(), has_begun: false })))
        };
        lock(&PIPES).entry(path.into()).or_insert_with(open).clone()
    }

    pub fn peek(self) -> PipeReader {
        PipeReader { pipe: self, peeked: Some(0) }
    }

    pub fn take(self) -> PipeReader {
        PipeReader { pipe: self, peeked: None }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn pump(path: &Path, outgoing: &SyncSender<io::Result<Vec<u8>>>) -> io::Result<()> {
    let mut input: Box<dyn Read> = if path == Path::new(STANDARD) {
        Box::new(io::stdin())
    } else {
        Box::new(std::fs::File::open(path)?)
    };
    let mut buffer = vec![0; CHUNK_BYTES];
    loop {
        match input.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Ok(length) if outgoing.send(Ok(buffer[..length].to_vec())).is_err() => return Ok(()),
            Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
            _ => {}
        }
    }
}

impl Read for PipeReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Arrivals { incoming, waiting, has_begun } = &mut *lock(&self.pipe.0);
        let start = self.peeked.unwrap_or(0).min(waiting.len());
        if waiting.len() == start {
            waiting.extend(&incoming.recv().unwrap_or(Ok(Vec::new()))?);
        }
        let patience = if std::mem::replace(has_begun, true) { Duration::ZERO } else { SAMPLE_PATIENCE };
        let deadline = Instant::now() + patience;
        while waiting.len() - start < buffer.len().max(CHUNK_BYTES) {
            match incoming.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(bytes) => waiting.extend(&bytes?),
                Err(RecvTimeoutError::Timeout | RecvTimeoutError::Disconnected) => break,
            }
        }
        let length = (&waiting.make_contiguous()[start..]).read(buffer)?;
        match &mut self.peeked {
            Some(peeked) => *peeked += length,
            None => _ = waiting.drain(..length),
        }
        Ok(length)
    }
}
