//! `contextor storm-bolt`: a topology whose sources are Storm's tuples, and whose sinks are emits.

use std::io::{self, BufReader, Write};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use clap::Args;
use contextor::{Workers, defaults};
use contextor_engine::{Meter, Run, RunOptions, ThreadPools};
use contextor_model::connector::Error;
use contextor_model::plan::Plan;
use contextor_storm::bolt::{self, Bolt, Commands, Level, Messages, output};
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::arguments::{MemoryArguments, TopologyArguments, within};
use crate::diagnostics::run_failed;
use crate::failure::Failure;
use crate::load::{self, Loader, library_failed};
use crate::signals::{Signals, stop_on_signal};
use crate::summary;
use crate::terminal::{divert, say, say_error};

/// A bolt seldom ends, so its summary is also logged at this interval, if more rows have been set aside.
const SUMMARY_EVERY: Duration = Duration::from_secs(60);

const HOW_TO_START: &str =
    "Storm starts this command from a ShellBolt. To try the topology, use `contextor run`.";

#[derive(Args)]
pub struct BoltArguments {
    #[command(flatten)]
    pub topology: TopologyArguments,
    /// Worker threads for this one of Storm's tasks.
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = within(1, 1024))]
    pub threads: usize,
    /// The memory for open windows' rows, past which they go to disk.
    #[arg(long, value_name = "MB", default_value_t = defaults::WINDOW_MEGABYTES, value_parser = within(0, 1 << 20))]
    pub window_memory: usize,
    #[command(flatten)]
    pub memory: MemoryArguments,
}

pub fn run(arguments: &BoltArguments) -> Result<(), Failure> {
    // Until the handshake is answered, Storm reports whatever is on standard error as the cause of an exit.
    let bolt = Bolt::default();
    let mut environment = load::environment(&arguments.topology.sandbox)?;
    for connector in environment.connectors().to_vec() {
        environment.add_connector(bolt.mock(connector));
    }
    let loaded = Loader::in_environment(&arguments.topology, environment).plan();
    let mut plan = loaded.plan.ok_or(Failure::WrongUse)?;
    let mut messages = Messages::new(BufReader::new(io::stdin()));
    let handshake = messages.handshake().map_err(|error| broken(&error, Some(HOW_TO_START)))?;
    let problems = bolt::check_declared(&plan, &handshake);
    if !problems.is_empty() {
        problems.iter().for_each(|problem| say_error(&problem.message, problem.cure.as_deref()));
        return Err(Failure::WrongUse);
    }
    let threads = Workers::start(arguments.threads).map_err(library_failed)?;
    bolt::answer(&handshake).map_err(|error| broken(&error, None))?;
    divert(log);

    let own_parts = plan.parts.len();
    let mut router = bolt.attach(&mut plan, handshake);
    let (sender, mut read) = oneshot::channel();
    // The sources end when the router is dropped, which is after its outcome has been sent.
    thread::spawn(move || sender.send(router.read(messages)).ok());

    let options = RunOptions {
        window_memory: arguments.window_memory << 20,
        memory_limit: arguments.memory.limit_bytes(),
        checkpoint_every: Duration::MAX,
        ..defaults::run_options(arguments.threads, arguments.topology.sandbox.limits())
    };
    let outcome = threads
        .block_on(async |pools| supervise(Arc::new(plan), own_parts, options, pools).await)
        .map_err(library_failed)?;
    bolt.fail_pending();
    let read = read.try_recv().unwrap_or(Ok(())).map_err(|error| broken(&error, None));
    output::close();
    outcome.and(read)
}

/// Runs the plan to its end. The summary covers only the first `own_parts` parts, which are the user's.
async fn supervise(
    plan: Arc<Plan>,
    own_parts: usize,
    options: RunOptions,
    pools: &ThreadPools,
) -> Result<(), Failure> {
    let (started, signals) = (Instant::now(), Signals::listen());
    let mut run = Run::start(plan.clone(), options, pools, None).await.map_err(run_failed)?;
    tokio::spawn(stop_on_signal(signals, run.stop_handle()));
    let (meters, mut reported) = (&run.meters()[..own_parts], 0);
    while timeout(SUMMARY_EVERY, run.wait()).await.is_err() {
        if std::mem::replace(&mut reported, set_aside(meters)) != reported {
            tracing::warn!("`{}` so far:\n{}", plan.name, summary::counts(&plan, meters));
        }
    }
    let ending = run.finish().await;
    say(summary::write(&plan, meters, ending.as_ref().ok(), started.elapsed()));
    ending.map(drop).map_err(run_failed)
}

fn set_aside(meters: &[Arc<Meter>]) -> u64 {
    meters.iter().flat_map(|meter| meter.set_aside_counts()).map(|(_, tally)| tally.count).sum()
}

fn broken(error: &Error, cure: Option<&str>) -> Failure {
    say_error(error, cure);
    Failure::RunFailed
}

/// Sends a log line to Storm instead of standard error, which Storm may leave unread until its pipe is full.
fn log(line: &str) {
    let (commands, text) = (Commands::default(), line.trim_end());
    let (label, rest) = text.trim_start().split_once(' ').unwrap_or_default();
    if matches!(label, "error:" | "help:") {
        // The run is ending, and Storm quotes standard error when it finds the process gone.
        io::stderr().write_all(line.as_bytes()).ok();
    }
    let commands = match label {
        "error:" | "ERROR" => commands.error(rest),
        "warning:" | "WARN" => commands.log(Level::Warn, rest),
        "INFO" => commands.log(Level::Info, rest),
        "DEBUG" => commands.log(Level::Debug, rest),
        _ => commands.log(Level::Info, text),
    };
    output::send(&commands).ok();
}
