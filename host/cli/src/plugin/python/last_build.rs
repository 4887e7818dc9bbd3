//! The last component, kept with a list of what it was made from. No two builds give the same bytes, so a
//! needless one would also be compiled again, and swapped in by a run that watches it.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{fs, io, process};

pub struct LastBuild {
    folder: PathBuf,
    /// As they are now, before the build, so that an edit during it counts as a change.
    sources: String,
}

impl LastBuild {
    pub fn open(project: &Path, environment: Option<&Path>, tool: &Path) -> io::Result<Self> {
        let mut files = vec![tool.into()];
        // Any file may count: the plugin can read it while it is imported.
        collect(project, &mut files);
        if let Some(environment) = environment {
            collect(&environment.join("lib"), &mut files);
        }
        files.retain(|file| *file != project.join("topology.yaml"));
        files.sort();
        let mut sources = String::new();
        for file in files {
            let stamp = fs::metadata(&file).ok().map(|metadata| (metadata.len(), metadata.modified().ok()));
            writeln!(sources, "{file:?} {stamp:?}").ok();
        }
        let folder = project.join(".build");
        fs::create_dir_all(&folder)?;
        Ok(LastBuild { folder, sources })
    }

    pub fn if_current(&self) -> Option<Vec<u8>> {
        fs::read_to_string(self.folder.join("sources")).ok().filter(|sources| *sources == self.sources)?;
        fs::read(self.folder.join("component")).ok()
    }

    /// Where the tool is to write.
    pub fn unfinished(&self) -> PathBuf {
        self.folder.join(format!("component.{}", process::id()))
    }

    pub fn finish(self) -> io::Result<Vec<u8>> {
        let component = fs::read(self.unfinished())?;
        fs::write(self.folder.join("sources"), "")?;
        fs::rename(self.unfinished(), self.folder.join("component"))?;
        fs::write(self.folder.join("sources"), self.sources)?;
        Ok(component)
    }
}

fn collect(folder: &Path, files: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with('.') || name == "__pycache__" || name.ends_with(".wasm") {
            continue;
        }
        match entry.file_type() {
            Ok(kind) if kind.is_dir() => collect(&entry.path(), files),
            _ => files.push(entry.path()),
        }
    }
}
