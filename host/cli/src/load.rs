//! Finds the plugins, and checks a topology against them.

use std::env;
use std::path::PathBuf;

use contextor_model::plan::Plan;
use contextor_model::plugin::Catalog;
use contextor_sandbox::{BuiltIn, Library, Limits, Runtime};
use contextor_topology::{Checked, Toolbox, Variables};

use crate::arguments::{SandboxArguments, TopologyArguments};
use crate::terminal::{keep_secret, say, say_error, while_compiling};
use crate::{Failure, findings};

static BUILT_IN: &[BuiltIn] = include!(concat!(env!("OUT_DIR"), "/built_in.rs"));

fn cache_folder() -> Option<PathBuf> {
    let folder = |variable| env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from);
    let caches = || folder("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    folder("CONTEXTOR_CACHE").or_else(|| Some(caches()?.join("contextor/compiled")))
}

pub fn library(arguments: &SandboxArguments) -> Result<Library, Failure> {
    let limits = Limits {
        memory_megabytes: arguments.plugin_memory,
        seconds_per_call: arguments.plugin_timeout as u64,
    };
    let runtime = Runtime::new(limits, cache_folder()).map_err(|fault| {
        say_error(format_args!("the sandbox cannot start: {fault}"), None);
        Failure::RunFailed
    })?;
    let library = while_compiling(|| Library::open(runtime, &arguments.folders, BUILT_IN)).map_err(
        |(folder, error)| {
            let message = format_args!("cannot read the plugin folder {}: {error}", folder.display());
            say_error(message, Some("`--plugins` takes a folder of .wasm files."));
            Failure::WrongUse
        },
    )?;
    for (file, fault) in library.refused() {
        say(format_args!("warning: {} is left out: {fault}", file.display()));
    }
    Ok(library)
}

/// Reports every finding on the way.
pub fn plan(arguments: &TopologyArguments) -> Result<Plan, Failure> {
    let mut variables = Variables::default();
    for file in &arguments.variable_files {
        variables.read_file(file).map_err(|finding| {
            findings::report(&[*finding]);
            Failure::WrongUse
        })?;
    }
    arguments.assignments.iter().for_each(|(name, value)| variables.set(name, value));
    let toolbox =
        Toolbox { connectors: &contextor_connectors::all(), plugins: &library(&arguments.sandbox)? };
    let Checked { plan, findings, secrets } =
        while_compiling(|| contextor_topology::check(&arguments.file, &variables, &toolbox));
    keep_secret(secrets);
    findings::report(&findings);
    plan.ok_or(Failure::WrongUse)
}
