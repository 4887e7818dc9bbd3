//! The sink's [`Writer`], which passes the engine's calls to the sink's thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use arrow_array::RecordBatch;
use contextor_model::connector::{
    BoxFuture, Committer, Error, Offset, Position, Positions, Refusal, Writer, WriterContext, Written,
    nothing_to_do,
};
use contextor_model::time::wall_clock;
use tokio::sync::oneshot;

use super::KafkaSinkConfig;
use super::marker::{MarkerTracker, SinkOffset};
use super::records::Rows;
use super::worker::SinkWorker;
use crate::kafka::spawn;

const IDLE_AFTER: Duration = Duration::from_millis(200);
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(1);

type Request = Box<dyn FnOnce(&mut SinkWorker) + Send>;

pub struct KafkaWriter {
    requests: mpsc::Sender<Request>,
    /// The thread's result. The thread ends by itself only if the brokers refuse the connection.
    exit: Option<oneshot::Receiver<Result<(), Error>>>,
    /// Present under exactly-once delivery.
    offset: Option<SinkOffset>,
    is_resumed: bool,
    has_committed: bool,
    _abandon: AbandonOnDrop,
}

struct AbandonOnDrop(Arc<AtomicBool>);

impl Drop for AbandonOnDrop {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

pub fn open(config: Arc<KafkaSinkConfig>, context: WriterContext) -> Result<KafkaWriter, Error> {
    let identity = context.identity.filter(|_| context.commits);
    let saved = context.offset.filter(|_| context.commits).map(|it| it.read()).transpose()?;
    let tracker = identity.map(|identity| MarkerTracker::new(&identity, saved));
    let offset = tracker.as_ref().map(|tracker| tracker.offset);
    let is_abandoned = Arc::new(AtomicBool::new(false));
    let worker = SinkWorker::new(config, context.link, tracker, is_abandoned.clone());
    let ((requests, queue), (reply, exit)) = (mpsc::channel(), oneshot::channel());
    spawn("kafka-writer", move || _ = reply.send(serve(worker, queue)))?;
    Ok(KafkaWriter {
        requests,
        exit: Some(exit),
        offset,
        is_resumed: saved.is_some(),
        has_committed: false,
        _abandon: AbandonOnDrop(is_abandoned),
    })
}

fn serve(mut worker: SinkWorker, requests: mpsc::Receiver<Request>) -> Result<(), Error> {
    let link = worker.monitor.link.clone();
    let refuse = |error: &Error| link.refuse(error);
    worker.idle().inspect_err(refuse)?;
    loop {
        match requests.recv_timeout(IDLE_AFTER) {
            Ok(request) => request(&mut worker),
            Err(RecvTimeoutError::Timeout) => worker.idle().inspect_err(refuse)?,
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
    }
}

impl KafkaWriter {
    async fn call<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut SinkWorker) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (reply, answer) = oneshot::channel();
        self.requests.send(Box::new(move |worker| _ = reply.send(work(worker)))).ok();
        if let Ok(outcome) = answer.await {
            return outcome;
        }
        if let Some(exit) = self.exit.take() {
            exit.await.unwrap_or(Ok(()))?;
        }
        Err(Error::Io {
            action: "write to Kafka".into(),
            cause: std::io::Error::other("the producer broke down"),
        })
    }

    /// Fails if the brokers have refused the connection meanwhile.
    fn check_thread(&mut self) -> Result<(), Error> {
        let outcome = self.exit.as_mut().and_then(|exit| exit.try_recv().ok());
        outcome.inspect(|_| self.exit = None).unwrap_or(Ok(()))
    }
}

impl Writer for KafkaWriter {
    fn write(&mut self, rows: RecordBatch, _: Positions) -> BoxFuture<'_, Result<Written, Error>> {
        Box::pin(async move {
            let refusals = self.call(move |worker| worker.write(&Rows::of(&[rows]))).await?;
            Ok(Written { refusals, ..Written::default() })
        })
    }

    fn advance(&mut self, _: Position) -> BoxFuture<'_, Result<(), Error>> {
        nothing_to_do()
    }

    fn flush(&mut self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async move { self.check_thread() })
    }

    fn sync(&mut self) -> BoxFuture<'_, Result<Option<Offset>, Error>> {
        Box::pin(async move {
            self.check_thread()?;
            // Keep a restored `as_of` until the first commit has read the marker from Kafka.
            let now = (self.has_committed || !self.is_resumed).then(wall_clock);
            Ok(self.offset.map(|it| Offset::of(SinkOffset { as_of: now.unwrap_or(it.as_of), ..it })))
        })
    }

    fn committer(&mut self) -> Option<&mut dyn Committer> {
        Some(self)
    }

    /// Every row has been confirmed, so nothing is lost by not waiting for the thread.
    fn close(mut self: Box<Self>) -> BoxFuture<'static, Result<(), Error>> {
        let exit = self.exit.take();
        drop(self);
        Box::pin(async move {
            let Some(exit) = exit else { return Ok(()) };
            tokio::time::timeout(SHUTDOWN_TIMEOUT, exit).await.ok().and_then(Result::ok).unwrap_or(Ok(()))
        })
    }
}

impl Committer for KafkaWriter {
    fn validate(&mut self, rows: RecordBatch) -> BoxFuture<'_, Result<Vec<Refusal>, Error>> {
        let batches = [rows];
        Box::pin(self.call(move |worker| {
            let rows = Rows::of(&batches);
            worker.look_up_topics(&rows).map(|()| worker.validate(&rows))
        }))
    }

    fn commit(
        &mut self,
        checkpoint: u64,
        rows: Vec<RecordBatch>,
    ) -> BoxFuture<'_, Result<Vec<Refusal>, Error>> {
        Box::pin(async move {
            if self.has_committed && rows.iter().all(|batch| batch.num_rows() == 0) {
                return Ok(Vec::new());
            }
            let commit = move |worker: &mut SinkWorker| {
                let refusals = worker.commit(checkpoint, &Rows::of(&rows))?;
                Ok((refusals, worker.tracker.as_ref().map(|tracker| tracker.offset)))
            };
            let (refusals, offset) = self.call(commit).await?;
            (self.offset, self.has_committed) = (offset, true);
            Ok(refusals)
        })
    }
}
