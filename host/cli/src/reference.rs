//! What editors, shells and `man` are told about the command.

use std::path::Path;

use clap::Command;
use clap_complete::Shell;
use contextor_model::plugin::Catalog;

use crate::arguments::SandboxArguments;
use crate::failure::Failure;
use crate::terminal::{print, say_error};
use crate::{load, plugins};

pub fn schema(arguments: &SandboxArguments) -> Result<(), Failure> {
    let mut environment = load::local_environment(arguments)?;
    let plugins = load::plugins(&mut environment, None);
    plugins.refused().iter().for_each(load::warn_of_refused);
    let installed = plugins::all_in(&plugins)?;
    let descriptions = installed.iter().map(|it| it.plugin.description());
    print(&format!("{:#}\n", contextor_topology::schema_for_editors(environment.connectors(), descriptions)))
}

pub fn completions(shell: Shell, mut command: Command) -> Result<(), Failure> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "contextor", &mut script);
    print(&String::from_utf8_lossy(&script))
}

pub fn manual(folder: &Path, command: Command) -> Result<(), Failure> {
    let written = std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(command, folder));
    written.map_err(|error| {
        say_error(format_args!("cannot write to {}: {error}", folder.display()), None);
        Failure::RunFailed
    })
}
