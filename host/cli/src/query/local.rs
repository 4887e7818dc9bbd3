//! Runs a query in this process.

use std::collections::BTreeMap;
use std::sync::Arc;

use contextor::defaults;
use contextor_api::{Answer, Explanation, Question};
use contextor_engine::{DefaultContext, ThreadPools};
use contextor_model::connector::BoxFuture;
use contextor_model::plan::Plan;
use contextor_model::{Problem, Severity};
use contextor_query::language::{Endpoint, Origin};
use contextor_query::{PrepareError, PreparedQuery, QueryContext, QueryRun, prepare};
use contextor_sandbox::PluginLoader;
use contextor_topology::{CheckedTopology, Diagnostic, ParsedTopology, PlannerContext, Variables};
use parking_lot::Mutex;
use tokio::sync::mpsc;

use crate::diagnostics::run_failed;
use crate::failure::Failure;
use crate::load::block_on;
use crate::signals::{Signals, requested};
use crate::terminal::{failed, keep_secret, while_compiling};
use crate::{diagnostics, load};

/// Only the built-in plugins are used, whatever else is installed.
struct LocalContext(Mutex<PluginLoader>);

impl LocalContext {
    fn plan_now(&self, yaml: &str, values: &BTreeMap<String, String>) -> Result<Plan, Problem> {
        let mut variables = Variables::default();
        values.iter().for_each(|(name, value)| variables.set(name, value));
        let parsed = ParsedTopology::of_text("query.yaml", yaml, &variables)
            .map_err(|diagnostic| diagnostic.problem)?;
        let plugins = self.0.lock().search(&[]);
        let context =
            PlannerContext { connectors: &defaults::connectors(), plugins: &plugins, memory_budget: None };
        let CheckedTopology { plan, diagnostics, secrets, .. } = while_compiling(|| parsed.check(&context));
        keep_secret(secrets);
        let error = diagnostics.into_iter().map(|it| it.problem).find(|it| it.severity == Severity::Error);
        plan.ok_or_else(|| error.unwrap_or_else(|| Problem::error("it cannot be planned")))
    }
}

impl QueryContext for LocalContext {
    fn resolve(&self, origin: &Origin, addresses: &BTreeMap<String, String>) -> Result<Endpoint, Problem> {
        if origin.system == "source" {
            return Err(Problem::error("only a server has named sources").cure("Add `--server`."));
        }
        Ok(Endpoint::at(origin, addresses))
    }

    fn plan<'a>(
        &'a self,
        yaml: &'a str,
        variables: &'a BTreeMap<String, String>,
    ) -> BoxFuture<'a, Result<Plan, Problem>> {
        Box::pin(async { self.plan_now(yaml, variables) })
    }
}

async fn prepared(question: &Question, explain_only: bool) -> Result<PreparedQuery, Failure> {
    let context =
        LocalContext(Mutex::new(defaults::plugin_loader(defaults::LIMITS).map_err(load::library_failed)?));
    prepare(question, &context, explain_only).await.map_err(|failure| match failure {
        PrepareError::Invalid(error) => {
            diagnostics::report(&[Diagnostic {
                problem: error.problem,
                document: super::print::document_of(question),
                span: error.span,
            }]);
            Failure::WrongUse
        }
        PrepareError::Refused(error) => failed(error, None),
    })
}

pub fn explain(question: &Question) -> Result<Explanation, Failure> {
    block_on(1, async |_| Ok(prepared(question, true).await?.explanation))
}

/// Passes each answer to `take`, until `take` returns false.
pub fn ask(
    question: &Question,
    mut take: impl FnMut(Answer) -> Result<bool, Failure>,
) -> Result<(), Failure> {
    let threads = defaults::threads();
    block_on(threads, async |pools: &ThreadPools| {
        let (prepared, options) =
            (prepared(question, false).await?, defaults::run_options(threads, defaults::LIMITS));
        let (mut stop, (sender, mut answers)) = (Box::pin(requested(Signals::listen())), mpsc::channel(1));
        let run =
            QueryRun::start(prepared, Arc::new(DefaultContext), options, pools).await.map_err(run_failed)?;
        let taking = async move {
            loop {
                let answer = tokio::select! { answer = answers.recv() => answer, () = &mut stop => None };
                if !answer.map_or(Ok(false), &mut take)? {
                    return Ok(());
                }
            }
        };
        tokio::join!(run.send_to(sender), taking).1
    })
}
