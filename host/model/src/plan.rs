//! A checked topology: all that the engine needs, and nothing that it must check again.

use std::collections::HashSet;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::connector::{Address, Buckets, Recovery, Sink, Source, bucket_fields};
use crate::edge::{Edge, Grouping};
use crate::plugin::{Plugin, ROW_FAMILY, Scope, Setup, Shape, TableSchema};
use crate::time::{format_duration, timestamp};
use crate::timing::{Reordering, Timing};
use crate::window::Window;
use crate::{Field, Kind};

pub const WINDOW_START: &str = "window_start";
pub const WINDOW_END: &str = "window_end";

/// An index into [`Plan::streams`].
pub type StreamId = usize;

#[derive(Clone, Default)]
pub struct Plan {
    pub name: String,
    pub streams: Vec<Stream>,
    /// In topological order: each part comes after all the parts that it reads.
    pub parts: Vec<Part>,
    /// An outer flow comes before the flows inside it.
    pub flows: Vec<FlowUse>,
    /// The files whose change swaps a node. A fragment also has those of the nodes that could not be planned.
    pub watched_files: Vec<std::path::PathBuf>,
}

/// A node that stood for a flow. The parts inside it are called `name/...`.
#[derive(Clone)]
pub struct FlowUse {
    pub name: String,
    pub flow: String,
    /// Each output's name as `from` spells it, with the names of the streams behind it.
    pub outputs: Vec<(String, Vec<String>)>,
}

impl Plan {
    pub fn part(&self, name: &str) -> Option<&Part> {
        self.parts.iter().find(|part| part.name() == name)
    }

    /// Whether a node uses the plugin with this digest here, and another plugin of the same name in `new`.
    pub fn loses_plugin(&self, new: &Plan, digest: u64) -> bool {
        self.parts.iter().any(|part| match (part, new.part(part.name())) {
            (Part::Node(old), Some(Part::Node(new))) => {
                let (old, new) = (old.plugin.description(), new.plugin.description());
                old.name == new.name && old.digest == digest && new.digest != digest
            }
            _ => false,
        })
    }

    /// Whether a source is a broker, a listener, a poll or a followed file. A second run of such a plan continues
    /// the first, and cannot make the first one's results again.
    pub fn is_continuous(&self) -> bool {
        self.sources().any(|(_, plan)| {
            plan.source.info().is_live
                && plan.source.info().recovery != Recovery::Never
                && !plan.source.info().is_simulated
        })
    }

    /// Adds a sink that refuses no row and has no settings of its own. The inputs must have the same fields.
    pub fn add_sink(&mut self, name: String, inputs: Vec<StreamId>, sink: Arc<dyn Sink>) {
        let errors = self.streams.len();
        self.streams.push(Stream { name: format!("{name}.errors"), ..self.streams[inputs[0]].clone() });
        self.parts.push(Part::Sink(Box::new(SinkPlan {
            name,
            connector: "",
            transport: serde_json::Value::Null,
            settings: serde_json::Value::Null,
            sink,
            edges: vec![Edge::default(); inputs.len()],
            inputs,
            errors,
            replies: None,
            exactly_once: false,
            exchange: None,
        })));
    }

    /// Removes every part that these streams do not depend on.
    pub fn prune(&mut self, streams: &[StreamId]) {
        let mut needed: HashSet<StreamId> = streams.iter().copied().collect();
        self.parts.reverse();
        self.parts.retain(|part| {
            let is_needed = part.outputs().iter().any(|output| needed.contains(output));
            needed.extend(part.inputs().iter().filter(|_| is_needed));
            is_needed
        });
        self.parts.reverse();
    }

    /// The sources, with their indices among the parts.
    pub fn sources(&self) -> impl Iterator<Item = (usize, &Arc<SourcePlan>)> {
        let parts = self.parts.iter().enumerate();
        parts.filter_map(|(index, part)| if let Part::Source(it) = part { Some((index, it)) } else { None })
    }

    pub fn nodes(&self) -> impl Iterator<Item = (usize, &Arc<NodePlan>)> {
        let parts = self.parts.iter().enumerate();
        parts.filter_map(|(index, part)| if let Part::Node(it) = part { Some((index, it)) } else { None })
    }

    pub fn sinks(&self) -> impl Iterator<Item = (usize, &SinkPlan)> {
        let parts = self.parts.iter().enumerate();
        parts.filter_map(|(index, part)| if let Part::Sink(it) = part { Some((index, &**it)) } else { None })
    }
}

#[derive(Clone)]
pub enum Part {
    Source(Arc<SourcePlan>),
    Node(Arc<NodePlan>),
    Sink(Box<SinkPlan>),
}

impl Part {
    pub fn name(&self) -> &str {
        match self {
            Part::Source(source) => &source.name,
            Part::Node(node) => &node.name,
            Part::Sink(sink) => &sink.name,
        }
    }

    pub fn inputs(&self) -> &[StreamId] {
        match self {
            Part::Source(_) => &[],
            Part::Node(node) => &node.inputs,
            Part::Sink(sink) => &sink.inputs,
        }
    }

    /// One for each input.
    pub fn edges(&self) -> &[Edge] {
        match self {
            Part::Source(_) => &[],
            Part::Node(node) => &node.edges,
            Part::Sink(sink) => &sink.edges,
        }
    }

    pub fn outputs(&self) -> Vec<StreamId> {
        match self {
            Part::Source(source) => vec![source.output, source.rejects],
            Part::Node(node) => node
                .outputs
                .iter()
                .chain([&node.errors])
                .map(|output| output.stream)
                .chain(node.late)
                .collect(),
            Part::Sink(sink) => [sink.errors].into_iter().chain(sink.replies).collect(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Stream {
    /// As `from` spells it, such as `alarms.rest`.
    pub name: String,
    pub family: String,
    /// A stream of rows has exactly one table.
    pub tables: Vec<TableSchema>,
    /// The key travels with each row, even if a node drops or changes these fields.
    pub key: Vec<Field>,
    pub timing: Timing,
}

impl Stream {
    pub fn is_rows(&self) -> bool {
        self.family == ROW_FAMILY
    }

    pub fn fields(&self) -> &[Field] {
        &self.tables[0].fields
    }
}

#[derive(Clone)]
pub struct SourcePlan {
    pub name: String,
    /// Its connector's key.
    pub connector: &'static str,
    /// The settings under that key.
    pub transport: serde_json::Value,
    /// All the settings that the connector planned the source from: `transport`, and those beside it.
    pub settings: serde_json::Value,
    pub source: Arc<dyn Source>,
    /// `key` and `time` are indices of fields.
    pub key: Vec<usize>,
    pub time: Option<usize>,
    /// The time zone of times that state none.
    pub zone: Option<String>,
    /// A row dated further past its arrival is rejected.
    pub max_ahead: Option<i64>,
    /// A row whose time is empty gets its arrival, and is not rejected.
    pub fills_in_time: bool,
    /// The engine sorts the source's rows by time or, for a live source, the rows of its history.
    pub sorts: bool,
    /// A punctual window may follow this source's clock, and so should report nothing before the source has connected.
    pub drives_reports: bool,
    pub history: Option<History>,
    /// Some if the source or its history is a store. Holds the buckets to ask for, or why the store must give rows.
    pub pushdown: Option<Result<Buckets, String>>,
    /// The source's one field holds the serialized batches of a sink with an [`Exchange`], and its stream has the rows
    /// in those. If `time` is set at all, the rows keep their own times.
    pub is_exchange: bool,
    pub output: StreamId,
    pub rejects: StreamId,
}

impl SourcePlan {
    pub fn buckets(&self) -> Option<&Buckets> {
        self.pushdown.as_ref()?.as_ref().ok()
    }

    /// The fields of the source's stream.
    pub fn fields(&self) -> Vec<Field> {
        let (own, summed) =
            (self.source.info().fields.as_slice(), self.buckets().map_or(&[][..], |it| &it.values));
        own.iter().cloned().chain(summed.iter().flat_map(|value| bucket_fields(&own[*value]))).collect()
    }

    /// Lines for `check` about the history and the pushdown.
    pub fn describe_history(&self) -> Vec<String> {
        let history = self.history.iter().map(|history| {
            let reach = match history.lookback {
                Lookback::All => "all".into(),
                Lookback::Last(length) => format!("the last {}", format_duration(length)),
                Lookback::Since(moment) => format!("all since {}", timestamp(moment)),
            };
            let purpose = if history.warm_up { ", to warm up" } else { "" };
            format!("history: {reach} of {}{purpose}", history.source.info().description.join("; "))
        });
        let pushdown = self.pushdown.iter().map(|pushdown| match pushdown {
            Ok(Buckets { width, .. }) => {
                format!(
                    "pushdown: the store gives count, sum, min and max for buckets of {}",
                    format_duration(*width)
                )
            }
            Err(reason) => format!("the store gives every row, since {reason}"),
        });
        history.chain(pushdown).collect()
    }

    /// Every address that the source and its history may connect to or listen on.
    pub fn addresses(&self) -> Vec<Address> {
        self.history
            .iter()
            .flat_map(|history| history.source.info().addresses.clone())
            .chain(self.source.info().addresses.clone())
            .collect()
    }
}

/// What a live source gives before its own rows.
#[derive(Clone)]
pub struct History {
    pub connector: &'static str,
    pub transport: serde_json::Value,
    pub source: Arc<dyn Source>,
    /// For each of the live source's fields, its index among the history's fields.
    pub columns: Vec<Option<usize>>,
    pub lookback: Lookback,
    /// Results that the history's rows cause do not reach the sinks.
    pub warm_up: bool,
    /// For this long before each key's newest row in the history, live rows are compared with the history's one by one.
    pub overlap: i64,
}

/// How far back a history goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lookback {
    All,
    Last(i64),
    Since(i64),
}

impl History {
    /// The earliest time to read, for a backfill that started at `began`.
    pub fn since(&self, began: i64) -> Option<i64> {
        match self.lookback {
            Lookback::All => None,
            Lookback::Last(length) => Some(began.saturating_sub(length)),
            Lookback::Since(moment) => Some(moment),
        }
    }

    /// Translates the buckets to the indices of the history's own fields. Returns None if the history lacks one.
    pub fn own(&self, buckets: &Buckets) -> Option<Buckets> {
        let own = |positions: &[usize]| positions.iter().map(|at| self.columns[*at]).collect::<Option<_>>();
        Some(Buckets { key: own(&buckets.key)?, values: own(&buckets.values)?, ..*buckets })
    }
}

impl PartialEq for History {
    fn eq(&self, other: &Self) -> bool {
        let settings = |it: &History| (it.columns.clone(), it.lookback, it.warm_up, it.overlap);
        Arc::ptr_eq(&self.source, &other.source) && settings(self) == settings(other)
    }
}

/// The fields of every `.rejects` stream.
pub fn reject_fields() -> Vec<Field> {
    [("origin", Kind::Text), ("line", Kind::Int), ("text", Kind::Text), ("reason", Kind::Text)]
        .map(|(name, kind)| Field::new(name, kind))
        .into()
}

#[derive(Clone)]
pub struct NodePlan {
    pub name: String,
    /// The planner inserted this node, to convert between families.
    pub inserted: bool,
    pub inputs: Vec<StreamId>,
    pub edges: Vec<Edge>,
    /// The fields of `inputs` by name, if the node sets a key of its own.
    pub rekey: Option<Vec<Field>>,
    /// The field of `inputs` that becomes the event time, if the node sets one.
    pub retime: Option<String>,
    /// The timing of the node's input, after `rekey` and `retime`.
    pub timing: Timing,
    pub reordering: Option<Reordering>,
    pub window: Option<Window>,
    /// None means the run's default.
    pub parallelism: Option<usize>,
    pub retention: Retention,
    pub on_error: OnError,
    pub plugin: Arc<dyn Plugin>,
    pub setup: Setup,
    pub shape: Shape,
    /// One for each of the shape's outputs.
    pub outputs: Vec<OutputPlan>,
    pub errors: OutputPlan,
    pub late: Option<StreamId>,
}

impl NodePlan {
    pub fn keeps_state(&self) -> bool {
        self.shape.scope != Scope::Stateless || self.has_keyed_state()
    }

    /// Whether the node has state for each key, in its plugin or in the engine.
    pub fn has_keyed_state(&self) -> bool {
        self.shape.scope == Scope::Keyed || self.window.is_some() || self.reordering.is_some()
    }

    pub fn groupings(&self) -> impl Iterator<Item = &Grouping> {
        self.edges.iter().filter_map(|edge| edge.grouping.as_ref())
    }

    /// Whether the node's tasks pre-aggregate shares of each window, which one more step combines.
    pub fn combines(&self) -> bool {
        self.window.is_some()
            && self.shape.mergeable
            && self.parallelism != Some(1)
            && self.groupings().any(Grouping::spreads)
    }

    /// Whether the plugin reads each input as a table of its own.
    pub fn separates_inputs(&self) -> bool {
        self.inputs.len() > 1 && self.shape.reads.len() > 1
    }

    /// The fields of a row on its way to the plugin or its window. Separate inputs stand side by side.
    pub fn row_fields(&self) -> impl Iterator<Item = &Field> {
        self.setup.inputs.iter().take(self.shape.reads.len()).flat_map(|input| &input.fields)
    }

    /// For each table, the positions among [`Self::row_fields`] that the plugin reads.
    pub fn columns_read(&self) -> impl Iterator<Item = impl Iterator<Item = usize>> {
        self.shape.reads.iter().zip(&self.setup.inputs).scan(0, |next, (reads, input)| {
            let first = std::mem::replace(next, *next + input.fields.len());
            Some(reads.iter().map(move |read| first + read))
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum OnError {
    #[default]
    SetAside,
    Fail,
}

/// Bounds on a node's state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Retention {
    pub state_ttl: Option<i64>,
    pub max_keys: Option<usize>,
}

#[derive(Clone)]
pub struct OutputPlan {
    pub stream: StreamId,
    /// For a stream of rows, where each field comes from.
    pub columns: Vec<Provenance>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provenance {
    /// A column of the plugin's answer.
    Computed(usize),
    /// A column of the causing row.
    Carried(usize),
    /// A field of the key.
    Key(usize),
    WindowStart,
    WindowEnd,
}

#[derive(Clone)]
pub struct SinkPlan {
    pub name: String,
    /// As in [`SourcePlan`].
    pub connector: &'static str,
    pub transport: serde_json::Value,
    pub settings: serde_json::Value,
    pub sink: Arc<dyn Sink>,
    pub inputs: Vec<StreamId>,
    pub edges: Vec<Edge>,
    /// The stream of refused rows: the input's fields, then the reason.
    pub errors: StreamId,
    /// The stream of replies: the input's fields, then the sink's own.
    pub replies: Option<StreamId>,
    pub exactly_once: bool,
    pub exchange: Option<Exchange>,
}

/// Makes a sink send its stream to other runs. In place of rows, its writer gets serialized batches: a column of
/// partitions and a column of bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Exchange {
    pub route: Partitioning,
    pub partitions: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Partitioning {
    /// By the key that travels with the rows.
    OwnKey,
    NewKey(Vec<Field>),
    Everywhere,
}
