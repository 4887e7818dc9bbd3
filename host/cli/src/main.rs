//! The `contextor` command. It wires the parts together; data goes to standard output and all else to
//! standard error.

mod arguments;
mod check;
mod client;
mod cluster;
mod dead_letters;
mod diagnostics;
mod graph;
mod import;
mod init;
mod lab;
mod load;
mod places;
mod plugin;
mod plugins;
mod progress;
mod query;
mod reference;
mod run;
mod serve;
mod storm_bolt;
mod summary;
mod terminal;

use std::process::ExitCode;

use clap::Parser;

use crate::arguments::{Arguments, Command};

// Batches are made on one thread and freed on another, which the system's allocator does slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Why a command did not succeed. The user has been told already.
#[derive(Clone, Copy)]
enum Failure {
    RunFailed = 1,
    WrongUse = 2,
}

impl Failure {
    /// For a server's refusal, by its HTTP status.
    fn of_status(status: u16) -> Self {
        if matches!(status, 400 | 404 | 413 | 422) { Failure::WrongUse } else { Failure::RunFailed }
    }
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    match &arguments.command {
        Command::Serve(serve) => contextor_server::start_logging(serve.log_format.into(), arguments.verbose),
        _ => terminal::start_logging(arguments.verbose),
    }
    let outcome = match arguments.command {
        Command::Init { folder } => init::init(&folder),
        Command::Run(arguments) => run::run(&arguments),
        Command::Check(arguments) => check::check(&arguments),
        Command::Test(arguments) => lab::test::run(&arguments),
        Command::Sweep(arguments) => lab::sweep::run(&arguments),
        Command::Query(arguments) => query::query(&arguments),
        Command::DeadLetters(arguments) => dead_letters::run(&arguments),
        Command::Import(arguments) => import::import(&arguments),
        Command::StormBolt(arguments) => storm_bolt::run(&arguments),
        Command::Plugins(arguments) => plugins::show(&arguments),
        Command::Plugin(command) => plugin::run(&command),
        Command::Schema(arguments) => reference::schema(&arguments),
        Command::Completions { shell } => reference::completions(shell),
        Command::Manual { folder } => reference::manual(&folder),
        Command::Serve(arguments) => serve::serve(&arguments),
        Command::Client(command) => client::run(command),
    };
    outcome.map_or_else(|failure| ExitCode::from(failure as u8), |()| ExitCode::SUCCESS)
}
