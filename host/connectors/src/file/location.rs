//! Resolves a source's `file` setting to a pipe, one file, or the files that match a pattern.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock};

use contextor_formats::file::{input_name, unreadable};
use contextor_model::Problem;
use contextor_model::connector::STANDARD;
use glob::{MatchOptions, Pattern};

const AS_A_SHELL_DOES: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

const WILDCARDS: [char; 3] = ['*', '?', '['];

pub enum Location {
    /// Standard input or a named pipe, whose bytes can be read only once.
    Pipe(PathBuf),
    Files {
        /// The files that existed at planning.
        paths: Vec<PathBuf>,
        pattern: Option<Glob>,
        /// The part of the setting that has no wildcard, or the folder of the one file.
        folder: PathBuf,
        index: Box<Index>,
    },
}

pub struct Glob {
    as_written: String,
    absolute: Pattern,
}

/// Caches of resolved paths, so that questions about a location's files are answered quickly.
#[derive(Default)]
pub struct Index {
    resolved_folder: OnceLock<PathBuf>,
    files: OnceLock<(HashSet<PathBuf>, HashSet<Identity>)>,
}

/// A file's device and inode.
type Identity = (u64, u64);

impl Location {
    /// The location may have no file yet: see [`Self::absence`].
    pub fn find(setting: &str) -> Result<Self, Problem> {
        let path = PathBuf::from(setting);
        let single = |path: PathBuf| {
            let folder = path.parent().unwrap_or(&path).into();
            Location::Files { paths: vec![path], pattern: None, folder, index: Box::default() }
        };
        match path.metadata() {
            _ if setting == STANDARD => Ok(Location::Pipe(path)),
            Ok(found) if found.is_dir() => Err(Problem::error(format!("`{setting}` is a folder")).cure(
                format!("Name a file in it, or a pattern such as `{}`.", path.join("*.csv").display()),
            )),
            Ok(found) if found.is_file() => Ok(single(path)),
            Ok(_) => Ok(Location::Pipe(path)),
            Err(_) if setting.contains(WILDCARDS) => matching(&path),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(single(path)),
            Err(error) => Err(unreadable(&path, &error)),
        }
    }

    /// Returns an error if the location has no file.
    pub fn absence(&self, setting: &str) -> Option<Problem> {
        match self {
            Location::Files { paths, .. } if paths.is_empty() => {
                Some(Problem::error(format!("no file matches `{setting}`")).cure(WHERE_PATHS_START))
            }
            Location::Files { paths, pattern: None, .. } if !paths[0].exists() => Some(missing(&paths[0])),
            _ => None,
        }
    }

    pub fn is_pattern(&self) -> bool {
        matches!(self, Location::Files { pattern: Some(_), .. })
    }

    /// Returns the paths that match at this moment, each with its absolute form.
    pub fn paths_now(&self) -> Vec<(PathBuf, String)> {
        let Location::Files { paths, pattern, folder, index } = self else { return Vec::new() };
        let mut paths = match pattern {
            None => paths.clone(),
            Some(Glob { as_written, .. }) => {
                glob::glob_with(as_written, AS_A_SHELL_DOES).into_iter().flatten().flatten().collect()
            }
        };
        paths.sort_by_cached_key(|path| counting_order(path));
        let root = index.resolved_folder.get_or_init(|| resolved(&folder.join(".")));
        let with_absolute = |path: PathBuf| {
            let absolute = root.join(path.strip_prefix(folder).unwrap_or(&path)).to_string_lossy().into();
            (path, absolute)
        };
        paths.into_iter().map(with_absolute).collect()
    }

    /// Whether a file at this absolute path would be one of the location's files.
    pub fn covers(&self, absolute: &str) -> bool {
        match self {
            Location::Files { pattern: Some(glob), .. } => {
                glob.absolute.matches_with(absolute, AS_A_SHELL_DOES)
            }
            _ => self.paths_now().iter().any(|(_, path)| path == absolute),
        }
    }

    /// Returns the value of `$file` for one of the location's files.
    pub fn name_of(&self, path: &Path) -> Arc<str> {
        let folder = match self {
            Location::Files { folder, .. } => folder,
            Location::Pipe(_) => path.parent().unwrap_or(path),
        };
        input_name(path.strip_prefix(folder).unwrap_or(path)).into()
    }

    pub fn includes(&self, file: &Path) -> bool {
        match self {
            Location::Pipe(path) => path == file,
            Location::Files { paths, pattern, index, .. } => {
                let identity_of = |path: &PathBuf| identity(&path.metadata().ok()?);
                let (names, identities) = index.files.get_or_init(|| {
                    (
                        paths.iter().map(|it| resolved(it)).collect(),
                        paths.iter().filter_map(identity_of).collect(),
                    )
                });
                let file = resolved(file);
                // The inode of a file that was deleted may have been used again.
                let is_link = |id| paths.iter().any(|path| identity_of(path) == Some(id));
                names.contains(&file)
                    || identity_of(&file).is_some_and(|id| identities.contains(&id) && is_link(id))
                    || pattern
                        .as_ref()
                        .is_some_and(|it| it.absolute.matches_path_with(&file, AS_A_SHELL_DOES))
            }
        }
    }
}

fn matching(path: &Path) -> Result<Location, Problem> {
    // Brackets in the name of an existing folder are not a pattern.
    let is_fixed = |folder: &&Path| folder.is_dir() || !folder.to_string_lossy().contains(WILDCARDS);
    let folder = path.ancestors().find(is_fixed).unwrap_or(Path::new(""));
    let under = |root: &Path| {
        let root = PathBuf::from(Pattern::escape(&root.to_string_lossy()));
        root.join(path.strip_prefix(folder).unwrap_or(path)).to_string_lossy().into_owned()
    };
    let invalid = |error: glob::PatternError| {
        Problem::error(format!("`{}` is neither a file nor a pattern: {}", path.display(), error.msg))
            .cure("A pattern may use `*`, `?`, `[0-9]`, and `**` for any folders.")
    };
    let absolute = Pattern::new(&under(&resolved(&folder.join(".")))).map_err(invalid)?;
    let mut paths = Vec::new();
    for found in glob::glob_with(&under(folder), AS_A_SHELL_DOES).map_err(invalid)? {
        paths.extend(
            Some(found.map_err(|error| unreadable(error.path(), error.error()))?).filter(|it| it.is_file()),
        );
    }
    paths.sort_by_cached_key(|path| counting_order(path));
    let pattern = Some(Glob { as_written: under(folder), absolute });
    Ok(Location::Files { paths, pattern, folder: folder.into(), index: Box::default() })
}

/// Returns a sort key that puts `day-2` before `day-10`.
fn counting_order(path: &Path) -> Vec<(usize, Vec<u8>)> {
    let runs = path.as_os_str().as_encoded_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let key = |run: &[u8]| {
        (
            run.iter().filter(|byte| byte.is_ascii_digit()).skip_while(|digit| **digit == b'0').count(),
            run.to_vec(),
        )
    };
    runs.map(key).collect()
}

const WHERE_PATHS_START: &str = "A path in a topology starts from the topology's folder.";

fn missing(path: &Path) -> Problem {
    let folder = path.parent().unwrap_or(path).join(".");
    let neighbours = folder.read_dir().into_iter().flatten().flatten().take(10_000);
    let names: Vec<String> = neighbours.map(|entry| entry.file_name().to_string_lossy().into()).collect();
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    Problem::error(format!("there is no file `{}`", path.display())).suggest(
        &name,
        names.iter().map(String::as_str),
        WHERE_PATHS_START,
    )
}

/// Returns the canonical path. Links are resolved in the part of the path that exists.
fn resolved(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for step in std::path::absolute(path).unwrap_or_else(|_| path.into()).components() {
        match step {
            Component::ParentDir => _ = resolved.pop(),
            step => resolved.push(step),
        }
        resolved = resolved.canonicalize().unwrap_or(resolved);
    }
    resolved
}

/// Returns an identity that survives renaming the file, if the system offers one.
pub fn identity(file: &std::fs::Metadata) -> Option<(u64, u64)> {
    cfg_select! {
        unix => {
            use std::os::unix::fs::MetadataExt;
            Some((file.dev(), file.ino()))
        }
        _ => file.created().ok()?.duration_since(std::time::UNIX_EPOCH).ok().map(|age| (age.as_secs(), age.subsec_nanos().into())),
    }
}
