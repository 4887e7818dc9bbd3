//! Compiled components on disk. An entry is machine code, then its SHA-256; one that fails the check is
//! compiled again.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sha2::{Digest, Sha256};
use wasmtime::Engine;
use wasmtime::component::Component;

/// Each build of a Python plugin adds about 36 MB.
const MOST_BYTES: u64 = 1 << 30;

pub struct Entry<'a> {
    folder: &'a Path,
    path: PathBuf,
}

impl<'a> Entry<'a> {
    pub fn new(folder: &'a Path, engine: &Engine, wasm: &[u8]) -> Self {
        let mut compiler = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut compiler);
        let path = folder.join(format!("{:x}-{:016x}.cwasm", Sha256::digest(wasm), compiler.finish()));
        Entry { folder, path }
    }

    #[allow(unsafe_code)]
    pub fn load(&self, engine: &Engine) -> Option<Component> {
        let bytes = fs::read(&self.path).ok()?;
        let (code, checksum) = bytes.split_last_chunk::<32>()?;
        if Sha256::digest(code)[..] != checksum[..] {
            return None;
        }
        // Marks it as in use, for `trim`.
        fs::File::open(&self.path).and_then(|file| file.set_modified(SystemTime::now())).ok();
        // SAFETY: wasmtime runs these bytes unchecked. They are what `store` wrote, in the user's private
        // folder, and they are whole.
        unsafe { Component::deserialize(engine, code) }.ok()
    }

    pub fn store(&self, component: &Component) -> wasmtime::Result<()> {
        let mut folder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        folder.recursive(true).create(self.folder)?;
        let code = component.serialize()?;
        let mut file = tempfile::NamedTempFile::new_in(self.folder)?;
        file.write_all(&code)?;
        file.write_all(&Sha256::digest(&code))?;
        file.persist(&self.path)?;
        Ok(self.trim()?)
    }

    /// Removes the entries that have gone unused for longest. Another process may be doing the same.
    fn trim(&self) -> std::io::Result<()> {
        let paths = fs::read_dir(self.folder)?.flatten().map(|entry| entry.path());
        let mut entries: Vec<_> = paths
            .filter(|path| path.extension().is_some_and(|extension| extension == "cwasm"))
            .filter_map(|path| {
                let metadata = fs::metadata(&path).ok()?;
                Some((metadata.modified().ok()?, metadata.len(), path))
            })
            .collect();
        entries.sort();
        let mut total = 0;
        for (_, bytes, path) in entries.iter().rev() {
            total += bytes;
            if total > MOST_BYTES && *path != self.path {
                fs::remove_file(path).ok();
            }
        }
        Ok(())
    }
}
