//! The files of the SQLite databases that a topology has open.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use contextor_model::plan::Plan;
use serde_json::Value;

use super::NamedItem;

const SQL: &str = "sql";

/// SQLite keeps these files beside a database. Without them the database loses committed rows, or is corrupt.
const SIDE_FILES: [&str; 3] = ["-wal", "-shm", "-journal"];

/// The paths of database files and their side files, which need not exist. Several topologies may write one database.
#[derive(Clone, Default)]
pub struct Databases {
    pub read: BTreeSet<PathBuf>,
    pub written: BTreeSet<PathBuf>,
}

impl Databases {
    /// `named` is as in [`super::planning::PlannedTopology`].
    pub fn of(plan: &Plan, named: &BTreeMap<String, Arc<NamedItem>>) -> Self {
        let files = |part: &str, connector: &str, transport: &Value| match named.get(part) {
            Some(named) => {
                named.defined().map(|it| files_of(&it.definition.settings[SQL])).unwrap_or_default()
            }
            None if connector == SQL => files_of(transport),
            None => Vec::new(),
        };
        let mut read = BTreeSet::new();
        for (_, source) in plan.sources() {
            read.extend(files(&source.name, source.connector, &source.transport));
            if let Some(history) = &source.history {
                let part = format!("{}.history", source.name);
                read.extend(files(&part, history.connector, &history.transport));
            }
        }
        let written = plan.sinks().flat_map(|(_, it)| files(&it.name, it.connector, &it.transport)).collect();
        Databases { read, written }
    }

    pub fn extend(&mut self, other: &Databases) {
        self.read.extend(other.read.iter().cloned());
        self.written.extend(other.written.iter().cloned());
    }

    pub fn contains(&self, file: &Path) -> bool {
        self.read.contains(file) || self.written.contains(file)
    }

    pub fn has_side_file(&self, file: &Path) -> bool {
        let name = file.to_string_lossy();
        SIDE_FILES.iter().filter_map(|ending| name.strip_suffix(ending)).any(|it| self.contains(it.as_ref()))
    }
}

/// Returns a SQLite database's files, or none for another database. The planner has turned a `sqlite:` URL into an
/// absolute path.
fn files_of(settings: &Value) -> Vec<PathBuf> {
    let Some(file) = settings["url"].as_str().filter(|url| Path::new(url).is_absolute()) else {
        return Vec::new();
    };
    [""].iter().chain(&SIDE_FILES).map(|ending| format!("{file}{ending}").into()).collect()
}
