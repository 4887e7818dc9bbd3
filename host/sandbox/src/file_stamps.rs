//! Detects changes to files by comparing their metadata.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// The metadata that changes when a file does.
#[derive(Clone, PartialEq)]
pub struct FileStamp {
    size: u64,
    modified: Option<SystemTime>,
    /// The inode and its change time, since a copy may keep the modification time of its original.
    #[cfg(unix)]
    inode: (u64, i64, i64),
}

impl FileStamp {
    pub fn of(metadata: &Metadata) -> Self {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;
        FileStamp {
            size: metadata.len(),
            modified: metadata.modified().ok(),
            #[cfg(unix)]
            inode: (metadata.ino(), metadata.ctime(), metadata.ctime_nsec()),
        }
    }
}

/// The stamps of the files behind a plan. Comparing them is cheap. Unlike the operating system's notifications, it
/// works for folders that do not exist yet, for editors that replace a file, and on network drives.
#[derive(Clone, Default, PartialEq)]
pub struct FileStamps {
    paths: Vec<PathBuf>,
    files: BTreeMap<PathBuf, FileStamp>,
}

impl FileStamps {
    /// Adds a file, or the plugins in a folder.
    pub fn add(&mut self, path: &Path) {
        self.paths.push(path.into());
        let inside = path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        for file in inside.filter(|file| has_plugin_extension(file)).chain([path.into()]) {
            let metadata = file.metadata().ok().filter(Metadata::is_file);
            self.files.extend(metadata.map(|metadata| (file, FileStamp::of(&metadata))));
        }
    }

    /// Returns the stamps that the path would have if it held no file.
    pub fn of_nothing_at(path: &Path) -> Self {
        FileStamps { paths: vec![path.into()], files: BTreeMap::new() }
    }

    /// Returns the current stamps of the same paths.
    pub fn again(&self) -> FileStamps {
        let mut stamps = FileStamps::default();
        self.paths.iter().for_each(|path| stamps.add(path));
        stamps
    }
}

pub fn has_plugin_extension(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == "wasm")
}
