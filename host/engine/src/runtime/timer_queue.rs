//! The timer queue: the time on the stream clock at which each slot is next due.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

pub const NEVER: i64 = i64::MAX;

/// Keeps only the earliest time registered for each slot. Most deadlines only ever move later, which then costs
/// nothing: a slot that is woken too early registers again.
#[derive(Default)]
pub struct TimerQueue {
    heap: BinaryHeap<Reverse<(i64, u32)>>,
    earliest: Vec<i64>,
}

impl TimerQueue {
    #[inline]
    pub fn register(&mut self, slot: u32, due: i64) {
        if self.earliest.len() <= slot as usize {
            self.earliest.resize(slot as usize + 1, NEVER);
        }
        if due < self.earliest[slot as usize] {
            self.earliest[slot as usize] = due;
            self.heap.push(Reverse((due, slot)));
        }
    }

    #[inline]
    pub fn has_due_before(&self, clock: i64) -> bool {
        self.heap.peek().is_some_and(|Reverse((due, _))| *due < clock)
    }

    pub fn next_due(&self) -> i64 {
        self.heap.peek().map_or(NEVER, |Reverse((due, _))| *due)
    }

    /// Removes the earliest time before `clock`, and returns it with every slot that is due then.
    pub fn pop_before(&mut self, clock: i64) -> Option<(i64, Vec<u32>)> {
        let due = self.heap.peek().map(|Reverse((due, _))| *due).filter(|due| *due < clock)?;
        let mut slots = Vec::new();
        while let Some(&Reverse((_, slot))) = self.heap.peek().filter(|Reverse((next, _))| *next == due) {
            self.heap.pop();
            if self.earliest[slot as usize] == due {
                self.earliest[slot as usize] = NEVER;
                slots.push(slot);
            }
        }
        Some((due, slots))
    }
}
