//! `file: "-"`. A server has no standard streams to lend, so such a sink's rows can only be tapped.

use std::path::Path;
use std::sync::Arc;

use contextor_lab::discarding_sink;
use contextor_model::Problem;
use contextor_model::connector::{
    Connector, ConnectorInfo, Planned, STANDARD, Sink, SinkContext, Source, SourceContext,
};
use contextor_model::plan::Plan;
use serde_json::Value;

use crate::wire;

const FILE: &str = "file";

pub struct WithScreen(Arc<dyn Connector>);

fn is_standard(file: &Value) -> bool {
    file.as_str().is_some_and(|file| Path::new(file).ends_with(STANDARD))
}

pub fn screen_warnings(plan: &Plan) -> impl Iterator<Item = wire::Problem> {
    plan.sinks().filter(|(_, sink)| sink.connector == FILE && is_standard(&sink.transport)).map(
        |(_, sink)| {
            let message = format!(
                "a server has no standard output, so sink `{}` keeps only its latest rows",
                sink.name
            );
            let help = format!(
                "`contextor tap {} {}` shows them. Name a file to keep them all.",
                plan.name, sink.name
            );
            wire::Problem::of_whole(wire::Severity::Warning, message, Some(help))
        },
    )
}

impl WithScreen {
    pub fn wrap(connector: Arc<dyn Connector>) -> Arc<dyn Connector> {
        if connector.info().key == FILE { Arc::new(WithScreen(connector)) } else { connector }
    }
}

impl Connector for WithScreen {
    fn info(&self) -> ConnectorInfo {
        self.0.info()
    }

    fn plan_source(&self, settings: Value, context: SourceContext<'_>) -> Planned<dyn Source> {
        if is_standard(&settings[FILE]) {
            let problem = Problem::error("a hosted topology has no standard input");
            return Err(vec![
                problem.cure("Name a file in the workspace, or use `http` or `call`.").at([FILE]),
            ]);
        }
        self.0.plan_source(settings, context)
    }

    fn plan_sink(&self, settings: Value, context: SinkContext<'_>) -> Planned<dyn Sink> {
        let is_screen = is_standard(&settings[FILE]);
        self.0.plan_sink(settings, context).map(|sink| if is_screen { discarding_sink() } else { sink })
    }
}
