//! The `amqp` source and sink, for RabbitMQ.

mod confirms;
mod consumer;
mod delivery;
mod destination;
mod publisher;
mod redelivery;
mod session;
mod settings;
mod sink;
mod socket;
mod source;
mod state;
mod utf8;

use contextor_formats::settings::parse;
use contextor_model::connector::{
    Connector, ConnectorInfo, Planned, Sink, SinkContext, Source, SourceContext, settings_schema,
};
use serde_json::Value;

pub struct AmqpConnector;

impl Connector for AmqpConnector {
    fn info(&self) -> ConnectorInfo {
        ConnectorInfo {
            source_schema: Some(settings_schema::<source::Settings>),
            sink_schema: Some(settings_schema::<sink::Settings>),
            address_settings: &["url", "exchange", "queue", "routing_key"],
            ..ConnectorInfo::new("amqp")
        }
    }

    fn plan_source(&self, settings: Value, _: SourceContext<'_>) -> Planned<dyn Source> {
        source::plan(parse(settings)?)
    }

    fn plan_sink(&self, settings: Value, context: SinkContext<'_>) -> Planned<dyn Sink> {
        sink::plan(parse(settings)?, context)
    }
}
