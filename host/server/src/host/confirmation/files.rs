//! The losses caused by replacing or removing a file. Every function here may block.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use contextor_model::connector::Sink;
use contextor_model::time::format_duration;
use contextor_model::wording::{counted, quoted_list};

use super::PendingLoss;
use crate::host::plugins::PluginSearch;
use crate::host::{Host, Owner, Topology};
use contextor_api as api;

/// The most files or secrets of a workspace that a message lists.
const MAX_NAMED: usize = 10;

/// What a sink would do to files that exist already.
#[derive(Clone, Copy)]
pub enum FileEffect {
    Overwrites,
    AddsTo,
    /// After a reset, the sink renames its file and begins a new one.
    MovesAside,
    /// The sink's `keep` setting deletes old files.
    DeletesAfter(Duration),
}

/// Returns None for a file that is missing or empty.
fn size_of(file: &Path) -> Option<u64> {
    file.metadata().ok().filter(|found| found.is_file()).map(|found| found.len()).filter(|size| *size > 0)
}

fn begins_with(mut content: impl Read, file: &Path) -> io::Result<bool> {
    let (mut file, mut offered) = (BufReader::with_capacity(256 << 10, File::open(file)?), Vec::new());
    loop {
        let present = file.fill_buf()?;
        offered.clear();
        content.by_ref().take(present.len() as u64).read_to_end(&mut offered)?;
        if present.is_empty() || present != offered {
            return Ok(present.is_empty());
        }
        file.consume(offered.len());
    }
}

impl Host {
    /// Returns the losses of an upload. There are none if `content` equals the file's content or only adds to its end.
    pub fn losses_of_replacing(&self, owner: &Owner, file: &Path, content: impl Read) -> Vec<PendingLoss> {
        let is_kept = || begins_with(content, file).unwrap_or(false);
        let Some(bytes) = size_of(file).filter(|_| !is_kept()) else {
            // SQLite would take even a new side file for part of the database.
            let is_side_file = self.topologies().iter().any(|it| it.databases().has_side_file(file));
            return if is_side_file { self.losses_of_users(owner, file, "replaced") } else { Vec::new() };
        };
        let path = self.shown_path(file);
        let message = format!("`{path}`, which holds {}, would be replaced", counted(bytes, "byte"));
        let own = PendingLoss { kind: "file", topology: None, subject: Some(path), message };
        [own].into_iter().chain(self.losses_of_users(owner, file, "replaced")).collect()
    }

    /// Returns the losses that a sink would cause. All files of a rotating sink are one loss, named by their pattern.
    pub fn losses_of_sink(
        &self,
        writer: &Arc<Topology>,
        name: &str,
        sink: &dyn Sink,
        effect: FileEffect,
    ) -> Vec<PendingLoss> {
        let sized = sink.existing_files().into_iter().filter_map(|file| Some((size_of(&file)?, file)));
        let (sizes, files): (Vec<u64>, Vec<PathBuf>) = sized.unzip();
        let Some(written) = sink.info().file.clone().filter(|_| !files.is_empty()) else { return Vec::new() };
        let (path, bytes) = (self.shown_path(&written), counted(sizes.iter().sum(), "byte"));
        let what = match &files[..] {
            [only] => format!("`{}`, which holds {bytes}", self.shown_path(only)),
            _ => format!("the {} of `{path}`, which hold {bytes}", counted(files.len() as u64, "file")),
        };
        let loss = |kind, subject, message| {
            Some(PendingLoss { kind, topology: Some(writer.clone()), subject: Some(subject), message })
        };
        let (own, fate) = match effect {
            FileEffect::Overwrites => {
                (loss("file", path, format!("sink `{name}` would overwrite {what}")), "be overwritten".into())
            }
            FileEffect::AddsTo => (None, format!("get the rows of sink `{name}`")),
            FileEffect::MovesAside => (None, format!("be renamed, and begun anew by sink `{name}`")),
            FileEffect::DeletesAfter(age) => {
                let age = format_duration(age.as_nanos() as i64);
                let message = format!("sink `{name}` would delete {what}, {age} after the last write");
                (loss("keep", format!("{age}:{path}"), message), "be deleted".into())
            }
        };
        let others = self.topologies().into_iter().filter(|it| it.id != writer.id && !it.has_ended());
        let of_users = others.filter_map(|topology| {
            let used = files.iter().find(|file| match effect {
                FileEffect::AddsTo => topology.needs_unchanged(file),
                _ => topology.uses_file(file),
            })?;
            let message = format!("it uses `{}`, which would {fate}", self.shown_path(used));
            Some(PendingLoss::of_use(topology, self.shown_path(&written), message))
        });
        own.into_iter().chain(of_users).collect()
    }

    pub fn losses_of_removing(&self, owner: &Owner, file: &Path) -> Vec<PendingLoss> {
        if file.is_file() { self.losses_of_users(owner, file, "removed") } else { Vec::new() }
    }

    fn losses_of_users(&self, owner: &Owner, file: &Path, fate: &str) -> Vec<PendingLoss> {
        // A pooled topology runs its own copy of a plugin, but still follows changes to the original file.
        let (digest, is_own) = (self.digest_of(owner, file), file.starts_with(owner.workspace.root()));
        let runs_copy = |it: &Topology| {
            it.is_pooled
                && (!is_own || it.owner.id == owner.id)
                && digest.is_some_and(|digest| it.has_plugin(digest))
        };
        let path = self.shown_path(file);
        let uses_it = |it: &Arc<Topology>| !it.has_ended() && (it.uses_file(file) || runs_copy(it));
        let loss =
            |it| PendingLoss::of_use(it, path.clone(), format!("it uses `{path}`, which would be {fate}"));
        self.topologies().into_iter().filter(uses_it).map(loss).collect()
    }

    fn digest_of(&self, owner: &Owner, file: &Path) -> Option<u64> {
        file.extension().filter(|extension| *extension == "wasm")?;
        let (catalog, _) = self.catalog(owner, Vec::new(), PluginSearch::Standard(None));
        catalog.digests().find(|(other, _)| other == file).map(|(_, digest)| digest)
    }

    /// Returns the path relative to its workspace, or for the server's own plugins to the data folder.
    fn shown_path(&self, file: &Path) -> String {
        let workspaces = self.owners().into_iter().map(|owner| PathBuf::from(owner.workspace.root()));
        let inside = workspaces.chain([self.config.data.clone()]).find_map(|it| file.strip_prefix(it).ok());
        inside.unwrap_or(file).to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
    }
}

impl PendingLoss {
    /// Returns the losses of removing a user: their files and their secrets.
    pub fn of_workspace(user: &str, files: &[api::File], secrets: &[api::Secret]) -> Vec<Self> {
        let loss = |kind, noun, names: Vec<&str>| {
            let (count, listed) = (names.len(), quoted_list(names.into_iter().take(MAX_NAMED)));
            let among = if count > MAX_NAMED { ", among them" } else { ":" };
            let message =
                format!("{} of `{user}` would be erased{among} {listed}", counted(count as u64, noun));
            (count > 0).then(|| PendingLoss { kind, topology: None, subject: Some(user.into()), message })
        };
        let of_files = loss("files", "file", files.iter().map(|it| &*it.path).collect());
        let of_secrets = loss("secrets", "secret", secrets.iter().map(|it| &*it.name).collect());
        of_files.into_iter().chain(of_secrets).collect()
    }
}
