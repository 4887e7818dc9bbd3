//! `contextor import`: a Flux file as a native topology.

use contextor_model::plugin::Catalog;
use contextor_topology::{CheckedTopology, PlannerContext};

use crate::arguments::TopologyArguments;
use crate::failure::Failure;
use crate::terminal::{self, say_error, while_compiling};
use crate::{diagnostics, load};

/// Prints all that converts, and fails unless that is ready to run.
pub fn import(arguments: &TopologyArguments) -> Result<(), Failure> {
    let parsed = load::parse(arguments)?;
    if !parsed.is_translated() {
        let message = format_args!("{} is not a Flux file", arguments.file.display());
        say_error(
            message,
            Some("One has `spouts`, `bolts` and `streams`, and no `sources`, `nodes` or `sinks`."),
        );
        return Err(Failure::WrongUse);
    }
    let mut environment = load::environment(&arguments.sandbox)?;
    let plugins = load::plugins(&mut environment, Some(&parsed));
    let context =
        PlannerContext { connectors: environment.connectors(), plugins: &plugins, memory_budget: None };
    let CheckedTopology { plan, diagnostics, translation, .. } = while_compiling(|| parsed.check(&context));
    plugins.refused().iter().for_each(load::warn_of_refused);
    diagnostics::report(&diagnostics);
    terminal::print(&translation.unwrap_or_default())?;
    plan.map(drop).ok_or(Failure::WrongUse)
}
