//! The `http` source, which takes requests, and the `http` sink, which makes them.

mod sink;
mod source;

use contextor_formats::settings::parse;
use contextor_model::connector::{
    Connector, ConnectorInfo, Planned, Sink, SinkContext, Source, SourceContext, settings_schema,
};
use serde_json::Value;

pub use self::source::{HttpListener, ServerTls, TimeoutPolicy};

pub struct HttpConnector;

impl Connector for HttpConnector {
    fn info(&self) -> ConnectorInfo {
        ConnectorInfo {
            source_schema: Some(settings_schema::<source::Settings>),
            sink_schema: Some(settings_schema::<sink::Settings>),
            // The last two are headers by which some services choose the destination. State folders are labelled by this list.
            address_settings: &["url", "listen", "path", "org", "bucket"],
            ..ConnectorInfo::new("http")
        }
    }

    fn plan_source(&self, settings: Value, _: SourceContext<'_>) -> Planned<dyn Source> {
        source::plan(parse(settings)?)
    }

    fn plan_sink(&self, settings: Value, context: SinkContext<'_>) -> Planned<dyn Sink> {
        sink::plan(parse(settings)?, context)
    }
}
