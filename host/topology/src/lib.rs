//! A topology file in, one checked plan out, or every problem at once with its place in the file.

mod compose;
mod conform;
mod document;
mod dotenv;
mod filler;
mod flux;
mod planner;
mod properties;
mod secrets;
mod spec;
mod variables;
mod yaml;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use contextor_model::Severity;
use contextor_model::connector::Connector;
use contextor_model::plan::Plan;
use contextor_model::plugin::Catalog;

pub use conform::describe_type;
pub use document::{Document, Finding};
pub use planner::unknown_plugin;
pub use secrets::Secrets;
pub use variables::Variables;

use crate::compose::Composed;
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
    /// A Flux file as a native topology, as far as it could be converted.
    pub imported: Option<String>,
}

/// A topology that is parsed, and has its includes, variables and flows filled in. It says where its plugins are.
pub struct Draft {
    path: PathBuf,
    root: yaml::Node,
    findings: Findings,
    composed: Composed,
    /// If it is a Flux file, `root` is made from this once the plugins are known.
    flux: Option<flux::Flux>,
}

impl Draft {
    pub fn read(path: &Path, variables: &Variables) -> Result<Self, Box<Finding>> {
        let document = Document::read(path)?;
        if let Some(root) = flux::parse(&document) {
            let mut findings = Findings::new(document.clone());
            let (flux, composed) = flux::Flux::read(document, root, variables, &mut findings)?;
            let root = yaml::Node { span: 0..0, content: yaml::Content::Broken };
            return Ok(Draft { path: path.into(), root, findings, composed, flux: Some(flux) });
        }
        let (document, mut root) = yaml::parse(document)?;
        let mut findings = Findings::new(document);
        let composed = compose::compose(&mut root, path, variables, &mut findings);
        Ok(Draft { path: path.into(), root, findings, composed, flux: None })
    }

    pub fn is_flux(&self) -> bool {
        self.flux.is_some()
    }

    /// The other files that it is made of, or would be if they could be read.
    pub fn included_files(&self) -> &[PathBuf] {
        &self.composed.files
    }

    /// Where its `plugins` list leads. What is wrong with the list is left for [`Self::check`] to say.
    pub fn plugin_places(&self) -> Vec<PathBuf> {
        let folder = self.path.parent().unwrap_or(Path::new(""));
        planner::listed_places(&self.root, folder).into_iter().map(|(place, _)| place).collect()
    }

    /// Opens no connection and writes nothing.
    pub fn check(self, toolbox: &Toolbox) -> Checked {
        let Draft { path, mut root, mut findings, composed, flux } = self;
        let Composed { is_whole, files, uses, mut secrets } = composed;
        let imported = flux.map(|flux| {
            let converted = flux.convert(&path, toolbox, &mut findings);
            root = converted.root;
            secrets.add_from_connectors(&root);
            converted.text
        });
        let plan = is_whole.then(|| planner::plan(&root, &path, &files, toolbox, &mut findings));
        let plan = plan.map(|plan| Plan { flows: uses, ..plan });
        let findings = findings.finish(&secrets);
        let is_sound = findings.iter().all(|finding| finding.problem.severity == Severity::Warning);
        Checked { plan: plan.filter(|_| is_sound), findings, secrets, imported }
    }
}
