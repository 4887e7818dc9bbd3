//! What a running topology reports: counts, connections, logs and rows.

use contextor_model::Field;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct PoolStatus {
    /// How many servers work on it at most. All, unless given.
    pub servers: Option<u16>,
    pub partitions: Vec<Partition>,
}

/// As its server last told of it, which it does every two seconds.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Partition {
    pub stage: String,
    pub partition: i32,
    pub server: Option<String>,
    pub state: PartitionState,
    /// While it is restoring: how much of its changelog is read, from 0 to 1.
    pub restored: Option<f64>,
    /// While it runs: the messages in Kafka that it has yet to read. Between stages, one holds many rows.
    pub lag: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PartitionState {
    Unassigned,
    Starting,
    Restoring,
    Running,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PartKind {
    Source,
    Node,
    Sink,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct PartPlan {
    pub name: String,
    pub kind: PartKind,
    /// Its plugin or its connector.
    pub uses: String,
    /// The planner put it there.
    pub is_inserted: bool,
    pub from: Vec<String>,
    pub outputs: Vec<Stream>,
    /// If a node sets it.
    pub parallelism: Option<usize>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Stream {
    pub name: String,
    pub family: String,
    /// Empty unless it is a stream of rows.
    pub fields: Vec<Field>,
    pub key: Vec<String>,
    pub time: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct PartStatus {
    #[serde(flatten)]
    pub plan: PartPlan,
    pub rows_in: u64,
    /// On its main output. For a sink, those that were delivered.
    pub rows_out: u64,
    /// A source could not read them.
    pub rejected: u64,
    /// A plugin or a sink could not handle them.
    pub failed: u64,
    pub late: u64,
    /// By the buffers on its inputs.
    pub dropped: u64,
    /// Messages that a broker delivered again, and that the source dropped because it had them.
    #[serde(default)]
    pub redelivered: u64,
    /// How often a broker has not kept a source's messages, and for how long in all.
    #[serde(default)]
    pub gaps: u64,
    #[serde(default)]
    pub gap_seconds: f64,
    pub last_gap: Option<Gap>,
    /// The rows that wait on its inputs.
    pub queued: u64,
    /// For a live source: how long ago the rows arrived that it is passing on.
    pub lag_seconds: Option<f64>,
    /// For a source with a spool: how much of that no checkpoint has passed yet.
    pub backlog_bytes: Option<u64>,
    /// Of a source's last row.
    pub last_time: Option<String>,
    pub plugin_seconds: Option<f64>,
    pub connection: Option<Connection>,
    /// While a source is reading its history: the connection to that.
    pub history: Option<Connection>,
    pub last_error: Option<Incident>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Connection {
    pub state: ConnectionState,
    pub reason: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ConnectionState {
    Connecting,
    Up,
    Down,
    Refused,
}

/// A time whose messages the broker did not keep.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Gap {
    pub began: String,
    pub ended: String,
    pub reason: String,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Incident {
    pub at: String,
    pub reason: String,
    /// The beginning of the row or the message.
    pub payload: Option<String>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct LogLine {
    /// It rises by one with each line, and begins anew with the server.
    pub number: u64,
    pub at: String,
    pub level: String,
    pub message: String,
}

/// The data of one `rows` event.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Tapped {
    /// How many rows passed unseen before these.
    pub skipped: u64,
    pub rows: Vec<Value>,
    /// Each row's time.
    pub times: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Reply {
    pub rows: Vec<Value>,
    /// If there are none: what a node last failed on during the call.
    pub last_error: Option<Incident>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Health {
    pub version: String,
}
