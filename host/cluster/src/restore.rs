//! Reads a partition of a changelog, from where a copy on this machine ends.
//!
//! A copy is [`MAGIC`], a [`Snapshot`] in Postcard's encoding, and the XXH3-64 of that. One that cannot be used is
//! passed over, and costs only time.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use contextor_connectors::fabric::Admin;
use contextor_engine::Entries;
use contextor_model::connector::Error;
use contextor_model::time::{HOUR, wall_clock};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::progress::{Phase, Progress};

const MAGIC: &[u8; 8] = b"CXCACHE1";

/// Kafka forgets after a day that an entry was removed, and an older copy would bring it back.
const LONGEST_USE: i64 = 12 * HOUR;

#[derive(Default, Serialize, Deserialize)]
struct Snapshot {
    charter: u64,
    taken_at: i64,
    next_offset: i64,
    entries: Entries,
}

pub struct Shelf<'a> {
    pub partition: (&'a str, i32),
    pub charter: u64,
    /// For copies.
    pub folder: Option<&'a Path>,
}

impl Shelf<'_> {
    /// With how many changes had to be read. Leaves a new copy.
    pub fn read(&self, admin: &mut Admin, progress: &Progress) -> Result<(Entries, u64), Error> {
        let (taken_at, end) = (wall_clock(), admin.end_of(self.partition)?);
        let is_usable = |it: &Snapshot| {
            it.charter == self.charter && it.next_offset <= end && taken_at - it.taken_at < LONGEST_USE
        };
        let Snapshot { next_offset, mut entries, .. } =
            self.file().and_then(|it| load(&it)).filter(is_usable).unwrap_or_default();
        let mut changes = 0;
        if next_offset < end {
            let of = (end - next_offset).unsigned_abs();
            progress.enter(Phase::Restoring { read: 0, of });
            admin.replay(self.partition, next_offset, |offset, name, value| {
                progress
                    .enter(Phase::Restoring { read: (offset + 1 - next_offset).unsigned_abs().min(of), of });
                changes += 1;
                match value {
                    Some(value) => entries.insert(name.into(), value.into()),
                    None => entries.remove(name),
                };
            })?;
        }
        let snapshot = Snapshot { charter: self.charter, taken_at, next_offset: end, entries };
        if let Some((file, Err(error))) = self.file().map(|file| (file.clone(), save(&file, &snapshot))) {
            tracing::warn!("Cannot keep {}, so the next restore takes longer: {error}", file.display());
        }
        Ok((snapshot.entries, changes))
    }

    fn file(&self) -> Option<PathBuf> {
        Some(self.folder?.join(format!("{}-{}.cache", self.partition.0, self.partition.1)))
    }
}

fn load(file: &Path) -> Option<Snapshot> {
    let bytes = std::fs::read(file).ok()?;
    let (body, checksum) = bytes.strip_prefix(MAGIC)?.split_last_chunk()?;
    (xxh3_64(body) == u64::from_le_bytes(*checksum)).then(|| postcard::from_bytes(body).ok())?
}

fn save(file: &Path, snapshot: &Snapshot) -> io::Result<()> {
    let (body, folder) =
        (postcard::to_stdvec(snapshot).map_err(io::Error::other)?, file.parent().unwrap_or(file));
    std::fs::create_dir_all(folder)?;
    let mut unfinished = tempfile::NamedTempFile::new_in(folder)?;
    [MAGIC, &body[..], &xxh3_64(&body).to_le_bytes()]
        .iter()
        .try_for_each(|part| unfinished.write_all(part))?;
    Ok(unfinished.persist(file).map(drop)?)
}
