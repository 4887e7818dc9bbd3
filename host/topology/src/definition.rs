//! A source or a destination that is defined by itself, for topologies to name.

use std::sync::Arc;

use contextor_model::connector::{Connector, SourceDefaults};
use contextor_model::{Field, Problem};
use serde_json::Value;

use crate::document::{Diagnostic, Diagnostics, Document};
use crate::fence::Home;
use crate::filler::Filler;
use crate::planner::{End, Settings, zone_of};
use crate::spec::{DestinationSpec, SourceSpec};
use crate::yaml::{self, Entry, Node};
use crate::{Hosting, Secrets, Variables, hosting};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Source,
    Destination,
}

/// Its settings fit their schema. Whether they make sense is for the connector to say.
pub struct Definition {
    pub connector: Arc<dyn Connector>,
    pub settings: Value,
    /// For a source.
    pub usual: SourceDefaults,
    /// For a destination, if it takes only these.
    pub fields: Option<Vec<Field>>,
    pub secrets: Secrets,
    document: Arc<Document>,
    entry: Entry,
}

impl Definition {
    /// `text` is what would stand under a source's or a sink's name in a topology.
    pub fn read(
        direction: Direction,
        name: &str,
        text: &str,
        hosting: &Hosting,
        connectors: &[Arc<dyn Connector>],
    ) -> Result<Self, Vec<Diagnostic>> {
        let (document, mut root) =
            hosting.document(name, text).and_then(yaml::parse).map_err(|it| vec![*it])?;
        let (mut diagnostics, variables) = (Diagnostics::new(document.clone()), Variables::hosted(hosting));
        let mut filler = Filler::new(&root, &variables, &mut diagnostics);
        filler.fill(&mut root, 2);
        let mut secrets = filler.secrets(&Node { span: 0..0, content: yaml::Content::Broken });
        secrets.add_from_end(&root);
        hosting.hide_root(&mut secrets);
        hosting::refuse_in_end(&root, &mut diagnostics);

        let entry = Entry { key: name.into(), key_span: root.span.start..root.span.start, value: root };
        for setting in
            ["history", "without_time", "order"].into_iter().filter_map(|key| entry.value.entry(key))
        {
            let problem = Problem::error(format!("`{}` is for each topology to say", setting.key));
            diagnostics
                .add(&setting.key_span, problem.cure(format!("Put it there, beside `source: {name}`.")));
        }
        let home = Home::of(&document.path, Some(&hosting.fence));
        let mut end = End { entry: &entry, noun: "source", connectors, home, diagnostics: &mut diagnostics };
        let read = match direction {
            Direction::Source => end.settings::<SourceSpec>(|it| it.info().source_schema()).map(|settings| {
                let Settings { connector, own: SourceSpec { key, time, max_ahead, .. }, connector_settings } =
                    settings;
                let zone = connector_settings.as_ref().and_then(|it| zone_of(it, time.as_deref()));
                (connector, connector_settings, SourceDefaults { key, time, max_ahead, zone }, None)
            }),
            Direction::Destination => {
                end.noun = "destination";
                end.settings::<DestinationSpec>(|it| it.info().sink_schema()).map(|settings| {
                    let field = |(name, kind)| Field::new(name, kind);
                    let fields = settings.own.fields.map(|fields| fields.into_iter().map(field).collect());
                    (settings.connector, settings.connector_settings, SourceDefaults::default(), fields)
                })
            }
        };
        match read {
            Some((connector, Some(settings), usual, fields)) if diagnostics.errors() == 0 => {
                Ok(Definition { connector, settings, usual, fields, secrets, document, entry })
            }
            _ => Err(diagnostics.finish(&secrets)),
        }
    }

    /// For problems whose paths start inside its settings.
    pub fn locate(&self, problems: Vec<Problem>) -> Vec<Diagnostic> {
        let mut diagnostics = Diagnostics::new(self.document.clone());
        problems.into_iter().for_each(|problem| diagnostics.add(&self.entry.locate(&problem.path), problem));
        diagnostics.finish(&self.secrets)
    }
}
