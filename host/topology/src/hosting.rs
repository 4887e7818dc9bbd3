//! What a server gives one user's topologies instead of its own files and environment, and where their secrets may be
//! used.

use std::collections::BTreeMap;

use std::sync::Arc;

use contextor_model::Problem;

use crate::diagnostics::Diagnostics;
use crate::document::{Diagnostic, Document};
use crate::secrets::Secrets;
use crate::workspace::Workspace;
use crate::yaml::{self, Content, Node};

/// The settings of a source or a sink that say what its rows are, and not how it connects.
pub const ROW_SETTINGS: [&str; 7] = ["fields", "format", "formatter", "from", "missing", "simulate", "types"];

/// The workspace and the secrets of a hosted topology's owner.
#[derive(Clone)]
pub struct OwnerContext {
    pub workspace: Arc<Workspace>,
    /// The values for `${secret.NAME}`.
    pub secrets: BTreeMap<String, String>,
}

impl OwnerContext {
    /// Makes a document of a stored text. Relative paths in the text start in the workspace.
    pub(crate) fn document(&self, name: &str, text: &str) -> Result<Arc<Document>, Box<Diagnostic>> {
        Document::of_text(&self.workspace.root().join(format!("{name}.yaml")), text)
    }

    /// Keeps the workspace's location on the server out of messages.
    pub(crate) fn hide_root(&self, secrets: &mut Secrets) {
        secrets
            .add(&format!("{}{}", self.workspace.root().display(), std::path::MAIN_SEPARATOR), String::new());
    }
}

/// Returns a topology's `name`, unless that has a variable in it.
pub fn name_in(document: &Arc<Document>) -> Option<String> {
    let root = yaml::parse(document).ok()?;
    match &root.entry("name")?.value.content {
        Content::Scalar(name) if !name.text.contains("${") => Some(name.text.clone()),
        _ => None,
    }
}

/// Refuses secrets outside a connector's own settings. Anywhere else, a secret could be turned into rows and read.
pub fn refuse_stray_secrets(root: &Node, diagnostics: &mut Diagnostics) {
    for section in root.entries().iter().filter(|section| section.key != "vars") {
        match &*section.key {
            "sources" | "sinks" => section
                .value
                .entries()
                .iter()
                .for_each(|endpoint| refuse_in_endpoint(&endpoint.value, diagnostics)),
            _ => refuse_any(&section.value, diagnostics),
        }
    }
}

pub fn refuse_in_endpoint(endpoint: &Node, diagnostics: &mut Diagnostics) {
    if endpoint.entries().is_empty() {
        return refuse_any(endpoint, diagnostics);
    }
    for setting in endpoint.entries() {
        if ROW_SETTINGS.contains(&&*setting.key) || setting.value.entries().is_empty() {
            refuse_any(&setting.value, diagnostics);
        } else if setting.key == "history" {
            refuse_in_endpoint(&setting.value, diagnostics);
        } else {
            let of_data = ["query", "table"].into_iter().filter_map(|key| setting.value.entry(key));
            of_data.for_each(|inner| refuse_any(&inner.value, diagnostics));
        }
    }
}

fn refuse_any(node: &Node, diagnostics: &mut Diagnostics) {
    let secrets = node.descendants().filter(|node| node.scalar().is_some_and(|scalar| scalar.has_secret));
    secrets.for_each(|secret| diagnostics.add(&secret.span, stray_secret()));
}

pub fn stray_secret() -> Problem {
    Problem::error("a secret cannot stand here")
        .cure("Use it inside a connector's settings, as in `mqtt: { password: \"${secret.NAME}\" }`.")
}
