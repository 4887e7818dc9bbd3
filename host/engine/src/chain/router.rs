//! Gives each key a task and a slot, and takes them back when the key is forgotten.
//!
//! Forgetting is decided here, where all the stage's keys are known, so it does not depend on parallelism.

use std::sync::Arc;

use contextor_model::plan::NodePlan;
use contextor_model::time::wall_clock;
use contextor_model::timing::LONGEST_STEP_INTO_FUTURE;

use super::Chain;
use super::key_table::{Entry, KeyTable};
use super::lru::Recency;
use super::plan::admits_rows;
use crate::channel::{Message, Signal};
use crate::data::batch::{self, Batch, Hidden};
use crate::data::example;
use crate::data::key::{Key, task_of};
use crate::data::order::{Stamp, TIE_OF_CLOCK, Tie, stamp_of};
use crate::error::Flow;
use crate::operator::{Dealer, Resident, Retired, Target, Touch, Work};
use crate::runtime::meter::{Meter, SetAside};
use crate::runtime::tick_demand::Deadline;
use crate::runtime::timer_queue::NEVER;

#[derive(Default)]
struct Slots {
    used: u32,
    free: Vec<u32>,
}

pub struct Router {
    head: Arc<NodePlan>,
    meter: Arc<Meter>,
    needs_slots: bool,
    needs_ties: bool,
    dealer: Option<Dealer>,
    /// At each barrier.
    pub lists_residents: bool,
    pub deadline: Option<Deadline>,
    /// The stream's clock.
    now: i64,
    /// Of any key's row, if the head's timers follow its rows.
    pub latest_time: i64,
    table: KeyTable,
    /// None if keys are kept for ever.
    recency: Option<Recency>,
    /// For each task.
    slots: Vec<Slots>,
    next_tie: Tie,
}

impl Router {
    pub fn new(chain: &Chain, meter: Arc<Meter>) -> Self {
        let head = chain.head().clone();
        Router {
            needs_slots: chain.needs_slots(),
            needs_ties: chain.tasks > 1 || head.window.is_some() || head.shape.timers || admits_rows(&head),
            dealer: chain.has_dealer().then(|| Dealer::new(&head, chain.tasks)),
            table: KeyTable::default(),
            recency: (head.retention != Default::default() && !is_punctual_without_key(&head))
                .then(Recency::default),
            slots: (0..chain.tasks).map(|_| Slots::default()).collect(),
            next_tie: 1,
            lists_residents: false,
            deadline: None,
            now: i64::MIN,
            latest_time: i64::MIN,
            head,
            meter,
        }
    }

    /// One work for each task. The rows are for the node at this place in the chain.
    pub fn deal_to(&mut self, (message, entry): (Message, usize)) -> Flow<Vec<Work>> {
        // The head's groupings read the head's fields.
        let dealer = self.dealer.take_if(|_| entry > 0);
        let mut works = self.deal(message)?;
        self.dealer = self.dealer.take().or(dealer);
        works.iter_mut().for_each(|work| work.entry = entry);
        Ok(works)
    }

    fn deal(&mut self, Message { rows, through, signal }: Message) -> Flow<Vec<Work>> {
        if let Some(rows) = rows.as_ref().filter(|_| self.head.timing.has_row_clock()) {
            // A row from the far future would fire every key's timers.
            let far_future = wall_clock() + LONGEST_STEP_INTO_FUTURE;
            self.latest_time = rows
                .times()
                .iter()
                .copied()
                .filter(|time| *time <= far_future)
                .fold(self.latest_time, i64::max);
        }
        let mut works = self.idle_works(through, signal);
        // It reports windows before any row has come.
        if self.table.end() == 0 && is_punctual_without_key(&self.head) {
            self.admit(&[], &mut works);
        }
        if let Some(batch) = rows {
            self.deal_rows(batch, &mut works)?;
        }
        self.expire_before(through.now, &mut works);
        for (slots, work) in self.slots.iter_mut().zip(&works) {
            slots.free.extend(work.retired.iter().map(|retired| retired.slot));
        }
        if self.lists_residents && signal.is_some_and(Signal::is_cut) {
            works.iter_mut().zip(self.residents()).for_each(|(work, residents)| work.residents = residents);
        }
        self.now = through.now;
        let due = self.next_expiry().unwrap_or(NEVER);
        self.deadline.iter_mut().for_each(|deadline| deadline.set(due));
        Ok(works)
    }

    fn idle_works(&self, through: Stamp, signal: Option<Signal>) -> Vec<Work> {
        self.slots.iter().map(|_| Work::idle(through, signal, self.latest_time)).collect()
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

    /// From the router of a chain that dealt them in the same way.
    pub fn take_keys_of(&mut self, old: Router) {
        (self.table, self.recency, self.slots) = (old.table, old.recency, old.slots);
        self.latest_time = old.latest_time;
    }

    /// For each task.
    pub fn residents(&self) -> Vec<Vec<Resident>> {
        let mut tasks: Vec<Vec<Resident>> = self.slots.iter().map(|_| Vec::new()).collect();
        let mut list = |index: u32, touch| {
            let Entry { task, slot, .. } = self.table.entry(index);
            tasks[task as usize].push(Resident { slot, key: self.table.key(index), touch });
        };
        match &self.recency {
            Some(recency) => (recency.in_order().zip(0..))
                .for_each(|((index, arrival), rank)| list(index, Some(Touch { rank, arrival }))),
            None => (0..self.table.end()).for_each(|index| list(index, None)),
        }
        tasks
    }

    /// For the keys of a checkpoint, with their last arrivals.
    pub fn readmit<'a>(&mut self, keys: impl Iterator<Item = (&'a [u8], i64)>) {
        let mut works = self.idle_works(Stamp::START, None);
        for (key, arrival) in keys {
            if self.table.find((key.len(), key)).is_none() {
                let index = self.admit(key, &mut works);
                self.recency.iter_mut().for_each(|recency| recency.touch(index, arrival));
            }
        }
    }

    fn deal_rows(&mut self, mut batch: Batch, works: &mut [Work]) -> Flow {
        let (rows, tasks) = (batch.len(), works.len());
        // Odd numbers, which leaves room for an eviction before each row.
        let first_tie = self.next_tie;
        let tie_of = move |row: u32| first_tie + 2 * u64::from(row);
        let is_dealt_by_key = self.dealer.is_none() && self.needs_slots && tasks > 1;
        if self.needs_ties && !is_dealt_by_key {
            batch = batch.with(Hidden::Tie, batch::counters((0..rows as u32).map(tie_of).collect()));
        }
        if let Some(dealer) = &mut self.dealer {
            share_out(&batch, dealer.deal(&batch), works)?;
        } else if !self.needs_slots {
            works
                .iter_mut()
                .zip(batch.pieces(rows.div_ceil(tasks)))
                .for_each(|(work, piece)| work.rows = Some(piece));
        } else if let [only] = works {
            let mut slots = Vec::with_capacity(rows);
            self.place_rows(&batch, std::slice::from_mut(only), |_, slot, _| slots.push(slot));
            only.rows = Some(batch.with(Hidden::Slot, batch::indices(slots)));
        } else {
            let room = || Vec::with_capacity(rows / tasks + rows / 8);
            let mut shares: Vec<(Vec<u32>, Vec<u32>)> = (0..tasks).map(|_| (room(), room())).collect();
            self.place_rows(&batch, works, |task, slot, row| {
                let (rows, slots) = &mut shares[task as usize];
                rows.push(row);
                slots.push(slot);
            });
            for (work, (rows, slots)) in works.iter_mut().zip(shares).filter(|(_, share)| !share.0.is_empty())
            {
                let ties = batch::counters(rows.iter().copied().map(tie_of).collect());
                work.rows =
                    Some(batch.take(rows)?.with(Hidden::Slot, batch::indices(slots)).with(Hidden::Tie, ties));
            }
        }
        if self.head.groupings().next().is_some() && !self.head.combines() {
            let share = |work: &Work| work.rows.as_ref().map_or(0, Batch::len) - work.misdirected.len();
            self.meter.dealt(works.iter().map(share));
        }
        self.next_tie += 2 * rows as u64;
        Ok(())
    }

    /// Tells `assign` each row's task and slot.
    #[inline(never)]
    fn place_rows(&mut self, batch: &Batch, works: &mut [Work], mut assign: impl FnMut(u32, u32, u32)) {
        let (keys, nows, arrivals) = (batch.keys(), batch.nows(), batch.arrivals());
        // Where no key is forgotten, all are looked up first, which is faster.
        let lasting = if self.recency.is_none() { batch.len() } else { 0 };
        let known = self.table.places_of((0..lasting).map(|row| keys.get_with_rest(row)));
        for row in 0..batch.len() {
            if let Some(Some((task, slot))) = known.get(row) {
                assign(*task, *slot, row as u32);
                continue;
            }
            if self.recency.is_some() {
                self.expire_before(nows[row], works);
            }
            let index = self.table.find(keys.get_with_rest(row)).unwrap_or_else(|| {
                self.make_room(stamp_of(batch, row), self.next_tie + 2 * row as u64 - 1, works);
                self.admit(keys.get(row), works)
            });
            if let Some(recency) = &mut self.recency {
                recency.touch(index, arrivals[row]);
            }
            let Entry { task, slot, .. } = self.table.entry(index);
            assign(task, slot, row as u32);
        }
    }

    #[cold]
    fn admit(&mut self, key: &[u8], works: &mut [Work]) -> u32 {
        let task = if works.len() == 1 { 0 } else { task_of(key, works.len()) };
        let slots = &mut self.slots[task];
        let slot = slots.free.pop().unwrap_or_else(|| {
            slots.used += 1;
            slots.used - 1
        });
        works[task].opened.push((slot, Key::from_slice(key)));
        self.table.insert(key, task as u32, slot)
    }

    fn make_room(&mut self, at: Stamp, tie: Tie, works: &mut [Work]) {
        while self.head.retention.max_keys.is_some_and(|most| self.table.len() >= most) {
            self.retire_oldest(SetAside::Evicted, at, tie, works);
        }
    }

    fn next_expiry(&self) -> Option<i64> {
        let ttl = self.head.retention.state_ttl?;
        Some(self.recency.as_ref()?.oldest_touch()?.saturating_add(ttl))
    }

    fn expire_before(&mut self, clock: i64, works: &mut [Work]) {
        while let Some(due) = self.next_expiry().filter(|due| *due < clock) {
            self.retire_oldest(SetAside::Expired, Stamp::after(due), TIE_OF_CLOCK, works);
        }
    }

    fn retire_oldest(&mut self, why: SetAside, at: Stamp, tie: Tie, works: &mut [Work]) {
        let Some(index) = self.recency.as_mut().and_then(Recency::take_oldest) else { return };
        let Entry { task, slot, .. } = self.table.entry(index);
        works[task as usize].retired.push(Retired { slot, at, tie });
        self.meter.set_aside(why, 1, None, || example::key(&self.head.setup.key, &self.table.key(index)));
        self.table.remove(index);
    }
}

fn is_punctual_without_key(node: &NodePlan) -> bool {
    node.setup.key.is_empty() && node.window.as_ref().is_some_and(|window| window.punctual)
}

fn share_out(batch: &Batch, targets: Vec<Target>, works: &mut [Work]) -> Flow {
    let mut shares = vec![Vec::new(); works.len()];
    for (row, target) in (0..).zip(targets) {
        match target {
            Target::One(task) => shares[task].push(row),
            Target::All => shares.iter_mut().for_each(|share| share.push(row)),
            Target::Nowhere(reason) => {
                works[0].misdirected.push((shares[0].len(), reason));
                shares[0].push(row);
            }
        }
    }
    for (work, share) in works.iter_mut().zip(shares).filter(|(_, share)| !share.is_empty()) {
        work.rows = Some(batch.take(share)?);
    }
    Ok(())
}
