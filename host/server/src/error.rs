//! The server's one error type: an HTTP status and the body of the response.

use std::fmt::{self, Display};

use axum::http::StatusCode;
use contextor_engine::Error;
use contextor_model::connector::Error::{Ahead, Changed};
use contextor_model::{Problem, Severity};
use contextor_topology::Diagnostic;

use contextor_api as api;

pub type Result<T = (), E = ApiError> = std::result::Result<T, E>;

#[derive(Clone, Debug)]
pub struct ApiError {
    pub status: StatusCode,
    pub body: Box<api::Failure>,
}

const MAX_PROBLEMS: usize = 100;

impl ApiError {
    pub fn new(status: StatusCode, error: impl Display) -> Self {
        ApiError { status, body: Box::new(api::Failure { error: error.to_string(), ..Default::default() }) }
    }

    pub fn invalid(error: impl Display) -> Self {
        ApiError::new(StatusCode::UNPROCESSABLE_ENTITY, error)
    }

    pub fn not_found(error: impl Display) -> Self {
        ApiError::new(StatusCode::NOT_FOUND, error)
    }

    pub fn forbidden(error: impl Display) -> Self {
        ApiError::new(StatusCode::FORBIDDEN, error)
    }

    /// The request is valid, but the present state does not allow it.
    pub fn conflict(error: impl Display) -> Self {
        ApiError::new(StatusCode::CONFLICT, error)
    }

    /// The server is at fault. The error is also logged.
    pub fn internal(error: impl Display) -> Self {
        tracing::error!("{error}");
        ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, error)
    }

    pub fn help(mut self, help: impl Display) -> Self {
        self.body.help = Some(help.to_string());
        self
    }

    /// The first error among the problems gives the message and the help.
    pub fn from_problems(problems: Vec<api::Problem>) -> Self {
        let first = problems.iter().find(|problem| problem.is_error());
        let location = first.and_then(|it| {
            let file = it.file.as_ref().map(|file| format!("{file}, ")).unwrap_or_default();
            Some(format!("{file}line {}: ", it.line?))
        });
        let error = first.map(|it| location.unwrap_or_default() + &it.message).unwrap_or_default();
        let help = first.and_then(|it| it.help.clone());
        ApiError {
            status: StatusCode::UNPROCESSABLE_ENTITY,
            body: Box::new(api::Failure { error, help, problems, ..Default::default() }),
        }
    }

    /// Returns the first error among the problems, or else the message and the help.
    pub fn into_first_problem(self) -> Problem {
        let api::Failure { error, help, problems, .. } = *self.body;
        let first = problems.into_iter().find(api::Problem::is_error);
        let (message, cure) = first.map_or((error, help), |it| (it.message, it.help));
        Problem { cure, ..Problem::error(message) }
    }

    pub fn with_resets(mut self, parts: Vec<String>) -> Self {
        self.body.resets = parts;
        self
    }

    pub fn redact(mut self, secrets: &contextor_topology::Secrets) -> Self {
        self.body.error = secrets.hide(&self.body.error);
        self
    }
}

impl Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.body.error)?;
        self.body.help.iter().try_for_each(|help| write!(f, ". {help}"))
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let resets = match &error {
            Error::Incompatible(misfits) => misfits.keys().cloned().collect(),
            Error::Source { name, cause: Changed(_) } | Error::Sink { name, cause: Changed(_) | Ahead } => {
                vec![name.clone()]
            }
            _ => Vec::new(),
        };
        let help = match &error {
            _ if !resets.is_empty() => error.cure(),
            Error::Spool { .. } | Error::Memory { .. } => error.cure(),
            Error::State { .. } => Some("`contextor kill` discards the state.".into()),
            // The other cures are flags of `run`.
            _ => None,
        };
        let error = if error.is_wrong_use() { ApiError::invalid(error) } else { ApiError::conflict(error) };
        help.into_iter().fold(error.with_resets(resets), ApiError::help)
    }
}

impl From<rusqlite::Error> for ApiError {
    fn from(error: rusqlite::Error) -> Self {
        ApiError::internal(format_args!("the server's database failed: {error}"))
    }
}

impl From<std::io::Error> for ApiError {
    fn from(error: std::io::Error) -> Self {
        ApiError::internal(format_args!("the server cannot use its files: {error}"))
    }
}

impl From<tokio::task::JoinError> for ApiError {
    fn from(error: tokio::task::JoinError) -> Self {
        ApiError::internal(format_args!("a task ended unexpectedly: {error}"))
    }
}

/// Converts the planner's diagnostics. `name` is the name under which the text was parsed in `workspace`.
pub fn problems_of(diagnostics: &[Diagnostic], workspace: &std::path::Path, name: &str) -> Vec<api::Problem> {
    let own = workspace.join(format!("{name}.yaml"));
    let problem = |Diagnostic { problem, document, span }: &Diagnostic| api::Problem {
        severity: if problem.severity == Severity::Error {
            api::Severity::Error
        } else {
            api::Severity::Warning
        },
        message: problem.message.clone(),
        help: problem.cure.as_deref().map(for_a_server),
        file: (document.path != own)
            .then(|| document.path.strip_prefix(workspace).unwrap_or(&document.path).display().to_string()),
        line: span.as_ref().map(|span| document.line_of(span.start)),
        span: span.as_ref().map(|span| [span.start, span.end]),
    };
    diagnostics.iter().take(MAX_PROBLEMS).map(problem).collect()
}

/// Rewords the cures that the planner gives for a topology in a local folder.
fn for_a_server(cure: &str) -> String {
    const REWORDED: [(&str, &str); 3] = [
        (
            "starts from the topology's folder.",
            "starts from its owner's workspace; `contextor files put` uploads there.",
        ),
        (
            "relative to the file in which this stands.",
            "in the workspace; `contextor files put` uploads there.",
        ),
        (
            "`contextor plugins` lists them. Add your own in `plugins/` beside the topology, or with `--plugins DIR`.",
            "`contextor plugin hosted` lists them, and `contextor plugin upload` adds one.",
        ),
    ];
    REWORDED.iter().fold(cure.into(), |cure, (local, hosted)| cure.replace(local, hosted))
}

/// Runs work that may block on another thread, inside the caller's tracing span.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let span = tracing::Span::current();
    tokio::task::spawn_blocking(move || span.in_scope(work)).await?
}
