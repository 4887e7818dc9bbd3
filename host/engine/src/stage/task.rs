//! One task: an instance of every node in the chain, for its share of the keys.

use std::sync::Arc;

use contextor_model::plan::{Plan, StreamId};

use super::downstream::{Downstream, Exit};
use super::gather::Progress;
use super::operator::Operator;
use super::timers::Timers;
use super::{Chain, Work};
use crate::checkpoint::Keeper;
use crate::edge::Signal;
use crate::error::{Error, Flow};
use crate::meter::Meter;
use crate::run::Options;
use crate::window::Windower;

pub struct Task {
    pub(super) head: Operator,
    pub(super) pace: Pace,
    pub(super) downstream: Downstream,
    pub(super) keeper: Keeper,
    /// At each barrier, plugins get new instances.
    moves_state: bool,
}

/// What makes the head's plugin run.
pub(super) enum Pace {
    Rows,
    Timers(Timers),
    Windows(Box<Windower>),
}

impl Task {
    pub fn prepare(
        plan: &Plan,
        chain: &Chain,
        meters: &[Arc<Meter>],
        leaving: &[StreamId],
        exit: Exit,
        options: Options,
        keeper: Keeper,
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
        let downstream = Downstream::new(followers, leaving, exit, options.batch_rows);
        Ok(Task { head, pace, downstream, keeper, moves_state: options.barrier_every.is_some() })
    }

    /// Returns the signal that it passed on.
    pub async fn handle(&mut self, mut work: Work) -> Flow<Option<Signal>> {
        let Task { head, pace, downstream, .. } = self;
        for operator in downstream.followers.iter_mut().chain([&mut *head]) {
            operator.open(&work.opened)?;
        }
        match pace {
            Pace::Rows => {
                while let Some(rows) = work.rows.take() {
                    let (outputs, handled) = head.execute(&rows.first(downstream.batch_rows))?;
                    work.rows = rows.after(handled);
                    downstream.feed(outputs).await?;
                    downstream.relieve(work.rows.iter()).await?;
                }
            }
            Pace::Timers(timers) => {
                downstream.feed(timers.handle(head, &mut work, downstream.batch_rows)?).await?
            }
            Pace::Windows(windower) => windower.handle(head, &mut work, downstream).await?,
        }
        if self.moves_state && work.signal == Some(Signal::Barrier) {
            let partials =
                if let Pace::Windows(windower) = pace { windower.partials_in_use() } else { Vec::new() };
            head.renew(&partials)?;
            downstream.followers.iter_mut().try_for_each(|follower| follower.renew(&[]))?;
        }
        let signal = work.signal.filter(|signal| signal.is_cut());
        downstream.pass_on(Progress::Done { through: work.through, signal }).await?;
        if let Some(signal) = signal {
            let pieces = if self.keeper.saves() { self.save(&work)? } else { Vec::new() };
            self.keeper.give(signal, pieces);
        }
        Ok(signal)
    }
}
