//! The connectors of a hosted topology: the built-in connectors, restricted to the allowed endpoints, and the server's own.
//!
//! The connectors that reach named sources and destinations are in `host::named`, since they look those up.

mod call;
mod closure;
mod preview;
mod published;
mod restricted;
mod standard_streams;

use std::sync::Arc;

use contextor::defaults;
use contextor_connectors::CachingConnector;
use contextor_model::Problem;
use contextor_model::connector::Connector;
use contextor_model::plan::Plan;

pub use self::call::{CallRegistry, check_calls};
pub use self::closure::FnConnector;
pub use self::preview::PreviewSource;
pub use self::published::{Publication, publications};
use self::restricted::Restricted;
use self::standard_streams::NoStandardStreams;
pub use self::standard_streams::stdout_warnings;
use crate::allowlist::Allowlist;
use crate::store::ItemKind;

// The YAML keys of the server's own connectors.
pub const SOURCE: &str = "source";
pub const DESTINATION: &str = "destination";
pub const CALL: &str = "call";
pub const REPLY: &str = "reply";
pub const PUBLISH: &str = "publish";
pub const PUBLISHED: &str = "published";

/// Returns the connectors of one topology. `named` are the `source` and `destination` connectors.
pub fn for_topology(
    allowed: &Arc<Allowlist>,
    calls: &Arc<CallRegistry>,
    named: [FnConnector; 2],
    publish: FnConnector,
) -> Vec<Arc<dyn Connector>> {
    let built_in = defaults::connectors().into_iter().map(NoStandardStreams::wrap);
    let restricted =
        built_in.chain(named.map(|it| Arc::new(it) as _)).map(|it| Restricted::wrap(it, allowed));
    let own =
        [call::source(calls), call::sink(calls), publish].map(|it| CachingConnector::wrap(Arc::new(it)));
    restricted.chain(own).collect()
}

/// Returns the connectors of a named source or destination. Unlike the defaults, these plan a new source or sink
/// each time, since every topology that uses a definition needs its own.
pub fn for_definition(allowed: &Arc<Allowlist>) -> Vec<Arc<dyn Connector>> {
    let built_in = contextor_connectors::all().into_iter().map(NoStandardStreams::wrap);
    built_in.map(|it| Restricted::wrap(it, allowed)).chain([Arc::new(published::source()) as _]).collect()
}

/// Returns connectors with the server's own keys, for a topology that is not on a server. Each fails to plan, with a
/// message that says where it would work.
pub fn placeholder_connectors() -> Vec<Arc<dyn Connector>> {
    let problems = |key: &str| {
        let problem = Problem::error(format!("only a topology on a server can have `{key}`"));
        vec![problem.cure("`contextor submit` runs it there, and with `--dry-run` only checks it.").at([key])]
    };
    let schema = || serde_json::json!({ "type": "object", "properties": {} });
    let sources = [SOURCE, CALL].map(|key| {
        let mut connector = FnConnector::source(key, schema, move |_, _| Err(problems(key)));
        connector.info.has_history = key == SOURCE;
        connector
    });
    let sinks = [DESTINATION, REPLY, PUBLISH]
        .map(|key| FnConnector::sink(key, schema, move |_, _| Err(problems(key))));
    sources.into_iter().chain(sinks).map(|it| Arc::new(it) as _).collect()
}

/// Returns the name, the kind and the reference of each part that uses a named source or destination. A source's
/// history is listed as `SOURCE.history`.
pub fn references(plan: &Plan) -> impl Iterator<Item = (String, ItemKind, &str)> {
    let sources = plan.sources().filter(|(_, it)| it.connector == SOURCE);
    let sources = sources.map(|(_, it)| (it.name.clone(), ItemKind::Source, &it.transport));
    let histories = plan.sources().filter_map(|(_, it)| {
        let history = it.history.as_ref().filter(|history| history.connector == SOURCE)?;
        Some((format!("{}.history", it.name), ItemKind::Source, &history.transport))
    });
    let sinks = plan.sinks().filter(|(_, it)| it.connector == DESTINATION);
    let sinks = sinks.map(|(_, it)| (it.name.clone(), ItemKind::Destination, &it.transport));
    let parts = sources.chain(histories).chain(sinks);
    parts.filter_map(|(part, kind, reference)| Some((part, kind, reference.as_str()?)))
}

/// Checks a setting such as `call: true`, whose only purpose is to select its connector.
fn must_be_true(key: &str, value: bool) -> Result<(), Vec<Problem>> {
    value.then_some(()).ok_or_else(|| vec![Problem::error(format!("`{key}` can only be true")).at([key])])
}
