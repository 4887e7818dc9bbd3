//! What a topology file may say, apart from connectors' settings and plugins' parameters. The comments are
//! shown to users.

use std::collections::BTreeMap;

use contextor_model::Kind;
use contextor_model::edge::Overflow;
use contextor_model::plan::OnError;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "the parts are read one by one, so that one's faults do not hide another's")]
pub struct TopologySpec {
    /// By default, the file's name.
    pub name: Option<String>,
    /// What the topology is for.
    description: Option<String>,
    /// For every sink that can. It takes `--state`.
    pub delivery: Option<Delivery>,
    /// Other files, whose variables, parts, flows and plugins become this one's.
    include: Option<Vec<String>>,
    /// Fragments that nodes may use like plugins, each under a name.
    flows: Option<BTreeMap<String, Value>>,
    /// Defaults for `${name}`.
    vars: Option<BTreeMap<String, Value>>,
    /// Folders of plugins, or single .wasm files.
    plugins: Option<Vec<PluginPlace>>,
    /// Where rows come from, each under a name.
    sources: BTreeMap<String, Value>,
    /// What is done with them, each under a name.
    nodes: Option<BTreeMap<String, Value>>,
    /// Where rows go, each under a name.
    sinks: BTreeMap<String, Value>,
    /// For `contextor test`: rows for the sources, and the rows that streams should then have.
    tests: Option<Vec<TestSpec>>,
}

type RowsByName = BTreeMap<String, Vec<BTreeMap<String, Value>>>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "variables and rows are read from the tree, for their spellings and places")]
pub struct TestSpec {
    /// What the test shows.
    pub name: String,
    /// Other values for variables.
    vars: Option<BTreeMap<String, Value>>,
    /// The moment at which the run begins. By default, the earliest time that is given.
    start: Option<String>,
    /// A moment, or a duration from the start, up to which the clock goes on after the last row.
    until: Option<String>,
    /// By how much a float may differ from the expected one. By default, by a billionth of it.
    #[schemars(range(min = 0))]
    pub tolerance: Option<f64>,
    /// Rows under the names of sources.
    given: Option<RowsByName>,
    /// Rows under the names of streams or sinks.
    expect: RowsByName,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(extend("format" = "path"))]
#[expect(dead_code, reason = "the places are read before the rest, to find the plugins")]
pub struct PluginPlace(String);

#[derive(Default, Deserialize, JsonSchema)]
pub struct SourceSpec {
    /// The fields that tell one device from another. Every node downstream keeps its state for each key.
    pub key: Option<Vec<String>>,
    /// The field that holds the event time. Without it, a row's time is its arrival.
    pub time: Option<String>,
    /// A file's rows are put in order of `time`. `file` keeps them in the order in which they are written.
    pub order: Option<Order>,
    /// How far a row's time may lie past the moment when it is read. On a live source, one hour by default.
    #[schemars(extend("format" = "duration"))]
    pub max_ahead: Option<String>,
    /// What becomes of a row whose `time` is empty: it is rejected, or it gets its arrival.
    pub without_time: Option<Untimed>,
    /// For a live source: a store or a file to read the past from, before it goes on live.
    #[schemars(with = "Option<BTreeMap<String, Value>>")]
    #[expect(dead_code, reason = "it is read like a source, by its connector's schema")]
    pub history: Option<Value>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Untimed {
    Reject,
    Arrival,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Order {
    Time,
    File,
}

#[derive(Deserialize, JsonSchema)]
pub struct HistorySpec {
    /// How far back to read, such as `30d`. Without it or `since`, everything.
    #[schemars(extend("format" = "duration"))]
    pub last: Option<String>,
    /// In place of `last`: the moment to read from.
    pub since: Option<String>,
    /// Let it train the nodes, and keep what it causes from the sinks.
    #[serde(default)]
    pub warm_up: bool,
    /// How long a row may take to reach the store. One minute by default.
    #[schemars(extend("format" = "duration"))]
    pub overlap: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NodeSpec {
    /// The streams to read, such as `readings` or `alarms.rest`.
    #[schemars(length(min = 1))]
    pub from: Vec<InputSpec>,
    /// A plugin's name, or `NAME@VERSION`.
    #[serde(rename = "use")]
    pub plugin: String,
    /// The plugin's parameters.
    #[expect(dead_code, reason = "it is read by the plugin's own schema")]
    with: Option<Value>,
    /// Another key from here on; `[]` for none.
    pub key: Option<Vec<String>>,
    /// The field that holds the event time from here on.
    pub time: Option<String>,
    /// Without a window: how long rows are held, so that the plugin gets each key's in order of time.
    pub lateness: Option<Lateness>,
    pub window: Option<WindowSpec>,
    /// How many tasks share the keys.
    #[schemars(range(min = 1, max = 128))]
    pub parallelism: Option<usize>,
    /// Forget a key that has been silent for this long.
    #[schemars(extend("format" = "duration"))]
    pub state_ttl: Option<String>,
    /// Past this many keys, forget the one that has been silent longest.
    #[schemars(range(min = 1))]
    pub max_keys: Option<usize>,
    /// What a row or a window that the plugin fails on does: it is set aside in `.errors`, or it fails the run.
    pub on_error: Option<OnError>,
    /// The formatter to insert where an input has another family.
    pub formatter: Option<PluginSpec>,
}

#[derive(Deserialize, JsonSchema)]
pub struct SinkSpec {
    /// The streams to write.
    #[schemars(length(min = 1))]
    pub from: Vec<InputSpec>,
    /// The formatter to insert where an input is not a stream of rows.
    pub formatter: Option<PluginSpec>,
    /// By default, the topology's.
    pub delivery: Option<Delivery>,
}

#[derive(Deserialize, JsonSchema)]
pub struct DestinationSpec {
    /// The fields that rows must have, each with its type. Without it, any rows will do.
    pub fields: Option<BTreeMap<String, Kind>>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Delivery {
    #[default]
    AtLeastOnce,
    ExactlyOnce,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
#[expect(dead_code, reason = "the graph reads the names")]
pub enum InputSpec {
    Short(String),
    Long {
        /// The stream to read.
        node: String,
        /// Which task gets a row. Without it: by key if the node keeps state, and else evenly.
        grouping: Option<GroupingSpec>,
        /// A queue of its own on this edge.
        buffer: Option<BufferSpec>,
    },
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
pub enum GroupingSpec {
    Name(GroupingName),
    Long {
        /// The int field that names the task, from 0.
        direct: Option<String>,
        /// A plugin that adds the task's number to each row.
        custom: Option<PluginSpec>,
    },
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum GroupingName {
    Shuffle,
    LocalOrShuffle,
    Fields,
    PartialKey,
    All,
    Global,
    None,
    Direct,
    Custom,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BufferSpec {
    /// How many rows it holds in memory.
    #[schemars(range(min = 1, max = 100_000_000))]
    pub size: usize,
    /// What happens when it is full. By default, the sender waits.
    pub overflow: Option<Overflow>,
    /// For `spill`: the most megabytes on disk, past which the sender waits. By default, 1024.
    #[schemars(range(min = 1, max = 100_000_000))]
    pub limit: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
pub enum PluginSpec {
    Short(String),
    Long {
        /// A formatter's name, or `NAME@VERSION`.
        #[serde(rename = "use")]
        plugin: String,
        /// Its parameters.
        #[expect(dead_code, reason = "it is read by the plugin's own schema")]
        with: Option<Value>,
    },
}

impl PluginSpec {
    pub fn plugin(&self) -> &str {
        let (PluginSpec::Short(plugin) | PluginSpec::Long { plugin, .. }) = self;
        plugin
    }
}

/// Cuts each key's rows into windows: give one of `size`, `count`, `gap` and `since`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WindowSpec {
    /// A span of time.
    #[schemars(extend("format" = "period"))]
    pub size: Option<String>,
    /// A number of rows.
    #[schemars(range(min = 1))]
    pub count: Option<u32>,
    /// With `size` or `count`: the step from one window to the next. By default they tumble.
    pub slide: Option<Step>,
    /// The silence that ends a window.
    #[schemars(extend("format" = "duration"))]
    pub gap: Option<String>,
    /// A moment, or `start`, from which one window keeps growing.
    pub since: Option<String>,
    /// With `since`: how often to report.
    pub every: Option<Step>,
    /// The moment at which the first window ends. The others follow from it.
    pub first: Option<String>,
    /// With `first`: report at every step, even while no rows come.
    #[serde(default)]
    pub punctual: bool,
    /// The moment of the last report.
    pub until: Option<String>,
    /// How long a window waits for rows that are out of order.
    pub lateness: Option<Lateness>,
    /// On a live stream, the silence after which a key's windows close.
    #[schemars(extend("format" = "duration"))]
    pub idle: Option<String>,
    /// Which bound belongs to the window.
    pub closed: Option<Side>,
    /// The time zone of days and months, such as `Europe/Berlin`.
    pub zone: Option<String>,
    /// Moves every bound later, as for shifts that start at 06:00.
    #[schemars(extend("format" = "duration"))]
    pub offset: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Step {
    Rows(u32),
    Time(#[schemars(extend("format" = "period"))] String),
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Lateness {
    All,
    #[serde(untagged)]
    Upto(#[schemars(extend("format" = "duration"))] String),
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Left,
    Right,
}
