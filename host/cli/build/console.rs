//! Builds the web console with npm, and lists it and the examples for the binary to embed.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

/// An expression of the type `Result<&[(&str, &[u8])], &str>`: its files, or why there are none.
pub fn build(root: &Path, out: &Path) -> io::Result<String> {
    let (project, built) = (root.join("host/console"), out.join("console"));
    for input in ["src", "index.html", "package-lock.json", "vite.config.ts"] {
        println!("cargo::rerun-if-changed={}", project.join(input).display());
    }
    match run_npm(&project, &built) {
        Ok(()) => Ok(format!("Ok({})", embedding(&built, &files_under(&built)?))),
        Err(reason) => {
            println!("cargo::warning=the web console is left out: {reason}");
            // A file that is never there, so that every build tries again.
            println!("cargo::rerun-if-changed={}", out.join("until-npm-works").display());
            Ok(format!("Err({reason:?})"))
        }
    }
}

fn run_npm(project: &Path, built: &Path) -> Result<(), String> {
    let npm = |arguments: &[&str]| {
        let output = Command::new(if cfg!(windows) { "npm.cmd" } else { "npm" })
            .args(arguments)
            .current_dir(project)
            .output();
        let output = output.map_err(|_| "npm was not found when this binary was built".to_owned())?;
        eprintln!("{}", String::from_utf8_lossy(&output.stderr));
        output.status.success().then_some(()).ok_or_else(|| {
            format!("`npm {}` failed in host/console when this binary was built", arguments[0])
        })
    };
    let changed = |file: &str| project.join(file).metadata().and_then(|found| found.modified()).ok();
    if changed("node_modules/.package-lock.json") < changed("package-lock.json") {
        npm(&["ci", "--include=dev"])?;
    }
    npm(&["run", "build", "--", "--emptyOutDir", "--outDir", &built.to_string_lossy()])
}

/// An expression of the type `&[(&str, &[u8])]`.
pub fn examples(root: &Path) -> io::Result<String> {
    let (folder, mut files) = (root.join("topologies"), Vec::new());
    println!("cargo::rerun-if-changed={}", folder.display());
    for inner in ["live", "data", "parts"] {
        files.extend(files_under(&folder.join(inner))?);
    }
    files.extend(files_under(&folder)?.into_iter().filter(|file| file.parent() == Some(&folder)));
    Ok(embedding(&folder, &files))
}

fn files_under(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        files.extend(if path.is_dir() { files_under(&path)? } else { vec![path] });
    }
    files.sort();
    Ok(files)
}

fn embedding(folder: &Path, files: &[PathBuf]) -> String {
    let entry = |mut list: String, file: &PathBuf| {
        let name = file.strip_prefix(folder).unwrap_or(file).to_string_lossy().replace('\\', "/");
        writeln!(list, "({name:?}, include_bytes!({file:?})),").ok();
        list
    };
    files.iter().fold("&[".into(), entry) + "]"
}
