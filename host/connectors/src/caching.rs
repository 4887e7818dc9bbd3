//! Returns the same source or sink when the same settings are planned again while it is still in use. The engine
//! can then tell that the part is unchanged, and no input is inspected a second time while it is being read.

use std::sync::{Arc, Weak};

use contextor_model::connector::{
    Connector, ConnectorInfo, Planned, Sink, SinkContext, SinkInput, Source, SourceContext,
};
use parking_lot::Mutex;
use serde_json::Value;

/// Wraps a connector with a [`PlanCache`] for its sources and another for its sinks.
pub struct CachingConnector {
    connector: Arc<dyn Connector>,
    sources: PlanCache<(Value, Option<String>), dyn Source>,
    sinks: PlanCache<(Value, SinkInput), dyn Sink>,
}

/// The planned sources or sinks that are still in use, by their settings. The cache keeps none of them alive.
pub struct PlanCache<Settings, T: ?Sized>(Mutex<Vec<(Settings, Weak<T>)>>);

impl<Settings, T: ?Sized> Default for PlanCache<Settings, T> {
    fn default() -> Self {
        PlanCache(Mutex::default())
    }
}

impl<Settings: PartialEq, T: ?Sized> PlanCache<Settings, T> {
    pub fn get_or_plan(&self, settings: Settings, plan: impl FnOnce() -> Planned<T>) -> Planned<T> {
        let mut entries = self.0.lock();
        entries.retain(|(_, planned)| planned.strong_count() > 0);
        match entries
            .iter()
            .filter(|(other, _)| *other == settings)
            .find_map(|(_, planned)| planned.upgrade())
        {
            Some(planned) => Ok(planned),
            None => plan().inspect(|planned| entries.push((settings, Arc::downgrade(planned)))),
        }
    }
}

impl CachingConnector {
    pub fn wrap(connector: Arc<dyn Connector>) -> Arc<dyn Connector> {
        Arc::new(CachingConnector { connector, sources: PlanCache::default(), sinks: PlanCache::default() })
    }
}

impl Connector for CachingConnector {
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
