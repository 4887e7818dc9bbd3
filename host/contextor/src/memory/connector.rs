//! The `memory` connector, through which a topology names the sources and sinks that a program has added.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use contextor_model::Problem;
use contextor_model::connector::{
    Connector, ConnectorInfo, Planned, Sink, SinkContext, Source, SourceContext, settings_schema,
};
use contextor_model::plan::{Part, Plan};
use contextor_model::wording::quoted_list;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::channel::{Channel, ChannelUse};
use super::sink::{self, BatchReceiver};
use super::source::{BatchSender, BoundedSource, StreamSource};
use crate::error::Error;

const KEY: &str = "memory";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Settings {
    /// The name under which the program has added the source or the sink.
    memory: String,
}

#[derive(Default)]
pub struct MemoryConnector {
    sources: Registry<dyn Source>,
    sinks: Registry<dyn Sink>,
}

/// What the program has added, by name. A bounded source has no channel.
type Registry<T> = Mutex<BTreeMap<String, (Arc<T>, Option<Arc<Channel>>)>>;

impl MemoryConnector {
    pub fn add_batches(
        &self,
        name: &str,
        schema: &Schema,
        batches: impl IntoIterator<Item = RecordBatch>,
    ) -> Result<(), Error> {
        let source = BoundedSource::new(name, schema, batches)?;
        self.sources.lock().insert(name.into(), (Arc::new(source), None));
        Ok(())
    }

    pub fn add_stream(&self, name: &str, schema: &Schema) -> Result<BatchSender, Error> {
        let (source, channel, sender) = StreamSource::new(name, schema)?;
        self.sources.lock().insert(name.into(), (Arc::new(source), Some(channel)));
        Ok(sender)
    }

    pub fn add_sink(&self, name: &str) -> BatchReceiver {
        let (sink, channel, receiver) = sink::channel(name);
        self.sinks.lock().insert(name.into(), (Arc::new(sink), Some(channel)));
        receiver
    }

    /// Lists the channels that a plan uses. Nothing may have been added since the plan was made.
    pub fn channels_of(&self, plan: &Plan) -> Vec<ChannelUse> {
        let channel_of = |part: &Part| match part {
            Part::Source(it) if it.connector == KEY => {
                self.sources.lock().get(it.transport.as_str()?)?.1.clone()
            }
            Part::Sink(it) if it.connector == KEY => self.sinks.lock().get(it.transport.as_str()?)?.1.clone(),
            _ => None,
        };
        plan.parts
            .iter()
            .filter_map(|part| Some(ChannelUse { channel: channel_of(part)?, part: part.clone() }))
            .collect()
    }
}

impl Connector for MemoryConnector {
    fn info(&self) -> ConnectorInfo {
        ConnectorInfo {
            source_schema: Some(settings_schema::<Settings>),
            sink_schema: Some(settings_schema::<Settings>),
            has_history: true,
            ..ConnectorInfo::new(KEY)
        }
    }

    fn plan_source(&self, settings: Value, _: SourceContext<'_>) -> Planned<dyn Source> {
        find(&self.sources, "source", settings)
    }

    fn plan_sink(&self, settings: Value, _: SinkContext<'_>) -> Planned<dyn Sink> {
        find(&self.sinks, "sink", settings)
    }
}

fn find<T: ?Sized>(added: &Registry<T>, noun: &str, settings: Value) -> Planned<T> {
    let Settings { memory: name } = contextor_formats::settings::parse(settings)?;
    let added = added.lock();
    added.get(&name).map(|(planned, _)| planned.clone()).ok_or_else(|| {
        let names = || added.keys().map(String::as_str);
        let problem = Problem::error(format!("the program has added no {noun} `{name}`")).at([KEY]);
        vec![problem.suggest(&name, names(), format!("It has added {}.", quoted_list(names())))]
    })
}
