//! `contextor run`.

pub mod metrics;
mod recording;
mod relocating;
pub mod signals;
mod state;
pub mod state_folder;
mod threads;
mod watch;

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use contextor_engine::{DeadLetters, Ending, Error, Meter, Run, RunOptions, SetAside};
use contextor_model::connector::Error::PipeClosed;
use contextor_model::connector::STANDARD;
use contextor_model::plan::{Part, Plan, SourcePlan};

pub use self::recording::RecordingArguments;
use self::recording::{Deck, Local};
use self::signals::{Signals, stop_on_signal};
use self::state::Keeping;
pub use self::threads::{Threads, USUAL_BATCH_ROWS, USUAL_WINDOW_MEGABYTES, usual_options};
use self::watch::Watch;
use crate::arguments::RunArguments;
use crate::progress::Progress;
use crate::terminal::{say, say_error};
use crate::{Failure, cluster, summary};

pub fn run(arguments: &RunArguments) -> Result<(), Failure> {
    let deck = Deck::open(&arguments.recording)?;
    let mut loader = deck.loader(arguments)?;
    let mut loaded = loader.plan();
    let mut plan = loaded.plan.take().ok_or(Failure::WrongUse)?;
    let keeping = Keeping::decide(arguments, &loader, &plan)?;
    let surroundings = deck.surround(&mut plan, &loader, keeping.dead_letters())?;
    let plan = Arc::new(plan);
    let threads = arguments.threads.unwrap_or_else(Threads::usual_count);
    let usual = usual_options(threads, &arguments.topology.sandbox);
    let options = RunOptions {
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
        let surroundings = Arc::new(Local::keeping(keeping.dead_letters().map(DeadLetters::never_resent)));
        return Threads::start(threads)?.run(async |pools| {
            cluster::take_part(plan, (fabric, surroundings), options, pools, arguments).await
        });
    }
    let watch = arguments.watch.then(|| Watch::start(loader, &loaded)).transpose().map_err(|error| {
        say_error(format_args!("cannot watch the files: {error}"), None);
        Failure::RunFailed
    })?;
    Threads::start(threads)?.run(async |pools| {
        let starting =
            keeping.start(surroundings, (&plan, options, pools), arguments.recording.is_recording());
        supervise(starting, watch, arguments, keeping.is_by_default()).await
    })
}

pub fn failed(error: Error) -> Failure {
    say_error(&error, error.cure().as_deref());
    if error.is_wrong_use() { Failure::WrongUse } else { Failure::RunFailed }
}

async fn supervise(
    starting: impl Future<Output = Result<Run, Failure>>,
    mut watch: Option<Watch>,
    arguments: &RunArguments,
    keeps_state_by_default: bool,
) -> Result<(), Failure> {
    let (started, signals, shown) = (Instant::now(), Signals::listen(), metrics::Shown::default());
    if let Some(address) = arguments.metrics {
        shown.serve_at(address).await?;
    }
    let mut run = starting.await?;
    tokio::spawn(stop_on_signal(signals, run.stop_handle()));
    loop {
        shown.show(run.plan(), run.meters());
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
    let only_prints = plan
        .sinks()
        .all(|(_, it)| it.sink.info().file.clone().is_some_and(|file| file == Path::new(STANDARD)));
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
    judge(&plan, &meters, ending.map_err(failed)?, arguments.strict)
}

/// A run that came to its end may still have failed at its purpose.
pub fn judge(plan: &Plan, meters: &[Arc<Meter>], ending: Ending, strict: bool) -> Result<(), Failure> {
    let mut verdict = Ok(());
    for (part, meter) in plan.parts.iter().zip(meters) {
        let (rejected, failed) = (meter.count_of(SetAside::Rejected), meter.count_of(SetAside::Failed));
        // A sort passes its rejects on before its rows, so a run that was stopped may have seen only those.
        let may_hold_rows = |source: &SourcePlan| {
            source.sorts && !source.source.info().is_live && ending != Ending::InputEnded
        };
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
