//! A mergeable window behind `shuffle` or `partial-key`: several tasks fold its rows, and one combines.
//!
//! Time, panes and lateness stay with the one that combines, so they are as they would be without the grouping.
//! A folding task has a share of each pane, and gives it up when that pane is first read.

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
    /// For a pane's handle, the tasks that have a share of it, and their handles for that.
    shares: HashMap<u32, SmallVec<[(usize, u32); 2]>>,
}

struct LocalAggregator {
    instance: RecoverableInstance,
    handles: Handles,
    /// Those that the next call drops.
    spent: Vec<u32>,
}

/// One task's part in one call.
#[derive(Default)]
struct LocalWork {
    rows: Vec<u32>,
    steps: Steps,
    /// Its handles to give up, and the handles under which the combining task gets them.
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

    /// The tasks' randomness is not saved, so `resumed_at` makes it differ after a restart.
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

    /// Has the tasks do the adding among `steps`, and returns the steps that are left for `operator`. No handle
    /// from `spare` on is in use there. To merge a pane with itself only gathers its shares.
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
            let items = Items::of(&runner.call_for(&own, &runner.slots_of(&own)));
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
