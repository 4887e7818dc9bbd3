//! Hands the engine's calls to the sink's thread.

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

use super::Job;
use super::ledger::{Ledger, Standing};
use super::records::Rows;
use super::worker::Worker;
use crate::kafka::spawn;

const IDLE_AFTER: Duration = Duration::from_millis(200);
const TIME_TO_LEAVE: Duration = Duration::from_secs(1);

type Task = Box<dyn FnOnce(&mut Worker) + Send>;

pub struct KafkaWriter {
    tasks: mpsc::Sender<Task>,
    /// How the thread ended. It ends by itself only if the brokers will not have it.
    ending: Option<oneshot::Receiver<Result<(), Error>>>,
    /// Some if it commits.
    standing: Option<Standing>,
    is_resumed: bool,
    has_committed: bool,
    _abandon: Abandon,
}

struct Abandon(Arc<AtomicBool>);

impl Drop for Abandon {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

pub fn open(job: Arc<Job>, opening: WriterContext) -> Result<KafkaWriter, Error> {
    let identity = opening.identity.filter(|_| opening.commits);
    let saved = opening.offset.filter(|_| opening.commits).map(|it| it.read()).transpose()?;
    let ledger = identity.map(|identity| Ledger::new(&identity, saved));
    let standing = ledger.as_ref().map(|ledger| ledger.standing);
    let is_abandoned = Arc::new(AtomicBool::new(false));
    let worker = Worker::new(job, opening.link, ledger, is_abandoned.clone());
    let ((tasks, queue), (tell, ending)) = (mpsc::channel(), oneshot::channel());
    spawn("kafka-writer", move || _ = tell.send(serve(worker, queue)))?;
    Ok(KafkaWriter {
        tasks,
        ending: Some(ending),
        standing,
        is_resumed: saved.is_some(),
        has_committed: false,
        _abandon: Abandon(is_abandoned),
    })
}

fn serve(mut worker: Worker, tasks: mpsc::Receiver<Task>) -> Result<(), Error> {
    let link = worker.contact.link.clone();
    let refuse = |error: &Error| link.refuse(error);
    worker.idle().inspect_err(refuse)?;
    loop {
        match tasks.recv_timeout(IDLE_AFTER) {
            Ok(task) => task(&mut worker),
            Err(RecvTimeoutError::Timeout) => worker.idle().inspect_err(refuse)?,
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
    }
}

impl KafkaWriter {
    async fn call<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Worker) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (tell, answer) = oneshot::channel();
        self.tasks.send(Box::new(move |worker| _ = tell.send(work(worker)))).ok();
        if let Ok(outcome) = answer.await {
            return outcome;
        }
        if let Some(ending) = self.ending.take() {
            ending.await.unwrap_or(Ok(()))?;
        }
        Err(Error::Io {
            action: "write to Kafka".into(),
            cause: std::io::Error::other("the producer broke down"),
        })
    }

    /// Fails if the brokers have refused the connection meanwhile.
    fn go_on(&mut self) -> Result<(), Error> {
        let outcome = self.ending.as_mut().and_then(|ending| ending.try_recv().ok());
        outcome.inspect(|_| self.ending = None).unwrap_or(Ok(()))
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
        Box::pin(async move { self.go_on() })
    }

    fn sync(&mut self) -> BoxFuture<'_, Result<Option<Offset>, Error>> {
        Box::pin(async move {
            self.go_on()?;
            // Until the first commit has looked, a doubt that came with the offset stays in it.
            let now = (self.has_committed || !self.is_resumed).then(wall_clock);
            Ok(self.standing.map(|it| Offset::of(Standing { as_of: now.unwrap_or(it.as_of), ..it })))
        })
    }

    fn committer(&mut self) -> Option<&mut dyn Committer> {
        Some(self)
    }

    /// Every row has been confirmed, so nothing is lost by not waiting for the thread.
    fn close(mut self: Box<Self>) -> BoxFuture<'static, Result<(), Error>> {
        let ending = self.ending.take();
        drop(self);
        Box::pin(async move {
            let Some(ending) = ending else { return Ok(()) };
            tokio::time::timeout(TIME_TO_LEAVE, ending).await.ok().and_then(Result::ok).unwrap_or(Ok(()))
        })
    }
}

impl Committer for KafkaWriter {
    fn validate(&mut self, rows: RecordBatch) -> BoxFuture<'_, Result<Vec<Refusal>, Error>> {
        let batches = [rows];
        Box::pin(self.call(move |worker| {
            let rows = Rows::of(&batches);
            worker.look_up_topics(&rows).map(|()| worker.screen(&rows))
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
            let commit = move |worker: &mut Worker| {
                let refusals = worker.commit(checkpoint, &Rows::of(&rows))?;
                Ok((refusals, worker.ledger.as_ref().map(|ledger| ledger.standing)))
            };
            let (refusals, standing) = self.call(commit).await?;
            (self.standing, self.has_committed) = (standing, true);
            Ok(refusals)
        })
    }
}
