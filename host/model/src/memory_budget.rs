//! A limit on the memory that several runs share, such as all the runs of one user.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Clone, Debug)]
pub struct MemoryBudget(Arc<Usage>);

#[derive(Debug)]
struct Usage {
    used: AtomicU64,
    limit: AtomicU64,
}

/// Memory taken from a budget. Dropping the reservation gives it back.
#[derive(Debug)]
pub struct Reservation {
    budget: MemoryBudget,
    bytes: u64,
}

impl PartialEq for MemoryBudget {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl MemoryBudget {
    pub fn new(limit_bytes: u64) -> Self {
        MemoryBudget(Arc::new(Usage { used: AtomicU64::new(0), limit: AtomicU64::new(limit_bytes) }))
    }

    /// Changes the limit. Memory that is reserved already stays reserved.
    pub fn resize(&self, limit_bytes: u64) {
        self.0.limit.store(limit_bytes, Relaxed);
    }

    pub fn used_bytes(&self) -> u64 {
        self.0.used.load(Relaxed)
    }

    pub fn share(&self) -> Reservation {
        Reservation { budget: self.clone(), bytes: 0 }
    }
}

impl Reservation {
    pub fn grow(&mut self, bytes: u64) -> Result<(), Exhausted> {
        let Usage { used, limit } = &*self.budget.0;
        let limit = limit.load(Relaxed);
        used.fetch_update(Relaxed, Relaxed, |used| used.checked_add(bytes).filter(|sum| *sum <= limit))
            .map_err(|_| Exhausted { megabytes: limit >> 20 })?;
        self.bytes += bytes;
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.0.used.fetch_sub(self.bytes, Relaxed);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("its owner's topologies need more than their {megabytes} MB of memory")]
pub struct Exhausted {
    megabytes: u64,
}
