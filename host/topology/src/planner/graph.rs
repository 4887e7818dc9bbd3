//! Builds the graph of parts: checks names, cycles and dead ends, and finds an order in which to plan.

use std::collections::{BTreeSet, HashMap};

use contextor_model::Problem;
use contextor_model::wording::{closest, quoted_list};

use crate::diagnostics::Diagnostics;
use crate::document::Span;
use crate::yaml::{Content, Entry, Node, Scalar};

pub const MAX_PARTS: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Section {
    Source,
    Node,
    Sink,
}

impl Section {
    pub fn noun(self) -> &'static str {
        match self {
            Section::Source => "source",
            Section::Node => "node",
            Section::Sink => "sink",
        }
    }
}

/// A source, node or sink as it is written in the file.
pub struct DeclaredPart<'a> {
    pub section: Section,
    pub entry: &'a Entry,
    /// None stands for a reference to no known part.
    pub inputs: Vec<Option<Reference<'a>>>,
}

impl DeclaredPart<'_> {
    pub fn name(&self) -> &str {
        &self.entry.key
    }

    /// Such as "node `drift`".
    pub fn title(&self) -> String {
        format!("{} `{}`", self.section.noun(), self.name())
    }
}

pub struct Reference<'a> {
    pub part: usize,
    /// Empty for the main output.
    pub output: &'a str,
    /// The name that the user wrote for the stream, if expanding a flow has changed it.
    pub alias: Option<&'a str>,
    pub span: Span,
}

pub struct Graph<'a> {
    pub parts: Vec<DeclaredPart<'a>>,
    /// Indices into `parts`, in topological order as far as cycles allow.
    pub order: Vec<usize>,
}

impl<'a> Graph<'a> {
    pub fn read(root: &'a Node, diagnostics: &mut Diagnostics) -> Self {
        let mut parts = declarations(root, diagnostics);
        let mut indices = HashMap::new();
        for (index, part) in parts.iter().enumerate() {
            indices.entry(part.entry.key.as_str()).or_insert(index);
        }
        // A misspelled name should not also be reported as a dead end.
        let mut meant: Vec<Vec<usize>> = Vec::new();
        for part in &mut parts {
            let mut producers = Vec::new();
            for (written, span) in references(part) {
                let text = written.map(|written| written.text.as_str());
                let alias = written.and_then(|written| written.alias.as_deref());
                let (name, output) =
                    text.unwrap_or_default().split_once('.').unwrap_or((text.unwrap_or_default(), ""));
                let found = indices.get(name).map(|part| Reference {
                    part: *part,
                    output,
                    alias,
                    span: span.clone(),
                });
                if text.is_some() && found.is_none() {
                    let mut known: Vec<&str> =
                        indices.keys().copied().filter(|known| *known != part.name()).collect();
                    known.sort_by_key(|known| indices[known]);
                    producers.extend(closest(name, known.clone()).map(|near| indices[near]));
                    let problem = Problem::error(format!(
                        "`{}` reads `{name}`, but nothing has that name",
                        part.name()
                    ));
                    let listed = format!("The topology has {}.", quoted_list(known.clone()));
                    diagnostics.add(span, problem.suggest(name, known, listed));
                }
                producers.extend(found.as_ref().map(|reference| reference.part));
                part.inputs.push(found);
            }
            meant.push(producers);
        }
        report_dead_ends(&parts, &meant, diagnostics);
        let order = sorted(&parts, diagnostics);
        Graph { parts, order }
    }
}

pub fn check_name(name: &str) -> Result<(), Problem> {
    if name.is_empty() || name.contains(|character: char| character == '.' || character.is_control()) {
        let problem = Problem::error(format!("`{}` cannot be a name", name.escape_debug()));
        return Err(problem.cure("A dot picks a node's output; use `_` or `-` in names."));
    }
    Ok(())
}

pub fn dead_end(noun: &str, name: &str) -> Problem {
    Problem::error(format!("{noun} `{name}` leads to no sink"))
        .cure(format!("Add a sink or a node with `from: {name}`, or remove it."))
}

/// Returns a stream's name as `from` spells it. The main output's name is empty.
pub fn stream_name(part: &str, output: &str) -> String {
    [part, output].join(if output.is_empty() { "" } else { "." })
}

fn declarations<'a>(root: &'a Node, diagnostics: &mut Diagnostics) -> Vec<DeclaredPart<'a>> {
    let mut parts: Vec<DeclaredPart> = Vec::new();
    for (key, section) in [("sources", Section::Source), ("nodes", Section::Node), ("sinks", Section::Sink)] {
        let Some(group) = root.entry(key) else { continue };
        let is_empty = group.value.is_null()
            || matches!(&group.value.content, Content::Map(entries) if entries.is_empty());
        if is_empty && section != Section::Node {
            diagnostics.add(
                &group.key_span,
                Problem::error(format!("a topology needs at least one {}", section.noun())),
            );
        }
        for entry in group.value.entries() {
            let name = &entry.key;
            if parts.len() == MAX_PARTS {
                let problem = Problem::error(format!(
                    "the topology passes the limit of {MAX_PARTS} sources, nodes and sinks"
                ));
                diagnostics.add(&entry.key_span, problem);
                return Vec::new();
            }
            if let Err(problem) = check_name(name) {
                diagnostics.add(&entry.key_span, problem);
            } else if let Some(first) = parts.iter().find(|part| part.name() == name) {
                let problem = Problem::error(format!("there is a {} already", first.title()));
                diagnostics.add(
                    &entry.key_span,
                    problem.cure("Sources, nodes and sinks share their names; rename one."),
                );
            }
            parts.push(DeclaredPart { section, entry, inputs: Vec::new() });
        }
    }
    parts
}

/// Returns the names in a part's `from`. A malformed `from` is reported with the part's other settings.
fn references<'a>(part: &DeclaredPart<'a>) -> Vec<(Option<&'a Scalar>, &'a Span)> {
    let from = match (part.section, part.entry.value.entry("from")) {
        (Section::Source, _) => return Vec::new(),
        (_, None) => return vec![(None, &part.entry.key_span)],
        (_, Some(from)) => &from.value,
    };
    let items = match &from.content {
        Content::List(items) if !items.is_empty() => items.as_slice(),
        _ => std::slice::from_ref(from),
    };
    let reference = |item: &'a Node| {
        let name = item.entry("node").map_or(item, |long| &long.value);
        (name.scalar(), &name.span)
    };
    items.iter().map(reference).collect()
}

fn report_dead_ends(parts: &[DeclaredPart], producers: &[Vec<usize>], diagnostics: &mut Diagnostics) {
    let mut waiting: Vec<usize> =
        (0..parts.len()).filter(|part| parts[*part].section == Section::Sink).collect();
    let has_no_input = |part: &usize| producers[*part].is_empty();
    // A broken value, whose error has been reported, might have read any part.
    let hides_a_reader =
        |part: &DeclaredPart| match part.entry.value.entry("from").map(|from| &from.value.content) {
            Some(Content::List(items)) => items.iter().any(Node::is_broken),
            _ => part.entry.value.is_broken(),
        };
    if waiting.iter().all(has_no_input) || parts.iter().any(hides_a_reader) {
        return;
    }
    let mut useful: BTreeSet<usize> = waiting.iter().copied().collect();
    while let Some(part) = waiting.pop() {
        waiting.extend(producers[part].iter().filter(|producer| useful.insert(**producer)));
    }
    for part in (0..parts.len()).filter(|part| !useful.contains(part)).map(|part| &parts[part]) {
        diagnostics.add(&part.entry.key_span, dead_end(part.section.noun(), part.name()));
    }
}

fn sorted(parts: &[DeclaredPart], diagnostics: &mut Diagnostics) -> Vec<usize> {
    let (mut order, mut placed) = (Vec::new(), vec![false; parts.len()]);
    let unplaced_input =
        |part: usize, placed: &[bool]| parts[part].inputs.iter().flatten().find(|input| !placed[input.part]);
    while let Some(first) = placed.iter().position(|placed| !placed) {
        // Walk upstream to a part whose inputs are all placed, or until the walk meets itself.
        let mut path = vec![first];
        let mut last = first;
        while let Some(input) = unplaced_input(last, &placed) {
            if let Some(start) = path.iter().position(|part| *part == input.part) {
                let names: Vec<&str> =
                    path[start..].iter().rev().chain([&last]).map(|part| parts[*part].name()).collect();
                let problem =
                    Problem::error(format!("rows would go round in a cycle: {}", names.join(" -> ")));
                diagnostics
                    .add(&input.span, problem.cure("Read from a source, or from a node further upstream."));
                break;
            }
            last = input.part;
            path.push(last);
        }
        placed[last] = true;
        order.push(last);
    }
    order
}
