//! Stores the keys of all parts as a log-structured merge tree, so that a checkpoint writes only the keys that changed.
//!
//! The newest entries are in the checkpoint's own file. When they are too many, they go to a key file, which later
//! checkpoints share until a compaction replaces it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::compaction::{self, Compaction};
use super::entries::{self, TableName};
use super::key_file::{self, BlockReader, Blocks, Entry, KeyFile, KeyFileWriter, TableId, is_damage, merge};
use crate::checkpoint::snapshot::{Coverage, Snapshot, Snapshots};

/// The most bytes of changed entries that a checkpoint's own file takes.
const MAX_INLINE_BYTES: usize = 256 << 10;

/// The most bytes of unchanged entries that a checkpoint repeats, to avoid a small key file.
const MAX_REPEATED_BYTES: usize = 8 << 10;

/// A compaction that has failed, as on a full disk, is tried again after so many checkpoints.
const RETRY_CHECKPOINTS: u32 = 300;

/// Where the keys of one checkpoint are. This type is part of the checkpoint format.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct KeyIndex {
    tables: BTreeMap<TableName, TableId>,
    next_table: TableId,
    /// From the oldest to the newest.
    files: Vec<KeyFile>,
    /// The entries that are newer than all files.
    inline: Blocks,
}

impl KeyIndex {
    fn live_tables(&self) -> BTreeSet<TableId> {
        self.tables.values().copied().collect()
    }

    fn file_numbers(&self) -> Vec<u64> {
        self.files.iter().map(|file| file.number).collect()
    }

    fn drop_unused_files(&mut self) {
        let live = self.live_tables();
        self.files.retain(|file| file.tables.keys().any(|table| live.contains(table)));
    }
}

pub struct KeyStore {
    folder: PathBuf,
    /// That of the newest checkpoint, with the result of any compaction since.
    index: KeyIndex,
    /// The numbers of the key files in the folder.
    present: BTreeSet<u64>,
    next_file: u64,
    /// The files that the two newest checkpoints need.
    needed: [Vec<u64>; 2],
    /// The compaction under way, and the numbers of its inputs.
    compaction: Option<(Compaction, Vec<u64>)>,
    /// The oldest input of a compaction that has failed, and the checkpoints until that file is tried again.
    postponed: Option<(u64, u32)>,
    /// The files that are damaged, or may be.
    damaged: BTreeSet<u64>,
}

impl KeyStore {
    /// `names` are those of the folder's files.
    pub fn new(folder: &Path, names: &[String]) -> Self {
        let present: BTreeSet<u64> = names.iter().filter_map(|name| key_file::number_in(name)).collect();
        KeyStore {
            folder: folder.into(),
            index: KeyIndex::default(),
            next_file: present.last().map_or(0, |last| last.saturating_add(1)),
            present,
            needed: Default::default(),
            compaction: None,
            postponed: None,
            damaged: BTreeSet::new(),
        }
    }

    /// Adds a checkpoint's keys to its snapshots. If that succeeds, later checkpoints build on this one.
    pub fn load(&mut self, index: KeyIndex, snapshots: &mut Snapshots) -> io::Result<()> {
        // If one of the files is missing, no new file may take its name.
        self.next_file = index.files.iter().map(|file| file.number + 1).fold(self.next_file, u64::max);
        let table_of = |named| index.tables.get(&TableName::of(named)?).copied();
        let owners: BTreeMap<TableId, usize> =
            snapshots.iter().enumerate().filter_map(|(at, named)| Some((table_of(named)?, at))).collect();
        let files = index.files.iter().map(|file| file.open(&self.folder));
        let inputs = files.chain([Ok(index.inline.clone().into_reader())]).collect::<io::Result<_>>()?;
        merge(inputs, |Entry { table, key, value }| match (owners.get(&table), value) {
            (Some(owner), Some(value)) => entries::decode(key, value, &mut snapshots[*owner].1)
                .map_err(|_| io::Error::new(io::ErrorKind::InvalidData, "a key's state cannot be decoded")),
            _ => Ok(()),
        })?;
        snapshots.iter_mut().for_each(|(_, snapshot)| snapshot.set_coverage(Coverage::Stored));
        (self.needed[1], self.index) = (index.file_numbers(), index);
        Ok(())
    }

    /// Whether some keys are stored in a damaged file, so that all should be written again.
    pub fn has_damage(&self) -> bool {
        self.index.files.iter().any(|file| self.damaged.contains(&file.number))
    }

    /// Takes the result of a finished compaction. Waits for one if compaction has fallen behind, which bounds the
    /// folder's size even if every run is short.
    pub fn catch_up(&mut self) {
        let damage =
            |file: &KeyFile| Some((file.check_length(&self.folder).err().filter(is_damage)?, file.number));
        for (error, number) in Vec::from_iter(self.index.files.iter().filter_map(damage)) {
            self.note_failure(&error, &[number]);
        }
        if self.compaction.as_ref().is_some_and(|(compaction, _)| compaction.is_finished()) {
            self.finish_compaction();
        }
        if compaction::is_behind(&self.index.files, &self.index.live_tables()) {
            self.start_compaction();
            self.finish_compaction();
        }
    }

    /// Writes the keys that are not stored yet, and returns the index for their checkpoint. A call to `commit` or
    /// `abort` must follow.
    pub fn write(&mut self, snapshots: &[&(String, Snapshot)]) -> io::Result<KeyIndex> {
        let (mut index, mut changes) = self.changes_in(snapshots);
        index.drop_unused_files();
        let live = index.live_tables();
        let in_files: BTreeSet<TableId> =
            index.files.iter().flat_map(|file| file.tables.keys()).copied().collect();
        let is_needed = |entry: &Entry| {
            live.contains(&entry.table) && (entry.value.is_some() || in_files.contains(&entry.table))
        };
        let mut first = Blocks::default();
        while first.bytes() <= MAX_INLINE_BYTES
            && let Some(block) = changes.next()
        {
            first.0.push(block?);
        }
        let changed_bytes = first.bytes();
        let mut inputs: Vec<BlockReader> =
            vec![self.index.inline.clone().into_reader(), Box::new(first.into_reader().chain(changes))];
        if changed_bytes <= MAX_INLINE_BYTES {
            let mut inline = Blocks::default();
            merge(inputs, |entry| {
                is_needed(&entry).then(|| inline.push(entry));
                Ok(())
            })?;
            if inline.bytes() <= changed_bytes + MAX_REPEATED_BYTES {
                return Ok(KeyIndex { inline, ..index });
            }
            inputs = vec![inline.into_reader()];
        }
        let number = self.new_file_number();
        let mut writer = KeyFileWriter::create(&self.folder, number)?;
        merge(inputs, |entry| if is_needed(&entry) { writer.add(entry) } else { Ok(()) })?;
        index.files.push(writer.finish()?);
        index.drop_unused_files();
        Ok(index)
    }

    /// Returns an index with the snapshots' tables and without inline entries, and the entries that have changed.
    fn changes_in<'a>(&self, snapshots: &[&'a (String, Snapshot)]) -> (KeyIndex, BlockReader<'a>) {
        let mut parts: BTreeMap<TableName, Vec<&Snapshot>> = BTreeMap::new();
        for named in snapshots {
            TableName::of(named).into_iter().for_each(|name| parts.entry(name).or_default().push(&named.1));
        }
        let KeyIndex { next_table, files, .. } = &self.index;
        let mut index = KeyIndex { next_table: *next_table, files: files.clone(), ..KeyIndex::default() };
        let mut tables = BTreeMap::new();
        for (name, shares) in parts {
            let is_replaced = shares.iter().all(|share| share.coverage() == Coverage::All);
            let table = self.index.tables.get(&name).copied().filter(|_| !is_replaced).unwrap_or_else(|| {
                index.next_table += 1;
                index.next_table - 1
            });
            index.tables.insert(name, table);
            tables.insert(table, shares);
        }
        (index, Box::new(tables.into_iter().flat_map(|(table, shares)| entries::encode(table, &shares))))
    }

    /// The checkpoint with this index is durable.
    pub fn commit(&mut self, index: KeyIndex) {
        self.needed = [std::mem::take(&mut self.needed[1]), index.file_numbers()];
        self.index = index;
        self.compaction.take_if(|(_, inputs)| !inputs.iter().any(|input| self.needed[1].contains(input)));
        self.postponed = self.postponed.and_then(|(file, left)| Some((file, left.checked_sub(1)?)));
        self.delete_unused_files();
        self.start_compaction();
    }

    /// A checkpoint has failed. Frees as much of the disk as possible.
    pub fn abort(&mut self) {
        if let Some((_, inputs)) = self.compaction.take() {
            self.postponed = Some((inputs[0], RETRY_CHECKPOINTS));
        }
        self.delete_unused_files();
    }

    fn new_file_number(&mut self) -> u64 {
        self.present.insert(self.next_file);
        self.next_file += 1;
        self.next_file - 1
    }

    fn delete_unused_files(&mut self) {
        let output = self.compaction.as_ref().map(|(compaction, _)| compaction.output);
        let used: BTreeSet<u64> =
            self.needed.iter().flatten().copied().chain(self.index.file_numbers()).chain(output).collect();
        self.present.retain(|number| {
            used.contains(number)
                || fs::remove_file(key_file::path_of(&self.folder, *number))
                    .is_err_and(|error| error.kind() != io::ErrorKind::NotFound)
        });
    }

    /// Starts a compaction if one is due and none is under way.
    fn start_compaction(&mut self) {
        let is_excluded = |file: &KeyFile| {
            self.damaged.contains(&file.number) || self.postponed.is_some_and(|(it, _)| it == file.number)
        };
        let earliest = self.index.files.iter().rposition(is_excluded).map_or(0, |last| last + 1);
        let live = self.index.live_tables();
        let (None, Some(first)) =
            (&self.compaction, compaction::first_due(&self.index.files, &live, earliest))
        else {
            return;
        };
        let (inputs, output) = (self.index.file_numbers().split_off(first), self.new_file_number());
        match Compaction::start(&self.folder, &self.index.files[first..], live, first > 0, output) {
            Ok(compaction) => self.compaction = Some((compaction, inputs)),
            Err(error) => self.note_failure(&error, &inputs),
        }
    }

    /// Waits for the compaction under way, and puts its output in the place of its inputs.
    pub fn finish_compaction(&mut self) {
        let Some((compaction, inputs)) = self.compaction.take() else { return };
        match compaction.join() {
            Ok(output) => {
                let (files, is_input) =
                    (&mut self.index.files, |file: &KeyFile| inputs.contains(&file.number));
                if let Some(first) = files.iter().position(is_input) {
                    files.retain(|file| !is_input(file));
                    files.insert(first, output);
                }
                self.index.drop_unused_files();
            }
            Err(error) => self.note_failure(&error, &inputs),
        }
    }

    /// `files` are the numbers of the files that were being read.
    fn note_failure(&mut self, error: &io::Error, files: &[u64]) {
        if !is_damage(error) {
            tracing::warn!(
                "Cannot compact the state in {}, and will try again: {error}",
                self.folder.display()
            );
            self.postponed = Some((files[0], RETRY_CHECKPOINTS));
            return;
        }
        if !self.has_damage() {
            tracing::warn!("{error}, so the next checkpoint saves every key again");
        }
        self.damaged.extend(files);
    }
}
