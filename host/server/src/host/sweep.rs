//! Sweeps a draft over its files, or over the messages that its live sources have recently collected.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use contextor_engine::{DefaultContext, Playback, RunContext, RunOptions, Script};
use contextor_lab::MockSource;
use contextor_lab::sweep::{self, Grid, Labels, Setting, Setup, SignalRule, Sweep, Variation, Workbench};
use contextor_model::Problem;
use contextor_model::connector::BoxFuture;
use contextor_model::plan::{Part, Plan};
use contextor_topology::Secrets;
use parking_lot::Mutex;

use super::planning::PlannedTopology;
use super::{Host, HostedPlanner, Topology};
use crate::error::{ApiError, Result, blocking};
use crate::store::ItemText;
use contextor_api as api;

const MAX_SETTINGS: usize = 500;
const TIMEOUT: Duration = Duration::from_secs(120);
const CONCURRENT_TRIALS: usize = 2;
const RECENT_MESSAGES: usize = 100_000;

struct HostedSweep {
    planner: HostedPlanner,
    text: ItemText,
    running: Option<Arc<Topology>>,
    /// The recent messages, by source name. Each spool is read once, so that all trials get the same input.
    recent: Mutex<HashMap<String, Script>>,
    secrets: Mutex<Secrets>,
}

fn with_setting(text: &ItemText, setting: &Setting) -> ItemText {
    ItemText {
        yaml: text.yaml.clone(),
        vars: text.vars.clone().into_iter().chain(setting.iter().cloned()).collect(),
    }
}

fn invalid_from(problem: Problem) -> ApiError {
    let error = ApiError::invalid(problem.message);
    if let Some(cure) = problem.cure { error.help(cure) } else { error }
}

impl HostedSweep {
    fn set_up(&self, mut planned: PlannedTopology) -> Result<Setup> {
        self.secrets.lock().extend(&planned.secrets);
        let mut plan = planned.take_plan()?;
        let scripts = self.mock_live_sources(&mut plan, &planned)?;
        let context: Arc<dyn RunContext> = match scripts.iter().filter_map(|(_, it)| it.start()).min() {
            Some(start) => Arc::new(Playback::of_scripts(start, scripts)),
            None => Arc::new(DefaultContext),
        };
        Ok(Setup { memory: Some(self.planner.reserve(&plan)?), plan, context })
    }

    /// Replaces live sources with their recent messages. A source that has collected nothing stays as it is.
    fn mock_live_sources(&self, plan: &mut Plan, planned: &PlannedTopology) -> Result<Vec<(String, Script)>> {
        let (mut recent, mut scripts) = (self.recent.lock(), Vec::new());
        for part in &mut plan.parts {
            let Part::Source(source) = part else { continue };
            let Some(shared) = planned.shared_source_for(source, self.running.as_deref()) else { continue };
            if !recent.contains_key(&source.name) {
                recent.insert(source.name.clone(), shared.recent_script(RECENT_MESSAGES)?);
            }
            if let Some(script) = recent[&source.name].again().filter(|script| script.start().is_some()) {
                scripts.push((source.name.clone(), script));
                Arc::make_mut(source).source = Arc::new(MockSource::of(source.source.clone()));
            }
        }
        Ok(scripts)
    }
}

struct SweepWorkbench(Arc<HostedSweep>);

impl Workbench for SweepWorkbench {
    fn set_up<'a>(&'a self, setting: &'a Setting) -> BoxFuture<'a, Result<Setup, String>> {
        let hosted = self.0.clone();
        let setting_up = async move {
            let planned =
                hosted.planner.plan(&with_setting(&hosted.text, setting), &Default::default()).await?;
            blocking(move || hosted.set_up(planned)).await
        };
        Box::pin(async { setting_up.await.map_err(|error| error.into_first_problem().message) })
    }

    fn cure_for_endless(&self) -> &'static str {
        "A sweep reads files, or the latest MQTT, AMQP and HTTP messages of a running topology or a named source."
    }
}

impl Host {
    pub async fn sweep(
        &self,
        planner: HostedPlanner,
        running: Option<Arc<Topology>>,
        request: api::Sweep<sweep::Measure>,
    ) -> Result<api::Swept<sweep::Outcome>> {
        let api::Sweep { draft, vary, signals, field, quiet, labels, labels_for, rank } = request;
        let variations = vary.iter().map(|it| Variation::new(&it.name, &it.values)).collect::<Result<_, _>>();
        let grid = Grid::new(variations.map_err(ApiError::invalid)?, MAX_SETTINGS).map_err(invalid_from)?;
        let text = ItemText { yaml: draft.yaml, vars: draft.vars };
        let planner = planner.for_preview();
        let first = planner.parse(&with_setting(&text, &grid.settings().next().unwrap_or_default())).await?;
        grid.names().try_for_each(|name| first.require_variable(name)).map_err(invalid_from)?;

        let file = tempfile::NamedTempFile::new_in(&self.config.data)?;
        std::fs::write(&file, labels.as_deref().unwrap_or_default())?;
        let labels = labels.map(|_| Labels { file: file.path().into(), entry: labels_for });
        let sweep = Sweep { grid, signals: SignalRule { stream: signals, field, quiet }, labels, rank };
        let (recent, secrets) = Default::default();
        let workbench = SweepWorkbench(Arc::new(HostedSweep { planner, text, running, recent, secrets }));
        let options = RunOptions { swaps: false, ..self.config.options };
        let swept =
            tokio::time::timeout(TIMEOUT, sweep.run(&workbench, options, CONCURRENT_TRIALS, &self.pools))
                .await;

        let secrets = workbench.0.secrets.lock();
        let late =
            || ApiError::invalid(format_args!("the sweep passed the limit of {} s", TIMEOUT.as_secs()));
        let swept = swept
            .map_err(|_| late().help("Try fewer values, or `contextor sweep`, which has no such limit."))?;
        let mut outcome = swept.map_err(|error| {
            match error {
                sweep::Refusal::Unplanned(error) => {
                    ApiError::invalid(format_args!("no setting can be run: {error}"))
                }
                sweep::Refusal::Wrong(problem) => invalid_from(problem),
                sweep::Refusal::Failed(error) => ApiError::invalid(error),
            }
            .redact(&secrets)
        })?;
        for error in outcome.trials.iter_mut().flat_map(|trial| &mut trial.error) {
            *error = secrets.hide(error);
        }
        Ok(api::Swept { report: sweep::html(&outcome), outcome })
    }
}
