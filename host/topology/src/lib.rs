//! A topology file in, one checked plan out, or every problem at once with its place in the file.

mod compose;
mod conform;
mod definition;
mod document;
mod dotenv;
mod fence;
mod filler;
mod flux;
mod hosting;
mod planner;
mod privileges;
mod properties;
pub mod query;
mod schemas;
mod secrets;
mod spec;
mod test_case;
mod variables;
mod yaml;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use contextor_model::connector::Connector;
use contextor_model::memory_budget::MemoryBudget;
use contextor_model::plan::Plan;
use contextor_model::plugin::Catalog;
use contextor_model::wording::quoted_list;
use contextor_model::{Problem, Severity};

pub use conform::describe_type;
pub use definition::{Definition, Direction};
pub use document::{Diagnostic, Document, Span};
pub use fence::Fence;
pub use hosting::{Hosting, name_in};
pub use planner::unknown_plugin;
pub use privileges::{HostedText, Listener, Privileges};
pub use schemas::{schema_for_editors, schemas_of_parts};
pub use secrets::{Secrets, masked};
pub use test_case::{TestCase, TestRows, TestValue};
pub use variables::{FilledSetting, Variables};

use crate::compose::Composed;
use crate::document::Diagnostics;
use crate::fence::Home;
use crate::yaml::{Content, Entry, Node, Scalar};

/// What a topology may use.
pub struct PlannerContext<'a> {
    pub connectors: &'a [Arc<dyn Connector>],
    pub plugins: &'a dyn Catalog,
    pub memory_budget: Option<&'a MemoryBudget>,
}

pub struct Checked {
    /// None if any finding is an error.
    pub plan: Option<Plan>,
    /// Then this has the parts that could be planned. It is not to be run.
    pub fragment: Option<Plan>,
    /// In the order of the file.
    pub diagnostics: Vec<Diagnostic>,
    pub secrets: Secrets,
    /// A Flux file as a native topology, as far as it could be converted.
    pub imported: Option<String>,
}

/// A topology that is parsed, and has its includes, variables and flows filled in. It says where its plugins are.
pub struct ParsedTopology {
    path: PathBuf,
    fence: Option<Arc<Fence>>,
    root: Node,
    diagnostics: Diagnostics,
    composed: Composed,
    /// If it is a Flux file, `root` is made from this once the plugins are known.
    flux: Option<flux::Flux>,
    pushes_down: bool,
}

impl ParsedTopology {
    pub fn read(path: &Path, variables: &Variables) -> Result<Self, Box<Diagnostic>> {
        let document = Document::read(path)?;
        if let Some(root) = flux::parse(&document) {
            let mut diagnostics = Diagnostics::new(document.clone());
            let (flux, composed) = flux::Flux::read(document, root, variables, &mut diagnostics)?;
            let root = Node { span: 0..0, content: Content::Broken };
            return Ok(ParsedTopology {
                path: path.into(),
                fence: None,
                root,
                diagnostics,
                composed,
                flux: Some(flux),
                pushes_down: true,
            });
        }
        ParsedTopology::native(document, variables)
    }

    /// From a text that is in no file. Its paths start in the working folder.
    pub fn of_text(name: &str, text: &str, variables: &Variables) -> Result<Self, Box<Diagnostic>> {
        ParsedTopology::native(Document::decode(Path::new(name), text.as_bytes(), false)?, variables)
    }

    /// From a text that a server keeps under `name`. `assignments` are as those of `--set`.
    pub fn hosted<'a>(
        name: &str,
        text: &str,
        assignments: impl IntoIterator<Item = (&'a String, &'a String)>,
        hosting: &Hosting,
    ) -> Result<Self, Box<Diagnostic>> {
        let (document, mut variables) = (hosting.document(name, text)?, Variables::hosted(hosting));
        if flux::parse(&document).is_some() {
            let problem = Problem::error("a server runs only native topologies, and this is a Flux file");
            let problem = problem.cure("`contextor import FILE` converts it.");
            return Err(Box::new(Diagnostic { problem, document, span: None }));
        }
        assignments.into_iter().for_each(|(name, value)| variables.set(name, value));
        let mut draft = ParsedTopology::native(document, &variables)?;
        hosting.hide_root(&mut draft.composed.secrets);
        let errors = draft.diagnostics.errors();
        hosting::refuse_stray_secrets(&draft.root, &mut draft.diagnostics);
        // Not even a fragment is planned, since a secret could be among its fields' names.
        draft.composed.is_whole &= draft.diagnostics.errors() == errors;
        Ok(ParsedTopology { fence: Some(hosting.fence.clone()), ..draft })
    }

    fn native(document: Arc<Document>, variables: &Variables) -> Result<Self, Box<Diagnostic>> {
        let (document, mut root) = yaml::parse(document)?;
        let (path, mut diagnostics) = (document.path.clone(), Diagnostics::new(document));
        let composed = compose::compose(&mut root, &path, variables, &mut diagnostics);
        Ok(ParsedTopology { path, fence: None, root, diagnostics, composed, flux: None, pushes_down: true })
    }

    /// As it is written, which is empty if it is not. None if there is no such node.
    pub fn parallelism_of(&self, node: &str) -> Option<String> {
        let node = &self.root.entry("nodes")?.value.entry(node)?.value;
        match node.entry("parallelism").map(|entry| &entry.value.content) {
            Some(Content::Scalar(written)) => Some(written.text.clone()),
            _ => Some(String::new()),
        }
    }

    /// Its faults are reported at the node's name.
    pub fn set_parallelism(&mut self, node: &str, tasks: usize) {
        let Some(node) = self.root.entry_mut("nodes").and_then(|nodes| nodes.value.entry_mut(node)) else {
            return;
        };
        if let Content::Map(settings) = &mut node.value.content {
            let content = Content::Scalar(Scalar { text: tasks.to_string(), ..Scalar::default() });
            let (key_span, value) = (node.key_span.clone(), Node { span: node.key_span.clone(), content });
            settings.retain(|setting| setting.key != "parallelism");
            settings.push(Entry { key: "parallelism".into(), key_span, value });
        }
    }

    /// Stores then give every row, and never sum them up for a node.
    pub fn forgo_pushdown(&mut self) {
        self.pushes_down = false;
    }

    pub fn forgo_histories(&mut self) {
        let Some(Content::Map(sources)) = self.root.entry_mut("sources").map(|it| &mut it.value.content)
        else {
            return;
        };
        for source in sources {
            if let Content::Map(settings) = &mut source.value.content {
                settings.retain(|setting| setting.key != "history");
            }
        }
    }

    /// They can be read even if the rest is at fault, as it is without their variables.
    pub fn tests(&self) -> Result<Vec<TestCase>, Vec<Diagnostic>> {
        if self.is_flux() {
            let problem =
                Problem::error("a Flux file cannot have tests").cure("`contextor import FILE` converts it.");
            return Err(vec![Diagnostic {
                problem,
                document: self.diagnostics.own_document().clone(),
                span: None,
            }]);
        }
        let home = Home::of(&self.path, self.fence.as_deref());
        let section = self.root.entry("tests").filter(|section| !section.value.is_null());
        section.map_or(Ok(Vec::new()), |section| {
            TestCase::all_in(section, self.diagnostics.own_document(), home)
        })
    }

    /// An error, with a suggestion, unless something refers to this variable.
    pub fn require_variable(&self, name: &str) -> Result<(), Problem> {
        let used = || self.composed.variables.iter().map(String::as_str);
        if !self.composed.is_whole || used().any(|used| used == name) {
            return Ok(());
        }
        let known = format!("Write `${{{name}}}` in place of a value. It uses {}.", quoted_list(used()));
        Err(Problem::error(format!("the topology uses no variable `{name}`")).suggest(name, used(), known))
    }

    pub fn path(&self) -> &Path {
        &self.path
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
        let home = Home::of(&self.path, self.fence.as_deref());
        planner::listed_places(&self.root, home).into_iter().map(|(place, _)| place).collect()
    }

    /// Opens no connection and writes nothing.
    pub fn check(self, toolbox: &PlannerContext) -> Checked {
        let ParsedTopology { path, fence, mut root, mut diagnostics, composed, flux, pushes_down } = self;
        let Composed { is_whole, files, uses, mut secrets, .. } = composed;
        let imported = flux.map(|flux| {
            let converted = flux.convert(&path, toolbox, &mut diagnostics);
            root = converted.root;
            secrets.add_from_connectors(&root);
            converted.text
        });
        let home = Home::of(&path, fence.as_deref());
        let plan = is_whole.then(|| planner::plan(&root, &path, home, &files, toolbox, &mut diagnostics));
        let mut plan = plan.map(|plan| Plan { flows: uses, ..plan });
        plan.iter_mut().filter(|_| pushes_down).for_each(planner::push_down);
        let diagnostics = diagnostics.finish(&secrets);
        let is_sound = diagnostics.iter().all(|diagnostic| diagnostic.problem.severity == Severity::Warning);
        let (plan, fragment) = if is_sound { (plan, None) } else { (None, plan) };
        Checked { plan, fragment, diagnostics, secrets, imported }
    }
}
