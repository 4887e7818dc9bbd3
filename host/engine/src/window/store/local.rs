//! Local aggregation, for a mergeable window behind `shuffle` or `partial-key`: several instances fold the rows, and
//! one instance combines their partial results.
//!
//! Watermarks, panes and lateness stay with the combining operator, so they are the same as without the grouping. A
//! local aggregator has a share of each pane, and gives the share up when the pane is first read.

use std::collections::HashMap;
use std::mem::take;
use std::sync::Arc;

use contextor_model::plan::NodePlan;
use contextor_model::plugin::{Operation, Scope, Steps};
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Handles;
use crate::data::{Batch, Key};
use crate::error::Result;
use crate::operator::{
    FinishedWindows, Items, Partial, Partitioner, PluginRequest, PluginRunner, RecoverableInstance, Target,
};
use crate::runtime::Meter;

pub struct LocalAggregators {
    tasks: Vec<LocalAggregator>,
    partitioner: Partitioner,
    /// For a pane's handle: each aggregator that has a share of the pane, and its handle for that share.
    shares: HashMap<u32, SmallVec<[(usize, u32); 2]>>,
}

struct LocalAggregator {
    instance: RecoverableInstance,
    handles: Handles,
    /// The handles that the next call drops.
    spent: Vec<u32>,
}

/// One aggregator's part of one call.
#[derive(Default)]
struct LocalWork {
    rows: Vec<u32>,
    steps: Steps,
    /// The handles that the aggregator gives up. The combining instance gets them under the handles `received_as`.
    given: Vec<u32>,
    received_as: Vec<u32>,
}

impl LocalAggregator {
    fn work(&mut self, items: Items, steps: Steps, given: &[u32]) -> Result<Vec<Partial>> {
        if !steps.handles.is_empty() {
            self.instance.call(PluginRequest::Fold(items, steps, FinishedWindows::default()), &|_| 0)?;
        }
        self.spent.extend(given);
        self.instance.export_partials(given)
    }
}

impl LocalAggregators {
    pub fn prepare(node: &Arc<NodePlan>, meter: &Arc<Meter>, tasks: usize) -> Result<Self> {
        let aggregator = |_| {
            Ok(LocalAggregator {
                instance: RecoverableInstance::prepare(node.clone(), meter.clone())?,
                handles: Handles::default(),
                spent: Vec::new(),
            })
        };
        let (partitioner, shares) = (Partitioner::new(node, tasks), HashMap::new());
        Ok(Self { tasks: (0..tasks).map(aggregator).collect::<Result<_>>()?, partitioner, shares })
    }

    /// The aggregators' random state is not saved, so `resumed_at` makes their seeds differ after a restart.
    pub fn open(&mut self, node: &NodePlan, opened: &[(u32, Key)], resumed_at: i64) -> Result {
        if opened.is_empty() || node.shape.scope != Scope::Keyed {
            return Ok(());
        }
        let slots: Vec<u32> = opened.iter().map(|(slot, _)| *slot).collect();
        (self.tasks.iter_mut().zip(1..)).try_for_each(|(task, number)| {
            let seed = xxh3_64_with_seed(node.name.as_bytes(), number ^ resumed_at.cast_unsigned());
            task.instance
                .open(&slots, &opened.iter().map(|(_, key)| xxh3_64_with_seed(key, seed)).collect::<Vec<_>>())
        })
    }

    /// Returns the handles of the panes that an aggregator has a share of, in no order.
    pub fn shared_handles(&self) -> impl Iterator<Item = u32> {
        self.shares.keys().copied()
    }

    /// Runs the `Add` steps on the aggregators, and returns the steps that are left for `runner`. Handles from `spare`
    /// on must be unused in `runner`. A step that merges a pane with itself only gathers the pane's shares.
    pub async fn fold(
        &mut self,
        runner: &mut PluginRunner,
        rows: &Batch,
        steps: &Steps,
        spare: u32,
    ) -> Result<Steps> {
        let (mut local_works, rest) = self.split(rows, steps, spare);
        runner.meter.add_task_rows(local_works.iter().map(|local_work| local_work.rows.len()));
        let mut working = Vec::new();
        for (mut task, local_work) in take(&mut self.tasks).into_iter().zip(&mut local_works) {
            let own = rows.take(take(&mut local_work.rows))?;
            let items = runner.items_of(&own);
            let (steps, given) = (take(&mut local_work.steps), take(&mut local_work.given));
            working.push(tokio::spawn(async move {
                task.work(items, steps, &given).map(|partials| (task, partials))
            }));
        }
        for (worked, local_work) in working.into_iter().zip(local_works) {
            let (task, partials) = worked.await??;
            self.tasks.push(task);
            runner.instance.receive_partials(local_work.received_as, partials)?;
        }
        Ok(rest)
    }

    fn split(&mut self, rows: &Batch, steps: &Steps, mut spare: u32) -> (Vec<LocalWork>, Steps) {
        let (targets, mut rest) = (self.partitioner.partition(rows), Steps::default());
        let mut local_works: Vec<LocalWork> = self.tasks.iter().map(|_| LocalWork::default()).collect();
        for (task, local_work) in self.tasks.iter_mut().zip(&mut local_works) {
            task.spent.iter().for_each(|handle| local_work.steps.push(Operation::Drop, *handle, 0));
            task.handles.free.append(&mut task.spent);
        }
        for (operation, handle, operand) in steps.iter() {
            if operation == Operation::Add {
                let task = if let Target::One(task) = targets[operand as usize] { task } else { 0 };
                let (shares, local_work) = (self.shares.entry(handle).or_default(), &mut local_works[task]);
                let known = shares.iter().find(|(other, _)| *other == task).map(|(_, share)| *share);
                let share = known.unwrap_or_else(|| self.tasks[task].handles.take());
                shares.extend(known.is_none().then_some((task, share)));
                local_work.rows.extend((local_work.rows.last() != Some(&operand)).then_some(operand));
                local_work.steps.push(operation, share, local_work.rows.len() as u32 - 1);
                continue;
            }
            let read = if operation == Operation::Merge { operand } else { handle };
            for (task, share) in self.shares.remove(&read).unwrap_or_default() {
                local_works[task].given.push(share);
                local_works[task].received_as.push(spare);
                rest.push(Operation::Merge, read, spare);
                rest.push(Operation::Drop, spare, 0);
                spare += 1;
            }
            if operation != Operation::Merge || handle != operand {
                rest.push(operation, handle, operand);
            }
        }
        (local_works, rest)
    }
}
