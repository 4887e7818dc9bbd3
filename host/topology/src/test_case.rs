//! Reads a topology's `tests`. Their values stay untyped, because their types depend on the plan.

use std::sync::Arc;

use contextor_model::Problem;
use contextor_model::connector::settings_schema;
use serde_json::Value;

use crate::conform::{PathMode, Subject, conform, untyped};
use crate::document::{Diagnostic, Document, Span};
use crate::spec::TestSpec;
use crate::variables::{Given, Variables};
use crate::workspace::PathResolver;
use crate::yaml::{Content, Entry, Node};

pub struct TestCase {
    pub name: String,
    pub start: Option<TestValue>,
    pub until: Option<TestValue>,
    pub tolerance: Option<f64>,
    pub given: Vec<TestRows>,
    pub expect: Vec<TestRows>,
    variables: Vec<Entry>,
    document: Arc<Document>,
    span: Span,
}

/// The rows under one name in `given` or `expect`.
pub struct TestRows {
    pub name: String,
    pub span: Span,
    pub rows: Vec<Vec<TestValue>>,
}

pub struct TestValue {
    pub name: String,
    pub name_span: Span,
    /// None for null. A list or a map is spelled as JSON.
    pub text: Option<String>,
    /// The value with the type that it looks like.
    pub guess: Value,
    pub span: Span,
}

impl TestCase {
    /// `section` must be in `document` itself, and not in an included file.
    pub(crate) fn all_in(
        section: &Entry,
        document: &Arc<Document>,
        resolver: PathResolver,
    ) -> Result<Vec<Self>, Vec<Diagnostic>> {
        let (schema, subject) =
            (settings_schema::<Vec<TestSpec>>(), Subject { name: "`tests`", noun: "setting" });
        let conformed =
            conform(&section.value, &section.key_span, &schema, &subject, PathMode::List(resolver));
        let mut problems = conformed.problems;
        let specs: Vec<TestSpec> =
            conformed.value.and_then(|it| serde_json::from_value(it).ok()).unwrap_or_default();
        let case = |(spec, node): (TestSpec, &Node)| TestCase {
            name: spec.name,
            start: node.entry("start").map(TestValue::of),
            until: node.entry("until").map(TestValue::of),
            tolerance: spec.tolerance,
            given: node.entries_under("given").iter().map(TestRows::of).collect(),
            expect: node.entries_under("expect").iter().map(TestRows::of).collect(),
            variables: node.entries_under("vars").into(),
            document: document.clone(),
            span: node.entry("name").map_or(&node.span, |name| &name.value.span).clone(),
        };
        let cases: Vec<TestCase> = specs.into_iter().zip(section.value.items()).map(case).collect();
        for case in cases.iter().filter(|case| case.expect.is_empty()) {
            let cure = "Name a stream under `expect`, with `[]` if it should have no rows.";
            problems.push((case.span.clone(), Problem::error("this test expects nothing").cure(cure)));
        }
        let diagnostic =
            |(span, problem)| Diagnostic { problem, document: document.clone(), span: Some(span) };
        if problems.is_empty() { Ok(cases) } else { Err(problems.into_iter().map(diagnostic).collect()) }
    }

    /// Returns the file and the line, such as `boiler.yaml:31`.
    pub fn location(&self) -> String {
        format!("{}:{}", self.document.path.display(), self.document.line_of(self.span.start))
    }

    pub fn diagnostic(&self, span: &Span, problem: Problem) -> Diagnostic {
        Diagnostic { problem, document: self.document.clone(), span: Some(span.clone()) }
    }

    pub fn set_variables(&self, variables: &mut Variables) {
        variables
            .given
            .extend(self.variables.iter().map(|it| (it.key.clone(), Given::File(it.value.clone()))));
    }

    /// Returns the names of the test's variables, with their spans.
    pub fn variables(&self) -> impl Iterator<Item = (&str, &Span)> {
        self.variables.iter().map(|entry| (&*entry.key, &entry.key_span))
    }
}

impl TestRows {
    fn of(entry: &Entry) -> Self {
        let rows = entry.value.items().iter().map(|row| row.entries().iter().map(TestValue::of).collect());
        TestRows { name: entry.key.clone(), span: entry.key_span.clone(), rows: rows.collect() }
    }
}

impl TestValue {
    fn of(Entry { key, key_span, value }: &Entry) -> Self {
        let guess = untyped(value);
        let text = match &value.content {
            _ if value.is_null() => None,
            Content::Scalar(scalar) => Some(scalar.text.clone()),
            _ => Some(guess.to_string()),
        };
        let span = if value.span.is_empty() { key_span } else { &value.span }.clone();
        TestValue { name: key.clone(), name_span: key_span.clone(), text, guess, span }
    }
}
