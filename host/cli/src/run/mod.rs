//! `contextor run`.

mod arguments;
mod cluster;
mod metrics;
mod recording;
mod redirect;
mod state;
mod verdict;
mod watch;

pub use self::arguments::RunArguments;
use self::recording::{LocalContext, RecordingMode};
use self::state::StateLocation;
use self::verdict::judge;
use self::watch::Watch;
use crate::diagnostics::run_failed;
use crate::load::block_on;
use crate::signals::{Signals, stop_on_signal};
use contextor::defaults;
use std::sync::Arc;
use std::time::Instant;

use contextor_engine::{DeadLetters, Ending, Error, Run, RunOptions};
use contextor_model::connector::Error::PipeClosed;

use crate::failure::Failure;
use crate::progress::Progress;
use crate::summary;
use crate::terminal::{say, say_error};

pub fn run(arguments: &RunArguments) -> Result<(), Failure> {
    let recording = RecordingMode::open(&arguments.recording)?;
    let mut loader = recording.loader(arguments)?;
    let mut loaded = loader.plan();
    let mut plan = loaded.plan.take().ok_or(Failure::WrongUse)?;
    let state = StateLocation::decide(arguments, &loader, &plan)?;
    let context = recording.run_context(&mut plan, &loader, state.dead_letters())?;
    let plan = Arc::new(plan);
    let threads = arguments.threads.unwrap_or_else(defaults::threads);
    let default = defaults::run_options(threads, arguments.topology.sandbox.limits());
    let options = RunOptions {
        batch_rows: arguments.batch_rows,
        parallelism: arguments.parallelism.unwrap_or(default.parallelism),
        window_memory: arguments.window_memory << 20,
        memory_limit: arguments.memory.limit_bytes(),
        checkpoint_every: arguments.state.checkpoint_every,
        swaps: arguments.watch,
        stop_after: arguments.state.stop_after.map(|rows| rows as u64),
        barrier_every: arguments.move_state_every.map(|rows| rows as u64),
        ..default
    };
    if let Some(kafka) = crate::cluster::coordination(&arguments.cluster, &plan)? {
        let context = Arc::new(LocalContext::new(state.dead_letters().map(DeadLetters::never_resent)));
        return block_on(threads, async |pools| {
            cluster::run(plan, (kafka, context), options, pools, arguments).await
        });
    }
    let watch = arguments.watch.then(|| Watch::start(loader, &loaded)).transpose().map_err(|error| {
        say_error(format_args!("cannot watch the files: {error}"), None);
        Failure::RunFailed
    })?;
    block_on(threads, async |pools| {
        let starting = state.start(context, (&plan, options, pools), arguments.recording.is_recording());
        supervise(starting, watch, arguments, state.is_by_default()).await
    })
}

async fn supervise(
    starting: impl Future<Output = Result<Run, Failure>>,
    mut watch: Option<Watch>,
    arguments: &RunArguments,
    keeps_state_by_default: bool,
) -> Result<(), Failure> {
    let (started, signals, endpoint) =
        (Instant::now(), Signals::listen(), metrics::MetricsEndpoint::default());
    if let Some(address) = arguments.metrics {
        endpoint.serve_at(address).await?;
    }
    let mut run = starting.await?;
    tokio::spawn(stop_on_signal(signals, run.stop_handle()));
    loop {
        endpoint.show(run.plan(), run.meters());
        let progress = Progress::new(&run.plan(), &run.meters());
        let change = tokio::select! {
            _ = run.wait() => break,
            Some(change) = async { watch.as_mut()?.changes.recv().await } => change,
            never = progress.keep_drawing() => match never {},
        };
        if let Some(watch) = watch.as_mut().filter(|_| !run.stop_handle().is_stopping()) {
            watch.apply(change, &mut run).await;
        }
    }
    let (plan, meters) = (run.plan(), run.meters());
    let only_prints = plan.sinks().all(|(_, it)| it.sink.info().is_standard_output());
    let ending = match run.finish().await {
        // As after `| head`. The next run prints the rows since the last checkpoint again.
        Err(Error::Sink { cause: PipeClosed, .. }) if keeps_state_by_default && only_prints => {
            Ok(Ending::PipesClosed)
        }
        ending => ending,
    };
    if !matches!(ending, Ok(Ending::PipesClosed)) {
        say(summary::write(&plan, &meters, ending.as_ref().ok(), started.elapsed()));
    }
    judge(&plan, &meters, ending.map_err(run_failed)?, arguments.strict)
}
