//! What a file's name says, and how messages name a file.

use std::path::Path;

use contextor_model::Problem;
use contextor_model::connector::STANDARD;

use super::compression::Compression;

/// Returns the extension that tells the format, in lower case, and the compression that a further extension names.
pub fn extension(path: &Path) -> (String, Option<Compression>) {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let (inner, compression) = Compression::split_name(&name);
    (inner.rsplit_once('.').map_or("", |(_, extension)| extension).into(), compression)
}

pub fn input_name(path: &Path) -> String {
    if path == Path::new(STANDARD) { "standard input".into() } else { path.display().to_string() }
}

pub fn quoted(path: &Path) -> String {
    if path == Path::new(STANDARD) { input_name(path) } else { format!("`{}`", path.display()) }
}

pub fn unreadable(path: &Path, error: &std::io::Error) -> Problem {
    Problem::error(format!("cannot read {}: {error}", quoted(path)))
        .cure("Check that it is whole, and that you may read it.")
}

/// Puts the file's name in front of each message that lacks the name.
pub fn with_file_name(path: &Path, mut problems: Vec<Problem>) -> Vec<Problem> {
    let name = input_name(path);
    for problem in problems.iter_mut().filter(|problem| !problem.message.contains(&name)) {
        problem.message = format!("{name}: {}", problem.message);
    }
    problems
}
