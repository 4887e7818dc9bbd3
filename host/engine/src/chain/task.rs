//! A task: one parallel instance of an operator chain, which handles a share of the keys.

use std::mem::take;

use contextor_model::plan::StreamId;

use super::footprint::StateMonitor;
use super::gather::Progress;
use super::operator::{Operator, OperatorKind};
use super::output::{ChainExit, ChainOutput};
use crate::channel::Signal;
use crate::checkpoint::{CheckpointHandle, Coverage, Snapshot, Snapshots};
use crate::data::first_rank;
use crate::error::Result;
use crate::operator::{KeyChanges, Output, WorkItem};
use crate::runtime::{Deadline, RunOptions};

pub struct ChainTask {
    head: Operator,
    output: ChainOutput,
    checkpoints: CheckpointHandle,
    deadline: Deadline,
    monitor: StateMonitor,
    /// Whether each barrier moves the plugins' state to new instances, as `barrier_every` asks.
    renews_instances: bool,
}

impl ChainTask {
    pub fn new(
        mut operators: Vec<Operator>,
        leaving: &[StreamId],
        exit: ChainExit,
        options: RunOptions,
        deadline: Deadline,
        checkpoints: CheckpointHandle,
        monitor: StateMonitor,
    ) -> ChainTask {
        let chained = operators[1..].iter().map(|operator| operator.runner.node.inputs[0]);
        let read: Vec<StreamId> = chained.chain(leaving.iter().copied()).collect();
        operators.iter_mut().for_each(|operator| operator.runner.read = read.clone());
        let head = operators.remove(0);
        let taps = head.runner.taps.clone();
        let output = ChainOutput::new(operators, leaving, exit, taps, options.batch_rows);
        ChainTask {
            head,
            output,
            checkpoints,
            deadline,
            monitor,
            renews_instances: options.barrier_every.is_some(),
        }
    }

    fn operators(&mut self) -> impl Iterator<Item = &mut Operator> {
        [&mut self.head].into_iter().chain(&mut self.output.followers)
    }

    pub fn into_operators(self) -> Vec<Operator> {
        [self.head].into_iter().chain(self.output.followers).collect()
    }

    /// Returns false after the last work item.
    pub async fn process(&mut self, mut work: WorkItem) -> Result<bool> {
        self.operators().try_for_each(|operator| operator.open(&work.opened))?;
        self.head.note_removed(&work.removed);
        self.monitor.check([&self.head].into_iter().chain(&self.output.followers), &work)?;
        if let Some(rows) = work.rows.take_if(|_| work.entry > 0) {
            self.output.process_in_follower(work.entry - 1, rows).await?;
        }
        let with_sender = self.head.admit(&mut work)?;
        self.output.add_diverted(with_sender);
        if work.signal == Some(Signal::End) {
            self.release_held_rows(&mut work).await?;
        }
        self.process_batch(&mut work).await?;
        self.head.note_woken();
        self.deadline.set(self.head.next_due());
        let signal = work.signal.filter(|signal| signal.triggers_snapshot());
        self.output.flush(Progress::Done { frontier: work.frontier, signal }).await?;
        let Some(signal) = signal else { return Ok(true) };
        self.on_barrier(signal, work).map(|()| !signal.is_last())
    }

    /// Snapshots every operator, after the results of `work` have been sent on.
    fn on_barrier(&mut self, signal: Signal, work: WorkItem) -> Result {
        if self.renews_instances && signal == Signal::Barrier {
            self.operators().try_for_each(|operator| operator.runner.instance.renew())?;
        }
        let snapshots = if self.checkpoints.is_stateful() { self.snapshot(work)? } else { Vec::new() };
        self.checkpoints.acknowledge(signal, snapshots);
        Ok(())
    }

    fn snapshot(&mut self, work: WorkItem) -> Result<Snapshots> {
        let KeyChanges { mut keys, is_all, removed } = work.changes;
        self.head.add_woken(&mut keys);
        self.monitor.snapshot_keys = Some(keys.len());
        let snapshot = |operator: &mut Operator| {
            let mut saved = operator.snapshot(&keys, work.frontier.now, work.latest_time)?;
            saved.coverage = if is_all { Coverage::All } else { Coverage::Changed };
            if operator.runner.node.has_keyed_state() {
                saved.removed.clone_from(&removed);
            }
            Ok((operator.runner.node.name.clone(), Snapshot::Keys(saved)))
        };
        self.operators().map(snapshot).collect()
    }

    /// Empties the reorder buffer at the end of the input. Its rows follow the last rows of `work`.
    async fn release_held_rows(&mut self, work: &mut WorkItem) -> Result {
        let Some(reorder) = &mut self.head.reorder else { return Ok(()) };
        let mut held = reorder.drain(work.frontier);
        let (rows, opened, removed) = (work.rows.take(), take(&mut work.opened), take(&mut work.removed));
        let idle = || WorkItem::idle(work.frontier, None, work.latest_time);
        self.process_batch(&mut WorkItem { rows, opened, removed, ..idle() }).await?;
        while let Some(rows) = held.next_batch(&self.head.runner.node, self.output.batch_rows)? {
            self.output.flush_before(first_rank(&rows).owned()).await?;
            self.process_batch(&mut WorkItem { rows: Some(rows), ..idle() }).await?;
        }
        Ok(())
    }

    async fn process_batch(&mut self, work: &mut WorkItem) -> Result {
        let ChainTask { head: Operator { runner: head, kind, .. }, output, .. } = self;
        match kind {
            OperatorKind::Rows => {
                let (mut misdirected, mut done) = (take(&mut work.misdirected).into_iter().peekable(), 0);
                while let Some(rows) = work.rows.take() {
                    let (outputs, handled) = match misdirected.next_if(|(row, _)| *row == done) {
                        Some((_, reason)) => (head.reject(&rows.first(1), &reason)?, 1),
                        None => {
                            let valid = misdirected.peek().map_or(usize::MAX, |(row, _)| row - done);
                            head.process_batch(&rows.first(output.batch_rows.min(valid)))?
                        }
                    };
                    (work.rows, done) = (rows.after(handled), done + handled);
                    output.collect(outputs).await?;
                    output.flush_if_full(work.rows.iter()).await?;
                }
                Ok(())
            }
            OperatorKind::Timers(timers) => timers.process_batch(head, work, output).await,
            OperatorKind::Windows(windows) => windows.process_batch(head, work, output).await,
        }
    }
}
