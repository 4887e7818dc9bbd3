mod insert;
mod select;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use contextor_model::Problem;

pub(super) use self::insert::Inserting;
pub(super) use self::select::Selecting;
use super::Database;
use crate::store::{Setback, Tried};

/// A file as it was when it was opened. A connection keeps to that one, even if it is deleted or replaced.
struct Opened {
    path: PathBuf,
    inode: Option<(u64, u64)>,
}

impl Opened {
    fn at(path: &Path) -> Self {
        Opened { path: path.into(), inode: path.metadata().ok().map(|it| (it.dev(), it.ino())) }
    }

    fn check(&self) -> Tried {
        let is_same = Opened::at(&self.path).inode == self.inode;
        if is_same { Ok(()) } else { Err(Setback::Outage("the file was deleted or replaced".into())) }
    }
}

pub(super) fn file_of(Database { url, access }: &Database) -> Result<PathBuf, Problem> {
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
