//! What the API takes and gives. The comments are part of its OpenAPI document. Times are RFC 3339, in UTC.

mod accounts;
mod dead_letters;
mod editing;
mod items;
mod query;
mod status;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::accounts::*;
pub use self::dead_letters::*;
pub use self::editing::*;
pub use self::items::*;
pub use self::query::*;
pub use self::status::*;

/// The body of every answer that is no success.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub error: String,
    /// What to do about it.
    pub help: Option<String>,
    /// What is wrong with a topology or a definition.
    pub problems: Vec<Problem>,
    /// The parts that a `reset` would have to name for this to work.
    pub resets: Vec<String>,
    /// What the request would erase, replace or take from a topology. It goes on once `confirm` names them all.
    #[serde(default)]
    pub losses: Vec<Loss>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Loss {
    /// What to give as `confirm`, such as `file:boilers:alarms.csv`.
    pub name: String,
    /// The one that causes or suffers it: `NAME`, `OWNER/NAME`, or `OWNER/#NUMBER` if the caller may not see it.
    pub topology: Option<String>,
    /// In words.
    pub message: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    pub severity: Severity,
    pub message: String,
    pub help: Option<String>,
    /// A file of the workspace, if it is not in the text that was sent.
    pub file: Option<String>,
    /// From 1.
    pub line: Option<usize>,
    /// Where it starts and ends, in bytes of the text with `\n` for every line break.
    pub span: Option<[usize; 2]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

impl Problem {
    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// For one that has no place in the text.
    pub(crate) fn of_whole(severity: Severity, message: String, help: Option<String>) -> Self {
        Problem { severity, message, help, file: None, line: None, span: None }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Health {
    pub version: String,
}

pub(crate) fn moment_of(time: std::time::SystemTime) -> String {
    moment(time.duration_since(std::time::UNIX_EPOCH).map_or(0, |age| age.as_nanos() as i64))
}

pub(crate) fn moment(time: i64) -> String {
    format!("{:.3}", contextor_model::time::timestamp(time))
}
