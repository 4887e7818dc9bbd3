//! How often a node's plugin may break down: 20 times in a row, and in the long run on one item in ten.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

const IN_A_ROW: usize = 20;
const ITEMS_PER_CRASH: usize = 10;

/// Shared by the node's tasks.
#[derive(Debug, Default)]
pub struct CrashBudget {
    /// In items.
    debt: AtomicUsize,
    crashes: AtomicU64,
}

impl CrashBudget {
    pub fn earn(&self, items: usize) {
        self.debt.fetch_update(Relaxed, Relaxed, |debt| (debt > 0).then(|| debt.saturating_sub(items))).ok();
    }

    /// Says how many crashes there have been, unless this one is too many.
    pub fn spend(&self) -> Option<u64> {
        let count = self.crashes.fetch_add(1, Relaxed) + 1;
        (self.debt.fetch_add(ITEMS_PER_CRASH, Relaxed) < IN_A_ROW * ITEMS_PER_CRASH).then_some(count)
    }

    pub fn crashes(&self) -> u64 {
        self.crashes.load(Relaxed)
    }
}
