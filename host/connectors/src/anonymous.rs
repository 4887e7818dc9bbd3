//! For looking at a source without taking anything from whoever really reads it.

use std::sync::Arc;

use contextor_model::connector::{Connector, Planned, Source, SourceContext, Wrapper};
use serde_json::Value;

/// Under its own name, a client would take over the real session, or move its group's offsets.
pub fn make_anonymous(settings: &mut Value, connector: &str) {
    if let Some(transport) = settings[connector].as_object_mut() {
        transport.retain(|name, _| name != "client_id" && name != "group");
    }
}

pub struct Anonymous(Arc<dyn Connector>);

impl Anonymous {
    pub fn wrap(connector: Arc<dyn Connector>) -> Arc<dyn Connector> {
        Arc::new(Anonymous(connector))
    }
}

impl Wrapper for Anonymous {
    fn wrapped(&self) -> &dyn Connector {
        &*self.0
    }

    fn source(&self, mut settings: Value, context: SourceContext<'_>) -> Planned<dyn Source> {
        make_anonymous(&mut settings, self.key());
        self.0.plan_source(settings, context)
    }
}
