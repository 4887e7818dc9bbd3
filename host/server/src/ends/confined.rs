//! Holds a connector to the allowed endpoints.

use std::sync::Arc;

use contextor_model::connector::{
    Address, Connector, ConnectorInfo, Planned, Sink, SinkContext, Source, SourceContext,
};
use serde_json::Value;

use crate::host::Allowed;

pub struct Confined {
    connector: Arc<dyn Connector>,
    allowed: Arc<Allowed>,
}

impl Confined {
    pub fn wrap(connector: Arc<dyn Connector>, allowed: &Arc<Allowed>) -> Arc<dyn Connector> {
        Arc::new(Confined { connector, allowed: allowed.clone() })
    }

    fn admit<T: ?Sized>(&self, planned: Arc<T>, addresses: fn(&T) -> Vec<Address>) -> Planned<T> {
        self.allowed
            .check(&addresses(&planned))
            .map(|()| planned)
            .map_err(|problem| vec![problem.at([self.info().key])])
    }
}

impl Connector for Confined {
    fn info(&self) -> ConnectorInfo {
        self.connector.info()
    }

    fn plan_source(&self, settings: Value, context: SourceContext<'_>) -> Planned<dyn Source> {
        self.admit(self.connector.plan_source(settings, context)?, |source| source.info().addresses.clone())
    }

    fn plan_sink(&self, settings: Value, context: SinkContext<'_>) -> Planned<dyn Sink> {
        self.admit(self.connector.plan_sink(settings, context)?, |sink| sink.info().addresses.clone())
    }
}
