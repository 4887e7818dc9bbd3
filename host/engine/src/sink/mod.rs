//! Drives one sink.
//!
//! One that delivers at least once writes rows as they come, and secures them at each barrier. One that delivers
//! exactly once stages them, hands them to the checkpoint, and commits them when that is on disk. It passes no
//! other barrier meanwhile, so only the newest checkpoint can have rows that are not committed.

mod backlog;
mod read_ahead;
mod results;
mod warm_up;
mod writer;

use std::mem::take;
use std::pin::pin;

use contextor_model::connector::Refusal;

pub use self::backlog::Backlog;
pub use self::read_ahead::Upcoming;
use self::read_ahead::{Answering, Requests};
pub use self::results::Results;
pub use self::warm_up::WarmUp;
pub use self::writer::{Layout, Line};
use crate::channel::{Outlets, Signal};
use crate::checkpoint::{Keeper, Piece, SavedSink};
use crate::data::batch::Batch;
use crate::data::order::{Stamp, restamped, stamp_of};
use crate::error::{Error, Flow};

/// With more than this staged, the checkpoint comes early, and the sink waits for it.
const MOST_STAGED_BYTES: usize = 16 << 20;

pub struct Driver {
    pub name: String,
    pub backlog: Backlog,
    pub line: Line,
    pub requests: Requests,
    pub results: Results,
    /// `.errors`, and `.replies` if it has them.
    pub outlets: Outlets,
    pub keeper: Keeper,
    pub rows_per_write: usize,
    /// None if it delivers at least once.
    pub staging: Option<Staging>,
    /// As of the last barrier, and without rows.
    pub place: SavedSink,
}

#[derive(Default)]
pub struct Staging {
    rows: Vec<Batch>,
    bytes: usize,
}

/// A sink between two plans. It holds no rows.
pub struct HaltedSink {
    pub line: Line,
    pub requests: Requests,
    pub place: SavedSink,
}

impl HaltedSink {
    pub async fn save(&mut self) -> Flow<SavedSink> {
        Ok(SavedSink { offset: self.line.secure().await?, ..self.place.clone() })
    }
}

impl Driver {
    /// `resumes`: the writer is new, and [`Self::place`] is from a checkpoint.
    pub async fn run(mut self, resumes: bool) -> Flow<Option<HaltedSink>> {
        let link = self.line.link.clone();
        let outcome = tokio::select! {
            biased;
            cause = link.refusal() => Err(Error::Sink { name: link.name().into(), cause }.into()),
            outcome = self.write_all(resumes) => outcome,
        };
        if outcome.is_ok() && self.keeper.may_swap() {
            return Ok(Some(HaltedSink { line: self.line, requests: self.requests, place: self.place }));
        }
        // What was written is kept, however the run ends.
        outcome.and(self.line.close().await).map(|()| None)
    }

    async fn write_all(&mut self, resumes: bool) -> Flow {
        let saved = self.place.rows.take();
        let mut refused_before = None;
        match self.staging {
            Some(_) if resumes => refused_before = self.commit(saved).await?,
            _ => self.backlog.restore(saved),
        }
        loop {
            if self.backlog.signal.is_none() && self.backlog.first(1).is_none() {
                self.backlog.take_in().await?;
            }
            let first = self.backlog.first(1).map_or(self.backlog.through, |rows| stamp_of(&rows, 0));
            self.send_errors(refused_before.take(), first).await?;
            while let Some(rows) = self.backlog.first(self.rows_per_write) {
                if self.staging.is_some() {
                    self.stage(&rows).await?;
                } else if !self.write(&rows).await? {
                    // Its write was given up.
                    self.line.writer = None;
                    return Ok(());
                }
                self.backlog.remove(rows.len());
            }
            if self.pass_signal().await? {
                return Ok(());
            }
        }
    }

    /// After the rows before it. Says whether it was the last.
    async fn pass_signal(&mut self) -> Flow<bool> {
        if self.staging.is_none() {
            self.line.reach(self.backlog.through).await?;
        }
        let Some(signal) = self.backlog.signal else {
            if self.backlog.is_drained() {
                self.line.flush().await?;
            }
            return self.send(None, None, self.backlog.through).await.map(|()| false);
        };
        // Staged rows cannot wait for the last checkpoint, as `.errors` has ended by then.
        if signal.is_last() && self.staging.as_ref().is_some_and(|staging| !staging.rows.is_empty()) {
            self.keeper.hurry();
            self.keeper.asked().await?;
            self.cut(Signal::Barrier).await?;
        }
        self.cut(signal).await.map(|()| signal.is_last())
    }

    /// False if a stop has overtaken the rows.
    async fn write(&mut self, rows: &Batch) -> Flow<bool> {
        let written = {
            let Driver { name, backlog, line, requests, results, outlets, keeper, place, .. } = self;
            let layout = line.layout.clone();
            let mut answering = Answering { requests, table: &|rows| layout.table(rows) };
            let mut writing = pin!(line.write(rows));
            loop {
                let signal = tokio::select! {
                    biased;
                    signal = backlog.overtaken(keeper, &mut answering) => signal?,
                    written = &mut writing => break written?,
                };
                let saved = SavedSink { rows: backlog.all()?, ..place.clone() };
                results.meter.holds(saved.rows.as_ref().filter(|_| signal.is_last()).map_or(0, Batch::len));
                keeper.give(signal, vec![(name.clone(), Piece::Sink(saved))]);
                backlog.has_passed_barrier();
                outlets.send(vec![None, None], stamp_of(rows, 0), Some(signal)).await?;
                if signal.is_last() {
                    return Ok(false);
                }
            }
        };
        // A barrier that overtakes the next write cannot ask the writer where it stands.
        if self.backlog.may_be_overtaken() {
            self.place.offset = self.line.secure().await?;
        }
        if let Some(written) = written {
            self.results.delivered(rows.len(), &written.refusals);
            let replies = self.results.replies(rows, &written)?;
            self.send_results(rows, &written.refusals, replies).await?;
        }
        Ok(true)
    }

    async fn stage(&mut self, rows: &Batch) -> Flow {
        let refusals = self.line.screen(rows).await?;
        if let (Some(staging), Some(kept)) = (&mut self.staging, results::without(rows, &refusals)?) {
            staging.bytes += kept.bytes();
            staging.rows.push(kept);
            if staging.bytes > MOST_STAGED_BYTES && !self.keeper.is_asked() {
                self.keeper.hurry();
                self.keeper.asked().await?;
            }
        }
        self.results.delivered(refusals.len(), &refusals);
        self.send_results(rows, &refusals, None).await
    }

    async fn cut(&mut self, signal: Signal) -> Flow {
        let staged = Batch::concat(self.staging.as_mut().map(take).unwrap_or_default().rows)?;
        match self.keeper.saves() {
            true => self.place.offset = self.line.secure().await?,
            false => self.line.flush().await?,
        }
        if signal == Signal::Barrier {
            self.place.number = self.keeper.number();
        }
        let saved = SavedSink { rows: staged.clone(), ..self.place.clone() };
        self.keeper.give(signal, vec![(self.name.clone(), Piece::Sink(saved))]);
        self.backlog.has_passed_barrier();
        self.outlets.send(vec![None, None], self.backlog.through, Some(signal)).await?;
        if staged.is_some() {
            self.keeper.completed().await?;
            let refused = self.commit(staged).await?;
            self.send_errors(refused, self.backlog.through).await?;
        }
        Ok(())
    }

    /// Returns the rows for `.errors`.
    async fn commit(&mut self, staged: Option<Batch>) -> Flow<Option<Batch>> {
        let pieces = staged.iter().flat_map(|rows| rows.pieces(self.outlets.batch_rows)).collect();
        let refusals = self.line.commit(self.place.number, pieces).await?;
        let Some(staged) = staged else { return Ok(None) };
        self.results.delivered(staged.len(), &refusals);
        self.results.errors(&staged, &refusals)
    }

    async fn send_results(&mut self, rows: &Batch, refusals: &[Refusal], replies: Option<Batch>) -> Flow {
        match (self.results.errors(rows, refusals)?, replies) {
            (None, None) => Ok(()),
            (errors, replies) => self.send(errors, replies, stamp_of(rows, rows.len() - 1)).await,
        }
    }

    /// For rows whose own place in the stream has passed.
    async fn send_errors(&mut self, errors: Option<Batch>, at: Stamp) -> Flow {
        let Some(errors) = errors else { return Ok(()) };
        self.send(Some(restamped(errors, at)), None, at).await
    }

    async fn send(&mut self, errors: Option<Batch>, replies: Option<Batch>, through: Stamp) -> Flow {
        self.outlets.send(vec![errors, replies], through, None).await
    }
}
