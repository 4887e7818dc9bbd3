//! `contextor run`.

pub mod metrics;
mod recording;
pub mod signals;
mod state;
mod threads;
mod watch;

use std::sync::Arc;
use std::time::Instant;

use contextor_engine::{Aside, Ending, Error, Meter, Options, Run, State};
use contextor_model::plan::{Part, Plan, SourcePlan};

use self::recording::Deck;
pub use self::recording::RecordingArguments;
use self::signals::{Signals, stop_on_signal};
pub use self::threads::{Threads, USUAL_BATCH_ROWS, USUAL_WINDOW_MEGABYTES, usual_options};
use self::watch::Watch;
use crate::arguments::RunArguments;
use crate::progress::Progress;
use crate::terminal::{say, say_error};
use crate::{Failure, cluster, summary};

pub fn run(arguments: &RunArguments) -> Result<(), Failure> {
    let deck = Deck::open(&arguments.recording)?;
    let mut loader = deck.loader(&arguments.topology)?;
    let mut loaded = loader.plan();
    let mut plan = loaded.plan.take().ok_or(Failure::WrongUse)?;
    let surroundings = deck.surround(&mut plan)?;
    let plan = Arc::new(plan);
    let threads = arguments.threads.unwrap_or_else(Threads::usual_count);
    let usual = usual_options(threads, &arguments.topology.sandbox);
    let options = Options {
        batch_rows: arguments.batch_rows,
        parallelism: arguments.parallelism.unwrap_or(usual.parallelism),
        window_memory: arguments.window_memory << 20,
        checkpoint_every: arguments.state.checkpoint_every,
        swaps: arguments.watch,
        stop_after: arguments.state.stop_after.map(|rows| rows as u64),
        barrier_every: arguments.move_state_every.map(|rows| rows as u64),
        ..usual
    };
    if let Some(fabric) = cluster::fabric(&arguments.cluster, &plan)? {
        return Threads::start(threads)?
            .run(async |pools| cluster::take_part(plan, fabric, options, pools, arguments).await);
    }
    let state =
        if deck.is_replaying() { None } else { state::open(&plan, &arguments.state).map_err(failed)? };
    if arguments.recording.is_recording() && state.as_ref().is_some_and(State::has_checkpoint) {
        tracing::warn!(
            "This run goes on from saved state. A replay will begin with none, so its results may differ"
        );
    }
    let watch = arguments.watch.then(|| Watch::start(loader, &loaded)).transpose().map_err(|error| {
        say_error(format_args!("cannot watch the files: {error}"), None);
        Failure::RunFailed
    })?;
    Threads::start(threads)?.run(async |pools| {
        supervise(Run::start_in(surroundings, plan, options, pools, state), watch, arguments).await
    })
}

pub fn failed(error: Error) -> Failure {
    say_error(&error, error.cure().as_deref());
    if error.is_wrong_use() { Failure::WrongUse } else { Failure::RunFailed }
}

async fn supervise(
    starting: impl Future<Output = Result<Run, Error>>,
    mut watch: Option<Watch>,
    arguments: &RunArguments,
) -> Result<(), Failure> {
    let (started, signals, shown) = (Instant::now(), Signals::listen(), metrics::Shown::default());
    if let Some(address) = arguments.metrics {
        shown.serve_at(address).await?;
    }
    let mut run = starting.await.map_err(failed)?;
    tokio::spawn(stop_on_signal(signals, run.stopper()));
    loop {
        shown.show(run.plan(), run.meters());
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
pub fn judge(plan: &Plan, meters: &[Arc<Meter>], ending: Ending, strict: bool) -> Result<(), Failure> {
    let mut verdict = Ok(());
    for (part, meter) in plan.parts.iter().zip(meters) {
        let (rejected, failed) = (meter.count_of(Aside::Rejected), meter.count_of(Aside::Failed));
        // A sort passes its rejects on before its rows, so a run that was stopped may have seen only those.
        let may_hold_rows =
            |source: &SourcePlan| source.sorts && !source.source.is_live() && ending != Ending::InputEnded;
        if matches!(part, Part::Source(source) if !may_hold_rows(source))
            && rejected > 0
            && rejected == meter.rows_in()
        {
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
