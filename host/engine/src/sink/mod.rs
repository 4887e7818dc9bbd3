//! The sink task, which writes one sink's rows.
//!
//! An at-least-once sink writes rows as they come, and syncs them at each barrier. An exactly-once sink collects rows
//! in a transaction, puts them in its snapshot, and commits them when the checkpoint is durable. It passes no other
//! barrier meanwhile, so only the newest checkpoint can have rows that are not committed.

mod backlog;
mod read_ahead;
mod results;
mod warm_up;
mod writer;

use std::mem::take;
use std::pin::pin;

use contextor_model::connector::Refusal;

pub use self::backlog::Backlog;
pub use self::read_ahead::ReadAhead;
use self::read_ahead::{LookaheadContext, LookaheadRequests};
pub use self::results::SinkResults;
pub use self::warm_up::WarmUp;
pub use self::writer::SinkWriter;
use crate::channel::{OutputGates, Signal};
use crate::checkpoint::{CheckpointHandle, SinkSnapshot, Snapshot};
use crate::data::{Batch, Position, position_at, repositioned};
use crate::error::{Error, Result};

/// When a transaction grows past this, the sink requests a checkpoint early and waits for it.
const MAX_TRANSACTION_BYTES: usize = 16 << 20;

pub struct SinkTask {
    pub name: String,
    pub backlog: Backlog,
    pub writer: SinkWriter,
    pub requests: LookaheadRequests,
    pub results: SinkResults,
    /// The gates of `.errors`, and of `.replies` if the sink has replies.
    pub gates: OutputGates,
    pub checkpoints: CheckpointHandle,
    pub rows_per_write: usize,
    /// None if the sink delivers at least once.
    pub transaction: Option<Transaction>,
    /// The snapshot at the last barrier, without its rows.
    pub snapshot: SinkSnapshot,
}

#[derive(Default)]
pub struct Transaction {
    rows: Vec<Batch>,
    bytes: usize,
}

/// A sink between two plans. It holds no rows.
pub struct StoppedSink {
    pub writer: SinkWriter,
    pub requests: LookaheadRequests,
    pub snapshot: SinkSnapshot,
}

impl StoppedSink {
    pub async fn snapshot(&mut self) -> Result<SinkSnapshot> {
        Ok(SinkSnapshot { offset: self.writer.sync().await?, ..self.snapshot.clone() })
    }
}

impl SinkTask {
    /// `resumes` says that the writer is new and [`Self::snapshot`] is from a checkpoint. If the plan may be swapped,
    /// returns the sink with its writer still open.
    pub async fn run(mut self, resumes: bool) -> Result<Option<StoppedSink>> {
        let link = self.writer.link.clone();
        let outcome = tokio::select! {
            biased;
            cause = link.refusal() => Err(Error::of_sink(link.name(), cause).into()),
            outcome = self.write_all(resumes) => outcome,
        };
        if outcome.is_ok() && self.checkpoints.may_swap() {
            let SinkTask { writer, requests, snapshot, .. } = self;
            return Ok(Some(StoppedSink { writer, requests, snapshot }));
        }
        // What was written is kept, however the run ends.
        outcome.and(self.writer.close().await).map(|()| None)
    }

    async fn write_all(&mut self, resumes: bool) -> Result {
        let saved = self.snapshot.rows.take();
        let mut refused_before = None;
        match self.transaction {
            Some(_) if resumes => refused_before = self.commit(saved).await?,
            _ => self.backlog.restore(saved),
        }
        loop {
            if self.backlog.signal.is_none() && self.backlog.first(1).is_none() {
                self.backlog.receive().await?;
            }
            let first = self.backlog.first(1).map_or(self.backlog.frontier, |rows| position_at(&rows, 0));
            self.send_errors(refused_before.take(), first).await?;
            while let Some(rows) = self.backlog.first(self.rows_per_write) {
                if self.transaction.is_some() {
                    self.add_to_transaction(&rows).await?;
                } else if !self.write(&rows).await? {
                    // The write was abandoned, so the writer cannot be used again.
                    self.writer.writer = None;
                    return Ok(());
                }
                self.backlog.remove(rows.len());
            }
            if self.pass_signal().await? {
                return Ok(());
            }
        }
    }

    /// Handles the frontier and any signal, once the rows before them are written. Returns true after the last signal.
    async fn pass_signal(&mut self) -> Result<bool> {
        if self.transaction.is_none() {
            self.writer.advance(self.backlog.frontier).await?;
        }
        let Some(signal) = self.backlog.signal else {
            if self.backlog.is_drained() {
                self.writer.flush().await?;
            }
            return self.send(None, None, self.backlog.frontier).await.map(|()| false);
        };
        // The transaction cannot wait for the last checkpoint, as `.errors` has ended by then.
        if signal.is_last()
            && self.transaction.as_ref().is_some_and(|transaction| !transaction.rows.is_empty())
        {
            self.checkpoints.request_barrier();
            self.checkpoints.barrier_pending().await?;
            self.on_barrier(Signal::Barrier).await?;
        }
        self.on_barrier(signal).await.map(|()| signal.is_last())
    }

    /// Returns false if a stop has overtaken the rows.
    async fn write(&mut self, rows: &Batch) -> Result<bool> {
        let written = {
            let SinkTask { name, backlog, writer, requests, results, gates, checkpoints, snapshot, .. } =
                self;
            let schema = writer.schema.clone();
            let mut lookahead =
                LookaheadContext { requests, to_record_batch: &|rows| schema.to_record_batch(rows) };
            let mut writing = pin!(writer.write(rows));
            loop {
                let signal = tokio::select! {
                    biased;
                    signal = backlog.overtaken(checkpoints, &mut lookahead) => signal?,
                    written = &mut writing => break written?,
                };
                let saved = SinkSnapshot { rows: backlog.all()?, ..snapshot.clone() };
                results
                    .meter
                    .add_rows_held(saved.rows.as_ref().filter(|_| signal.is_last()).map_or(0, Batch::len));
                checkpoints.acknowledge(signal, vec![(name.clone(), Snapshot::Sink(saved))]);
                backlog.has_passed_barrier();
                gates.send(vec![None, None], position_at(rows, 0), Some(signal)).await?;
                if signal.is_last() {
                    return Ok(false);
                }
            }
        };
        // A barrier that overtakes the next write cannot ask the writer for its offset, so ask now.
        if self.backlog.may_be_overtaken() {
            self.snapshot.offset = self.writer.sync().await?;
        }
        if let Some(written) = written {
            self.results.delivered(rows.len(), &written.refusals);
            let replies = self.results.replies(rows, &written)?;
            self.send_results(rows, &written.refusals, replies).await?;
        }
        Ok(true)
    }

    async fn add_to_transaction(&mut self, rows: &Batch) -> Result {
        let refusals = self.writer.validate(rows).await?;
        if let (Some(transaction), Some(kept)) = (&mut self.transaction, results::without(rows, &refusals)?) {
            transaction.bytes += kept.bytes();
            transaction.rows.push(kept);
            if transaction.bytes > MAX_TRANSACTION_BYTES && !self.checkpoints.is_barrier_pending() {
                self.checkpoints.request_barrier();
                self.checkpoints.barrier_pending().await?;
            }
        }
        self.results.delivered(refusals.len(), &refusals);
        self.send_results(rows, &refusals, None).await
    }

    async fn on_barrier(&mut self, signal: Signal) -> Result {
        let uncommitted = Batch::concat(self.transaction.as_mut().map(take).unwrap_or_default().rows)?;
        match self.checkpoints.is_stateful() {
            true => self.snapshot.offset = self.writer.sync().await?,
            false => self.writer.flush().await?,
        }
        if signal == Signal::Barrier {
            self.snapshot.number = self.checkpoints.number();
        }
        let saved = SinkSnapshot { rows: uncommitted.clone(), ..self.snapshot.clone() };
        self.checkpoints.acknowledge(signal, vec![(self.name.clone(), Snapshot::Sink(saved))]);
        self.backlog.has_passed_barrier();
        self.gates.send(vec![None, None], self.backlog.frontier, Some(signal)).await?;
        if uncommitted.is_some() {
            self.checkpoints.completed().await?;
            let refused = self.commit(uncommitted).await?;
            self.send_errors(refused, self.backlog.frontier).await?;
        }
        Ok(())
    }

    /// Commits a transaction, and returns the refused rows for `.errors`.
    async fn commit(&mut self, uncommitted: Option<Batch>) -> Result<Option<Batch>> {
        let snapshots = uncommitted.iter().flat_map(|rows| rows.split(self.gates.batch_rows)).collect();
        let refusals = self.writer.commit(self.snapshot.number, snapshots).await?;
        let Some(uncommitted) = uncommitted else { return Ok(None) };
        self.results.delivered(uncommitted.len(), &refusals);
        self.results.errors(&uncommitted, &refusals)
    }

    async fn send_results(&mut self, rows: &Batch, refusals: &[Refusal], replies: Option<Batch>) -> Result {
        match (self.results.errors(rows, refusals)?, replies) {
            (None, None) => Ok(()),
            (errors, replies) => self.send(errors, replies, position_at(rows, rows.len() - 1)).await,
        }
    }

    /// Sends refused rows at the position `at`, since the frontier has passed their own positions.
    async fn send_errors(&mut self, errors: Option<Batch>, at: Position) -> Result {
        let Some(errors) = errors else { return Ok(()) };
        self.send(Some(repositioned(errors, at)), None, at).await
    }

    async fn send(&mut self, errors: Option<Batch>, replies: Option<Batch>, frontier: Position) -> Result {
        self.gates.send(vec![errors, replies], frontier, None).await
    }
}
