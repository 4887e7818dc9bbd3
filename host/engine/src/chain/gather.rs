//! Merges the results of a stage's tasks, one message's worth at a time.

use tokio::sync::mpsc;

use crate::channel::{Outlets, Signal};
use crate::data::batch::{Batch, Hidden, Waiting};
use crate::data::key::Key;
use crate::data::order::{Rank, Stamp, merge_ranked, rows_through_rank};
use crate::error::{Flow, Halt};

/// Some of a task's results for one work.
pub struct Piece {
    /// For each stream that leaves the stage.
    pub rows: Vec<Vec<Batch>>,
    pub progress: Progress,
}

#[derive(Clone)]
pub enum Progress {
    /// More is to come, none of it before this.
    Reached(Rank<Key>),
    Done {
        through: Stamp,
        signal: Option<Signal>,
    },
}

/// What is known only inside a stage stays there.
pub fn leaving(batch: Batch) -> Batch {
    batch.with(Hidden::Slot, None).with(Hidden::Tie, None)
}

struct Lane {
    pieces: mpsc::Receiver<Piece>,
    waiting: Vec<Waiting>,
}

impl Lane {
    async fn receive(&mut self) -> Flow<Progress> {
        let piece = self.pieces.recv().await.ok_or(Halt::Unplugged)?;
        self.waiting.iter_mut().zip(piece.rows).for_each(|(waiting, batches)| waiting.extend(batches));
        Ok(piece.progress)
    }
}

pub async fn run(tasks: Vec<mpsc::Receiver<Piece>>, outlets: Outlets) -> Flow {
    let lane =
        |pieces| Lane { pieces, waiting: outlets.outlets.iter().map(|_| Waiting::default()).collect() };
    let mut lanes: Vec<Lane> = tasks.into_iter().map(lane).collect();
    loop {
        let mut progress = Vec::new();
        for lane in &mut lanes {
            progress.push(lane.receive().await?);
        }
        while let Some((limit, hindmost)) = hindmost(&progress) {
            let rows = release(&mut lanes, |batch| rows_through_rank(batch, limit.borrowed()))?;
            outlets.send(rows, limit.stamp, None).await?;
            progress[hindmost] = lanes[hindmost].receive().await?;
        }
        if let Progress::Done { through, signal } = progress[0] {
            outlets.send(release(&mut lanes, Batch::len)?, through, signal).await?;
            if signal.is_some_and(Signal::is_last) {
                return Ok(());
            }
        }
    }
}

fn hindmost(progress: &[Progress]) -> Option<(Rank<Key>, usize)> {
    let unfinished = progress.iter().enumerate().filter_map(|(task, progress)| match progress {
        Progress::Reached(rank) => Some((rank, task)),
        Progress::Done { .. } => None,
    });
    unfinished.min().map(|(rank, task)| (rank.clone(), task))
}

fn release(lanes: &mut [Lane], leading: impl Fn(&Batch) -> usize) -> Flow<Vec<Option<Batch>>> {
    let streams = lanes[0].waiting.len();
    let stream = |stream: usize| {
        let mut released = Vec::new();
        lanes.iter_mut().for_each(|lane| lane.waiting[stream].release(&leading, &mut released));
        Ok(merge_ranked(released)?.map(leaving))
    };
    (0..streams).map(stream).collect()
}
