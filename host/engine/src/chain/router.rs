//! Routes rows to a chain's tasks. Gives each key a task and a slot, and frees the slot when the key is removed.
//!
//! Keys expire and are evicted here, where all the chain's keys are known, so that does not depend on parallelism.

use std::sync::Arc;

use contextor_model::plan::NodePlan;
use contextor_model::time::wall_clock;
use contextor_model::timing::MAX_STEP_INTO_FUTURE;

use super::ChainPlan;
use super::key_table::{Entry, KeyTable, Locations};
use super::lru::LruList;
use super::plan::admits_rows;
use crate::channel::{Message, Signal};
use crate::data::{
    Batch, Column, Hidden, Key, Position, TIE_OF_CLOCK, Tie, batch, example, position_at, task_of,
};
use crate::error::Result;
use crate::operator::{ActiveKey, LastSeen, Partitioner, RemovedKey, Target, WorkItem};
use crate::runtime::{Deadline, Meter, NEVER, SetAside};

#[derive(Default)]
struct Slots {
    used: u32,
    free: Vec<u32>,
}

pub struct KeyRouter {
    head: Arc<NodePlan>,
    meter: Arc<Meter>,
    needs_slots: bool,
    needs_ties: bool,
    partitioner: Option<Partitioner>,
    /// Whether the work items of a barrier list their tasks' keys, for a snapshot.
    pub lists_active_keys: bool,
    pub deadline: Option<Deadline>,
    /// The stream clock.
    now: i64,
    /// The latest event time of any row. It is tracked only if the head's timers follow its rows.
    pub latest_time: i64,
    table: KeyTable,
    /// None if keys are kept for ever.
    lru: Option<LruList>,
    /// The slots of each task.
    slots: Vec<Slots>,
    next_tie: Tie,
}

impl KeyRouter {
    pub fn new(chain: &ChainPlan, meter: Arc<Meter>) -> Self {
        let head = chain.head().clone();
        KeyRouter {
            needs_slots: chain.needs_slots(),
            needs_ties: chain.tasks > 1 || head.window.is_some() || head.shape.timers || admits_rows(&head),
            partitioner: chain.has_partitioner().then(|| Partitioner::new(&head, chain.tasks)),
            table: KeyTable::default(),
            lru: (head.retention != Default::default() && !is_punctual_without_key(&head))
                .then(LruList::default),
            slots: (0..chain.tasks).map(|_| Slots::default()).collect(),
            next_tie: 1,
            lists_active_keys: false,
            deadline: None,
            now: i64::MIN,
            latest_time: i64::MIN,
            head,
            meter,
        }
    }

    /// Returns a work item for each task. `entry` is the index in the chain of the node that gets the rows.
    pub fn route(&mut self, (message, entry): (Message, usize)) -> Result<Vec<WorkItem>> {
        // The groupings read the head's fields, which rows for another node do not have.
        let partitioner = self.partitioner.take_if(|_| entry > 0);
        let mut items = self.route_message(message)?;
        self.partitioner = self.partitioner.take().or(partitioner);
        items.iter_mut().for_each(|work| work.entry = entry);
        Ok(items)
    }

    fn route_message(&mut self, Message { rows, frontier, signal }: Message) -> Result<Vec<WorkItem>> {
        if let Some(rows) = rows.as_ref().filter(|_| self.head.timing.has_row_clock()) {
            // A row from the far future would fire every key's timers.
            let far_future = wall_clock() + MAX_STEP_INTO_FUTURE;
            let times = rows.times().iter().copied().filter(|time| *time <= far_future);
            self.latest_time = times.fold(self.latest_time, i64::max);
        }
        let mut items = self.empty_items(frontier, signal);
        // A punctual window without a key reports before any row has come, so it needs its slot now.
        if self.table.end() == 0 && is_punctual_without_key(&self.head) {
            self.admit(&[], &mut items);
        }
        if let Some(batch) = rows {
            self.route_rows(batch, &mut items);
        }
        self.expire_before(frontier.now, &mut items);
        for (slots, work) in self.slots.iter_mut().zip(&items) {
            slots.free.extend(work.removed.iter().map(|removed| removed.slot));
        }
        if self.lists_active_keys && signal.is_some_and(Signal::triggers_snapshot) {
            items
                .iter_mut()
                .zip(self.active_keys())
                .for_each(|(work, active_keys)| work.active_keys = active_keys);
        }
        self.now = frontier.now;
        let due = self.next_expiry().unwrap_or(NEVER);
        self.deadline.iter_mut().for_each(|deadline| deadline.set(due));
        Ok(items)
    }

    fn empty_items(&self, frontier: Position, signal: Option<Signal>) -> Vec<WorkItem> {
        self.slots.iter().map(|_| WorkItem::idle(frontier, signal, self.latest_time)).collect()
    }

    pub fn head_name(&self) -> &str {
        &self.head.name
    }

    pub fn now(&self) -> i64 {
        self.now
    }

    pub fn vacant_slots(&self, task: usize) -> &[u32] {
        &self.slots[task].free
    }

    /// Takes over the keys and slots of a stopped chain that routed keys in the same way.
    pub fn take_keys_of(&mut self, old: KeyRouter) {
        (self.table, self.lru, self.slots) = (old.table, old.lru, old.slots);
        self.latest_time = old.latest_time;
    }

    /// Returns the keys of each task.
    pub fn active_keys(&self) -> Vec<Vec<ActiveKey>> {
        let mut tasks: Vec<Vec<ActiveKey>> = self.slots.iter().map(|_| Vec::new()).collect();
        let mut list = |index: u32, last_seen| {
            let Entry { task, slot, .. } = self.table.entry(index);
            tasks[task as usize].push(ActiveKey { slot, key: self.table.key(index), last_seen });
        };
        match &self.lru {
            Some(lru) => (lru.in_order().zip(0..))
                .for_each(|((index, arrival), rank)| list(index, Some(LastSeen { rank, arrival }))),
            None => (0..self.table.end()).for_each(|index| list(index, None)),
        }
        tasks
    }

    /// Gives slots to the keys of a checkpoint. Each key comes with the arrival of its last row.
    pub fn restore_keys<'a>(&mut self, keys: impl Iterator<Item = (&'a [u8], i64)>) {
        let mut items = self.empty_items(Position::START, None);
        for (key, arrival) in keys {
            if self.table.find((key.len(), key)).is_none() {
                let index = self.admit(key, &mut items);
                self.lru.iter_mut().for_each(|lru| lru.touch(index, arrival));
            }
        }
    }

    fn route_rows(&mut self, mut batch: Batch, items: &mut [WorkItem]) {
        let (rows, tasks) = (batch.len(), items.len());
        // Rows get odd ties, which leaves an even tie for an eviction before each row.
        if self.needs_ties {
            batch = batch.with_column(Hidden::Tie, Column::counter(self.next_tie, 2, rows));
        }
        if let Some(partitioner) = &mut self.partitioner {
            distribute(&batch, partitioner.partition(&batch), items);
        } else if !self.needs_slots {
            items
                .iter_mut()
                .zip(batch.split(rows.div_ceil(tasks)))
                .for_each(|(work, slice)| work.rows = Some(slice));
        } else {
            let Locations { tasks: owners, slots } = self.locate(&batch, items);
            let batch = batch.with(Hidden::Slot, batch::indices(slots));
            match items {
                [only] => only.rows = Some(batch),
                _ => select_shares(&batch, shares(&owners, tasks), items),
            }
        }
        if self.head.groupings().next().is_some() && !self.head.combines() {
            let share = |work: &WorkItem| work.rows.as_ref().map_or(0, Batch::len) - work.misdirected.len();
            self.meter.add_task_rows(items.iter().map(share));
        }
        self.next_tie += 2 * rows as u64;
    }

    /// Returns each row's task and slot, and admits the new keys.
    fn locate(&mut self, batch: &Batch, items: &mut [WorkItem]) -> Locations {
        let (keys, mut locations) = (batch.keys(), Locations::new(batch.len()));
        if self.lru.is_none() {
            // No key is ever removed, so all can be looked up first.
            for row in self.table.find_all(keys, &mut locations) {
                let key = keys.get_with_rest(row);
                let index = self.table.find(key).unwrap_or_else(|| self.admit(keys.get(row), items));
                locations.set(row, self.table.entry(index));
            }
            return locations;
        }
        for (row, (now, arrival)) in batch.stream_times().iter().zip(batch.arrivals()).enumerate() {
            self.expire_before(*now, items);
            let index = self.table.find(keys.get_with_rest(row)).unwrap_or_else(|| {
                self.evict_for_new_key(position_at(batch, row), self.next_tie + 2 * row as u64 - 1, items);
                self.admit(keys.get(row), items)
            });
            self.lru.iter_mut().for_each(|lru| lru.touch(index, *arrival));
            locations.set(row, self.table.entry(index));
        }
        locations
    }

    #[cold]
    fn admit(&mut self, key: &[u8], items: &mut [WorkItem]) -> u32 {
        let task = if items.len() == 1 { 0 } else { task_of(key, items.len()) };
        let slots = &mut self.slots[task];
        let slot = slots.free.pop().unwrap_or_else(|| {
            slots.used += 1;
            slots.used - 1
        });
        items[task].opened.push((slot, Key::from_slice(key)));
        self.table.insert(key, task as u32, slot)
    }

    fn evict_for_new_key(&mut self, at: Position, tie: Tie, items: &mut [WorkItem]) {
        while self.head.retention.max_keys.is_some_and(|max| self.table.len() >= max) {
            self.remove_oldest(SetAside::Evicted, at, tie, items);
        }
    }

    fn next_expiry(&self) -> Option<i64> {
        let ttl = self.head.retention.state_ttl?;
        Some(self.lru.as_ref()?.oldest_touch()?.saturating_add(ttl))
    }

    fn expire_before(&mut self, clock: i64, items: &mut [WorkItem]) {
        while let Some(due) = self.next_expiry().filter(|due| *due < clock) {
            self.remove_oldest(SetAside::Expired, Position::after(due), TIE_OF_CLOCK, items);
        }
    }

    fn remove_oldest(&mut self, why: SetAside, at: Position, tie: Tie, items: &mut [WorkItem]) {
        let Some(index) = self.lru.as_mut().and_then(LruList::take_oldest) else { return };
        let Entry { task, slot, .. } = self.table.entry(index);
        items[task as usize].removed.push(RemovedKey { slot, at, tie });
        self.meter.set_aside(why, 1, None, || example::key(&self.head.setup.key, &self.table.key(index)));
        self.table.remove(index);
    }
}

fn is_punctual_without_key(node: &NodePlan) -> bool {
    node.setup.key.is_empty() && node.window.as_ref().is_some_and(|window| window.punctual)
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
