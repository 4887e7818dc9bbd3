//! The `amqp` source and sink, for RabbitMQ.

mod broker;
mod consumer;
mod destination;
mod incoming;
mod memory;
mod publisher;
mod redelivery;
mod round;
mod session;
mod sink;
mod socket;
mod source;
mod utf8;

use contextor_model::connector::{
    Connector, ConnectorInfo, Planned, Sink, SinkContext, Source, SourceContext, settings_schema,
};
use serde_json::Value;

use contextor_formats::settings::parse;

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
