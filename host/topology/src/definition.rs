//! Reads a source or a destination that a server stores by itself, and that topologies refer to by name.

use std::sync::Arc;

use contextor_model::connector::{Connector, SourceDefaults};
use contextor_model::{Field, Problem};
use serde_json::Value;

use crate::diagnostics::Diagnostics;
use crate::document::{Diagnostic, Document};
use crate::hosting::{self, OwnerContext};
use crate::interpolation::Interpolator;
use crate::planner::{EndpointReader, EndpointSettings, zone_of};
use crate::secrets::Secrets;
use crate::spec::{DestinationSpec, SourceSpec};
use crate::variables::Variables;
use crate::workspace::PathResolver;
use crate::yaml::{self, Entry, Node};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Source,
    Destination,
}

/// A named source or destination whose settings fit their schema. The connector has not checked them yet.
pub struct EndpointDefinition {
    pub connector: Arc<dyn Connector>,
    pub settings: Value,
    /// For a source: the key and the time that hold unless a topology sets its own.
    pub defaults: SourceDefaults,
    /// For a destination: the fields that rows must have, if it declares any.
    pub fields: Option<Vec<Field>>,
    pub secrets: Secrets,
    document: Arc<Document>,
    entry: Entry,
}

impl EndpointDefinition {
    /// `text` is what would stand under a source's or a sink's name in a topology.
    pub fn read(
        direction: Direction,
        name: &str,
        text: &str,
        owner: &OwnerContext,
        connectors: &[Arc<dyn Connector>],
    ) -> Result<Self, Vec<Diagnostic>> {
        let (root, mut diagnostics, mut secrets) = parse(name, text, owner).map_err(|it| vec![*it])?;
        secrets.add_from_endpoint(&root);
        owner.hide_root(&mut secrets);
        let document = diagnostics.own_document().clone();

        let entry = Entry { key: name.into(), key_span: root.span.start..root.span.start, value: root };
        for setting in
            ["history", "without_time", "order"].into_iter().filter_map(|key| entry.value.entry(key))
        {
            let problem = Problem::error(format!("`{}` is for each topology to say", setting.key));
            diagnostics
                .add(&setting.key_span, problem.cure(format!("Put it there, beside `source: {name}`.")));
        }
        let resolver = PathResolver::of(&document.path, Some(&owner.workspace));
        let mut reader = EndpointReader {
            entry: &entry,
            noun: "source",
            connectors,
            resolver,
            diagnostics: &mut diagnostics,
        };
        let read = match direction {
            Direction::Source => {
                reader.settings::<SourceSpec>(|it| it.info().source_schema()).map(|settings| {
                    let EndpointSettings {
                        connector,
                        own: SourceSpec { key, time, max_ahead, .. },
                        connector_settings,
                    } = settings;
                    let zone = connector_settings.as_ref().and_then(|it| zone_of(it, time.as_deref()));
                    (connector, connector_settings, SourceDefaults { key, time, max_ahead, zone }, None)
                })
            }
            Direction::Destination => {
                reader.noun = "destination";
                reader.settings::<DestinationSpec>(|it| it.info().sink_schema()).map(|settings| {
                    let field = |(name, kind)| Field::new(name, kind);
                    let fields = settings.own.fields.map(|fields| fields.into_iter().map(field).collect());
                    (settings.connector, settings.connector_settings, SourceDefaults::default(), fields)
                })
            }
        };
        match read {
            Some((connector, Some(settings), defaults, fields)) if diagnostics.errors() == 0 => {
                Ok(EndpointDefinition { connector, settings, defaults, fields, secrets, document, entry })
            }
            _ => Err(diagnostics.finish(&secrets)),
        }
    }

    /// Finds the lines of problems whose paths start inside the definition's settings.
    pub fn locate(&self, problems: Vec<Problem>) -> Vec<Diagnostic> {
        let mut diagnostics = Diagnostics::new(self.document.clone());
        problems.into_iter().for_each(|problem| diagnostics.add(&self.entry.locate(&problem.path), problem));
        diagnostics.finish(&self.secrets)
    }
}

/// Returns a definition's tree with its secrets filled in, the problems so far, and the secrets that it uses.
pub fn parse(
    name: &str,
    text: &str,
    owner: &OwnerContext,
) -> Result<(Node, Diagnostics, Secrets), Box<Diagnostic>> {
    let document = owner.document(name, text)?;
    let mut root = yaml::parse(&document)?;
    let (mut diagnostics, variables) = (Diagnostics::new(document), Variables::hosted(owner));
    let mut interpolator = Interpolator::new(&root, &variables, &mut diagnostics);
    // In a topology, these settings would be two levels down.
    interpolator.fill(&mut root, 2);
    let secrets = interpolator.secrets;
    hosting::refuse_in_endpoint(&root, &mut diagnostics);
    Ok((root, diagnostics, secrets))
}
