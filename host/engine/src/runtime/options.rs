//! The settings of a run, and the threads that it runs on.

use std::time::Duration;

use tokio::runtime::Handle;

#[derive(Clone, Copy, Debug)]
pub struct RunOptions {
    /// The most rows in one call to a plugin.
    pub batch_rows: usize,
    /// The number of tasks for nodes that do not set their own.
    pub parallelism: usize,
    /// The bytes of rows that all open windows together may hold, before rows go to disk.
    pub window_memory: usize,
    /// The bytes that the sandbox grants each plugin.
    pub plugin_memory: usize,
    /// The bytes of memory that the whole process may use. A run whose state grows is stopped there.
    pub memory_limit: usize,
    pub checkpoint_every: Duration,
    /// The plan may be replaced while it runs.
    pub swaps: bool,
    /// Sends a barrier after every so many rows of a source, and moves each plugin's state to a new instance there.
    pub barrier_every: Option<u64>,
    /// Stop when a source has given so many rows.
    pub stop_after: Option<u64>,
}

/// Threads that many runs may share. Plugins and decoding stay on `workers`, so they never hold up `io`.
#[derive(Clone)]
pub struct ThreadPools {
    pub io: Handle,
    pub workers: Handle,
}
