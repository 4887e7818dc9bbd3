//! Lists the Python SDK's files, and the contract, as `contextor plugin new` writes them into a project.

use std::path::Path;
use std::{fs, io};

/// Each file's path in the project, and its text.
pub fn files(root: &Path) -> io::Result<Vec<(String, String)>> {
    let mut files = Vec::new();
    for (folder, as_folder) in [("sdk/python/src/contextor", "contextor"), ("wit", "contextor/wit")] {
        for entry in fs::read_dir(root.join(folder))? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if [".py", ".wit", "py.typed"].iter().any(|ending| name.ends_with(ending)) {
                files.push((format!("{as_folder}/{name}"), fs::read_to_string(entry.path())?));
            }
        }
    }
    files.sort();
    Ok(files)
}
