//! Makes one plain tree of a topology: its includes merged, its variables filled in, its sub-flows expanded.
//! The planner knows nothing of them.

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
use crate::conform::{Paths, Subject, conform};
use crate::document::{Diagnostics, Span};
use crate::fence::Home;
use crate::filler::Filler;
use crate::yaml::{self, Content, Entry, Node, Scalar};
use crate::{Secrets, Variables};

const MOST_FILES: usize = 100;
const MOST_MEGABYTES: usize = 16;
const DEEPEST_NESTING: usize = 16;

#[derive(Default)]
pub struct Composed {
    /// False if so much is missing that planning would only report the consequences.
    pub is_whole: bool,
    /// Included files and flows' files, also those that could not be read.
    pub files: Vec<PathBuf>,
    pub uses: Vec<FlowUse>,
    /// Those that anything refers to.
    pub variables: BTreeSet<String>,
    pub secrets: Secrets,
}

struct Composer<'a> {
    filler: Filler<'a>,
    home: Home<'a>,
    files: Vec<PathBuf>,
    bytes_read: usize,
    has_given_up: bool,
}

pub fn compose(
    root: &mut Node,
    path: &Path,
    variables: &Variables,
    diagnostics: &mut Diagnostics,
) -> Composed {
    let mut composer = Composer {
        filler: Filler::new(root, variables, diagnostics),
        home: Home::of(path, variables.hosting.as_ref().map(|hosting| &*hosting.fence)),
        files: Vec::new(),
        bytes_read: 0,
        has_given_up: false,
    };
    include::merge(&mut composer, root, path);
    let uses = if composer.has_given_up { Vec::new() } else { expand::expand(&mut composer, root) };
    let is_whole = composer.goes_on();
    if is_whole {
        composer.filler.warn_of_unused_assignments();
    }
    let variables = composer.filler.used.clone();
    Composed { is_whole, files: composer.files, uses, variables, secrets: composer.filler.secrets(root) }
}

impl Composer<'_> {
    fn report(&mut self, span: &Span, problem: Problem) {
        self.filler.diagnostics.add(span, problem);
    }

    fn refuse<T>(&mut self, span: &Span, problem: Problem) -> Option<T> {
        self.report(span, problem);
        None
    }

    fn give_up<T>(&mut self, span: &Span, problem: Problem) -> Option<T> {
        self.has_given_up = true;
        self.refuse(span, problem)
    }

    fn goes_on(&self) -> bool {
        !self.has_given_up && !self.filler.is_full()
    }

    /// Reports what keeps `node` from being a `T`.
    fn conforms<T: JsonSchema>(&mut self, node: &Node, span: &Span, name: &str) -> bool {
        let subject = Subject { name, noun: "setting" };
        let conformed = conform(node, span, &settings_schema::<T>(), &subject, Paths::List(self.home));
        conformed.problems.into_iter().for_each(|(span, problem)| self.report(&span, problem));
        conformed.whole
    }

    /// Where a file's name leads, and the one spelling by which to know that file again.
    fn find(&mut self, written: &Scalar, span: &Span) -> Option<(PathBuf, PathBuf)> {
        let path: PathBuf = match self.home.resolve(written) {
            Ok(path) => path.components().collect(),
            Err(problem) => return self.give_up(span, problem),
        };
        let path = path.strip_prefix(".").unwrap_or(&path).to_owned();
        if !self.files.contains(&path) {
            if self.files.len() == MOST_FILES {
                let message = format!("the topology passes the limit of {MOST_FILES} other files");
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
        if self.bytes_read > MOST_MEGABYTES << 20 {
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
                let start = self.filler.diagnostics.admit(diagnostic.document);
                return self.give_up(&(start + inside.start..start + inside.end), diagnostic.problem);
            }
        };
        self.bytes_read += document.text.len();
        if self.bytes_read > MOST_MEGABYTES << 20 {
            let message = format!("together, the topology's files pass the limit of {MOST_MEGABYTES} MB");
            return self.give_up(span, Problem::error(message));
        }
        self.filler.count(root.size(), span)?;
        shift(&mut root, self.filler.diagnostics.admit(document));
        let folder = path.parent().map(Into::into);
        visit(&mut root, &mut |node| {
            if let Content::Scalar(scalar) = &mut node.content {
                scalar.folder.clone_from(&folder);
            }
        });
        Some(root)
    }
}

fn visit(node: &mut Node, change: &mut impl FnMut(&mut Node)) {
    change(node);
    match &mut node.content {
        Content::List(items) => items.iter_mut().for_each(|item| visit(item, change)),
        Content::Map(entries) => entries.iter_mut().for_each(|entry| visit(&mut entry.value, change)),
        Content::Scalar(_) | Content::Broken => {}
    }
}

pub fn shift(root: &mut Node, distance: usize) {
    let shift = |span: &mut Span| *span = span.start + distance..span.end + distance;
    visit(root, &mut |node| {
        shift(&mut node.span);
        if let Content::Map(entries) = &mut node.content {
            entries.iter_mut().for_each(|entry| shift(&mut entry.key_span));
        }
    });
}

fn scalar(node: &Node) -> Option<&Scalar> {
    match &node.content {
        Content::Scalar(scalar) if !node.is_null() => Some(scalar),
        _ => None,
    }
}

/// The value under `key`, which is added if need be. None if `node` is no map.
fn slot<'a>(node: &'a mut Node, key: &str, span: &Span) -> Option<&'a mut Node> {
    let Content::Map(entries) = &mut node.content else { return None };
    let place = entries.iter().position(|entry| entry.key == key).unwrap_or_else(|| {
        let value = Node { span: span.clone(), content: Content::Scalar(Scalar::default()) };
        entries.push(Entry { key: key.into(), key_span: span.clone(), value });
        entries.len() - 1
    });
    Some(&mut entries[place].value)
}

/// A section that is not a map stays as it is, for the planner to report.
fn replace_section(root: &mut Node, key: &str, entries: Vec<Entry>) {
    let span = entries.first().map(|first| first.key_span.clone());
    if let Some(span) = span.or(root.entry(key).map(|entry| entry.key_span.clone()))
        && let Some(section) = slot(root, key, &span)
        && (section.is_null() || matches!(section.content, Content::Map(_)))
    {
        section.content = Content::Map(entries);
    }
}

fn add_plugin_places(root: &mut Node, places: &[Node]) {
    if let Some(list) = places.first().and_then(|first| slot(root, "plugins", &first.span)) {
        list.content = Content::List([list.items(), places].concat());
    }
}
