//! Who reads a spool, and so how much of it must be kept.
//!
//! A shared spool lists them in the file `readers`: [`MAGIC`], then a map from names to [`Mark`]s in Postcard's
//! encoding. The places in it may lag behind the readers' checkpoints, which only keeps more.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use contextor_model::connector::Bookmark;
use serde::{Deserialize, Serialize};

use super::Spool;
use crate::checkpoint::sync_folder;

const MAGIC: &[u8; 8] = b"CXREADR1";
const FILE: &str = "readers";

pub type Marks = BTreeMap<String, Mark>;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Mark {
    /// Tells its bookmarks from those that an earlier reader of the name left, or one of another spool.
    id: u64,
    /// The offset in the checkpoint before its newest, to which a restart may fall back.
    pub kept_from: u64,
    settled: u64,
}

/// One reader's place in a spool.
#[derive(Clone)]
pub struct Seat {
    pub spool: Arc<Spool>,
    reader: String,
    id: u64,
    /// Where this run begins to read.
    pub(super) first_offset: u64,
}

pub fn load(folder: &Path) -> io::Result<Marks> {
    let path = folder.join(FILE);
    let bytes = match fs::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Marks::new()),
        read => read?,
    };
    let marks = bytes.strip_prefix(MAGIC).and_then(|body| postcard::from_bytes(body).ok());
    marks.ok_or_else(|| io::Error::new(io::ErrorKind::InvalidData, format!("{} is damaged", path.display())))
}

impl Spool {
    /// For a run's own spool, which has no other reader.
    pub fn only_seat(self, first_offset: u64) -> Seat {
        self.files().marks.insert(String::new(), Mark::default());
        Seat { spool: Arc::new(self), reader: String::new(), id: 0, first_offset }
    }

    pub fn seat(self: &Arc<Self>, reader: &str, bookmark: Option<&Bookmark>) -> io::Result<Seat> {
        let mark = self.files().marks.get(reader).copied();
        let Mark { id, kept_from, .. } =
            mark.ok_or_else(|| io::Error::other("it is not among the readers"))?;
        let own = bookmark.and_then(|it| it.read::<(u64, u64)>().ok()).filter(|(_, reader)| *reader == id);
        let first_offset = own.map_or(kept_from, |(offset, _)| offset);
        Ok(Seat { spool: self.clone(), reader: reader.into(), id, first_offset })
    }

    /// It begins at the present end.
    pub fn add_reader(&self, reader: &str) -> io::Result<()> {
        let mut files = self.files();
        if files.marks.contains_key(reader) {
            return Ok(());
        }
        let mark = Mark { id: RandomState::new().hash_one(reader), kept_from: files.end, settled: files.end };
        files.marks.insert(reader.into(), mark);
        drop(files);
        self.save_readers().inspect_err(|_| _ = self.files().marks.remove(reader))
    }

    pub fn remove_reader(&self, reader: &str) -> io::Result<()> {
        if self.files().marks.remove(reader).is_some() {
            self.save_readers()?;
            self.trim();
        }
        Ok(())
    }

    pub fn save_readers(&self) -> io::Result<()> {
        let _turn = self.saving.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        let bytes = postcard::to_extend(&self.files().marks, MAGIC.to_vec()).map_err(io::Error::other)?;
        // No place in the list may lie past the end that a power cut leaves.
        self.sync()?;
        let unfinished = self.folder.join("readers.unfinished");
        let mut file = File::create(&unfinished)?;
        file.write_all(&bytes).and_then(|()| file.sync_data())?;
        fs::rename(unfinished, self.folder.join(FILE))?;
        sync_folder(&self.folder)
    }

    pub fn readers(&self) -> Vec<String> {
        self.files().marks.keys().cloned().collect()
    }

    pub fn backlog_of(&self, reader: &str) -> Option<u64> {
        let files = self.files();
        let backlog = files.end.saturating_sub(files.marks.get(reader)?.settled.max(files.starts[0]));
        // The beginning of a file is no message.
        Some(if backlog > super::segment::MAGIC.len() as u64 { backlog } else { 0 })
    }
}

impl Seat {
    pub(super) fn bookmark(&self, offset: u64) -> Bookmark {
        Bookmark::of((offset, self.id))
    }

    /// A new checkpoint has this place. What the one before it has passed can go.
    pub fn settle(&self, bookmark: &Bookmark) {
        let Ok((offset, id)) = bookmark.read::<(u64, u64)>() else { return };
        if let Some(mark) = self.spool.files().marks.get_mut(&self.reader).filter(|mark| mark.id == id) {
            mark.kept_from = std::mem::replace(&mut mark.settled, offset).min(offset);
        }
        self.spool.trim();
    }
}
