//! Runs the operators that follow a task's head, and sends the results that leave the chain.

use std::mem::take;

use contextor_model::plan::StreamId;
use tokio::sync::mpsc;

use super::gather::{self, Progress, TaskOutput};
use super::operator::Operator;
use crate::channel::OutputGates;
use crate::data::{Batch, BatchQueue, Key, Rank, first_rank, last_rank, merge_ranked, rows_up_to_rank};
use crate::error::{Result, TaskError};
use crate::operator::{Output, Outputs};
use crate::runtime::PlanTaps;

/// Past this many collected rows, the task flushes them before the end of their work item.
const MAX_COLLECTED_ROWS: usize = 1 << 16;

pub enum ChainExit {
    Direct(OutputGates),
    Gathered(mpsc::Sender<TaskOutput>),
}

pub struct ChainOutput {
    pub followers: Vec<Operator>,
    leaving: Vec<StreamId>,
    /// The results so far, for each stream in `leaving`.
    collected: Vec<Vec<Batch>>,
    collected_rows: usize,
    /// The head's late and rejected rows, for each stream in `leaving`. They wait for results that rank before them.
    with_sender: Vec<BatchQueue>,
    exit: ChainExit,
    taps: PlanTaps,
    pub batch_rows: usize,
}

impl ChainOutput {
    pub fn new(
        followers: Vec<Operator>,
        leaving: &[StreamId],
        exit: ChainExit,
        taps: PlanTaps,
        batch_rows: usize,
    ) -> Self {
        let collected = leaving.iter().map(|_| Vec::new()).collect();
        ChainOutput {
            followers,
            leaving: leaving.into(),
            collected,
            collected_rows: 0,
            with_sender: leaving.iter().map(|_| BatchQueue::default()).collect(),
            exit,
            taps,
            batch_rows,
        }
    }

    /// Gives rows, such as resent dead letters, to one operator behind the head.
    pub async fn process_in_follower(&mut self, follower: usize, rows: Batch) -> Result {
        let mut waiting = Vec::new();
        self.offer(follower, rows, &mut waiting)?;
        self.process_pending(waiting).await
    }

    async fn process_pending(&mut self, mut waiting: Vec<(usize, Batch)>) -> Result {
        while let Some((follower, rows)) = waiting.pop() {
            let (outputs, handled) =
                self.followers[follower].runner.process_batch(&rows.first(self.batch_rows))?;
            waiting.extend(rows.after(handled).map(|rest| (follower, rest)));
            self.distribute(outputs, &mut waiting)?;
            self.flush_if_full(waiting.iter().map(|(_, rows)| rows)).await?;
        }
        Ok(())
    }

    /// Takes rows for the head's `.late` and `.errors`, which no follower reads.
    pub fn add_diverted(&mut self, outputs: Outputs) {
        for (stream, batch) in outputs {
            self.taps.of(stream).inspect(|tap| tap.offer(&batch));
            self.exit_of(stream).inspect(|exit| self.with_sender[*exit].extend([batch]));
        }
    }

    fn exit_of(&self, stream: StreamId) -> Option<usize> {
        self.leaving.iter().position(|leaving| *leaving == stream)
    }

    fn distribute(&mut self, outputs: Outputs, waiting: &mut Vec<(usize, Batch)>) -> Result {
        for (stream, batch) in outputs {
            self.taps.of(stream).inspect(|tap| tap.offer(&batch));
            for follower in 0..self.followers.len() {
                if self.followers[follower].runner.node.inputs[0] == stream {
                    self.offer(follower, batch.clone(), waiting)?;
                }
            }
            if let Some(exit) = self.exit_of(stream) {
                self.collected_rows += batch.len();
                self.collected[exit].push(batch.compacted()?);
            }
        }
        Ok(())
    }

    fn offer(&mut self, follower: usize, rows: Batch, waiting: &mut Vec<(usize, Batch)>) -> Result {
        let Operator { runner, reorder: Some(reorder), .. } = &mut self.followers[follower] else {
            waiting.push((follower, rows));
            return Ok(());
        };
        let (admitted, late) = reorder.admit(runner, Some(rows), &[], i64::MIN)?;
        waiting.extend(admitted.map(|rows| (follower, rows)));
        self.distribute(late, waiting)
    }

    pub fn is_full(&self) -> bool {
        self.collected_rows > MAX_COLLECTED_ROWS
    }

    /// Flushes if many rows have collected. No later result may rank before the rows in `waiting`.
    pub async fn flush_if_full(&mut self, waiting: impl Iterator<Item = &Batch>) -> Result {
        match waiting.filter(|_| self.is_full()).map(first_rank).min() {
            Some(earliest) => self.flush_before(earliest.owned()).await,
            None => Ok(()),
        }
    }

    pub async fn flush(&mut self, progress: Progress) -> Result {
        self.collected_rows = 0;
        for (collected, with_sender) in self.collected.iter_mut().zip(&mut self.with_sender) {
            let mut due = Vec::new();
            let leading = |rows: &Batch| match &progress {
                Progress::Reached(rank) => rows_up_to_rank(
                    rows,
                    collected.last().map(last_rank).into_iter().fold(rank.borrowed(), Ord::max),
                ),
                Progress::Done { .. } => rows.len(),
            };
            with_sender.release(leading, &mut due);
            if !due.is_empty() {
                due.append(collected);
                collected.extend(merge_ranked(due)?);
            }
        }
        let rows = self.collected.iter_mut().map(take);
        match &self.exit {
            ChainExit::Gathered(task_outputs) => task_outputs
                .send(TaskOutput { rows: rows.collect(), progress })
                .await
                .map_err(|_| TaskError::Disconnected),
            ChainExit::Direct(gates) => {
                let rows = rows
                    .map(|batches| Ok(Batch::concat(batches)?.map(gather::leaving)))
                    .collect::<Result<_>>()?;
                match progress {
                    Progress::Reached(rank) => gates.send(rows, rank.position, None).await,
                    Progress::Done { frontier, signal } => gates.send(rows, frontier, signal).await,
                }
            }
        }
    }
}

impl Output for ChainOutput {
    /// Runs the head's results through the chain, depth first, so that few rows wait at any time.
    async fn collect(&mut self, outputs: Outputs) -> Result {
        let mut waiting = Vec::new();
        self.distribute(outputs, &mut waiting)?;
        self.process_pending(waiting).await
    }

    async fn flush_before(&mut self, rank: Rank<Key>) -> Result {
        self.flush(Progress::Reached(rank)).await
    }
}
