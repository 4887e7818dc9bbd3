//! A topology before and after it is checked.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use contextor_model::plan::Plan;
use contextor_model::plugin::Fault;
use contextor_storm::flux;
use contextor_topology::{Diagnostic, Document, ParsedTopology, Secrets, Variables};

use crate::memory::ChannelUse;

/// A topology that has been checked, and is ready to run.
#[derive(Clone)]
pub struct Topology {
    /// Its parts, and the fields of every stream.
    pub plan: Arc<Plan>,
    /// Where it may not do what its author means.
    pub warnings: Vec<Diagnostic>,
    /// The files in the plugin folders that could not be loaded, and why.
    pub refused_plugins: Vec<(PathBuf, Fault)>,
    pub(crate) secrets: Secrets,
    pub(crate) channels: Vec<ChannelUse>,
}

impl fmt::Debug for Topology {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Topology").field("name", &self.plan.name).finish_non_exhaustive()
    }
}

/// Parses a native topology or a Flux file, and fills in its includes and variables. Nothing is checked yet.
pub fn read_topology(path: &Path, variables: &Variables) -> Result<ParsedTopology, Box<Diagnostic>> {
    let document = Document::read(path)?;
    flux::read(&document, variables)?.map_or_else(|| ParsedTopology::parse(document, variables), Ok)
}
