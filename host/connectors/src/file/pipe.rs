//! Input that can be read only once, and may keep a reader waiting for ever.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use contextor_formats::file::CHUNK_BYTES;
use contextor_model::connector::STANDARD;
use parking_lot::Mutex;

/// How long the pipe's writer has, after its first bytes, to add more to the sample.
const SAMPLE_TIMEOUT: Duration = Duration::from_millis(100);

const SAMPLE_BYTES: usize = 8 * contextor_formats::limits::MIB;

/// One pipe for each path in the whole process, so that the bytes that planning read are still there for the run.
static PIPES: Mutex<BTreeMap<PathBuf, Pipe>> = Mutex::new(BTreeMap::new());

#[derive(Clone)]
pub struct Pipe(Arc<Mutex<PipeBuffer>>);

struct PipeBuffer {
    incoming: Receiver<io::Result<Vec<u8>>>,
    waiting: VecDeque<u8>,
    /// Whether the sample is the whole input. None until the sample has been taken.
    is_whole: Option<bool>,
}

/// Reads a pipe, and waits only while nothing at all has arrived.
pub struct PipeReader {
    pipe: Pipe,
    /// How many bytes this reader has read, if it leaves the bytes in the pipe for a later reader.
    peeked: Option<usize>,
}

impl Pipe {
    pub fn at(path: &Path) -> Pipe {
        let open = || {
            let ((outgoing, incoming), path) = (sync_channel(8), path.to_owned());
            std::thread::spawn(move || pump(&path, &outgoing).or_else(|error| outgoing.send(Err(error))));
            Pipe(Arc::new(Mutex::new(PipeBuffer { incoming, waiting: VecDeque::new(), is_whole: None })))
        };
        PIPES.lock().entry(path.into()).or_insert_with(open).clone()
    }

    /// Waits for the first bytes and a little longer. Returns whether the writer has closed the pipe by then.
    pub fn take_sample(&self) -> io::Result<bool> {
        let arrivals = &mut *self.0.lock();
        let is_whole = match arrivals.is_whole {
            Some(is_whole) => is_whole,
            None => arrivals.gather(0, SAMPLE_BYTES, SAMPLE_TIMEOUT)?,
        };
        Ok(*arrivals.is_whole.insert(is_whole))
    }

    pub fn peek(self) -> PipeReader {
        PipeReader { pipe: self, peeked: Some(0) }
    }

    pub fn take(self) -> PipeReader {
        PipeReader { pipe: self, peeked: None }
    }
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

impl PipeBuffer {
    /// Waits for one byte past `start`, then for up to `max` bytes within `timeout`. Returns whether the pipe has
    /// ended.
    fn gather(&mut self, start: usize, max: usize, timeout: Duration) -> io::Result<bool> {
        if self.waiting.len() <= start {
            self.waiting.extend(&self.incoming.recv().unwrap_or(Ok(Vec::new()))?);
        }
        let deadline = Instant::now() + timeout;
        while self.waiting.len() < start + max {
            match self.incoming.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(bytes) => self.waiting.extend(&bytes?),
                Err(why) => return Ok(why == RecvTimeoutError::Disconnected),
            }
        }
        Ok(false)
    }
}

impl Read for PipeReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (arrivals, start) = (&mut *self.pipe.0.lock(), self.peeked.unwrap_or(0));
        arrivals.gather(start, buffer.len(), Duration::ZERO)?;
        let waiting = &mut arrivals.waiting;
        let length = waiting.make_contiguous().get(start..).unwrap_or_default().read(buffer)?;
        match &mut self.peeked {
            Some(peeked) => *peeked += length,
            None => _ = waiting.drain(..length),
        }
        Ok(length)
    }
}
