//! The nodes that are chained behind a task's head, and the way out of the stage.

use std::mem::take;

use contextor_model::plan::StreamId;
use tokio::sync::mpsc;

use super::gather::{self, Piece, Progress};
use super::operator::Unit;
use crate::channel::Outlets;
use crate::data::batch::{Batch, Waiting};
use crate::data::key::Key;
use crate::data::order::{Rank, first_rank, last_rank, merge_ranked, rows_through_rank};
use crate::error::{Flow, Halt};
use crate::operator::{Collect, Outputs};
use crate::runtime::tap::PlanTaps;

/// More rows than this are sent on without waiting for the end of the work that gives them.
const MOST_COLLECTED: usize = 1 << 16;

pub enum Exit {
    Direct(Outlets),
    Gathered(mpsc::Sender<Piece>),
}

pub struct Downstream {
    pub followers: Vec<Unit>,
    leaving: Vec<StreamId>,
    /// For each of those.
    collected: Vec<Vec<Batch>>,
    collected_rows: usize,
    /// For each of those, the rows that the head has not admitted. They are known before its results are.
    diverted: Vec<Waiting>,
    exit: Exit,
    taps: PlanTaps,
    pub batch_rows: usize,
}

impl Downstream {
    pub fn new(
        followers: Vec<Unit>,
        leaving: &[StreamId],
        exit: Exit,
        taps: PlanTaps,
        batch_rows: usize,
    ) -> Self {
        let collected = leaving.iter().map(|_| Vec::new()).collect();
        Downstream {
            followers,
            leaving: leaving.into(),
            collected,
            collected_rows: 0,
            diverted: leaving.iter().map(|_| Waiting::default()).collect(),
            exit,
            taps,
            batch_rows,
        }
    }

    /// For rows that only this follower is to get.
    pub async fn feed_follower(&mut self, follower: usize, rows: Batch) -> Flow {
        let mut waiting = Vec::new();
        self.offer(follower, rows, &mut waiting)?;
        self.work_off(waiting).await
    }

    async fn work_off(&mut self, mut waiting: Vec<(usize, Batch)>) -> Flow {
        while let Some((follower, rows)) = waiting.pop() {
            let (outputs, handled) =
                self.followers[follower].operator.execute(&rows.first(self.batch_rows))?;
            waiting.extend(rows.after(handled).map(|rest| (follower, rest)));
            self.distribute(outputs, &mut waiting)?;
            self.relieve(waiting.iter().map(|(_, rows)| rows)).await?;
        }
        Ok(())
    }

    /// For the head's `.late` and `.errors`, which no follower reads.
    pub fn add_diverted(&mut self, outputs: Outputs) {
        for (stream, batch) in outputs {
            self.taps.of(stream).inspect(|tap| tap.offer(&batch));
            self.exit_of(stream).inspect(|exit| self.diverted[*exit].extend([batch]));
        }
    }

    fn exit_of(&self, stream: StreamId) -> Option<usize> {
        self.leaving.iter().position(|leaving| *leaving == stream)
    }

    fn distribute(&mut self, outputs: Outputs, waiting: &mut Vec<(usize, Batch)>) -> Flow {
        for (stream, batch) in outputs {
            self.taps.of(stream).inspect(|tap| tap.offer(&batch));
            for follower in 0..self.followers.len() {
                if self.followers[follower].operator.node.inputs[0] == stream {
                    self.offer(follower, batch.clone(), waiting)?;
                }
            }
            if let Some(exit) = self.exit_of(stream) {
                self.collected_rows += batch.len();
                self.collected[exit].push(batch);
            }
        }
        Ok(())
    }

    fn offer(&mut self, follower: usize, rows: Batch, waiting: &mut Vec<(usize, Batch)>) -> Flow {
        let Unit { operator, reorderer: Some(reorderer), .. } = &mut self.followers[follower] else {
            waiting.push((follower, rows));
            return Ok(());
        };
        let (admitted, late) = reorderer.admit(operator, Some(rows), &[], i64::MIN)?;
        waiting.extend(admitted.map(|rows| (follower, rows)));
        self.distribute(late, waiting)
    }

    pub fn has_much(&self) -> bool {
        self.collected_rows > MOST_COLLECTED
    }

    /// Hands over if much has collected. All later rows come of those that are `waiting`, or rank after them.
    pub async fn relieve(&mut self, waiting: impl Iterator<Item = &Batch>) -> Flow {
        match waiting.filter(|_| self.has_much()).map(first_rank).min() {
            Some(earliest) => self.hand_over(earliest.owned()).await,
            None => Ok(()),
        }
    }

    pub async fn pass_on(&mut self, progress: Progress) -> Flow {
        self.collected_rows = 0;
        for (collected, diverted) in self.collected.iter_mut().zip(&mut self.diverted) {
            let mut due = Vec::new();
            let leading = |rows: &Batch| match &progress {
                Progress::Reached(rank) => rows_through_rank(
                    rows,
                    collected.last().map(last_rank).into_iter().fold(rank.borrowed(), Ord::max),
                ),
                Progress::Done { .. } => rows.len(),
            };
            diverted.release(leading, &mut due);
            if !due.is_empty() {
                due.append(collected);
                collected.extend(merge_ranked(due)?);
            }
        }
        let rows = self.collected.iter_mut().map(take);
        match &self.exit {
            Exit::Gathered(pieces) => {
                pieces.send(Piece { rows: rows.collect(), progress }).await.map_err(|_| Halt::Unplugged)
            }
            Exit::Direct(outlets) => {
                let rows = rows
                    .map(|batches| Ok(Batch::concat(batches)?.map(gather::leaving)))
                    .collect::<Flow<_>>()?;
                match progress {
                    Progress::Reached(rank) => outlets.send(rows, rank.stamp, None).await,
                    Progress::Done { through, signal } => outlets.send(rows, through, signal).await,
                }
            }
        }
    }
}

impl Collect for Downstream {
    /// Runs the head's results through the chain, depth first, so that few rows wait at any time.
    async fn feed(&mut self, outputs: Outputs) -> Flow {
        let mut waiting = Vec::new();
        self.distribute(outputs, &mut waiting)?;
        self.work_off(waiting).await
    }

    async fn hand_over(&mut self, rank: Rank<Key>) -> Flow {
        self.pass_on(Progress::Reached(rank)).await
    }
}
