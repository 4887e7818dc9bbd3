//! Resolves a topology's paths. Every path goes through [`PathResolver::resolve`], so this module alone keeps a
//! hosted topology inside its owner's workspace.

use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use cap_std::fs::Dir;
use contextor_model::Problem;
use contextor_model::wording::excerpt;

use crate::yaml::Scalar;

/// The folder of one user's files on a server. No path of a hosted topology may leave it.
#[derive(Debug)]
pub struct Workspace {
    root: PathBuf,
    folder: Dir,
}

/// The folder in which a topology's relative paths start, and the workspace that confines them.
#[derive(Clone, Copy)]
pub struct PathResolver<'a> {
    pub folder: &'a Path,
    pub workspace: Option<&'a Workspace>,
}

impl<'a> PathResolver<'a> {
    pub fn of(topology: &'a Path, workspace: Option<&'a Workspace>) -> Self {
        PathResolver { folder: topology.parent().unwrap_or(Path::new("")), workspace }
    }

    /// In a workspace, `-` is a file's name like any other.
    pub fn resolve(&self, written: &Scalar) -> Result<PathBuf, Problem> {
        let path = written.path_from(self.folder);
        let Some(workspace) = self.workspace.filter(|_| !written.text.is_empty()) else { return Ok(path) };

        let is_relative = Path::new(&written.text).is_relative();
        let inside = path
            .strip_prefix(&workspace.root)
            .ok()
            .filter(|_| is_relative)
            .unwrap_or(Path::new(&written.text));
        let confined = workspace.confine(inside).map_err(|reason| {
            Problem::error(format!("`{}` {reason}", excerpt(&written.text, 200)))
                .cure("A hosted topology's files are in its owner's workspace; `contextor files` shows them.")
        });
        confined.map(|inside| workspace.root.join(inside))
    }
}

impl Workspace {
    pub fn open(root: &Path) -> io::Result<Self> {
        let root = root.canonicalize()?;
        Ok(Workspace { folder: Dir::open_ambient_dir(&root, cap_std::ambient_authority())?, root })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn folder(&self) -> &Dir {
        &self.folder
    }

    /// Returns the normalised relative form of a path or a pattern, which need not exist. The error is a reason that
    /// a message puts after the path.
    pub fn confine(&self, path: &Path) -> Result<PathBuf, &'static str> {
        const OUTSIDE: &str = "leads out of the workspace";
        let mut plain = PathBuf::new();
        for step in path.components() {
            match step {
                Component::CurDir => {}
                Component::ParentDir if plain.pop() => {}
                // As a pattern, `.*` would match `..`.
                Component::Normal(name) if name.as_encoded_bytes().starts_with(b".") => {
                    return Err("has a name that begins with a dot, which a workspace does not take");
                }
                Component::Normal(name) => plain.push(name),
                _ => return Err(OUTSIDE),
            }
        }
        let is_there = |path: &&Path| self.root.join(path).symlink_metadata().is_ok();
        let existing = Path::new(".").join(plain.ancestors().find(is_there).unwrap_or(Path::new("")));
        let is_pattern = plain.to_string_lossy().contains(['*', '?', '[', '%', '{']);
        let escapes = self.escapes(&existing) || is_pattern && self.has_escape_under(&existing);
        if escapes { Err(OUTSIDE) } else { Ok(plain) }
    }

    /// A dangling link escapes too, since writing through it would create its target.
    fn escapes(&self, existing: &Path) -> bool {
        self.folder.canonicalize(existing).is_err()
    }

    fn has_escape_under(&self, folder: &Path) -> bool {
        let entries = match self.folder.read_dir(folder) {
            Ok(entries) => entries,
            Err(error) => return error.kind() != ErrorKind::NotADirectory,
        };
        entries.flatten().any(|entry| {
            let path = folder.join(entry.file_name());
            match entry.file_type() {
                // A link to a folder could lead on to another link.
                Ok(kind) if kind.is_symlink() => !self.folder.is_file(&path),
                Ok(kind) => kind.is_dir() && self.has_escape_under(&path),
                Err(_) => true,
            }
        })
    }
}
