//! Makes one plain tree of a topology: merges its includes, fills in its variables and expands its flows. The planner
//! knows nothing of any of these.

mod edge;
mod expand;
mod flow;
mod include;
mod link;
mod spec;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use contextor_model::Problem;
use contextor_model::connector::settings_schema;
use contextor_model::plan::FlowUse;
use schemars::JsonSchema;

pub use self::spec::{FlowSpec, ParameterSpec};
use crate::conform::{PathMode, Subject, conform};
use crate::diagnostics::Diagnostics;
use crate::document::Span;
use crate::interpolation::Interpolator;
use crate::secrets::Secrets;
use crate::variables::Variables;
use crate::workspace::PathResolver;
use crate::yaml::{self, Content, Entry, Node, Scalar};

const MAX_FILES: usize = 100;
const MAX_MEGABYTES: usize = 16;
const MAX_DEPTH: usize = 16;

/// What reading a topology has found, beside its tree.
pub struct Composition {
    /// False if so much is missing that planning would only report the consequences.
    pub is_complete: bool,
    /// The included files and the flows' files, even if they could not be read.
    pub files: Vec<PathBuf>,
    pub uses: Vec<FlowUse>,
    /// The variables that the topology refers to.
    pub variables: BTreeSet<String>,
    pub secrets: Secrets,
}

struct Composer<'a> {
    interpolator: Interpolator<'a>,
    resolver: PathResolver<'a>,
    files: Vec<PathBuf>,
    bytes_read: usize,
    has_given_up: bool,
}

pub fn compose(
    root: &mut Node,
    path: &Path,
    variables: &Variables,
    diagnostics: &mut Diagnostics,
) -> Composition {
    let mut composer = Composer {
        interpolator: Interpolator::new(root, variables, diagnostics),
        resolver: PathResolver::of(path, variables.owner.as_ref().map(|owner| &*owner.workspace)),
        files: Vec::new(),
        bytes_read: 0,
        has_given_up: false,
    };
    include::merge(&mut composer, root, path);
    let uses = if composer.has_given_up { Vec::new() } else { expand::expand(&mut composer, root) };
    let is_complete = composer.can_continue();
    if is_complete {
        composer.interpolator.warn_of_unused_assignments();
    }
    let Interpolator { used: variables, mut secrets, .. } = composer.interpolator;
    secrets.add_from_connectors(root);
    Composition { is_complete, files: composer.files, uses, variables, secrets }
}

impl Composer<'_> {
    fn report(&mut self, span: &Span, problem: Problem) {
        self.interpolator.diagnostics.add(span, problem);
    }

    fn refuse<T>(&mut self, span: &Span, problem: Problem) -> Option<T> {
        self.report(span, problem);
        None
    }

    fn give_up<T>(&mut self, span: &Span, problem: Problem) -> Option<T> {
        self.has_given_up = true;
        self.refuse(span, problem)
    }

    fn can_continue(&self) -> bool {
        !self.has_given_up && !self.interpolator.is_full()
    }

    /// Checks `node` against the schema of `T`, and reports the problems.
    fn conforms<T: JsonSchema>(&mut self, node: &Node, span: &Span, name: &str) -> bool {
        let subject = Subject { name, noun: "setting" };
        let conformed = conform(node, span, &settings_schema::<T>(), &subject, PathMode::List(self.resolver));
        conformed.problems.into_iter().for_each(|(span, problem)| self.report(&span, problem));
        conformed.is_valid
    }

    /// Returns the resolved path of a file, and its canonical path.
    fn find(&mut self, written: &Scalar, span: &Span) -> Option<(PathBuf, PathBuf)> {
        let path: PathBuf = match self.resolver.resolve(written) {
            Ok(path) => path.components().collect(),
            Err(problem) => return self.give_up(span, problem),
        };
        let path = path.strip_prefix(".").unwrap_or(&path).to_owned();
        if !self.files.contains(&path) {
            if self.files.len() == MAX_FILES {
                let message = format!("the topology passes the limit of {MAX_FILES} other files");
                return if self.has_given_up { None } else { self.give_up(span, Problem::error(message)) };
            }
            self.files.push(path.clone());
        }
        let reason = match path.canonicalize() {
            Ok(identity) if identity.is_file() => return Some((path, identity)),
            Ok(_) => "it is not a file".into(),
            Err(error) => error.to_string(),
        };
        let problem = Problem::error(format!("cannot read {}: {reason}", path.display()));
        self.give_up(span, problem.cure("Name a YAML file, relative to the file in which this stands."))
    }

    fn load(&mut self, path: &Path, span: &Span) -> Option<Node> {
        if self.bytes_read > MAX_MEGABYTES << 20 {
            return None;
        }
        let (document, mut root) = match yaml::read(path) {
            Ok(read) => read,
            Err(diagnostic) => {
                let Some(inside) = diagnostic.span else {
                    let message = format!("{}: {}", path.display(), diagnostic.problem.message);
                    return self.give_up(span, Problem { message, ..diagnostic.problem });
                };
                self.bytes_read += diagnostic.document.text.len();
                let start = self.interpolator.diagnostics.add_document(diagnostic.document);
                return self.give_up(&(start + inside.start..start + inside.end), diagnostic.problem);
            }
        };
        self.bytes_read += document.text.len();
        if self.bytes_read > MAX_MEGABYTES << 20 {
            let message = format!("together, the topology's files pass the limit of {MAX_MEGABYTES} MB");
            return self.give_up(span, Problem::error(message));
        }
        self.interpolator.count(root.size(), span)?;
        root.shift(self.interpolator.diagnostics.add_document(document));
        let folder = path.parent().map(Into::into);
        root.visit_mut(&mut |node| {
            if let Content::Scalar(scalar) = &mut node.content {
                scalar.folder.clone_from(&folder);
            }
        });
        Some(root)
    }
}

/// Returns the value under `key`, and adds the key if it is missing. None if `node` is no map.
fn slot<'a>(node: &'a mut Node, key: &str, span: &Span) -> Option<&'a mut Node> {
    let Content::Map(entries) = &mut node.content else { return None };
    let index = entries.iter().position(|entry| entry.key == key).unwrap_or_else(|| {
        entries.push(Entry { key: key.into(), key_span: span.clone(), value: Node::plain(span, "") });
        entries.len() - 1
    });
    Some(&mut entries[index].value)
}

/// Sets a section's entries. A section that is not a map stays as it is, for the planner to report.
fn replace_section(root: &mut Node, key: &str, entries: Vec<Entry>) {
    let span = entries.first().map(|first| first.key_span.clone());
    if let Some(span) = span.or(root.entry(key).map(|entry| entry.key_span.clone()))
        && let Some(section) = slot(root, key, &span)
        && (section.is_null() || matches!(section.content, Content::Map(_)))
    {
        section.content = Content::Map(entries);
    }
}

fn add_plugin_paths(root: &mut Node, paths: &[Node]) {
    if let Some(list) = paths.first().and_then(|first| slot(root, "plugins", &first.span)) {
        list.content = Content::List([list.items(), paths].concat());
    }
}
