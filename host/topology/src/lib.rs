//! A topology file in, one checked plan out, or every problem at once with its place in the file.

mod conform;
mod document;
mod planner;
mod secrets;
mod spec;
mod variables;
mod yaml;

use std::path::Path;
use std::sync::Arc;

use contextor_model::Severity;
use contextor_model::connector::Connector;
use contextor_model::plan::Plan;
use contextor_model::plugin::Catalog;

pub use conform::describe_type;
pub use document::{Document, Finding};
pub use secrets::Secrets;
pub use variables::Variables;

use crate::document::Findings;

/// What a topology may use.
pub struct Toolbox<'a> {
    pub connectors: &'a [Arc<dyn Connector>],
    pub plugins: &'a dyn Catalog,
}

pub struct Checked {
    /// None if any finding is an error.
    pub plan: Option<Plan>,
    /// In the order of the file.
    pub findings: Vec<Finding>,
    pub secrets: Secrets,
}

/// Opens no connection and writes nothing.
pub fn check(path: &Path, variables: &Variables, toolbox: &Toolbox) -> Checked {
    let (document, mut root) = match Document::read(path).and_then(yaml::parse) {
        Ok(parsed) => parsed,
        Err(finding) => return Checked { plan: None, findings: vec![*finding], secrets: Secrets::default() },
    };
    let mut findings = Findings::new(document);
    let secrets = variables::substitute(&mut root, variables, &mut findings);
    let plan = planner::plan(&root, path, toolbox, &mut findings);
    let findings = findings.finish(&secrets);
    let is_sound = findings.iter().all(|finding| finding.problem.severity == Severity::Warning);
    Checked { plan: is_sound.then_some(plan), findings, secrets }
}
