//! Runs a topology once for each combination of some variables' values, and ranks them by their signals.

mod chart;
mod grid;
mod labels;
mod nab;
mod outcome;
mod report;
mod score;
mod signals;

use std::path::PathBuf;
use std::sync::Arc;

use contextor_engine::{RunContext, RunOptions, SetAside, ThreadPools};
use contextor_model::Problem;
use contextor_model::connector::{BoxFuture, Recovery, SourceInfo};
use contextor_model::memory_budget::Reservation;
use contextor_model::plan::{Part, Plan};
use contextor_model::wording::grouped;
use futures_util::{StreamExt, stream};

use self::chart::{Axis, DataProfile};
pub use self::grid::{Grid, Setting, Variation};
use self::labels::Incidents;
use self::nab::{NabScore, RowTimes};
pub use self::outcome::{Chart, Detection, Measure, Outcome, Series, Trial};
pub use self::report::html;
use self::score::Scorer;
pub use self::signals::SignalRule;
use self::signals::Signals;
use crate::dry_run::{DryRun, dry_run};
use crate::observer::observe;

pub struct Sweep {
    pub grid: Grid,
    pub signals: SignalRule,
    pub labels: Option<Labels>,
    /// By default, the score if there are labels, and else the changes.
    pub rank: Option<Measure>,
}

pub struct Labels {
    pub file: PathBuf,
    /// Which list to take from a file that has one for each data set.
    pub entry: Option<String>,
}

/// Where a sweep gets its plans.
pub trait Workbench: Sync {
    /// Plans the topology with this setting's values. An error is shown in the setting's row.
    fn set_up<'a>(&'a self, setting: &'a Setting) -> BoxFuture<'a, Result<Setup, String>>;

    /// The advice for a source that cannot give its rows twice.
    fn cure_for_endless(&self) -> &'static str;

    /// Called after each trial, to show progress.
    fn has_tried(&self) {}
}

pub struct Setup {
    pub plan: Plan,
    pub context: Arc<dyn RunContext>,
    /// The trial's share of its owner's memory, held while it runs.
    pub memory: Option<Reservation>,
}

pub enum Refusal {
    /// No setting can be planned. Holds the first setting's error.
    Unplanned(String),
    Wrong(Problem),
    /// The data cannot be read.
    Failed(String),
}

impl From<Problem> for Refusal {
    fn from(problem: Problem) -> Self {
        Refusal::Wrong(problem)
    }
}

/// What all the trials share.
struct TrialRunner<'a> {
    sweep: &'a Sweep,
    workbench: &'a dyn Workbench,
    options: RunOptions,
    pools: &'a ThreadPools,
    axis: Axis,
    /// The settings of the first trial's sources. The labels hold only for that data.
    data: Vec<serde_json::Value>,
    incidents: Option<Arc<Incidents>>,
    /// Only for the NAB score.
    times: Option<Arc<RowTimes>>,
}

impl Sweep {
    /// Tries every setting, `at_once` of them at a time, and ranks them.
    pub async fn run(
        &self,
        workbench: &dyn Workbench,
        options: RunOptions,
        at_once: usize,
        pools: &ThreadPools,
    ) -> Result<Outcome, Refusal> {
        let options =
            RunOptions { parallelism: 1, window_memory: options.window_memory / at_once, ..options };
        let measure = Measure::chosen(self.rank, self.labels.is_some())?;
        let Setup { mut plan, context, memory } = self.first_setup(workbench).await?;
        let (name, signals) = (plan.name.clone(), Signals::find(&plan, &self.signals)?);
        plan.prune(&signals.streams);
        refuse_replies(&plan)?;
        refuse_endless(&plan).map_err(|problem| problem.cure(workbench.cure_for_endless()))?;
        let labels = match &self.labels {
            Some(labels) => Some(labels::read(labels, &plan, &plan.streams[signals.streams[0]]).await?),
            None => None,
        };
        let (data, key) = (data_of(&plan), plan.streams[signals.streams[0]].key.clone());
        let labelled = labels.iter().flatten().filter_map(|incident| incident.key.clone()).collect();
        let profile =
            DataProfile::of(plan, (&key, labelled), measure == Measure::Nab, context, options, pools)
                .await
                .map_err(Refusal::Failed)?;
        drop(memory);
        if profile.times.rows > nab::MAX_ROWS {
            let message = format!("`nab` can score at most {} rows", grouped(nab::MAX_ROWS as u64));
            return Err(Problem::error(message).cure("Rank by `score`, or sweep over less data.").into());
        }

        let mut warnings = Vec::new();
        let incidents =
            labels.map(|all| Incidents::within(all, &profile, &mut warnings).map(Arc::new)).transpose()?;
        let chart = profile.chart(incidents.as_deref());
        let times = (measure == Measure::Nab).then_some(profile.times);
        let runner = TrialRunner {
            sweep: self,
            workbench,
            options,
            pools,
            axis: profile.axis,
            data,
            incidents,
            times,
        };
        let trials: Vec<_> =
            self.grid.settings().enumerate().map(|(number, setting)| runner.trial(number, setting)).collect();
        let mut trials: Vec<_> = stream::iter(trials).buffer_unordered(at_once).collect().await;
        trials.sort_by_key(|(number, _)| *number);
        let trials = measure.rank(trials.into_iter().map(|(_, trial)| trial).collect());
        let figures = |trial: &Trial| (trial.signals, trial.changes, trial.marks.clone());
        if trials.len() > 1
            && trials.iter().all(|it| it.error.is_none() && figures(it) == figures(&trials[0]))
        {
            warnings.push(format!("every setting gives `{}` the same signals", self.signals.stream));
        }
        let incidents = runner.incidents.map(|incidents| incidents.all().len());
        let variables = self.grid.names().map(String::from).collect();
        Ok(Outcome {
            topology: name,
            variables,
            rule: signals.rule,
            ranking: measure.order().into(),
            incidents,
            warnings,
            chart,
            trials,
        })
    }

    async fn first_setup(&self, workbench: &dyn Workbench) -> Result<Setup, Refusal> {
        let mut first_error = None;
        for setting in self.grid.settings() {
            match workbench.set_up(&setting).await {
                Ok(setup) => return Ok(setup),
                Err(error) => _ = first_error.get_or_insert(error),
            }
        }
        Err(Refusal::Unplanned(first_error.unwrap_or_default()))
    }
}

fn data_of(plan: &Plan) -> Vec<serde_json::Value> {
    plan.sources().map(|(_, source)| source.transport.clone()).collect()
}

/// A pruned plan has a sink only if the signals depend on that sink's replies or errors.
fn refuse_replies(plan: &Plan) -> Result<(), Problem> {
    let Some((_, sink)) = plan.sinks().next() else { return Ok(()) };
    let problem = Problem::error(format!(
        "the signals depend on what sink `{}` gives back, and a sweep writes to no sink",
        sink.name
    ));
    Err(problem.cure(format!(
        "Run the topology once with a `file` sink on `{}.replies`, and sweep a topology that reads that file.", sink.name
    )))
}

/// Every trial must get the same rows.
fn refuse_endless(plan: &Plan) -> Result<(), Problem> {
    let is_readable = |info: &SourceInfo| {
        info.is_mock || !info.is_live && !info.is_endless && info.recovery != Recovery::Never
    };
    let Some((_, source)) = plan.sources().find(|(_, source)| !is_readable(source.source.info())) else {
        return Ok(());
    };
    Err(Problem::error(format!("source `{}` cannot give the same rows to every setting", source.name)))
}

impl TrialRunner<'_> {
    async fn trial(&self, number: usize, setting: Setting) -> (usize, Trial) {
        let tried = self.measure(&setting).await;
        self.workbench.has_tried();
        let trial = tried.unwrap_or_else(|error| Trial { error: Some(error), ..Trial::default() });
        (number, Trial { vars: setting.into_iter().collect(), ..trial })
    }

    async fn measure(&self, setting: &Setting) -> Result<Trial, String> {
        let Setup { mut plan, context, memory: _held } = self.workbench.set_up(setting).await?;
        let signals = Signals::find(&plan, &self.sweep.signals).map_err(|problem| problem.message)?;
        plan.prune(&signals.streams);
        refuse_replies(&plan).and_then(|()| refuse_endless(&plan)).map_err(|problem| problem.message)?;
        if self.incidents.is_some() && data_of(&plan) != self.data {
            return Err("it reads other data than the first setting, which the labels are for".into());
        }
        let streams = signals.streams.clone();
        let nab = self.times.clone().zip(self.incidents.clone()).map(|(times, it)| NabScore::new(times, it));
        let scorer =
            observe(&mut plan, streams, Scorer::new(signals, self.incidents.clone(), nab, self.axis));
        let finished = dry_run(plan, context, self.options, self.pools).await;
        let set_aside = rows_set_aside(&finished.map_err(|error| error.to_string())?)?;
        Ok(Trial { set_aside, ..scorer.get().trial() })
    }
}

/// Counts the rows that were rejected, failed or came late. Fails if a part has lost all its rows.
fn rows_set_aside(DryRun { plan, meters }: &DryRun) -> Result<u64, String> {
    let mut sum = 0;
    for (part, meter) in plan.parts.iter().zip(meters) {
        for (aside, tally) in meter.set_aside_counts() {
            let is_total = tally.count >= meter.rows_in() && !matches!(part, Part::Sink(_));
            let reason = tally.example.lines().next().unwrap_or_default();
            match aside {
                SetAside::Rejected if is_total => {
                    return Err(format!("every row of `{}` was rejected: {reason}", part.name()));
                }
                SetAside::Failed if is_total => {
                    return Err(format!("`{}` failed on every row: {reason}", part.name()));
                }
                SetAside::Rejected | SetAside::Failed | SetAside::Late => sum += tally.count,
                _ => {}
            }
        }
    }
    Ok(sum)
}
