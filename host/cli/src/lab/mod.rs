//! `contextor test` and `contextor sweep`, which plan one topology many times.

pub mod sweep;
mod table;
pub mod test;

use std::path::PathBuf;
use std::sync::Arc;

use contextor_model::connector::Connector;
use contextor_model::plugin::Catalog;
use contextor_sandbox::PluginCatalog;
use contextor_topology::{Checked, Diagnostic, ParsedTopology, PlannerContext, Variables};

use crate::arguments::TopologyArguments;
use crate::terminal::while_compiling;
use crate::{Failure, load, places};

/// A topology's file, its usual variables and its plugins.
struct Subject {
    file: PathBuf,
    variables: Variables,
    library: PluginCatalog,
}

impl Subject {
    fn open(arguments: &TopologyArguments) -> Result<Self, Failure> {
        let from_topology = places::of_topology(&arguments.file, &load::draft(arguments)?.plugin_places());
        let (mut shelf, places) =
            (load::shelf(&arguments.sandbox)?, places::in_order(&arguments.sandbox.folders, &from_topology));
        let library = while_compiling(|| shelf.search(&places));
        library.refused().iter().for_each(load::warn_of);
        Ok(Subject { file: arguments.file.clone(), variables: load::variables(arguments)?, library })
    }

    fn draft(&self, change: impl FnOnce(&mut Variables)) -> Result<ParsedTopology, Box<Diagnostic>> {
        let mut variables = self.variables.clone();
        change(&mut variables);
        ParsedTopology::read(&self.file, &variables)
    }

    fn check(&self, draft: ParsedTopology, connectors: &[Arc<dyn Connector>]) -> Checked {
        draft.check(&PlannerContext { connectors, plugins: &self.library, memory_budget: None })
    }
}
