//! `contextor plugin`: makes, builds and tests a plugin's project. Each language has one module here.

mod build;
mod language;
mod new;
mod project;
mod python;
mod rust;
mod test;

use std::path::PathBuf;

use clap::Subcommand;

use self::project::{Lang, ProjectArguments};
use crate::client::HostedPluginCommand;
use crate::failure::Failure;

#[derive(Subcommand)]
pub enum PluginCommand {
    /// Make a working project, with a test, sample input and a topology.
    New {
        /// The plugin's name, which is also its folder's. A path may come before it.
        name: PathBuf,
        /// The language to write it in.
        #[arg(long, value_enum, default_value = "rust")]
        lang: Lang,
    },
    /// Build a project, and leave NAME.wasm in its folder.
    Build(ProjectArguments),
    /// Build a project, run its topology.yaml in the sandbox, and check the contract. No sink is written to.
    Test(ProjectArguments),
    #[command(flatten)]
    Hosted(HostedPluginCommand),
}

pub fn run(command: &PluginCommand) -> Result<(), Failure> {
    match command {
        PluginCommand::Hosted(command) => crate::client::run_for_plugins(command),
        PluginCommand::New { name, lang } => new::new(name, lang.language()),
        PluginCommand::Build(arguments) => build::build(arguments).map(drop),
        PluginCommand::Test(arguments) => test::test(arguments),
    }
}
