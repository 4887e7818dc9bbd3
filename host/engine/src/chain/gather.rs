//! Merges the results of a chain's parallel tasks by rank, one input message at a time.

use tokio::sync::mpsc;

use crate::channel::{OutputGates, Signal};
use crate::data::{Batch, BatchQueue, Hidden, Key, Position, Rank, merge_ranked, rows_up_to_rank};
use crate::error::{Result, TaskError};

/// Some of a task's results for one work item.
pub struct TaskOutput {
    /// The batches of each stream that leaves the chain.
    pub rows: Vec<Vec<Batch>>,
    pub progress: Progress,
}

#[derive(Clone)]
pub enum Progress {
    /// More results follow for this work item, and none of them ranks before this.
    Reached(Rank<Key>),
    Done {
        frontier: Position,
        signal: Option<Signal>,
    },
}

/// Removes the hidden columns that have a meaning only inside a chain.
pub fn leaving(batch: Batch) -> Batch {
    batch.with(Hidden::Slot, None).with(Hidden::Tie, None)
}

struct TaskChannel {
    task_outputs: mpsc::Receiver<TaskOutput>,
    waiting: Vec<BatchQueue>,
}

impl TaskChannel {
    async fn receive(&mut self) -> Result<Progress> {
        let task_output = self.task_outputs.recv().await.ok_or(TaskError::Disconnected)?;
        self.waiting.iter_mut().zip(task_output.rows).for_each(|(waiting, batches)| waiting.extend(batches));
        Ok(task_output.progress)
    }
}

pub async fn run(tasks: Vec<mpsc::Receiver<TaskOutput>>, gates: OutputGates) -> Result {
    let channel = |task_outputs| TaskChannel {
        task_outputs,
        waiting: gates.gates.iter().map(|_| BatchQueue::default()).collect(),
    };
    let mut channels: Vec<TaskChannel> = tasks.into_iter().map(channel).collect();
    loop {
        let mut progress = Vec::new();
        for channel in &mut channels {
            progress.push(channel.receive().await?);
        }
        while let Some((limit, slowest)) = slowest(&progress) {
            let rows = release(&mut channels, |batch| rows_up_to_rank(batch, limit.borrowed()))?;
            gates.send(rows, limit.position, None).await?;
            progress[slowest] = channels[slowest].receive().await?;
        }
        if let Progress::Done { frontier, signal } = progress[0] {
            gates.send(release(&mut channels, Batch::len)?, frontier, signal).await?;
            if signal.is_some_and(Signal::is_last) {
                return Ok(());
            }
        }
    }
}

fn slowest(progress: &[Progress]) -> Option<(Rank<Key>, usize)> {
    let unfinished = progress.iter().enumerate().filter_map(|(task, progress)| match progress {
        Progress::Reached(rank) => Some((rank, task)),
        Progress::Done { .. } => None,
    });
    unfinished.min().map(|(rank, task)| (rank.clone(), task))
}

fn release(channels: &mut [TaskChannel], leading: impl Fn(&Batch) -> usize) -> Result<Vec<Option<Batch>>> {
    let streams = channels[0].waiting.len();
    let stream = |stream: usize| {
        let mut released = Vec::new();
        channels.iter_mut().for_each(|channel| channel.waiting[stream].release(&leading, &mut released));
        Ok(merge_ranked(released)?.map(leaving))
    };
    (0..streams).map(stream).collect()
}
