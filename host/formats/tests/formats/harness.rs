//! Plans and reads one file as the file connector would.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use contextor_formats::SourceFormat;
use contextor_formats::field::{Rule, Rules};
use contextor_formats::file::{FileDecoder, InferredFields, SchemaInference, StreamDecoder, unreadable};
use contextor_model::{Problem, Severity};
use serde_json::{Value, from_value};

pub use crate::support::*;

/// Fails with the problems of planning, or with the error that ended the reading.
pub fn try_run(settings: Value) -> Result<Read, String> {
    read_file(&settings).map_err(|problems| show(&problems))
}

pub fn plan(settings: &Value, path: &Path, problems: &mut Vec<Problem>) -> Result<FileDecoder, Vec<Problem>> {
    let types = from_value::<Option<_>>(settings["types"].clone()).unwrap();
    let rules = Rules::of_file(&from_value(settings.clone()).unwrap(), types.as_ref(), problems);
    let format: Option<SourceFormat> = from_value(settings["format"].clone()).unwrap();
    FileDecoder::plan(format.as_ref(), settings["encoding"].as_str(), rules, &[path.into()])
}

fn read_file(settings: &Value) -> Result<Read, Vec<Problem>> {
    let (path, time) = (PathBuf::from(settings["file"].as_str().unwrap()), settings["time"].as_str());
    let name: Arc<str> = path.file_name().unwrap().to_string_lossy().into();
    let (failed, mut problems) = (|error| vec![unreadable(&path, &error)], Vec::new());
    match plan(settings, &path, &mut problems)? {
        FileDecoder::WholeFile(decoder) => {
            let (mut read, rules) = accept(decoder.infer(std::slice::from_ref(&path), time), problems)?;
            for chunk in
                decoder.open(&path).map_err(failed)?.select(&rules)?.chunks(name, 0).map_err(failed)?
            {
                read.add(chunk.map_err(failed)?.0);
            }
            Ok(read)
        }
        FileDecoder::Stream(decoder) => {
            let open = |decoder: &Arc<StreamDecoder>| {
                let file = Box::new(File::open(&path).unwrap());
                decoder.open(file, &path, name.clone(), false).map_err(|problem| vec![problem])
            };
            let mut decoder = Arc::new(decoder);
            let mut inference = SchemaInference::new(&decoder.rules, time);
            let complete = inference.read(open(&decoder)?, SchemaInference::wants_more);
            let complete = complete.map_err(|found| [&problems[..], &found].concat())?;
            let (mut read, rules) = accept(inference.finish(complete), problems)?;
            Arc::make_mut(&mut decoder).planned = Some(rules);
            let mut reader = open(&decoder)?;
            while let Some(raw) = reader.next_batch().map_err(failed)? {
                read.add(reader.chunk(raw, 0)?);
            }
            Ok(read)
        }
    }
}

/// Returns an empty result with the inferred fields, and their rules. Fails if planning found an error.
fn accept(inferred: InferredFields, mut problems: Vec<Problem>) -> Result<(Read, Vec<Rule>), Vec<Problem>> {
    problems.extend(inferred.problems);
    if problems.iter().any(|problem| problem.severity == Severity::Error) {
        return Err(problems);
    }
    let rules = inferred.rules.unwrap();
    let read = Read::new(&rules.iter().map(Rule::field).collect::<Vec<_>>());
    Ok((Read { described: inferred.notes.join("; "), warnings: show(&problems), ..read }, rules))
}

#[track_caller]
pub fn run(settings: Value) -> Read {
    try_run(settings).unwrap()
}

pub fn try_read(name: &str, content: impl AsRef<[u8]>, settings: Value) -> Result<Read, String> {
    let folder = Folder::new();
    try_run(at(&folder.file(name, content), settings))
}

#[track_caller]
pub fn csv(content: impl AsRef<[u8]>, settings: Value) -> Read {
    try_read("in.csv", content, settings).unwrap()
}

#[track_caller]
pub fn jsonl(content: impl AsRef<[u8]>, settings: Value) -> Read {
    try_read("in.jsonl", content, settings).unwrap()
}
