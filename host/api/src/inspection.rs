//! Inspecting a file, a table or a topic. `contextor inspect --json` prints an [`Inspection`] too.

use contextor_model::Kind;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InspectionRequest {
    /// A file, or a URL such as `mqtt://host/plant/#`, `kafka://host:9092/readings` or `postgres://host/plant`.
    pub target: String,
    /// The table of a database. Not needed if it has only one.
    pub table: Option<String>,
    /// How long to listen to a topic, or to wait for a database: 5 unless given.
    pub seconds: Option<f64>,
    /// Settings of the source, such as `format`, `encoding` or `zone`.
    #[serde(default)]
    pub settings: Map<String, Value>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Inspection {
    /// One for a file or a table. For messages, one for each group of topics whose payloads have the same shape.
    pub sources: Vec<InspectedSource>,
    /// A commented topology that reads them all.
    pub topology: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct InspectedSource {
    /// Its name in the topology.
    pub name: String,
    /// The format, and whatever else was detected, a line each.
    pub description: Vec<String>,
    pub topics: Vec<InspectedTopic>,
    /// The source's settings in the topology, beside its connector.
    pub settings: Map<String, Value>,
    pub rows: u64,
    /// False if the input has more rows than were read.
    pub is_complete: bool,
    pub rejected: u64,
    /// The first few rejects, with their reasons.
    pub rejects: Vec<String>,
    pub fields: Vec<FieldProfile>,
    /// The fields that seem to tell devices apart.
    pub key: Vec<String>,
    /// None if no field seems to be the time.
    pub time: Option<TimeProfile>,
    /// What was assumed, and what is in doubt.
    pub notes: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct InspectedTopic {
    pub name: String,
    pub messages: u64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct FieldProfile {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: Kind,
    /// From 0 to 1. Sentinels count as null.
    pub null_share: f64,
    /// For numbers and times.
    pub min: Option<Value>,
    pub max: Option<Value>,
    /// For text: how many different values there are, and the most common.
    pub distinct: Option<u64>,
    pub common: Vec<String>,
    /// For each stretch of time, or of rows if there is no time: the mean of a number, the share of `true`, or else the
    /// count of values.
    pub sparkline: Vec<Option<f64>>,
    /// Values that seem to stand for "no reading".
    pub sentinels: Vec<Sentinel>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Sentinel {
    pub value: f64,
    pub count: u64,
}

/// All but `first` and `last` are measured within each key.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TimeProfile {
    pub field: String,
    pub first: String,
    pub last: String,
    /// The median step between different times, such as `5m`.
    pub interval: Option<String>,
    /// Steps of more than 1.5 times the interval.
    pub gaps: u64,
    pub longest_gap: Option<TimeGap>,
    /// Rows whose time is before that of the row before them.
    pub backward_steps: u64,
    /// Rows with the time of another.
    pub duplicates: u64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TimeGap {
    pub after: String,
    pub length: String,
}
