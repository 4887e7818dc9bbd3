//! The `file` source: its settings, and what the engine sees of it.

mod follow;
mod inspect;
mod progress;
mod run;
mod samples;
mod whole_files;

use std::path::Path;
use std::sync::Arc;

use contextor_formats::SourceFormat;
use contextor_formats::field::{FieldSettings, FieldTypes, Rule, Rules};
use contextor_formats::file::{FileDecoder, InferredFields, input_name};
use contextor_model::connector::{
    BoxFuture, Chunk, Error, Feed, Offset, Planned, Recovery, Source, SourceContext, SourceInfo,
};
use contextor_model::wording::{counted, grouped};
use contextor_model::{Problem, Severity};
use schemars::JsonSchema;
use serde::Deserialize;

use self::progress::{Start, replaced};
use self::run::{FileInput, StreamInput};
use self::whole_files::WholeFileInput;
use super::location::Location;

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Settings {
    /// The file to read, a pattern such as `logs/*.csv`, or `-` for standard input. It may be compressed with gzip
    /// or Zstandard.
    #[schemars(extend("format" = "path"))]
    file: String,
    /// How the file is written. Without it, its extension or its first bytes tell.
    format: Option<SourceFormat>,
    #[serde(flatten)]
    fields: FieldSettings,
    /// Some fields as under `fields`, such as `{ firmware: text }`, while all others are inferred.
    types: Option<FieldTypes>,
    /// Such as `utf-8` or `iso-8859-2`. Without it or a byte order mark, the file must be UTF-8.
    encoding: Option<String>,
    /// Keep reading as files grow, and take up new ones: after a rotation, or as they come to match the pattern.
    #[serde(default)]
    follow: bool,
}

struct FileSource {
    info: SourceInfo,
    location: Arc<Location>,
    /// The offsets count lines, so they can be shown.
    has_lines: bool,
    warnings: Vec<Problem>,
    input: Arc<dyn FileInput>,
}

pub fn plan(settings: Settings, context: SourceContext<'_>) -> Planned<dyn Source> {
    let mut problems = Vec::new();
    let rules = Rules::of_file(&settings.fields, settings.types.as_ref(), &mut problems);
    let declared = rules.declared.clone();
    let location = find(&settings, rules.declared.is_some(), &mut problems);
    let location = location.map(Arc::new).map_err(|problem| problems.push(problem.at(["file"])));
    let decoder = decoder(&settings, rules, location.as_deref().ok()).map_err(|found| problems.extend(found));
    let (Ok(location), Ok(decoder)) = (location, decoder) else { return Err(problems) };
    let has_lines = matches!(decoder, FileDecoder::Stream(_));
    let (inferred, input) = match prepare(&settings, &location, decoder, context.time) {
        Ok(prepared) => prepared,
        Err(problem) => return Err([problems, vec![problem]].concat()),
    };
    let detected = Some(inferred.settings());
    problems.extend(
        inferred.problems.into_iter().map(|it| if it.path.is_empty() { it.at(["file"]) } else { it }),
    );
    if problems.iter().any(|problem| problem.severity == Severity::Error) {
        return Err(problems);
    }
    let is_live = settings.follow || (matches!(*location, Location::Pipe(_)) && context.time.is_none());
    let (recovery, total_work) = match &*location {
        Location::Pipe(_) => (Recovery::Never, None),
        // Files that grow at the same time interleave differently in each run.
        Location::Files { .. } if is_live && location.is_pattern() => (Recovery::Rewinds, None),
        Location::Files { .. } if is_live => (Recovery::Rereads, None),
        Location::Files { paths, .. } => {
            (Recovery::Rereads, paths.iter().map(|path| Some(path.metadata().ok()?.len())).sum())
        }
    };
    let fields = inferred.rules.or(declared).iter().flatten().map(Rule::field).collect();
    let description = [vec![title(&settings, &location)], inferred.notes].concat();
    Ok(Arc::new(FileSource {
        info: SourceInfo {
            is_live,
            total_work,
            detected,
            ..SourceInfo::new(fields, description, Vec::new(), recovery)
        },
        has_lines,
        warnings: problems,
        location,
        input,
    }))
}

fn decoder(
    settings: &Settings,
    rules: Rules,
    location: Option<&Location>,
) -> Result<FileDecoder, Vec<Problem>> {
    // A pattern that matches no file yet has an extension too.
    let pattern = [settings.file.clone().into()];
    let paths: &[_] = match location {
        Some(Location::Files { paths, .. }) if paths.is_empty() => &pattern,
        Some(Location::Files { paths, .. }) => paths,
        _ => &[],
    };
    FileDecoder::plan(settings.format.as_ref(), settings.encoding.as_deref(), rules, paths)
}

fn prepare(
    settings: &Settings,
    location: &Arc<Location>,
    decoder: FileDecoder,
    time: Option<&str>,
) -> Result<(InferredFields, Arc<dyn FileInput>), Problem> {
    match (decoder, &**location) {
        (FileDecoder::Stream(decoder), _) => {
            let mut decoder = Arc::new(decoder);
            let inferred = inspect::infer_fields(location, &decoder, settings.follow, time);
            Arc::make_mut(&mut decoder).planned.clone_from(&inferred.rules);
            Ok((
                inferred,
                Arc::new(StreamInput { location: location.clone(), decoder, follow: settings.follow }),
            ))
        }
        (FileDecoder::WholeFile(decoder), Location::Files { paths, .. }) if !settings.follow => {
            let inferred = decoder.infer(paths, time);
            let rules = inferred.rules.clone().unwrap_or_default();
            Ok((inferred, Arc::new(WholeFileInput { location: location.clone(), decoder, rules })))
        }
        (FileDecoder::WholeFile(decoder), _) => {
            let message =
                format!("{} has its index at its end, so it cannot be piped or followed", decoder.title);
            Err(Problem::error(message).cure("Read it from a file that is complete.").at(["file"]))
        }
    }
}

/// Finds the source's files. A source that follows may wait for its first file, if the settings declare the fields.
fn find(settings: &Settings, has_fields: bool, warnings: &mut Vec<Problem>) -> Result<Location, Problem> {
    let location = Location::find(&settings.file)?;
    match location.absence(&settings.file) {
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
    Ok(location)
}

fn title(settings: &Settings, location: &Location) -> String {
    let name = input_name(Path::new(&settings.file));
    match location {
        Location::Files { paths, pattern: Some(_), .. } => {
            let followed = if settings.follow { ", followed" } else { "" };
            format!("{name} ({}){followed}", counted(paths.len() as u64, "file"))
        }
        Location::Files { .. } if settings.follow => format!("{name}, followed"),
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
        self.location.includes(file)
    }

    fn samples(&self) -> Vec<Chunk> {
        self.input.samples()
    }

    fn describe_offset(&self, offset: &Offset) -> Result<String, Error> {
        let Location::Files { paths, .. } = &*self.location else { return Ok("what comes next".into()) };
        if self.info.is_live {
            return follow::describe_offset(&self.location, offset);
        }
        let (mut log, mut first) = (run::progress_log(&self.location, Some(offset))?, None);
        for (index, path) in paths.iter().enumerate() {
            let start = match log.start_of(index, path)? {
                Start::Done => continue,
                Start::Replaced => return Err(replaced(path)),
                Start::Beginning => "the start".into(),
                Start::At(_) if !self.has_lines => "the middle".into(),
                Start::At(offset) => format!("line {}", grouped(offset.line)),
            };
            first.get_or_insert_with(|| format!("{start} of {}", path.display()));
        }
        Ok(first.unwrap_or_else(|| "the end of its input, which has not grown".into()))
    }

    fn run(&self, feed: Feed) -> BoxFuture<'static, Result<(), Error>> {
        Box::pin(run::forward(self.input.clone(), feed))
    }
}
