//! The extension point for topologies in other input languages.
//!
//! A language's own crate parses the file with [`crate::yaml`], and hands a [`Translator`] to
//! [`ParsedTopology::translated`](crate::ParsedTopology::translated). Once the plugins are known, the translator
//! makes the tree of a native topology. Every node of that tree keeps its span in the original file, so the planner
//! checks it like any other topology and points at the user's own lines.

use std::sync::Arc;

use contextor_model::plan::Plan;

pub use crate::compose::Composition;
use crate::diagnostics::Diagnostics;
use crate::document::Document;
use crate::planner::{self, PlannerContext};
pub use crate::variables::{unset_in_environment, unused_assignment};
use crate::workspace::PathResolver;
use crate::yaml::{Node, placeholders};

pub trait Translator: Send + Sync {
    /// The language's name, for messages.
    fn language(&self) -> &'static str;

    fn translate(&self, context: &PlannerContext, diagnostics: &mut Diagnostics) -> Translation;
}

pub struct Translation {
    /// A native topology without includes, variables or flows.
    pub root: Node,
    /// The same topology as the text of a file.
    pub text: String,
}

/// Plans as much of `root` as has no errors, so that a translator can learn the fields of its streams.
pub fn trial_plan(root: &Node, document: &Arc<Document>, context: &PlannerContext) -> Plan {
    let (path, mut ignored) = (&document.path, Diagnostics::new(document.clone()));
    planner::plan(root, path, PathResolver::of(path, None), &[], context, &mut ignored)
}

/// The top-level keys that mark a Flux file.
pub const FLUX_KEYS: [&str; 9] = [
    "spouts",
    "bolts",
    "fusion-bolts",
    "streams",
    "components",
    "includes",
    "topologySource",
    "mqttconfig",
    "kafkaconfig",
];

/// Returns the tree of a Flux file, or None for any other file. This crate recognises Flux only so that a server
/// can refuse it.
pub fn parse_flux(document: &Arc<Document>) -> Option<Node> {
    let root = placeholders::parse(document).ok()?;
    let has = |keys: &[&str]| keys.iter().any(|key| root.entry(key).is_some());
    (has(&FLUX_KEYS) && !has(&["sources", "nodes", "sinks"])).then_some(root)
}
