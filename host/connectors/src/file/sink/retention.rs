//! The `keep` setting, which deletes old files. A file's age is the time since it was last written, so neither old rows
//! nor a device's wrong clock can have a file deleted early.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use super::locked;
use super::pattern::Pattern;

pub struct Retention {
    keep: Duration,
    last_look: Option<Instant>,
}

impl Retention {
    pub fn new(keep: Duration) -> Self {
        Retention { keep, last_look: None }
    }

    pub fn interval(&self) -> Duration {
        (self.keep / 10).clamp(Duration::from_secs(1), Duration::from_secs(3600))
    }

    /// Returns the names of the files to delete. Returns none until the next check is due.
    pub fn expired(&mut self, pattern: &Pattern) -> Vec<String> {
        if self.last_look.is_some_and(|last| last.elapsed() < self.interval()) {
            return Vec::new();
        }
        self.last_look = Some(Instant::now());
        let age = |name: &str| pattern.path_of(name).symlink_metadata().ok()?.modified().ok()?.elapsed().ok();
        pattern.existing().into_iter().filter(|name| age(name) > Some(self.keep)).collect()
    }

    /// Removes the file, and the pattern's folders that are then empty. A file that another sink has open stays.
    pub fn remove(pattern: &Pattern, name: &str) {
        let path = pattern.path_of(name);
        match locked::check_unused(&path).and_then(|()| fs::remove_file(&path)) {
            Ok(()) => tracing::info!("Deleted {}, which was older than `keep`", path.display()),
            Err(error) => {
                return tracing::warn!(
                    "Cannot delete {}, which is older than `keep`: {error}",
                    path.display()
                );
            }
        }
        let mut folders = path.ancestors().skip(1).take(Path::new(name).iter().count() - 1);
        folders.try_for_each(fs::remove_dir).ok();
    }
}
