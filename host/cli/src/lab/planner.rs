//! Plans one topology again and again, with other variables.

use std::path::PathBuf;
use std::sync::Arc;

use contextor::read_topology;
use contextor_model::connector::Connector;
use contextor_model::plugin::Catalog;
use contextor_sandbox::PluginCatalog;
use contextor_topology::{CheckedTopology, Diagnostic, ParsedTopology, PlannerContext, Variables};

use crate::arguments::TopologyArguments;
use crate::failure::Failure;
use crate::load;

pub struct Planner {
    file: PathBuf,
    /// As the command line sets them.
    variables: Variables,
    plugins: PluginCatalog,
    pub connectors: Vec<Arc<dyn Connector>>,
}

impl Planner {
    pub fn open(arguments: &TopologyArguments) -> Result<Self, Failure> {
        let (parsed, mut environment) =
            (load::parse(arguments)?, load::local_environment(&arguments.sandbox)?);
        let plugins = load::plugins(&mut environment, Some(&parsed));
        plugins.refused().iter().for_each(load::warn_of_refused);
        let (variables, connectors) = (load::variables(arguments)?, environment.connectors().into());
        Ok(Planner { file: arguments.file.clone(), variables, plugins, connectors })
    }

    pub fn parse(&self, change: impl FnOnce(&mut Variables)) -> Result<ParsedTopology, Box<Diagnostic>> {
        let mut variables = self.variables.clone();
        change(&mut variables);
        read_topology(&self.file, &variables)
    }

    pub fn check(&self, parsed: ParsedTopology, connectors: &[Arc<dyn Connector>]) -> CheckedTopology {
        parsed.check(&PlannerContext { connectors, plugins: &self.plugins, memory_budget: None })
    }
}
