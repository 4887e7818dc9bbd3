//! What is planned in place of a source whose rows will be played to it.

use std::sync::Arc;

use contextor_model::connector::{
    BoxFuture, Chunk, Connector, ConnectorInfo, Error, Feed, Message, Planned, Recovery, STANDARD, Sink,
    SinkContext, Source, SourceContext, SourceInfo,
};
use contextor_model::{Field, Kind};
use serde_json::Value;

const FILE: &str = "file";

pub struct StandIn {
    info: SourceInfo,
    /// If that could be planned.
    original: Option<Arc<dyn Source>>,
}

impl StandIn {
    pub fn of(original: Arc<dyn Source>) -> Self {
        let SourceInfo { fields, is_live, is_endless, defaults, reads_messages, .. } =
            original.info().clone();
        let info =
            SourceInfo { is_endless, defaults, reads_messages, ..StandIn::with_fields(fields, is_live).info };
        StandIn { info, original: Some(original) }
    }

    pub(crate) fn with_fields(fields: Vec<Field>, is_live: bool) -> Self {
        let info = SourceInfo::new(fields, vec!["a stand-in".into()], Vec::new(), Recovery::Never);
        StandIn { info: SourceInfo { is_live, ..info }, original: None }
    }

    pub(crate) fn with_liveness(self, is_live: bool) -> Self {
        StandIn { info: SourceInfo { is_live, ..self.info }, ..self }
    }
}

impl Source for StandIn {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn decode(&self, messages: &[Message]) -> Vec<Chunk> {
        self.original.as_ref().map(|original| original.decode(messages)).unwrap_or_default()
    }

    fn run(&self, _: Feed) -> BoxFuture<'static, Result<(), Error>> {
        Box::pin(async { Ok(()) })
    }
}

/// One of a topology's sources, before it is planned.
pub struct Role<'a> {
    pub name: &'a str,
    pub settings: &'a Value,
    pub context: SourceContext<'a>,
    connector: &'a dyn Connector,
}

impl Role<'_> {
    /// Of all connectors, only this one looks at its input while it is planned.
    pub fn is_file(&self) -> bool {
        self.connector.info().key == FILE
    }

    pub fn is_standard_input(&self) -> bool {
        self.settings[FILE] == STANDARD
    }

    pub fn is_live_file(&self) -> bool {
        self.settings["follow"] == true || self.is_standard_input() && self.context.time.is_none()
    }

    pub fn declared_fields(&self) -> Option<Vec<Field>> {
        let field = |(name, setting): (&String, &Value)| {
            let kind: Kind = serde_json::from_value(setting.get("type").unwrap_or(setting).clone()).ok()?;
            Some(Field::new(name, kind))
        };
        self.settings["fields"].as_object()?.iter().map(field).collect()
    }

    pub fn original(&self) -> Planned<dyn Source> {
        self.connector.plan_source(self.settings.clone(), self.context)
    }
}

/// Chooses what stands for each source.
pub trait Casting: Send + Sync {
    fn cast(&self, role: Role) -> Planned<dyn Source>;
}

pub fn recast(
    connectors: &[Arc<dyn Connector>],
    casting: &Arc<impl Casting + 'static>,
) -> Vec<Arc<dyn Connector>> {
    let recast = |connector: &Arc<_>| {
        Arc::new(Recast { connector: Arc::clone(connector), casting: casting.clone() }) as _
    };
    connectors.iter().map(recast).collect()
}

struct Recast {
    connector: Arc<dyn Connector>,
    casting: Arc<dyn Casting>,
}

impl Connector for Recast {
    fn info(&self) -> ConnectorInfo {
        self.connector.info()
    }

    fn plan_source(&self, settings: Value, context: SourceContext<'_>) -> Planned<dyn Source> {
        match context.name {
            Some(name) => {
                self.casting.cast(Role { name, settings: &settings, context, connector: &*self.connector })
            }
            None => self.connector.plan_source(settings, context),
        }
    }

    fn plan_sink(&self, settings: Value, context: SinkContext<'_>) -> Planned<dyn Sink> {
        self.connector.plan_sink(settings, context)
    }
}
