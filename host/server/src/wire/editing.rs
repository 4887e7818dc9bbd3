use std::collections::BTreeMap;

use contextor_model::Field;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{PartPlan, PartStatus, Problem, Tapped};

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
