//! Gives the planner the sources and sinks that are still in use, where their settings are the same. So the
//! engine can tell that they are untouched, and no input is looked at again while it is being read.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use contextor_model::connector::{
    Connector, ConnectorInfo, Planned, Sink, SinkContext, SinkInput, Source, SourceContext,
};
use serde_json::Value;

pub struct Reusing {
    connector: Arc<dyn Connector>,
    sources: Known<(Value, Option<String>), dyn Source>,
    sinks: Known<(Value, SinkInput), dyn Sink>,
}

/// What has been planned and is still in use, by its settings.
pub struct Known<Settings, T: ?Sized>(Mutex<Vec<(Settings, Weak<T>)>>);

impl<Settings, T: ?Sized> Default for Known<Settings, T> {
    fn default() -> Self {
        Known(Mutex::default())
    }
}

impl<Settings: PartialEq, T: ?Sized> Known<Settings, T> {
    pub fn get_or_plan(&self, settings: Settings, plan: impl FnOnce() -> Planned<T>) -> Planned<T> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        known.retain(|(_, planned)| planned.strong_count() > 0);
        match known.iter().filter(|(other, _)| *other == settings).find_map(|(_, planned)| planned.upgrade())
        {
            Some(planned) => Ok(planned),
            None => plan().inspect(|planned| known.push((settings, Arc::downgrade(planned)))),
        }
    }
}

impl Reusing {
    pub fn wrap(connector: Arc<dyn Connector>) -> Arc<dyn Connector> {
        Arc::new(Reusing { connector, sources: Known::default(), sinks: Known::default() })
    }
}

impl Connector for Reusing {
    fn info(&self) -> ConnectorInfo {
        self.connector.info()
    }

    fn plan_source(&self, settings: Value, context: SourceContext<'_>) -> Planned<dyn Source> {
        let all = (settings.clone(), context.time.map(String::from));
        self.sources.get_or_plan(all, || self.connector.plan_source(settings, context))
    }

    fn plan_sink(&self, settings: Value, context: SinkContext<'_>) -> Planned<dyn Sink> {
        let all = (settings.clone(), SinkInput::from(context));
        self.sinks.get_or_plan(all, || self.connector.plan_sink(settings, context))
    }
}
