//! For looking at a source without taking anything from whoever really reads it.

use std::sync::Arc;

use contextor_model::connector::{
    Connector, ConnectorInfo, Planned, Sink, SinkContext, Source, SourceContext,
};
use serde_json::Value;

/// Under its own name, a client would take over the real session, or move its group's offsets.
pub fn make_anonymous(settings: &mut Value, connector: &ConnectorInfo) {
    if let Some(transport) = settings[connector.key].as_object_mut() {
        transport.retain(|name, _| !connector.session_settings.contains(&&**name));
    }
}

pub struct Anonymous(Arc<dyn Connector>);

impl Anonymous {
    pub fn wrap(connector: Arc<dyn Connector>) -> Arc<dyn Connector> {
        Arc::new(Anonymous(connector))
    }
}

impl Connector for Anonymous {
    fn info(&self) -> ConnectorInfo {
        self.0.info()
    }

    fn plan_source(&self, mut settings: Value, context: SourceContext<'_>) -> Planned<dyn Source> {
        make_anonymous(&mut settings, &self.info());
        self.0.plan_source(settings, context)
    }

    fn plan_sink(&self, settings: Value, context: SinkContext<'_>) -> Planned<dyn Sink> {
        self.0.plan_sink(settings, context)
    }
}
