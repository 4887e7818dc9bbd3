//! Memory that several runs share, as those of one user do.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Clone, Debug)]
pub struct MemoryBudget(Arc<Bytes>);

#[derive(Debug)]
struct Bytes {
    used: AtomicU64,
    most: AtomicU64,
}

/// Part of an allowance, which it gets back when this is dropped.
#[derive(Debug)]
pub struct Reservation {
    memory_budget: MemoryBudget,
    bytes: u64,
}

impl PartialEq for MemoryBudget {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl MemoryBudget {
    pub fn new(most_bytes: u64) -> Self {
        MemoryBudget(Arc::new(Bytes { used: AtomicU64::new(0), most: AtomicU64::new(most_bytes) }))
    }

    /// Nothing that is in use is taken back.
    pub fn resize(&self, most_bytes: u64) {
        self.0.most.store(most_bytes, Relaxed);
    }

    pub fn used_bytes(&self) -> u64 {
        self.0.used.load(Relaxed)
    }

    pub fn share(&self) -> Reservation {
        Reservation { memory_budget: self.clone(), bytes: 0 }
    }
}

impl Reservation {
    pub fn grow(&mut self, bytes: u64) -> Result<(), Exhausted> {
        let Bytes { used, most } = &*self.memory_budget.0;
        let most = most.load(Relaxed);
        used.fetch_update(Relaxed, Relaxed, |used| used.checked_add(bytes).filter(|sum| *sum <= most))
            .map_err(|_| Exhausted { megabytes: most >> 20 })?;
        self.bytes += bytes;
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.memory_budget.0.used.fetch_sub(self.bytes, Relaxed);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("its owner's topologies need more than their {megabytes} MB of memory")]
pub struct Exhausted {
    megabytes: u64,
}
