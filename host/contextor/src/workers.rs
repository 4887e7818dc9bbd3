//! The threads on which plugins and decoding run.

use std::io;

use contextor_engine::ThreadPools;
use tokio::runtime::{Builder, Handle, Runtime};

use crate::error::Error;

/// Plugins run on these stacks too.
const STACK_BYTES: usize = 4 << 20;

/// A pool of worker threads, which many runs may share. I/O runs elsewhere, so that a slow plugin never holds it up.
pub struct Workers {
    handle: Handle,
    count: usize,
    /// None only while it is dropped.
    runtime: Option<Runtime>,
}

impl Workers {
    pub fn start(count: usize) -> Result<Self, Error> {
        if count == 0 {
            return Err(Error::Threads { count, cause: io::ErrorKind::InvalidInput.into() });
        }
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(count).thread_name("worker").thread_stack_size(STACK_BYTES).enable_time();
        let runtime = builder.build().map_err(|cause| Error::Threads { count, cause })?;
        Ok(Workers { handle: runtime.handle().clone(), count, runtime: Some(runtime) })
    }

    /// These workers, with `io` as the runtime for sources and sinks.
    pub fn pools(&self, io: Handle) -> ThreadPools {
        ThreadPools { io, workers: self.handle.clone() }
    }

    /// Runs `work` to its end, with the calling thread as the one for I/O.
    pub fn block_on<T>(self, work: impl AsyncFnOnce(&ThreadPools) -> T) -> Result<T, Error> {
        let io = Builder::new_current_thread().thread_name("io").enable_all().build();
        let io = io.map_err(|cause| Error::Threads { count: self.count, cause })?;
        let outcome = io.block_on(work(&self.pools(io.handle().clone())));
        // A thread may be stuck reading a pipe that nobody writes to.
        io.shutdown_background();
        Ok(outcome)
    }
}

/// Does not wait for the threads, and so may happen in async code.
impl Drop for Workers {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
