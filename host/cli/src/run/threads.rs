//! The threads of a run in this process.

use std::time::Duration;

use contextor_engine::{RunOptions, ThreadPools};
use tokio::runtime::{Builder, Runtime};

use crate::Failure;
use crate::arguments::SandboxArguments;
use crate::terminal::say_error;

/// Plugins run on these stacks too.
const WORKER_STACK_BYTES: usize = 4 << 20;

/// Each task has its own instance of every plugin, and one router feeds them all.
const MOST_TASKS_UNASKED: usize = 8;

pub const USUAL_BATCH_ROWS: usize = 8192;
pub const USUAL_WINDOW_MEGABYTES: usize = 64;

pub struct Threads {
    io: Runtime,
    workers: Runtime,
}

impl Threads {
    pub fn usual_count() -> usize {
        std::thread::available_parallelism().map_or(1, usize::from)
    }

    pub fn start(count: usize) -> Result<Self, Failure> {
        let mut workers = Builder::new_multi_thread();
        workers
            .worker_threads(count)
            .thread_name("worker")
            .thread_stack_size(WORKER_STACK_BYTES)
            .enable_time();
        let io = Builder::new_current_thread().thread_name("io").enable_all().build();
        io.and_then(|io| Ok(Threads { io, workers: workers.build()? })).map_err(|error| {
            say_error(format_args!("cannot start {count} threads: {error}"), Some("Lower `--threads`."));
            Failure::RunFailed
        })
    }

    pub fn run<T>(self, work: impl AsyncFnOnce(&ThreadPools) -> T) -> T {
        let Threads { io, workers } = self;
        let outcome =
            io.block_on(work(&ThreadPools { io: io.handle().clone(), workers: workers.handle().clone() }));
        // A thread may be stuck reading a pipe that nobody writes to.
        io.shutdown_background();
        workers.shutdown_background();
        outcome
    }
}

pub fn usual_options(threads: usize, sandbox: &SandboxArguments) -> RunOptions {
    RunOptions {
        batch_rows: USUAL_BATCH_ROWS,
        parallelism: threads.min(MOST_TASKS_UNASKED),
        window_memory: USUAL_WINDOW_MEGABYTES << 20,
        plugin_memory: sandbox.plugin_memory << 20,
        checkpoint_every: Duration::from_secs(1),
        swaps: false,
        stop_after: None,
        barrier_every: None,
    }
}
