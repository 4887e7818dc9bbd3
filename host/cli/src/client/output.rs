//! Formats what a server returns, for a terminal.

use std::path::PathBuf;
use std::sync::Arc;

use contextor_api as api;
use contextor_model::wording::excerpt;
use contextor_model::{Problem, Severity};
use contextor_topology::{Diagnostic, Document};

use crate::diagnostics;
use crate::failure::Failure;
use crate::terminal::{say, table};

/// Escapes control characters. A server's text may come from other users, and must not control the terminal.
pub fn sanitize(text: &str) -> String {
    text.split('\n').map(|line| excerpt(line, usize::MAX)).collect::<Vec<_>>().join("\n")
}

pub fn listing<const COLUMNS: usize>(
    headings: [&str; COLUMNS],
    right: &[usize],
    rows: impl Iterator<Item = [String; COLUMNS]>,
) -> String {
    let rows = std::iter::once(headings.map(String::from)).chain(rows);
    let rows = rows.map(|row| row.map(|cell| excerpt(&cell, 200)).into());
    table(&rows.collect::<Vec<_>>(), right)
}

/// Returns an enum's variant as the API spells it.
pub fn variant_name(variant: impl serde::Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().into()
}

/// Shortens one of the API's times to whole seconds.
pub fn short_time(time: &str) -> String {
    time.get(..19).map_or_else(|| time.into(), |time| format!("{time}Z"))
}

pub fn size(bytes: u64) -> String {
    indicatif::DecimalBytes(bytes).to_string()
}

/// Reports problems on their lines of the text that was sent, if that text is given.
pub fn show_problems(problems: &[api::Problem], sent: Option<&Arc<Document>>) {
    let diagnostic = |api::Problem { severity, message, help, file, line, span }: &api::Problem| {
        let severity = if *severity == api::Severity::Error { Severity::Error } else { Severity::Warning };
        let problem =
            Problem { severity, cure: help.as_deref().map(sanitize), ..Problem::error(sanitize(message)) };
        match sent.filter(|_| file.is_none()) {
            Some(document) => {
                let span = span
                    .map(|[start, end]| start..end)
                    .filter(|span| document.text.get(span.clone()).is_some());
                Diagnostic { problem, document: document.clone(), span }
            }
            None => {
                let path = PathBuf::from(file.as_deref().map_or("the stored text".into(), sanitize));
                match line.filter(|line| (1..1 << 22).contains(line)) {
                    Some(line) => *Diagnostic::on_line(&path, line, problem),
                    None => Diagnostic {
                        problem,
                        document: Arc::new(Document { path, text: String::new() }),
                        span: None,
                    },
                }
            }
        }
    };
    diagnostics::report(&problems.iter().map(diagnostic).collect::<Vec<_>>());
}

pub fn show_applied(applied: &api::Applied, sent: Option<&Arc<Document>>) -> Result<(), Failure> {
    show_problems(&applied.warnings, sent);
    let api::Summary { name, revision, .. } = &applied.summary;
    say(sanitize(&format!("`{name}`, revision {revision}: {}", applied.outcome)));
    Ok(())
}
