//! What a Flux file and its includes define, and the checks that do not depend on any Java class.

use std::collections::{HashMap, HashSet};

use contextor_model::Problem;
use contextor_model::wording::quoted_list;
use contextor_topology::translation::FLUX_KEYS;
use contextor_topology::yaml::{Content, Node};
use contextor_topology::{Diagnostics, Span};

use super::object::{JavaObject, OBJECT_KEYS, check_keys, items, listed, required};
use super::streams::FluxStream;

const RESOURCE_KEYS: [&str; 4] = ["numTasks", "onHeapMemoryLoad", "offHeapMemoryLoad", "cpuLoad"];
const MAX_PER_KIND: usize = 2000;

#[derive(Default)]
pub struct FluxDefinition {
    pub name: Option<Node>,
    pub components: Vec<JavaObject>,
    /// Spouts and bolts.
    pub vertices: Vec<JavaObject>,
    pub streams: Vec<FluxStream>,
    /// Topology sources and worker hooks: which of the two each is, its class, and the class's span.
    pub foreign: Vec<(&'static str, String, Span)>,
    /// The native names of the spouts and bolts whose ids are not valid as native names.
    pub renamed: HashMap<String, String>,
    is_too_large: bool,
}

impl FluxDefinition {
    pub fn add(&mut self, root: &Node, overrides: bool, diagnostics: &mut Diagnostics) {
        if !matches!(root.content, Content::Map(_) | Content::Broken) {
            diagnostics.add(
                &root.span,
                Problem::error("expected a Flux file, with `spouts`, `bolts` or `components`"),
            );
        }
        let keys = [&["name", "config", "workerHooks"], &FLUX_KEYS[..]].concat();
        check_keys(root, "a Flux file", &keys, diagnostics);
        if let Some(name) = root.entry("name").filter(|_| overrides || self.name.is_none()) {
            self.name = Some(name.value.clone());
        }
        warn_of_config(root, diagnostics);
        for section in ["components", "mqttconfig", "kafkaconfig", "spouts", "bolts", "fusion-bolts"] {
            let mut ids = HashSet::new();
            for item in items(root, section, diagnostics) {
                if self.passes_limit(item, diagnostics) {
                    return;
                }
                let Some(object) = JavaObject::read(item, section, diagnostics) else { continue };
                let is_first = ids.insert(object.id.clone());
                self.add_object(object, is_first, overrides, diagnostics);
            }
        }
        for item in items(root, "streams", diagnostics) {
            if self.passes_limit(item, diagnostics) {
                return;
            }
            self.streams.extend(FluxStream::read(item, diagnostics));
        }
        let sources = root.entry("topologySource").map(|entry| ("the topology source", &entry.value));
        let hooks = items(root, "workerHooks", diagnostics).iter().map(|hook| ("the worker hook", hook));
        for (what, node) in sources.into_iter().chain(hooks).take(MAX_PER_KIND) {
            let class = required(node, what, "className", diagnostics);
            self.foreign.extend(class.map(|(class, span)| (what, class.into(), span.clone())));
        }
    }

    fn passes_limit(&mut self, item: &Node, diagnostics: &mut Diagnostics) -> bool {
        let max = self.components.len().max(self.vertices.len()).max(self.streams.len());
        if max >= MAX_PER_KIND && !std::mem::replace(&mut self.is_too_large, true) {
            let message = format!("the file passes the limit of {MAX_PER_KIND} components, bolts or streams");
            diagnostics.add(&item.span, Problem::error(message));
        }
        self.is_too_large
    }

    fn add_object(
        &mut self,
        object: JavaObject,
        is_first: bool,
        overrides: bool,
        diagnostics: &mut Diagnostics,
    ) {
        let is_vertex = matches!(object.section, "spouts" | "bolts" | "fusion-bolts");
        let all = if is_vertex { &mut self.vertices } else { &mut self.components };
        let id = &object.id;
        match all.iter_mut().find(|other| other.id == *id) {
            None => all.push(object),
            Some(other) if !is_first || (other.section == "spouts") != (object.section == "spouts") => {
                let problem = Problem::error(format!("the id `{id}` stands here for the second time"));
                diagnostics.add(&object.id_span, problem.cure("Give each its own."));
            }
            Some(other) if overrides => *other = object,
            Some(_) => {
                let problem = Problem::warning(format!("`{id}` is defined already, so this one is left out"));
                let cure = "To use this one, include its file with `override: true`.";
                diagnostics.add(&object.id_span, problem.cure(cure));
            }
        }
    }

    pub fn component(&self, id: &str) -> Option<&JavaObject> {
        self.components.iter().find(|component| component.id == id)
    }

    pub fn check(&mut self, diagnostics: &mut Diagnostics) {
        if self.is_too_large {
            *self = FluxDefinition { is_too_large: true, ..FluxDefinition::default() };
            return;
        }
        for (what, class, span) in &self.foreign {
            let problem = Problem::error(format!("{what} `{class}` is Java code, which has no counterpart"));
            let cure = match *what {
                "the topology source" => "Describe its spouts, bolts and streams here, in its place.",
                _ => "There are no workers to start and stop. Remove it.",
            };
            diagnostics.add(span, problem.cure(cure));
        }
        if self.foreign.is_empty() && self.vertices.iter().all(|vertex| vertex.section != "spouts") {
            diagnostics.add_for_file(Problem::error("a Flux topology needs at least one spout"));
        }
        self.vertices.iter().for_each(|vertex| check_vertex(vertex, diagnostics));
        for component in self.components.iter().filter(|component| component.section == "components") {
            check_keys(&component.node, "a component", &OBJECT_KEYS, diagnostics);
        }
        self.check_references(diagnostics);
        self.streams.retain(|stream| stream.check_vertices(&self.vertices, diagnostics));
        self.rename();
    }

    /// Replaces the dots in ids, because in a native topology a dot selects an output.
    fn rename(&mut self) {
        let mut taken: HashSet<String> = self.vertices.iter().map(|vertex| vertex.id.clone()).collect();
        for vertex in self.vertices.iter().filter(|vertex| vertex.id.contains('.')) {
            let stem = vertex.id.replace('.', "_");
            let (mut name, mut number) = (stem.clone(), 1);
            while !taken.insert(name.clone()) {
                number += 1;
                name = format!("{stem}_{number}");
            }
            self.renamed.insert(vertex.id.clone(), name);
        }
    }

    pub fn native_name(&self, id: &str) -> String {
        self.renamed.get(id).map_or(id, String::as_str).into()
    }

    fn check_references(&self, diagnostics: &mut Diagnostics) {
        let mut references = Vec::new();
        let custom = self.streams.iter().filter_map(|stream| stream.custom.as_ref());
        for object in self.components.iter().chain(&self.vertices).chain(custom) {
            collect_references(&object.node, &mut references);
        }
        let mut seen = HashSet::new();
        for reference in references {
            let id = reference.text().unwrap_or_default();
            if seen.insert(id) && seen.len() <= 2 * MAX_PER_KIND && self.component(id).is_none() {
                let problem = Problem::error(format!("there is no component `{id}`"));
                let known = self.components.iter().map(|component| component.id.as_str());
                diagnostics.add(&reference.span, problem.suggest(id, known, "Define it under `components`."));
            }
        }
        for unused in self.components.iter().filter(|component| !seen.contains(component.id.as_str())) {
            let problem = Problem::warning(format!("nothing refers to `{}`, so it is left out", unused.id));
            diagnostics.add(&unused.id_span, problem);
        }
    }
}

fn collect_references<'a>(node: &'a Node, found: &mut Vec<&'a Node>) {
    match &node.content {
        Content::List(items) => items.iter().for_each(|item| collect_references(item, found)),
        Content::Map(entries) => entries.iter().for_each(|entry| match entry.key.as_str() {
            "ref" | "reflist" => found.extend(listed(&entry.value)),
            _ => collect_references(&entry.value, found),
        }),
        Content::Scalar(_) | Content::Broken => {}
    }
}

fn check_vertex(vertex: &JavaObject, diagnostics: &mut Diagnostics) {
    let keys = [&OBJECT_KEYS[..], &["parallelism", "config"], &RESOURCE_KEYS].concat();
    check_keys(&vertex.node, &format!("`{}`", vertex.id), &keys, diagnostics);
    warn_of_config(&vertex.node, diagnostics);
    let resources: Vec<_> = RESOURCE_KEYS.iter().filter_map(|key| vertex.node.entry(key)).collect();
    if let Some(first) = resources.first() {
        let keys = quoted_list(resources.iter().map(|entry| entry.key.as_str()));
        diagnostics
            .add(&first.key_span, Problem::warning(format!("Storm's scheduling has no effect here: {keys}")));
    }
}

fn warn_of_config(holder: &Node, diagnostics: &mut Diagnostics) {
    if let Some(config) = holder.entry("config").filter(|config| !config.value.is_null()) {
        let keys = quoted_list(config.value.entries().iter().map(|entry| entry.key.as_str()));
        diagnostics
            .add(&config.key_span, Problem::warning(format!("Storm's `config` has no effect here: {keys}")));
    }
}
