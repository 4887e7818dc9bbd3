//! Error responses, and the diagnostics of a topology.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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

    /// Makes a problem without a line.
    pub fn without_location(severity: Severity, message: String, help: Option<String>) -> Self {
        Problem { severity, message, help, file: None, line: None, span: None }
    }
}
