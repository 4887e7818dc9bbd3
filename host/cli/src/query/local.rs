//! Runs a query in this process.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use contextor_engine::ThreadPools;
use contextor_model::connector::BoxFuture;
use contextor_model::plan::Plan;
use contextor_model::{Problem, Severity};
use contextor_sandbox::PluginLoader;
use contextor_server::query::{Answering, Prepared, QueryContext, Unanswerable, prepare};
use contextor_server::wire::{Answer, Explanation, Question};
use contextor_topology::query::{End, Origin};
use contextor_topology::{Checked, Diagnostic, ParsedTopology, PlannerContext, Variables};
use tokio::sync::mpsc;

use crate::diagnostics::run_failed;
use crate::failure::Failure;
use crate::load::block_on;
use crate::signals::{Signals, requested};
use crate::terminal::{keep_secret, say_error, while_compiling};
use crate::{diagnostics, load};
use contextor::defaults;

/// Only the built-in plugins are used, whatever else is installed.
struct LocalContext(Mutex<PluginLoader>);

impl LocalContext {
    fn plan_now(&self, yaml: &str, values: &BTreeMap<String, String>) -> Result<Plan, Problem> {
        let mut variables = Variables::default();
        values.iter().for_each(|(name, value)| variables.set(name, value));
        let parsed = ParsedTopology::of_text("query.yaml", yaml, &variables)
            .map_err(|diagnostic| diagnostic.problem)?;
        let plugins = self.0.lock().unwrap_or_else(PoisonError::into_inner).search(&[]);
        let context =
            PlannerContext { connectors: &defaults::connectors(), plugins: &plugins, memory_budget: None };
        let Checked { plan, diagnostics, secrets, .. } = while_compiling(|| parsed.check(&context));
        keep_secret(secrets);
        let error = diagnostics
            .into_iter()
            .map(|diagnostic| diagnostic.problem)
            .find(|it| it.severity == Severity::Error);
        plan.ok_or_else(|| error.unwrap_or_else(|| Problem::error("it cannot be planned")))
    }
}

impl QueryContext for LocalContext {
    fn end_for(&self, origin: &Origin, addresses: &BTreeMap<String, String>) -> Result<End, Problem> {
        if origin.system == "source" {
            return Err(Problem::error("only a server has named sources").cure("Add `--server`."));
        }
        Ok(End::at(origin, addresses))
    }

    fn plan<'a>(
        &'a self,
        yaml: &'a str,
        variables: &'a BTreeMap<String, String>,
    ) -> BoxFuture<'a, Result<Plan, Problem>> {
        Box::pin(async { self.plan_now(yaml, variables) })
    }
}

async fn prepared(question: &Question, is_only_explained: bool) -> Result<Prepared, Failure> {
    let here =
        LocalContext(Mutex::new(defaults::plugin_loader(defaults::LIMITS).map_err(load::library_failed)?));
    prepare(question, &here, is_only_explained).await.map_err(|failure| match failure {
        Unanswerable::Wrong(fault) => {
            diagnostics::report(&[Diagnostic {
                problem: fault.problem,
                document: super::print::document_of(question),
                span: fault.span,
            }]);
            Failure::WrongUse
        }
        Unanswerable::Refused(error) => {
            say_error(error, None);
            Failure::RunFailed
        }
    })
}

pub fn explain(question: &Question) -> Result<Explanation, Failure> {
    block_on(1, async |_| Ok(prepared(question, true).await?.explanation))
}

/// `take` says whether it wants more.
pub fn ask(
    question: &Question,
    mut take: impl FnMut(Answer) -> Result<bool, Failure>,
) -> Result<(), Failure> {
    let threads = defaults::threads();
    block_on(threads, async |pools: &ThreadPools| {
        let (prepared, options) =
            (prepared(question, false).await?, defaults::run_options(threads, defaults::LIMITS));
        let (mut stop, (sender, mut answers)) = (Box::pin(requested(Signals::listen())), mpsc::channel(1));
        let answering = Answering::start(prepared, None, options, pools).await.map_err(run_failed)?;
        let taking = async move {
            loop {
                let answer = tokio::select! { answer = answers.recv() => answer, () = &mut stop => None };
                if !answer.map_or(Ok(false), &mut take)? {
                    return Ok(());
                }
            }
        };
        tokio::join!(answering.send_to(sender), taking).1
    })
}
