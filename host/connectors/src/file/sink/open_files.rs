//! A sink's open files, by name. Few are open at once, and a file that has been moved or removed is opened again.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use contextor_model::connector::Error;
use indexmap::IndexMap;

use super::layout::FileLayout;
use super::locked::{self, LockedFile, folder_of};
use super::offset::{FileEnd, name_hash};
use super::recovery::{complete, repair};
use super::{FileSink, failure, finish, numbered};

const MAX_OPEN: usize = 64;
const MAX_REMEMBERED: usize = 100_000;

pub struct OpenFiles {
    sink: Arc<FileSink>,
    /// The least recently used file comes first.
    open: IndexMap<String, LockedFile>,
    /// The inode and length of each file that was closed whole, by the hash of its name. Such a file needs no check
    /// when it is opened again.
    closed: HashMap<u64, (Option<u64>, u64)>,
    /// The closed files, and the folders with new names, that have not been synced. None if the run has no state.
    unsynced: Option<HashSet<PathBuf>>,
    /// See `SinkOffset::replaced`.
    pub replaced: Option<BTreeSet<u64>>,
    /// The lock on the pattern of a sink that rotates, which cannot keep all its files open and locked.
    lock: Option<LockedFile>,
}

/// After a failed `fsync` the system may have dropped the bytes, so trying again would hide a loss.
fn sync_failure(path: &Path, cause: io::Error) -> Error {
    Error::Refused(format!("cannot write {}: {cause}", path.display()))
}

impl OpenFiles {
    pub fn new(sink: Arc<FileSink>, has_state: bool, replaced: Option<BTreeSet<u64>>) -> Self {
        let (open, closed, unsynced) = (IndexMap::new(), HashMap::new(), has_state.then(HashSet::new));
        OpenFiles { sink, open, closed, unsynced, replaced, lock: None }
    }

    /// Returns the path that is appended to: the file, or its journal.
    fn path_of(&self, name: &str) -> PathBuf {
        let path = self.sink.pattern.path_of(name);
        if self.sink.writes_whole_files() { finish::journal_of(&path) } else { path }
    }

    fn failure(&self, name: &str, cause: io::Error) -> Error {
        failure(self.sink.pattern.path_of(name).display(), cause)
    }

    pub fn is_open(&self, name: &str) -> bool {
        self.open.contains_key(name)
    }

    /// Returns the names of the open files that have not been moved.
    pub fn open_names(&self) -> impl Iterator<Item = &String> {
        self.open.iter().filter(|(name, file)| file.is_at(&self.path_of(name))).map(|(name, _)| name)
    }

    /// Locks the pattern, and locks it again if the lock file's folder was moved or removed.
    pub fn lock_pattern(&mut self) -> Result<(), Error> {
        if self.sink.pattern.rotates() {
            let path = self.sink.pattern.lock_file();
            if !self.lock.as_ref().is_some_and(|lock| lock.is_at(&path)) {
                self.lock = None;
                self.lock = Some(LockedFile::open(&path).map_err(|cause| failure(self.sink.name(), cause))?);
            }
        }
        Ok(())
    }

    /// Opens the one file of a sink that does not rotate. If the sink `commits`, the first commit checks the bytes
    /// after `end`.
    pub fn open_only_file(&mut self, end: Option<FileEnd>, commits: bool) -> Result<(), Error> {
        let opened = match end {
            Some(_) if commits && !self.sink.writes_whole_files() => LockedFile::open(&self.path_of("")),
            _ => self.open_whole("", end),
        };
        self.open.insert(String::new(), opened.map_err(|cause| self.failure("", cause))?);
        Ok(())
    }

    fn get(&mut self, name: &str) -> Result<&mut LockedFile, Error> {
        let file = match self.open.shift_remove(name) {
            Some(file) if file.is_at(&self.path_of(name)) => file,
            found => {
                if let Some(mut moved) = found {
                    let path = self.sink.pattern.path_of(name);
                    tracing::info!("{} was moved, removed or changed, and is opened again", path.display());
                    if self.unsynced.is_some() {
                        moved.sync().map_err(|cause| sync_failure(&path, cause))?;
                    }
                }
                if self.open.len() >= MAX_OPEN {
                    self.close_oldest();
                }
                self.open_whole(name, None).map_err(|cause| self.failure(name, cause))?
            }
        };
        Ok(self.open.entry(name.into()).or_insert(file))
    }

    fn close_oldest(&mut self) {
        if let Some(name) = self.open.keys().next().cloned() {
            self.close(&name);
        }
    }

    pub fn close(&mut self, name: &str) {
        let (Some(file), path) = (self.open.shift_remove(name), self.path_of(name)) else { return };
        if self.closed.len() >= MAX_REMEMBERED {
            self.closed.clear();
        }
        self.closed.insert(name_hash(name), (file.inode(), file.length()));
        if let Some(unsynced) = self.unsynced.as_mut().filter(|_| !file.is_synced()) {
            unsynced.insert(path);
        }
    }

    fn open_locked(&mut self, path: &Path) -> io::Result<LockedFile> {
        let file = LockedFile::open(path).or_else(|error| {
            if error.kind() != io::ErrorKind::WouldBlock {
                return Err(error);
            }
            // On a file system that ignores case, this sink itself may hold the lock under another name.
            while !self.open.is_empty() {
                self.close_oldest();
            }
            LockedFile::open(path)
        })?;
        if let Some(unsynced) = self.unsynced.as_mut().filter(|_| file.length() == 0) {
            let new_names = path.ancestors().take(self.sink.pattern.depth() + 2);
            unsynced.extend(new_names.map(|it| folder_of(it).to_owned()));
        }
        Ok(file)
    }

    /// Opens a file and makes it ready for more rows: the file gets its header, and ends with a whole row.
    fn open_whole(&mut self, name: &str, end: Option<FileEnd>) -> io::Result<LockedFile> {
        let (path, sum) = (self.path_of(name), name_hash(name));
        let mut file = self.open_locked(&path)?;
        let FileSink { layout, pattern, .. } = &*self.sink;
        if let Some(replaced) = self.replaced.as_mut().filter(|replaced| !replaced.contains(&sum)) {
            if let FileLayout::Journal(_) = layout {
                finish::remove_all(&pattern.path_of(name))?;
            }
            // A field's value must not erase a file of another kind that happens to have the same name.
            if !pattern.rotates() || layout.fits(file.file())? {
                file.truncate(0)?;
            }
            replaced.insert(sum);
        }
        if file.length() > 0 && self.closed.remove(&sum) != Some((file.inode(), file.length())) {
            let own_from = match end {
                Some(end) if end.is_in(file.file())? => Some(end.length),
                _ => None,
            };
            if let Some(fault) = repair(&mut file, &path, layout, own_from)? {
                let aside = numbered::set_aside(&path)?;
                tracing::warn!(
                    "{} {fault}; it is now {}, and a new one is begun",
                    path.display(),
                    aside.display()
                );
                file = self.open_locked(&path)?;
            }
        }
        if file.length() == 0 {
            file.append(&self.sink.layout.header()?)?;
        }
        Ok(file)
    }

    pub fn append(&mut self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        let path = self.path_of(name);
        loop {
            let file = self.get(name)?;
            match file.append(bytes) {
                // The file was deleted between the check of its path and the write, so write again.
                Ok(()) if file.is_deleted() && !file.is_at(&path) => {}
                appended => return appended.map_err(|cause| self.failure(name, cause)),
            }
        }
    }

    pub fn end_of(&mut self, name: &str) -> Result<FileEnd, Error> {
        FileEnd::of(self.get(name)?).map_err(|cause| self.failure(name, cause))
    }

    pub fn sync(&mut self) -> Result<(), Error> {
        let Some(unsynced) = &mut self.unsynced else { return Ok(()) };
        for (name, file) in &mut self.open {
            file.sync().map_err(|cause| sync_failure(&self.sink.pattern.path_of(name), cause))?;
        }
        unsynced.drain().try_for_each(|path| locked::sync(&path).map_err(|cause| sync_failure(&path, cause)))
    }

    /// After a restart, adds what the file lacks of a commit that belongs right after `end`.
    pub fn complete_commit(&mut self, name: &str, end: FileEnd, commit: &[u8]) -> Result<(), Error> {
        let path = self.path_of(name);
        self.open.shift_remove(name);
        if commit.is_empty() && !path.exists() {
            return Ok(());
        }
        let completed = self.open_locked(&path).and_then(|mut file| {
            let outcome = complete(&mut file, &path, &self.sink.layout, end, commit)?;
            self.unsynced.iter_mut().for_each(|unsynced| _ = unsynced.insert(path.clone()));
            Ok(outcome)
        });
        completed.map_err(|cause| self.failure(name, cause))?
    }
}

impl Drop for OpenFiles {
    fn drop(&mut self) {
        let path = self.sink.pattern.lock_file();
        if self.lock.as_ref().is_some_and(|lock| lock.is_at(&path)) {
            fs::remove_file(path).ok();
        }
    }
}
