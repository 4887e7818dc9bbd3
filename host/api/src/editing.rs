//! What an editor asks about a draft: checks, previews, sweeps, schemas and examples.

use std::collections::BTreeMap;

use contextor_model::Field;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::failure::Problem;
use crate::status::{PartPlan, PartStatus, Tapped};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Draft {
    pub yaml: String,
    #[serde(default)]
    pub vars: BTreeMap<String, String>,
    /// `OWNER/NAME`, if it is a change of that topology. It then has its owner's files, plugins and secrets.
    pub topology: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Checked {
    /// If there are errors: those that could be planned in spite of them.
    pub parts: Vec<PartPlan>,
    pub problems: Vec<Problem>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Preview {
    /// How it ended, in words.
    pub outcome: String,
    pub parts: Vec<PartStatus>,
    /// Those that had rows.
    pub streams: Vec<PreviewStream>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct PreviewStream {
    pub name: String,
    pub fields: Vec<Field>,
    /// Its last rows.
    #[serde(flatten)]
    pub rows: Tapped,
}

// `Measure` here and `Outcome` below are types of `contextor-lab`, which would bring in the engine.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Sweep")]
pub struct Sweep<Measure> {
    pub draft: Draft,
    pub vary: Vec<Variation>,
    /// The node, stream or sink whose rows are the signals.
    pub signals: String,
    /// The field that says whether a row is a signal. By default, the first int, bool or text that the node adds.
    pub field: Option<String>,
    /// The values of that field which are no signal. By default `0`, `false` or `cleared`.
    #[serde(default)]
    pub quiet: Vec<String>,
    /// The text of a file of known incidents: a table with `start` and `end`, or JSON with lists of such pairs.
    pub labels: Option<String>,
    /// Which list to take from that JSON. By default, the one that is called like the data's file.
    pub labels_for: Option<String>,
    /// By default the score, or without labels the changes.
    pub rank: Option<Measure>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Variation {
    /// Of a variable.
    pub name: String,
    /// `a,b,c`, or a range such as `1..10` or `10m..60m:5m`.
    pub values: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Swept")]
pub struct Swept<Outcome> {
    pub outcome: Outcome,
    /// The same as a web page that needs nothing else.
    pub report: String,
}

/// JSON Schemas of what a topology may say.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Catalog {
    pub source_connectors: Vec<ConnectorSchema>,
    pub sink_connectors: Vec<ConnectorSchema>,
    /// The settings that every source has, beside its connector's.
    pub source: Value,
    /// Those of a source's `history`, beside its connector's.
    pub history: Value,
    pub node: Value,
    pub sink: Value,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ConnectorSchema {
    pub key: String,
    pub schema: Value,
    /// Whether the connector's source can read the past, and so can be another source's `history`.
    pub has_history: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Example {
    pub name: String,
    pub yaml: String,
    /// It runs until it is stopped.
    pub is_live: bool,
    /// What it needs in the workspace.
    pub files: Vec<String>,
}
