//! The folder that a topology's state goes to if the command names none.
//!
//! One file may be run several times side by side, with variables that lead to other brokers and files. Each of those
//! runs has a folder of its own, and keeps it when the file is edited.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use contextor_model::plan::Plan;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::arguments::TopologyArguments;
use crate::load::Loader;
use crate::places;

const LABEL: &str = "topology.json";

/// Says whose folder it is. The numbers are hashes.
#[derive(Serialize, Deserialize)]
struct Label {
    version: u32,
    topology: String,
    /// Of what each source reads, and each sink writes.
    ends: BTreeSet<u64>,
    /// Of the command's variables.
    variables: u64,
    /// Of all else that the description of those ends depends on, but for the environment.
    text: u64,
}

pub struct StateFolder {
    pub path: PathBuf,
    label: Label,
}

fn hash(value: impl Serialize) -> u64 {
    xxh3_64(&serde_json::to_vec(&value).unwrap_or_default())
}

fn absolute(file: &Path) -> String {
    let path = file.canonicalize().or_else(|_| std::path::absolute(file));
    path.unwrap_or(file.into()).to_string_lossy().into()
}

impl Label {
    fn of(arguments: &TopologyArguments, loader: &Loader, plan: &Plan) -> Self {
        let sources = plan.sources().filter_map(|(_, it)| it.source.describe().into_iter().next());
        let ends = sources.chain(plan.sinks().map(|(_, it)| it.sink.describe()));
        let mut assignments = arguments.assignments.clone();
        assignments.sort();
        let files = arguments.variable_files.iter().chain(&arguments.flux.filters);
        let texts: Vec<u64> =
            loader.texts().map(|file| xxh3_64(&fs::read(file).unwrap_or_default())).collect();
        Label {
            version: 1,
            topology: absolute(&arguments.file),
            ends: ends.map(hash).collect(),
            variables: hash((assignments, files.map(|file| absolute(file)).collect::<Vec<_>>())),
            text: hash((texts, arguments.file.to_string_lossy(), env!("CARGO_PKG_VERSION"))),
        }
    }
}

impl StateFolder {
    /// It need not exist. None if the user has no home.
    pub fn of(arguments: &TopologyArguments, loader: &Loader, plan: &Plan) -> Option<Self> {
        let (home, label) = (places::state()?, Label::of(arguments, loader, plan));
        let labelled = |folder: PathBuf| {
            let found: Label = serde_json::from_slice(&fs::read(folder.join(LABEL)).ok()?).ok()?;
            (found.topology == label.topology).then_some((folder, found))
        };
        let folders = home.read_dir().into_iter().flatten().flatten();
        let mut known: Vec<_> = folders.filter_map(|entry| labelled(entry.path())).collect();
        known.sort_by(|(one, _), (other, _)| one.cmp(other));
        let unmoved = known.iter().find(|(_, it)| it.ends == label.ends);
        let edited = || {
            let older = || known.iter().filter(|(_, it)| it.text != label.text);
            let has_gained_or_lost =
                |it: &Label| it.ends.is_subset(&label.ends) || it.ends.is_superset(&label.ends);
            older()
                .find(|(_, it)| has_gained_or_lost(it))
                .or_else(|| older().find(|(_, it)| it.variables == label.variables))
        };
        let new = || {
            let stem = Path::new(&label.topology).file_stem().unwrap_or_default().to_string_lossy();
            let legible: String =
                stem.chars().filter(|it| it.is_alphanumeric() || "-_".contains(*it)).take(40).collect();
            home.join(format!(
                "{legible}-{:08x}",
                hash((&label.topology, &label.ends, label.variables)) >> 32
            ))
        };
        let path = unmoved.or_else(edited).map_or_else(new, |(folder, _)| folder.clone());
        Some(StateFolder { path, label })
    }

    /// Only its owner can look into it, since it holds the rows.
    pub fn create(&self) -> io::Result<()> {
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&self.path)
    }

    /// Once a run has accepted the state in it.
    pub fn claim(&self) -> io::Result<()> {
        let unfinished = self.path.join(format!("{LABEL}.new"));
        let mut file = fs::File::create(&unfinished)?;
        serde_json::to_writer_pretty(&mut file, &self.label)?;
        file.sync_data()?;
        fs::rename(unfinished, self.path.join(LABEL))
    }
}
