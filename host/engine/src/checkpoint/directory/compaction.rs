//! Merges key files on a thread of its own, so that they stay few and hold little that is outdated.
//!
//! A compaction only writes a new file. That file takes the place of its inputs in a later checkpoint, so a crash at
//! any point leaves nothing worse than an unused file.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;

use super::key_file::{KeyFile, KeyFileWriter, TableId, TableSize, merge};

/// Files other than the oldest are merged at least this many at a time.
const MIN_INPUTS: usize = 4;

/// Compaction has fallen behind when there are so many files, or when they have [`MAX_GROWTH`] times the size of the
/// largest and [`NEGLIGIBLE_BYTES`] more.
const MAX_FILES: usize = 32;
const MAX_GROWTH: u64 = 3;
const NEGLIGIBLE_BYTES: u64 = 1 << 20;

fn bytes_of(files: &[KeyFile]) -> u64 {
    files.iter().flat_map(|file| file.tables.values()).map(|size| size.bytes).sum()
}

fn live_sum(file: &KeyFile, live: &BTreeSet<TableId>, measure: fn(&TableSize) -> u64) -> u64 {
    file.tables.iter().filter(|(table, _)| live.contains(table)).map(|(_, size)| measure(size)).sum()
}

/// Returns the index from which on the files should be merged. It is at least `earliest`. `files` go from the oldest to
/// the newest, and `live` are the tables in use.
///
/// A file is merged once the newer files together are as large. So each entry is rewritten a logarithmic number of
/// times, and all files together have about twice the size of the oldest at most.
pub fn first_due(files: &[KeyFile], live: &BTreeSet<TableId>, earliest: usize) -> Option<usize> {
    (earliest..files.len()).find(|first| {
        let (oldest, inputs) = (&files[*first], &files[*first..]);
        let is_outgrown = bytes_of(inputs) >= 2 * live_sum(oldest, live, |size| size.bytes);
        if *first > 0 {
            return is_outgrown && inputs.len() >= MIN_INPUTS;
        }
        let tombstones: u64 = inputs.iter().map(|file| live_sum(file, live, |size| size.tombstones)).sum();
        is_outgrown || 2 * tombstones > live_sum(oldest, live, |size| size.values)
    })
}

/// Whether checkpoints should wait for compaction. The newest file does not count, since compaction has had no time for
/// it.
pub fn is_behind(files: &[KeyFile], live: &BTreeSet<TableId>) -> bool {
    let Some((_, older)) = files.split_last() else { return false };
    let largest = files.iter().map(|file| live_sum(file, live, |size| size.bytes)).max().unwrap_or(0);
    files.len() >= MAX_FILES || bytes_of(older) > MAX_GROWTH * largest + NEGLIGIBLE_BYTES
}

/// A compaction under way. Dropping it cancels it.
pub struct Compaction {
    /// The number of the file that it writes.
    pub output: u64,
    is_cancelled: Arc<AtomicBool>,
    thread: Option<JoinHandle<io::Result<KeyFile>>>,
}

impl Compaction {
    /// Tombstones must be kept if there are files older than `inputs`.
    pub fn start(
        folder: &Path,
        inputs: &[KeyFile],
        live: BTreeSet<TableId>,
        keeps_tombstones: bool,
        output: u64,
    ) -> io::Result<Self> {
        let readers = inputs.iter().map(|file| file.open(folder)).collect::<io::Result<_>>()?;
        let mut writer = KeyFileWriter::create(folder, output)?;
        let is_cancelled = Arc::new(AtomicBool::new(false));
        let should_stop = is_cancelled.clone();
        let thread = std::thread::Builder::new().name("compaction".into()).spawn(move || {
            merge(readers, |entry| {
                if should_stop.load(Relaxed) {
                    return Err(io::ErrorKind::Interrupted.into());
                }
                let is_needed = live.contains(&entry.table) && (keeps_tombstones || entry.value.is_some());
                if is_needed { writer.add(entry) } else { Ok(()) }
            })?;
            writer.finish()
        })?;
        Ok(Compaction { output, is_cancelled, thread: Some(thread) })
    }

    pub fn is_finished(&self) -> bool {
        self.thread.as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// Waits for the merged file.
    pub fn join(mut self) -> io::Result<KeyFile> {
        let outcome = self.thread.take().and_then(|thread| thread.join().ok());
        outcome.unwrap_or_else(|| Err(io::Error::other("its thread ended unexpectedly")))
    }
}

impl Drop for Compaction {
    fn drop(&mut self) {
        self.is_cancelled.store(true, Relaxed);
        self.thread.take().map(JoinHandle::join);
    }
}
