//! A query, and the events that answer it.

use std::collections::BTreeMap;

use contextor_model::Field;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Question {
    /// Such as `EVERY 20 seconds compute the mean of value of the last 10 minutes FROM streaming mqtt topic t`.
    pub query: String,
    /// Give one answer, and end.
    #[serde(default)]
    pub once: bool,
    /// The field that holds the time, if there are several.
    pub time: Option<String>,
    /// How long each answer waits for live rows, such as `5s`.
    pub lateness: Option<String>,
    /// By `influxdb`, `influxdb_token`, `cassandra`, `postgres`, `rabbitmq`, `mqtt` and `kafka`. For a system that has
    /// none here, one of the named sources must fit the query.
    #[serde(default)]
    pub addresses: BTreeMap<String, String>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Explanation {
    /// The topology that the query stands for.
    pub yaml: String,
    /// The fields of the query's answers.
    pub fields: Vec<Field>,
    pub key: Vec<String>,
    /// Where its rows come from, and whether a store sums them up.
    pub reading: Vec<String>,
    /// Notes on behaviour that the user may not expect.
    pub notes: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Answer {
    /// The first answer, which explains the query.
    Start(Explanation),
    /// Each row is an object with the fields.
    Rows { rows: Vec<Value> },
    /// What the query is waiting for, when that changes. Empty once it waits only for the next period.
    Waiting { reason: String },
    /// Rows were left out.
    Warning { message: String },
    /// The last answer.
    End { failure: Option<String> },
}
