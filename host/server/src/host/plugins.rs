//! Where hosted topologies find plugins, and what happens when those change.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use contextor_model::plugin::Catalog;
use contextor_sandbox::{FileStamps, Installed, PluginCatalog};

use super::{Host, Owner};
use crate::refusal::{Outcome, Refusal};
use crate::{locked, wire};

/// A change is taken up once the files have looked the same twice in a row.
const LOOK_EVERY: Duration = Duration::from_millis(500);

/// The folders that come before the built-ins.
#[derive(Clone)]
pub enum Lookup {
    /// Those that the topology lists, the owner's, the server's, and then any other.
    SourceDefaults(Option<PathBuf>),
    Only(PathBuf),
}

impl Owner {
    pub fn plugin_folder(&self) -> PathBuf {
        self.workspace.root().join("plugins")
    }
}

impl Host {
    /// Whose plugins every user has.
    pub fn plugin_folder(&self) -> PathBuf {
        self.config.data.join("plugins")
    }

    fn plugin_folders(&self) -> Vec<PathBuf> {
        [self.plugin_folder()].into_iter().chain(self.config.plugin_folders.iter().cloned()).collect()
    }

    /// It may block.
    pub(super) fn load_plugins(&self) {
        let mut shelf = locked(&self.shelf).clone();
        let refused = shelf.search(&self.plugin_folders()).refused();
        refused.iter().for_each(|(file, fault)| tracing::warn!("{} is left out: {fault}", file.display()));
        *locked(&self.shelf) = shelf;
    }

    /// With the digests of the plugins whose files cannot be loaded now. It may block.
    pub(super) fn library(
        &self,
        owner: &Owner,
        listed: Vec<PathBuf>,
        lookup: Lookup,
    ) -> (PluginCatalog, Vec<u64>) {
        let (shelf, held) = &mut *locked(&owner.shelf);
        let library = shelf.search(&match lookup {
            Lookup::Only(folder) => vec![folder],
            Lookup::SourceDefaults(last) => {
                [listed, vec![owner.plugin_folder()], self.plugin_folders(), Vec::from_iter(last)].concat()
            }
        });
        held.extend(library.digests());
        let refused = library.refused();
        let spoiled = held.iter().filter(|(file, _)| refused.iter().any(|(other, _)| other == file));
        (library, spoiled.map(|(_, digest)| *digest).collect())
    }

    /// It may block.
    pub fn plugins_of(&self, owner: &Owner) -> Outcome<wire::Plugins> {
        let (library, _) = self.library(owner, Vec::new(), Lookup::SourceDefaults(None));
        let origin = |file: &Path| match file.starts_with(owner.workspace.root()) {
            true => wire::Origin::Workspace,
            false => wire::Origin::Server,
        };
        let name = |file: &Path| file.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let plugin = |Installed { plugin, file }: Installed| {
            let (it, found) =
                (plugin.description().clone(), file.as_ref().and_then(|file| file.metadata().ok()));
            wire::Plugin {
                name: it.name,
                version: it.version,
                summary: it.summary,
                details: it.details,
                parameters: it.parameters,
                input_family: it.input_family,
                output_family: it.output_family,
                origin: file.as_deref().map_or(wire::Origin::BuiltIn, origin),
                file: file.as_deref().map(name),
                created: found.as_ref().and_then(|found| found.created().ok()).map(wire::moment_of),
                changed: found.and_then(|found| found.modified().ok()).map(wire::moment_of),
            }
        };
        let refused = library.refused().into_iter().map(|(file, fault)| wire::RefusedPlugin {
            origin: origin(&file),
            file: name(&file),
            reason: fault.to_string(),
        });
        let plugins = library.installed().map_err(Refusal::broken)?.into_iter().map(plugin).collect();
        Ok(wire::Plugins { plugins, refused: refused.collect() })
    }

    /// The name under which it is to be kept, if it is a plugin. It may block.
    pub fn file_name_for(&self, wasm: &[u8]) -> Outcome<String> {
        let shelf = locked(&self.shelf).clone();
        let plugin =
            shelf.load(wasm).map_err(|fault| Refusal::invalid(format_args!("this is no plugin: {fault}")))?;
        let stem = format!("{}-{}", plugin.description().name, plugin.description().version);
        Ok(stem
            .trim_start_matches('.')
            .replace(|it: char| !it.is_ascii_alphanumeric() && !"-._".contains(it), "_")
            + ".wasm")
    }
}

/// Of the server's folders, which are under None, and of each owner's.
pub struct Watch(HashMap<Option<i64>, Looks>);

struct Looks {
    taken_up: FileStamps,
    last: FileStamps,
}

impl Looks {
    fn at(folders: &[PathBuf]) -> Self {
        let mut snapshot = FileStamps::default();
        folders.iter().for_each(|folder| snapshot.add(folder));
        Looks { taken_up: snapshot.clone(), last: snapshot }
    }

    fn has_settled_anew(&mut self) -> bool {
        let before = std::mem::replace(&mut self.last, self.taken_up.again());
        self.last == before && std::mem::replace(&mut self.taken_up, before) != self.last
    }
}

impl Watch {
    pub fn begin(host: &Host) -> Outcome<Self> {
        std::fs::create_dir_all(host.plugin_folder())?;
        Ok(Watch([(None, Looks::at(&host.plugin_folders()))].into()))
    }

    pub async fn run(mut self, host: Arc<Host>) {
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            for owner in host.owners() {
                // What is there at the first look may have come since the owner's first plan.
                let first_look = || Looks {
                    taken_up: FileStamps::of_nothing_at(&owner.plugin_folder()),
                    last: FileStamps::default(),
                };
                self.0.entry(Some(owner.id)).or_insert_with(first_look);
            }
            let changed: Vec<_> =
                self.0.iter_mut().filter_map(|(whose, it)| it.has_settled_anew().then_some(*whose)).collect();
            if changed.contains(&None) {
                let loading = host.clone();
                tokio::task::spawn_blocking(move || loading.load_plugins()).await.ok();
            }
            if !changed.is_empty() {
                host.plan_again(|topology| {
                    changed.contains(&None) || changed.contains(&Some(topology.owner.id))
                });
            }
        }
    }
}
