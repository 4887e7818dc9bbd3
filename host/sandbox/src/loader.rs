//! Finds and loads plugins, and keeps them, so that a second search reads and compiles only what has changed.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use contextor_model::plugin::{Fault, Plugin};
use rayon::prelude::*;

use crate::built_in::{BuiltIn, LazyBuiltIn};
use crate::catalog::{InstalledPlugin, PluginCatalog};
use crate::file_stamps::{FileStamp, has_plugin_extension};
use crate::plugin::{LoadResult, load};
use crate::runtime::Runtime;
use crate::version;

const MAX_FILE_MEGABYTES: u64 = 256;

#[derive(Clone)]
pub struct PluginLoader {
    runtime: Arc<Runtime>,
    built_in: Arc<[Arc<LazyBuiltIn>]>,
    /// The plugins that a program has added as bytes, the latest first.
    added: Vec<InstalledPlugin>,
    /// The files of the last search, including those that were refused.
    files: HashMap<PathBuf, (Option<FileStamp>, LoadResult)>,
}

impl PluginLoader {
    pub fn new(runtime: Arc<Runtime>, built_in: &[BuiltIn]) -> Self {
        PluginLoader {
            built_in: built_in
                .iter()
                .map(|plugin| Arc::new(LazyBuiltIn::new(*plugin, runtime.clone())))
                .collect(),
            runtime,
            added: Vec::new(),
            files: HashMap::new(),
        }
    }

    /// Adds a component, which every later search finds before any other plugin of its name.
    pub fn add(&mut self, wasm: &[u8]) -> Result<(), Fault> {
        self.added.insert(0, InstalledPlugin { plugin: self.load(wasm)?, file: None });
        Ok(())
    }

    /// Loads a component without adding it to any search.
    pub fn load(&self, wasm: &[u8]) -> Result<Arc<dyn Plugin>, Fault> {
        load(&self.runtime, wasm)
    }

    /// Loads a file, and keeps the result so that the next search need not compile the file again.
    pub fn load_and_keep(&mut self, file: &Path) -> Result<Arc<dyn Plugin>, Fault> {
        let (stamp, loaded) = self.load_file(file);
        self.files.insert(file.into(), (stamp, loaded.clone()));
        loaded
    }

    /// Searches folders and single files, in order. A path that does not exist is skipped. A file that cannot be
    /// loaded is listed as refused, and the others still load.
    pub fn search(&mut self, paths: &[PathBuf]) -> PluginCatalog {
        let (mut files, mut refused, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        for (rank, path) in paths.iter().enumerate() {
            match components_at(path) {
                Ok(found) => files.extend(found.into_iter().map(|file| (rank, file))),
                Err(error) => refused.push((path.clone(), unreadable(error))),
            }
        }
        files.retain(|(_, file)| seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())));
        // In parallel, so that the timeouts of files that hang overlap.
        self.files = files.par_iter().map(|(_, file)| (file.clone(), self.load_file(file))).collect();

        let mut ranked = Vec::new();
        for (rank, file) in files {
            match self.files[&file].1.clone() {
                Ok(plugin) => ranked.push((rank, InstalledPlugin { plugin, file: Some(file) })),
                Err(fault) => refused.push((file, fault)),
            }
        }
        ranked.sort_by_cached_key(|(rank, installed)| {
            let description = installed.plugin.description();
            (*rank, description.name.clone(), std::cmp::Reverse(version::precedence(&description.version)))
        });
        let from_files = self.added.iter().cloned().chain(ranked.into_iter().map(|(_, it)| it)).collect();
        PluginCatalog { from_files, refused, built_in: self.built_in.clone() }
    }

    fn load_file(&self, file: &Path) -> (Option<FileStamp>, LoadResult) {
        // The stamp is taken before reading, so a file that changes meanwhile is read again next time.
        let metadata = match fs::metadata(file) {
            Ok(metadata) => metadata,
            Err(error) => return (None, Err(unreadable(error))),
        };
        let stamp = Some(FileStamp::of(&metadata));
        let loaded = match self.files.get(file) {
            Some((known, loaded)) if *known == stamp => loaded.clone(),
            _ if !metadata.is_file() || metadata.len() > MAX_FILE_MEGABYTES << 20 => {
                Err(Fault::Failed(format!("it is not a file of at most {MAX_FILE_MEGABYTES} MB")))
            }
            _ => fs::read(file).map_err(unreadable).and_then(|wasm| self.load(&wasm)),
        };
        (stamp, loaded)
    }
}

fn unreadable(error: io::Error) -> Fault {
    Fault::Failed(format!("it cannot be read: {error}"))
}

fn components_at(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(Vec::from_iter(path.exists().then(|| path.into())));
    }
    let mut files = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| has_plugin_extension(file));
    files.sort();
    Ok(files)
}
