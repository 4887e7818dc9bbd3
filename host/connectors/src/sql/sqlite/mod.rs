//! SQLite, as a local file.

mod insert;
mod select;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use contextor_model::Problem;

pub(super) use self::insert::SqliteSinkTable;
pub(super) use self::select::SqliteSourceTable;
use super::DatabaseSettings;
use crate::store::{StoreError, StoreResult};

/// Identifies the file that was opened. A connection keeps using that file, even if it is deleted or replaced.
struct FileIdentity {
    path: PathBuf,
    inode: Option<(u64, u64)>,
}

impl FileIdentity {
    fn at(path: &Path) -> Self {
        FileIdentity { path: path.into(), inode: path.metadata().ok().map(|it| (it.dev(), it.ino())) }
    }

    fn check(&self) -> StoreResult {
        let is_same = FileIdentity::at(&self.path).inode == self.inode;
        if is_same { Ok(()) } else { Err(StoreError::Outage("the file was deleted or replaced".into())) }
    }
}

pub(super) fn file_of(DatabaseSettings { url, access }: &DatabaseSettings) -> Result<PathBuf, Problem> {
    if url.is_empty() || url.ends_with(":memory:") {
        return Err(Problem::error("`url` names no file")
            .cure("Write it as `sqlite:readings.db`.")
            .at(["url"]));
    }
    if access.username.is_some() || access.password.is_some() || access.tls(false)?.is_some() {
        return Err(Problem::error("a SQLite file takes no `username`, `password` or `tls`")
            .cure("Leave them out, or begin `url` with `postgres://`.")
            .at(["url"]));
    }
    Ok(url.into())
}
