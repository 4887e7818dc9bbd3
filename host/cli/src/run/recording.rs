//! `run --record` and `run --replay`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use contextor_engine::{Alone, Recorder, Surroundings};
use contextor_lab::{Replay, mute_sinks, show_stream, unbuffer};
use contextor_model::Problem;
use contextor_model::connector::STANDARD;
use contextor_model::plan::Plan;
use contextor_model::wording::quoted_list;

use crate::arguments::TopologyArguments;
use crate::load::{self, Loader};
use crate::{Failure, findings};

#[derive(Args)]
pub struct RecordingArguments {
    /// Keep what the live sources receive, with its arrival times, in this new folder.
    #[arg(long, value_name = "DIR")]
    record: Option<PathBuf>,
    /// Give the sources what was recorded in this folder. No connection is opened, and only files are written.
    #[arg(long, value_name = "DIR", conflicts_with_all = ["record", "directory", "watch"])]
    replay: Option<PathBuf>,
    /// Replay so many times as fast as it happened. [default: flat out]
    #[arg(long, value_name = "FACTOR", requires = "replay", value_parser = speed)]
    speed: Option<f64>,
    /// Print this stream of a replay, or what this sink would get, as JSON.
    #[arg(long, value_name = "STREAM", requires = "replay")]
    show: Option<String>,
}

impl RecordingArguments {
    pub fn is_recording(&self) -> bool {
        self.record.is_some()
    }
}

fn speed(text: &str) -> Result<f64, &'static str> {
    let factor = text.strip_suffix('x').unwrap_or(text).parse().ok();
    factor.filter(|factor| (1e-3..=1e9).contains(factor)).ok_or("expected a number from 0.001 up, such as 60")
}

pub struct Deck<'a> {
    arguments: &'a RecordingArguments,
    replay: Option<Arc<Replay>>,
}

impl<'a> Deck<'a> {
    pub fn open(arguments: &'a RecordingArguments) -> Result<Self, Failure> {
        Ok(Deck { arguments, replay: arguments.replay.as_deref().map(load::recording).transpose()? })
    }

    pub fn is_replaying(&self) -> bool {
        self.replay.is_some()
    }

    pub fn loader(&self, topology: &TopologyArguments) -> Result<Loader, Failure> {
        let usual = load::connectors();
        let connectors = self.replay.as_ref().map_or(usual.clone(), |replay| replay.connectors(&usual));
        let mut loader = Loader::with_connectors(topology, connectors)?;
        // Sums that suit one version's window would be of no use to the next.
        loader.forgoes_pushdown = self.is_replaying() || self.arguments.is_recording();
        Ok(loader)
    }

    /// A replay changes the plan.
    pub fn surround(&self, plan: &mut Plan) -> Result<Arc<dyn Surroundings>, Failure> {
        match (&self.arguments.record, &self.replay) {
            (Some(folder), _) => Ok(Arc::new(recorder(folder, plan).map_err(findings::refuse_for)?)),
            (None, Some(replay)) => {
                replay.warnings(plan).iter().for_each(|warning| tracing::warn!("{warning}"));
                self.rehearse(plan).map_err(findings::refuse_for)?;
                Ok(Arc::new(replay.playback().at_speed(self.arguments.speed)))
            }
            (None, None) => Ok(Arc::new(Alone)),
        }
    }

    fn rehearse(&self, plan: &mut Plan) -> Result<(), Problem> {
        let RecordingArguments { speed, show, .. } = self.arguments;
        let is_in_the_way = |file: PathBuf| show.is_some() && file == Path::new(STANDARD);
        let muted = mute_sinks(plan, |sink| sink.sink.writes().is_none_or(is_in_the_way));
        if let Some(first) = muted.first().filter(|_| show.is_none()) {
            let names = quoted_list(muted.iter().map(String::as_str));
            tracing::info!("A replay only counts the rows for {names}; `--show {first}` prints them");
        }
        if speed.is_none() {
            unbuffer(plan);
        }
        show.iter().try_for_each(|stream| show_stream(plan, stream))
    }
}

fn recorder(folder: &Path, plan: &Plan) -> Result<Recorder, Problem> {
    if plan.sources().all(|(_, source)| source.source.is_repeatable()) {
        let problem = Problem::error("there is nothing to record: every source can be read again");
        return Err(problem.cure("Leave out `--record`. A sweep reads files as they are."));
    }
    Recorder::create(folder.into()).map_err(|error| {
        Problem::error(format!("cannot record in {}: {error}", folder.display()))
            .cure("Give `--record` a new or an empty folder.")
    })
}
