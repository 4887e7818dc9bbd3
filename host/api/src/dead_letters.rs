//! The rows that a topology has set aside.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct DeadLetters {
    /// How many rows each node or sink has set aside.
    pub counts: BTreeMap<String, u64>,
    /// Newest first: up to 100 rows or 1 MB.
    pub latest: Vec<DeadLetter>,
}

/// A row that was set aside.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct DeadLetter {
    /// The node or the sink.
    pub part: String,
    pub at: String,
    pub error: String,
    pub row: Value,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RowCount {
    pub rows: u64,
}
