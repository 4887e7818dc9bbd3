//! Tasks that log as part of the run that started them.

use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tracing::Instrument;

use crate::error::Flow;

#[derive(Default)]
pub struct Tasks(JoinSet<Flow>);

impl Tasks {
    pub fn spawn_on(&mut self, task: impl Future<Output = Flow> + Send + 'static, threads: &Handle) {
        self.0.spawn_on(task.in_current_span(), threads);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Safe to cancel.
    pub async fn next_outcome(&mut self) -> Option<Flow> {
        Some(self.0.join_next().await?.unwrap_or_else(|panic| Err(panic.into())))
    }
}

pub async fn blocking<T: Send + 'static>(
    threads: &Handle,
    work: impl FnOnce() -> Flow<T> + Send + 'static,
) -> Flow<T> {
    let span = tracing::Span::current();
    threads.spawn_blocking(move || span.in_scope(work)).await?
}
