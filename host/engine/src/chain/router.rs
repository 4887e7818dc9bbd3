//! Routes rows to a chain's tasks: by key, by the head's groupings, or in equal slices.

use std::sync::Arc;

use contextor_model::plan::NodePlan;
use contextor_model::time::wall_clock;
use contextor_model::timing::MAX_STEP_INTO_FUTURE;

use super::ChainPlan;
use super::key_registry::{KeyRegistry, is_punctual_without_key};
use super::plan::admits_rows;
use crate::channel::{Message, Signal};
use crate::checkpoint::CheckpointTrigger;
use crate::data::{Batch, Column, Hidden, Position, Tie, batch};
use crate::operator::{Partitioner, Target, WorkItem};
use crate::runtime::{Deadline, Meter, NEVER};

pub struct KeyRouter {
    head: Arc<NodePlan>,
    meter: Arc<Meter>,
    tasks: usize,
    needs_slots: bool,
    needs_ties: bool,
    partitioner: Option<Partitioner>,
    pub keys: KeyRegistry,
    /// None in a run without state.
    checkpoints: Option<CheckpointTrigger>,
    /// The store lacks keys, or has them in another form, so the next checkpoint must save them all.
    pub has_unstored_keys: bool,
    deadline: Option<Deadline>,
    /// The stream clock.
    now: i64,
    /// The latest event time of any row. It is tracked only if the head's timers follow its rows.
    pub latest_time: i64,
    next_tie: Tie,
}

impl KeyRouter {
    pub fn new(chain: &ChainPlan, meter: Arc<Meter>) -> Self {
        let head = chain.head().clone();
        KeyRouter {
            tasks: chain.tasks,
            needs_slots: chain.needs_slots(),
            needs_ties: chain.tasks > 1 || head.window.is_some() || head.shape.timers || admits_rows(&head),
            partitioner: chain.has_partitioner().then(|| Partitioner::new(&head, chain.tasks)),
            keys: KeyRegistry::new(chain, meter.clone()),
            checkpoints: None,
            has_unstored_keys: false,
            next_tie: 1,
            deadline: None,
            now: i64::MIN,
            latest_time: i64::MIN,
            head,
            meter,
        }
    }

    pub fn connect(&mut self, checkpoints: Option<CheckpointTrigger>, deadline: Deadline) {
        self.keys.is_stateful = checkpoints.is_some();
        (self.checkpoints, self.deadline) = (checkpoints, Some(deadline));
    }

    /// Returns a work item for each task. `entry` is the index in the chain of the node that gets the rows.
    pub fn route(&mut self, (Message { rows, frontier, signal }, entry): (Message, usize)) -> Vec<WorkItem> {
        if let Some(rows) = rows.as_ref().filter(|_| self.head.timing.has_row_clock()) {
            // A row from the far future would fire every key's timers.
            let far_future = wall_clock() + MAX_STEP_INTO_FUTURE;
            let times = rows.times().iter().copied().filter(|time| *time <= far_future);
            self.latest_time = times.fold(self.latest_time, i64::max);
        }
        let idle = |_| WorkItem { entry, ..WorkItem::idle(frontier, signal, self.latest_time) };
        let mut items: Vec<WorkItem> = (0..self.tasks).map(idle).collect();
        // A punctual window without a key reports before any row has come, so it needs its slot now.
        if self.keys.len() == 0 && is_punctual_without_key(&self.head) {
            self.keys.admit(&[], &mut items);
        }
        if let Some(batch) = rows {
            self.route_rows(batch, frontier, entry == 0, &mut items);
        }
        self.keys.expire_before(frontier.now, &mut items);
        self.keys.free_slots(&items);
        if signal == Some(Signal::End) {
            self.keys.reset_row_counts();
        }
        if let Some(checkpoints) =
            self.checkpoints.as_ref().filter(|_| signal.is_some_and(Signal::triggers_snapshot))
        {
            let is_all = std::mem::take(&mut self.has_unstored_keys) || checkpoints.needs_all_keys();
            items
                .iter_mut()
                .zip(self.keys.take_changes(is_all))
                .for_each(|(work, changes)| work.changes = changes);
        }
        items.iter_mut().for_each(|work| work.chain_keys = self.keys.len());
        self.now = frontier.now;
        let due = self.keys.next_expiry().unwrap_or(NEVER);
        self.deadline.iter_mut().for_each(|deadline| deadline.set(due));
        items
    }

    pub fn head_name(&self) -> &str {
        &self.head.name
    }

    pub fn now(&self) -> i64 {
        self.now
    }

    /// Takes over the keys and slots of a stopped chain that routed keys in the same way.
    pub fn take_keys_of(&mut self, old: KeyRouter) {
        self.keys.take_keys_of(old.keys);
        self.latest_time = old.latest_time;
    }

    fn route_rows(
        &mut self,
        mut batch: Batch,
        frontier: Position,
        is_for_head: bool,
        items: &mut [WorkItem],
    ) {
        let (rows, first_tie) = (batch.len(), self.next_tie);
        // Rows get odd ties, which leaves an even tie for an eviction before each row.
        self.next_tie += 2 * rows as u64;
        if self.needs_ties {
            batch = batch.with_column(Hidden::Tie, Column::counter(first_tie, 2, rows));
        }
        // The groupings read the head's fields, which rows for another node do not have.
        if let Some(partitioner) = self.partitioner.as_mut().filter(|_| is_for_head) {
            distribute(&batch, partitioner.partition(&batch), items);
        } else if !self.needs_slots {
            let slices = batch.split(rows.div_ceil(self.tasks));
            items.iter_mut().zip(slices).for_each(|(work, slice)| work.rows = Some(slice));
        } else {
            let locations = self.keys.locate(&batch, first_tie, items);
            if is_for_head {
                self.keys.count_rows(&batch, &locations, (frontier, self.next_tie - 1), items);
            }
            let batch = batch.with(Hidden::Slot, batch::indices(locations.slots));
            match items {
                [only] => only.rows = Some(batch),
                _ => select_shares(&batch, shares(&locations.tasks, self.tasks), items),
            }
        }
        if self.head.groupings().next().is_some() && !self.head.combines() {
            let share = |work: &WorkItem| work.rows.as_ref().map_or(0, Batch::len) - work.misdirected.len();
            self.meter.add_task_rows(items.iter().map(share));
        }
    }
}

/// Returns the rows of each task, given the task of each row.
fn shares(owners: &[u8], tasks: usize) -> Vec<Vec<u32>> {
    /// Up to here, a pass for each task is faster, since it keeps its count in a register.
    const FEW_TASKS: usize = 3;
    if tasks > FEW_TASKS {
        let mut shares: Vec<Vec<u32>> =
            (0..tasks).map(|_| Vec::with_capacity(owners.len() / tasks + owners.len() / 8)).collect();
        (0..).zip(owners).for_each(|(row, owner)| shares[usize::from(*owner)].push(row));
        return shares;
    }
    let share = |task: u8| {
        let (mut rows, mut count) = (vec![0; owners.len()], 0);
        for (row, owner) in (0..).zip(owners) {
            rows[count] = row;
            count += usize::from(*owner == task);
        }
        rows.truncate(count);
        rows
    };
    (0..tasks as u8).map(share).collect()
}

fn select_shares(batch: &Batch, shares: Vec<Vec<u32>>, items: &mut [WorkItem]) {
    for (work, share) in items.iter_mut().zip(shares).filter(|(_, share)| !share.is_empty()) {
        work.rows = Some(if share.len() == batch.len() { batch.clone() } else { batch.select(share) });
    }
}

fn distribute(batch: &Batch, targets: Vec<Target>, items: &mut [WorkItem]) {
    let mut shares = vec![Vec::new(); items.len()];
    for (row, target) in (0..).zip(targets) {
        match target {
            Target::One(task) => shares[task].push(row),
            Target::All => shares.iter_mut().for_each(|share| share.push(row)),
            Target::Invalid(reason) => {
                items[0].misdirected.push((shares[0].len(), reason));
                shares[0].push(row);
            }
        }
    }
    select_shares(batch, shares, items);
}
