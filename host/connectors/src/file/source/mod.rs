//! The `file` source: its settings, and what the engine sees of it.

mod excerpts;
mod follow;
mod look;
mod parquet;
mod progress;
mod run;

use std::path::Path;
use std::sync::Arc;

use contextor_model::connector::{
    BoxFuture, Chunk, Error, Feed, Offset, Planned, Recovery, Source, SourceContext, SourceInfo,
};
use contextor_model::wording::{counted, grouped};
use contextor_model::{Problem, Severity};
use schemars::JsonSchema;
use serde::Deserialize;

use self::look::Look;
use self::parquet::ParquetJob;
use self::progress::{Start, replaced};
use self::run::{Job, TextJob};
use super::place::{Place, extension, input_name};
use super::reader::Reading;
use super::text;
use contextor_formats::field::{FieldSettings, Rule, Rules, Selector};
use contextor_formats::format::SourceFormat;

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
    /// Keep reading as files grow, and take up new ones: after a rotation, or as they come to match the pattern.
    #[serde(default)]
    follow: bool,
}

struct FileSource {
    info: SourceInfo,
    place: Arc<Place>,
    is_parquet: bool,
    warnings: Vec<Problem>,
    job: Arc<dyn Job>,
}

pub fn plan(settings: Settings, context: SourceContext<'_>) -> Planned<dyn Source> {
    let mut problems = Vec::new();
    let rules = Rules::new(&settings.fields, &mut problems);
    problems.extend(rules.refuse(|from| matches!(from, Selector::Topic(_)), "a file has no topic"));
    problems.extend(rules.refuse(|from| matches!(from, Selector::Label(_)), "only a message has that"));
    let place = find(&settings, rules.declared.is_some(), &mut problems);
    let place = place.map(Arc::new).map_err(|problem| problems.push(problem.at(["file"])));
    let reading = reading(&settings, rules).map_err(|found| problems.extend(found));
    let (Ok(place), Ok(reading)) = (place, reading) else { return Err(problems) };
    let declared = reading.rules.declared.clone();
    let (look, job) = match prepare(&settings, &place, reading, context.time) {
        Ok(prepared) => prepared,
        Err(problem) => return Err([problems, vec![problem]].concat()),
    };
    problems
        .extend(look.problems.into_iter().map(|it| if it.path.is_empty() { it.at(["file"]) } else { it }));
    if problems.iter().any(|problem| problem.severity == Severity::Error) {
        return Err(problems);
    }
    let is_live = settings.follow || (matches!(*place, Place::Pipe(_)) && context.time.is_none());
    let (recovery, total_work) = match &*place {
        Place::Pipe(_) => (Recovery::Never, None),
        // Files that grow at once interleave differently each time.
        Place::Files { .. } if is_live && place.is_pattern() => (Recovery::Rewinds, None),
        Place::Files { .. } if is_live => (Recovery::Rereads, None),
        Place::Files { paths, .. } => {
            (Recovery::Rereads, paths.iter().map(|path| Some(path.metadata().ok()?.len())).sum())
        }
    };
    let fields = look.rules.or(declared).iter().flatten().map(Rule::field).collect();
    let description = [vec![title(&settings, &place)], look.notes].concat();
    Ok(Arc::new(FileSource {
        info: SourceInfo {
            is_live,
            total_work,
            ..SourceInfo::new(fields, description, Vec::new(), recovery)
        },
        is_parquet: is_parquet(&settings, &place),
        warnings: problems,
        place,
        job,
    }))
}

fn reading(settings: &Settings, rules: Rules) -> Result<Reading, Vec<Problem>> {
    let format = settings.format.as_ref().filter(|format| !format.is_parquet()).map(SourceFormat::check);
    match (format.transpose(), settings.encoding.as_deref().map(text::encoding).transpose()) {
        (Ok(format), Ok(encoding)) => Ok(Reading { format, encoding, rules }),
        (format, encoding) => Err(format.err().into_iter().chain(encoding.err()).collect()),
    }
}

fn prepare(
    settings: &Settings,
    place: &Arc<Place>,
    reading: Reading,
    time: Option<&str>,
) -> Result<(Look, Arc<dyn Job>), Problem> {
    match &**place {
        _ if !is_parquet(settings, place) => {
            let look = look::at(place, &reading, settings.follow, time);
            let job =
                TextJob { place: place.clone(), reading, rules: look.rules.clone(), follow: settings.follow };
            Ok((look, Arc::new(job)))
        }
        Place::Files { paths, .. } if !settings.follow => {
            let look = parquet::look(paths, &reading.rules, time);
            let job = ParquetJob { place: place.clone(), rules: look.rules.clone().unwrap_or_default() };
            Ok((look, Arc::new(job)))
        }
        _ => Err(Problem::error("Parquet has its index at its end, so it cannot be piped or followed")
            .cure("Read it from a file that is complete.")
            .at(["file"])),
    }
}

fn is_parquet(settings: &Settings, place: &Place) -> bool {
    match (&settings.format, place) {
        (Some(format), _) => format.is_parquet(),
        (None, Place::Files { paths, .. }) => {
            let is_named_so = |path: &Path| extension(path) == ("parquet".into(), false);
            if paths.is_empty() {
                is_named_so(Path::new(&settings.file))
            } else {
                paths.iter().all(|it| is_named_so(it))
            }
        }
        (None, Place::Pipe(_)) => false,
    }
}

/// A source that follows can wait for its first file, if it need not look at that to know its fields.
fn find(settings: &Settings, has_fields: bool, warnings: &mut Vec<Problem>) -> Result<Place, Problem> {
    let place = Place::find(&settings.file)?;
    match place.absence(&settings.file) {
        Some(absence) if settings.follow && has_fields => {
            let message = format!("{} yet, so the source waits for it", absence.message);
            warnings.push(Problem { severity: Severity::Warning, message, ..absence }.at(["file"]));
        }
        Some(absence) if settings.follow => {
            let cure =
                format!("{} To wait for it, name the `fields`.", absence.cure.as_deref().unwrap_or_default());
            return Err(absence.cure(cure));
        }
        Some(absence) => return Err(absence),
        None => {}
    }
    Ok(place)
}

fn title(settings: &Settings, place: &Place) -> String {
    let name = input_name(Path::new(&settings.file));
    match place {
        Place::Files { paths, pattern: Some(_), .. } => {
            let followed = if settings.follow { ", followed" } else { "" };
            format!("{name} ({}){followed}", counted(paths.len() as u64, "file"))
        }
        Place::Files { .. } if settings.follow => format!("{name}, followed"),
        _ => name,
    }
}

impl Source for FileSource {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn warnings(&self) -> Vec<Problem> {
        self.warnings.clone()
    }

    fn reads(&self, file: &Path) -> bool {
        self.place.includes(file)
    }

    fn samples(&self) -> Vec<Chunk> {
        self.job.samples()
    }

    fn describe_offset(&self, offset: &Offset) -> Result<String, Error> {
        let Place::Files { paths, .. } = &*self.place else { return Ok("what comes next".into()) };
        if self.info.is_live {
            return follow::describe_offset(&self.place, offset);
        }
        let (mut journal, mut first) = (run::journal_of(&self.place, Some(offset))?, None);
        for (number, path) in paths.iter().enumerate() {
            let place = match journal.start_of(number, path)? {
                Start::Done => continue,
                Start::Replaced => return Err(replaced(path)),
                Start::Beginning => "the start".into(),
                Start::At(_) if self.is_parquet => "the middle".into(),
                Start::At(position) => format!("line {}", grouped(position.line)),
            };
            first.get_or_insert_with(|| format!("{place} of {}", path.display()));
        }
        Ok(first.unwrap_or_else(|| "the end of its input, which has not grown".into()))
    }

    fn run(&self, feed: Feed) -> BoxFuture<'static, Result<(), Error>> {
        Box::pin(run::forward(self.job.clone(), feed))
    }
}
