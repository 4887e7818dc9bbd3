//! Sweeps a draft over its files, or over the messages that its live sources have collected of late.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use contextor_engine::{DefaultContext, Playback, RunContext, RunOptions, Script};
use contextor_lab::StandIn;
use contextor_lab::sweep::{self, Grid, Labels, Setting, Setup, SignalRule, Sweep, Variation, Workbench};
use contextor_model::Problem;
use contextor_model::connector::BoxFuture;
use contextor_model::plan::{Part, Plan};
use contextor_topology::Secrets;

use super::planning::Planned;
use super::{Host, Planner, Topology};
use crate::refusal::{Outcome, Refusal, blocking};
use crate::store::Text;
use crate::{locked, wire};

const MOST_SETTINGS: usize = 500;
const LONGEST: Duration = Duration::from_secs(120);
const AT_ONCE: usize = 2;
const RECENT_MESSAGES: usize = 100_000;

struct Hosted {
    planner: Planner,
    text: Text,
    running: Option<Arc<Topology>>,
    /// By the names of sources. Each is read once, so that all settings get the same.
    recent: Mutex<HashMap<String, Script>>,
    secrets: Mutex<Secrets>,
}

fn with_setting(text: &Text, setting: &Setting) -> Text {
    Text {
        yaml: text.yaml.clone(),
        vars: text.vars.clone().into_iter().chain(setting.iter().cloned()).collect(),
    }
}

fn refusal_for(problem: Problem) -> Refusal {
    let refusal = Refusal::invalid(problem.message);
    if let Some(cure) = problem.cure { refusal.help(cure) } else { refusal }
}

impl Hosted {
    fn set_up(&self, mut planned: Planned) -> Outcome<Setup> {
        locked(&self.secrets).extend(&planned.secrets);
        let mut plan = planned.take_plan()?;
        let scripts = self.stand_in_for_live_sources(&mut plan, &planned)?;
        let surroundings: Arc<dyn RunContext> = match scripts.iter().filter_map(|(_, it)| it.start()).min() {
            Some(start) => Arc::new(Playback::of_scripts(start, scripts)),
            None => Arc::new(DefaultContext),
        };
        Ok(Setup { memory: Some(self.planner.reserve(&plan)?), plan, surroundings })
    }

    /// Those that have collected nothing stay as they are.
    fn stand_in_for_live_sources(
        &self,
        plan: &mut Plan,
        planned: &Planned,
    ) -> Outcome<Vec<(String, Script)>> {
        let (mut recent, mut scripts) = (locked(&self.recent), Vec::new());
        for part in &mut plan.parts {
            let Part::Source(source) = part else { continue };
            let Some(hub) = planned.hub_for(source, self.running.as_deref()) else { continue };
            if !recent.contains_key(&source.name) {
                recent.insert(source.name.clone(), hub.recent_script(RECENT_MESSAGES)?);
            }
            if let Some(script) = recent[&source.name].again().filter(|script| script.start().is_some()) {
                scripts.push((source.name.clone(), script));
                Arc::make_mut(source).source = Arc::new(StandIn::of(source.source.clone()));
            }
        }
        Ok(scripts)
    }
}

struct Shared(Arc<Hosted>);

impl Workbench for Shared {
    fn set_up<'a>(&'a self, setting: &'a Setting) -> BoxFuture<'a, Result<Setup, String>> {
        let hosted = self.0.clone();
        let setting_up = async move {
            let planned =
                hosted.planner.plan(&with_setting(&hosted.text, setting), &Default::default()).await?;
            blocking(move || hosted.set_up(planned)).await
        };
        Box::pin(async move {
            setting_up.await.map_err(|Refusal { body, .. }| {
                let first = body.problems.into_iter().find(|problem| problem.is_error());
                first.map_or(body.error, |problem| problem.message)
            })
        })
    }

    fn cure_for_endless(&self) -> &'static str {
        "A sweep reads files, or the latest MQTT, AMQP and HTTP messages of a running topology or a named source."
    }
}

impl Host {
    pub async fn sweep(
        &self,
        planner: Planner,
        running: Option<Arc<Topology>>,
        asked: wire::Sweep,
    ) -> Outcome<wire::Swept> {
        let wire::Sweep { draft, vary, signals, field, quiet, labels, labels_for, rank } = asked;
        let variations = vary.iter().map(|it| Variation::new(&it.name, &it.values)).collect::<Result<_, _>>();
        let grid = Grid::new(variations.map_err(Refusal::invalid)?, MOST_SETTINGS).map_err(refusal_for)?;
        let text = Text { yaml: draft.yaml, vars: draft.vars };
        let planner = planner.for_preview();
        let first = planner.draft(&with_setting(&text, &grid.settings().next().unwrap_or_default())).await?;
        grid.names().try_for_each(|name| first.require_variable(name)).map_err(refusal_for)?;

        let file = tempfile::NamedTempFile::new_in(&self.config.data)?;
        std::fs::write(&file, labels.as_deref().unwrap_or_default())?;
        let labels = labels.map(|_| Labels { file: file.path().into(), entry: labels_for });
        let sweep = Sweep { grid, signals: SignalRule { stream: signals, field, quiet }, labels, rank };
        let (recent, secrets) = Default::default();
        let workbench = Shared(Arc::new(Hosted { planner, text, running, recent, secrets }));
        let options = RunOptions { swaps: false, ..self.config.options };
        let swept = tokio::time::timeout(LONGEST, sweep.run(&workbench, options, AT_ONCE, &self.pools)).await;

        let secrets = locked(&workbench.0.secrets);
        let late = || Refusal::invalid(format_args!("the sweep passed the limit of {} s", LONGEST.as_secs()));
        let swept = swept
            .map_err(|_| late().help("Try fewer values, or `contextor sweep`, which has no such limit."))?;
        let mut outcome = swept.map_err(|refusal| {
            match refusal {
                sweep::Refusal::Unplanned(error) => {
                    Refusal::invalid(format_args!("no setting can be run: {error}"))
                }
                sweep::Refusal::Wrong(problem) => refusal_for(problem),
                sweep::Refusal::Failed(error) => Refusal::invalid(error),
            }
            .hiding(&secrets)
        })?;
        outcome
            .trials
            .iter_mut()
            .flat_map(|trial| &mut trial.error)
            .for_each(|error| *error = secrets.hide(error));
        Ok(wire::Swept { report: sweep::html(&outcome), outcome })
    }
}
