//! `contextor import`: a Flux file as a native topology.

use contextor_model::plugin::Catalog;
use contextor_topology::{Checked, PlannerContext};

use crate::arguments::TopologyArguments;
use crate::terminal::{self, say_error, while_compiling};
use crate::{Failure, diagnostics, load, places};

/// Prints all that converts, and fails unless that is ready to run.
pub fn import(arguments: &TopologyArguments) -> Result<(), Failure> {
    let draft = load::draft(arguments)?;
    if !draft.is_flux() {
        let message = format_args!("{} is not a Flux file", arguments.file.display());
        say_error(
            message,
            Some("One has `spouts`, `bolts` and `streams`, and no `sources`, `nodes` or `sinks`."),
        );
        return Err(Failure::WrongUse);
    }
    let mut shelf = load::shelf(&arguments.sandbox)?;
    let searched = places::in_order(&arguments.sandbox.folders, &places::of_topology(&arguments.file, &[]));
    let library = while_compiling(|| shelf.search(&searched));
    let toolbox =
        PlannerContext { connectors: &contextor_connectors::all(), plugins: &library, memory_budget: None };
    let Checked { plan, diagnostics, imported, .. } = while_compiling(|| draft.check(&toolbox));
    library.refused().iter().for_each(load::warn_of);
    diagnostics::report(&diagnostics);
    terminal::print(&imported.unwrap_or_default())?;
    plan.map(drop).ok_or(Failure::WrongUse)
}
