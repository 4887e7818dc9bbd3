//! Wraps a connector so that it can plan only sources and sinks whose addresses are on the allowlist.

use std::sync::Arc;

use contextor_model::connector::{
    Address, Connector, ConnectorInfo, Planned, Sink, SinkContext, Source, SourceContext,
};
use serde_json::Value;

use crate::allowlist::Allowlist;

pub struct Restricted {
    connector: Arc<dyn Connector>,
    allowed: Arc<Allowlist>,
}

impl Restricted {
    pub fn wrap(connector: Arc<dyn Connector>, allowed: &Arc<Allowlist>) -> Arc<dyn Connector> {
        Arc::new(Restricted { connector, allowed: allowed.clone() })
    }

    fn admit<T: ?Sized>(&self, planned: Arc<T>, addresses: fn(&T) -> &[Address]) -> Planned<T> {
        self.allowed.check(addresses(&planned)).map_err(|problem| vec![problem.at([self.info().key])])?;
        Ok(planned)
    }
}

impl Connector for Restricted {
    fn info(&self) -> ConnectorInfo {
        self.connector.info()
    }

    fn plan_source(&self, settings: Value, context: SourceContext<'_>) -> Planned<dyn Source> {
        self.admit(self.connector.plan_source(settings, context)?, |source| &source.info().addresses)
    }

    fn plan_sink(&self, settings: Value, context: SinkContext<'_>) -> Planned<dyn Sink> {
        self.admit(self.connector.plan_sink(settings, context)?, |sink| &sink.info().addresses)
    }
}
