//! A connector that is made of one function.

use contextor_model::connector::{
    Connector, ConnectorInfo, Planned, Sink, SinkContext, Source, SourceContext,
};
use serde_json::Value;

type PlanSource = dyn Fn(Value, SourceContext<'_>) -> Planned<dyn Source> + Send + Sync;
type PlanSink = dyn Fn(Value, SinkContext<'_>) -> Planned<dyn Sink> + Send + Sync;

/// Has either a source or a sink. The planner never asks for the other, since that has no schema.
pub struct FnConnector {
    pub info: ConnectorInfo,
    plan_source: Box<PlanSource>,
    plan_sink: Box<PlanSink>,
}

impl FnConnector {
    pub fn source(
        key: &'static str,
        schema: fn() -> Value,
        plan: impl Fn(Value, SourceContext<'_>) -> Planned<dyn Source> + Send + Sync + 'static,
    ) -> Self {
        let info = ConnectorInfo { source_schema: Some(schema), ..ConnectorInfo::new(key) };
        FnConnector { info, plan_source: Box::new(plan), plan_sink: Box::new(|_, _| Err(Vec::new())) }
    }

    pub fn sink(
        key: &'static str,
        schema: fn() -> Value,
        plan: impl Fn(Value, SinkContext<'_>) -> Planned<dyn Sink> + Send + Sync + 'static,
    ) -> Self {
        let info = ConnectorInfo { sink_schema: Some(schema), ..ConnectorInfo::new(key) };
        FnConnector { info, plan_source: Box::new(|_, _| Err(Vec::new())), plan_sink: Box::new(plan) }
    }
}

impl Connector for FnConnector {
    fn info(&self) -> ConnectorInfo {
        self.info
    }

    fn plan_source(&self, settings: Value, context: SourceContext<'_>) -> Planned<dyn Source> {
        (self.plan_source)(settings, context)
    }

    fn plan_sink(&self, settings: Value, context: SinkContext<'_>) -> Planned<dyn Sink> {
        (self.plan_sink)(settings, context)
    }
}
