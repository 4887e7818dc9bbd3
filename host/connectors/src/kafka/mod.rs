//! The `kafka` source and sink. librdkafka's calls block, and so does dropping a client, so every client
//! lives on a thread of its own.

mod cluster;
mod contact;
pub mod fabric;
mod properties;
mod sink;
mod source;

use contextor_model::connector::{
    Connector, ConnectorInfo, Error, Planned, Sink, SinkContext, Source, SourceContext, settings_schema,
};
use serde_json::Value;

use contextor_formats::settings::parse;

#[derive(Default)]
pub struct KafkaConnector {
    /// A source with a `group` shares its partitions with the group's other members even in a run that keeps state.
    pub always_joins: bool,
}

impl Connector for KafkaConnector {
    fn info(&self) -> ConnectorInfo {
        ConnectorInfo {
            source_schema: Some(settings_schema::<source::Settings>),
            sink_schema: Some(settings_schema::<sink::Settings>),
            address_settings: &["brokers", "topic", "group"],
            session_settings: &["group"],
            ..ConnectorInfo::new("kafka")
        }
    }

    fn plan_source(&self, settings: Value, _: SourceContext<'_>) -> Planned<dyn Source> {
        source::plan(parse(settings)?, self.always_joins)
    }

    fn plan_sink(&self, settings: Value, context: SinkContext<'_>) -> Planned<dyn Sink> {
        sink::plan(parse(settings)?, context)
    }
}

/// Nobody joins the thread, so that a call which hangs on a broker cannot hold up a stop.
fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<(), Error> {
    let span = tracing::Span::current();
    let spawned = std::thread::Builder::new().name(name.into()).spawn(move || span.in_scope(work));
    spawned.map(drop).map_err(|cause| Error::Io { action: "start a thread".into(), cause })
}
