//! The `file` source: its settings, and what the engine sees of it.

mod look;
mod run;

use std::path::Path;
use std::sync::Arc;

use contextor_model::connector::{BoxFuture, Error, Feed, Planned, Source, SourceContext};
use contextor_model::wording::counted;
use contextor_model::{Field, Problem, Severity};
use schemars::JsonSchema;
use serde::Deserialize;

use self::run::{Job, TextJob};
use super::place::{Place, input_name};
use super::reader::Reading;
use super::text;
use crate::field::{FieldSettings, Rule, Rules, Selector};
use crate::format::SourceFormat;

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Settings {
    /// The file to read, a pattern such as `logs/*.csv`, or `-` for standard input. It may be gzipped.
    #[schemars(extend("format" = "path"))]
    file: String,
    /// How the file is written. Without it, its extension or its first bytes tell.
    format: Option<SourceFormat>,
    #[serde(flatten)]
    fields: FieldSettings,
    /// Such as `utf-8` or `iso-8859-2`. Without it: UTF-8, UTF-16 or Windows-1252, as detected.
    encoding: Option<String>,
    /// Keep reading as the file grows, and go on with the new file when it is rotated.
    #[serde(default)]
    follow: bool,
}

struct FileSource {
    place: Arc<Place>,
    fields: Vec<Field>,
    live: bool,
    description: Vec<String>,
    warnings: Vec<Problem>,
    job: Arc<dyn Job>,
}

pub fn plan(settings: Settings, context: SourceContext<'_>) -> Planned<dyn Source> {
    let mut problems = Vec::new();
    let rules = Rules::new(&settings.fields, &mut problems);
    problems.extend(rules.refuse(|from| matches!(from, Selector::Topic(_)), "a file has no topic"));
    let encoding = settings.encoding.as_deref().map(text::encoding).transpose();
    let format = settings.format.as_ref().map(SourceFormat::check).transpose();
    let (place, format, encoding) = match (find(&settings), format, encoding) {
        (Ok(place), Ok(format), Ok(encoding)) => (Arc::new(place), format, encoding),
        (place, format, encoding) => {
            problems.extend([place.err(), format.err(), encoding.err()].into_iter().flatten());
            return Err(problems);
        }
    };
    let reading = Reading { format, encoding, rules };
    let look = look::at(&place, &reading, settings.follow, context.time);
    problems
        .extend(look.problems.into_iter().map(|it| if it.path.is_empty() { it.at(["file"]) } else { it }));
    if problems.iter().any(|problem| problem.severity == Severity::Error) {
        return Err(problems);
    }
    let fields = look
        .rules
        .as_ref()
        .or(reading.rules.declared.as_ref())
        .into_iter()
        .flatten()
        .map(Rule::field)
        .collect();
    let job = Arc::new(TextJob { place: place.clone(), reading, rules: look.rules, follow: settings.follow });
    Ok(Arc::new(FileSource {
        live: settings.follow || (matches!(*place, Place::Pipe(_)) && context.time.is_none()),
        description: [vec![title(&settings, &place)], look.notes].concat(),
        warnings: problems,
        place,
        fields,
        job,
    }))
}

fn find(settings: &Settings) -> Result<Place, Problem> {
    match Place::find(&settings.file).map_err(|problem| problem.at(["file"]))? {
        Place::Files { pattern: Some(_), .. } if settings.follow => {
            Err(Problem::error("`follow` is for one file, not for a pattern")
                .cure("Name the file that is being written; its rotations are followed.")
                .at(["follow"]))
        }
        place => Ok(place),
    }
}

fn title(settings: &Settings, place: &Place) -> String {
    let name = input_name(Path::new(&settings.file));
    match place {
        Place::Files { paths, pattern: Some(_) } => {
            format!("{name} ({})", counted(paths.len() as u64, "file"))
        }
        Place::Files { .. } if settings.follow => format!("{name}, followed"),
        _ => name,
    }
}

impl Source for FileSource {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn is_live(&self) -> bool {
        self.live
    }

    fn describe(&self) -> Vec<String> {
        self.description.clone()
    }

    fn warnings(&self) -> Vec<Problem> {
        self.warnings.clone()
    }

    fn reads(&self, file: &Path) -> bool {
        self.place.includes(file)
    }

    fn total_work(&self) -> Option<u64> {
        match &*self.place {
            Place::Files { paths, .. } if !self.live => {
                paths.iter().map(|path| Some(path.metadata().ok()?.len())).sum()
            }
            _ => None,
        }
    }

    fn run(&self, feed: Feed) -> BoxFuture<'static, Result<(), Error>> {
        Box::pin(run::forward(self.job.clone(), feed))
    }
}
