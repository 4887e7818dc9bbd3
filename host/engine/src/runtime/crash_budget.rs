//! How often a node's plugin may break down: 20 times, and once more for every ten items that it has handled.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};

const FREE_CRASHES: i64 = 20;
const ITEMS_PER_CRASH: i64 = 10;

/// The most crashes that can be saved up. One task may meet all of a batch's bad rows, and needs what the other tasks
/// have earned. But without a bound, a plugin that goes wrong after a year would never be stopped.
const MAX_SAVED_CRASHES: i64 = 1000;

/// Shared by the node's tasks.
#[derive(Debug, Default)]
pub struct CrashBudget {
    /// The balance in items. It is negative once crashes have cost more than was earned.
    saved: AtomicI64,
    crashes: AtomicU64,
}

impl CrashBudget {
    pub fn earn(&self, items: usize) {
        let max = MAX_SAVED_CRASHES * ITEMS_PER_CRASH;
        let more = |saved: i64| (saved < max).then(|| max.min(saved + items as i64));
        self.saved.fetch_update(Relaxed, Relaxed, more).ok();
    }

    /// Drops the balance after a timeout, since a thousand timeouts would take hours.
    pub fn forfeit_savings(&self) {
        self.saved.fetch_min(0, Relaxed);
    }

    /// Records a crash. Returns the count of crashes so far, or None if the budget is used up.
    pub fn spend(&self) -> Option<u64> {
        let count = self.crashes.fetch_add(1, Relaxed) + 1;
        (self.saved.fetch_sub(ITEMS_PER_CRASH, Relaxed) > -FREE_CRASHES * ITEMS_PER_CRASH).then_some(count)
    }

    pub fn crashes(&self) -> u64 {
        self.crashes.load(Relaxed)
    }
}
