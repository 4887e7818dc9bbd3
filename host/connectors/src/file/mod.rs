//! The `file` source and sink, which also serve standard input and output.

mod chunker;
mod pipe;
mod place;
mod reader;
#[cfg(test)]
mod reader_tests;
mod sink;
mod source;
mod text;

use contextor_model::connector::{
    Connector, Planned, Sink, SinkContext, Source, SourceContext, settings_schema,
};
use serde_json::Value;

use crate::settings::parse;

pub struct FileConnector;

impl Connector for FileConnector {
    fn key(&self) -> &'static str {
        "file"
    }

    fn source_schema(&self) -> Option<Value> {
        Some(settings_schema::<source::Settings>())
    }

    fn sink_schema(&self) -> Option<Value> {
        Some(settings_schema::<sink::Settings>())
    }

    fn plan_source(&self, settings: Value, context: SourceContext<'_>) -> Planned<dyn Source> {
        source::plan(parse(settings)?, context)
    }

    fn plan_sink(&self, settings: Value, context: SinkContext<'_>) -> Planned<dyn Sink> {
        sink::plan(parse(settings)?, context)
    }
}
