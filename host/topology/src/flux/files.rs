//! A Flux file and those that it includes. Their spans follow each other as if they were one text.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use contextor_model::Problem;

use super::definition::Definition;
use super::object::{check_keys, items, required, text};
use super::placeholders::{self, Placeholders};
use crate::document::{Document, Finding, Findings, Span};
use crate::yaml::{Content, Node};

const MOST_INCLUDES: usize = 32;

/// Each with the offset at which it starts.
pub struct Files(Vec<(usize, Arc<Document>)>);

impl Files {
    pub fn new(document: Arc<Document>) -> Self {
        Files(vec![(0, document)])
    }

    pub fn first(&self) -> Arc<Document> {
        self.0[0].1.clone()
    }

    pub fn included(&self) -> Vec<PathBuf> {
        self.0[1..].iter().map(|(_, document)| document.path.clone()).collect()
    }

    pub fn locate(&self, span: &Span) -> (&Arc<Document>, Span) {
        let (start, document) = self.0.iter().rfind(|(start, _)| *start <= span.start).unwrap_or(&self.0[0]);
        (document, span.start - start..span.end - start)
    }

    pub fn read(
        &mut self,
        mut root: Node,
        placeholders: &mut Placeholders,
        findings: &mut Findings,
    ) -> Result<Definition, Box<Finding>> {
        let mut definition = Definition::default();
        placeholders.fill(&mut root, findings);
        definition.add(&root, false, findings);
        for (number, include) in items(&root, "includes", findings).iter().enumerate() {
            if number == MOST_INCLUDES {
                let message = format!("the file passes the limit of {MOST_INCLUDES} includes");
                findings.add(&include.span, Problem::error(message));
                break;
            }
            check_keys(include, "an include", &["file", "resource", "override"], findings);
            let overrides = flag(include, "override", findings);
            let Some(path) = self.find(include, findings) else { continue };
            let document = Document::read(&path)?;
            let mut included = placeholders::parse(&document)?;
            let start = self.0.last().map_or(0, |(start, last)| start + last.text.len() + 1);
            shift(&mut included, start);
            self.0.push((start, document));
            placeholders.fill(&mut included, findings);
            definition.add(&included, overrides, findings);
            if let Some(nested) = included.entry("includes") {
                let problem =
                    Problem::warning("as in Flux, an included file's own `includes` are not followed");
                findings.add(&nested.key_span, problem.cure("List them in the first file."));
            }
        }
        Ok(definition)
    }

    /// Flux reads a file from the working directory, and a resource from its jar, whose root is some folder
    /// above the including file.
    fn find(&self, include: &Node, findings: &mut Findings) -> Option<PathBuf> {
        let (name, span) = required(include, "an include", "file", findings)?;
        let folder = self.0[0].1.path.parent().unwrap_or(Path::new(""));
        let (places, cure) = if flag(include, "resource", findings) {
            let name = Path::new(name.trim_start_matches('/'));
            let whole = std::path::absolute(folder.join(name.file_name().unwrap_or_default())).ok()?;
            let above = whole.ancestors().skip(2).map(|above| above.join(name));
            let beside = folder.join(name.file_name().unwrap_or_default());
            let places = [folder.join(name)].into_iter().chain(above).chain([beside]).collect();
            (places, "No jar is read. Put the resource beside this file.")
        } else {
            (
                vec![folder.join(name), name.into()],
                "Give its path from this file, or from the working directory.",
            )
        };
        let found = places.into_iter().find(|place| place.is_file());
        if found.is_none() {
            findings.add(span, Problem::error(format!("there is no file `{name}` to include")).cure(cure));
        }
        found
    }
}

fn flag(include: &Node, key: &str, findings: &mut Findings) -> bool {
    let Some(entry) = include.entry(key) else { return false };
    match text(&entry.value).map(str::to_lowercase).as_deref() {
        Some("true" | "yes" | "on") => true,
        Some("false" | "no" | "off") => false,
        _ => {
            findings.add(&entry.key_span, Problem::error(format!("`{key}` must be true or false")));
            false
        }
    }
}

fn shift(node: &mut Node, by: usize) {
    node.span = node.span.start + by..node.span.end + by;
    match &mut node.content {
        Content::List(items) => items.iter_mut().for_each(|item| shift(item, by)),
        Content::Map(entries) => entries.iter_mut().for_each(|entry| {
            entry.key_span = entry.key_span.start + by..entry.key_span.end + by;
            shift(&mut entry.value, by);
        }),
        Content::Scalar(_) | Content::Broken => {}
    }
}
