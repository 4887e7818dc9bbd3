//! How far a task is, for those who ask.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use crate::locked;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    #[default]
    Starting,
    /// In offsets of its changelog.
    Restoring {
        read: u64,
        of: u64,
    },
    Running,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct TaskReport {
    pub stage: String,
    pub partition: i32,
    pub phase: Phase,
    /// The offsets of its topics that it has yet to read.
    pub lag: u64,
}

#[derive(Default)]
pub struct Progress {
    phase: Mutex<Phase>,
    lags: Mutex<Vec<Arc<AtomicU64>>>,
}

impl Progress {
    pub fn begin_anew(&self) {
        self.enter(Phase::Starting);
        locked(&self.lags).clear();
    }

    pub fn enter(&self, phase: Phase) {
        *locked(&self.phase) = phase;
    }

    /// For one of its sources.
    pub fn add_lag(&self) -> Arc<AtomicU64> {
        let lag = Arc::<AtomicU64>::default();
        locked(&self.lags).push(lag.clone());
        lag
    }

    pub fn report(&self, stage: &str, partition: i32) -> TaskReport {
        let lag = locked(&self.lags).iter().map(|lag| lag.load(Relaxed)).sum();
        TaskReport { stage: stage.into(), partition, phase: *locked(&self.phase), lag }
    }
}
