//! `contextor storm-bolt`: a topology whose sources are Storm's tuples, and whose sinks are emits.

mod intake;
mod ledger;
mod output;
mod sinks;
mod stand_in;
mod streams;

use clap::Args;
use contextor::Workers;
use std::fs::File;
use std::io::{self, BufReader};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{process, thread};

use contextor_engine::{Meter, Run, RunOptions, ThreadPools};
use contextor_model::connector::Error;
use contextor_model::plan::Plan;
use contextor_storm::multilang::{Commands, Handshake, Messages};
use tokio::sync::oneshot;
use tokio::time::timeout;

use self::intake::Intake;
use self::ledger::SharedLedger;
use self::stand_in::StandIns;
use crate::arguments::{TopologyArguments, within};
use crate::diagnostics::run_failed;
use crate::failure::Failure;
use crate::load::{self, Loader, library_failed};
use crate::signals::{Signals, stop_on_signal};
use crate::summary;
use crate::terminal::{divert, say, say_error};
use contextor::defaults;

/// A bolt seldom ends, so the summary also comes this often, if more has been set aside.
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
}

pub fn run(arguments: &BoltArguments) -> Result<(), Failure> {
    // Until the handshake is answered, Storm reports whatever is on standard error as the cause of an exit.
    let stand_ins = StandIns::default();
    let mut environment = load::environment(&arguments.topology.sandbox)?;
    stand_ins.connectors().into_iter().for_each(|connector| environment.add_connector(connector));
    let loaded = Loader::in_environment(&arguments.topology, environment).plan();
    let mut plan = loaded.plan.ok_or(Failure::WrongUse)?;
    let mut messages = Messages::new(BufReader::new(io::stdin()));
    let handshake = messages.handshake().map_err(|error| broken(&error, Some(HOW_TO_START)))?;
    streams::check_declared(&plan, &handshake)?;
    let threads = Workers::start(arguments.threads).map_err(library_failed)?;
    answer(&handshake).map_err(|error| broken(&error, None))?;
    divert(output::log);

    streams::announce(&plan);
    let (ledger, own_parts) = (stand_ins.ledger.clone(), plan.parts.len());
    let mut intake = Intake::new(stand_ins.entrances(&plan), handshake.inputs, ledger.clone());
    sinks::attach(&mut plan, &ledger);
    let (tell, reading) = oneshot::channel();
    // The sources end when the intake is dropped, and by then the outcome has been told.
    thread::spawn(move || tell.send(intake.read(messages)).ok());

    let options = RunOptions {
        window_memory: arguments.window_memory << 20,
        checkpoint_every: Duration::MAX,
        ..defaults::run_options(arguments.threads, arguments.topology.sandbox.limits())
    };
    let outcome = threads
        .block_on(async |pools| supervise(Arc::new(plan), own_parts, options, pools).await)
        .map_err(library_failed)?;
    conclude(outcome, reading, &ledger)
}

fn answer(handshake: &Handshake) -> Result<(), Error> {
    let file = handshake.pid_folder.join(process::id().to_string());
    File::create(&file)
        .map_err(|cause| Error::Io { action: format!("make the pid file {}", file.display()), cause })?;
    output::send(&Commands::default().pid(process::id()))
}

/// The summary has only the first `own_parts`, which are the user's.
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
    meters.iter().flat_map(|meter| meter.tallies()).map(|(_, tally)| tally.count).sum()
}

/// What is still in hand is failed, so that Storm replays it without waiting for its timeout.
fn conclude(
    outcome: Result<(), Failure>,
    mut reading: oneshot::Receiver<Result<(), Error>>,
    ledger: &SharedLedger,
) -> Result<(), Failure> {
    let unfinished = ledger.lock().abandon();
    output::send(&unfinished).ok();
    let read = reading.try_recv().unwrap_or(Ok(())).map_err(|error| broken(&error, None));
    output::close();
    outcome.and(read)
}

fn broken(error: &Error, cure: Option<&str>) -> Failure {
    say_error(error, cure);
    Failure::RunFailed
}
