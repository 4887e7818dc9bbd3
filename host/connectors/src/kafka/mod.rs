//! The `kafka` source and sink, and the [`client`] that they share with `contextor-cluster`.
//!
//! librdkafka's calls block, and so does dropping a client, so every client lives on a thread of its own.
//!
//! A cluster reads a source's partitions one by one, and writes a sink's rows in its own transactions. It gets the
//! checked settings for that from [`KafkaSourceConfig::plan`] and [`KafkaSinkConfig::plan`].

pub mod client;
mod sink;
mod source;

use std::sync::Arc;

use contextor_model::connector::{
    Connector, ConnectorInfo, Error, Planned, Sink, SinkContext, Source, SourceContext, settings_schema,
};
use serde_json::Value;

pub use self::sink::{KafkaSinkConfig, RecordEncoder, Rows, TopicCache};
pub use self::source::{KafkaSourceConfig, PartitionSubset};

/// The connector's key in a topology.
pub const KEY: &str = "kafka";

#[derive(Default)]
pub struct KafkaConnector {
    /// Whether a source with a `group` joins that consumer group, and reads only the partitions assigned to it, even
    /// in a run that keeps state. Otherwise such a run reads every partition, since its state must cover them all,
    /// and only commits offsets to the group. Set this when the run keeps state by default, without being asked to.
    pub joins_group_with_state: bool,
}

impl Connector for KafkaConnector {
    fn info(&self) -> ConnectorInfo {
        ConnectorInfo {
            source_schema: Some(settings_schema::<source::Settings>),
            sink_schema: Some(settings_schema::<sink::Settings>),
            address_settings: &["brokers", "topic", "group"],
            session_settings: &["group"],
            ..ConnectorInfo::new(KEY)
        }
    }

    fn plan_source(&self, settings: Value, _: SourceContext<'_>) -> Planned<dyn Source> {
        let mut config = KafkaSourceConfig::plan(settings)?;
        config.joins_group_with_state = self.joins_group_with_state;
        Ok(Arc::new(source::KafkaSource::new(config)))
    }

    fn plan_sink(&self, settings: Value, context: SinkContext<'_>) -> Planned<dyn Sink> {
        Ok(Arc::new(sink::KafkaSink::new(KafkaSinkConfig::plan(settings, context)?)))
    }
}

/// Starts a thread that is never joined, so that a call which hangs on a broker cannot delay a stop.
fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<(), Error> {
    let span = tracing::Span::current();
    let spawned = std::thread::Builder::new().name(name.into()).spawn(move || span.in_scope(work));
    spawned.map(drop).map_err(|cause| Error::Io { action: "start a thread".into(), cause })
}
