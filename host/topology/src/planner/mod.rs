//! Walks the graph from its sources, and asks each connector and plugin for the fields of its outputs. A part with an
//! error has no outputs, and its readers are checked as far as they can be without them.

mod connector;
mod detectors;
mod edges;
mod endpoints;
mod formatter;
mod graph;
mod history;
mod inputs;
mod lookup;
mod node;
mod outputs;
mod pushdown;
mod semantics;
mod time_order;
mod window;
mod window_fit;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use contextor_model::connector::{Connector, settings_schema};
use contextor_model::memory_budget::MemoryBudget;
use contextor_model::plan::{NodePlan, Part, Plan, Stream, StreamId};
use contextor_model::plugin::Catalog;
use contextor_model::{Problem, Severity};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::connector::{EndpointReader, EndpointSettings};
pub use self::edges::INPUT_BUFFER_ROWS;
pub use self::endpoints::zone_of;
use self::graph::{DeclaredPart, Graph, Section};
pub use self::graph::{MAX_PARTS, check_name, dead_end, stream_name};
pub use self::lookup::{listed_paths, unknown_plugin};
pub use self::pushdown::push_down;

use crate::conform::{Conformed, PathMode, Subject, conform};
use crate::diagnostics::Diagnostics;
use crate::document::Span;
use crate::spec::{Delivery, TopologySpec};
use crate::workspace::PathResolver;
use crate::yaml::Node;

/// The connectors and plugins that a topology may use.
pub struct PlannerContext<'a> {
    pub connectors: &'a [Arc<dyn Connector>],
    pub plugins: &'a dyn Catalog,
    pub memory_budget: Option<&'a MemoryBudget>,
}

/// A part's outputs by name. `.input` may stand for several streams.
type Outputs = Vec<(String, Vec<StreamId>)>;

struct Planner<'a> {
    graph: &'a Graph<'a>,
    context: &'a PlannerContext<'a>,
    diagnostics: &'a mut Diagnostics,
    resolver: PathResolver<'a>,
    /// The names under `flows`.
    flows: Vec<&'a str>,
    plan: Plan,
    outputs: HashMap<usize, Outputs>,
    /// Streams in which one key holds the rows of several devices.
    rekeyed: HashSet<StreamId>,
    /// Streams that lack rows because of sampling or a dropping buffer, each with the reason.
    incomplete: HashMap<StreamId, String>,
    files: endpoints::FileUsage,
    delivery: Delivery,
}

pub fn plan(
    root: &Node,
    path: &Path,
    resolver: PathResolver,
    included: &[PathBuf],
    context: &PlannerContext,
    diagnostics: &mut Diagnostics,
) -> Plan {
    let graph = Graph::read(root, diagnostics);
    let mut planner = Planner {
        graph: &graph,
        context,
        diagnostics,
        resolver,
        flows: root.entries_under("flows").iter().map(|it| &*it.key).collect(),
        plan: Plan::default(),
        outputs: HashMap::new(),
        rekeyed: HashSet::new(),
        incomplete: HashMap::new(),
        files: endpoints::FileUsage::default(),
        delivery: Delivery::default(),
    };
    planner.files.protect(PathBuf::from(path), "the topology file".into());
    included.iter().for_each(|file| planner.files.protect(file.clone(), "a part of the topology".into()));
    lookup::check_paths(root, resolver, planner.diagnostics);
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
    mark_sources_of_punctual_windows(&mut planner.plan);
    if planner.outputs.len() < graph.parts.len() && planner.diagnostics.errors() == 0 {
        planner.diagnostics.add_for_file(Problem::error("some part of the topology could not be planned"));
    }
    planner.plan
}

fn mark_sources_of_punctual_windows(plan: &mut Plan) {
    let is_punctual = |node: &NodePlan| node.window.as_ref().is_some_and(|window| window.punctual);
    let mut driving: HashSet<StreamId> = HashSet::new();
    for part in plan.parts.iter_mut().rev() {
        let drives = part.outputs().iter().any(|output| driving.contains(output));
        match part {
            Part::Source(source) if drives => Arc::make_mut(source).drives_reports = true,
            Part::Node(node) if drives || is_punctual(node) => driving.extend(&node.inputs),
            _ => {}
        }
    }
}

impl Planner<'_> {
    /// Reads the topology's own settings or a connector's.
    fn read(&mut self, node: &Node, span: &Span, schema: &Value, name: &str) -> Conformed {
        self.conformed(
            node,
            span,
            schema,
            &Subject { name, noun: "setting" },
            PathMode::Resolve(self.resolver),
        )
    }

    fn conformed(
        &mut self,
        node: &Node,
        span: &Span,
        schema: &Value,
        subject: &Subject,
        paths: PathMode,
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

    /// Reports a problem whose path starts inside `part`.
    fn report(&mut self, part: &DeclaredPart, problem: Problem) {
        self.diagnostics.add(&part.entry.locate(&problem.path), problem);
    }

    fn report_all(&mut self, part: &DeclaredPart, problems: Vec<Problem>) {
        problems.into_iter().for_each(|problem| self.report(part, problem));
    }

    fn refuse<T>(&mut self, part: &DeclaredPart, problem: Problem) -> Option<T> {
        debug_assert_eq!(problem.severity, Severity::Error);
        self.report(part, problem);
        None
    }

    fn add_stream(&mut self, stream: Stream) -> StreamId {
        self.plan.streams.push(stream);
        self.plan.streams.len() - 1
    }
}
