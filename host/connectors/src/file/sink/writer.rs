//! Drives an output on threads that may block, and retries while the disk is full or refuses writes.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use arrow_array::RecordBatch;
use contextor_model::connector::{
    BoxFuture, Committer, Connection, Error, Link, Offset, Position, Positions, Refusal, Writer, Written,
    nothing_to_do,
};
use parking_lot::Mutex;

use super::failure;
use super::output::Output;

const RETRY_EVERY: Duration = Duration::from_millis(500);

/// Holds None once the output is closed.
type SharedOutput = Arc<Mutex<Option<Box<dyn Output>>>>;

pub struct FileWriter {
    name: String,
    output: SharedOutput,
    link: Link,
    /// Whether a failed write is retried. Otherwise the failure ends the run.
    retries: bool,
    /// The thread that ticks ends when this is dropped.
    _ticking: Option<mpsc::Sender<()>>,
}

fn start_ticking(output: &SharedOutput, interval: Duration) -> io::Result<mpsc::Sender<()>> {
    let ((alive, dropped), output, span) =
        (mpsc::channel(), Arc::downgrade(output), tracing::Span::current());
    let ticking = move || {
        let (_entered, mut is_failing) = (span.enter(), false);
        while dropped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout)
            && let Some(output) = output.upgrade()
        {
            let ticked = output.lock().as_mut().map_or(Ok(()), |output| output.tick());
            if let Some(error) = ticked.as_ref().err().filter(|_| !is_failing) {
                tracing::warn!("{error}; the rows are kept, and it is tried again");
            }
            is_failing = ticked.is_err();
        }
    };
    std::thread::Builder::new().name("file-sink".into()).spawn(ticking).map(|_| alive)
}

impl FileWriter {
    pub fn new(name: String, output: Box<dyn Output>, link: Link, retries: bool) -> Result<Self, Error> {
        let (interval, output) = (output.tick_every(), Arc::new(Mutex::new(Some(output))));
        let ticking = interval.map(|interval| start_ticking(&output, interval)).transpose();
        Ok(FileWriter {
            _ticking: ticking.map_err(|cause| failure(&name, cause))?,
            name,
            output,
            link,
            retries,
        })
    }

    async fn with_output<T: Default + Send + 'static>(
        &mut self,
        act: impl Fn(&mut dyn Output) -> Result<T, Error> + Send + Sync + 'static,
    ) -> Result<T, Error> {
        let (act, mut was_down) = (Arc::new(act), false);
        loop {
            let (output, act) = (self.output.clone(), act.clone());
            let acting = move || output.lock().as_mut().map_or_else(|| Ok(T::default()), |it| act(&mut **it));
            match blocking(acting).await {
                Err(Error::Io { action, cause }) if self.retries => {
                    self.link.down(action.strip_prefix("write ").unwrap_or(&self.name), cause);
                    was_down = true;
                    tokio::time::sleep(RETRY_EVERY).await;
                }
                outcome => {
                    if was_down && outcome.is_ok() {
                        self.link.up(format_args!("writes {} again", self.name));
                        self.link.change_to(Connection::Unneeded);
                    }
                    return outcome;
                }
            }
        }
    }
}

impl Writer for FileWriter {
    fn write(&mut self, rows: RecordBatch, _: Positions) -> BoxFuture<'_, Result<Written, Error>> {
        Box::pin(self.with_output(move |it| Ok(Written { refusals: it.write(&rows)?, ..Written::default() })))
    }

    fn advance(&mut self, _: Position) -> BoxFuture<'_, Result<(), Error>> {
        nothing_to_do()
    }

    fn flush(&mut self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(self.with_output(|output| output.flush()))
    }

    fn sync(&mut self) -> BoxFuture<'_, Result<Option<Offset>, Error>> {
        Box::pin(self.with_output(|output| output.sync()))
    }

    fn committer(&mut self) -> Option<&mut dyn Committer> {
        Some(self)
    }

    fn close(self: Box<Self>) -> BoxFuture<'static, Result<(), Error>> {
        let output = self.output.clone();
        Box::pin(blocking(move || output.lock().take().map_or(Ok(()), |mut output| output.finish())))
    }
}

impl Committer for FileWriter {
    fn validate(&mut self, rows: RecordBatch) -> BoxFuture<'_, Result<Vec<Refusal>, Error>> {
        Box::pin(self.with_output(move |output| Ok(output.validate(&rows))))
    }

    fn commit(
        &mut self,
        checkpoint: u64,
        rows: Vec<RecordBatch>,
    ) -> BoxFuture<'_, Result<Vec<Refusal>, Error>> {
        Box::pin(self.with_output(move |output| output.commit(checkpoint, &rows)))
    }
}

pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let span = tracing::Span::current();
    let done = tokio::task::spawn_blocking(move || span.in_scope(work)).await;
    done.map_err(|cause| Error::Refused(format!("writing a file broke off: {cause}")))?
}
