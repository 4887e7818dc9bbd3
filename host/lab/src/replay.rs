//! Fits a topology's sources to a recording.

use std::io;
use std::path::Path;
use std::sync::Arc;

use contextor_engine::{Playback, Recording, RecordingHeader};
use contextor_model::connector::{Connector, Planned, Source};
use contextor_model::plan::Plan;
use contextor_model::wording::quoted_list;
use contextor_model::{Field, Problem};

use crate::mock::{MockSource, SourceFactory, SourceRequest, with_mock_sources};

pub struct Replay(Recording);

impl Replay {
    pub fn open(folder: &Path) -> io::Result<Arc<Self>> {
        Recording::open(folder).map(|recording| Arc::new(Replay(recording)))
    }

    /// Wraps the connectors, so that a source is either played from the recording, or is a file that can be read again.
    pub fn connectors(self: &Arc<Self>, real: &[Arc<dyn Connector>]) -> Vec<Arc<dyn Connector>> {
        with_mock_sources(real, self)
    }

    /// A playback of the recording from its start, for one run.
    pub fn playback(&self) -> Playback {
        self.0.playback()
    }

    /// Warns of each history, or field of one, that the plan wants and the recording lacks.
    pub fn warnings(&self, plan: &Plan) -> Vec<String> {
        let lack = |(_, source): (_, &Arc<contextor_model::plan::SourcePlan>)| {
            let (name, wanted) = (&source.name, source.history.as_ref()?.source.info().fields.as_slice());
            let Some(recorded) = &self.0.header(name)?.history_fields else {
                return Some(format!("`{name}` was recorded without a history, so it gives none"));
            };
            let lacking = wanted.iter().find(|field| !recorded.contains(field))?;
            Some(format!(
                "the history of `{name}` was recorded without `{lacking}`, so that is null in its rows"
            ))
        };
        plan.sources().filter_map(lack).collect()
    }

    fn unrecorded(&self, request: &SourceRequest) -> Planned<dyn Source> {
        let original = (!request.is_standard_input()).then(|| request.original()).transpose()?;
        original.filter(|original| original.info().is_repeatable()).ok_or_else(|| {
            let problem = Problem::error(format!("the recording has no source `{}`", request.name));
            vec![
                problem
                    .cure(format!("It has {}. Sources are matched by name.", quoted_list(self.0.sources()))),
            ]
        })
    }
}

impl SourceFactory for Replay {
    fn source_for(&self, request: SourceRequest) -> Planned<dyn Source> {
        let Some(header) = self.0.header(request.name) else { return self.unrecorded(&request) };
        let mock = match request.is_file() {
            true => {
                MockSource::with_fields(request.declared_fields().unwrap_or(header.fields.clone()), false)
            }
            false => MockSource::of(request.original()?),
        };
        match misfit(header, &mock) {
            Some(problem) => Err(vec![problem]),
            None => Ok(Arc::new(mock.with_liveness(header.is_live))),
        }
    }
}

fn misfit(header: &RecordingHeader, source: &dyn Source) -> Option<Problem> {
    let RecordingHeader { source: name, connector, fields, .. } = header;
    if header.has_messages {
        let problem =
            Problem::error(format!("`{name}` was recorded as messages, which this source does not read"));
        return (!source.info().reads_messages)
            .then(|| problem.cure(format!("Give it `{connector}` again.")));
    }
    let lacking = source.info().fields.iter().find(|field| !fields.contains(field))?;
    let recorded: Vec<String> = fields.iter().map(Field::to_string).collect();
    let cure = format!("Its rows were recorded with {}.", quoted_list(recorded.iter().map(String::as_str)));
    Some(
        Problem::error(format!("the recording of `{name}` has no field `{lacking}`"))
            .cure(cure)
            .at(["fields", &lacking.name]),
    )
}
