//! The plugins, connectors and settings that Contextor has unless it is told otherwise.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use contextor_connectors::CachingConnector;
use contextor_engine::{RunOptions, system_memory};
use contextor_model::connector::Connector;
use contextor_sandbox::{BuiltIn, Limits, PluginLoader, Runtime};

use crate::error::Error;
use crate::folders;

/// The plugins in `plugins/`, as WebAssembly components.
pub static BUILT_IN: &[BuiltIn] = include!(concat!(env!("OUT_DIR"), "/built_in.rs"));

/// The most rows in one batch.
pub const BATCH_ROWS: usize = 8192;
/// The memory for open windows' rows, past which they go to disk.
pub const WINDOW_MEGABYTES: usize = 64;
/// The most disk for one source's spool.
pub const SPOOL_MEGABYTES: usize = 1024;
/// What one instance of a plugin may use.
pub const LIMITS: Limits = Limits { memory_megabytes: 512, seconds_per_call: 10 };

/// More tasks gain little, as one router feeds them all, and each has its own instance of every plugin.
const MAX_PARALLELISM: usize = 8;

/// One worker thread for each core.
pub fn threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The bytes of memory that the process may use: nine tenths of what the machine has, or of what its cgroup allows.
pub fn memory_limit() -> usize {
    static LIMIT: LazyLock<usize> = LazyLock::new(|| {
        let limit = system_memory().and_then(|bytes| (bytes / 10 * 9).try_into().ok());
        limit.unwrap_or(usize::MAX)
    });
    *LIMIT
}

/// The options for a run on so many worker threads.
pub fn run_options(threads: usize, limits: Limits) -> RunOptions {
    RunOptions {
        batch_rows: BATCH_ROWS,
        parallelism: threads.min(MAX_PARALLELISM),
        window_memory: WINDOW_MEGABYTES << 20,
        plugin_memory: limits.memory_megabytes << 20,
        memory_limit: memory_limit(),
        checkpoint_every: Duration::from_secs(1),
        swaps: false,
        stop_after: None,
        barrier_every: None,
    }
}

/// The connectors of this build. Planning the same settings again gives the same source or sink, so a swap keeps
/// its connection.
pub fn connectors() -> Vec<Arc<dyn Connector>> {
    contextor_connectors::all().into_iter().map(CachingConnector::wrap).collect()
}

/// Starts the sandbox, and returns a loader that has the built-in plugins.
pub fn plugin_loader(limits: Limits) -> Result<PluginLoader, Error> {
    let runtime = Runtime::new(limits, folders::cache(), contextor_engine::yield_worker_thread)
        .map_err(Error::Sandbox)?;
    Ok(PluginLoader::new(runtime, BUILT_IN))
}
