mod insert;
mod select;

use std::path::PathBuf;

use contextor_model::Problem;

pub(super) use self::insert::Inserting;
pub(super) use self::select::Selecting;
use super::Database;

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
