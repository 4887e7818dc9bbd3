//! The folder that a topology's state goes to if the command names none.
//!
//! It belongs to the topology's file, whatever is edited there. One file may also be run several times side by side,
//! with variables that name other brokers, topics or files. Each of those runs has a folder of its own.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use contextor_topology::FilledSetting;
use reqwest::Url;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::arguments::TopologyArguments;
use crate::load::Loader;

const LABEL: &str = "topology.json";

/// The file `topology.json`, which says which topology and variables a folder belongs to.
#[derive(Serialize, Deserialize)]
struct Label {
    version: u32,
    topology: String,
    /// The variables in its addresses, each with a hash of its value. None stands for the topology's own default.
    variables: BTreeMap<String, Option<u64>>,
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

/// Drops the parts of a URL that may hold a credential, since a run with a new password is still the same run.
fn public_part(text: &str) -> String {
    let Some(url) = Url::parse(text).ok().filter(Url::has_host) else { return text.into() };
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    let path = if url.scheme().starts_with("http") { "" } else { url.path() };
    format!("{}://{}{port}{path}", url.scheme(), url.host_str().unwrap_or_default())
}

impl Label {
    fn of(arguments: &TopologyArguments, loader: &Loader) -> Self {
        let connectors = loader.environment.connectors().iter();
        let address_settings: Vec<_> = connectors.flat_map(|it| it.info().address_settings).collect();
        let is_address = |it: &&FilledSetting| {
            it.keys.last().is_some_and(|key| address_settings.contains(&&&**key))
                && !it.keys.iter().any(|key| key == "fields")
        };
        let mut variables = BTreeMap::new();
        for setting in loader.filled_settings.iter().filter(is_address) {
            let address = public_part(&setting.text);
            for (name, value) in &setting.variables {
                let value = value.as_deref().map(public_part);
                if value.as_ref().is_none_or(|value| address.contains(value)) {
                    variables.insert(name.clone(), value.map(hash));
                }
            }
        }
        let filters: Vec<String> = arguments.flux.filters.iter().map(|file| absolute(file)).collect();
        variables.extend((!filters.is_empty()).then(|| ("--filter".into(), Some(hash(filters)))));
        Label { version: 1, topology: absolute(&arguments.file), variables }
    }

    /// How many variables the two share. None if they belong to different runs.
    fn likeness(&self, other: &Label) -> Option<usize> {
        let shared =
            || self.variables.iter().filter_map(|(name, own)| Some(own == other.variables.get(name)?));
        (self.topology == other.topology && shared().all(|is_equal| is_equal)).then(|| shared().count())
    }
}

impl StateFolder {
    /// Finds the folder, which need not exist. Fails, with the reason, if two folders fit equally well.
    pub fn of(arguments: &TopologyArguments, loader: &Loader) -> Result<Self, String> {
        let home = contextor::folders::state().ok_or("there is no home folder")?;
        let label = Label::of(arguments, loader);
        let rated = |folder: PathBuf| {
            let found: Label = serde_json::from_slice(&fs::read(folder.join(LABEL)).ok()?).ok()?;
            Some(((label.likeness(&found)?, found.variables == label.variables), folder))
        };
        let folders = home.read_dir().into_iter().flatten().flatten();
        let mut known: Vec<_> = folders.filter_map(|entry| rated(entry.path())).collect();
        known.sort();
        let path = match &known[..] {
            [.., (second, one), (best, other)] if second == best => {
                return Err(format!("it could be in {} or in {}", one.display(), other.display()));
            }
            [.., (_, folder)] => folder.clone(),
            [] => {
                let stem = Path::new(&label.topology).file_stem().unwrap_or_default().to_string_lossy();
                let legible: String =
                    stem.chars().filter(|it| it.is_alphanumeric() || "-_".contains(*it)).take(40).collect();
                // A folder whose label has changed since is another run's now.
                let names = (0u32..)
                    .map(|number| home.join(format!("{legible}-{:08x}", hash((&label, number)) >> 32)));
                let mut free = names.filter(|folder| !folder.join(LABEL).exists());
                free.next().unwrap_or_default()
            }
        };
        Ok(StateFolder { path, label })
    }

    /// Makes the folder readable by its owner alone, since it holds rows.
    pub fn create(&self) -> io::Result<()> {
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&self.path)
    }

    /// Writes the label. Called once a run has accepted the folder's state.
    pub fn claim(&self) -> io::Result<()> {
        let unfinished = self.path.join(format!("{LABEL}.new"));
        let mut file = fs::File::create(&unfinished)?;
        serde_json::to_writer_pretty(&mut file, &self.label)?;
        file.sync_data()?;
        fs::rename(unfinished, self.path.join(LABEL))
    }
}
