//! What is lost when a file is replaced or removed. Everything here may block.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use contextor_model::wording::{counted, quoted_list};

use super::Loss;
use crate::host::plugins::Lookup;
use crate::host::{Host, Owner, Topology};
use crate::wire;

/// So many of a workspace's files are named.
const MOST_NAMED: usize = 10;

/// None if it is not there, or holds nothing.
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
    /// For an upload. A file that gets the same content again, or more after it, loses nothing.
    pub fn losses_of_replacing(&self, owner: &Owner, file: &Path, content: impl Read) -> Vec<Loss> {
        let is_kept = || begins_with(content, file).unwrap_or(false);
        let Some(bytes) = size_of(file).filter(|_| !is_kept()) else { return Vec::new() };
        let path = self.shown_path(file);
        let message = format!("`{path}`, which holds {}, would be replaced", counted(bytes, "byte"));
        let own = Loss { kind: "file", topology: None, subject: Some(path), message };
        [own].into_iter().chain(self.losses_of_users(owner, file, "replaced", None)).collect()
    }

    /// For a sink that begins its file anew.
    pub fn losses_of_overwriting(&self, writer: &Arc<Topology>, sink: &str, file: &Path) -> Vec<Loss> {
        let Some(bytes) = size_of(file) else { return Vec::new() };
        let path = self.shown_path(file);
        let message =
            format!("sink `{sink}` would overwrite `{path}`, which holds {}", counted(bytes, "byte"));
        let own = Loss { kind: "file", topology: Some(writer.clone()), subject: Some(path), message };
        let of_users = self.losses_of_users(&writer.owner, file, "overwritten", Some(writer.id));
        [own].into_iter().chain(of_users).collect()
    }

    pub fn losses_of_removing(&self, owner: &Owner, file: &Path) -> Vec<Loss> {
        if file.is_file() { self.losses_of_users(owner, file, "removed", None) } else { Vec::new() }
    }

    fn losses_of_users(&self, owner: &Owner, file: &Path, fate: &str, except: Option<i64>) -> Vec<Loss> {
        // A pool runs its own copy of a plugin, and follows the file that it was made from.
        let (digest, is_own) = (self.digest_of(owner, file), file.starts_with(owner.workspace.root()));
        let runs_copy = |it: &Topology| {
            it.is_pooled && (!is_own || it.owner.id == owner.id) && digest.is_some_and(|d| it.has_plugin(d))
        };
        let users = self.topologies().into_iter().filter(|it| Some(it.id) != except && !it.has_ended());
        let path = self.shown_path(file);
        users
            .filter(|it| it.uses_file(file) || runs_copy(it))
            .map(|it| Loss::of_use(it, path.clone(), format!("it uses `{path}`, which would be {fate}")))
            .collect()
    }

    fn digest_of(&self, owner: &Owner, file: &Path) -> Option<u64> {
        file.extension().filter(|extension| *extension == "wasm")?;
        let (library, _) = self.library(owner, Vec::new(), Lookup::Usual(None));
        library.digests().find(|(other, _)| other == file).map(|(_, digest)| digest)
    }

    /// From its workspace, or for the server's own plugins from the data folder.
    fn shown_path(&self, file: &Path) -> String {
        let workspaces = self.owners().into_iter().map(|owner| PathBuf::from(owner.workspace.root()));
        let inside = workspaces.chain([self.config.data.clone()]).find_map(|it| file.strip_prefix(it).ok());
        inside.unwrap_or(file).to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
    }
}

impl Loss {
    /// For a user who is removed.
    pub fn of_workspace(user: &str, files: &[wire::File], secrets: &[wire::Secret]) -> Vec<Self> {
        let loss = |kind, noun, names: Vec<&str>| {
            let (count, listed) = (names.len(), quoted_list(names.into_iter().take(MOST_NAMED)));
            let among = if count > MOST_NAMED { ", among them" } else { ":" };
            let message =
                format!("{} of `{user}` would be erased{among} {listed}", counted(count as u64, noun));
            (count > 0).then(|| Loss { kind, topology: None, subject: Some(user.into()), message })
        };
        let of_files = loss("files", "file", files.iter().map(|it| &*it.path).collect());
        of_files
            .into_iter()
            .chain(loss("secrets", "secret", secrets.iter().map(|it| &*it.name).collect()))
            .collect()
    }
}
