//! The user's folders, by the XDG base directory specification. Each is None for a user without a home.

use std::env;
use std::path::PathBuf;

/// Holds the command line's login.
pub fn config() -> Option<PathBuf> {
    user_folder("XDG_CONFIG_HOME", ".config")
}

/// Holds plugins that are compiled for this machine. `CONTEXTOR_CACHE` names another folder.
pub fn cache() -> Option<PathBuf> {
    folder_in("CONTEXTOR_CACHE").or_else(|| Some(user_folder("XDG_CACHE_HOME", ".cache")?.join("compiled")))
}

/// Holds a folder for each topology that keeps state without being told where.
pub fn state() -> Option<PathBuf> {
    user_folder("XDG_STATE_HOME", ".local/state")
}

/// Where the user's own plugins are: the paths in `CONTEXTOR_PLUGINS`, then the data folder. They need not exist.
pub fn plugins() -> Vec<PathBuf> {
    let list = env::var_os("CONTEXTOR_PLUGINS").unwrap_or_default();
    let listed = env::split_paths(&list).filter(|path| !path.as_os_str().is_empty());
    listed.chain(user_folder("XDG_DATA_HOME", ".local/share").map(|folder| folder.join("plugins"))).collect()
}

fn folder_in(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from)
}

fn user_folder(variable: &str, under_home: &str) -> Option<PathBuf> {
    let folder = folder_in(variable).or_else(|| Some(env::home_dir()?.join(under_home)))?;
    Some(folder.join("contextor"))
}
