//! Fills in and writes the files that `init` and `plugin new` make.

use std::path::Path;
use std::{fs, io};

/// A path inside the project, and the file's text.
pub type File = (String, String);

/// Replaces each `{{hole}}`.
pub fn fill(template: &str, holes: &[(&str, &str)]) -> String {
    holes.iter().fold(template.into(), |text, (hole, value)| text.replace(&format!("{{{{{hole}}}}}"), value))
}

pub fn write_files(folder: &Path, files: &[File]) -> io::Result<()> {
    files.iter().try_for_each(|(path, text)| {
        let path = folder.join(path);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::write(path, text)
    })
}

/// Quotes a path, for a command that the user is told to type.
pub fn for_a_shell(word: &str) -> String {
    match word.chars().all(|character| character.is_alphanumeric() || "-_./".contains(character)) {
        true => word.into(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}
