//! Tracks when tasks need the stream clock to move. A quiet source sends ticks only for those deadlines, so an idle
//! topology costs nothing.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use parking_lot::Mutex;
use tokio::sync::watch;

use super::timer_queue::NEVER;

/// The demand of one run, or of all the readers of one shared source.
#[derive(Clone)]
pub struct TickDemand(Arc<DemandState>);

struct DemandState {
    /// Each due time, with the number of its [`Deadline`].
    deadlines: Mutex<BTreeSet<(i64, u64)>>,
    numbers: AtomicU64,
    /// The earliest deadline. Receivers are woken only when it moves to an earlier time.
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

    /// Declares, while the guard lives, that a merge holds another live source's rows until this clock moves.
    pub fn merge(&self) -> MergeGuard {
        self.0.merges.fetch_add(1, Relaxed);
        MergeGuard(self.clone())
    }

    pub fn is_merged(&self) -> bool {
        self.0.merges.load(Relaxed) > 0
    }
}

/// The next moment on the stream clock at which one task has something to do.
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
        let mut deadlines = deadlines.lock();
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

/// One live source's link to the others of its run. A merge holds its rows until the others tick, so it wakes them.
pub struct Peers {
    demand: TickDemand,
    wakeups: watch::Receiver<()>,
    /// The last deadline for which the others were woken. Waking them for it again would never end.
    passed: i64,
}

impl Peers {
    /// Resolves when another source has had rows. Safe to cancel.
    pub async fn woken(&mut self) {
        self.wakeups.changed().await.ok();
    }

    /// Returns whether a tick at `now` may make a task emit rows. Must be called before the tick is sent.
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
