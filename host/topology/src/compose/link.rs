//! Connects each edge that reads a flow's output to the node behind that output, and drops the nodes that only unread
//! outputs need.

use std::collections::{HashMap, HashSet};

use contextor_model::Problem;
use contextor_model::wording::{closest, quoted_list};

use super::edge::{broken, edges_of, target};
use super::flow::Ports;
use super::{Composer, slot};
use crate::document::Span;
use crate::planner::{check_name, dead_end, stream_name};
use crate::yaml::{Content, Entry, Node};

/// A node that uses a flow.
pub struct FlowInstance {
    pub name: String,
    pub flow: String,
    pub span: Span,
    /// The main output's name is empty. None if this use of the flow has an error.
    pub outputs: Option<Ports>,
}

/// The parts, with every flow expanded.
#[derive(Default)]
pub struct ExpandedParts {
    pub nodes: Vec<Entry>,
    pub sinks: Vec<Entry>,
    pub uses: Vec<FlowInstance>,
    /// For each use, once they are linked: see [`FlowUse::outputs`](contextor_model::plan::FlowUse::outputs).
    pub outputs: Vec<Vec<(String, Vec<String>)>>,
}

struct Linker<'a, 'c> {
    composer: &'a mut Composer<'c>,
    uses: &'a [FlowInstance],
    parts: Vec<String>,
    /// The outputs that are being followed, each with the index of its use, to detect cycles.
    trail: Vec<(usize, String)>,
    read: HashSet<usize>,
    /// The indices of the uses whose `.input` is read.
    passed_on: HashSet<usize>,
}

impl ExpandedParts {
    pub fn len(&self) -> usize {
        self.nodes.len() + self.sinks.len() + self.uses.len()
    }

    pub fn link(&mut self, composer: &mut Composer, sources: &[Entry]) {
        let parts =
            sources.iter().chain(&self.nodes).chain(&self.sinks).map(|part| part.key.clone()).collect();
        let (trail, read, passed_on) = Default::default();
        let mut linker = Linker { composer, uses: &self.uses, parts, trail, read, passed_on };
        linker.check_names();
        for part in self.nodes.iter_mut().chain(&mut self.sinks) {
            if part.value.entry("from").is_some_and(|from| !from.value.is_null())
                && let Some(from) = slot(&mut part.value, "from", &part.key_span)
            {
                from.content = Content::List(linker.follow_all(from.items()));
            }
        }
        self.nodes.iter_mut().chain(&mut self.sinks).for_each(|part| linker.buffer_entry_edges(part));
        let mut offered = Vec::new();
        for used in &self.uses {
            let mut outputs = Vec::new();
            for (output, edges) in used.outputs.iter().flatten().filter(|(name, _)| name != "input") {
                let edges = linker.follow_all(edges);
                let streams = edges.iter().filter_map(target).map(|(name, output)| stream_name(name, output));
                outputs.push((stream_name(&used.name, output), streams.collect()));
                offered.extend(edges);
            }
            self.outputs.push(outputs);
        }
        let needed = upstream(&self.nodes, self.sinks.iter().flat_map(|sink| edges_of(&sink.value)));
        let optional = upstream(&self.nodes, &offered);
        let is_broken = |part: &Entry| edges_of(&part.value).iter().any(|edge| target(edge).is_none());
        if self.nodes.iter().chain(&self.sinks).any(is_broken)
            || self.uses.iter().any(|it| it.outputs.is_none())
        {
            // It is unknown what these uses would have read. A broken node keeps the planner from reporting dead
            // ends.
            let invalid = self.uses.iter().filter(|used| used.outputs.is_none());
            return self.nodes.extend(invalid.map(|FlowInstance { name, span, .. }| Entry {
                key: name.clone(),
                key_span: span.clone(),
                value: Node::broken(span),
            }));
        }
        for (index, used) in self.uses.iter().enumerate() {
            let is_needed =
                needed.iter().chain(self.sinks.iter().map(|sink| &sink.key)).any(|part| used.holds(part));
            if !is_needed && !linker.read.contains(&index) {
                linker.composer.report(&used.span, dead_end("node", &used.name));
            }
        }
        let is_spare = |name: &String| {
            optional.contains(name) && !needed.contains(name) && self.uses.iter().any(|used| used.holds(name))
        };
        // The planner will report a dead end, so the nodes that it reads must stay.
        let kept = self.nodes.iter().filter(|node| !is_spare(&node.key));
        let read = upstream(&self.nodes, kept.flat_map(|node| edges_of(&node.value)));
        self.nodes.retain(|node| !is_spare(&node.key) || read.contains(&node.key));
    }
}

impl FlowInstance {
    fn holds(&self, part: &str) -> bool {
        part.strip_prefix(&self.name).is_some_and(|rest| rest.starts_with('/'))
    }
}

/// Returns the names of all the parts upstream of these edges.
fn upstream<'a>(nodes: &'a [Entry], edges: impl IntoIterator<Item = &'a Node>) -> HashSet<String> {
    let nodes: HashMap<&str, &Node> = nodes.iter().map(|node| (node.key.as_str(), &node.value)).collect();
    let (mut waiting, mut found) = (Vec::from_iter(edges), HashSet::new());
    while let Some(edge) = waiting.pop() {
        if let Some((name, _)) = target(edge).filter(|(name, _)| found.insert((*name).to_owned())) {
            waiting.extend(nodes.get(name).into_iter().flat_map(|node| edges_of(node)));
        }
    }
    found
}

impl Linker<'_, '_> {
    fn check_names(&mut self) {
        for (index, FlowInstance { name, span, .. }) in self.uses.iter().enumerate() {
            if let Err(problem) = check_name(name) {
                self.composer.give_up::<()>(span, problem);
            } else if self.parts.contains(name) || self.uses[..index].iter().any(|other| other.name == *name)
            {
                let problem = Problem::error(format!("another part has the name `{name}`"));
                let cure = "Sources, nodes and sinks share their names; rename one.";
                self.composer.give_up::<()>(span, problem.cure(cure));
            }
        }
    }

    /// Buffers the edges into a flow whose `.input` is read, so that `.input` does not wait for the flow's parts.
    fn buffer_entry_edges(&mut self, part: &mut Entry) {
        let passed_on = self.passed_on.iter().map(|index| &self.uses[*index]);
        if let Some(used) = passed_on.filter(|used| used.holds(&part.key)).max_by_key(|used| used.name.len())
            && part.value.entry("from").is_some()
            && let Some(Node { content: Content::List(edges), .. }) =
                slot(&mut part.value, "from", &part.key_span)
        {
            for edge in
                edges.iter_mut().filter(|edge| target(edge).is_some_and(|(name, _)| !used.holds(name)))
            {
                self.composer.add_input_buffer(edge);
            }
        }
    }

    fn follow_all(&mut self, edges: &[Node]) -> Vec<Node> {
        edges.iter().flat_map(|edge| self.follow(edge).unwrap_or_else(|| broken(edge))).collect()
    }

    fn follow(&mut self, edge: &Node) -> Option<Vec<Node>> {
        self.composer.can_continue().then_some(())?;
        let Some((name, output)) = target(edge) else { return Some(vec![edge.clone()]) };
        let Some(index) = self.uses.iter().position(|used| used.name == name) else {
            return self.check_part(name, &edge.span).map(|()| vec![edge.clone()]);
        };
        self.read.insert(index);
        self.passed_on.extend((output == "input").then_some(index));
        let step = (index, output.to_owned());
        if self.trail.contains(&step) {
            let problem = Problem::error(format!("rows would go round in a cycle through `{name}`"));
            return self.composer.give_up(&edge.span, problem.cure("Read from a node further upstream."));
        }
        let producers = self.output(&self.uses[index], output, &edge.span)?;
        let producers = self.composer.join_edges(edge, &producers);
        self.trail.push(step);
        let followed = self.follow_all(&producers);
        self.trail.pop();
        Some(followed)
    }

    /// Reports a misspelled name of a flow's use. The planner reports other unknown names, but never sees these.
    fn check_part(&mut self, name: &str, span: &Span) -> Option<()> {
        if self.parts.iter().any(|part| part == name) {
            return Some(());
        }
        if self.uses.iter().any(|used| used.outputs.is_none() && used.holds(name)) {
            return None;
        }
        let known = self.uses.iter().map(|used| &used.name).chain(&self.parts).map(String::as_str);
        match closest(name, known).filter(|meant| self.uses.iter().any(|used| used.name == *meant)) {
            Some(meant) => {
                let problem = Problem::error(format!("nothing has the name `{name}`"));
                self.composer.refuse(span, problem.cure(format!("Did you mean `{meant}`?")))
            }
            None => Some(()),
        }
    }

    fn output(&mut self, used: &FlowInstance, output: &str, span: &Span) -> Option<Vec<Node>> {
        let (FlowInstance { name, flow, .. }, outputs) = (used, used.outputs.as_ref()?);
        let wanted = if output == "main" { "" } else { output };
        if let Some((_, edges)) = outputs.iter().find(|(offered, _)| offered == wanted) {
            return Some(edges.clone());
        }
        let spelled = |output: &str| stream_name(name, output);
        let inner: Vec<String> =
            self.parts.iter().filter(|it| used.holds(it)).map(|it| format!("{it}.errors")).collect();
        let problem = Problem::error(format!("flow `{flow}` has no output for `{}`", spelled(wanted)));
        let problem = match (output, &inner[..]) {
            ("errors", [only]) => return Some(vec![Node::plain(span, only)]),
            ("errors", [_, ..]) => problem.cure(format!(
                "Each of its parts has errors with other fields. Read one of {}, or add `errors` to the flow's `outputs`.",
                quoted_list(inner.iter().map(String::as_str))
            )),
            _ => {
                let offered = || outputs.iter().map(|(name, _)| name.as_str());
                let listed: Vec<String> = offered().map(spelled).collect();
                let listed = format!("It has {}.", quoted_list(listed.iter().map(String::as_str)));
                problem.suggest(output, offered().filter(|name| !name.is_empty()), listed)
            }
        };
        self.composer.refuse(span, problem)
    }
}
