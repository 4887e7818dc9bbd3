//! `contextor sweep`.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use clap::Args;
use contextor_connectors::AnonymousConnector;
use contextor_engine::{DefaultContext, RunContext};
use contextor_lab::Replay;
use contextor_lab::sweep::{
    Grid, Labels, Measure, Outcome, Refusal, Setting, Setup, SignalRule, Sweep, Variation, Workbench, html,
};
use contextor_model::connector::{BoxFuture, Connector};
use contextor_model::plan::Plan;
use contextor_model::wording::counted;
use contextor_model::{Problem, Severity};
use contextor_topology::{CheckedTopology, Diagnostic, ParsedTopology};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::planner::Planner;
use super::table;
use crate::arguments::{TopologyArguments, within};
use crate::failure::Failure;
use crate::load::block_on;
use crate::terminal::{FOOT, Format, is_interactive, keep_secret, print, say, say_error, without_secrets};
use crate::{diagnostics, load};
use contextor::defaults;

const MAX_SETTINGS: usize = 5000;

#[derive(Args)]
pub struct SweepArguments {
    #[command(flatten)]
    topology: TopologyArguments,
    /// Try these values of a variable: `a,b,c`, or a range such as `1..10` or `10m..60m:5m`.
    #[arg(long = "vary", value_name = "NAME=VALUES", required = true)]
    variations: Vec<Variation>,
    /// The node, stream or sink whose rows are the signals.
    #[arg(long, value_name = "NODE")]
    signals: String,
    /// The field that says whether a row is a signal. [default: the first int, bool or text that the node adds]
    #[arg(long, value_name = "FIELD")]
    field: Option<String>,
    /// A value of that field which is no signal. [default: 0, false or cleared]
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
    quiet: Vec<String>,
    /// Known incidents: a table with `start` and `end`, or JSON with lists of such pairs.
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    /// Which list to take from that JSON. [default: the one that is called like the data's file]
    #[arg(long, value_name = "NAME", requires = "labels")]
    labels_for: Option<String>,
    /// Give the sources what `run --record` has kept in this folder.
    #[arg(long, value_name = "DIR")]
    replay: Option<PathBuf>,
    /// score, nab, caught, false-alarms, delay, settling, signals or changes. [default: score, or changes without labels]
    #[arg(long, value_name = "MEASURE", value_parser = measure)]
    rank: Option<Measure>,
    /// How to print the settings.
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    /// Also write a web page that charts each setting's signals over the data.
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Worker threads, and as many settings at once. [default: one for each core]
    #[arg(long, value_name = "N", value_parser = within(1, 1024))]
    threads: Option<usize>,
}

fn measure(name: &str) -> Result<Measure, serde_json::Error> {
    serde_json::from_value(name.into())
}

struct Planning {
    planner: Planner,
    connectors: Vec<Arc<dyn Connector>>,
    /// Those of the first setting that could be planned, or until then of the first at all.
    diagnostics: Mutex<Option<Vec<Diagnostic>>>,
    /// While it lives, a file is surveyed only once.
    first_plan: OnceLock<Plan>,
}

impl Planning {
    fn parse(&self, setting: &Setting) -> Result<ParsedTopology, Box<Diagnostic>> {
        self.planner.parse(|variables| setting.iter().for_each(|(name, value)| variables.set(name, value)))
    }

    fn plan(&self, setting: &Setting) -> Result<Plan, String> {
        let mut parsed = self.parse(setting).map_err(|diagnostic| diagnostic.problem.message)?;
        parsed.disable_pushdown();
        let CheckedTopology { plan, diagnostics, secrets, .. } = self.planner.check(parsed, &self.connectors);
        let error = diagnostics
            .iter()
            .find(|it| it.problem.severity == Severity::Error)
            .map(|it| it.problem.message.clone());
        let mut first = self.diagnostics.lock();
        if first.is_none() || plan.is_some() && self.first_plan.get().is_none() {
            keep_secret(secrets);
            *first = Some(diagnostics);
            plan.iter().for_each(|plan| _ = self.first_plan.set(plan.clone()));
        }
        plan.ok_or(error.unwrap_or_default())
    }

    fn report_diagnostics(&self) {
        diagnostics::report(self.diagnostics.lock().as_deref().unwrap_or_default());
    }
}

struct LocalWorkbench {
    planning: Arc<Planning>,
    replay: Option<Arc<Replay>>,
    workers: Handle,
    bar: ProgressBar,
}

impl Workbench for LocalWorkbench {
    fn set_up<'a>(&'a self, setting: &'a Setting) -> BoxFuture<'a, Result<Setup, String>> {
        let (planning, setting) = (self.planning.clone(), setting.clone());
        Box::pin(async move {
            let plan = self
                .workers
                .spawn_blocking(move || planning.plan(&setting))
                .await
                .map_err(|it| it.to_string())??;
            let context: Arc<dyn RunContext> = match &self.replay {
                Some(replay) => Arc::new(replay.playback()),
                None => Arc::new(DefaultContext),
            };
            Ok(Setup { plan, context, memory: None })
        })
    }

    fn cure_for_endless(&self) -> &'static str {
        "Read a file, or record it with `contextor run --record DIR` and sweep with `--replay DIR`."
    }

    fn has_tried(&self) {
        self.bar.inc(1);
    }
}

pub fn run(arguments: &SweepArguments) -> Result<(), Failure> {
    let (started, sweep) = (Instant::now(), arguments.sweep()?);
    let replay = arguments.replay.as_deref().map(load::recording).transpose()?;
    let planner = Planner::open(&arguments.topology)?;
    let anonymous: Vec<_> = planner.connectors.iter().cloned().map(AnonymousConnector::wrap).collect();
    let connectors = replay.as_ref().map_or(anonymous.clone(), |replay| replay.connectors(&anonymous));
    let planning = Arc::new(Planning {
        planner,
        connectors,
        diagnostics: Mutex::default(),
        first_plan: OnceLock::new(),
    });
    let first = planning
        .parse(&sweep.grid.settings().next().unwrap_or_default())
        .map_err(|it| diagnostics::refuse(&[*it]))?;
    sweep.grid.names().try_for_each(|name| first.require_variable(name)).map_err(diagnostics::refuse_for)?;
    arguments.report.iter().try_for_each(|report| check_report(report)).map_err(diagnostics::refuse_for)?;

    let threads = arguments.threads.unwrap_or_else(defaults::threads);
    let options = defaults::run_options(threads, arguments.topology.sandbox.limits());
    let outcome = block_on(threads, async |pools| {
        let (planning, replay, bar) = (planning.clone(), replay.clone(), progress(sweep.grid.size()));
        Ok(sweep
            .run(
                &LocalWorkbench { planning, replay, workers: pools.workers.clone(), bar },
                options,
                threads,
                pools,
            )
            .await)
    })?;
    planning.report_diagnostics();
    let mut outcome = outcome.map_err(refused)?;
    outcome.warnings.extend(
        replay.iter().zip(planning.first_plan.get()).flat_map(|(replay, plan)| replay.warnings(plan)),
    );
    outcome
        .trials
        .iter_mut()
        .flat_map(|trial| &mut trial.error)
        .for_each(|error| *error = without_secrets(error));
    conclude(&outcome, arguments, started)
}

impl SweepArguments {
    fn sweep(&self) -> Result<Sweep, Failure> {
        Ok(Sweep {
            grid: Grid::new(self.variations.clone(), MAX_SETTINGS).map_err(diagnostics::refuse_for)?,
            signals: SignalRule {
                stream: self.signals.clone(),
                field: self.field.clone(),
                quiet: self.quiet.clone(),
            },
            labels: self.labels.clone().map(|file| Labels { file, entry: self.labels_for.clone() }),
            rank: self.rank,
        })
    }
}

/// Before the work, and so that a slip cannot overwrite the data.
fn check_report(file: &Path) -> Result<(), Problem> {
    let refusal =
        |reason: &str| Problem::error(format!("cannot write the report {}: {reason}", file.display()));
    if file.extension().is_none_or(|it| !it.eq_ignore_ascii_case("html") && !it.eq_ignore_ascii_case("htm")) {
        return Err(refusal("it is a web page").cure("End its name in `.html`."));
    }
    match file.parent() {
        Some(folder) if folder != Path::new("") && !folder.is_dir() => {
            Err(refusal("there is no such folder"))
        }
        _ => Ok(()),
    }
}

fn progress(settings: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("[{bar:30}] {pos} of {len} settings, {eta} left").ok();
    let Some(style) = style.filter(|_| is_interactive()) else { return ProgressBar::hidden() };
    let bar = FOOT.add(ProgressBar::new(settings as u64)).with_style(style.progress_chars("=> "));
    bar.with_finish(ProgressFinish::AndClear)
}

fn refused(refusal: Refusal) -> Failure {
    match refusal {
        Refusal::Unplanned(_) => {
            diagnostics::refuse_for(Problem::error("no setting can be run; above is why the first cannot"))
        }
        Refusal::Wrong(problem) => diagnostics::refuse_for(problem),
        Refusal::Failed(reason) => {
            say_error(reason, None);
            Failure::RunFailed
        }
    }
}

fn conclude(outcome: &Outcome, arguments: &SweepArguments, started: Instant) -> Result<(), Failure> {
    outcome.warnings.iter().for_each(|warning| say(format_args!("warning: {warning}")));
    print(&table::write(outcome, arguments.format))?;
    if let Some(file) = &arguments.report {
        std::fs::write(file, html(outcome)).map_err(|error| {
            say_error(format_args!("cannot write the report {}: {error}", file.display()), None);
            Failure::RunFailed
        })?;
    }
    let (all, failed) = (outcome.trials.len(), outcome.trials.iter().filter(|it| it.error.is_some()).count());
    let failures = if failed > 0 { format!("; {failed} could not be run") } else { String::new() };
    let (settings, seconds) = (counted(all as u64, "setting"), started.elapsed().as_secs_f64());
    say(format_args!("{} {}\n{settings} in {seconds:.2} s{failures}.", outcome.rule, outcome.ranking));
    if failed < all { Ok(()) } else { Err(Failure::RunFailed) }
}
