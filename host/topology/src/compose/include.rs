//! Merges the variables, parts, flows and plugin paths of the files under `include` into the topology.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use contextor_model::Problem;

use super::spec::IncludedSpec;
use super::{Composer, MAX_DEPTH, add_plugin_paths, replace_section};
use crate::document::Span;
use crate::yaml::{Content, Entry, Node};

/// Files are identified by their canonical paths.
#[derive(Default)]
struct Includes {
    /// The files being read, outermost first: each one's canonical path, and its path as written.
    chain: Vec<(PathBuf, PathBuf)>,
    /// For each file that has been read, all the files that it includes, directly or not.
    below: HashMap<PathBuf, HashSet<PathBuf>>,
    /// The file and the span of each variable's default.
    owners: HashMap<String, (PathBuf, Span)>,
    /// The included files' trees. Each comes after the files that it includes.
    roots: Vec<Node>,
}

pub fn merge(composer: &mut Composer, root: &mut Node, path: &Path) {
    let mut includes = Includes::default();
    includes.gather(composer, root, path, &path.canonicalize().unwrap_or_else(|_| path.into()));
    if !composer.can_continue() {
        composer.has_given_up = true;
        return;
    }
    let mut included = includes.roots;
    included.iter_mut().chain([&mut *root]).for_each(|root| fill(composer, root));
    if included.is_empty() {
        return;
    }
    for file in &included {
        composer.conforms::<IncludedSpec>(file, &(file.span.start..file.span.start), "an included file");
    }
    for (key, noun) in [("sources", "source"), ("nodes", "node"), ("sinks", "sink"), ("flows", "flow")] {
        let (mut merged, mut seen) = (Vec::new(), HashMap::new());
        for entry in included.iter().chain([&*root]).flat_map(|file| file.entries_under(key)) {
            let first: &Span = seen.entry(&entry.key).or_insert(&entry.key_span);
            if *first == entry.key_span {
                merged.push(entry.clone());
            } else {
                let location = composer.interpolator.diagnostics.location_of(first);
                let problem =
                    Problem::error(format!("there is a {noun} `{}` already, at {location}", entry.key));
                composer
                    .report(&entry.key_span, problem.cure("Included files share their names; rename one."));
            }
        }
        replace_section(root, key, merged);
    }
    for list in included.iter().filter_map(|file| file.entry("plugins")) {
        add_plugin_paths(root, list.value.items());
    }
}

/// Fills in a file's variables. Defaults and flows are filled in where they are used, and tests not at all.
fn fill(composer: &mut Composer, root: &mut Node) {
    if let Content::Map(entries) = &mut root.content {
        entries.retain(|entry| entry.key != "include");
        for entry in entries.iter_mut().filter(|entry| !["vars", "flows", "tests"].contains(&&*entry.key)) {
            composer.interpolator.fill(&mut entry.value, 1);
        }
    }
}

impl Includes {
    fn gather(&mut self, composer: &mut Composer, root: &Node, path: &Path, identity: &Path) {
        let variables = root.entries_under("vars");
        // The names of included files may use these variables.
        for variable in variables {
            if !self.owners.contains_key(&variable.key) {
                self.adopt(composer, variable, identity);
            }
        }
        self.chain.push((identity.into(), path.into()));
        let mut below = HashSet::new();
        if let Some(Entry { key_span, mut value, .. }) = root.entry("include").cloned() {
            composer.interpolator.fill(&mut value, 1);
            composer.has_given_up |=
                !composer.conforms::<Option<Vec<String>>>(&value, &key_span, "`include`");
            for item in value.items() {
                if let Some(file) = self.include(composer, item) {
                    below.extend(self.below[&file].iter().cloned().chain([file.clone()]));
                }
            }
        }
        for variable in variables {
            let (owner, span) = &self.owners[&variable.key];
            if below.contains(owner) {
                self.adopt(composer, variable, identity);
            } else if self.chain.iter().all(|(outer, _)| outer != owner) {
                let (name, location) = (&variable.key, composer.interpolator.diagnostics.location_of(span));
                let problem =
                    Problem::error(format!("the variable `{name}` has a default already, at {location}"));
                let cure = "Rename one, or settle it under `vars` in the file that includes both.";
                composer.report(&variable.key_span, problem.cure(cure));
            }
        }
        self.chain.pop();
        self.below.insert(identity.into(), below);
    }

    fn adopt(&mut self, composer: &mut Composer, variable: &Entry, owner: &Path) {
        self.owners.insert(variable.key.clone(), (owner.into(), variable.key_span.clone()));
        composer.interpolator.defaults.insert(variable.key.clone(), variable.value.clone());
    }

    /// Reads an included file, unless it has been read already, and returns its canonical path.
    fn include(&mut self, composer: &mut Composer, item: &Node) -> Option<PathBuf> {
        // An empty name, as from a variable, includes nothing.
        let written = item.scalar().filter(|written| !written.text.is_empty())?;
        let (path, identity) = composer.find(written, &item.span)?;
        if let Some(start) = self.chain.iter().position(|(outer, _)| *outer == identity) {
            let names = self.chain[start..].iter().map(|(_, path)| path).chain([&path]);
            let names: Vec<String> = names.map(|path| path.display().to_string()).collect();
            let problem = Problem::error(format!("files include each other: {}", names.join(" -> ")));
            return composer.give_up(&item.span, problem.cure("Move what they share to a file of its own."));
        }
        if !self.below.contains_key(&identity) {
            if self.chain.len() > MAX_DEPTH {
                let message = format!("includes are nested deeper than the limit of {MAX_DEPTH}");
                return composer.give_up(&item.span, Problem::error(message));
            }
            self.below.insert(identity.clone(), HashSet::new());
            let root = composer.load(&path, &item.span)?;
            self.gather(composer, &root, &path, &identity);
            self.roots.push(root);
        }
        Some(identity)
    }
}
