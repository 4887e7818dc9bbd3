//! Drives one sink.
//!
//! One that delivers at least once writes rows as they come, and secures them at each barrier. One that delivers
//! exactly once stages them, hands them to the checkpoint, and commits them when that is on disk. It passes no
//! other barrier meanwhile, so only the newest checkpoint can have rows that are not committed.

mod line;
mod results;

use std::mem::take;

use contextor_model::connector::Refusal;

pub use self::line::Line;
pub use self::results::Results;
use crate::batch::Batch;
use crate::checkpoint::{Keeper, Piece, SavedSink};
use crate::edge::{Message, Outlets, Signal};
use crate::error::{Error, Flow};
use crate::inlet::Inlet;
use crate::order::{Stamp, restamped, stamp_of};

/// With more than this staged, the checkpoint comes early.
const MOST_STAGED_BYTES: usize = 16 << 20;

pub struct Driver {
    pub inlet: Inlet,
    pub line: Line,
    pub results: Results,
    /// `.errors`, and `.replies` if it has them.
    pub outlets: Outlets,
    pub keeper: Keeper,
    pub rows_per_write: usize,
    /// None if it delivers at least once.
    pub staging: Option<Staging>,
    /// As [`SavedSink::since`].
    pub since: u64,
}

#[derive(Default)]
pub struct Staging {
    rows: Vec<Batch>,
    bytes: usize,
}

impl Driver {
    pub async fn run(mut self, saved: Option<SavedSink>) -> Flow {
        let link = self.line.link.clone();
        let outcome = tokio::select! {
            biased;
            cause = link.refusal() => Err(Error::Sink { name: link.name().into(), cause }.into()),
            outcome = self.write_all(saved) => outcome,
        };
        // What was written is kept, however the run ends.
        outcome.and(self.line.close().await)
    }

    async fn write_all(&mut self, saved: Option<SavedSink>) -> Flow {
        let mut number = saved.as_ref().map_or(self.since, |saved| saved.number);
        let mut refused_before = None;
        if let Some(saved) = saved.filter(|_| self.staging.is_some()) {
            refused_before = self.commit(number, saved.staged).await?;
        }
        loop {
            let Message { rows, through, signal } = self.inlet.next().await?;
            let first = rows.as_ref().map_or(through, |rows| stamp_of(rows, 0));
            self.send_errors(refused_before.take(), first).await?;
            if let Some(rows) = rows {
                self.accept(rows).await?;
            }
            let signal = signal.filter(|signal| signal.is_cut());
            let has_staged = self.staging.as_ref().is_some_and(|staging| !staging.rows.is_empty());
            // Staged rows cannot wait for the last checkpoint, as `.errors` has ended by then.
            if signal.is_some_and(Signal::is_last) && has_staged {
                self.keeper.hurry();
                self.keeper.asked().await?;
            }
            if signal == Some(Signal::Barrier) || signal.is_some() && has_staged {
                number = self.keeper.number();
                self.cut(Signal::Barrier, number, through).await?;
            }
            match signal {
                Some(last) if last.is_last() => return self.cut(last, number, through).await,
                Some(_) => {}
                None => {
                    if self.inlet.is_drained() {
                        self.line.flush().await?;
                    }
                    self.send(None, None, through, None).await?;
                }
            }
        }
    }

    async fn accept(&mut self, rows: Batch) -> Flow {
        for rows in rows.pieces(self.rows_per_write) {
            let through = stamp_of(&rows, rows.len() - 1);
            let (refusals, replies) = match &mut self.staging {
                None => {
                    let Some(written) = self.line.write(&rows).await? else { continue };
                    self.results.delivered(rows.len(), &written.refusals);
                    let replies = self.results.replies(&rows, &written)?;
                    (written.refusals, replies)
                }
                Some(staging) => {
                    let refusals = self.line.screen(&rows).await?;
                    let before = staging.bytes;
                    if let Some(kept) = results::without(&rows, &refusals)? {
                        staging.bytes += kept.bytes();
                        staging.rows.push(kept);
                    }
                    if (before..staging.bytes).contains(&MOST_STAGED_BYTES) {
                        self.keeper.hurry();
                    }
                    self.results.delivered(refusals.len(), &refusals);
                    (refusals, None)
                }
            };
            let errors = self.results.errors(&rows, &refusals)?;
            if errors.is_some() || replies.is_some() {
                self.send(errors, replies, through, None).await?;
            }
        }
        Ok(())
    }

    async fn cut(&mut self, signal: Signal, number: u64, through: Stamp) -> Flow {
        let staged = Batch::concat(self.staging.as_mut().map(take).unwrap_or_default().rows)?;
        let bookmark = if self.keeper.saves() {
            self.line.secure().await?
        } else {
            self.line.flush().await.map(|()| None)?
        };
        let saved = SavedSink { since: self.since, number, bookmark, staged: staged.clone() };
        self.keeper.give(signal, vec![(self.line.name().into(), Piece::Sink(saved))]);
        self.send(None, None, through, Some(signal)).await?;
        if staged.is_some() {
            self.keeper.completed().await?;
            let refused = self.commit(number, staged).await?;
            self.send_errors(refused, through).await?;
        }
        Ok(())
    }

    /// Returns the rows for `.errors`.
    async fn commit(&mut self, number: u64, staged: Option<Batch>) -> Flow<Option<Batch>> {
        let pieces = staged.iter().flat_map(|rows| rows.pieces(self.outlets.batch_rows)).collect();
        let refusals: Vec<Refusal> = self.line.commit(number, pieces).await?;
        let Some(staged) = staged else { return Ok(None) };
        self.results.delivered(staged.len(), &refusals);
        self.results.errors(&staged, &refusals)
    }

    /// For rows whose own place in the stream has passed.
    async fn send_errors(&mut self, errors: Option<Batch>, at: Stamp) -> Flow {
        let Some(errors) = errors else { return Ok(()) };
        self.send(Some(restamped(errors, at)), None, at, None).await
    }

    async fn send(
        &mut self,
        errors: Option<Batch>,
        replies: Option<Batch>,
        through: Stamp,
        signal: Option<Signal>,
    ) -> Flow {
        self.outlets.send(vec![errors, replies], through, signal).await
    }
}
