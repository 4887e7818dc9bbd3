//! Stored topologies, sources and destinations, and the files and plugins that they use.

use std::collections::BTreeMap;

use contextor_model::Field;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::failure::Problem;
use crate::status::{Connection, Incident, PartStatus, PoolStatus};

/// What a user may do with a topology, a source or a destination. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Access {
    /// See it and its rows, and use a source or a destination.
    View,
    /// Change, start and stop it.
    Edit,
    /// Share and delete it.
    Own,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum State {
    #[default]
    Starting,
    Running,
    /// It should run, cannot, and is being tried again.
    Failing,
    /// Its state is kept, and its sources collect.
    Paused,
    /// Its input has ended.
    Finished,
    /// Its state is gone.
    Killed,
    /// Of a source or a destination.
    Stopped,
}

/// A topology, a source or a destination.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    pub owner: String,
    pub name: String,
    pub state: State,
    /// Why it is failing.
    pub failure: Option<String>,
    pub revision: u32,
    pub created: String,
    pub changed: String,
    /// The caller's.
    pub access: Access,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewTopology {
    pub name: String,
    pub yaml: String,
    /// As `--set` gives them.
    #[serde(default)]
    pub vars: BTreeMap<String, String>,
    /// Store it and let its sources collect, but do not run it yet.
    #[serde(default)]
    pub paused: bool,
    /// On a server in a pool: run it on that server alone.
    #[serde(default)]
    pub local: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TopologyChange {
    pub yaml: String,
    #[serde(default)]
    pub vars: BTreeMap<String, String>,
    /// The revision that this is a change of. If another has come since, the answer is 409.
    pub revision: Option<u32>,
    /// Only store it, if the topology has finished or was killed.
    #[serde(default)]
    pub leave_stopped: bool,
    /// The parts whose state may be discarded.
    #[serde(default)]
    pub reset: Vec<String>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rollback {
    /// The one before the present, unless given.
    pub revision: Option<u32>,
    #[serde(default)]
    pub reset: Vec<String>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Resumption {
    #[serde(default)]
    pub reset: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rebalance {
    /// How many tasks each of these nodes is to have.
    #[serde(default)]
    pub parallelism: BTreeMap<String, usize>,
    /// How many servers of the pool are to work on it. 0 is all.
    pub servers: Option<u16>,
}

/// The result of a command.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Applied {
    #[serde(flatten)]
    pub summary: Summary,
    /// In words.
    pub outcome: String,
    pub warnings: Vec<Problem>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Revision {
    pub number: u32,
    pub author: String,
    pub created: String,
    pub note: String,
}

/// Who may only view it gets asterisks for the passwords in its text, and for its variables.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Text {
    #[serde(flatten)]
    pub revision: Revision,
    pub yaml: String,
    pub vars: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Share {
    pub user: String,
    pub access: Access,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sharing {
    /// `view` or `edit`.
    pub access: Access,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewDefinition {
    pub name: String,
    /// What would stand under a source's or a sink's name in a topology, without `from`.
    pub yaml: String,
    #[serde(default)]
    pub stopped: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DefinitionChange {
    pub yaml: String,
    /// The revision that this is a change of. If another has come since, the answer is 409.
    pub revision: Option<u32>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TopologyStatus {
    #[serde(flatten)]
    pub summary: Summary,
    /// When it came into this state.
    pub since: String,
    /// How often it has failed since the server started.
    pub failures: u32,
    /// The last one, even if it runs again.
    pub last_failure: Option<Incident>,
    /// What keeps rows from coming out, in words.
    pub notes: Vec<String>,
    /// Counts begin with each start, and go on across a swap.
    pub parts: Vec<PartStatus>,
    /// If the servers of a pool share it. The counts of its parts are then only this server's.
    pub pool: Option<PoolStatus>,
}

/// A source or a destination.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct NamedStatus {
    #[serde(flatten)]
    pub summary: Summary,
    pub description: String,
    /// Empty for a destination that takes any.
    pub fields: Vec<Field>,
    /// For a source that collects.
    pub spool: Option<Spool>,
    pub used_by: Vec<Use>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Spool {
    pub connection: Option<Connection>,
    /// Since the server started.
    pub messages: u64,
    pub bytes: u64,
    pub max_bytes: u64,
    /// In words: gaps in its messages, and those that were delivered again.
    #[serde(default)]
    pub notes: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Use {
    pub owner: String,
    /// Null if the caller may not see it.
    pub topology: Option<String>,
    /// How much of the spool it has yet to take.
    pub backlog_bytes: Option<u64>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SampleSize {
    /// How many rows are enough: 5 unless given, and at most 1,000.
    pub rows: Option<usize>,
    /// How long to wait for them: 10 unless given, and at most 50.
    pub seconds: Option<f64>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ConnectionTest {
    /// As in a definition. A source may leave out its `fields`.
    pub yaml: String,
    #[serde(default)]
    pub sample_size: SampleSize,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Sample {
    /// Whether the other side was reached, and took us.
    pub is_reached: bool,
    /// In words.
    pub outcome: String,
    /// As declared, or else as the rows suggest.
    pub fields: Vec<Field>,
    pub rows: Vec<Value>,
    /// Why some of what came gave no row.
    pub rejects: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct File {
    pub path: String,
    pub bytes: u64,
    pub changed: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Plugins {
    /// In the order of search.
    pub plugins: Vec<Plugin>,
    pub refused: Vec<RefusedPlugin>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Plugin {
    pub name: String,
    pub version: String,
    pub summary: String,
    /// In Markdown.
    pub details: String,
    /// A JSON Schema.
    pub parameters: Value,
    pub input_family: String,
    pub output_family: String,
    pub origin: Origin,
    pub file: Option<String>,
    /// Of the file.
    pub created: Option<String>,
    pub changed: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    Workspace,
    Server,
    BuiltIn,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RefusedPlugin {
    pub origin: Origin,
    pub file: String,
    pub reason: String,
}
