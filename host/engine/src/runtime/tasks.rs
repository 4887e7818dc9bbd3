//! Spawns async and blocking tasks that log as part of the run that started them.

use std::time::Duration;

use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::task::JoinSet;
use tracing::Instrument;

use crate::error::Result;

#[derive(Default)]
pub struct TaskSet(JoinSet<Result>);

impl TaskSet {
    pub fn spawn_on(&mut self, task: impl Future<Output = Result> + Send + 'static, threads: &Handle) {
        self.0.spawn_on(task.in_current_span(), threads);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the outcome of the next task to end, or None if there are no tasks. Safe to cancel.
    pub async fn join_next(&mut self) -> Option<Result> {
        Some(self.0.join_next().await?.unwrap_or_else(|panic| Err(panic.into())))
    }
}

pub async fn blocking<T: Send + 'static>(
    threads: &Handle,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let span = tracing::Span::current();
    threads.spawn_blocking(move || span.in_scope(work)).await?
}

/// Lets another thread take over this worker's other async tasks. For a plugin that is in a long call.
pub fn yield_worker_thread() {
    if Handle::try_current().is_ok_and(|pool| pool.runtime_flavor() == RuntimeFlavor::MultiThread) {
        // The sleep gives another thread time to take the tasks, which would otherwise come back to this thread.
        tokio::task::block_in_place(|| std::thread::sleep(Duration::from_millis(2)));
    }
}
