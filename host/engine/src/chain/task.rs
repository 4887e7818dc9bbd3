//! One task: an instance of every node in the chain, for its share of the keys.

use std::mem::take;

use contextor_model::plan::StreamId;

use super::gather::Progress;
use super::operator::{Pace, Unit};
use super::output::{Downstream, Exit};
use crate::channel::Signal;
use crate::checkpoint::{Keeper, Piece};
use crate::data::order::first_rank;
use crate::error::Flow;
use crate::operator::{Collect, Work};
use crate::runtime::options::RunOptions;
use crate::runtime::tick_demand::Deadline;

pub struct Task {
    head: Unit,
    downstream: Downstream,
    keeper: Keeper,
    deadline: Deadline,
    /// At each barrier, plugins get new instances.
    moves_state: bool,
}

impl Task {
    pub fn new(
        mut units: Vec<Unit>,
        leaving: &[StreamId],
        exit: Exit,
        options: RunOptions,
        deadline: Deadline,
        keeper: Keeper,
    ) -> Task {
        let chained = units[1..].iter().map(|unit| unit.operator.node.inputs[0]);
        let read: Vec<StreamId> = chained.chain(leaving.iter().copied()).collect();
        units.iter_mut().for_each(|unit| unit.operator.read = read.clone());
        let head = units.remove(0);
        let taps = head.operator.taps.clone();
        let downstream = Downstream::new(units, leaving, exit, taps, options.batch_rows);
        Task { head, downstream, keeper, deadline, moves_state: options.barrier_every.is_some() }
    }

    fn units(&mut self) -> impl Iterator<Item = &mut Unit> {
        [&mut self.head].into_iter().chain(&mut self.downstream.followers)
    }

    pub fn into_units(self) -> Vec<Unit> {
        [self.head].into_iter().chain(self.downstream.followers).collect()
    }

    /// Says whether more is to come.
    pub async fn handle(&mut self, mut work: Work) -> Flow<bool> {
        self.units().try_for_each(|unit| unit.open(&work.opened))?;
        if let Some(rows) = work.rows.take_if(|_| work.entry > 0) {
            self.downstream.feed_follower(work.entry - 1, rows).await?;
        }
        let diverted = self.head.admit(&mut work)?;
        self.downstream.add_diverted(diverted);
        if work.signal == Some(Signal::End) {
            self.release_held_rows(&mut work).await?;
        }
        self.run_head(&mut work).await?;
        self.deadline.set(self.head.next_due());
        let signal = work.signal.filter(|signal| signal.is_cut());
        self.downstream.pass_on(Progress::Done { through: work.through, signal }).await?;
        let Some(signal) = signal else { return Ok(true) };
        self.on_barrier(signal, &work).map(|()| !signal.is_last())
    }

    /// Snapshots every operator, after the results of `work` have been sent on.
    fn on_barrier(&mut self, signal: Signal, work: &Work) -> Flow {
        if self.moves_state && signal == Signal::Barrier {
            self.units().try_for_each(|unit| unit.operator.guard.renew())?;
        }
        let save = |unit: &mut Unit| {
            let saved = unit.save(&work.residents, work.through.now, work.latest_time)?;
            Ok((unit.operator.node.name.clone(), Piece::Keys(saved)))
        };
        let pieces =
            if self.keeper.saves() { self.units().map(save).collect::<Flow<_>>()? } else { Vec::new() };
        self.keeper.give(signal, pieces);
        Ok(())
    }

    /// They come after the last rows of the input, and before its end.
    async fn release_held_rows(&mut self, work: &mut Work) -> Flow {
        let Some(reorderer) = &mut self.head.reorderer else { return Ok(()) };
        let mut held = reorderer.drain(work.through);
        let (rows, opened, retired) = (work.rows.take(), take(&mut work.opened), take(&mut work.retired));
        let idle = || Work::idle(work.through, None, work.latest_time);
        self.run_head(&mut Work { rows, opened, retired, ..idle() }).await?;
        while let Some(rows) = held.next_batch(&self.head.operator.node, self.downstream.batch_rows)? {
            self.downstream.hand_over(first_rank(&rows).owned()).await?;
            self.run_head(&mut Work { rows: Some(rows), ..idle() }).await?;
        }
        Ok(())
    }

    async fn run_head(&mut self, work: &mut Work) -> Flow {
        let Task { head: Unit { operator: head, pace, .. }, downstream, .. } = self;
        match pace {
            Pace::Rows => {
                let (mut misdirected, mut done) = (take(&mut work.misdirected).into_iter().peekable(), 0);
                while let Some(rows) = work.rows.take() {
                    let (outputs, handled) = match misdirected.next_if(|(row, _)| *row == done) {
                        Some((_, reason)) => (head.refuse(&rows.first(1), &reason)?, 1),
                        None => {
                            let sound = misdirected.peek().map_or(usize::MAX, |(row, _)| row - done);
                            head.execute(&rows.first(downstream.batch_rows.min(sound)))?
                        }
                    };
                    (work.rows, done) = (rows.after(handled), done + handled);
                    downstream.feed(outputs).await?;
                    downstream.relieve(work.rows.iter()).await?;
                }
                Ok(())
            }
            Pace::Timers(timers) => timers.handle(head, work, downstream).await,
            Pace::Windows(windower) => windower.handle(head, work, downstream).await,
        }
    }
}
