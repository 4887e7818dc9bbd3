//! Finds the plugins of hosted topologies, and watches their folders for changes.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use contextor_model::plugin::Catalog;
use contextor_sandbox::{FileStamps, InstalledPlugin, PluginCatalog};

use super::{Host, Owner};
use crate::error::{ApiError, Result};
use contextor_api as api;

/// A change is applied once two polls in a row have seen the same files.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// The folders that are searched before the built-in plugins.
#[derive(Clone)]
pub enum PluginSearch {
    /// The folders that the topology lists, then the owner's, then the server's, and last the given folder.
    Standard(Option<PathBuf>),
    Only(PathBuf),
}

impl Owner {
    pub fn plugin_folder(&self) -> PathBuf {
        self.workspace.root().join("plugins")
    }
}

impl Host {
    /// Returns the folder of the plugins that every user has.
    pub fn plugin_folder(&self) -> PathBuf {
        self.config.data.join("plugins")
    }

    fn plugin_folders(&self) -> Vec<PathBuf> {
        [self.plugin_folder()].into_iter().chain(self.config.plugin_folders.iter().cloned()).collect()
    }

    /// Loads the server's own plugins. May block.
    pub(super) fn load_plugins(&self) {
        let mut loader = self.loader.lock().clone();
        let refused = loader.search(&self.plugin_folders()).refused();
        refused.iter().for_each(|(file, fault)| tracing::warn!("{} is left out: {fault}", file.display()));
        *self.loader.lock() = loader;
    }

    /// Returns the owner's catalog, and the digests of the plugins whose files can no longer be loaded. May block.
    pub(super) fn catalog(
        &self,
        owner: &Owner,
        listed: Vec<PathBuf>,
        search: PluginSearch,
    ) -> (PluginCatalog, Vec<u64>) {
        let (loader, seen) = &mut *owner.loader.lock();
        let catalog = loader.search(&match search {
            PluginSearch::Only(folder) => vec![folder],
            PluginSearch::Standard(last) => {
                [listed, vec![owner.plugin_folder()], self.plugin_folders(), Vec::from_iter(last)].concat()
            }
        });
        seen.extend(catalog.digests());
        let refused = catalog.refused();
        let unloadable = seen.iter().filter(|(file, _)| refused.iter().any(|(other, _)| other == file));
        (catalog, unloadable.map(|(_, digest)| *digest).collect())
    }

    /// May block.
    pub fn plugins_of(&self, owner: &Owner) -> Result<api::Plugins> {
        let (catalog, _) = self.catalog(owner, Vec::new(), PluginSearch::Standard(None));
        let origin = |file: &Path| match file.starts_with(owner.workspace.root()) {
            true => api::Origin::Workspace,
            false => api::Origin::Server,
        };
        let name = |file: &Path| file.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let plugin = |InstalledPlugin { plugin, file }: InstalledPlugin| {
            let (it, found) =
                (plugin.description().clone(), file.as_ref().and_then(|file| file.metadata().ok()));
            api::Plugin {
                name: it.name,
                version: it.version,
                summary: it.summary,
                details: it.details,
                parameters: it.parameters,
                input_family: it.input_family,
                output_family: it.output_family,
                origin: file.as_deref().map_or(api::Origin::BuiltIn, origin),
                file: file.as_deref().map(name),
                created: found.as_ref().and_then(|found| found.created().ok()).map(api::format_system_time),
                changed: found.and_then(|found| found.modified().ok()).map(api::format_system_time),
            }
        };
        let refused = catalog.refused().into_iter().map(|(file, fault)| api::RefusedPlugin {
            origin: origin(&file),
            file: name(&file),
            reason: fault.to_string(),
        });
        let plugins = catalog.installed().map_err(ApiError::internal)?.into_iter().map(plugin).collect();
        Ok(api::Plugins { plugins, refused: refused.collect() })
    }

    /// Checks that `wasm` is a plugin, and returns the file name to store it under. May block.
    pub fn file_name_for(&self, wasm: &[u8]) -> Result<String> {
        let loader = self.loader.lock().clone();
        let plugin = loader
            .load(wasm)
            .map_err(|fault| ApiError::invalid(format_args!("this is no plugin: {fault}")))?;
        let stem = format!("{}-{}", plugin.description().name, plugin.description().version);
        let is_unsafe = |it: char| !it.is_ascii_alphanumeric() && !"-._".contains(it);
        Ok(stem.trim_start_matches('.').replace(is_unsafe, "_") + ".wasm")
    }
}

pub struct PluginWatcher {
    /// Each owner's plugin folder, under the owner's id, and the server's folders, under None.
    folders: HashMap<Option<i64>, FolderStamps>,
    /// The watched files of nodes, such as models.
    node_files: HashMap<PathBuf, FolderStamps>,
}

struct FolderStamps {
    applied: FileStamps,
    last: FileStamps,
}

impl FolderStamps {
    fn at(folders: &[PathBuf]) -> Self {
        let mut snapshot = FileStamps::default();
        folders.iter().for_each(|folder| snapshot.add(folder));
        FolderStamps { applied: snapshot.clone(), last: snapshot }
    }

    /// What the first poll finds may have appeared after the plan was made, so it counts as a change.
    fn unseen(path: &Path) -> Self {
        FolderStamps { applied: FileStamps::of_nothing_at(path), last: FileStamps::default() }
    }

    fn has_settled_change(&mut self) -> bool {
        let before = std::mem::replace(&mut self.last, self.applied.again());
        self.last == before && std::mem::replace(&mut self.applied, before) != self.last
    }
}

impl PluginWatcher {
    pub fn begin(host: &Host) -> Result<Self> {
        std::fs::create_dir_all(host.plugin_folder())?;
        let folders = [(None, FolderStamps::at(&host.plugin_folders()))].into();
        Ok(PluginWatcher { folders, node_files: HashMap::new() })
    }

    fn changed_node_files(&mut self, host: &Host) -> Vec<PathBuf> {
        let mut known = std::mem::take(&mut self.node_files);
        for plan in host.topologies().iter().map(|topology| topology.plan()) {
            for file in &plan.watched_files {
                let stamps = || known.remove(file).unwrap_or_else(|| FolderStamps::unseen(file));
                self.node_files.entry(file.clone()).or_insert_with(stamps);
            }
        }
        self.node_files
            .iter_mut()
            .filter_map(|(file, it)| it.has_settled_change().then(|| file.clone()))
            .collect()
    }

    pub async fn run(mut self, host: Arc<Host>) {
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            for owner in host.owners() {
                self.folders
                    .entry(Some(owner.id))
                    .or_insert_with(|| FolderStamps::unseen(&owner.plugin_folder()));
            }
            let changed =
                self.folders.iter_mut().filter_map(|(owner, it)| it.has_settled_change().then_some(*owner));
            let changed = Vec::from_iter(changed);
            if changed.contains(&None) {
                let loading = host.clone();
                tokio::task::spawn_blocking(move || loading.load_plugins()).await.ok();
            }
            let files = self.changed_node_files(&host);
            if !changed.is_empty() || !files.is_empty() {
                host.plan_again(|topology| {
                    changed.contains(&None)
                        || changed.contains(&Some(topology.owner.id))
                        || topology.plan().watched_files.iter().any(|file| files.contains(file))
                });
            }
        }
    }
}
