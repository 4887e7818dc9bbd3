//! `run --record` and `run --replay`.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use contextor_connectors::{CachingConnector, kafka::KafkaConnector};
use contextor_engine::{DeadLetters, Recorder, RunContext};
use contextor_lab::{Replay, mute_sinks, show_stream, unbuffer};
use contextor_model::Problem;
use contextor_model::connector::STANDARD;
use contextor_model::plan::{Plan, SinkPlan};
use contextor_model::wording::quoted_list;
use contextor_topology::FilledSetting;

use super::arguments::{RecordingArguments, RunArguments};
use super::redirect::RedirectedFiles;
use crate::diagnostics;
use crate::failure::Failure;
use crate::load::{self, Loader};

/// In a recording: a JSON list of the files that the recorded run wrote. No replay writes those.
const OUTPUTS: &str = "outputs.json";

/// The recorder and the dead letters of a run on this machine.
pub struct LocalContext {
    recorder: Option<Recorder>,
    dead_letters: Option<Arc<DeadLetters>>,
}

impl LocalContext {
    pub fn new(dead_letters: Option<DeadLetters>) -> Self {
        LocalContext { recorder: None, dead_letters: dead_letters.map(Arc::new) }
    }
}

impl RunContext for LocalContext {
    fn dead_letters(&self) -> Option<&Arc<DeadLetters>> {
        self.dead_letters.as_ref()
    }

    fn recorder(&self) -> Option<&Recorder> {
        self.recorder.as_ref()
    }
}

pub struct RecordingMode<'a> {
    arguments: &'a RecordingArguments,
    replay: Option<Arc<Replay>>,
}

impl<'a> RecordingMode<'a> {
    pub fn open(arguments: &'a RecordingArguments) -> Result<Self, Failure> {
        Ok(RecordingMode { arguments, replay: arguments.replay.as_deref().map(load::recording).transpose()? })
    }

    pub fn loader(&self, arguments: &RunArguments) -> Result<Loader, Failure> {
        let mut loader = Loader::new(&arguments.topology)?;
        let environment = &mut loader.environment;
        if arguments.state.directory.is_none() && arguments.cluster.brokers.is_none() {
            environment.add_connector(CachingConnector::wrap(Arc::new(KafkaConnector {
                joins_group_with_state: true,
            })));
        }
        if let Some(folder) = &self.arguments.out {
            let home = arguments.topology.file.parent().unwrap_or(Path::new("")).into();
            let files =
                RedirectedFiles { files: contextor_connectors::files(), home, folder: folder.clone() };
            environment.add_connector(CachingConnector::wrap(Arc::new(files)));
        }
        if let Some(replay) = &self.replay {
            replay
                .connectors(environment.connectors())
                .into_iter()
                .for_each(|it| environment.add_connector(it));
        }
        // A recording needs raw rows: sums for one version's window would be of no use to the next.
        loader.disables_pushdown = self.replay.is_some() || self.arguments.is_recording();
        Ok(loader)
    }

    /// A replay changes the plan, and keeps no dead letters.
    pub fn run_context(
        &self,
        plan: &mut Plan,
        loader: &Loader,
        dead_letters: Option<DeadLetters>,
    ) -> Result<Arc<dyn RunContext>, Failure> {
        if let Some(replay) = &self.replay {
            replay.warnings(plan).iter().for_each(|warning| tracing::warn!("{warning}"));
            self.prepare_replay(plan, &loader.filled_settings).map_err(diagnostics::refuse_for)?;
            return Ok(Arc::new(replay.playback().at_speed(self.arguments.speed)));
        }
        let recorder = self.arguments.record.as_ref().map(|folder| recorder(folder, plan)).transpose();
        Ok(Arc::new(LocalContext {
            recorder: recorder.map_err(diagnostics::refuse_for)?,
            ..LocalContext::new(dead_letters)
        }))
    }

    fn prepare_replay(&self, plan: &mut Plan, filled: &[FilledSetting]) -> Result<(), Problem> {
        let RecordingArguments { speed, show, out, replay, .. } = self.arguments;
        let recorded = replay.as_ref().and_then(|folder| fs::read(folder.join(OUTPUTS)).ok());
        let recorded: Vec<PathBuf> =
            recorded.and_then(|it| serde_json::from_slice(&it).ok()).unwrap_or_default();
        let is_redirected = |sink: &str| {
            let mut files =
                filled.iter().filter(|it| it.is_of_sink && it.part == sink && it.keys == ["file"]);
            files.any(|file| {
                file.variables.iter().any(|(name, value)| value.is_some() && !name.starts_with("env."))
            })
        };
        let is_written = |sink: &SinkPlan| match sink.sink.info().file.clone() {
            Some(file) if file == Path::new(STANDARD) => show.is_none(),
            Some(file) => {
                let is_told = out.is_some() && sink.connector == "file" || is_redirected(&sink.name);
                is_told && !recorded.contains(&resolved(&file))
            }
            None => false,
        };
        let muted = mute_sinks(plan, |sink| !is_written(sink));
        if let Some(first) = muted.first().filter(|_| show.is_none()) {
            let names = quoted_list(muted.iter().map(String::as_str));
            let files = if out.is_none() { ", and `--out DIR` writes the files there" } else { "" };
            tracing::info!("A replay only counts the rows for {names}; `--show {first}` prints them{files}");
        }
        if speed.is_none() {
            unbuffer(plan);
        }
        show.iter().try_for_each(|stream| show_stream(plan, stream))
    }
}

fn recorder(folder: &Path, plan: &Plan) -> Result<Recorder, Problem> {
    if plan.sources().all(|(_, source)| source.source.info().is_repeatable()) {
        let problem = Problem::error("there is nothing to record: every source can be read again");
        return Err(problem.cure("Leave out `--record`. A sweep reads files as they are."));
    }
    let outputs: Vec<PathBuf> =
        plan.sinks().filter_map(|(_, it)| Some(resolved(&it.sink.info().file.clone()?))).collect();
    let list_outputs =
        |recorder| fs::write(folder.join(OUTPUTS), serde_json::to_vec(&outputs)?).map(|()| recorder);
    Recorder::create(folder.into()).and_then(list_outputs).map_err(|error| {
        Problem::error(format!("cannot record in {}: {error}", folder.display()))
            .cure("Give `--record` a new or an empty folder.")
    })
}

/// The canonical path of a file that may not exist yet.
fn resolved(file: &Path) -> PathBuf {
    let file = std::path::absolute(file).unwrap_or(file.into());
    let through = |known: &Path| Some(known.canonicalize().ok()?.join(file.strip_prefix(known).ok()?));
    file.ancestors().find_map(through).unwrap_or(file.clone())
}
