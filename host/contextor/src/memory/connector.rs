//! The `memory` connector, through which a topology names the sources and sinks that a program has added.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use contextor_model::Problem;
use contextor_model::connector::{
    Connector, ConnectorInfo, Planned, Sink, SinkContext, Source, SourceContext, settings_schema,
};
use contextor_model::plan::Plan;
use contextor_model::wording::quoted_list;
use parking_lot::{Mutex, MutexGuard};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::mpsc;

use super::sink::{self, BatchReceiver};
use super::source::{BatchSender, BoundedSource, StreamSource};
use crate::error::Error;

const KEY: &str = "memory";

#[derive(Deserialize, JsonSchema)]
struct Settings {
    /// The name under which the program has added the source or the sink.
    memory: String,
}

#[derive(Default)]
pub struct MemoryConnector(Mutex<Registry>);

#[derive(Default)]
struct Registry {
    sources: BTreeMap<String, Arc<dyn Source>>,
    sinks: BTreeMap<String, Arc<dyn Sink>>,
    /// A sink's receiver ends when the sender here is dropped. Plans hold only weak senders, as they outlive jobs.
    senders: BTreeMap<String, mpsc::Sender<RecordBatch>>,
}

impl MemoryConnector {
    fn registry(&self) -> MutexGuard<'_, Registry> {
        self.0.lock()
    }

    pub fn add_batches(
        &self,
        name: &str,
        schema: &Schema,
        batches: impl IntoIterator<Item = RecordBatch>,
    ) -> Result<(), Error> {
        let source = BoundedSource::new(name, schema, batches)?;
        self.registry().sources.insert(name.into(), Arc::new(source));
        Ok(())
    }

    pub fn add_stream(&self, name: &str, schema: &Schema) -> Result<BatchSender, Error> {
        let (source, sender) = StreamSource::new(name, schema)?;
        self.registry().sources.insert(name.into(), Arc::new(source));
        Ok(sender)
    }

    pub fn add_sink(&self, name: &str) -> BatchReceiver {
        let ((sink, sender, receiver), mut registry) = (sink::channel(name), self.registry());
        registry.sinks.insert(name.into(), Arc::new(sink));
        registry.senders.insert(name.into(), sender);
        receiver
    }

    /// Ends the receivers of the sinks in `plan`, except those that its `successor` writes too.
    pub fn close_sinks(&self, plan: &Plan, successor: Option<&Plan>) {
        let writes =
            |plan: &Plan, sink: &Arc<dyn Sink>| plan.sinks().any(|(_, it)| Arc::ptr_eq(&it.sink, sink));
        let Registry { sinks, senders, .. } = &mut *self.registry();
        sinks.retain(|_, sink| !writes(plan, sink) || successor.is_some_and(|plan| writes(plan, sink)));
        senders.retain(|name, _| sinks.contains_key(name));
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
        find(&self.registry().sources, "source", settings)
    }

    fn plan_sink(&self, settings: Value, _: SinkContext<'_>) -> Planned<dyn Sink> {
        find(&self.registry().sinks, "sink", settings)
    }
}

fn find<T: ?Sized>(added: &BTreeMap<String, Arc<T>>, noun: &str, settings: Value) -> Planned<T> {
    let Settings { memory: name } = contextor_formats::settings::parse(settings)?;
    added.get(&name).cloned().ok_or_else(|| {
        let names = || added.keys().map(String::as_str);
        let problem = Problem::error(format!("the program has added no {noun} `{name}`")).at([KEY]);
        vec![problem.suggest(&name, names(), format!("It has added {}.", quoted_list(names())))]
    })
}
