//! The list of commands, and the call to each one's module.

use std::path::PathBuf;

use clap::{CommandFactory, Parser, Subcommand};

use crate::arguments::{SandboxArguments, TopologyArguments};
use crate::check::CheckArguments;
use crate::client::ClientCommand;
use crate::dead_letters::DeadLetterArguments;
use crate::failure::Failure;
use crate::inspect::InspectArguments;
use crate::lab::sweep::SweepArguments;
use crate::lab::test::TestArguments;
use crate::plugin::PluginCommand;
use crate::plugins::PluginsArguments;
use crate::query::QueryArguments;
use crate::run::RunArguments;
use crate::serve::ServeArguments;
use crate::storm_bolt::BoltArguments;
use crate::{
    check, client, dead_letters, import, init, inspect, lab, plugin, plugins, query, reference, run, serve,
    storm_bolt, terminal,
};

/// Fuse and analyse sensor streams: topologies in YAML, algorithms in sandboxed WebAssembly.
#[derive(Parser)]
#[command(name = "contextor", version, after_help = EXIT_CODES)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Log more, plugins' debug lines included.
    #[arg(long, short, global = true)]
    pub verbose: bool,
}

const EXIT_CODES: &str = "Exit codes: 0 done; 1 the run failed; 2 the topology or the command is wrong.";

#[derive(Subcommand)]
pub enum Command {
    /// Write an example to start from: a topology, its readings and their known incidents.
    Init {
        /// Where to write it. No file is overwritten.
        #[arg(value_name = "DIR", default_value = ".")]
        folder: PathBuf,
    },
    /// Show what is in a file, a database table or a topic, and write a topology that reads it.
    Inspect(InspectArguments),
    /// Run a topology until its input ends, or until Ctrl-C.
    Run(RunArguments),
    /// Report every problem in a topology, then show the fields on every edge.
    Check(CheckArguments),
    /// Run a topology's `tests`, in simulated time. No broker is contacted, and no sink is written to.
    Test(TestArguments),
    /// Run a topology with every combination of some variables' values, and rank them.
    Sweep(SweepArguments),
    /// Answer a question about the past and the live stream, again and again.
    Query(QueryArguments),
    /// Show the rows that a live run's sinks and plugins have set aside, or send them again.
    DeadLetters(DeadLetterArguments),
    /// Print a Storm Flux file as a native topology.
    Import(TopologyArguments),
    /// List the installed plugins, or show one's parameters.
    Plugins(PluginsArguments),
    /// Make, build and test a plugin of your own, and upload it to a server.
    #[command(subcommand)]
    Plugin(PluginCommand),
    /// Run a topology's nodes as a bolt in Apache Storm, which starts this command from a ShellBolt.
    StormBolt(BoltArguments),
    /// Print the JSON Schema of a topology, for an editor to check and complete it by.
    Schema(SandboxArguments),
    /// Print the script with which a shell completes these commands.
    Completions {
        #[arg(value_enum)]
        shell: clap_complete::Shell,
    },
    /// Write the manual pages, for a package.
    #[command(hide = true)]
    Manual {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
    /// Host topologies for a team, behind an HTTP API. The commands below are its clients.
    Serve(ServeArguments),
    #[command(flatten)]
    Client(ClientCommand),
}

pub fn run(arguments: Arguments) -> Result<(), Failure> {
    match &arguments.command {
        Command::Serve(serve) => contextor_server::start_logging(serve.log_format.into(), arguments.verbose),
        _ => terminal::start_logging(arguments.verbose),
    }
    match arguments.command {
        Command::Init { folder } => init::init(&folder),
        Command::Inspect(arguments) => inspect::inspect(&arguments),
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
        Command::Completions { shell } => reference::completions(shell, Arguments::command()),
        Command::Manual { folder } => reference::manual(&folder, Arguments::command()),
        Command::Serve(arguments) => serve::serve(&arguments),
        Command::Client(command) => client::run(command),
    }
}
