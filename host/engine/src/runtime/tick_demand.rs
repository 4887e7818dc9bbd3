//! What a quiet source is to say the time for. While there is nothing, it sends no ticks, so a topology at rest
//! costs nothing.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};

use tokio::sync::watch;

use super::locked;
use super::timer_queue::NEVER;

/// That of a run, or of all who read one hub.
#[derive(Clone)]
pub struct TickDemand(Arc<DemandState>);

struct DemandState {
    /// Each with the number of its [`Deadline`].
    deadlines: Mutex<BTreeSet<(i64, u64)>>,
    numbers: AtomicU64,
    /// Only a change to an earlier one wakes anybody.
    earliest: watch::Sender<i64>,
    wakeups: watch::Sender<()>,
    merges: AtomicUsize,
}

impl Default for TickDemand {
    fn default() -> Self {
        let (deadlines, numbers, wakeups, merges) = Default::default();
        TickDemand(Arc::new(DemandState {
            deadlines,
            numbers,
            earliest: watch::Sender::new(NEVER),
            wakeups,
            merges,
        }))
    }
}

impl TickDemand {
    pub fn deadline(&self) -> Deadline {
        Deadline { demand: self.clone(), number: self.0.numbers.fetch_add(1, Relaxed), due: NEVER }
    }

    pub fn earliest(&self) -> watch::Receiver<i64> {
        self.0.earliest.subscribe()
    }

    pub fn wake(&self) {
        self.0.wakeups.send_replace(());
    }

    pub fn peers(&self) -> Peers {
        Peers { demand: self.clone(), wakeups: self.0.wakeups.subscribe(), passed: NEVER }
    }

    /// For as long as the result lives, a merge waits for this clock on behalf of another live source.
    pub fn merge(&self) -> MergeGuard {
        self.0.merges.fetch_add(1, Relaxed);
        MergeGuard(self.clone())
    }

    pub fn is_merged(&self) -> bool {
        self.0.merges.load(Relaxed) > 0
    }
}

/// The next moment on the stream's clock at which one task has something to do.
pub struct Deadline {
    demand: TickDemand,
    number: u64,
    due: i64,
}

impl Deadline {
    pub fn set(&mut self, due: i64) {
        if due == self.due {
            return;
        }
        let DemandState { deadlines, earliest, .. } = &*self.demand.0;
        let mut deadlines = locked(deadlines);
        deadlines.remove(&(std::mem::replace(&mut self.due, due), self.number));
        deadlines.extend((due != NEVER).then_some((due, self.number)));
        let first = deadlines.first().map_or(NEVER, |(due, _)| *due);
        earliest.send_if_modified(|earliest| first < std::mem::replace(earliest, first));
    }
}

impl Drop for Deadline {
    fn drop(&mut self) {
        self.set(NEVER);
    }
}

pub struct MergeGuard(TickDemand);

impl Drop for MergeGuard {
    fn drop(&mut self) {
        self.0.0.merges.fetch_sub(1, Relaxed);
    }
}

/// One live source among a run's. A merge holds its rows until the others say what time it is.
pub struct Peers {
    demand: TickDemand,
    wakeups: watch::Receiver<()>,
    /// The last deadline that it has nudged the others for. Once is enough, and more would never end.
    passed: i64,
}

impl Peers {
    /// Resolves when another has had rows. Safe to cancel.
    pub async fn woken(&mut self) {
        self.wakeups.changed().await.ok();
    }

    /// To be asked before a tick is sent: whether it may make a task emit rows.
    pub fn fires_at(&mut self, now: i64) -> bool {
        let earliest = *self.demand.0.earliest.borrow();
        earliest < now && std::mem::replace(&mut self.passed, earliest) != earliest
    }

    pub fn wake(&mut self) {
        let is_woken = self.wakeups.has_changed().unwrap_or(false);
        self.demand.wake();
        if !is_woken {
            self.wakeups.mark_unchanged();
        }
    }
}
