//! Errors and warnings about a topology.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    /// The topology runs, but perhaps not as its author means it to.
    Warning,
}

impl std::fmt::Display for Severity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Severity::Error => "error",
            Severity::Warning => "warning",
        })
    }
}

/// Something wrong with a topology, in its author's terms.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub severity: Severity,
    /// The keys and list positions that lead to the setting at fault. The planner finds the line from them.
    pub path: Vec<String>,
    pub message: String,
    pub cure: Option<String>,
}

impl Problem {
    pub fn error(message: impl Into<String>) -> Self {
        Problem { severity: Severity::Error, path: Vec::new(), message: message.into(), cure: None }
    }

    pub fn warning(message: impl Into<String>) -> Self {
        Problem { severity: Severity::Warning, ..Problem::error(message) }
    }

    /// Puts `path` in front, so that each layer adds only what it knows.
    pub fn at<S: ToString>(mut self, path: impl IntoIterator<Item = S>) -> Self {
        self.path.splice(..0, path.into_iter().map(|step| step.to_string()));
        self
    }

    pub fn cure(mut self, cure: impl Into<String>) -> Self {
        self.cure = Some(cure.into());
        self
    }

    /// Offers the likeliest of `known` in place of `unknown`, or else `otherwise`.
    pub fn suggest<'a>(
        self,
        unknown: &str,
        known: impl IntoIterator<Item = &'a str>,
        otherwise: impl Into<String>,
    ) -> Self {
        match crate::wording::closest(unknown, known) {
            Some(name) => self.cure(format!("Did you mean `{name}`?")),
            None => self.cure(otherwise),
        }
    }
}
