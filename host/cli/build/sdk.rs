//! Lists the Rust SDK's files as `contextor plugin new` writes them into a project: on their own, with nothing
//! inherited from this workspace.

use std::collections::BTreeSet;
use std::path::Path;
use std::{fs, io};

/// Each file's path in the project, and its text.
pub fn files(root: &Path) -> io::Result<Vec<(String, String)>> {
    let workspace = fs::read_to_string(root.join("Cargo.toml"))?;
    let mut files = Vec::new();
    for folder in ["src", "macros/src"] {
        collect(&root.join("sdk/rust").join(folder), &format!("sdk/{folder}"), &mut files)?;
    }
    collect(&root.join("wit"), "sdk/wit", &mut files)?;
    for manifest in ["Cargo.toml", "macros/Cargo.toml"] {
        let text = fs::read_to_string(root.join("sdk/rust").join(manifest))?;
        files.push((format!("sdk/{manifest}"), standing_alone(&text, &workspace)));
    }
    files.push(("Cargo.lock".into(), locked_for_sdk(&fs::read_to_string(root.join("Cargo.lock"))?)));
    files.sort();
    Ok(files)
}

fn collect(folder: &Path, as_path: &str, files: &mut Vec<(String, String)>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (path, as_path) = (entry.path(), format!("{as_path}/{}", entry.file_name().to_string_lossy()));
        if path.is_dir() {
            collect(&path, &as_path, files)?;
        } else if path.extension().is_some_and(|extension| extension == "rs" || extension == "wit") {
            files.push((as_path, fs::read_to_string(path)?));
        }
    }
    Ok(())
}

fn standing_alone(manifest: &str, workspace: &str) -> String {
    let line = |line: &str| {
        let inherited = |key| workspace.lines().find(|own| own.starts_with(&format!("{key} = ")));
        format!("{}\n", line.strip_suffix(".workspace = true").and_then(inherited).unwrap_or(line))
    };
    manifest.lines().map(line).collect::<String>().replace("[lints]\nworkspace = true\n\n", "")
}

/// The part of the lock file that the SDK reaches, so that a project builds with the versions tested here.
fn locked_for_sdk(lock: &str) -> String {
    const HEADING: &str = "[[package]]";
    let blocks: Vec<&str> = lock.split(HEADING).collect();
    let (mut kept, mut wanted) = (BTreeSet::from([0]), vec!["contextor-sdk"]);
    while let Some(dependency) = wanted.pop() {
        let mut words = dependency.split(' ');
        let name = format!("\nname = \"{}\"\n", words.next().unwrap_or_default());
        let start =
            words.next().map_or_else(|| name.clone(), |version| format!("{name}version = \"{version}\""));
        if let Some(found) = blocks.iter().position(|block| block.starts_with(&start))
            && kept.insert(found)
        {
            wanted.extend(
                blocks[found].lines().filter_map(|line| line.strip_prefix(" \"")?.strip_suffix("\",")),
            );
        }
    }
    kept.into_iter().map(|index| blocks[index]).collect::<Vec<_>>().join(HEADING)
}
