//! Finds the connector of a source or a sink, and separates the connector's settings from the planner's own.

use std::sync::Arc;

use contextor_model::Problem;
use contextor_model::connector::{Connector, settings_schema};
use contextor_model::wording::{closest, quoted_list};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::conform::{PathMode, Subject, conform};
use crate::diagnostics::Diagnostics;
use crate::workspace::PathResolver;
use crate::yaml::Entry;

pub struct EndpointReader<'a> {
    pub entry: &'a Entry,
    /// What messages call the endpoint, such as "source". If the entry's key is no name, this is the whole title.
    pub noun: &'a str,
    pub connectors: &'a [Arc<dyn Connector>],
    pub resolver: PathResolver<'a>,
    pub diagnostics: &'a mut Diagnostics,
}

pub struct EndpointSettings<T> {
    pub connector: Arc<dyn Connector>,
    pub own: T,
    /// None if any of them is invalid, since the connector would only misread the rest.
    pub connector_settings: Option<Value>,
}

impl EndpointReader<'_> {
    fn title(&self) -> String {
        if self.noun.contains('`') { self.noun.into() } else { format!("{} `{}`", self.noun, self.entry.key) }
    }

    pub fn settings<T: DeserializeOwned + JsonSchema>(
        &mut self,
        schema_of: impl Fn(&dyn Connector) -> Option<Value>,
    ) -> Option<EndpointSettings<T>> {
        let (connector, mut schema) = self.connector(schema_of)?;
        let own_schema = settings_schema::<T>();
        let own_properties = own_schema["properties"].as_object()?;
        schema["properties"].as_object_mut()?.extend(own_properties.clone());
        let required = [&schema, &own_schema].into_iter().filter_map(|schema| schema["required"].as_array());
        schema["required"] = required.flatten().cloned().collect();

        let (Entry { key_span, value, .. }, subject) =
            (self.entry, Subject { name: &self.title(), noun: "setting" });
        let conformed = conform(value, key_span, &schema, &subject, PathMode::Resolve(self.resolver));
        conformed.problems.into_iter().for_each(|(span, problem)| self.diagnostics.add(&span, problem));
        let Value::Object(all) = conformed.value? else { return None };
        let (own, rest): (serde_json::Map<_, _>, _) =
            all.into_iter().partition(|(key, _)| own_properties.contains_key(key));
        let own = serde_json::from_value(own.into());
        let own =
            own.map_err(|error| self.diagnostics.add(key_span, Problem::error(error.to_string()))).ok()?;
        let is_valid = conformed
            .invalid_keys
            .iter()
            .all(|key| own_properties.contains_key(key) || schema["properties"].get(key).is_none());
        Some(EndpointSettings { connector, own, connector_settings: is_valid.then_some(Value::Object(rest)) })
    }

    fn connector(
        &mut self,
        schema_of: impl Fn(&dyn Connector) -> Option<Value>,
    ) -> Option<(Arc<dyn Connector>, Value)> {
        let node = &self.entry.value;
        let usable = self
            .connectors
            .iter()
            .filter_map(|connector| Some((connector.clone(), schema_of(&**connector)?)));
        let (mut named, others): (Vec<_>, Vec<_>) =
            usable.partition(|(connector, _)| node.entry(connector.info().key).is_some());
        let problem = match &named[..] {
            [_] => return named.pop(),
            [] if node.is_broken() => return None,
            [] => {
                // A connector without settings exists only to say that it cannot be used, so it is not offered.
                let offered =
                    || others.iter().filter(|(it, schema)| schema["properties"].get(it.info().key).is_some());
                let keys = || offered().map(|(connector, _)| connector.info().key);
                let problem =
                    Problem::error(format!("{} needs one of {}", self.title(), quoted_list(keys())));
                let mut entries =
                    node.entries().iter().filter(|entry| entry.key != "fields" && entry.key != "time");
                match entries.find_map(|entry| Some((&entry.key, closest(&entry.key, keys())?))) {
                    Some((written, meant)) => problem.cure(format!("Did you mean `{meant}`?")).at([written]),
                    None => problem.cure("For example, `file: readings.csv`."),
                }
            }
            [(first, _), (second, _), ..] => Problem::error(format!(
                "{} has both `{}` and `{}`",
                self.title(),
                first.info().key,
                second.info().key
            ))
            .cure(if self.noun.contains('`') {
                "Keep one.".into()
            } else {
                format!("Give each its own {}.", self.noun)
            })
            .at([second.info().key]),
        };
        self.diagnostics.add(&self.entry.locate(&problem.path), problem);
        None
    }
}
