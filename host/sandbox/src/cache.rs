//! Caches compiled components on disk. An entry is machine code followed by its SHA-256. A component whose entry fails
//! the check is compiled again.
//!
//! Whoever can write an entry can run code as this user. So the folder and the entry are checked through the same
//! handles from which the code is then read.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::SystemTime;

use cap_std::fs::{Dir, Metadata, OpenOptions};
use sha2::{Digest, Sha256};
use wasmtime::Engine;
use wasmtime::component::Component;

/// Each build of a Python plugin adds about 36 MB.
const MAX_BYTES: u64 = 1 << 30;

pub struct ComponentCache {
    path: PathBuf,
    warning: Once,
}

pub struct CacheEntry<'a> {
    cache: &'a ComponentCache,
    folder: Dir,
    name: String,
}

impl ComponentCache {
    pub fn at(path: PathBuf) -> Self {
        ComponentCache { path, warning: Once::new() }
    }

    /// Returns None if the folder cannot be created, or cannot be trusted.
    pub fn entry(&self, engine: &Engine, wasm: &[u8]) -> Option<CacheEntry<'_>> {
        let mut builder = std::fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&self.path).ok()?;
        let folder = Dir::open_ambient_dir(&self.path, cap_std::ambient_authority()).ok()?;
        let outcome = "so plugins are compiled at every start. Delete it, or set CONTEXTOR_CACHE to a folder of your own";
        self.trusts(&self.path, &folder.dir_metadata().ok()?, outcome).then_some(())?;
        let mut compiler = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut compiler);
        let name = format!("{:x}-{:016x}.cwasm", Sha256::digest(wasm), compiler.finish());
        Some(CacheEntry { cache: self, folder, name })
    }

    fn trusts(&self, path: &Path, metadata: &Metadata, outcome: &str) -> bool {
        let Some(flaw) = exposure(metadata) else { return true };
        let path = path.display();
        self.warning.call_once(|| {
            tracing::warn!("the cache of compiled plugins is not used: {path} {flaw}, {outcome}")
        });
        false
    }
}

/// Returns the reason why someone other than this user and root may have written to the file or folder.
fn exposure(metadata: &Metadata) -> Option<&'static str> {
    cfg_select! {
        unix => {
            use cap_std::fs::MetadataExt;
            if ![0, rustix::process::geteuid().as_raw()].contains(&metadata.uid()) {
                return Some("belongs to another user");
            }
            (metadata.mode() & 0o022 != 0).then_some("can be written by other users")
        }
        _ => None,
    }
}

impl CacheEntry<'_> {
    #[allow(unsafe_code)]
    pub fn load(&self, engine: &Engine) -> Option<Component> {
        let (mut file, mut bytes) = (self.folder.open(&self.name).ok()?, Vec::new());
        let path = self.cache.path.join(&self.name);
        self.cache.trusts(&path, &file.metadata().ok()?, "so that plugin is compiled again").then_some(())?;
        file.read_to_end(&mut bytes).ok()?;
        let (code, checksum) = bytes.split_last_chunk::<32>()?;
        if Sha256::digest(code)[..] != checksum[..] {
            return None;
        }
        // Marks the entry as recently used, for `trim`.
        file.into_std().set_modified(SystemTime::now()).ok();
        // SAFETY: wasmtime runs these bytes unchecked. They are what `store` wrote, since only this user and root can
        // write to the file and its folder, and they are whole.
        unsafe { Component::deserialize(engine, code) }.ok()
    }

    pub fn store(&self, component: &Component) -> wasmtime::Result<()> {
        let code = component.serialize()?;
        // The name has an entry's extension, so that `trim` removes a file that a crash has left behind.
        let unfinished = format!("unfinished-{:016x}.cwasm", getrandom::u64().map_err(wasmtime::Error::msg)?);
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        cap_std::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let mut file = self.folder.open_with(&unfinished, options.write(true).create_new(true))?;
        file.write_all(&code)
            .and_then(|()| file.write_all(&Sha256::digest(&code)))
            .and_then(|()| self.folder.rename(&unfinished, &self.folder, &self.name))
            .inspect_err(|_| _ = self.folder.remove_file(&unfinished))?;
        Ok(self.trim()?)
    }

    /// Removes the least recently used entries above the size limit. Another process may be doing the same.
    fn trim(&self) -> std::io::Result<()> {
        let describe = |entry: cap_std::fs::DirEntry| {
            let name = entry.file_name().into_string().ok().filter(|name| name.ends_with(".cwasm"))?;
            let metadata = entry.metadata().ok()?;
            Some((metadata.modified().ok()?, metadata.len(), name))
        };
        let mut entries: Vec<_> = self.folder.entries()?.flatten().filter_map(describe).collect();
        entries.sort();
        let mut total = 0;
        for (_, bytes, name) in entries.iter().rev() {
            total += bytes;
            if total > MAX_BYTES && *name != self.name {
                self.folder.remove_file(name).ok();
            }
        }
        Ok(())
    }
}
