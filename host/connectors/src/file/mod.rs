//! The `file` source and sink, which also serve standard input and output.

mod location;
mod pipe;
mod sink;
mod source;

use contextor_formats::settings::parse;
use contextor_model::connector::{
    Connector, ConnectorInfo, Planned, Sink, SinkContext, Source, SourceContext, settings_schema,
};
use serde_json::Value;

pub struct FileConnector;

impl Connector for FileConnector {
    fn info(&self) -> ConnectorInfo {
        ConnectorInfo {
            source_schema: Some(settings_schema::<source::Settings>),
            sink_schema: Some(settings_schema::<sink::Settings>),
            address_settings: &["file"],
            has_history: true,
            ..ConnectorInfo::new("file")
        }
    }

    fn plan_source(&self, settings: Value, context: SourceContext<'_>) -> Planned<dyn Source> {
        source::plan(parse(settings)?, context)
    }

    fn plan_sink(&self, settings: Value, context: SinkContext<'_>) -> Planned<dyn Sink> {
        sink::plan(parse(settings)?, context)
    }
}
