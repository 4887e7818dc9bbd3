//! `contextor run`.

mod metrics;
pub mod signals;
mod state;
mod watch;

use std::io;
use std::sync::Arc;
use std::time::Instant;

use contextor_engine::{Aside, Ending, Error, Meter, Options, Pools, Run, State};
use contextor_model::plan::{Part, Plan};
use tokio::runtime::{Builder, Runtime};

use self::signals::{Signals, stop_on_signal};
use self::watch::Watch;
use crate::arguments::RunArguments;
use crate::load::Loader;
use crate::progress::Progress;
use crate::terminal::{say, say_error};
use crate::{Failure, summary};

/// Plugins run on these stacks too.
const WORKER_STACK_BYTES: usize = 4 << 20;
/// Each task has its own instance of every plugin, and one router feeds them all.
pub const MOST_TASKS_UNASKED: usize = 8;

pub fn run(arguments: &RunArguments) -> Result<(), Failure> {
    let mut loader = Loader::new(&arguments.topology)?;
    let mut loaded = loader.plan();
    let plan = Arc::new(loaded.plan.take().ok_or(Failure::WrongUse)?);
    let threads =
        arguments.threads.or_else(|| Some(std::thread::available_parallelism().ok()?.get())).unwrap_or(1);
    let options = Options {
        batch_rows: arguments.batch_rows,
        parallelism: arguments.parallelism.unwrap_or(threads.min(MOST_TASKS_UNASKED)),
        window_memory: arguments.window_memory << 20,
        plugin_memory: arguments.topology.sandbox.plugin_memory << 20,
        checkpoint_every: arguments.state.checkpoint_every,
        swaps: arguments.watch,
        stop_after: arguments.state.stop_after.map(|rows| rows as u64),
        barrier_every: arguments.move_state_every.map(|rows| rows as u64),
    };
    let state = state::open(&plan, &arguments.state).map_err(failed)?;
    let watch = arguments.watch.then(|| Watch::start(loader, &loaded)).transpose();
    let (watch, (io, workers)) =
        watch.and_then(|watch| Ok((watch, runtimes(threads)?))).map_err(|error| {
            say_error(format_args!("cannot start {threads} threads: {error}"), Some("Lower `--threads`."));
            Failure::RunFailed
        })?;
    let pools = Pools { io: io.handle().clone(), workers: workers.handle().clone() };
    let outcome = io.block_on(supervise(plan, options, &pools, state, watch, arguments));
    // A thread may be stuck reading a pipe that nobody writes to.
    io.shutdown_background();
    workers.shutdown_background();
    outcome
}

pub fn failed(error: Error) -> Failure {
    say_error(&error, error.cure().as_deref());
    if error.is_wrong_use() { Failure::WrongUse } else { Failure::RunFailed }
}

pub fn runtimes(threads: usize) -> io::Result<(Runtime, Runtime)> {
    let mut workers = Builder::new_multi_thread();
    workers.worker_threads(threads).thread_name("worker").thread_stack_size(WORKER_STACK_BYTES).enable_time();
    Ok((Builder::new_current_thread().thread_name("io").enable_all().build()?, workers.build()?))
}

async fn supervise(
    plan: Arc<Plan>,
    options: Options,
    pools: &Pools,
    state: Option<State>,
    mut watch: Option<Watch>,
    arguments: &RunArguments,
) -> Result<(), Failure> {
    let (started, signals, shown) = (Instant::now(), Signals::listen(), metrics::Shown::default());
    if let Some(address) = arguments.metrics {
        shown.serve_at(address).await?;
    }
    let mut run = Run::start(plan, options, pools, state).await.map_err(failed)?;
    tokio::spawn(stop_on_signal(signals, run.stopper()));
    loop {
        shown.follow(&run);
        let progress = Progress::new(&run.plan(), &run.meters());
        let change = tokio::select! {
            _ = run.wait() => break,
            Some(change) = async { watch.as_mut()?.changes.recv().await } => change,
            never = progress.keep_drawing() => match never {},
        };
        if let Some(watch) = watch.as_mut().filter(|_| !run.stopper().is_stopping()) {
            watch.apply(change, &mut run).await;
        }
    }
    let (plan, meters) = (run.plan(), run.meters());
    let ending = run.finish().await;
    if !matches!(ending, Ok(Ending::PipesClosed)) {
        say(summary::write(&plan, &meters, ending.as_ref().ok(), started.elapsed()));
    }
    judge(&plan, &meters, ending.map_err(failed)?, arguments.strict)
}

/// A run that came to its end may still have failed at its purpose.
fn judge(plan: &Plan, meters: &[Arc<Meter>], ending: Ending, strict: bool) -> Result<(), Failure> {
    let mut verdict = Ok(());
    for (part, meter) in plan.parts.iter().zip(meters) {
        let (rejected, failed) = (meter.count_of(Aside::Rejected), meter.count_of(Aside::Failed));
        if matches!(part, Part::Source(_)) && rejected > 0 && rejected == meter.rows_in() {
            let cure =
                "Compare its `fields` and `format` with the data; `contextor check` shows what was detected.";
            say_error(format_args!("every row of source `{}` was rejected", part.name()), Some(cure));
        } else if ending == Ending::InputEnded
            && meter.rows_out(0) == 0
            && meter.crashes() >= meter.rows_in().max(1)
        {
            say_error(format_args!("the plugin of `{}` broke down on every row", part.name()), None);
        } else if strict && rejected + failed + meter.crashes() > 0 {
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
