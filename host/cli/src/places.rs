//! Where plugins are looked for, and where their compiled code, a login and state are kept.

use std::env;
use std::path::{Path, PathBuf};

fn folder_in(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from)
}

fn user_folder(variable: &str, under_home: &str) -> Option<PathBuf> {
    let folder = folder_in(variable).or_else(|| Some(env::home_dir()?.join(under_home)))?;
    Some(folder.join("contextor"))
}

pub fn login() -> Option<PathBuf> {
    Some(user_folder("XDG_CONFIG_HOME", ".config")?.join("login.json"))
}

pub fn cache() -> Option<PathBuf> {
    folder_in("CONTEXTOR_CACHE").or_else(|| Some(user_folder("XDG_CACHE_HOME", ".cache")?.join("compiled")))
}

/// It holds a folder for each topology that keeps state without being told where.
pub fn state() -> Option<PathBuf> {
    user_folder("XDG_STATE_HOME", ".local/state")
}

/// The places that a topology adds: those in its `plugins` list, then the folder beside it.
pub fn of_topology(file: &Path, listed: &[PathBuf]) -> Vec<PathBuf> {
    listed.iter().cloned().chain([file.with_file_name("plugins")]).collect()
}

/// They need not exist.
pub fn in_order(from_command_line: &[PathBuf], from_topology: &[PathBuf]) -> Vec<PathBuf> {
    let mut places = [from_command_line, from_topology].concat();
    let list = env::var_os("CONTEXTOR_PLUGINS").unwrap_or_default();
    places.extend(env::split_paths(&list).filter(|place| !place.as_os_str().is_empty()));
    places.extend(user_folder("XDG_DATA_HOME", ".local/share").map(|folder| folder.join("plugins")));
    places
}
