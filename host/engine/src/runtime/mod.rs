//! What every task of a run shares: options, stop signals, metrics, taps, and the scheduling of time.

pub mod alignment;
pub mod crash_budget;
pub mod meter;
pub mod options;
pub mod stop;
pub mod tap;
pub mod tasks;
pub mod tick_demand;
pub mod timer_queue;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poisoning: the panic that caused it is reported by its own task.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
