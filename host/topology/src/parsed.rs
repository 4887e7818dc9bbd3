//! A topology between parsing and planning.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use contextor_model::Problem;
use contextor_model::plan::Plan;
use contextor_model::wording::quoted_list;

use crate::compose::{self, Composition};
use crate::diagnostics::Diagnostics;
use crate::document::{Diagnostic, Document};
use crate::hosting::{self, OwnerContext};
use crate::planner::{self, PlannerContext};
use crate::secrets::Secrets;
use crate::test_case::TestCase;
use crate::translation::{Translator, parse_flux};
use crate::variables::Variables;
use crate::workspace::{PathResolver, Workspace};
use crate::yaml::{self, Content, Entry, Node, Scalar};

const IMPORT_CURE: &str = "`contextor import FILE` converts it.";

/// The outcome of [`ParsedTopology::check`].
pub struct CheckedTopology {
    /// None if any diagnostic is an error.
    pub plan: Option<Plan>,
    /// If there is no `plan`: the parts that could be planned. A fragment must not be run.
    pub fragment: Option<Plan>,
    /// In the order of the file.
    pub diagnostics: Vec<Diagnostic>,
    pub secrets: Secrets,
    /// For a file in another language: the text of the native topology, as far as the file could be translated.
    pub translation: Option<String>,
}

/// A parsed topology with its includes, variables and flows filled in. The caller loads the plugins at
/// [`Self::plugin_paths`], and then calls [`Self::check`].
pub struct ParsedTopology {
    workspace: Option<Arc<Workspace>>,
    pub(crate) root: Node,
    pub(crate) diagnostics: Diagnostics,
    pub(crate) composition: Composition,
    /// For a file in another language: makes `root` once the plugins are known.
    translator: Option<Box<dyn Translator>>,
    pushes_down: bool,
}

impl ParsedTopology {
    /// Parses a native topology.
    pub fn parse(document: Arc<Document>, variables: &Variables) -> Result<Self, Box<Diagnostic>> {
        let mut root = yaml::parse(&document)?;
        let mut diagnostics = Diagnostics::new(document.clone());
        let composition = compose::compose(&mut root, &document.path, variables, &mut diagnostics);
        Ok(ParsedTopology {
            workspace: None,
            root,
            diagnostics,
            composition,
            translator: None,
            pushes_down: true,
        })
    }

    /// Wraps a file in another language. `diagnostics` has that file, and the problems that reading it has shown.
    pub fn translated(
        translator: Box<dyn Translator>,
        composition: Composition,
        diagnostics: Diagnostics,
    ) -> Self {
        let (root, translator) = (Node::broken(&(0..0)), Some(translator));
        ParsedTopology { workspace: None, root, diagnostics, composition, translator, pushes_down: true }
    }

    /// Parses a text that is in no file. Its relative paths start in the working folder.
    pub fn of_text(name: &str, text: &str, variables: &Variables) -> Result<Self, Box<Diagnostic>> {
        ParsedTopology::parse(Document::of_text(Path::new(name), text)?, variables)
    }

    /// Parses a text that a server stores under `name`. `assignments` work like `--set`.
    pub fn hosted<'a>(
        name: &str,
        text: &str,
        assignments: impl IntoIterator<Item = (&'a String, &'a String)>,
        owner: &OwnerContext,
    ) -> Result<Self, Box<Diagnostic>> {
        let (document, mut variables) = (owner.document(name, text)?, Variables::hosted(owner));
        if parse_flux(&document).is_some() {
            let problem = Problem::error("a server runs only native topologies, and this is a Flux file");
            return Err(Diagnostic::for_file(document, problem.cure(IMPORT_CURE)));
        }
        assignments.into_iter().for_each(|(name, value)| variables.set(name, value));
        let mut parsed = ParsedTopology::parse(document, &variables)?;
        owner.hide_root(&mut parsed.composition.secrets);
        let errors = parsed.diagnostics.errors();
        hosting::refuse_stray_secrets(&parsed.root, &mut parsed.diagnostics);
        // After a stray secret not even a fragment is planned, since the secret could become a field's name.
        parsed.composition.is_complete &= parsed.diagnostics.errors() == errors;
        Ok(ParsedTopology { workspace: Some(owner.workspace.clone()), ..parsed })
    }

    /// Returns a node's `parallelism` as it is written, or an empty text if it has none. None if there is no such
    /// node.
    pub fn parallelism_of(&self, node: &str) -> Option<String> {
        let node = &self.root.entry("nodes")?.value.entry(node)?.value;
        match node.entry("parallelism").map(|entry| &entry.value.content) {
            Some(Content::Scalar(written)) => Some(written.text.clone()),
            _ => Some(String::new()),
        }
    }

    /// Overrides a node's `parallelism`. Errors in the value are reported at the node's name.
    pub fn set_parallelism(&mut self, node: &str, tasks: usize) {
        let Some(node) = self.root.entry_mut("nodes").and_then(|nodes| nodes.value.entry_mut(node)) else {
            return;
        };
        if let Content::Map(settings) = &mut node.value.content {
            let (key_span, value) = (node.key_span.clone(), Node::plain(&node.key_span, tasks));
            settings.retain(|setting| setting.key != "parallelism");
            settings.push(Entry { key: "parallelism".into(), key_span, value });
        }
    }

    /// Makes stores deliver every row, and never aggregate rows for a node.
    pub fn disable_pushdown(&mut self) {
        self.pushes_down = false;
    }

    /// Makes every source start without its `history`.
    pub fn remove_histories(&mut self) {
        let Some(sources) = self.root.entry_mut("sources") else { return };
        for source in sources.value.entries_mut() {
            if let Content::Map(settings) = &mut source.value.content {
                settings.retain(|setting| setting.key != "history");
            }
        }
    }

    /// Returns the topology's `tests`. They can be read even if the rest has errors, as it may have without the
    /// tests' variables.
    pub fn tests(&self) -> Result<Vec<TestCase>, Vec<Diagnostic>> {
        let document = self.diagnostics.own_document();
        if let Some(translator) = &self.translator {
            let problem = Problem::error(format!("a {} file cannot have tests", translator.language()));
            return Err(vec![*Diagnostic::for_file(document.clone(), problem.cure(IMPORT_CURE))]);
        }
        let section = self.root.entry("tests").filter(|section| !section.value.is_null());
        section.map_or(Ok(Vec::new()), |section| TestCase::all_in(section, document, self.resolver()))
    }

    /// Fails, with a suggestion, unless the topology refers to this variable.
    pub fn require_variable(&self, name: &str) -> Result<(), Problem> {
        let used = || self.composition.variables.iter().map(String::as_str);
        if !self.composition.is_complete || used().any(|used| used == name) {
            return Ok(());
        }
        let known = format!("Write `${{{name}}}` in place of a value. It uses {}.", quoted_list(used()));
        Err(Problem::error(format!("the topology uses no variable `{name}`")).suggest(name, used(), known))
    }

    pub fn path(&self) -> &Path {
        &self.diagnostics.own_document().path
    }

    fn resolver(&self) -> PathResolver<'_> {
        PathResolver::of(self.path(), self.workspace.as_deref())
    }

    /// Whether the file is in another language than the native one.
    pub fn is_translated(&self) -> bool {
        self.translator.is_some()
    }

    /// Returns the other files that the topology is made of, even those that could not be read.
    pub fn included_files(&self) -> &[PathBuf] {
        &self.composition.files
    }

    /// Returns the resolved paths in the `plugins` list. [`Self::check`] reports what is wrong with the list.
    pub fn plugin_paths(&self) -> Vec<PathBuf> {
        planner::listed_paths(&self.root, self.resolver()).into_iter().map(|(path, _)| path).collect()
    }

    /// Plans the topology. Opens no connection and writes nothing.
    pub fn check(self, context: &PlannerContext) -> CheckedTopology {
        let path = self.path().to_owned();
        let ParsedTopology { workspace, mut root, mut diagnostics, composition, translator, pushes_down } =
            self;
        let Composition { is_complete, files, uses, mut secrets, .. } = composition;
        let translation = translator.map(|translator| {
            let converted = translator.translate(context, &mut diagnostics);
            root = converted.root;
            secrets.add_from_connectors(&root);
            converted.text
        });
        let resolver = PathResolver::of(&path, workspace.as_deref());
        let plan =
            is_complete.then(|| planner::plan(&root, &path, resolver, &files, context, &mut diagnostics));
        let mut plan = plan.map(|plan| Plan { flows: uses, ..plan });
        plan.iter_mut().filter(|_| pushes_down).for_each(planner::push_down);
        let (plan, fragment) = if diagnostics.errors() == 0 { (plan, None) } else { (None, plan) };
        CheckedTopology { plan, fragment, diagnostics: diagnostics.finish(&secrets), secrets, translation }
    }
}

/// A setting of a source or a sink, at any depth, whose value has variables in it.
pub struct FilledSetting {
    pub part: String,
    pub is_of_sink: bool,
    /// The path of keys from the part down to this setting.
    pub keys: Vec<String>,
    pub text: String,
    /// Each variable with its value, or with None if the value is the topology's own default.
    pub variables: BTreeMap<String, Option<Arc<str>>>,
}

impl ParsedTopology {
    pub fn filled_settings(&self) -> Vec<FilledSetting> {
        let mut found = Vec::new();
        for section in ["sources", "sinks"] {
            for part in self.root.entries_under(section) {
                let mut waiting = vec![(Vec::new(), &part.value)];
                while let Some((keys, node)) = waiting.pop() {
                    match &node.content {
                        Content::Scalar(Scalar { text, variables, .. }) if !variables.is_empty() => {
                            let (text, variables, is_of_sink) =
                                (text.clone(), variables.clone(), section == "sinks");
                            found.push(FilledSetting {
                                part: part.key.clone(),
                                is_of_sink,
                                keys,
                                text,
                                variables,
                            });
                        }
                        Content::List(items) => waiting.extend(items.iter().map(|item| (keys.clone(), item))),
                        Content::Map(entries) => {
                            let below = |key: &String| keys.iter().chain([key]).cloned().collect();
                            waiting.extend(entries.iter().map(|entry| (below(&entry.key), &entry.value)));
                        }
                        Content::Scalar(_) | Content::Broken => {}
                    }
                }
            }
        }
        found
    }
}
