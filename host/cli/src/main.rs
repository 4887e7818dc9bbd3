//! The `contextor` command. Data goes to standard output, and all else to standard error.
//!
//! `command` calls one module for each command. Below those are the modules that the commands share: `load` and
//! `arguments` for topologies, and `terminal`, `diagnostics` and `summary` for output.

mod arguments;
mod check;
mod client;
mod cluster;
mod command;
mod data_file;
mod dead_letters;
mod diagnostics;
mod failure;
mod graph;
mod import;
mod init;
mod inspect;
mod lab;
mod load;
mod plugin;
mod plugins;
mod progress;
mod query;
mod reference;
mod run;
mod serve;
mod signals;
mod state_folder;
mod storm_bolt;
mod summary;
mod templates;
mod terminal;

use std::process::ExitCode;

use clap::Parser;

// Batches are made on one thread and freed on another, which the system's allocator does slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let outcome = command::run(command::Arguments::parse());
    outcome.map_or_else(|failure| ExitCode::from(failure as u8), |()| ExitCode::SUCCESS)
}
