//! What a server gives the topologies of one user, in place of its own files and environment.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use contextor_model::Problem;

use crate::document::{Diagnostic, Diagnostics};
use crate::yaml::{self, Content, Node};
use crate::{Document, Fence, Secrets};

/// The settings of a source or a sink that say what its rows are, and not how it connects.
pub const ABOUT_ROWS: [&str; 6] = ["fields", "format", "formatter", "from", "missing", "simulate"];

#[derive(Clone)]
pub struct Hosting {
    pub fence: Arc<Fence>,
    /// For `${secret.NAME}`.
    pub secrets: BTreeMap<String, String>,
}

impl Hosting {
    /// A text that is in no file, though its paths start in the workspace.
    pub(crate) fn document(&self, name: &str, text: &str) -> Result<Arc<Document>, Box<Diagnostic>> {
        let path: PathBuf = self.fence.root().join(format!("{name}.yaml"));
        Document::decode(&path, text.as_bytes(), false)
    }

    /// Where the workspace lies is the server's own business.
    pub(crate) fn hide_root(&self, secrets: &mut Secrets) {
        secrets.add(&format!("{}{}", self.fence.root().display(), std::path::MAIN_SEPARATOR), String::new());
    }
}

/// The `name` at the top of a topology, if it can be had without reading more.
pub fn name_in(document: &Arc<Document>) -> Option<String> {
    let (_, root) = yaml::parse(document.clone()).ok()?;
    match &root.entry("name")?.value.content {
        Content::Scalar(name) if !name.text.contains("${") => Some(name.text.clone()),
        _ => None,
    }
}

/// Anywhere but in a connector's own settings, a secret could be turned into rows and read.
pub fn refuse_stray_secrets(root: &Node, diagnostics: &mut Diagnostics) {
    for section in root.entries().iter().filter(|section| section.key != "vars") {
        match &*section.key {
            "sources" | "sinks" => {
                section.value.entries().iter().for_each(|end| refuse_in_end(&end.value, diagnostics))
            }
            _ => refuse_any(&section.value, diagnostics),
        }
    }
}

pub fn refuse_in_end(end: &Node, diagnostics: &mut Diagnostics) {
    if end.entries().is_empty() {
        return refuse_any(end, diagnostics);
    }
    for setting in end.entries() {
        if ABOUT_ROWS.contains(&&*setting.key) || setting.value.entries().is_empty() {
            refuse_any(&setting.value, diagnostics);
        } else if setting.key == "history" {
            refuse_in_end(&setting.value, diagnostics);
        } else {
            let of_data = ["query", "table"].into_iter().filter_map(|key| setting.value.entry(key));
            of_data.for_each(|inner| refuse_any(&inner.value, diagnostics));
        }
    }
}

fn refuse_any(node: &Node, diagnostics: &mut Diagnostics) {
    match &node.content {
        Content::Scalar(scalar) if scalar.has_secret => diagnostics.add(&node.span, stray_secret()),
        Content::List(items) => items.iter().for_each(|item| refuse_any(item, diagnostics)),
        Content::Map(entries) => entries.iter().for_each(|entry| refuse_any(&entry.value, diagnostics)),
        Content::Scalar(_) | Content::Broken => {}
    }
}

pub fn stray_secret() -> Problem {
    Problem::error("a secret cannot stand here")
        .cure("Use it inside a connector's settings, as in `mqtt: { password: \"${secret.NAME}\" }`.")
}
