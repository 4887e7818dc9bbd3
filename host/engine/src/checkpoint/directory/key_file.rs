//! Key files: immutable files of entries, sorted by table and key.
//!
//! A key file is a file of [`records`], each of which is a [`Block`]. An entry is a key and an optional value, in
//! Postcard's encoding. An entry without a value is a tombstone: it hides the key's entries in older files.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::storage::records::{self, ReadOutcome, RecordFile};
use crate::storage::sync_folder;

const MAGIC: &[u8; 8] = b"CXKEYS01";
const PREFIX: &str = "keys-";
const BLOCK_BYTES: usize = 64 << 10;

/// A large file is synced in steps of this size, since one long sync would hold up the syncs of spools and sinks.
const SYNC_BYTES: u64 = 8 << 20;

/// Identifies the keys of one part. A part whose keys are all replaced gets a new table.
pub type TableId = u64;

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub table: TableId,
    pub key: &'a [u8],
    pub value: Option<&'a [u8]>,
}

/// Consecutive entries of one table.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Block {
    table: TableId,
    #[serde(serialize_with = "serialize_bytes", deserialize_with = "deserialize_bytes")]
    entries: Vec<u8>,
}

fn serialize_bytes<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

fn deserialize_bytes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    <&[u8]>::deserialize(deserializer).map(Vec::from)
}

fn push_with_length(bytes: &[u8], out: &mut Vec<u8>) {
    let mut length = bytes.len();
    while length >= 0x80 {
        out.push(length as u8 | 0x80);
        length >>= 7;
    }
    out.push(length as u8);
    out.extend_from_slice(bytes);
}

impl Block {
    pub fn new(table: TableId) -> Self {
        Block { table, entries: Vec::new() }
    }

    pub fn is_full(&self) -> bool {
        self.entries.len() >= BLOCK_BYTES
    }

    /// Returns the size of the entry.
    pub fn push(&mut self, key: &[u8], value: Option<&[u8]>) -> usize {
        let before = self.entries.len();
        push_with_length(key, &mut self.entries);
        self.entries.push(value.is_some().into());
        value.inspect(|value| push_with_length(value, &mut self.entries));
        self.entries.len() - before
    }
}

/// Sorted entries in memory.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Blocks(pub Vec<Block>);

impl Blocks {
    /// Entries must be pushed in order. Returns the size of the entry.
    pub fn push(&mut self, Entry { table, key, value }: Entry) -> usize {
        if self.0.last().is_none_or(|last| last.table != table || last.is_full()) {
            self.0.push(Block::new(table));
        }
        self.0.last_mut().map_or(0, |last| last.push(key, value))
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(|block| block.entries.len()).sum()
    }

    pub fn into_reader(self) -> BlockReader<'static> {
        Box::new(self.0.into_iter().map(Ok))
    }
}

pub type BlockReader<'a> = Box<dyn Iterator<Item = io::Result<Block>> + Send + 'a>;

/// What a checkpoint records of a key file.
#[derive(Clone, Serialize, Deserialize)]
pub struct KeyFile {
    pub number: u64,
    pub length: u64,
    pub tables: BTreeMap<TableId, TableSize>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct TableSize {
    pub values: u64,
    pub tombstones: u64,
    pub bytes: u64,
}

pub fn path_of(folder: &Path, number: u64) -> PathBuf {
    folder.join(format!("{PREFIX}{number:010}"))
}

pub fn number_in(name: &str) -> Option<u64> {
    name.strip_prefix(PREFIX)?.parse().ok()
}

fn damage(message: String) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, message)
}

/// Whether the error says that a key file is missing, or is not as it was written.
pub fn is_damage(error: &io::Error) -> bool {
    error.kind() == ErrorKind::InvalidData
}

impl KeyFile {
    pub fn check_length(&self, folder: &Path) -> io::Result<()> {
        let path = path_of(folder, self.number);
        match path.metadata().map(|found| found.len()) {
            Ok(length) if length == self.length => Ok(()),
            Ok(length) => Err(damage(format!("{} has {length} bytes, not {}", path.display(), self.length))),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Err(damage(format!("{} is missing", path.display())))
            }
            Err(error) => Err(error),
        }
    }

    pub fn open(&self, folder: &Path) -> io::Result<BlockReader<'static>> {
        self.check_length(folder)?;
        let length = self.length;
        let mut file = RecordFile::open(path_of(folder, self.number), MAGIC, 0)?;
        Ok(Box::new(std::iter::from_fn(move || match file.next() {
            Ok(ReadOutcome::Record(block)) => Some(Ok(block)),
            Ok(ReadOutcome::End) if file.byte_offset == length => None,
            Err(error) if !is_damage(&error) => Some(Err(damage(format!("{}: {error}", file.damage())))),
            Ok(ReadOutcome::End | ReadOutcome::Torn) | Err(_) => Some(Err(file.damage())),
        })))
    }
}

/// Writes a key file, and deletes it again unless it is finished.
pub struct KeyFileWriter {
    path: PathBuf,
    file: File,
    unwritten: Blocks,
    written: KeyFile,
    synced_bytes: u64,
    is_finished: bool,
}

impl KeyFileWriter {
    pub fn create(folder: &Path, number: u64) -> io::Result<Self> {
        let path = path_of(folder, number);
        let mut writer = KeyFileWriter {
            file: File::create(&path)?,
            path,
            unwritten: Blocks::default(),
            written: KeyFile { number, length: MAGIC.len() as u64, tables: BTreeMap::new() },
            synced_bytes: 0,
            is_finished: false,
        };
        writer.file.write_all(MAGIC)?;
        Ok(writer)
    }

    /// Entries must be added in order.
    pub fn add(&mut self, entry: Entry) -> io::Result<()> {
        let size = self.written.tables.entry(entry.table).or_default();
        size.bytes += self.unwritten.push(entry) as u64;
        *(if entry.value.is_some() { &mut size.values } else { &mut size.tombstones }) += 1;
        if self.unwritten.0.len() > 1 { self.write_block() } else { Ok(()) }
    }

    fn write_block(&mut self) -> io::Result<()> {
        let record = records::encode(&self.unwritten.0.remove(0))?;
        self.file.write_all(&record)?;
        self.written.length += record.len() as u64;
        if self.written.length >= self.synced_bytes + SYNC_BYTES {
            self.file.sync_data()?;
            self.synced_bytes = self.written.length;
        }
        Ok(())
    }

    /// Makes the file and its name durable.
    pub fn finish(mut self) -> io::Result<KeyFile> {
        if !self.unwritten.0.is_empty() {
            self.write_block()?;
        }
        self.file.sync_data()?;
        self.path.parent().map_or(Ok(()), sync_folder)?;
        self.is_finished = true;
        Ok(self.written.clone())
    }
}

impl Drop for KeyFileWriter {
    fn drop(&mut self) {
        if !self.is_finished {
            fs::remove_file(&self.path).ok();
        }
    }
}

/// The present entry of one input of a merge.
struct Cursor<'a> {
    blocks: BlockReader<'a>,
    /// 0 for the newest input.
    age: usize,
    block: Block,
    key: Range<usize>,
    value: Option<Range<usize>>,
    next: usize,
}

impl Cursor<'_> {
    fn place(&self) -> (TableId, &[u8]) {
        (self.block.table, &self.block.entries[self.key.clone()])
    }

    fn entry(&self) -> Entry<'_> {
        let (table, key) = self.place();
        Entry { table, key, value: self.value.clone().map(|value| &self.block.entries[value]) }
    }

    /// Returns false after the last entry.
    fn advance(&mut self) -> io::Result<bool> {
        while self.next == self.block.entries.len() {
            let Some(block) = self.blocks.next() else { return Ok(false) };
            (self.block, self.next) = (block?, 0);
        }
        let (entries, invalid) = (&self.block.entries, |_| damage("a key's entry cannot be decoded".into()));
        let (key, rest): (&[u8], _) = postcard::take_from_bytes(&entries[self.next..]).map_err(invalid)?;
        let key_end = entries.len() - rest.len();
        let (value, rest): (Option<&[u8]>, _) = postcard::take_from_bytes(rest).map_err(invalid)?;
        let end = entries.len() - rest.len();
        (self.key, self.next) = (key_end - key.len()..key_end, end);
        self.value = value.map(|value| end - value.len()..end);
        Ok(true)
    }
}

/// Calls `emit` with the newest entry of each key, in order. `inputs` go from the oldest to the newest. Holds one block
/// of each input at a time.
pub fn merge(inputs: Vec<BlockReader>, mut emit: impl FnMut(Entry) -> io::Result<()>) -> io::Result<()> {
    let mut cursors = Vec::with_capacity(inputs.len());
    for (age, blocks) in inputs.into_iter().rev().enumerate() {
        cursors.insert(0, Cursor { blocks, age, block: Block::default(), key: 0..0, value: None, next: 0 });
        advance(&mut cursors, 0)?;
    }
    while let Some(first) = cursors.first() {
        emit(first.entry())?;
        while cursors.get(1).is_some_and(|second| second.place() == cursors[0].place()) {
            advance(&mut cursors, 1)?;
        }
        advance(&mut cursors, 0)?;
    }
    Ok(())
}

/// Advances one cursor, and moves it back until the cursors are sorted again.
fn advance(cursors: &mut Vec<Cursor>, mut index: usize) -> io::Result<()> {
    if !cursors[index].advance()? {
        cursors.remove(index);
        return Ok(());
    }
    while let [own, next, ..] = &mut cursors[index..]
        && (next.place(), next.age) < (own.place(), own.age)
    {
        std::mem::swap(own, next);
        index += 1;
    }
    Ok(())
}
