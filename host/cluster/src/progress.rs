//! The phase and the lag of a partition, for status reports.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PartitionPhase {
    #[default]
    Starting,
    /// Both numbers count offsets of the changelog.
    Restoring {
        read: u64,
        of: u64,
    },
    Running,
}

/// Servers exchange these as JSON, so the fields' names must not change.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct PartitionReport {
    pub stage: String,
    pub partition: i32,
    pub phase: PartitionPhase,
    /// How many offsets of its input topics the partition has yet to read.
    pub lag: u64,
}

#[derive(Default)]
pub struct PartitionProgress {
    phase: Mutex<PartitionPhase>,
    lags: Mutex<Vec<Arc<AtomicU64>>>,
}

impl PartitionProgress {
    pub fn reset(&self) {
        self.set_phase(PartitionPhase::Starting);
        self.lags.lock().clear();
    }

    pub fn set_phase(&self, phase: PartitionPhase) {
        *self.phase.lock() = phase;
    }

    /// Returns a counter in which one of the partition's sources publishes its lag.
    pub fn add_lag(&self) -> Arc<AtomicU64> {
        let lag = Arc::<AtomicU64>::default();
        self.lags.lock().push(lag.clone());
        lag
    }

    pub fn report(&self, stage: &str, partition: i32) -> PartitionReport {
        let lag = self.lags.lock().iter().map(|lag| lag.load(Relaxed)).sum();
        PartitionReport { stage: stage.into(), partition, phase: *self.phase.lock(), lag }
    }
}
