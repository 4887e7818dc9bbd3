//! The connectors of a hosted topology: the usual ones, held to the allowed endpoints, and the server's own.

mod call;
mod confined;
mod gate;
mod named;
mod peek;
mod publish;
mod screen;

use std::sync::Arc;

use contextor_connectors::Reusing;
use contextor_model::Problem;
use contextor_model::connector::{
    Connector, ConnectorInfo, Planned, Sink, SinkContext, SinkInput, Source, SourceContext,
};
use serde_json::Value;

pub use self::call::{CALL, Desk, check_calls};
use self::confined::Confined;
pub use self::named::{SOURCE, references};
pub use self::peek::Peek;
pub use self::publish::{PUBLISHED, Publication, publications};
use self::screen::WithScreen;
pub use self::screen::screen_warnings;
use crate::host::{Host, Owner};

type Plans<Context, T> = Box<dyn Fn(Value, Context) -> Planned<T> + Send + Sync>;

/// A connector that is only a source or only a sink.
struct OneWay {
    key: &'static str,
    schema: fn() -> Value,
    way: Way,
}

enum Way {
    /// With the field that gives the time.
    In(Plans<Option<String>, dyn Source>),
    Out(Plans<SinkInput, dyn Sink>),
}

impl Connector for OneWay {
    fn info(&self) -> ConnectorInfo {
        let info = ConnectorInfo::new(self.key);
        match self.way {
            Way::In(_) => {
                ConnectorInfo { source_schema: Some(self.schema), has_history: self.key == SOURCE, ..info }
            }
            Way::Out(_) => ConnectorInfo { sink_schema: Some(self.schema), ..info },
        }
    }

    fn plan_source(&self, settings: Value, context: SourceContext<'_>) -> Planned<dyn Source> {
        let Way::In(plan) = &self.way else { return Err(Vec::new()) };
        plan(settings, context.time.map(String::from))
    }

    fn plan_sink(&self, settings: Value, context: SinkContext<'_>) -> Planned<dyn Sink> {
        let Way::Out(plan) = &self.way else { return Err(Vec::new()) };
        plan(settings, context.into())
    }
}

pub fn for_topology(host: &Arc<Host>, owner: &Arc<Owner>, desk: &Arc<Desk>) -> Vec<Arc<dyn Connector>> {
    let usual = contextor_connectors::all()
        .into_iter()
        .map(|it| Confined::wrap(Reusing::wrap(WithScreen::wrap(it)), &host.allowed));
    let named = [named::source(host, owner), named::destination(host, owner)]
        .map(|it| Confined::wrap(Arc::new(it), &host.allowed));
    let own = [call::source(desk), call::sink(desk), publish::sink(host, owner)]
        .map(|it| Reusing::wrap(Arc::new(it)));
    usual.chain(named).chain(own).collect()
}

pub fn for_definition(host: &Host) -> Vec<Arc<dyn Connector>> {
    let usual =
        contextor_connectors::all().into_iter().map(|it| Confined::wrap(WithScreen::wrap(it), &host.allowed));
    usual.chain([Arc::new(publish::source()) as _]).collect()
}

/// For a topology that is not on a server. They only say where they would work.
pub fn stand_ins() -> Vec<Arc<dyn Connector>> {
    let stand_in = |(key, is_source): (&'static str, bool)| {
        let problem = Problem::error(format!("only a topology on a server can have `{key}`"))
            .cure("`contextor submit` runs it there, and with `--dry-run` only checks it.")
            .at([key]);
        let way = match is_source {
            true => Way::In(Box::new(move |_, _| Err(vec![problem.clone()]))),
            false => Way::Out(Box::new(move |_, _| Err(vec![problem.clone()]))),
        };
        Arc::new(OneWay { key, schema: || serde_json::json!({ "type": "object", "properties": {} }), way })
            as _
    };
    let keys = [
        (SOURCE, true),
        (call::CALL, true),
        (named::DESTINATION, false),
        (call::REPLY, false),
        (publish::PUBLISH, false),
    ];
    keys.into_iter().map(stand_in).collect()
}

/// For a setting that only picks the connector.
fn must_be_true(key: &str, value: bool) -> Result<(), Vec<Problem>> {
    value.then_some(()).ok_or_else(|| vec![Problem::error(format!("`{key}` can only be true")).at([key])])
}
