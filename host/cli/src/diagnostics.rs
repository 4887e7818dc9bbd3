//! Shows problems on their lines of the user's file.

use contextor::RunError;
use std::collections::HashSet;

use contextor_model::wording::counted;
use contextor_model::{Problem, Severity};
use contextor_topology::Diagnostic;
use miette::{GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, NamedSource, Report};

use crate::failure::Failure;
use crate::terminal::{has_colour, say, say_error};

const MAX_SHOWN: usize = 100;
/// Longer lines, as in a generated file, are only named.
const MAX_LINE_SHOWN: usize = 400;

pub fn refuse(diagnostics: &[Diagnostic]) -> Failure {
    report(diagnostics);
    Failure::WrongUse
}

/// Reports a problem that has no place in a file.
pub fn refuse_for(problem: Problem) -> Failure {
    say_error(&problem.message, problem.cure.as_deref());
    Failure::WrongUse
}

pub fn run_failed(error: RunError) -> Failure {
    say_error(&error, error.cure().as_deref());
    if error.is_wrong_use() { Failure::WrongUse } else { Failure::RunFailed }
}

pub fn report(diagnostics: &[Diagnostic]) {
    let theme = if has_colour() { GraphicalTheme::unicode() } else { GraphicalTheme::unicode_nocolor() };
    let handler = GraphicalReportHandler::new_themed(theme).with_wrap_lines(false);
    for diagnostic in diagnostics.iter().take(MAX_SHOWN) {
        let mut text = String::new();
        handler.render_report(&mut text, &*as_report(diagnostic)).ok();
        say(text.trim_start_matches('\n'));
    }
    let errors =
        diagnostics.iter().filter(|diagnostic| diagnostic.problem.severity == Severity::Error).count();
    if errors > 1 {
        let shown = if diagnostics.len() > MAX_SHOWN {
            format!("; the first {MAX_SHOWN} are shown")
        } else {
            String::new()
        };
        let files: HashSet<_> = diagnostics.iter().map(|diagnostic| &diagnostic.document.path).collect();
        let place = match files.len() {
            1 => diagnostics[0].document.path.display().to_string(),
            several => counted(several as u64, "file"),
        };
        say(format_args!("{} in {place}{shown}", counted(errors as u64, "problem")));
    }
}

fn as_report(Diagnostic { problem, document, span }: &Diagnostic) -> Report {
    let (file, line) = (document.path.display(), span.as_ref().map(|span| document.line_of(span.start)));
    let place = line.map_or_else(|| file.to_string(), |line| format!("{file}:{line}"));
    let severity = match problem.severity {
        Severity::Error => miette::Severity::Error,
        Severity::Warning => miette::Severity::Warning,
    };
    let mut diagnostic = MietteDiagnostic::new(format!("{}: {place}: {}", problem.severity, problem.message))
        .with_severity(severity);
    diagnostic.help = problem.cure.clone();
    let is_readable = |line: usize| {
        document.text.lines().skip(line.saturating_sub(2)).take(3).all(|line| line.len() <= MAX_LINE_SHOWN)
    };
    match span.clone().filter(|_| line.is_some_and(is_readable) && !document.text.trim().is_empty()) {
        Some(span) => {
            let on_first_line = document.text[span.clone()].lines().next().map_or(0, str::len);
            let source = NamedSource::new(file.to_string(), document.text_without_secrets());
            Report::new(diagnostic.with_label(LabeledSpan::underline((span.start, on_first_line))))
                .with_source_code(source)
        }
        None => Report::new(diagnostic),
    }
}
