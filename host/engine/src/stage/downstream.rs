//! The nodes that are chained behind a task's head, and the way out of the stage.

use std::mem::take;

use contextor_model::plan::StreamId;
use tokio::sync::mpsc;

use super::gather::{self, Piece, Progress};
use super::operator::Outputs;
use super::unit::Unit;
use crate::batch::Batch;
use crate::edge::Outlets;
use crate::error::{Flow, Halt};
use crate::key::Key;
use crate::order::{Rank, first_rank};
use crate::tap::PlanTaps;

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
            exit,
            taps,
            batch_rows,
        }
    }

    /// Runs the head's outputs through the chain, depth first, so that little waits at any time. Whatever the
    /// head makes later must not rank before them.
    pub async fn feed(&mut self, outputs: Outputs) -> Flow {
        let mut waiting = Vec::new();
        self.distribute(outputs, &mut waiting);
        while let Some((follower, rows)) = waiting.pop() {
            let (outputs, handled) =
                self.followers[follower].operator.execute(&rows.first(self.batch_rows))?;
            waiting.extend(rows.after(handled).map(|rest| (follower, rest)));
            self.distribute(outputs, &mut waiting);
            self.relieve(waiting.iter().map(|(_, rows)| rows)).await?;
        }
        Ok(())
    }

    fn distribute(&mut self, outputs: Outputs, waiting: &mut Vec<(usize, Batch)>) {
        for (stream, batch) in outputs {
            self.taps.of(stream).inspect(|tap| tap.offer(&batch));
            let readers =
                (0..self.followers.len()).filter(|at| self.followers[*at].operator.node.inputs[0] == stream);
            waiting.extend(readers.map(|follower| (follower, batch.clone())));
            if let Some(exit) = self.leaving.iter().position(|leaving| *leaving == stream) {
                self.collected_rows += batch.len();
                self.collected[exit].push(batch);
            }
        }
    }

    /// Hands over if much has collected. All later rows come of those that are `waiting`, or rank after them.
    pub async fn relieve(&mut self, waiting: impl Iterator<Item = &Batch>) -> Flow {
        let earliest = waiting.filter(|_| self.collected_rows > MOST_COLLECTED).map(first_rank).min();
        match earliest {
            Some(Rank { stamp, tie, key }) => {
                self.hand_over(Rank { stamp, tie, key: Key::from_slice(key) }).await
            }
            None => Ok(()),
        }
    }

    /// Sends on what there is, in the middle of a work that gives many rows. Nothing later ranks before `rank`.
    pub async fn hand_over(&mut self, rank: Rank<Key>) -> Flow {
        self.pass_on(Progress::Reached(rank)).await
    }

    pub async fn pass_on(&mut self, progress: Progress) -> Flow {
        self.collected_rows = 0;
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
