//! A chain's keys. Gives each key a task and a slot, frees the slot when the key is removed, and lists the keys that a
//! checkpoint must save.
//!
//! Keys expire and are evicted here, where all the chain's keys are known, so that does not depend on parallelism.

use std::mem::take;
use std::sync::Arc;

use contextor_model::plan::{NodePlan, Retention};

use super::ChainPlan;
use super::key_table::{Entry, KeyTable, Locations, Status};
use super::lru::LruList;
use crate::checkpoint::KeySnapshot;
use crate::data::{Batch, Key, Position, TIE_OF_CLOCK, Tie, example, position_at, task_of};
use crate::operator::{ActiveKey, KeyChanges, LastSeen, RemovedKey, WorkItem};
use crate::runtime::{Meter, SetAside};
use crate::window::KeyExpiry;

/// With fewer keys, those whose count windows have closed stay, since most will be back with their next row.
const MANY_KEYS: usize = 4096;

#[derive(Default)]
struct TaskSlots {
    used: u32,
    free: Vec<u32>,
    /// The stored keys that have been removed since the last checkpoint.
    removed: Vec<Key>,
    /// For [`KeyExpiry::AfterRows`], each slot's rows since its last window closed.
    rows: Vec<i64>,
}

pub struct KeyRegistry {
    head: Arc<NodePlan>,
    meter: Arc<Meter>,
    expiry: Option<KeyExpiry>,
    /// Whether changes are noted for checkpoints.
    pub is_stateful: bool,
    table: KeyTable,
    /// None unless silent keys are removed. Its newest keys are those that have changed.
    lru: Option<LruList>,
    next_rank: u64,
    /// Without `lru`: the entries that have changed. Some may have been removed since, or be there twice.
    changed: Vec<u32>,
    tasks: Vec<TaskSlots>,
}

pub fn is_punctual_without_key(node: &NodePlan) -> bool {
    node.setup.key.is_empty() && node.window.as_ref().is_some_and(|window| window.punctual)
}

impl KeyRegistry {
    pub fn new(chain: &ChainPlan, meter: Arc<Meter>) -> Self {
        let (head, expiry) = (chain.head().clone(), chain.key_expiry());
        let is_bounded = head.retention != Retention::default() && !is_punctual_without_key(&head);
        KeyRegistry {
            lru: (is_bounded || matches!(expiry, Some(KeyExpiry::AfterSilence { .. })))
                .then(LruList::default),
            head,
            meter,
            expiry,
            is_stateful: false,
            table: KeyTable::default(),
            next_rank: 0,
            changed: Vec::new(),
            tasks: (0..chain.tasks).map(|_| TaskSlots::default()).collect(),
        }
    }

    /// Takes over the keys and slots of a stopped chain that routed keys in the same way.
    pub fn take_keys_of(&mut self, old: KeyRegistry) {
        *self = KeyRegistry { head: self.head.clone(), meter: self.meter.clone(), ..old };
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    pub fn orders_by_last_row(&self) -> bool {
        self.lru.is_some()
    }

    pub fn vacant_slots(&self, task: usize) -> &[u32] {
        &self.tasks[task].free
    }

    pub fn slot_in(&self, task: usize, key: &[u8]) -> Option<u32> {
        let entry = self.table.entry(self.table.find((key.len(), key))?);
        (usize::from(entry.task) == task).then_some(entry.slot)
    }

    /// Gives slots to the keys of a checkpoint. Each key comes with the stream clock of its snapshot.
    pub fn restore(&mut self, mut keys: Vec<(&KeySnapshot, i64)>) {
        // A key that was in no LRU list counts as last seen at the checkpoint.
        keys.sort_by_key(|(saved, _)| saved.last_seen.map_or(u64::MAX, |last_seen| last_seen.rank));
        for (KeySnapshot { key, last_seen, windows, .. }, now) in keys {
            if self.table.find((key.len(), key)).is_some() {
                continue;
            }
            let index = self.insert(key);
            self.table.set_status(index, Status::Stored);
            self.lru.iter_mut().for_each(|lru| lru.touch(index, last_seen.map_or(now, |it| it.arrival)));
            self.next_rank = last_seen.map_or(self.next_rank, |it| it.rank + 1);
            if let (Some(KeyExpiry::AfterRows(count)), Some(windows)) = (self.expiry, windows) {
                let Entry { task, slot, .. } = self.table.entry(index);
                self.tasks[usize::from(task)].rows[slot as usize] = windows.rows() % count;
            }
        }
    }

    /// Returns each row's task and slot, and admits the new keys. The rows have every other tie from `first_tie` on.
    pub fn locate(&mut self, batch: &Batch, first_tie: Tie, items: &mut [WorkItem]) -> Locations {
        let (keys, mut locations) = (batch.keys(), Locations::new(batch.len()));
        if self.lru.is_none() {
            // No key is removed between rows, so all can be looked up first.
            for row in self.table.find_all(keys, &mut locations) {
                let index = self
                    .table
                    .find(keys.get_with_rest(row))
                    .unwrap_or_else(|| self.admit(keys.get(row), items));
                locations.set(row, self.note_row(index));
            }
            return locations;
        }
        for (row, (now, arrival)) in batch.stream_times().iter().zip(batch.arrivals()).enumerate() {
            self.expire_before(*now, items);
            let index = self.table.find(keys.get_with_rest(row)).unwrap_or_else(|| {
                while self.head.retention.max_keys.is_some_and(|max| self.table.len() >= max) {
                    let (at, tie) = (position_at(batch, row), first_tie + 2 * row as u64 - 1);
                    self.remove_oldest(Some(SetAside::Evicted), at, tie, items);
                }
                self.admit(keys.get(row), items)
            });
            self.lru.iter_mut().for_each(|lru| lru.touch(index, *arrival));
            locations.set(row, self.note_row(index));
        }
        locations
    }

    #[inline]
    fn note_row(&mut self, index: u32) -> Entry {
        let entry = self.table.entry(index);
        if entry.status == Status::Stored {
            self.table.set_status(index, Status::Changed);
            self.note_change(index);
        }
        entry
    }

    fn note_change(&mut self, index: u32) {
        if self.is_stateful && self.lru.is_none() {
            self.changed.push(index);
        }
    }

    #[cold]
    pub fn admit(&mut self, key: &[u8], items: &mut [WorkItem]) -> u32 {
        let index = self.insert(key);
        let Entry { task, slot, .. } = self.table.entry(index);
        items[usize::from(task)].opened.push((slot, Key::from_slice(key)));
        self.note_change(index);
        index
    }

    fn insert(&mut self, key: &[u8]) -> u32 {
        let task = if self.tasks.len() == 1 { 0 } else { task_of(key, self.tasks.len()) };
        let slots = &mut self.tasks[task];
        let slot = slots.free.pop().unwrap_or_else(|| {
            slots.used += 1;
            slots.rows.extend(matches!(self.expiry, Some(KeyExpiry::AfterRows(_))).then_some(0));
            slots.used - 1
        });
        self.table.insert(key, task as u8, slot)
    }

    /// Counts rows that go to the head's windows. Removes the keys that are left without an open window, at `end`.
    pub fn count_rows(
        &mut self,
        batch: &Batch,
        locations: &Locations,
        end: (Position, Tie),
        items: &mut [WorkItem],
    ) {
        let Some(KeyExpiry::AfterRows(count)) = self.expiry else { return };
        let mut closing = Vec::new();
        for (row, (task, slot)) in locations.tasks.iter().zip(&locations.slots).enumerate() {
            let rows = &mut self.tasks[usize::from(*task)].rows[*slot as usize];
            *rows = if *rows + 1 == count { 0 } else { *rows + 1 };
            closing.extend((*rows == 0 && self.table.len() > MANY_KEYS).then_some(row));
        }
        for row in closing {
            let is_closed =
                self.tasks[usize::from(locations.tasks[row])].rows[locations.slots[row] as usize] == 0;
            if let Some(index) = self.table.find(batch.keys().get_with_rest(row)).filter(|_| is_closed) {
                self.remove(index, end.0, end.1, items);
            }
        }
    }

    /// The end of the input has closed every window.
    pub fn reset_row_counts(&mut self) {
        self.tasks.iter_mut().for_each(|slots| slots.rows.fill(0));
    }

    /// Returns after what silence a key expires, and how many such keys are kept.
    fn silence(&self) -> Option<(i64, usize)> {
        match self.expiry {
            Some(KeyExpiry::AfterSilence { silence, kept }) => Some((silence, kept)),
            _ => Some((self.head.retention.state_ttl?, 0)),
        }
    }

    /// Returns the next time on the stream clock at which a key may be removed.
    pub fn next_expiry(&self) -> Option<i64> {
        let (silence, _) = self.silence().filter(|(_, kept)| self.table.len() > *kept)?;
        Some(self.lru.as_ref()?.oldest_active_touch()?.saturating_add(silence))
    }

    pub fn expire_before(&mut self, clock: i64, items: &mut [WorkItem]) {
        let Some((silence, kept)) = self.silence() else { return };
        while let Some(lru) = &mut self.lru
            && let Some(due) =
                lru.oldest_active_touch().map(|it| it.saturating_add(silence)).filter(|due| *due < clock)
        {
            if lru.silence_next() > kept {
                // A key whose windows have closed loses nothing, and is not counted.
                let why = self.expiry.is_none().then_some(SetAside::Expired);
                self.remove_oldest(why, Position::after(due), TIE_OF_CLOCK, items);
            }
        }
    }

    fn remove_oldest(&mut self, why: Option<SetAside>, at: Position, tie: Tie, items: &mut [WorkItem]) {
        let Some(index) = self.lru.as_mut().and_then(LruList::take_oldest) else { return };
        if let Some(why) = why {
            self.meter.set_aside(why, 1, None, || example::key(&self.head.setup.key, &self.table.key(index)));
        }
        self.remove(index, at, tie, items);
    }

    fn remove(&mut self, index: u32, at: Position, tie: Tie, items: &mut [WorkItem]) {
        let Entry { task, slot, status, .. } = self.table.entry(index);
        items[usize::from(task)].removed.push(RemovedKey { slot, at, tie });
        if self.is_stateful && status != Status::New {
            self.tasks[usize::from(task)].removed.push(self.table.key(index));
        }
        self.table.remove(index);
    }

    /// Lets later work items use the slots of the keys that these have removed.
    pub fn free_slots(&mut self, items: &[WorkItem]) {
        for (slots, work) in self.tasks.iter_mut().zip(items) {
            slots.free.extend(work.removed.iter().map(|removed| removed.slot));
        }
    }

    /// Returns all keys of each task.
    pub fn all_keys(&self) -> Vec<Vec<ActiveKey>> {
        self.by_task(&self.all_entries(), 0)
    }

    /// Returns what each task must save in a checkpoint. From then on, all keys count as stored.
    pub fn take_changes(&mut self, is_all: bool) -> Vec<KeyChanges> {
        let changed = take(&mut self.changed);
        let mut entries = match &self.lru {
            _ if is_all => self.all_entries(),
            Some(lru) => lru
                .newest_first()
                .take_while(|(index, _)| self.table.entry(*index).status != Status::Stored)
                .collect(),
            None => changed.into_iter().map(|index| (index, 0)).collect(),
        };
        entries.retain(|(index, _)| {
            self.table.entry(*index).status != Status::Vacant
                && (self.table.set_status(*index, Status::Stored) != Status::Stored || is_all)
        });
        let keys = self.by_task(&entries, self.next_rank);
        self.next_rank += entries.len() as u64;
        let changes = |(keys, slots): (_, &mut TaskSlots)| KeyChanges {
            keys,
            is_all,
            removed: take(&mut slots.removed),
        };
        keys.into_iter().zip(&mut self.tasks).map(changes).collect()
    }

    /// Returns each entry with the arrival of its last row, the newest first.
    fn all_entries(&self) -> Vec<(u32, i64)> {
        let used =
            (0..self.table.end()).rev().filter(|index| self.table.entry(*index).status != Status::Vacant);
        self.lru
            .as_ref()
            .map_or_else(|| used.map(|index| (index, 0)).collect(), |lru| lru.newest_first().collect())
    }

    fn by_task(&self, newest_first: &[(u32, i64)], first_rank: u64) -> Vec<Vec<ActiveKey>> {
        let mut tasks: Vec<Vec<ActiveKey>> = self.tasks.iter().map(|_| Vec::new()).collect();
        for (&(index, arrival), rank) in newest_first.iter().rev().zip(first_rank..) {
            let Entry { task, slot, .. } = self.table.entry(index);
            let last_seen = self.lru.is_some().then_some(LastSeen { rank, arrival });
            tasks[usize::from(task)].push(ActiveKey { slot, key: self.table.key(index), last_seen });
        }
        tasks
    }
}
