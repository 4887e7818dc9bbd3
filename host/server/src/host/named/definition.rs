//! Reads and checks the definition of a named source or destination.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use contextor_model::connector::{ConnectorInfo, Recovery, SinkContext, Source, SourceContext};
use contextor_model::wording::quoted_list;
use contextor_model::{Field, Problem, find_field};
use contextor_topology::{Direction, EndpointDefinition};
use serde_json::Value;

use crate::connectors::{self, PUBLISHED};
use crate::error::{Result, blocking, problems_of};
use crate::host::{Host, Owner};
use crate::store::ItemKind;
use contextor_api as api;

/// The only session setting that a named source may not have. A client id is fine, since a spool has one client.
const GROUP: &str = "group";

/// A definition that its connector has accepted.
pub struct PlannedDefinition {
    pub definition: EndpointDefinition,
    /// Unique to this reading of the definition, so that a topology can tell when the definition has changed.
    pub generation: u64,
    pub source: Option<Arc<dyn Source>>,
    pub description: String,
    pub fields: Vec<Field>,
    pub warnings: Vec<api::Problem>,
}

impl PlannedDefinition {
    pub fn is_published(&self) -> bool {
        self.definition.connector.info().key == PUBLISHED
    }

    pub fn has_spool(&self) -> bool {
        self.source.as_ref().is_some_and(|source| source.info().recovery == Recovery::Spools)
    }
}

/// Collects the names between braces, as in a topic or a template.
fn placeholders_in(settings: &Value, found: &mut BTreeSet<String>) {
    match settings {
        Value::String(text) => {
            let names = text.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
            found.extend(names.filter(|name| !name.contains('"')).map(String::from));
        }
        Value::Array(items) => items.iter().for_each(|item| placeholders_in(item, found)),
        Value::Object(entries) => entries.values().for_each(|value| placeholders_in(value, found)),
        _ => {}
    }
}

/// Returns the fields that a destination declares, or else text fields that would satisfy its placeholders.
pub(super) fn fields_to_try(definition: &EndpointDefinition) -> Vec<Field> {
    definition.fields.clone().unwrap_or_else(|| {
        let mut names = BTreeSet::from(["value".to_owned()]);
        placeholders_in(&definition.settings, &mut names);
        names.into_iter().map(|name| Field::new(name, contextor_model::Kind::Text)).collect()
    })
}

impl Host {
    /// May block.
    pub(crate) fn read_definition(
        &self,
        owner: &Owner,
        kind: ItemKind,
        name: &str,
        yaml: &str,
    ) -> Result<EndpointDefinition> {
        let direction = if kind == ItemKind::Source { Direction::Source } else { Direction::Destination };
        let (hosting, connectors) = (owner.hosting(&self.store)?, connectors::for_definition(&self.allowed));
        let read = EndpointDefinition::read(direction, name, yaml, &hosting, &connectors);
        let mut definition = read.map_err(|diagnostics| owner.invalid_text(&diagnostics, name))?;
        self.hide_data_folder(&mut definition.secrets);
        // Each topology keeps its own offsets, and the members of a consumer group would split the rows among them.
        let ConnectorInfo { key, session_settings, .. } = definition.connector.info();
        if session_settings.contains(&GROUP) && definition.settings[key].get(GROUP).is_some() {
            let problem = Problem::error("a named source cannot have a `group`").at([key, GROUP]);
            let problem = problem.cure("Leave it out: each topology reads it all.");
            return Err(owner.invalid_text(&definition.locate(vec![problem]), name));
        }
        Ok(definition)
    }

    pub(super) async fn define(
        self: &Arc<Self>,
        owner: &Arc<Owner>,
        kind: ItemKind,
        name: &str,
        yaml: &str,
    ) -> Result<Arc<PlannedDefinition>> {
        static GENERATIONS: AtomicU64 = AtomicU64::new(0);
        let (host, owner, name, yaml) = (self.clone(), owner.clone(), name.to_owned(), yaml.to_owned());
        blocking(move || {
            let definition = host.read_definition(&owner, kind, &name, &yaml)?;
            let (connector, settings) = (&definition.connector, definition.settings.clone());
            let refuse = |problems| owner.invalid_text(&definition.locate(problems), &name);
            let (source, description, fields, warnings) = if kind == ItemKind::Source {
                let context = SourceContext::unnamed(definition.defaults.time.as_deref());
                let source = connector.plan_source(settings, context).map_err(refuse)?;
                let (info, warnings) = (source.info(), source.warnings());
                let absent = absent_fields(&definition, &info.fields);
                if !absent.is_empty() {
                    return Err(refuse(absent));
                }
                (Some(source.clone()), info.description.join("; "), info.fields.clone(), warnings)
            } else {
                let sink = connector.plan_sink(settings, SinkContext::of(&fields_to_try(&definition)));
                let description = sink.map_err(refuse)?.info().description.clone();
                (None, description, definition.fields.clone().unwrap_or_default(), Vec::new())
            };
            let warnings = problems_of(&definition.locate(warnings), owner.workspace.root(), &name);
            let (description, generation) =
                (definition.secrets.hide(&description), GENERATIONS.fetch_add(1, Relaxed));
            Ok(Arc::new(PlannedDefinition { definition, generation, source, description, fields, warnings }))
        })
        .await
    }
}

fn absent_fields(definition: &EndpointDefinition, fields: &[Field]) -> Vec<Problem> {
    let known = || fields.iter().map(|field| field.name.as_str());
    let key = definition.defaults.key.iter().flatten().map(|name| ("key", name));
    let named = key.chain(definition.defaults.time.iter().map(|name| ("time", name)));
    let absent = named.filter(|(_, name)| find_field(fields, name).is_none()).map(|(setting, name)| {
        Problem::error(format!("there is no field `{name}`"))
            .suggest(name, known(), format!("It has {}.", quoted_list(known())))
            .at([setting])
    });
    absent.collect()
}
