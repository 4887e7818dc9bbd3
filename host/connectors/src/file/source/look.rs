//! What planning finds out by looking into the input.

use std::fs::File;
use std::io::{ErrorKind, IsTerminal};
use std::path::{Path, PathBuf};

use contextor_model::Problem;
use contextor_model::connector::STANDARD;

use crate::file::pipe::Pipe;
use crate::file::place::{Place, input_name, unreadable};
use crate::file::reader::{Reader, Reading};
use contextor_formats::field::Rule;
use contextor_formats::format::piece::Piece;
use contextor_formats::format::survey::Survey;
use contextor_formats::limits::{MIB, SURVEY_BYTES, SURVEY_CELLS};

#[derive(Default)]
pub struct Look {
    /// None if nothing could be seen yet, so that the run must look for itself.
    pub rules: Option<Vec<Rule>>,
    pub notes: Vec<String>,
    pub problems: Vec<Problem>,
}

pub fn at(place: &Place, reading: &Reading, follow: bool, time: Option<&str>) -> Look {
    let mut looker =
        Looker { place, reading, survey: Survey::new(&reading.rules, time), notes: Vec::new(), bytes: 0 };
    let is_declared = reading.rules.declared.is_some();
    let seen_all = match place {
        Place::Pipe(_) if is_declared => return Look::default(),
        Place::Pipe(path) => looker.pipe(path),
        Place::Files { paths, .. } => looker.files(paths, follow).map(|seen_all| seen_all && !follow),
    };
    let Looker { survey, mut notes, bytes, .. } = looker;
    match seen_all {
        Err(problems) => Look { problems, ..Look::default() },
        Ok(_) if follow && is_declared && survey.rows == 0 => Look::default(),
        Ok(complete) => {
            let (rules, findings) = survey.finish(complete);
            notes.extend(findings.notes);
            if !is_declared && !complete {
                let seen =
                    if bytes < SURVEY_BYTES { "rows".into() } else { format!("{} MiB", SURVEY_BYTES / MIB) };
                notes.push(format!("fields are inferred from the first {seen}, so whole numbers are floats"));
            }
            Look { rules: Some(rules), notes, problems: findings.problems }
        }
    }
}

struct Looker<'a> {
    place: &'a Place,
    reading: &'a Reading,
    survey: Survey<'a>,
    notes: Vec<String>,
    bytes: usize,
}

/// Each method says whether it has seen everything.
impl Looker<'_> {
    fn pipe(&mut self, path: &Path) -> Result<bool, Vec<Problem>> {
        if path == Path::new(STANDARD) && std::io::stdin().is_terminal() {
            let problem =
                Problem::error("standard input is a terminal, so there is nothing to infer fields from");
            return Err(vec![problem.cure("Pipe some data in, or name the fields under `fields`.")]);
        }
        let pipe = Pipe::at(path);
        let is_whole = pipe.take_sample().map_err(|error| vec![unreadable(path, &error)])?;
        let reader = self.reading.open(Box::new(pipe.peek()), path, !is_whole).map_err(|it| vec![it])?;
        self.read(reader, path, |survey| is_whole || survey.rows == 0)
    }

    fn files(&mut self, paths: &[PathBuf], follow: bool) -> Result<bool, Vec<Problem>> {
        let mut seen_all = true;
        for path in paths {
            let opened = match File::open(path) {
                Err(error) if follow && error.kind() == ErrorKind::NotFound => continue,
                opened => opened.map_err(|error| unreadable(path, &error)),
            };
            let reader = opened.and_then(|file| self.reading.open(Box::new(file), path, false));
            let outcome = reader
                .map_err(|it| vec![it])
                .and_then(|reader| self.read(reader, path, |survey| survey.wants_more()));
            seen_all &= outcome
                .map_err(|problems| if paths.len() > 1 { naming(path, problems) } else { problems })?;
        }
        Ok(seen_all)
    }

    fn read(
        &mut self,
        reader: Reader,
        path: &Path,
        wants_more: impl Fn(&Survey) -> bool,
    ) -> Result<bool, Vec<Problem>> {
        let mut reader = reader.named(self.place.name_of(path));
        if !self.notes.contains(&reader.describe()) {
            self.notes.push(reader.describe());
        }
        // A header offers fields, and may lack some, even with no record under it.
        self.survey.add(&*reader.layout, &Piece::of_file(Vec::new(), "".into(), 1, None))?;
        let mut is_first = true;
        while self.bytes < SURVEY_BYTES
            && self.survey.cells < SURVEY_CELLS
            && (std::mem::take(&mut is_first) || wants_more(&self.survey))
        {
            let Some(piece) = reader.next_piece().map_err(|error| vec![unreadable(path, &error)])? else {
                break;
            };
            self.bytes += piece.bytes.len();
            self.survey.add(&*reader.layout, &piece)?;
        }
        Ok(reader.is_exhausted())
    }
}

pub fn naming(path: &Path, mut problems: Vec<Problem>) -> Vec<Problem> {
    let name = input_name(path);
    for problem in problems.iter_mut().filter(|problem| !problem.message.contains(&name)) {
        problem.message = format!("{name}: {}", problem.message);
    }
    problems
}
