//! Puts a flow's nodes and sinks in place of each node that uses it, under names such as `outer/inner`.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::rc::Rc;

use contextor_model::Problem;
use contextor_model::plan::FlowUse;
use contextor_model::wording::quoted_list;

use super::edge::{broken, edges_of, is_by_name, prefixed, target};
use super::flow::{Flow, Ports};
use super::link::{ExpandedParts, FlowInstance};
use super::{Composer, MAX_DEPTH, add_plugin_paths, replace_section, slot};
use crate::document::Span;
use crate::planner::MAX_PARTS;
use crate::yaml::{Content, Entry, Node, Size};

/// The settings that a flow's nodes inherit from the node that uses the flow, unless they have their own.
const INHERITED: [&str; 6] = ["key", "time", "parallelism", "on_error", "state_ttl", "max_keys"];
/// The inherited settings that go only to entry nodes, which read one of the flow's inputs.
const FOR_ENTRY_NODES: [&str; 2] = ["key", "time"];

struct Expander<'a, 'c> {
    composer: &'a mut Composer<'c>,
    /// None stands for a flow whose error has been reported.
    named: HashMap<String, Option<Rc<Flow>>>,
    in_files: HashMap<PathBuf, Option<Rc<Flow>>>,
    /// The flows being expanded, outermost first.
    chain: Vec<Rc<Flow>>,
    expanded: ExpandedParts,
    plugin_paths: Vec<Node>,
}

/// What names mean inside one use of a flow.
struct Scope<'a> {
    flow: &'a Flow,
    prefix: String,
    inputs: &'a Ports,
    parts: Vec<&'a str>,
}

pub fn expand(composer: &mut Composer, root: &mut Node) -> Vec<FlowUse> {
    let define = |Entry { key, key_span, value }: &Entry| {
        (key.clone(), composer.flow(key.clone(), value.clone(), key_span).map(Rc::new))
    };
    let named = root.entries_under("flows").iter().map(define).collect();
    let (in_files, chain, expanded, plugin_paths) = Default::default();
    let mut expander = Expander { composer, named, in_files, chain, expanded, plugin_paths };
    root.entries_under("nodes").iter().for_each(|node| expander.node(node.clone(), None));
    if let Some(span) = expander.expanded.uses.last().map(|last| last.span.clone()) {
        expander.check_room(root.entries_under("sources").len() + root.entries_under("sinks").len(), &span);
    }
    let Expander { mut expanded, plugin_paths, .. } = expander;
    if expanded.uses.is_empty() || !composer.can_continue() {
        return Vec::new();
    }
    expanded.sinks.splice(..0, root.entries_under("sinks").iter().cloned());
    expanded.link(composer, root.entries_under("sources"));
    replace_section(root, "nodes", expanded.nodes);
    replace_section(root, "sinks", expanded.sinks);
    add_plugin_paths(root, &plugin_paths);
    expanded
        .uses
        .into_iter()
        .zip(expanded.outputs)
        .map(|(used, outputs)| FlowUse { name: used.name, flow: used.flow, outputs })
        .collect()
}

impl Expander<'_, '_> {
    fn node(&mut self, mut node: Entry, scope: Option<&Scope>) {
        if !self.composer.can_continue() {
            return;
        }
        let Some(flow) = self.flow_of(&node) else {
            self.qualify(&mut node, scope);
            return self.expanded.nodes.push(node);
        };
        node.key.insert_str(0, scope.map_or("", |scope| &scope.prefix));
        let (index, name, span) = (self.expanded.uses.len(), node.key.clone(), node.key_span.clone());
        let flow_name = flow.as_ref().map(|flow| flow.name.clone()).unwrap_or_default();
        self.expanded.uses.push(FlowInstance { name, flow: flow_name, span, outputs: None });
        self.expanded.uses[index].outputs = flow.and_then(|flow| self.instantiate(&flow, &node, scope));
    }

    /// Returns None if the node uses a plugin, and `Some(None)` if it uses a flow that has an error.
    fn flow_of(&mut self, node: &Entry) -> Option<Option<Rc<Flow>>> {
        let used = &node.value.entry("use")?.value;
        let written = used.scalar()?;
        if ![".yaml", ".yml"].iter().any(|extension| written.text.to_lowercase().ends_with(extension)) {
            return self.named.get(&written.text).cloned();
        }
        Some(self.composer.find(written, &used.span).and_then(|(path, identity)| {
            let read = || {
                let body = self.composer.load(&path, &used.span)?;
                let start = body.span.start..body.span.start;
                self.composer.flow(path.file_name()?.to_string_lossy().into(), body, &start).map(Rc::new)
            };
            self.in_files.entry(identity).or_insert_with(read).clone()
        }))
    }

    /// Rewrites the name and the `from` of a flow's node or sink to the names that hold in the whole topology.
    fn qualify(&mut self, part: &mut Entry, scope: Option<&Scope>) {
        let Some(scope) = scope else { return };
        part.key.insert_str(0, &scope.prefix);
        self.composer.interpolator.count(Size::of_text(&part.key), &part.key_span);
        if part.value.entry("from").is_some_and(|from| !from.value.is_null())
            && let Some(from) = slot(&mut part.value, "from", &part.key_span)
        {
            from.content = Content::List(self.translate(from.items(), scope));
        }
    }

    fn translate(&mut self, edges: &[Node], scope: &Scope) -> Vec<Node> {
        let translate = |edge: &Node| {
            let Some((name, output)) = target(edge) else { return vec![edge.clone()] };
            let is_inside =
                |part: &&str| name.strip_prefix(part).is_some_and(|it| it.is_empty() || it.starts_with('/'));
            let problem = match scope.inputs.iter().find(|(input, _)| input == name) {
                Some((_, producers)) if output.is_empty() => {
                    return self.composer.join_edges(edge, producers);
                }
                Some(_) => Problem::error(format!("the input `{name}` has no output `{output}`"))
                    .cure("Give the flow another input for that stream."),
                None if scope.parts.iter().any(is_inside) => {
                    let counted = self.composer.interpolator.count(Size::of_text(&scope.prefix), &edge.span);
                    return counted.map_or_else(|| broken(edge), |()| vec![prefixed(edge, &scope.prefix)]);
                }
                None => {
                    let known =
                        || scope.flow.inputs.iter().map(String::as_str).chain(scope.parts.iter().copied());
                    let cure =
                        format!("A flow reads only its own inputs and parts: {}.", quoted_list(known()));
                    Problem::error(format!("nothing in this flow has the name `{name}`")).suggest(
                        name,
                        known(),
                        cure,
                    )
                }
            };
            self.composer.report(&edge.span, problem);
            broken(edge)
        };
        edges.iter().flat_map(translate).collect()
    }

    /// Adds the flow's parts, and returns its outputs.
    fn instantiate(&mut self, flow: &Rc<Flow>, user: &Entry, outer: Option<&Scope>) -> Option<Ports> {
        self.check_use(flow, user)?;
        let mut body = flow.body.clone();
        self.composer.interpolator.count(body.size(), &user.key_span)?;
        self.composer.interpolator.count(Size::of_text(&user.key), &user.key_span)?;
        let title = format!("`{}`, the use of flow `{}`", user.key, flow.name);
        let distance = self.composer.interpolator.diagnostics.add_flow_use(&body.span, title, &user.key_span);
        body.shift(distance);
        self.composer.fill_flow(flow, &mut body, user);
        let mut inputs = self.composer.bind_inputs(flow, user)?;
        if let Some(outer) = outer {
            inputs.iter_mut().for_each(|(_, edges)| *edges = self.translate(edges, outer));
        }
        let (nodes, sinks) = (body.entries_under("nodes"), body.entries_under("sinks"));
        self.check_room(nodes.len() + sinks.len(), &user.key_span)?;
        if let Some(part) = nodes.iter().chain(sinks).find(|part| flow.inputs.contains(&part.key)) {
            let problem = Problem::error(format!("there is an input `{}` already", part.key));
            return self.composer.refuse(&part.key_span, problem.cure("Rename one."));
        }
        let parts = nodes.iter().chain(sinks).map(|part| part.key.as_str()).collect();
        let scope = Scope { flow, prefix: format!("{}/", user.key), inputs: &inputs, parts };
        self.chain.push(flow.clone());
        let entry_nodes = entry_nodes(flow, nodes);
        for mut node in nodes.iter().cloned() {
            self.inherit(user, entry_nodes.contains(node.key.as_str()), &mut node.value);
            self.node(node, Some(&scope));
        }
        self.chain.pop();
        for mut sink in sinks.iter().cloned() {
            self.qualify(&mut sink, Some(&scope));
            self.expanded.sinks.push(sink);
        }
        self.plugin_paths.extend(body.entry("plugins").into_iter().flat_map(|it| it.value.items()).cloned());
        let mut outputs = self.outputs(&body, &scope)?;
        outputs.push(("input".into(), inputs.iter().flat_map(|(_, edges)| edges).cloned().collect()));
        Some(outputs)
    }

    fn check_room(&mut self, more: usize, span: &Span) -> Option<()> {
        if self.composer.can_continue() && self.expanded.len() + more > MAX_PARTS {
            let message =
                format!("with its flows expanded, the topology passes the limit of {MAX_PARTS} parts");
            return self.composer.give_up(span, Problem::error(message));
        }
        Some(())
    }

    fn check_use(&mut self, flow: &Rc<Flow>, user: &Entry) -> Option<()> {
        let span = user.locate(&["use"]);
        if let Some(start) = self.chain.iter().position(|outer| Rc::ptr_eq(outer, flow)) {
            let names: Vec<&str> = self.chain[start..].iter().chain([flow]).map(|it| &*it.name).collect();
            let problem = Problem::error(format!("a flow cannot use itself: {}", names.join(" -> ")));
            return self
                .composer
                .give_up(&span, problem.cure("If a plugin is meant, give the flow another name."));
        }
        if self.chain.len() == MAX_DEPTH {
            let message = format!("flows are nested deeper than the limit of {MAX_DEPTH}");
            return self.composer.give_up(&span, Problem::error(message));
        }
        let known = || ["from", "use", "with"].into_iter().chain(INHERITED);
        for Entry { key, key_span, .. } in
            user.value.entries().iter().filter(|it| known().all(|key| key != it.key))
        {
            let problem = Problem::error(format!("`{}` uses a flow, and so takes no `{key}`", user.key));
            let cure = match key.as_str() {
                "window" | "formatter" | "lateness" => {
                    "Set it on a node inside the flow, where it may be a parameter.".into()
                }
                _ => format!("It takes {}.", quoted_list(known())),
            };
            self.composer.report(key_span, problem.suggest(key, known(), cure));
        }
        Some(())
    }

    fn inherit(&mut self, user: &Entry, is_entry_node: bool, node: &mut Node) {
        for setting in INHERITED.iter().filter_map(|key| user.value.entry(key)) {
            if (is_entry_node || !FOR_ENTRY_NODES.contains(&&*setting.key))
                && node.entry(&setting.key).is_none()
                && self.composer.interpolator.count(setting.value.size(), &setting.key_span).is_some()
                && let Content::Map(entries) = &mut node.content
            {
                entries.push(setting.clone());
            }
        }
    }

    fn outputs(&mut self, body: &Node, scope: &Scope) -> Option<Ports> {
        let declared = match body.entry("outputs").filter(|outputs| !outputs.value.is_null()) {
            Some(outputs) if is_by_name(&outputs.value) => outputs.value.entries().to_vec(),
            single => single.iter().map(|main| Entry { key: "main".into(), ..(*main).clone() }).collect(),
        };
        let mut outputs = Vec::new();
        for Entry { key, key_span, value } in declared {
            let edges = value.items();
            let is_malformed = |edge: &Node| target(edge).is_none() && !edge.is_broken();
            if key == "input" || edges.is_empty() || edges.iter().any(is_malformed) {
                let cure = "An output names one or more streams, as `from` does, and is not called `input`.";
                return self
                    .composer
                    .refuse(&key_span, Problem::error(format!("`{key}` cannot be this output")).cure(cure));
            }
            outputs.push((if key == "main" { String::new() } else { key }, self.translate(edges, scope)));
        }
        Some(outputs)
    }
}

/// Returns the nodes that read one of the flow's inputs, directly or through another node's `.input`.
fn entry_nodes<'a>(flow: &Flow, nodes: &'a [Entry]) -> HashSet<&'a str> {
    let (mut waiting, mut followers) = (Vec::new(), HashMap::<&str, Vec<&str>>::new());
    for node in nodes {
        for (name, output) in edges_of(&node.value).into_iter().filter_map(target) {
            if flow.inputs.iter().any(|input| input == name) {
                waiting.push(node.key.as_str());
            } else if output == "input" {
                followers.entry(name).or_default().push(&node.key);
            }
        }
    }
    let mut found = HashSet::new();
    while let Some(node) = waiting.pop() {
        found.insert(node);
        waiting.extend(followers.remove(node).unwrap_or_default());
    }
    found
}
