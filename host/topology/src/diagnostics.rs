//! Collects the problems of all the files of one topology.

use std::sync::Arc;

use contextor_model::{Problem, Severity};

use crate::document::{Diagnostic, Document, Span};
use crate::secrets::Secrets;

/// The range of spans that belongs to one document. Each use of a flow has its own region, so that a span also tells
/// which use it is in.
#[derive(Clone)]
struct Region {
    start: usize,
    document: Arc<Document>,
    line_breaks: Arc<[usize]>,
    /// For a use of a flow: its title in messages, and the span of the node that uses the flow.
    user: Option<(String, Span)>,
}

/// The problems found so far. Every document gets its own range of spans, so a span alone gives the file and the line.
pub struct Diagnostics {
    /// The region of the topology's own file comes first.
    regions: Vec<Region>,
    found: Vec<(Option<Span>, Problem)>,
}

impl Diagnostics {
    pub fn new(document: Arc<Document>) -> Self {
        let mut diagnostics = Diagnostics { regions: Vec::new(), found: Vec::new() };
        diagnostics.add_document(document);
        diagnostics
    }

    /// Returns how far the spans of `document` must be shifted.
    pub fn add_document(&mut self, document: Arc<Document>) -> usize {
        let (start, line_breaks) =
            (self.end(), document.text.match_indices('\n').map(|(at, _)| at).collect());
        self.regions.push(Region { start, document, line_breaks, user: None });
        start
    }

    /// Returns how far to shift the spans of a copy of the flow at `flow`, for one use of it.
    pub fn add_flow_use(&mut self, flow: &Span, title: String, user: &Span) -> usize {
        let (original, start) = (self.region_of(flow).clone(), self.end());
        let distance = start - original.start;
        self.regions.push(Region { start, user: Some((title, user.clone())), ..original });
        distance
    }

    pub fn own_document(&self) -> &Arc<Document> {
        &self.regions[0].document
    }

    fn end(&self) -> usize {
        self.regions.last().map_or(0, |last| last.start + last.document.text.len() + 1)
    }

    fn region_of(&self, span: &Span) -> &Region {
        &self.regions[self.regions.partition_point(|region| region.start <= span.start) - 1]
    }

    /// Returns the file and the line, such as `common.yaml:12`.
    pub fn location_of(&self, span: &Span) -> String {
        let Region { start, document, line_breaks, .. } = self.region_of(span);
        let line = line_breaks.partition_point(|at| start + at < span.start) + 1;
        format!("{}:{line}", document.path.display())
    }

    pub fn add(&mut self, span: &Span, problem: Problem) {
        self.found.push((Some(span.clone()), problem));
    }

    pub fn add_for_file(&mut self, problem: Problem) {
        self.found.push((None, problem));
    }

    pub fn errors(&self) -> usize {
        self.found.iter().filter(|(_, problem)| problem.severity == Severity::Error).count()
    }

    pub fn finish(mut self, secrets: &Secrets) -> Vec<Diagnostic> {
        self.found.sort_by_key(|(span, _)| span.as_ref().map(|span| span.start));
        // An error in an anchored value is found once for each alias.
        self.found.dedup();
        let found = std::mem::take(&mut self.found);
        let diagnostic = |(span, problem): (Option<Span>, Problem)| {
            let Region { start, document, user, .. } = self.region_of(span.as_ref().unwrap_or(&(0..0)));
            let user =
                user.as_ref().map(|(title, span)| format!(" (in {title} at {})", self.location_of(span)));
            let message = secrets.hide(&(problem.message + &user.unwrap_or_default()));
            let cure = problem.cure.as_deref().map(|cure| secrets.hide(cure));
            let span = span.map(|span| span.start - start..span.end - start);
            Diagnostic { problem: Problem { message, cure, ..problem }, document: document.clone(), span }
        };
        found.into_iter().map(diagnostic).collect()
    }
}
