//! The readers of a spool and their offsets, which decide how much of the spool must be kept.
//!
//! A shared spool lists them in the file `readers`: [`MAGIC`], then a [`ReaderTable`] in Postcard's encoding. The
//! offsets in that file may lag behind the readers' checkpoints, which only makes the spool keep more.

use std::collections::BTreeMap;
use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use contextor_model::connector::Offset;
use serde::{Deserialize, Serialize};

use super::segment::Segment;
use super::{Files, Spool};
use crate::storage::disk::write_atomically;

const MAGIC: &[u8; 8] = b"CXREADR1";
const FILE: &str = "readers";

/// While there is no reader, this name holds the offset at which the next reader begins.
const NO_READER: &str = "";

/// The prefix of visitors' names. A visitor leaves the offset of [`NO_READER`] alone, and does not outlast a restart.
const VISITOR: char = '\0';

pub type ReaderTable = BTreeMap<String, ReaderOffsets>;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct ReaderOffsets {
    /// Tells this reader's offsets from those of an earlier reader with the same name, or of another spool.
    id: u64,
    /// The offset in the checkpoint before the reader's newest, to which a restart may fall back.
    pub kept_from: u64,
    committed: u64,
}

impl ReaderOffsets {
    fn at(offset: u64) -> Self {
        ReaderOffsets { id: RandomState::new().hash_one(offset), kept_from: offset, committed: offset }
    }
}

/// One run's cursor in a spool.
#[derive(Clone)]
pub struct SpoolCursor {
    pub spool: Arc<Spool>,
    reader: String,
    id: u64,
    /// Where this run begins to read.
    pub(super) first_offset: u64,
}

pub fn load(folder: &Path) -> io::Result<ReaderTable> {
    let path = folder.join(FILE);
    let bytes = match fs::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return Ok([(NO_READER.into(), ReaderOffsets::default())].into());
        }
        read => read?,
    };
    let mut readers: Option<ReaderTable> =
        bytes.strip_prefix(MAGIC).and_then(|body| postcard::from_bytes(body).ok());
    readers.iter_mut().for_each(|readers| readers.retain(|reader, _| !reader.starts_with(VISITOR)));
    readers
        .ok_or_else(|| io::Error::new(io::ErrorKind::InvalidData, format!("{} is damaged", path.display())))
}

impl Spool {
    /// Returns the cursor for a run's own spool, which has no other reader.
    pub fn into_sole_cursor(self, first_offset: u64) -> SpoolCursor {
        const READER: &str = "run";
        self.files().readers.insert(READER.into(), ReaderOffsets::default());
        SpoolCursor { spool: Arc::new(self), reader: READER.into(), id: 0, first_offset }
    }

    pub fn cursor(self: &Arc<Self>, reader: &str, offset: Option<&Offset>) -> io::Result<SpoolCursor> {
        let offsets = self.files().readers.get(reader).copied();
        let ReaderOffsets { id, kept_from, .. } =
            offsets.ok_or_else(|| io::Error::other("it is not among the readers"))?;
        let own = offset.and_then(|it| it.read::<(u64, u64)>().ok()).filter(|(_, reader)| *reader == id);
        let first_offset = own.map_or(kept_from, |(offset, _)| offset);
        Ok(SpoolCursor { spool: self.clone(), reader: reader.into(), id, first_offset })
    }

    /// A sole reader begins with the messages that nobody has read. Any further reader begins at the present end.
    pub fn add_reader(&self, reader: &str) -> io::Result<()> {
        self.update_readers(|readers, end| {
            let is_new = !readers.contains_key(reader);
            if is_new {
                let first = readers.remove(NO_READER).map_or(end, |unread| unread.kept_from);
                readers.insert(reader.into(), ReaderOffsets::at(first));
            }
            is_new
        })
    }

    /// Adds a reader that sees the messages which wait for a first reader, without consuming them. Returns its name.
    pub fn add_visitor(&self) -> String {
        static NUMBERS: AtomicU64 = AtomicU64::new(0);
        let name = format!("{VISITOR}{}", NUMBERS.fetch_add(1, Relaxed));
        self.move_visitor(&name, |files| {
            files.readers.get(NO_READER).map_or(files.end, |unread| unread.kept_from)
        });
        name
    }

    /// Lets a visitor see all that the spool still has from the time `since` on, even if others have read it. Returns
    /// the arrival of the first message that the visitor will see. May block.
    pub fn rewind_visitor(&self, name: &str, since: i64) -> io::Result<Option<i64>> {
        // While the visitor is at the oldest file, no file can be trimmed.
        self.move_visitor(name, |files| files.starts[0]);
        let starts = self.files().starts.clone();
        let (mut first, mut arrived) = (starts[0], None);
        for start in starts {
            let Some(arrival) = Segment::open(&self.folder, start, 0)?.first_arrival()? else { continue };
            if arrived.is_some() && arrival.wall >= since {
                break;
            }
            (first, arrived) = (start, Some(arrival.wall));
        }
        self.move_visitor(name, |_| first);
        Ok(arrived)
    }

    fn move_visitor(&self, name: &str, offset: impl FnOnce(&Files) -> u64) {
        let mut files = self.files();
        let offsets = ReaderOffsets::at(offset(&files));
        files.readers.insert(name.into(), offsets);
    }

    pub fn remove_reader(&self, reader: &str) -> io::Result<()> {
        self.update_readers(|readers, _| {
            let Some(offsets) = readers.remove(reader) else { return false };
            if readers.keys().all(|reader| reader.starts_with(VISITOR)) {
                readers.insert(NO_READER.into(), ReaderOffsets::at(offsets.committed.max(offsets.kept_from)));
            }
            true
        })
    }

    /// Moves the reader to the present end, and invalidates the offsets in its checkpoints.
    pub fn skip_backlog(&self, reader: &str) -> io::Result<()> {
        self.update_readers(|readers, end| {
            readers.get_mut(reader).map(|offsets| *offsets = ReaderOffsets::at(end)).is_some()
        })
    }

    /// Deletes the oldest file, unless a reader has yet to pass it. Returns whether it did.
    pub(super) fn shed_unread(&self) -> bool {
        let mut files = self.files();
        let is_passed = |start: &u64| {
            files.readers.iter().all(|(reader, offsets)| reader == NO_READER || offsets.kept_from >= *start)
        };
        let second = files.starts.get(1).copied().filter(is_passed);
        let is_shed = second
            .zip(files.readers.get_mut(NO_READER))
            .map(|(start, offsets)| *offsets = ReaderOffsets::at(start))
            .is_some();
        drop(files);
        self.trim();
        is_shed
    }

    /// `change` also gets the spool's end offset, and returns whether it has changed anything.
    fn update_readers(&self, change: impl FnOnce(&mut ReaderTable, u64) -> bool) -> io::Result<()> {
        let mut files = self.files();
        let end = files.end;
        let is_changed = change(&mut files.readers, end);
        drop(files);
        if is_changed {
            self.save_readers()?;
            self.trim();
        }
        Ok(())
    }

    pub fn save_readers(&self) -> io::Result<()> {
        let _turn = self.saving.lock();
        let bytes = postcard::to_extend(&self.files().readers, MAGIC.to_vec()).map_err(io::Error::other)?;
        // No offset in the list may lie past the end that a power cut would leave.
        self.sync()?;
        write_atomically(&self.folder.join(FILE), "readers.unfinished", |file| file.write_all(&bytes))
            .map(drop)
    }

    pub fn readers(&self) -> Vec<String> {
        self.files().readers.keys().filter(|reader| *reader != NO_READER).cloned().collect()
    }

    pub fn backlog_of(&self, reader: &str) -> Option<u64> {
        let files = self.files();
        let backlog =
            files.messages_end.saturating_sub(files.readers.get(reader)?.committed.max(files.starts[0]));
        // The magic bytes at the start of a file are not a message.
        Some(if backlog > super::segment::MAGIC.len() as u64 { backlog } else { 0 })
    }
}

impl SpoolCursor {
    pub(super) fn offset(&self, offset: u64) -> Offset {
        Offset::of((offset, self.id))
    }

    /// Records that a new checkpoint has `offset`, and trims what the checkpoint before it had passed.
    pub fn commit(&self, offset: &Offset) {
        let Ok((offset, id)) = offset.read::<(u64, u64)>() else { return };
        if let Some(offsets) =
            self.spool.files().readers.get_mut(&self.reader).filter(|offsets| offsets.id == id)
        {
            offsets.kept_from = std::mem::replace(&mut offsets.committed, offset).min(offset);
        }
        self.spool.trim();
    }
}
