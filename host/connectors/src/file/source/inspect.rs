//! Opens a source's files or its pipe at planning, to infer the fields from them.

use std::fs::File;
use std::io::{ErrorKind, IsTerminal, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use contextor_formats::file::{
    Compression, InferredFields, SchemaInference, StreamDecoder, unreadable, with_file_name,
};
use contextor_model::Problem;
use contextor_model::connector::STANDARD;

use crate::file::location::Location;
use crate::file::pipe::Pipe;

pub fn infer_fields(
    location: &Location,
    decoder: &Arc<StreamDecoder>,
    follow: bool,
    time: Option<&str>,
) -> InferredFields {
    let mut inspector =
        Inspector { location, decoder, inference: SchemaInference::new(&decoder.rules, time) };
    let is_declared = decoder.rules.declared.is_some();
    let seen_all = match location {
        Location::Pipe(_) if is_declared => return InferredFields::default(),
        Location::Pipe(path) => inspector.pipe(path),
        Location::Files { paths, .. } => inspector.files(paths, follow).map(|seen_all| seen_all && !follow),
    };
    match seen_all {
        Err(problems) => InferredFields { problems, ..InferredFields::default() },
        Ok(_) if follow && is_declared && !inspector.inference.has_rows() => InferredFields::default(),
        Ok(complete) => inspector.inference.finish(complete),
    }
}

struct Inspector<'a> {
    location: &'a Location,
    decoder: &'a Arc<StreamDecoder>,
    inference: SchemaInference<'a>,
}

/// Each method returns whether it has read all of the input.
impl Inspector<'_> {
    fn pipe(&mut self, path: &Path) -> Result<bool, Vec<Problem>> {
        if path == Path::new(STANDARD) && std::io::stdin().is_terminal() {
            let problem =
                Problem::error("standard input is a terminal, so there is nothing to infer fields from");
            return Err(vec![problem.cure("Pipe some data in, or name the fields under `fields`.")]);
        }
        let pipe = Pipe::at(path);
        let is_whole = pipe.take_sample().map_err(|error| vec![unreadable(path, &error)])?;
        let reader = self.decoder.open(Box::new(pipe.peek()), path, self.location.name_of(path), !is_whole);
        self.inference.read(reader.map_err(|problem| vec![problem])?, |it| is_whole || !it.has_rows())
    }

    fn files(&mut self, paths: &[PathBuf], follow: bool) -> Result<bool, Vec<Problem>> {
        let mut seen_all = true;
        for path in paths {
            let file = match File::open(path) {
                Err(error) if follow && error.kind() == ErrorKind::NotFound => continue,
                opened => opened.map_err(|error| unreadable(path, &error)),
            };
            let check = |file: File| {
                let checked = if self.decoder.is_raw(path) {
                    Ok(())
                } else {
                    file.try_clone().and_then(Compression::check_limit)
                };
                checked
                    .and_then(|()| (&file).rewind())
                    .map(|()| file)
                    .map_err(|error| unreadable(path, &error))
            };
            seen_all &= file
                .and_then(check)
                .and_then(|file| self.decoder.open(Box::new(file), path, self.location.name_of(path), false))
                .and_then(|reader| match reader.is_extracted && follow {
                    true => Err(Problem::error("this file is read as a whole, so it cannot be followed")
                        .cure("Remove `follow`.")),
                    false => Ok(reader),
                })
                .map_err(|problem| vec![problem])
                .and_then(|reader| self.inference.read(reader, SchemaInference::wants_more))
                .map_err(
                    |problems| if paths.len() > 1 { with_file_name(path, problems) } else { problems },
                )?;
        }
        Ok(seen_all)
    }
}
