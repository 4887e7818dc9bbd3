//! Stores checkpoints as updates to an external table, such as a compacted topic. Each key of each node is an entry.
//!
//! An entry's name and its value are each a format byte followed by Postcard's encoding. A long value is cut into
//! slices. Each slice is an entry, with the slice's number in its name.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::convert::identity;
use std::io;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::snapshot::{Checkpoint, CheckpointHeader, KeySnapshot, OperatorSnapshot, Snapshot};
use super::version_1;
use crate::data::Key;
use crate::error::StateFault;
use crate::operator::LastSeen;

const NAME_FORMAT: u8 = 1;
const VALUE_FORMAT: u8 = 2;
const SLICE_BYTES: usize = 512 << 10;

pub type ChangelogEntries = HashMap<Vec<u8>, Vec<u8>>;

/// An entry's name, and its new value. None deletes the entry.
pub type ChangelogUpdate = (Vec<u8>, Option<Vec<u8>>);

pub trait Changelog: Send + Sync {
    /// Commits the updates atomically, together with what the sinks have synced into the same transaction. May block.
    fn commit(&mut self, changes: Vec<ChangelogUpdate>) -> io::Result<()>;
}

#[derive(Serialize, Deserialize)]
enum Name<'a> {
    Header,
    Source(&'a str),
    InputGate(&'a str),
    Sink(&'a str),
    /// What a node holds apart from its keys.
    Node(&'a str),
    Key(&'a str, &'a [u8]),
}

pub struct ChangelogBackend {
    changelog: Box<dyn Changelog>,
    /// For each stored entry, a digest of its value and the number of the last checkpoint that had it.
    kept: HashMap<Vec<u8>, (u128, u64)>,
    next_number: u64,
}

fn encode(format: u8, value: &impl Serialize, bytes: &mut Vec<u8>) -> io::Result<()> {
    bytes.clear();
    bytes.push(format);
    postcard::to_io(value, bytes).map(drop).map_err(io::Error::other)
}

/// `upgrade` converts a value of version 1.
fn decode_value<Old: DeserializeOwned, T: DeserializeOwned>(
    bytes: &[u8],
    upgrade: fn(Old) -> T,
) -> Result<T, StateFault> {
    if bytes.first() == Some(&1) { decode(1, bytes).map(upgrade) } else { decode(VALUE_FORMAT, bytes) }
}

fn decode<'a, T: Deserialize<'a>>(format: u8, bytes: &'a [u8]) -> Result<T, StateFault> {
    match bytes.split_first() {
        Some((first, rest)) if *first == format => {
            postcard::from_bytes(rest).map_err(|_| StateFault::Damaged)
        }
        other => Err(StateFault::OtherFormat(other.map_or(0, |(format, _)| *format).to_string())),
    }
}

/// Finds the entries of one checkpoint that differ from the stored entries.
struct Comparison<'a> {
    kept: &'a mut HashMap<Vec<u8>, (u128, u64)>,
    number: u64,
    changes: Vec<ChangelogUpdate>,
    name: Vec<u8>,
    value: Vec<u8>,
}

impl Comparison<'_> {
    fn put(&mut self, name: Name, value: &impl Serialize) -> io::Result<()> {
        encode(VALUE_FORMAT, value, &mut self.value)?;
        for (slice, number) in self.value.chunks(SLICE_BYTES).zip(0u32..) {
            encode(NAME_FORMAT, &(&name, number), &mut self.name)?;
            let now = (xxh3_128(slice), self.number);
            let before = match self.kept.get_mut(&self.name) {
                Some(kept) => Some(std::mem::replace(kept, now)),
                None => self.kept.insert(self.name.clone(), now),
            };
            if before.is_none_or(|(digest, _)| digest != now.0) {
                self.changes.push((self.name.clone(), Some(slice.into())));
            }
        }
        Ok(())
    }

    fn put_snapshot(&mut self, part: &str, snapshot: &Snapshot) -> io::Result<()> {
        let operator = match snapshot {
            Snapshot::Source(source) => return self.put(Name::Source(part), source),
            Snapshot::InputGate(input_gate) => return self.put(Name::InputGate(part), input_gate),
            Snapshot::Sink(sink) => return self.put(Name::Sink(part), sink),
            Snapshot::Keys(operator) => operator,
        };
        let OperatorSnapshot { now, signature, global, latest_time, held_fields, .. } = operator;
        self.put(Name::Node(part), &(now, signature, global, latest_time, held_fields))?;
        // A key's LRU rank is left out, since a row of any other key would change it.
        operator.keys.iter().try_for_each(|KeySnapshot { key, last_seen, plugin, timer, windows, order }| {
            self.put(
                Name::Key(part, key),
                &(last_seen.map(|last_seen| last_seen.arrival), plugin, timer, windows, order),
            )
        })
    }
}

impl ChangelogBackend {
    /// Also returns the checkpoint that `entries` hold, or None if there are no entries.
    pub fn open(
        changelog: Box<dyn Changelog>,
        entries: ChangelogEntries,
    ) -> Result<(Self, Option<Checkpoint>), StateFault> {
        let found = (!entries.is_empty()).then(|| assemble(&entries)).transpose()?;
        let next_number = found.as_ref().map_or(0, |found| found.header.number + 1);
        let kept = entries.into_iter().map(|(name, value)| (name, (xxh3_128(&value), u64::MAX))).collect();
        Ok((ChangelogBackend { changelog, kept, next_number }, found))
    }

    pub fn next_number(&self) -> u64 {
        self.next_number
    }

    /// Returns the time that encoding took, without the wait for the commit.
    pub fn store<'a>(
        &mut self,
        header: &CheckpointHeader,
        snapshots: impl Iterator<Item = &'a (String, Snapshot)>,
    ) -> io::Result<Duration> {
        let (began, number, (changes, name, value)) = (Instant::now(), header.number, Default::default());
        let mut comparison = Comparison { kept: &mut self.kept, number, changes, name, value };
        comparison.put(Name::Header, header)?;
        for (part, snapshot) in snapshots {
            comparison.put_snapshot(part, snapshot)?;
        }
        let mut changes = comparison.changes;
        changes.extend(self.kept.extract_if(|_, (_, seen)| *seen != number).map(|(name, _)| (name, None)));
        let effort = began.elapsed();
        self.changelog.commit(changes)?;
        self.next_number = number + 1;
        Ok(effort)
    }
}

fn whole<'a>(entries: &ChangelogEntries, name: &Name, first: &'a [u8]) -> Cow<'a, [u8]> {
    let (mut value, mut entry) = (Cow::from(first), Vec::new());
    for number in (1u32..).take_while(|_| first.len() == SLICE_BYTES) {
        let Some(slice) =
            encode(NAME_FORMAT, &(name, number), &mut entry).ok().and_then(|()| entries.get(&entry))
        else {
            break;
        };
        value.to_mut().extend(slice);
    }
    value
}

fn assemble(entries: &ChangelogEntries) -> Result<Checkpoint, StateFault> {
    let (mut header, mut snapshots, mut nodes) = (None, Vec::new(), Vec::new());
    let mut keys: BTreeMap<&str, Vec<KeySnapshot>> = BTreeMap::new();
    for (name, slice) in entries {
        let (name, 0u32) = decode::<(Name, u32)>(NAME_FORMAT, name)? else { continue };
        let value = &whole(entries, &name, slice);
        let mut add = |part: &str, snapshot| snapshots.push((part.into(), snapshot));
        match name {
            Name::Header => header = Some(decode_value(value, identity)?),
            Name::Source(part) => add(part, Snapshot::Source(decode_value(value, version_1::source)?)),
            Name::InputGate(part) => add(part, Snapshot::InputGate(decode_value(value, identity)?)),
            Name::Sink(part) => add(part, Snapshot::Sink(decode_value(value, identity)?)),
            Name::Node(part) => {
                let upgrade = |(now, signature, global)| (now, signature, global, i64::MIN, Vec::new());
                nodes.push((part, decode_value(value, upgrade)?))
            }
            Name::Key(part, key) => {
                let upgrade = |(arrival, plugin, timer, windows)| {
                    (arrival, plugin, timer, version_1::windows(windows), None)
                };
                let (arrival, plugin, timer, windows, order): (Option<i64>, _, _, _, _) =
                    decode_value(value, upgrade)?;
                let last_seen = arrival.map(|arrival| LastSeen { rank: 0, arrival });
                keys.entry(part).or_default().push(KeySnapshot {
                    key: Key::from_slice(key),
                    last_seen,
                    plugin,
                    timer,
                    windows,
                    order,
                });
            }
        }
    }
    for (part, (now, signature, global, latest_time, held_fields)) in nodes {
        let mut keys = keys.remove(part).unwrap_or_default();
        let mut by_arrival: Vec<&mut LastSeen> =
            keys.iter_mut().filter_map(|key| key.last_seen.as_mut()).collect();
        by_arrival.sort_unstable_by_key(|last_seen| last_seen.arrival);
        by_arrival.into_iter().zip(0..).for_each(|(last_seen, rank)| last_seen.rank = rank);
        snapshots.push((
            part.into(),
            Snapshot::Keys(OperatorSnapshot { now, signature, global, latest_time, held_fields, keys }),
        ));
    }
    Ok(Checkpoint { header: header.filter(|_| keys.is_empty()).ok_or(StateFault::Damaged)?, snapshots })
}
