//! `contextor run`.

use std::io;
use std::time::Instant;

use contextor_engine::{Aside, Ending, Error, Options, Pools, Run, Stopper};
use contextor_model::plan::{Part, Plan};
use contextor_topology::Secrets;
use tokio::runtime::{Builder, Runtime};

use crate::arguments::RunArguments;
use crate::progress::Progress;
use crate::terminal::{say, say_error};
use crate::{Failure, load, summary};

/// Plugins run on these stacks too.
const WORKER_STACK_BYTES: usize = 4 << 20;
/// Each task has its own instance of every plugin, and one router feeds them all.
const MOST_TASKS_UNASKED: usize = 8;
/// As a shell reports an end by SIGINT.
const INTERRUPTED: i32 = 130;

pub fn run(arguments: &RunArguments) -> Result<(), Failure> {
    let (plan, secrets) = load::plan(&arguments.topology)?;
    let threads =
        arguments.threads.or_else(|| Some(std::thread::available_parallelism().ok()?.get())).unwrap_or(1);
    let options = Options {
        batch_rows: arguments.batch_rows,
        parallelism: arguments.parallelism.unwrap_or(threads.min(MOST_TASKS_UNASKED)),
        window_memory: arguments.window_memory << 20,
        plugin_memory: arguments.topology.sandbox.plugin_memory << 20,
        barrier_every: arguments.move_state_every.map(|rows| rows as u64),
    };
    let (io, workers) = runtimes(threads).map_err(|error| {
        say_error(format_args!("cannot start {threads} threads: {error}"), Some("Lower `--threads`."));
        Failure::RunFailed
    })?;
    let pools = Pools { io: io.handle().clone(), workers: workers.handle().clone() };
    let outcome = io.block_on(supervise(&plan, options, &pools, &secrets, arguments.strict));
    // A thread may be stuck reading a pipe that nobody writes to.
    io.shutdown_background();
    workers.shutdown_background();
    outcome
}

fn runtimes(threads: usize) -> io::Result<(Runtime, Runtime)> {
    let mut workers = Builder::new_multi_thread();
    workers.worker_threads(threads).thread_name("worker").thread_stack_size(WORKER_STACK_BYTES).enable_time();
    Ok((Builder::new_current_thread().thread_name("io").enable_all().build()?, workers.build()?))
}

async fn supervise(
    plan: &Plan,
    options: Options,
    pools: &Pools,
    secrets: &Secrets,
    strict: bool,
) -> Result<(), Failure> {
    let failed = |error: Error| {
        say_error(secrets.hide(&error.to_string()), error.cure());
        Failure::RunFailed
    };
    let (started, signals) = (Instant::now(), Signals::listen());
    let run = Run::start(plan, options, pools).await.map_err(failed)?;
    let (meters, stopper) = (run.meters(), run.stopper());
    let progress = Progress::new(plan, &meters);
    let ending = tokio::select! {
        ending = run.finish() => ending,
        never = progress.keep_drawing() => match never {},
        never = stop_on_signal(signals, stopper) => match never {},
    };
    drop(progress);
    if !matches!(ending, Ok(Ending::PipesClosed)) {
        say(secrets.hide(&summary::write(plan, &meters, ending.as_ref().ok(), started.elapsed())));
    }
    ending.map_err(failed)?;

    let mut verdict = Ok(());
    for (part, meter) in plan.parts.iter().zip(&meters) {
        let (rejected, failed) = (meter.count_of(Aside::Rejected), meter.count_of(Aside::Failed));
        if matches!(part, Part::Source(_)) && rejected > 0 && rejected == meter.rows_in() {
            let cure =
                "Compare its `fields` and `format` with the data; `contextor check` shows what was detected.";
            say_error(format_args!("every row of source `{}` was rejected", part.name()), Some(cure));
        } else if strict && rejected + failed > 0 {
            say_error(
                format_args!("`{}` set rows aside, which `--strict` does not allow", part.name()),
                None,
            );
        } else {
            continue;
        }
        verdict = Err(Failure::RunFailed);
    }
    verdict
}

async fn stop_on_signal(signals: io::Result<Signals>, stopper: Stopper) -> std::convert::Infallible {
    let Ok(mut signals) = signals else { return std::future::pending().await };
    signals.next().await;
    say("Stopping: what was read is being written. Press Ctrl-C again to quit at once.");
    stopper.stop();
    signals.next().await;
    std::process::exit(INTERRUPTED)
}

/// Ctrl-C, and a service manager's request to end.
#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    fn listen() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Signals([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn listen() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Signals)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}
