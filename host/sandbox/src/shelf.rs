//! Loads plugins and keeps them, so that a second search compiles and reads only what has changed.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;
use std::{fs, io};

use contextor_model::plugin::{Fault, Plugin};
use rayon::prelude::*;

use crate::plugin::Sandboxed;
use crate::{Installed, PluginCatalog, Runtime, version};

const LARGEST_FILE_MEGABYTES: u64 = 256;

pub(crate) type Loaded = Result<Arc<dyn Plugin>, Fault>;

/// A component embedded in the binary. The name and the hint spare compiling those that are not used.
#[derive(Clone, Copy)]
pub struct BuiltIn {
    pub name: &'static str,
    pub is_formatter: bool,
    pub wasm: &'static [u8],
}

pub(crate) struct Embedded {
    pub plugin: BuiltIn,
    runtime: Arc<Runtime>,
    loaded: OnceLock<Loaded>,
}

impl Embedded {
    pub fn load(&self) -> Loaded {
        // Not `get_or_init`: while the compiler's threads wait for each other they may take up this same job.
        self.loaded.get().cloned().unwrap_or_else(|| {
            let result = load(&self.runtime, self.plugin.wasm);
            self.loaded.get_or_init(|| result).clone()
        })
    }
}

fn load(runtime: &Arc<Runtime>, wasm: &[u8]) -> Loaded {
    Ok(Arc::new(Sandboxed::load(runtime, wasm)?))
}

/// What changes when a file does.
#[derive(Clone, PartialEq)]
struct Stamp {
    size: u64,
    modified: Option<SystemTime>,
    /// A copy may keep the time of its original.
    #[cfg(unix)]
    inode: (u64, i64, i64),
}

impl Stamp {
    fn of(metadata: &fs::Metadata) -> Self {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;
        Stamp {
            size: metadata.len(),
            modified: metadata.modified().ok(),
            #[cfg(unix)]
            inode: (metadata.ino(), metadata.ctime(), metadata.ctime_nsec()),
        }
    }
}

#[derive(Clone)]
pub struct PluginLoader {
    runtime: Arc<Runtime>,
    built_in: Arc<[Embedded]>,
    /// The plugins that a program has given as bytes, the latest first.
    added: Vec<Installed>,
    /// Those of the last search, refused ones too.
    files: HashMap<PathBuf, (Option<Stamp>, Loaded)>,
}

impl PluginLoader {
    pub fn new(runtime: Arc<Runtime>, built_in: &[BuiltIn]) -> Self {
        let embedded = |plugin: &BuiltIn| Embedded {
            plugin: *plugin,
            runtime: runtime.clone(),
            loaded: OnceLock::new(),
        };
        PluginLoader {
            built_in: built_in.iter().map(embedded).collect(),
            runtime,
            added: Vec::new(),
            files: HashMap::new(),
        }
    }

    /// Every later search finds this component first.
    pub fn add(&mut self, wasm: &[u8]) -> Result<(), Fault> {
        self.added.insert(0, Installed { plugin: self.load(wasm)?, file: None });
        Ok(())
    }

    /// A component that is in no file yet.
    pub fn load(&self, wasm: &[u8]) -> Result<Arc<dyn Plugin>, Fault> {
        load(&self.runtime, wasm)
    }

    pub fn load_and_keep(&mut self, file: &Path) -> Result<Arc<dyn Plugin>, Fault> {
        let (stamp, loaded) = self.load_file(file);
        self.files.insert(file.into(), (stamp, loaded.clone()));
        loaded
    }

    /// Each place is a folder or a file, or else is skipped. A bad one is refused, and the others still load.
    pub fn search(&mut self, places: &[PathBuf]) -> PluginCatalog {
        let (mut files, mut refused, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        for (rank, place) in places.iter().enumerate() {
            match components_at(place) {
                Ok(found) => files.extend(found.into_iter().map(|file| (rank, file))),
                Err(error) => refused.push((place.clone(), unreadable(error))),
            }
        }
        files.retain(|(_, file)| seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())));
        // Side by side, so that files that hang wait out their time together.
        self.files = files.par_iter().map(|(_, file)| (file.clone(), self.load_file(file))).collect();

        let mut ranked = Vec::new();
        for (rank, file) in files {
            match self.files[&file].1.clone() {
                Ok(plugin) => ranked.push((rank, Installed { plugin, file: Some(file) })),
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

    fn load_file(&self, file: &Path) -> (Option<Stamp>, Loaded) {
        // Before reading: a file that changes meanwhile is then read again next time.
        let metadata = match fs::metadata(file) {
            Ok(metadata) => metadata,
            Err(error) => return (None, Err(unreadable(error))),
        };
        let stamp = Some(Stamp::of(&metadata));
        let loaded = match self.files.get(file) {
            Some((known, loaded)) if *known == stamp => loaded.clone(),
            _ if !metadata.is_file() || metadata.len() > LARGEST_FILE_MEGABYTES << 20 => {
                Err(Fault::Failed(format!("it is not a file of at most {LARGEST_FILE_MEGABYTES} MB")))
            }
            _ => fs::read(file).map_err(unreadable).and_then(|wasm| self.load(&wasm)),
        };
        (stamp, loaded)
    }
}

fn unreadable(error: io::Error) -> Fault {
    Fault::Failed(format!("it cannot be read: {error}"))
}

fn components_at(place: &Path) -> io::Result<Vec<PathBuf>> {
    if !place.is_dir() {
        return Ok(Vec::from_iter(place.exists().then(|| place.into())));
    }
    let mut files = fs::read_dir(place)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "wasm"));
    files.sort();
    Ok(files)
}
