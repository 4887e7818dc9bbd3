//! The result of one search: the plugins in files, and after them the built-in plugins.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use contextor_model::plugin::{Catalog, Fault, Plugin, Role};

use crate::built_in::LazyBuiltIn;
use crate::plugin::LoadResult;
use crate::version;

#[derive(Clone)]
pub struct InstalledPlugin {
    pub plugin: Arc<dyn Plugin>,
    /// None for a built-in.
    pub file: Option<PathBuf>,
}

impl InstalledPlugin {
    pub fn origin(&self) -> String {
        self.file.as_ref().map_or("built-in".into(), |file| file.display().to_string())
    }

    /// Returns a text such as `1.2.0 (plugins/smooth.wasm)`.
    pub fn version_and_origin(&self) -> String {
        format!("{} ({})", self.plugin.description().version, self.origin())
    }
}

pub struct PluginCatalog {
    /// In the order of the search path, and within one folder from the highest version down. The first match wins.
    pub(crate) from_files: Vec<InstalledPlugin>,
    pub(crate) refused: Vec<(PathBuf, Fault)>,
    pub(crate) built_in: Arc<[Arc<LazyBuiltIn>]>,
}

impl PluginCatalog {
    /// Returns every plugin in the order of search, so that shadowed plugins come later.
    pub fn installed(&self) -> Result<Vec<InstalledPlugin>, Fault> {
        let built_in =
            self.built_in.iter().map(|entry| Ok(InstalledPlugin { plugin: entry.listed()?, file: None }));
        let built_in: Vec<_> = built_in.collect::<Result<_, Fault>>()?;
        Ok(self.from_files.iter().cloned().chain(built_in).collect())
    }

    /// Returns each file that holds a plugin, with that plugin's digest.
    pub fn digests(&self) -> impl Iterator<Item = (PathBuf, u64)> {
        self.from_files.iter().filter_map(|it| Some((it.file.clone()?, it.plugin.description().digest)))
    }

    /// Returns the plugin that `NAME` or `NAME@VERSION` selects.
    pub fn pick(&self, wanted: &str) -> Option<Result<InstalledPlugin, Fault>> {
        let Some((name, version)) = wanted.split_once('@') else {
            return self.named(wanted, |it| it.load()).next();
        };
        self.named(name, |it| it.load()).find(|found| {
            found
                .as_ref()
                .map_or(true, |found| version::matches(&found.plugin.description().version, version))
        })
    }

    /// Returns the plugins of this name in the order of search. A built-in is loaded only when the iterator reaches it.
    fn named(
        &self,
        name: &str,
        load: fn(&Arc<LazyBuiltIn>) -> LoadResult,
    ) -> impl Iterator<Item = Result<InstalledPlugin, Fault>> {
        let from_files =
            self.from_files.iter().filter(move |installed| installed.plugin.description().name == name);
        let built_in = self.built_in.iter().filter(move |entry| entry.plugin.name == name);
        from_files
            .cloned()
            .map(Ok)
            .chain(built_in.map(move |entry| Ok(InstalledPlugin { plugin: load(entry)?, file: None })))
    }

    fn names_in_files(&self) -> impl Iterator<Item = &str> {
        self.from_files.iter().map(|installed| installed.plugin.description().name.as_str())
    }
}

impl Catalog for PluginCatalog {
    fn names(&self) -> Vec<String> {
        let names: BTreeSet<_> =
            self.names_in_files().chain(self.built_in.iter().map(|entry| entry.plugin.name)).collect();
        names.into_iter().map(String::from).collect()
    }

    fn find(&self, wanted: &str) -> Option<LoadResult> {
        Some(self.pick(wanted)?.map(|installed| installed.plugin))
    }

    fn versions(&self, name: &str) -> Vec<String> {
        self.named(name, LazyBuiltIn::listed)
            .flatten()
            .map(|installed| installed.version_and_origin())
            .collect()
    }

    fn formatters(&self) -> Vec<Arc<dyn Plugin>> {
        let built_in =
            self.built_in.iter().filter(|entry| entry.plugin.is_formatter).map(|entry| entry.plugin.name);
        let names: BTreeSet<_> = self.names_in_files().chain(built_in).collect();
        let candidates = names.into_iter().filter_map(|name| self.find(name)?.ok());
        candidates.filter(|plugin| plugin.description().role != Role::Algorithm).collect()
    }

    fn refused(&self) -> Vec<(PathBuf, Fault)> {
        self.refused.clone()
    }
}
