//! `contextor test` and `contextor sweep`, which plan one topology many times.

pub mod sweep;
mod table;
pub mod test;

use std::path::PathBuf;
use std::sync::Arc;

use contextor_model::connector::Connector;
use contextor_model::plugin::Catalog;
use contextor_sandbox::Library;
use contextor_topology::{Checked, Draft, Finding, Toolbox, Variables};

use crate::arguments::TopologyArguments;
use crate::terminal::while_compiling;
use crate::{Failure, load, places};

/// A topology's file, its usual variables and its plugins.
struct Subject {
    file: PathBuf,
    variables: Variables,
    library: Library,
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

    fn draft(&self, change: impl FnOnce(&mut Variables)) -> Result<Draft, Box<Finding>> {
        let mut variables = self.variables.clone();
        change(&mut variables);
        Draft::read(&self.file, &variables)
    }

    fn check(&self, draft: Draft, connectors: &[Arc<dyn Connector>]) -> Checked {
        draft.check(&Toolbox { connectors, plugins: &self.library, allowance: None })
    }
}
