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
use crate::data::batch::Batch;
use crate::data::key::Key;
use crate::error::Flow;
use crate::operator::containment::{Guard, Items, Partial, Request, Windows};
use crate::operator::{Dealer, Operator, Target};
use crate::runtime::meter::Meter;

pub struct Folders {
    tasks: Vec<Folder>,
    dealer: Dealer,
    /// For a pane's handle, the tasks that have a share of it, and their handles for that.
    shares: HashMap<u32, SmallVec<[(usize, u32); 2]>>,
}

struct Folder {
    guard: Guard,
    handles: Handles,
    /// Those that the next call drops.
    spent: Vec<u32>,
}

/// One task's part in one call.
#[derive(Default)]
struct Job {
    rows: Vec<u32>,
    steps: Steps,
    /// Its handles to give up, and the handles under which the combining task gets them.
    given: Vec<u32>,
    received_as: Vec<u32>,
}

impl Folder {
    fn work(&mut self, items: Items, steps: Steps, given: &[u32]) -> Flow<Vec<Partial>> {
        if !steps.handles.is_empty() {
            self.guard.ask(Request::Fold(items, steps, Windows::default()), &|_| 0)?;
        }
        self.spent.extend(given);
        self.guard.export_partials(given)
    }
}

impl Folders {
    pub fn prepare(node: &Arc<NodePlan>, meter: &Arc<Meter>, tasks: usize) -> Flow<Self> {
        let folder = |_| {
            Ok(Folder {
                guard: Guard::prepare(node.clone(), meter.clone())?,
                handles: Handles::default(),
                spent: Vec::new(),
            })
        };
        let (dealer, shares) = (Dealer::new(node, tasks), HashMap::new());
        Ok(Folders { tasks: (0..tasks).map(folder).collect::<Flow<_>>()?, dealer, shares })
    }

    /// The tasks' randomness is not saved, so `resumed_at` makes it differ after a restart.
    pub fn open(&mut self, node: &NodePlan, opened: &[(u32, Key)], resumed_at: i64) -> Flow {
        if opened.is_empty() || node.shape.scope != Scope::Keyed {
            return Ok(());
        }
        let slots: Vec<u32> = opened.iter().map(|(slot, _)| *slot).collect();
        (self.tasks.iter_mut().zip(1..)).try_for_each(|(task, number)| {
            let seed = xxh3_64_with_seed(node.name.as_bytes(), number ^ resumed_at.cast_unsigned());
            task.guard
                .open(&slots, &opened.iter().map(|(_, key)| xxh3_64_with_seed(key, seed)).collect::<Vec<_>>())
        })
    }

    /// Has the tasks do the adding among `steps`, and returns the steps that are left for `operator`. No handle
    /// from `spare` on is in use there. To merge a pane with itself only gathers its shares.
    pub async fn fold(
        &mut self,
        operator: &mut Operator,
        rows: &Batch,
        steps: &Steps,
        spare: u32,
    ) -> Flow<Steps> {
        let (mut jobs, rest) = self.split(rows, steps, spare);
        operator.meter.dealt(jobs.iter().map(|job| job.rows.len()));
        let mut working = Vec::new();
        for (mut task, job) in take(&mut self.tasks).into_iter().zip(&mut jobs) {
            let own = rows.take(take(&mut job.rows))?;
            let items = Items::of(&operator.call_for(&own, &operator.slots_of(&own)));
            let (steps, given) = (take(&mut job.steps), take(&mut job.given));
            working.push(tokio::spawn(async move {
                task.work(items, steps, &given).map(|partials| (task, partials))
            }));
        }
        for (worked, job) in working.into_iter().zip(jobs) {
            let (task, partials) = worked.await??;
            self.tasks.push(task);
            operator.guard.receive_partials(job.received_as, partials)?;
        }
        Ok(rest)
    }

    fn split(&mut self, rows: &Batch, steps: &Steps, mut spare: u32) -> (Vec<Job>, Steps) {
        let (targets, mut rest) = (self.dealer.deal(rows), Steps::default());
        let mut jobs: Vec<Job> = self.tasks.iter().map(|_| Job::default()).collect();
        for (task, job) in self.tasks.iter_mut().zip(&mut jobs) {
            task.spent.iter().for_each(|handle| job.steps.push(Operation::Drop, *handle, 0));
            task.handles.free.append(&mut task.spent);
        }
        for (operation, handle, operand) in steps.iter() {
            if operation == Operation::Add {
                let task = if let Target::One(task) = targets[operand as usize] { task } else { 0 };
                let (shares, job) = (self.shares.entry(handle).or_default(), &mut jobs[task]);
                let known = shares.iter().find(|(other, _)| *other == task).map(|(_, share)| *share);
                let share = known.unwrap_or_else(|| self.tasks[task].handles.take());
                shares.extend(known.is_none().then_some((task, share)));
                job.rows.extend((job.rows.last() != Some(&operand)).then_some(operand));
                job.steps.push(operation, share, job.rows.len() as u32 - 1);
                continue;
            }
            let read = if operation == Operation::Merge { operand } else { handle };
            for (task, share) in self.shares.remove(&read).unwrap_or_default() {
                jobs[task].given.push(share);
                jobs[task].received_as.push(spare);
                rest.push(Operation::Merge, read, spare);
                rest.push(Operation::Drop, spare, 0);
                spare += 1;
            }
            if operation != Operation::Merge || handle != operand {
                rest.push(operation, handle, operand);
            }
        }
        (jobs, rest)
    }
}
