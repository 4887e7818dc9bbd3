//! Runs a query on the server, with its user's rights, for as long as its answers are read. Nothing is stored.

use std::collections::BTreeMap;
use std::sync::Arc;

use contextor_engine::Subscription;
use contextor_model::Problem;
use contextor_model::connector::{Address, BoxFuture, Recovery};
use contextor_model::plan::{Plan, SourcePlan};
use contextor_model::time::wall_clock;
use contextor_query::language::{Endpoint, Origin};
use contextor_topology::Secrets;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::mpsc;
use tracing::Instrument;

use super::planning::PlannedTopology;
use super::{Host, HostedPlanner, NamedItem, Owner};
use crate::connectors;
use crate::error::{ApiError, Result};
use crate::store::{ItemKind, ItemText};
use contextor_api as api;
use contextor_query::{PrepareError, PreparedQuery, QueryContext, QueryRun, prepare};

pub struct HostedQuery {
    host: Arc<Host>,
    owner: Arc<Owner>,
    planner: HostedPlanner,
    secrets: Mutex<Secrets>,
    /// Set once the query has been given an earlier offset in a named source's spool.
    rewound: Mutex<Option<SpoolReader>>,
}

/// Whether a definition's settings name the same table, queue or topic.
fn fits(origin: &Origin, settings: &Value) -> bool {
    let own = &settings[origin.connector];
    let url = own["url"].as_str().unwrap_or_default().split('?').next().unwrap_or_default();
    let is_same = |(key, name): &(&str, String)| match &own[key] {
        Value::Array(names) => matches!(&names[..], [only] if only == name),
        Value::Null => *key == "database" && url.ends_with(&format!("/{name}")),
        other => other == name,
    };
    own.is_object()
        && (origin.system != "postgres" || url.contains("://"))
        && origin.names.iter().all(is_same)
}

impl QueryContext for HostedQuery {
    fn resolve(&self, origin: &Origin, addresses: &BTreeMap<String, String>) -> Result<Endpoint, Problem> {
        if !Endpoint::is_remote(origin) || addresses.contains_key(origin.system) {
            return Ok(Endpoint::at(origin, addresses));
        }
        let reference = |named: &NamedItem| match named.owner.id == self.owner.id {
            true => named.name.clone(),
            false => format!("{}/{}", named.owner.name, named.name),
        };
        let is_fit = |named: &Arc<NamedItem>| {
            named.kind == ItemKind::Source
                && named.defined().is_ok_and(|it| fits(origin, &it.definition.settings))
                && self.host.find_named(&self.owner, ItemKind::Source, &reference(named)).is_ok()
        };
        let candidates = self.host.all_named().into_iter().filter(is_fit);
        let best = candidates.min_by_key(|it| (it.owner.id != self.owner.id, it.id));
        best.map(|named| Endpoint::named(origin, &reference(&named))).ok_or_else(|| {
            let cure =
                format!("Add one with `{}`, or give the address of {}.", origin.connector, origin.system);
            Problem::error("none of the sources that you can use reads that").cure(cure)
        })
    }

    fn rewind<'a>(
        &'a self,
        endpoint: &'a Endpoint,
        since: i64,
    ) -> BoxFuture<'a, Result<Option<i64>, Problem>> {
        Box::pin(async move {
            let named = endpoint
                .reference()
                .and_then(|it| self.host.find_named(&self.owner, ItemKind::Source, it).ok());
            let Some(named) = named else { return Ok(None) };
            let Some(shared) = named.shared_source() else {
                let skips_past =
                    named.defined().is_ok_and(|it| it.definition.settings["kafka"]["start"] == "latest");
                return Ok(skips_past.then(wall_clock));
            };
            let visit = shared.visit();
            *self.rewound.lock() = Some(SpoolReader(Some(visit.clone())));
            let rewound = tokio::task::spawn_blocking(move || visit.rewind(since)).await;
            let first = rewound.map_err(std::io::Error::other).flatten();
            let first =
                first.map_err(|error| Problem::error(format!("its spool cannot be read: {error}")))?;
            Ok(Some(first.unwrap_or_else(wall_clock)))
        })
    }

    fn plan<'a>(
        &'a self,
        yaml: &'a str,
        variables: &'a BTreeMap<String, String>,
    ) -> BoxFuture<'a, Result<Plan, Problem>> {
        Box::pin(async {
            let text = ItemText { yaml: yaml.into(), vars: variables.clone() };
            let planned = self.planner.plan(&text, &BTreeMap::new()).await;
            let PlannedTopology { plan, secrets, .. } = planned.map_err(ApiError::into_first_problem)?;
            self.secrets.lock().extend(&secrets);
            Arc::into_inner(plan).ok_or_else(|| Problem::error("its plan is in use"))
        })
    }
}

/// A query's subscription to a named source's spool. Dropping it unsubscribes.
struct SpoolReader(Option<Subscription>);

impl contextor_engine::RunContext for SpoolReader {
    fn subscription(&self, _: &SourcePlan) -> Option<Subscription> {
        self.0.clone()
    }
}

impl Drop for SpoolReader {
    fn drop(&mut self) {
        self.0.iter().for_each(|it| _ = it.source.unsubscribe(&it.reader));
    }
}

/// A running query's answers, and the sources and addresses that its user must remain allowed to use.
pub struct RunningQuery {
    pub answers: mpsc::Receiver<api::Answer>,
    query: HostedQuery,
    sources: Vec<String>,
    addresses: Vec<Address>,
}

impl HostedQuery {
    pub fn new(host: &Arc<Host>, owner: Arc<Owner>) -> Self {
        let planner = HostedPlanner::new(host, &owner, "query", &Default::default()).for_preview();
        HostedQuery {
            host: host.clone(),
            owner,
            planner,
            secrets: Mutex::default(),
            rewound: Mutex::default(),
        }
    }

    async fn prepared(&self, question: &api::Question, explain_only: bool) -> Result<PreparedQuery> {
        let prepared = prepare(question, self, explain_only).await;
        let secrets = self.secrets.lock().clone();
        let mut prepared = prepared.map_err(|failure| match failure {
            PrepareError::Refused(error) => ApiError::conflict(error).redact(&secrets),
            PrepareError::Invalid(error) => {
                let span = error.span.map(|span| [span.start, span.end]);
                let line = span.map(|[start, _]| question.query[..start].matches('\n').count() + 1);
                let Problem { message, cure, .. } = error.problem;
                let problem = api::Problem::without_location(api::Severity::Error, message, cure);
                ApiError::from_problems(vec![api::Problem { span, line, ..problem }])
            }
        })?;
        prepared.explanation.reading.iter_mut().for_each(|line| *line = secrets.hide(line));
        Ok(prepared)
    }

    pub async fn explain(&self, question: &api::Question) -> Result<api::Explanation> {
        Ok(self.prepared(question, true).await?.explanation)
    }

    pub async fn start(self, question: &api::Question) -> Result<RunningQuery> {
        let prepared = self.prepared(question, false).await?;
        let (plan, host) = (&prepared.plan, self.host.clone());
        let sources: Vec<String> =
            connectors::references(plan).map(|(.., reference)| reference.into()).collect();
        let (addresses, memory) =
            (plan.sources().flat_map(|(_, it)| it.addresses()).collect(), self.planner.reserve(plan)?);
        let collects = plan.sources().any(|(_, it)| {
            it.connector == connectors::SOURCE && it.source.info().recovery == Recovery::Spools
        });
        let shared = match sources.first().filter(|_| collects) {
            Some(name) => {
                let shared = host.find_named(&self.owner, ItemKind::Source, name)?.shared_source();
                Some(shared.ok_or_else(|| ApiError::conflict("its source has no spool"))?)
            }
            None => None,
        };
        let reader =
            self.rewound.lock().take().unwrap_or_else(|| SpoolReader(shared.map(|shared| shared.visit())));
        let run = QueryRun::start(prepared, Arc::new(reader), host.config.options, &host.pools).await;
        let run = run.map_err(|error| ApiError::from(error).redact(&self.secrets.lock()))?;
        let (sender, answers) = mpsc::channel(1);
        let work = async move {
            run.send_to(sender).await;
            drop(memory);
        };
        host.pools.workers.spawn(work.in_current_span());
        Ok(RunningQuery { answers, query: self, sources, addresses })
    }
}

impl RunningQuery {
    pub fn check(&self) -> Result {
        let HostedQuery { host, owner, .. } = &self.query;
        host.allowed.check(&self.addresses).map_err(|problem| ApiError::forbidden(problem.message))?;
        self.sources.iter().try_for_each(|name| host.find_named(owner, ItemKind::Source, name).map(drop))
    }

    pub fn redact(&self, answer: api::Answer) -> api::Answer {
        let hide = |text: String| self.query.secrets.lock().hide(&text);
        match answer {
            api::Answer::Waiting { reason } => api::Answer::Waiting { reason: hide(reason) },
            api::Answer::Warning { message } => api::Answer::Warning { message: hide(message) },
            api::Answer::End { failure } => api::Answer::End { failure: failure.map(hide) },
            other => other,
        }
    }
}
