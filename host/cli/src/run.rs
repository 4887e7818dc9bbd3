//! `contextor run`.

use std::io;
use std::time::Instant;

use contextor_engine::{Aside, Ending, Error, Options, Pools, Run, State, StateOptions, Stopper};
use contextor_model::connector::Recovery;
use contextor_model::plan::{Part, Plan};
use contextor_model::plugin::Scope;
use contextor_model::wording::quoted_list;
use tokio::runtime::{Builder, Runtime};

use crate::arguments::{RunArguments, StateArguments};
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
    let plan = load::plan(&arguments.topology)?;
    let threads =
        arguments.threads.or_else(|| Some(std::thread::available_parallelism().ok()?.get())).unwrap_or(1);
    let options = Options {
        batch_rows: arguments.batch_rows,
        parallelism: arguments.parallelism.unwrap_or(threads.min(MOST_TASKS_UNASKED)),
        window_memory: arguments.window_memory << 20,
        plugin_memory: arguments.topology.sandbox.plugin_memory << 20,
        checkpoint_every: arguments.state.checkpoint_every,
        stop_after: arguments.state.stop_after.map(|rows| rows as u64),
        barrier_every: arguments.move_state_every.map(|rows| rows as u64),
    };
    let state = open_state(&plan, &arguments.state)?;
    let (io, workers) = runtimes(threads).map_err(|error| {
        say_error(format_args!("cannot start {threads} threads: {error}"), Some("Lower `--threads`."));
        Failure::RunFailed
    })?;
    let pools = Pools { io: io.handle().clone(), workers: workers.handle().clone() };
    let outcome = io.block_on(supervise(&plan, options, &pools, state, arguments.strict));
    // A thread may be stuck reading a pipe that nobody writes to.
    io.shutdown_background();
    workers.shutdown_background();
    outcome
}

fn failed(error: Error) -> Failure {
    say_error(&error, error.cure().as_deref());
    if error.is_wrong_use() { Failure::WrongUse } else { Failure::RunFailed }
}

fn open_state(plan: &Plan, arguments: &StateArguments) -> Result<Option<State>, Failure> {
    let Some(directory) = arguments.directory.clone() else {
        what_a_crash_would_lose(plan)
            .inspect(|loss| tracing::warn!("Without `--state`, a crash would lose {loss}"));
        return Ok(None);
    };
    let options = StateOptions {
        directory,
        resets: arguments.resets.clone(),
        spool_bytes: (arguments.spool_size as u64) << 20,
    };
    State::open(plan, &options).map(Some).map_err(failed)
}

/// None without a live source, as such a run can be repeated.
fn what_a_crash_would_lose(plan: &Plan) -> Option<String> {
    let (mut losses, mut remembering, mut listens) = (Vec::new(), Vec::new(), false);
    for part in &plan.parts {
        match part {
            Part::Source(source) if source.source.is_live() => {
                listens = true;
                let name = &source.name;
                losses.extend(match source.source.recovery() {
                    Recovery::Spools => {
                        Some(format!("the messages of `{name}` that are under way or sent meanwhile"))
                    }
                    Recovery::Rewinds => {
                        Some(format!("how far `{name}` has been read, unless a group keeps that"))
                    }
                    Recovery::Rereads => Some(format!("how far `{name}` has been read")),
                    Recovery::Never => None,
                });
            }
            Part::Node(node) if node.window.is_some() || node.shape.scope != Scope::Stateless => {
                remembering.push(&*node.name)
            }
            _ => {}
        }
    }
    losses.extend((!remembering.is_empty()).then(|| format!("the state of {}", quoted_list(remembering))));
    (listens && !losses.is_empty()).then(|| losses.join(", and "))
}

pub fn runtimes(threads: usize) -> io::Result<(Runtime, Runtime)> {
    let mut workers = Builder::new_multi_thread();
    workers.worker_threads(threads).thread_name("worker").thread_stack_size(WORKER_STACK_BYTES).enable_time();
    Ok((Builder::new_current_thread().thread_name("io").enable_all().build()?, workers.build()?))
}

async fn supervise(
    plan: &Plan,
    options: Options,
    pools: &Pools,
    state: Option<State>,
    strict: bool,
) -> Result<(), Failure> {
    let (started, signals) = (Instant::now(), Signals::listen());
    let run = Run::start(plan, options, pools, state).await.map_err(failed)?;
    let (meters, stopper) = (run.meters(), run.stopper());
    let progress = Progress::new(plan, &meters);
    let ending = tokio::select! {
        ending = run.finish() => ending,
        never = progress.keep_drawing() => match never {},
        never = stop_on_signal(signals, stopper) => match never {},
    };
    drop(progress);
    if !matches!(ending, Ok(Ending::PipesClosed)) {
        say(summary::write(plan, &meters, ending.as_ref().ok(), started.elapsed()));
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
