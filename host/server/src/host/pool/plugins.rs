//! Copies a pooled topology's plugins through the plugin store, from one server to a folder on each.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use openssl::sha::sha256;

use super::{Pool, TopologyRecord, with_timeout};
use crate::error::{ApiError, Result, blocking};
use crate::util::hex;

/// The contents of plugin files, by their SHA-256.
#[derive(Default)]
pub struct PluginBundle(BTreeMap<String, Vec<u8>>);

impl PluginBundle {
    pub async fn of(files: Vec<PathBuf>) -> Result<Self> {
        let read = |file: PathBuf| fs::read(file).map(|content| (hex(&sha256(&content)), content));
        blocking(move || Ok(PluginBundle(files.into_iter().map(read).collect::<Result<_, _>>()?))).await
    }

    pub fn list(&self) -> BTreeMap<String, usize> {
        self.0.iter().map(|(digest, content)| (digest.clone(), content.len())).collect()
    }
}

impl Pool {
    pub async fn upload_plugins(self: &Arc<Self>, topology: &str, bundle: PluginBundle) -> Result {
        for (digest, content) in bundle.0 {
            let (pool, name) = (self.clone(), format!("{topology}/{digest}"));
            with_timeout(move |token| Ok(pool.plugin_store.store(&name, &content, token)?)).await?;
        }
        Ok(())
    }

    /// Removes the plugins that `old` has and `new` does not.
    pub async fn remove_plugins(
        self: &Arc<Self>,
        topology: &str,
        old: &TopologyRecord,
        new: &TopologyRecord,
    ) -> Result {
        for (digest, &size) in old.plugins.iter().filter(|(digest, _)| !new.plugins.contains_key(*digest)) {
            let (pool, name) = (self.clone(), format!("{topology}/{digest}"));
            with_timeout(move |token| Ok(pool.plugin_store.remove(&name, size, token)?)).await?;
        }
        Ok(())
    }

    /// Makes `folder` hold the record's plugins, and nothing else.
    pub async fn download_plugins(
        self: &Arc<Self>,
        topology: &str,
        record: &TopologyRecord,
        folder: &Path,
    ) -> Result {
        fs::create_dir_all(folder)?;
        let files: Vec<PathBuf> = record.plugins.keys().map(|it| folder.join(format!("{it}.wasm"))).collect();
        for (digest, file) in record.plugins.keys().zip(&files).filter(|(_, file)| !file.exists()) {
            let (pool, name) = (self.clone(), format!("{topology}/{digest}"));
            let content = with_timeout(move |token| Ok(pool.plugin_store.fetch(&name, token)?)).await?;
            if hex(&sha256(&content)) != *digest {
                return Err(ApiError::conflict("the pool has lost one of its plugins")
                    .help("Submit it again, to a server that has them."));
            }
            let (mut unfinished, file) = (tempfile::NamedTempFile::new_in(folder)?, file.clone());
            blocking(move || {
                unfinished.write_all(&content).and_then(|()| unfinished.as_file().sync_all())?;
                Ok(unfinished.persist(file).map(drop).map_err(std::io::Error::from)?)
            })
            .await?;
        }
        let mut present = folder.read_dir()?.flatten().map(|it| it.path()).filter(|it| !files.contains(it));
        Ok(present.try_for_each(fs::remove_file)?)
    }
}
