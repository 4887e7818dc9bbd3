//! Plans sources without their session settings, so that a preview takes no messages from the real reader.

use std::sync::Arc;

use contextor_model::connector::{
    Connector, ConnectorInfo, Planned, Sink, SinkContext, Source, SourceContext,
};
use serde_json::Value;

/// Removes the settings that name a session at the broker. With them, a client would take over the real session,
/// or move its consumer group's offsets.
pub fn remove_session_settings(settings: &mut Value, connector: &ConnectorInfo) {
    if let Some(transport) = settings[connector.key].as_object_mut() {
        transport.retain(|name, _| !connector.session_settings.contains(&&**name));
    }
}

/// Wraps a connector, and plans its sources without their session settings.
pub struct AnonymousConnector(Arc<dyn Connector>);

impl AnonymousConnector {
    pub fn wrap(connector: Arc<dyn Connector>) -> Arc<dyn Connector> {
        Arc::new(AnonymousConnector(connector))
    }
}

impl Connector for AnonymousConnector {
    fn info(&self) -> ConnectorInfo {
        self.0.info()
    }

    fn plan_source(&self, mut settings: Value, context: SourceContext<'_>) -> Planned<dyn Source> {
        remove_session_settings(&mut settings, &self.info());
        self.0.plan_source(settings, context)
    }

    fn plan_sink(&self, settings: Value, context: SinkContext<'_>) -> Planned<dyn Sink> {
        self.0.plan_sink(settings, context)
    }
}
