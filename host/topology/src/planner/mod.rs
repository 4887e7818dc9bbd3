//! Walks the graph from its sources, asking each connector and plugin what comes out of it. A part with a
//! fault has no outputs, and what reads it is checked as far as it can be without them.

mod connector;
mod edges;
mod ends;
mod formatter;
mod graph;
mod history;
mod inputs;
mod lookup;
mod meaning;
mod node;
mod outputs;
mod pushdown;
mod time_order;
mod window;
mod window_fit;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use contextor_model::connector::settings_schema;
use contextor_model::plan::{NodePlan, Part, Plan, SourcePlan, Stream, StreamId};
use contextor_model::{Problem, Severity};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::connector::{End, Settings};
pub use self::edges::ROWS_AHEAD;
pub(crate) use self::ends::zone_of;
pub use self::graph::MOST_PARTS;
use self::graph::{Declared, Graph, Section};
pub use self::lookup::{listed_places, unknown_plugin};
pub use self::pushdown::push_down;
use crate::PlannerContext;
use crate::conform::{Conformed, Paths, Subject, conform};
use crate::document::{Diagnostics, Span};
use crate::fence::Home;
use crate::spec::{Delivery, TopologySpec};
use crate::yaml::Node;

/// A part's outputs by name. `.input` may stand for several streams.
type Outputs = Vec<(String, Vec<StreamId>)>;

struct Planner<'a> {
    graph: &'a Graph<'a>,
    toolbox: &'a PlannerContext<'a>,
    diagnostics: &'a mut Diagnostics,
    home: Home<'a>,
    /// The names under `flows`.
    flows: Vec<&'a str>,
    plan: Plan,
    outputs: HashMap<usize, Outputs>,
    /// Streams in which one key holds the rows of several devices.
    rekeyed: HashSet<StreamId>,
    /// Streams that lack rows by chance, and why.
    thinned: HashMap<StreamId, String>,
    files: ends::Files,
    delivery: Delivery,
}

pub fn plan(
    root: &Node,
    path: &Path,
    home: Home,
    included: &[PathBuf],
    toolbox: &PlannerContext,
    diagnostics: &mut Diagnostics,
) -> Plan {
    let graph = Graph::read(root, diagnostics);
    let mut planner = Planner {
        graph: &graph,
        toolbox,
        diagnostics,
        home,
        flows: root.entry("flows").iter().flat_map(|it| it.value.entries()).map(|it| &*it.key).collect(),
        plan: Plan::default(),
        outputs: HashMap::new(),
        rekeyed: HashSet::new(),
        thinned: HashMap::new(),
        files: ends::Files::default(),
        delivery: Delivery::default(),
    };
    planner.files.protect(PathBuf::from(path), "the topology file".into());
    included.iter().for_each(|file| planner.files.protect(file.clone(), "a part of the topology".into()));
    lookup::check_places(root, home, planner.diagnostics);
    let start = root.span.start..root.span.start;
    let spec = planner.read(root, &start, &settings_schema::<TopologySpec>(), "the topology").value;
    let spec = spec.and_then(|spec| planner.typed::<TopologySpec>(spec, &start));
    planner.delivery = spec.as_ref().and_then(|spec| spec.delivery).unwrap_or_default();
    let name = spec.and_then(|spec| spec.name);
    planner.plan.name = name.unwrap_or_else(|| path.file_stem().unwrap_or_default().to_string_lossy().into());
    for index in &graph.order {
        let part = &graph.parts[*index];
        let outputs = match part.section {
            Section::Source => planner.source(part),
            Section::Node => planner.node(part),
            Section::Sink => planner.sink(part),
        };
        planner.outputs.extend(outputs.map(|outputs| (*index, outputs)));
    }
    planner.check_files();
    let is_punctual = |node: &NodePlan| node.window.as_ref().is_some_and(|window| window.punctual);
    mark_sources_that_feed(&mut planner.plan, is_punctual, |source| source.drives_reports = true);
    if planner.outputs.len() < graph.parts.len() && planner.diagnostics.errors() == 0 {
        planner.diagnostics.add_for_file(Problem::error("some part of the topology could not be planned"));
    }
    planner.plan
}

fn mark_sources_that_feed(plan: &mut Plan, is_meant: fn(&NodePlan) -> bool, mark: fn(&mut SourcePlan)) {
    let mut driving: HashSet<StreamId> = HashSet::new();
    for part in plan.parts.iter_mut().rev() {
        let drives = part.outputs().iter().any(|output| driving.contains(output));
        match part {
            Part::Source(source) if drives => mark(Arc::make_mut(source)),
            Part::Node(node) if drives || is_meant(node) => driving.extend(&node.inputs),
            _ => {}
        }
    }
}

impl Planner<'_> {
    /// Reads the topology's own settings or a connector's.
    fn read(&mut self, node: &Node, span: &Span, schema: &Value, name: &str) -> Conformed {
        self.conformed(node, span, schema, &Subject { name, noun: "setting" }, Paths::Resolve(self.home))
    }

    fn conformed(
        &mut self,
        node: &Node,
        span: &Span,
        schema: &Value,
        subject: &Subject,
        paths: Paths,
    ) -> Conformed {
        let mut conformed = conform(node, span, schema, subject, paths);
        conformed.problems.drain(..).for_each(|(span, problem)| self.diagnostics.add(&span, problem));
        conformed
    }

    fn typed<T: DeserializeOwned>(&mut self, value: Value, span: &Span) -> Option<T> {
        serde_json::from_value(value)
            .map_err(|error| self.diagnostics.add(span, Problem::error(error.to_string())))
            .ok()
    }

    /// Places a problem whose path starts inside `part`.
    fn report(&mut self, part: &Declared, problem: Problem) {
        self.diagnostics.add(&part.entry.locate(&problem.path), problem);
    }

    fn refuse<T>(&mut self, part: &Declared, problem: Problem) -> Option<T> {
        debug_assert_eq!(problem.severity, Severity::Error);
        self.report(part, problem);
        None
    }

    fn add_stream(&mut self, stream: Stream) -> StreamId {
        self.plan.streams.push(stream);
        self.plan.streams.len() - 1
    }
}
