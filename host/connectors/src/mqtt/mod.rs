//! The `mqtt` source and sink. Each has a connection of its own.

mod client;
mod settings;
mod sink;
mod source;

use contextor_model::connector::{
    Connector, Planned, Sink, SinkContext, Source, SourceContext, settings_schema,
};
use serde_json::Value;

use self::settings::{SinkSettings, SourceSettings};
use crate::settings::parse;

pub struct MqttConnector;

impl Connector for MqttConnector {
    fn key(&self) -> &'static str {
        "mqtt"
    }

    fn source_schema(&self) -> Option<Value> {
        Some(settings_schema::<SourceSettings>())
    }

    fn sink_schema(&self) -> Option<Value> {
        Some(settings_schema::<SinkSettings>())
    }

    fn plan_source(&self, settings: Value, _: SourceContext<'_>) -> Planned<dyn Source> {
        source::plan(parse(settings)?)
    }

    fn plan_sink(&self, settings: Value, context: SinkContext<'_>) -> Planned<dyn Sink> {
        sink::plan(parse(settings)?, context)
    }
}
