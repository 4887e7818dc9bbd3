//! The limit on the process's memory.
//!
//! The kernel says how much memory the process uses, so everything counts. It cannot say whose memory that is. So each
//! task estimates its own state, and looks at the process only when that estimate has grown. A run whose state stands
//! still measures nothing, and is never the one that is stopped.

mod system;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

pub use self::system::system_memory;
use crate::error::{Error, GrowingState};

/// A gauge looks at the process each time that the estimate has grown by a hundredth, within these bounds.
const MIN_STEP: usize = 256 << 10;
const MAX_STEP: usize = 1 << 20;

/// The reports of all gauges in the process that have looked at it.
static REPORTS: Mutex<Vec<Weak<Report>>> = Mutex::new(Vec::new());

#[derive(Clone, Copy)]
pub struct Footprint {
    /// An estimate of a task's state, its plugins' included.
    pub bytes: usize,
    /// What restoring that state would take in addition. It is kept free, so that a stopped run can be resumed.
    pub restore_bytes: usize,
}

#[derive(Default)]
struct Report {
    /// How much the estimate has grown since memory was last plentiful.
    growth: AtomicUsize,
    restore_bytes: AtomicUsize,
}

/// One task's view of the limit. Clones that are made before the first check share only the warning.
#[derive(Clone)]
pub struct MemoryGauge {
    limit: usize,
    /// The highest estimate that has been acted on. None before the first, which is that of the restored state.
    peak: Option<usize>,
    /// The estimate when under half of the limit was last in use.
    settled: usize,
    report: Option<Arc<Report>>,
    has_warned: Arc<AtomicBool>,
}

impl MemoryGauge {
    pub fn new(limit: usize) -> Self {
        MemoryGauge { limit, peak: None, settled: 0, report: None, has_warned: Arc::default() }
    }

    /// Warns from half of the limit on, and fails past the limit, if this task's state is what grows.
    pub fn check(&mut self, footprint: Footprint, state: impl FnOnce() -> GrowingState) -> Result<(), Error> {
        let Footprint { bytes, restore_bytes } = footprint;
        let peak = *self.peak.get_or_insert(bytes);
        if bytes < peak + (peak / 100).clamp(MIN_STEP, MAX_STEP) {
            self.report.iter().for_each(|report| report.restore_bytes.store(restore_bytes, Relaxed));
            return Ok(());
        }
        self.peak = Some(bytes);
        let mut reports = REPORTS.lock();
        reports.retain(|report| report.strong_count() > 0);
        let own = self.report.get_or_insert_with(|| {
            let report = Arc::default();
            reports.push(Arc::downgrade(&report));
            report
        });
        let all: Vec<Arc<Report>> = reports.iter().filter_map(Weak::upgrade).collect();
        drop(reports);
        own.restore_bytes.store(restore_bytes, Relaxed);
        let kept_free: usize = all.iter().map(|report| report.restore_bytes.load(Relaxed)).sum();
        let used = system::used_by_process().unwrap_or(0) + kept_free;
        if used < self.limit / 2 {
            self.settled = bytes;
        }
        let growth = bytes - self.settled;
        own.growth.store(growth, Relaxed);
        let grows_most = growth > 0 && all.iter().all(|other| other.growth.load(Relaxed) <= growth);
        if !grows_most && growth <= self.limit / 100 {
            return Ok(());
        }
        let (megabytes, limit_megabytes) = (used >> 20, self.limit >> 20);
        if used > self.limit {
            return Err(Error::Memory { limit_megabytes, state: state() });
        }
        if !self.has_warned.swap(true, Relaxed) {
            let state = state();
            tracing::warn!(
                "Memory is filling up: {megabytes} of {limit_megabytes} MB are taken, and {state}. The run will stop at \
                 the limit. {}",
                state.cure(),
            );
        }
        Ok(())
    }
}
