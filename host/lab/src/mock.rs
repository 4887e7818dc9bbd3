//! Mock sources, which have a real source's fields but read nothing: the engine plays rows in their place.

use std::sync::Arc;

use contextor_model::connector::{
    BoxFuture, Chunk, Connector, ConnectorInfo, Error, Feed, Message, Planned, Recovery, STANDARD, Sink,
    SinkContext, Source, SourceContext, SourceInfo,
};
use contextor_model::{Field, Kind};
use serde_json::Value;

const FILE: &str = "file";

pub struct MockSource {
    info: SourceInfo,
    /// The real source, if it could be planned.
    original: Option<Arc<dyn Source>>,
}

impl MockSource {
    pub fn of(original: Arc<dyn Source>) -> Self {
        let SourceInfo { fields, is_live, is_endless, defaults, reads_messages, .. } =
            original.info().clone();
        let info = SourceInfo {
            is_endless,
            defaults,
            reads_messages,
            ..MockSource::with_fields(fields, is_live).info
        };
        MockSource { info, original: Some(original) }
    }

    pub(crate) fn with_fields(fields: Vec<Field>, is_live: bool) -> Self {
        let info = SourceInfo::new(fields, vec!["a stand-in".into()], Vec::new(), Recovery::Never);
        MockSource { info: SourceInfo { is_live, is_mock: true, ..info }, original: None }
    }

    pub(crate) fn with_liveness(self, is_live: bool) -> Self {
        MockSource { info: SourceInfo { is_live, ..self.info }, ..self }
    }
}

impl Source for MockSource {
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

/// One of a topology's sources, as the planner asks for it.
pub struct SourceRequest<'a> {
    pub name: &'a str,
    pub settings: &'a Value,
    pub context: SourceContext<'a>,
    connector: &'a dyn Connector,
}

impl SourceRequest<'_> {
    /// Only the `file` connector looks at its input while it is planned.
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

/// Chooses a mock or the real source for each source of the topology.
pub trait SourceFactory: Send + Sync {
    fn source_for(&self, request: SourceRequest) -> Planned<dyn Source>;
}

/// Wraps the connectors, so that `factory` plans their sources.
pub fn with_mock_sources(
    connectors: &[Arc<dyn Connector>],
    factory: &Arc<impl SourceFactory + 'static>,
) -> Vec<Arc<dyn Connector>> {
    let wrap = |connector: &Arc<_>| {
        Arc::new(MockingConnector { connector: Arc::clone(connector), factory: factory.clone() }) as _
    };
    connectors.iter().map(wrap).collect()
}

struct MockingConnector {
    connector: Arc<dyn Connector>,
    factory: Arc<dyn SourceFactory>,
}

impl Connector for MockingConnector {
    fn info(&self) -> ConnectorInfo {
        self.connector.info()
    }

    fn plan_source(&self, settings: Value, context: SourceContext<'_>) -> Planned<dyn Source> {
        match context.name {
            Some(name) => self.factory.source_for(SourceRequest {
                name,
                settings: &settings,
                context,
                connector: &*self.connector,
            }),
            None => self.connector.plan_source(settings, context),
        }
    }

    fn plan_sink(&self, settings: Value, context: SinkContext<'_>) -> Planned<dyn Sink> {
        self.connector.plan_sink(settings, context)
    }
}
