//! Runs a query, on a server or for the command line.

mod answers;
mod survey;
mod watch;

use std::collections::BTreeMap;
use std::sync::Arc;

use contextor_model::connector::BoxFuture;
use contextor_model::plan::{Part, Plan};
use contextor_model::time::{parse_duration, wall_clock};
use contextor_model::{Problem, connector};
use contextor_topology::query::{Compiled, End, Fault, Origin, Parsed, Query, Situation};

pub use self::answers::Answering;
use crate::wire;

/// What differs between a server and the command line.
pub trait QueryContext: Sync {
    fn end_for(&self, origin: &Origin, addresses: &BTreeMap<String, String>) -> Result<End, Problem>;

    /// Has a live end begin at the moment `since`, if it can. Returns the moment from which on it has rows, if it
    /// is known to have none from before.
    fn rewind<'a>(&'a self, _end: &'a End, _since: i64) -> BoxFuture<'a, Result<Option<i64>, Problem>> {
        Box::pin(async { Ok(None) })
    }

    /// The error is its first.
    fn plan<'a>(
        &'a self,
        yaml: &'a str,
        variables: &'a BTreeMap<String, String>,
    ) -> BoxFuture<'a, Result<Plan, Problem>>;
}

pub enum Unanswerable {
    Wrong(Box<Fault>),
    /// A store has said no.
    Refused(connector::Error),
}

impl From<Box<Fault>> for Unanswerable {
    fn from(fault: Box<Fault>) -> Self {
        Unanswerable::Wrong(fault)
    }
}

pub struct Prepared {
    pub plan: Plan,
    pub explanation: wire::Explanation,
    stop: Option<(i64, i64)>,
}

/// It asks a store what it has, but takes nothing from a stream. With `is_only_explained`, a store may be at fault.
pub async fn prepare(
    question: &wire::Question,
    surroundings: &impl QueryContext,
    is_only_explained: bool,
) -> Result<Prepared, Unanswerable> {
    let query = Query::parse(&question.query)?;
    let lateness = question.lateness.as_deref().map(parse_duration).transpose();
    let lateness =
        lateness.map_err(|reason| Box::new(Fault { problem: Problem::error(reason), span: None }))?;
    let end = |origin: &Origin| -> Parsed<End> {
        surroundings.end_for(origin, &question.addresses).map_err(|problem| Fault::at(&origin.span, problem))
    };
    let (mut past, mut live) =
        (query.past.as_ref().map(end).transpose()?, query.live.as_ref().map(end).transpose()?);
    let is_alone = live.is_none();
    for end in past.iter_mut().chain(&mut live) {
        match survey::survey(end, surroundings, question.time.as_deref(), is_alone).await {
            Err(Unanswerable::Refused(_)) if is_only_explained => {}
            other => other?,
        }
    }
    if is_alone {
        live = past.take_if(|end| end.is_live && !end.is_store);
    }
    let now = wall_clock();
    if let Some(end) = live.as_mut().filter(|_| past.is_none()) {
        let rewound = surroundings.rewind(end, query.earliest(now)).await;
        end.kept_since = rewound.map_err(|problem| Fault::at(&end.origin.span, problem))?;
    }
    let situation = Situation { past, live, now, once: question.once, time: question.time.clone(), lateness };
    let Compiled { yaml, variables, stop, notes } = query.compile(&situation)?;
    let plan = surroundings.plan(&yaml, &variables).await.map_err(|problem| query.locate(problem))?;

    let answers = plan.sinks().map(|(_, sink)| &plan.streams[sink.inputs[0]]).next();
    let reading = |part: &Part| match part {
        Part::Source(source) => source
            .source
            .info()
            .description
            .clone()
            .into_iter()
            .take(1)
            .chain(source.describe_past())
            .collect(),
        _ => Vec::new(),
    };
    let explanation = wire::Explanation {
        yaml,
        fields: answers.map(|stream| stream.fields().into()).unwrap_or_default(),
        key: answers.iter().flat_map(|stream| &stream.key).map(|field| field.name.clone()).collect(),
        reading: plan.parts.iter().flat_map(reading).collect(),
        notes,
    };
    Ok(Prepared { plan, explanation, stop })
}

fn only_source(plan: &Plan) -> Option<Arc<contextor_model::plan::SourcePlan>> {
    plan.sources().next().map(|(_, source)| source.clone())
}
