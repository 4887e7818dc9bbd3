//! Turns a query's text into a plan.

use crate::language::{CompileContext, CompiledQuery, Endpoint, Origin, Query, QueryError, QueryResult};
use contextor_api as api;
use contextor_model::Problem;
use contextor_model::plan::{Part, Plan};
use contextor_model::time::{parse_duration, wall_clock};

use crate::context::{PrepareError, QueryContext};
use crate::probe::inspect;

pub struct PreparedQuery {
    pub plan: Plan,
    pub explanation: api::Explanation,
    /// For a live query that answers once: when its answer is due, and how long the stream must then be silent.
    pub(crate) stop: Option<(i64, i64)>,
}

/// Asks databases for their columns, but takes nothing from a stream. With `explain_only`, a database's error is
/// ignored.
pub async fn prepare(
    question: &api::Question,
    context: &impl QueryContext,
    explain_only: bool,
) -> Result<PreparedQuery, PrepareError> {
    let query = Query::parse(&question.query)?;
    let lateness = question.lateness.as_deref().map(parse_duration).transpose();
    let lateness =
        lateness.map_err(|reason| Box::new(QueryError { problem: Problem::error(reason), span: None }))?;
    let endpoint = |origin: &Origin| -> QueryResult<Endpoint> {
        context.resolve(origin, &question.addresses).map_err(|problem| QueryError::at(&origin.span, problem))
    };
    let (mut past, mut live) =
        (query.past.as_ref().map(endpoint).transpose()?, query.live.as_ref().map(endpoint).transpose()?);
    let is_only_source = live.is_none();
    for endpoint in past.iter_mut().chain(&mut live) {
        match inspect(endpoint, context, question.time.as_deref(), is_only_source).await {
            Err(PrepareError::Refused(_)) if explain_only => {}
            other => other?,
        }
    }
    if is_only_source {
        live = past.take_if(|endpoint| endpoint.is_live && !endpoint.is_store);
    }
    let now = wall_clock();
    if let Some(endpoint) = live.as_mut().filter(|_| past.is_none()) {
        let rewound = context.rewind(endpoint, query.earliest(now)).await;
        endpoint.kept_since = rewound.map_err(|problem| QueryError::at(&endpoint.origin.span, problem))?;
    }
    let situation =
        CompileContext { past, live, now, once: question.once, time: question.time.clone(), lateness };
    let CompiledQuery { yaml, variables, stop, notes } = query.compile(&situation)?;
    let plan = context.plan(&yaml, &variables).await.map_err(|problem| query.locate(problem))?;

    let answers = plan.sinks().map(|(_, sink)| &plan.streams[sink.inputs[0]]).next();
    let reading = |part: &Part| match part {
        Part::Source(source) => {
            let first_line = source.source.info().description.first().cloned();
            first_line.into_iter().chain(source.describe_history()).collect()
        }
        _ => Vec::new(),
    };
    let explanation = api::Explanation {
        yaml,
        fields: answers.map(|stream| stream.fields().into()).unwrap_or_default(),
        key: answers.iter().flat_map(|stream| &stream.key).map(|field| field.name.clone()).collect(),
        reading: plan.parts.iter().flat_map(reading).collect(),
        notes,
    };
    Ok(PreparedQuery { plan, explanation, stop })
}
