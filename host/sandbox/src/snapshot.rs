//! How the files behind a plan looked, to tell when they change.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// Comparing these is cheap, and unlike the system's notices it works for folders that do not exist yet, for
/// editors that replace a file, and on network drives.
#[derive(Clone, Default, PartialEq)]
pub struct FileStamps {
    places: Vec<PathBuf>,
    files: BTreeMap<PathBuf, (u64, Option<SystemTime>)>,
}

impl FileStamps {
    /// A folder stands for the plugins in it.
    pub fn add(&mut self, place: &Path) {
        self.places.push(place.into());
        let inside = place.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        for file in
            inside.filter(|file| file.extension().is_some_and(|it| it == "wasm")).chain([place.into()])
        {
            let found = file.metadata().ok().filter(|found| found.is_file());
            self.files.extend(found.map(|found| (file, (found.len(), found.modified().ok()))));
        }
    }

    /// As if nothing were there.
    pub fn of_nothing_at(place: &Path) -> Self {
        FileStamps { places: vec![place.into()], files: BTreeMap::new() }
    }

    pub fn again(&self) -> FileStamps {
        let mut snapshot = FileStamps::default();
        self.places.iter().for_each(|place| snapshot.add(place));
        snapshot
    }
}
