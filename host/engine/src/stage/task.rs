//! One task: an instance of every node in the chain, for its share of the keys.

use std::mem::take;
use std::sync::Arc;

use contextor_model::plan::{Plan, StreamId};
use tokio::sync::mpsc;

use super::gather::{self, Piece, Progress};
use super::operator::{Operator, Outputs};
use super::timers::Timers;
use super::{Chain, Work};
use crate::batch::Batch;
use crate::edge::{Outlets, Signal};
use crate::error::{Error, Flow, Halt};
use crate::key::Key;
use crate::meter::Meter;
use crate::order::Rank;
use crate::run::Options;
use crate::window::Windower;

pub struct Task {
    head: Operator,
    pace: Pace,
    downstream: Downstream,
}

/// What makes the head's plugin run.
enum Pace {
    Rows,
    Timers(Timers),
    Windows(Box<Windower>),
}

pub enum Exit {
    Direct(Outlets),
    Gathered(mpsc::Sender<Piece>),
}

/// The rest of the chain, and the way out of the stage.
pub struct Downstream {
    followers: Vec<Operator>,
    leaving: Vec<StreamId>,
    /// For each of those.
    collected: Vec<Vec<Batch>>,
    exit: Exit,
    batch_rows: usize,
}

impl Task {
    pub fn prepare(
        plan: &Plan,
        chain: &Chain,
        meters: &[Arc<Meter>],
        leaving: &[StreamId],
        exit: Exit,
        options: Options,
    ) -> Result<Task, Error> {
        let read: Vec<StreamId> =
            chain.nodes[1..].iter().map(|(_, node)| node.inputs[0]).chain(leaving.iter().copied()).collect();
        let operators = chain
            .nodes
            .iter()
            .map(|(place, node)| Operator::prepare(node.clone(), meters[*place].clone(), read.clone()));
        let mut followers: Vec<Operator> = operators.collect::<Result<_, _>>()?;
        let (head, node) = (followers.remove(0), chain.head());
        let pace = match &node.window {
            Some(window) => {
                let by_arrival = node.inputs.iter().all(|input| plan.streams[*input].timing.by_arrival);
                Pace::Windows(Box::new(Windower::new(node, window, by_arrival, options)))
            }
            None if node.shape.timers => Pace::Timers(Timers::default()),
            None => Pace::Rows,
        };
        let collected = leaving.iter().map(|_| Vec::new()).collect();
        let downstream = Downstream {
            followers,
            leaving: leaving.into(),
            collected,
            exit,
            batch_rows: options.batch_rows,
        };
        Ok(Task { head, pace, downstream })
    }

    /// Returns the signal that it passed on.
    pub async fn handle(&mut self, mut work: Work) -> Flow<Option<Signal>> {
        let Task { head, pace, downstream } = self;
        for operator in downstream.followers.iter_mut().chain([&mut *head]) {
            operator.open(&work.opened)?;
        }
        match pace {
            Pace::Rows => {
                for rows in work
                    .rows
                    .take()
                    .iter()
                    .flat_map(|rows| rows.pieces(downstream.batch_rows))
                    .collect::<Vec<_>>()
                {
                    downstream.feed(head.execute(&rows)?)?;
                }
            }
            Pace::Timers(timers) => {
                downstream.feed(timers.handle(head, &mut work, downstream.batch_rows)?)?
            }
            Pace::Windows(windower) => windower.handle(head, &mut work, downstream).await?,
        }
        if work.signal == Some(Signal::Barrier) {
            let partials =
                if let Pace::Windows(windower) = pace { windower.partials_in_use() } else { Vec::new() };
            head.renew(&partials)?;
            downstream.followers.iter_mut().try_for_each(|follower| follower.renew(&[]))?;
        }
        let signal = work.signal.filter(|signal| !matches!(signal, Signal::InputEnded(_)));
        downstream.pass_on(Progress::Done { through: work.through, signal }).await?;
        Ok(signal)
    }
}

impl Downstream {
    /// Runs a node's outputs through the nodes that are chained to them.
    pub fn feed(&mut self, outputs: Outputs) -> Flow {
        let mut waiting = std::collections::VecDeque::from(outputs);
        while let Some((stream, batch)) = waiting.pop_front() {
            for follower in self.followers.iter_mut().filter(|follower| follower.node.inputs[0] == stream) {
                for rows in batch.pieces(self.batch_rows) {
                    waiting.extend(follower.execute(&rows)?);
                }
            }
            if let Some(exit) = self.leaving.iter().position(|leaving| *leaving == stream) {
                self.collected[exit].push(batch);
            }
        }
        Ok(())
    }

    /// Sends on what there is, in the middle of a work that gives many rows. Nothing later ranks before `rank`.
    pub async fn hand_over(&mut self, rank: Rank<Key>) -> Flow {
        self.pass_on(Progress::Reached(rank)).await
    }

    async fn pass_on(&mut self, progress: Progress) -> Flow {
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
