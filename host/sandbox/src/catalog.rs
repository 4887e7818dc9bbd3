//! The plugins in some folders, and behind them the built-in ones.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::{fs, io};

use contextor_model::plugin::{Catalog, Fault, Plugin, Role};
use rayon::prelude::*;

use crate::Runtime;
use crate::plugin::Sandboxed;

const LARGEST_FILE_MEGABYTES: u64 = 256;

/// A component embedded in the binary. The name and the hint spare compiling those that are not used.
#[derive(Clone, Copy)]
pub struct BuiltIn {
    pub name: &'static str,
    pub is_formatter: bool,
    pub wasm: &'static [u8],
}

#[derive(Clone)]
pub struct Installed {
    pub plugin: Arc<dyn Plugin>,
    /// None for a built-in.
    pub file: Option<PathBuf>,
}

type Loaded = Result<Arc<dyn Plugin>, Fault>;

pub struct Library {
    runtime: Arc<Runtime>,
    /// The first of a name wins.
    from_folders: Vec<Installed>,
    refused: Vec<(PathBuf, Fault)>,
    built_in: Vec<(BuiltIn, OnceLock<Loaded>)>,
}

impl Library {
    /// Fails only for a folder that cannot be read. A bad file is refused, and the others still load.
    pub fn open(
        runtime: Arc<Runtime>,
        folders: &[PathBuf],
        built_in: &[BuiltIn],
    ) -> Result<Self, (PathBuf, io::Error)> {
        let mut files = Vec::new();
        for folder in folders {
            files.extend(components_in(folder).map_err(|error| (folder.clone(), error))?);
        }
        let built_in = built_in.iter().map(|plugin| (*plugin, OnceLock::new())).collect();
        let mut library = Library { runtime, from_folders: Vec::new(), refused: Vec::new(), built_in };
        let loaded: Vec<_> = files.iter().map(|file| library.load_file(file)).collect();
        for (file, loaded) in files.into_iter().zip(loaded) {
            match loaded {
                Ok(plugin) => library.from_folders.push(Installed { plugin, file: Some(file) }),
                Err(fault) => library.refused.push((file, fault)),
            }
        }
        Ok(library)
    }

    /// Every plugin, in the order of search, so that shadowed ones come later.
    pub fn installed(&self) -> Result<Vec<Installed>, Fault> {
        let built_in = self
            .built_in
            .par_iter()
            .map(|entry| Ok(Installed { plugin: self.load_built_in(entry)?, file: None }));
        let built_in: Vec<_> = built_in.collect::<Result<_, Fault>>()?;
        Ok(self.from_folders.iter().cloned().chain(built_in).collect())
    }

    fn load(&self, wasm: &[u8]) -> Loaded {
        Ok(Arc::new(Sandboxed::load(&self.runtime, wasm)?))
    }

    fn load_file(&self, file: &Path) -> Loaded {
        let unreadable = |error: io::Error| Fault::Failed(format!("it cannot be read: {error}"));
        let metadata = fs::metadata(file).map_err(unreadable)?;
        if !metadata.is_file() || metadata.len() > LARGEST_FILE_MEGABYTES << 20 {
            return Err(Fault::Failed(format!("it is not a file of at most {LARGEST_FILE_MEGABYTES} MB")));
        }
        self.load(&fs::read(file).map_err(unreadable)?)
    }

    fn load_built_in(&self, (plugin, loaded): &(BuiltIn, OnceLock<Loaded>)) -> Loaded {
        // Not `get_or_init`: while the compiler's threads wait for each other they may take up this same job.
        loaded.get().cloned().unwrap_or_else(|| {
            let result = self.load(plugin.wasm);
            loaded.get_or_init(|| result).clone()
        })
    }
}

fn components_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "wasm"));
    files.sort();
    Ok(files)
}

impl Catalog for Library {
    fn names(&self) -> Vec<String> {
        let from_folders =
            self.from_folders.iter().map(|installed| installed.plugin.description().name.clone());
        let names: BTreeSet<_> =
            from_folders.chain(self.built_in.iter().map(|(plugin, _)| plugin.name.into())).collect();
        names.into_iter().collect()
    }

    fn find(&self, name: &str) -> Option<Loaded> {
        let from_folder =
            self.from_folders.iter().find(|installed| installed.plugin.description().name == name);
        from_folder.map(|installed| Ok(installed.plugin.clone())).or_else(|| {
            self.built_in
                .iter()
                .find(|(plugin, _)| plugin.name == name)
                .map(|entry| self.load_built_in(entry))
        })
    }

    fn formatters(&self) -> Vec<Arc<dyn Plugin>> {
        let is_candidate = |name: &String| {
            self.from_folders.iter().any(|installed| installed.plugin.description().name == *name)
                || self.built_in.iter().any(|(plugin, _)| plugin.name == name && plugin.is_formatter)
        };
        let candidates =
            self.names().into_iter().filter(is_candidate).filter_map(|name| self.find(&name)?.ok());
        candidates.filter(|plugin| plugin.description().role != Role::Algorithm).collect()
    }

    fn refused(&self) -> Vec<(PathBuf, Fault)> {
        self.refused.clone()
    }
}
