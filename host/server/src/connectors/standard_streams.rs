//! Handles `file: "-"`, since a hosted topology has no standard streams. Such a source is an error. Such a sink
//! discards its rows, which can still be tapped.

use std::path::Path;
use std::sync::Arc;

use contextor_connectors::PlanCache;
use contextor_lab::discarding_sink;
use contextor_model::Problem;
use contextor_model::connector::{
    Connector, ConnectorInfo, Planned, STANDARD, Sink, SinkContext, SinkInput, Source, SourceContext,
};
use contextor_model::plan::Plan;
use serde_json::Value;

use contextor_api as api;

const FILE: &str = "file";

pub struct NoStandardStreams {
    connector: Arc<dyn Connector>,
    /// The same settings must give the same sink, or a swap would take the sink for changed.
    discarding: PlanCache<(Value, SinkInput), dyn Sink>,
}

fn is_standard(file: &Value) -> bool {
    file.as_str().is_some_and(|file| Path::new(file).ends_with(STANDARD))
}

pub fn stdout_warnings(plan: &Plan) -> impl Iterator<Item = api::Problem> {
    let sinks = plan.sinks().filter(|(_, sink)| sink.connector == FILE && is_standard(&sink.transport));
    sinks.map(|(_, sink)| {
        let (topology, sink) = (&plan.name, &sink.name);
        let message = format!("a server has no standard output, so sink `{sink}` keeps only its latest rows");
        let help = format!("`contextor tap {topology} {sink}` shows them. Name a file to keep them all.");
        api::Problem::without_location(api::Severity::Warning, message, Some(help))
    })
}

impl NoStandardStreams {
    pub fn wrap(connector: Arc<dyn Connector>) -> Arc<dyn Connector> {
        if connector.info().key == FILE {
            Arc::new(NoStandardStreams { connector, discarding: PlanCache::default() })
        } else {
            connector
        }
    }
}

impl Connector for NoStandardStreams {
    fn info(&self) -> ConnectorInfo {
        self.connector.info()
    }

    fn plan_source(&self, settings: Value, context: SourceContext<'_>) -> Planned<dyn Source> {
        if is_standard(&settings[FILE]) {
            let problem = Problem::error("a hosted topology has no standard input");
            return Err(vec![
                problem.cure("Name a file in the workspace, or use `http` or `call`.").at([FILE]),
            ]);
        }
        self.connector.plan_source(settings, context)
    }

    fn plan_sink(&self, settings: Value, context: SinkContext<'_>) -> Planned<dyn Sink> {
        if !is_standard(&settings[FILE]) {
            return self.connector.plan_sink(settings, context);
        }
        let key = (settings.clone(), context.into());
        self.discarding
            .get_or_plan(key, || self.connector.plan_sink(settings, context).map(|_| discarding_sink()))
    }
}
