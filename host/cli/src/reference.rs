//! What editors, shells and `man` are told about the command.

use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;
use contextor_model::plugin::Catalog;

use crate::arguments::{Arguments, SandboxArguments};
use crate::terminal::{print, say_error};
use crate::{Failure, load, places, plugins};

pub fn schema(arguments: &SandboxArguments) -> Result<(), Failure> {
    let library = plugins::library(arguments, &places::in_order(&arguments.folders, &[]))?;
    library.refused().iter().for_each(load::warn_of);
    let installed = plugins::all_in(&library)?;
    let descriptions = installed.iter().map(|it| it.plugin.description());
    print(&format!("{:#}\n", contextor_topology::schema_for_editors(&load::connectors(), descriptions)))
}

pub fn completions(shell: Shell) -> Result<(), Failure> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "contextor", &mut script);
    print(&String::from_utf8_lossy(&script))
}

pub fn manual(folder: &Path) -> Result<(), Failure> {
    let written =
        std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(Arguments::command(), folder));
    written.map_err(|error| {
        say_error(format_args!("cannot write to {}: {error}", folder.display()), None);
        Failure::RunFailed
    })
}
