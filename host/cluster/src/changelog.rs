//! Writes and restores one partition of a stage's changelog topic.
//!
//! A restore starts from a local snapshot if there is one. A snapshot file is [`MAGIC`], a [`Snapshot`] in Postcard's
//! encoding, and the XXH3-64 of that encoding. An unusable file is ignored, which only makes the restore slower.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use contextor_connectors::kafka::client::TopicPartition;
use contextor_engine::{Changelog, ChangelogEntries, ChangelogUpdate};
use contextor_model::connector::Error;
use contextor_model::time::{HOUR, wall_clock};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::coordination::{TopicAdmin, TransactionalProducer};
use crate::progress::{PartitionPhase, PartitionProgress};

const MAGIC: &[u8; 8] = b"CXCACHE1";

/// Kafka drops a tombstone after a day, so an older snapshot could bring a deleted entry back.
const MAX_SNAPSHOT_AGE: i64 = 12 * HOUR;

#[derive(Default, Serialize, Deserialize)]
struct Snapshot {
    manifest_id: u64,
    taken_at: i64,
    next_offset: i64,
    entries: ChangelogEntries,
}

/// Writes a checkpoint, and commits the transaction that holds the partition's output.
pub struct ChangelogWriter {
    pub transaction: Arc<TransactionalProducer>,
    pub topic: String,
    pub partition: i32,
}

impl Changelog for ChangelogWriter {
    fn commit(&mut self, changes: Vec<ChangelogUpdate>) -> io::Result<()> {
        let added = self.transaction.add(|producer| {
            let mut changes = changes.into_iter();
            changes.try_for_each(|(name, value)| {
                producer.send((&self.topic, self.partition), Some(name), value.as_deref())
            })
        });
        added.and_then(|()| self.transaction.commit()).map_err(io::Error::other)
    }
}

impl Drop for ChangelogWriter {
    fn drop(&mut self) {
        self.transaction.end();
    }
}

pub struct ChangelogReader<'a> {
    pub partition: TopicPartition<'a>,
    pub manifest_id: u64,
    /// Where snapshots are kept.
    pub folder: Option<&'a Path>,
}

impl ChangelogReader<'_> {
    /// Returns the state, and how many changes had to be read from Kafka. Saves a new snapshot.
    pub fn read(
        &self,
        admin: &mut TopicAdmin,
        progress: &PartitionProgress,
    ) -> Result<(ChangelogEntries, u64), Error> {
        let (taken_at, end) = (wall_clock(), admin.end_offset(self.partition)?);
        let is_usable = |it: &Snapshot| {
            it.manifest_id == self.manifest_id
                && it.next_offset <= end
                && taken_at - it.taken_at < MAX_SNAPSHOT_AGE
        };
        let Snapshot { next_offset, mut entries, .. } =
            self.file().and_then(|it| load(&it)).filter(is_usable).unwrap_or_default();
        let mut changes = 0;
        if next_offset < end {
            let of = (end - next_offset).unsigned_abs();
            progress.set_phase(PartitionPhase::Restoring { read: 0, of });
            admin.read_to_end(self.partition, next_offset, |offset, name, value| {
                progress.set_phase(PartitionPhase::Restoring {
                    read: (offset + 1 - next_offset).unsigned_abs().min(of),
                    of,
                });
                changes += 1;
                match value {
                    Some(value) => entries.insert(name.into(), value.into()),
                    None => entries.remove(name),
                };
            })?;
        }
        let snapshot = Snapshot { manifest_id: self.manifest_id, taken_at, next_offset: end, entries };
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snapshot_with_any_damaged_byte_is_ignored() {
        let folder = tempfile::tempdir().unwrap();
        let (file, entries) =
            (folder.path().join("a.cache"), ChangelogEntries::from([(vec![1], vec![2, 3])]));
        save(&file, &Snapshot { manifest_id: 7, taken_at: 8, next_offset: 9, entries: entries.clone() })
            .unwrap();
        assert_eq!(load(&file).map(|it| (it.next_offset, it.entries)), Some((9, entries)));

        let bytes = std::fs::read(&file).unwrap();
        for index in 0..bytes.len() {
            let mut damaged = bytes.clone();
            damaged[index] ^= 1;
            std::fs::write(&file, damaged).unwrap();
            assert!(load(&file).is_none(), "byte {index}");
        }
    }
}
