//! The `mqtt` source and sink. Each has a connection of its own.

mod client;
mod settings;
mod sink;
mod source;

use contextor_formats::settings::parse;
use contextor_model::connector::{
    Connector, ConnectorInfo, Planned, Sink, SinkContext, Source, SourceContext, settings_schema,
};
use serde_json::Value;

use self::settings::{SinkSettings, SourceSettings};

pub struct MqttConnector;

impl Connector for MqttConnector {
    fn info(&self) -> ConnectorInfo {
        ConnectorInfo {
            source_schema: Some(settings_schema::<SourceSettings>),
            sink_schema: Some(settings_schema::<SinkSettings>),
            address_settings: &["url", "topic", "client_id"],
            session_settings: &["client_id"],
            ..ConnectorInfo::new("mqtt")
        }
    }

    fn plan_source(&self, settings: Value, _: SourceContext<'_>) -> Planned<dyn Source> {
        source::plan(parse(settings)?)
    }

    fn plan_sink(&self, settings: Value, context: SinkContext<'_>) -> Planned<dyn Sink> {
        sink::plan(parse(settings)?, context)
    }
}
