//! Stores checkpoints as updates to an external table, such as a compacted topic. Each key of each node is an entry.
//!
//! An entry's name and its value are each a format byte followed by Postcard's encoding. A long value is cut into
//! slices. Each slice is an entry, with the slice's number in its name.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::convert::identity;
use std::io;
use std::mem::take;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::snapshot::{
    Checkpoint, CheckpointHeader, Coverage, InputGateSnapshot, KeySnapshot, OperatorSnapshot, Snapshot,
};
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
    /// The values that belong to no key. Every checkpoint has all of them, and writes those that differ.
    parts: KnownValues,
    /// The keys' values that have several slices.
    long_keys: KnownValues,
    /// All keys of each input gate, since they are one value.
    gate_keys: HashMap<String, Vec<Key>>,
    /// The updates of the next commit.
    updates: Vec<ChangelogUpdate>,
    next_number: u64,
}

/// A digest of each slice of a value.
type Digests = Vec<u128>;

/// By the name of the value's first slice.
type KnownValues = HashMap<Vec<u8>, Digests>;

fn encode(format: u8, value: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(32);
    bytes.push(format);
    postcard::to_extend(value, bytes).map_err(io::Error::other)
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

fn slice_name(name: &Name, number: usize) -> io::Result<Vec<u8>> {
    encode(NAME_FORMAT, &(name, number as u32))
}

/// Adds the updates that turn a value with the digests `before` into `value`. Returns the digests of `value`.
fn update(
    name: &Name,
    before: &[u128],
    value: &[u8],
    updates: &mut Vec<ChangelogUpdate>,
) -> io::Result<Digests> {
    let digests: Digests = value.chunks(SLICE_BYTES).map(xxh3_128).collect();
    for (number, slice) in value.chunks(SLICE_BYTES).enumerate() {
        if before.get(number) != Some(&digests[number]) {
            updates.push((slice_name(name, number)?, Some(slice.into())));
        }
    }
    for number in digests.len()..before.len() {
        updates.push((slice_name(name, number)?, None));
    }
    Ok(digests)
}

impl ChangelogBackend {
    /// Also returns the checkpoint that `entries` hold, or None if there are no entries.
    pub fn open(
        changelog: Box<dyn Changelog>,
        entries: &ChangelogEntries,
    ) -> Result<(Self, Option<Checkpoint>), StateFault> {
        let found = (!entries.is_empty()).then(|| assemble(entries)).transpose()?;
        let next_number = found.as_ref().map_or(0, |found| found.header.number + 1);
        let (parts, long_keys, gate_keys, updates) = Default::default();
        let mut backend = ChangelogBackend { changelog, parts, long_keys, gate_keys, updates, next_number };
        for (first_name, first) in entries {
            let (name, 0u32) = decode::<(Name, u32)>(NAME_FORMAT, first_name)? else { continue };
            let known = match name {
                Name::Key(..) if first.len() < SLICE_BYTES => continue,
                Name::Key(..) => &mut backend.long_keys,
                _ => &mut backend.parts,
            };
            let digests = whole(entries, &name, first).chunks(SLICE_BYTES).map(xxh3_128).collect();
            known.insert(first_name.clone(), digests);
        }
        for (part, snapshot) in found.iter().flat_map(|found| &found.snapshots) {
            if let Snapshot::InputGate(gate) = snapshot {
                backend.gate_keys.insert(part.clone(), gate.keys.clone());
            }
        }
        Ok((backend, found))
    }

    /// Makes the next commit delete the keys of all nodes but `kept`. `entries` are those that were opened.
    pub fn delete_keys_but(&mut self, kept: &BTreeSet<&str>, entries: ChangelogEntries) {
        for name in entries.into_keys() {
            if matches!(decode(NAME_FORMAT, &name), Ok((Name::Key(node, _), 0u32..)) if !kept.contains(node))
            {
                self.long_keys.remove(&name);
                self.updates.push((name, None));
            }
        }
    }

    pub fn next_number(&self) -> u64 {
        self.next_number
    }

    /// Returns the time that encoding took, without the wait for the commit.
    pub fn store(
        &mut self,
        header: &CheckpointHeader,
        snapshots: &[&(String, Snapshot)],
    ) -> io::Result<Duration> {
        let (began, mut stored) = (Instant::now(), take(&mut self.parts));
        self.put_part(Name::Header, header, &mut stored)?;
        for (part, snapshot) in snapshots {
            match snapshot {
                Snapshot::Source(source) => self.put_part(Name::Source(part), source, &mut stored)?,
                Snapshot::Sink(sink) => self.put_part(Name::Sink(part), sink, &mut stored)?,
                Snapshot::InputGate(gate) => self.put_input_gate(part, gate, &mut stored)?,
                Snapshot::Keys(operator) => {
                    let OperatorSnapshot { now, signature, global, latest_time, held_fields, .. } = operator;
                    let value = (now, signature, global, latest_time, held_fields);
                    self.put_part(Name::Node(part), &value, &mut stored)?;
                    self.put_keys(part, operator)?;
                }
            }
        }
        for (first_name, digests) in &stored {
            let (name, _): (Name, u32) = decode(NAME_FORMAT, first_name).map_err(io::Error::other)?;
            update(&name, digests, &[], &mut self.updates)?;
        }
        let effort = began.elapsed();
        self.changelog.commit(take(&mut self.updates))?;
        self.next_number = header.number + 1;
        Ok(effort)
    }

    /// `stored` has the entries of the last checkpoint that this one has not had yet.
    fn put_part(&mut self, name: Name, value: &impl Serialize, stored: &mut KnownValues) -> io::Result<()> {
        let first_name = slice_name(&name, 0)?;
        let before =
            stored.remove(&first_name).or_else(|| self.parts.remove(&first_name)).unwrap_or_default();
        let digests = update(&name, &before, &encode(VALUE_FORMAT, value)?, &mut self.updates)?;
        self.parts.insert(first_name, digests);
        Ok(())
    }

    fn put_input_gate(
        &mut self,
        part: &str,
        gate: &InputGateSnapshot,
        stored: &mut KnownValues,
    ) -> io::Result<()> {
        let mut keys = self.gate_keys.remove(part).unwrap_or_default();
        match gate.coverage {
            Coverage::All => keys.clone_from(&gate.keys),
            Coverage::Changed => keys.extend_from_slice(&gate.keys),
            Coverage::Stored => {}
        }
        self.put_part(Name::InputGate(part), &(&gate.waiting, &gate.last_broadcasts, &keys), stored)?;
        self.gate_keys.insert(part.into(), keys);
        Ok(())
    }

    fn put_keys(&mut self, part: &str, operator: &OperatorSnapshot) -> io::Result<()> {
        if operator.coverage == Coverage::Stored {
            return Ok(());
        }
        for key in &operator.removed {
            self.put_key(Name::Key(part, key), None)?;
        }
        for KeySnapshot { key, last_seen, plugin, timer, windows, order } in &operator.keys {
            let value = (last_seen.map(|last_seen| last_seen.arrival), plugin, timer, windows, order);
            self.put_key(Name::Key(part, key), Some(encode(VALUE_FORMAT, &value)?))?;
        }
        Ok(())
    }

    fn put_key(&mut self, name: Name, value: Option<Vec<u8>>) -> io::Result<()> {
        let first_name = slice_name(&name, 0)?;
        let before = if self.long_keys.is_empty() { None } else { self.long_keys.remove(&first_name) };
        if before.is_none() && value.as_ref().is_none_or(|value| value.len() <= SLICE_BYTES) {
            self.updates.push((first_name, value));
            return Ok(());
        }
        let digests =
            update(&name, &before.unwrap_or_default(), &value.unwrap_or_default(), &mut self.updates)?;
        if digests.len() > 1 {
            self.long_keys.insert(first_name, digests);
        }
        Ok(())
    }
}

fn whole<'a>(entries: &ChangelogEntries, name: &Name, first: &'a [u8]) -> Cow<'a, [u8]> {
    let mut value = Cow::from(first);
    for number in (1..).take_while(|_| first.len() == SLICE_BYTES) {
        let Some(slice) = slice_name(name, number).ok().and_then(|name| entries.get(&name)) else { break };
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
        // The entries have no ranks. Keys that arrived at the same time are ranked by their bytes.
        if keys.iter().any(|saved| saved.last_seen.is_some()) {
            keys.sort_unstable_by(|one, other| one.key.cmp(&other.key));
        }
        let mut by_arrival: Vec<&mut LastSeen> =
            keys.iter_mut().filter_map(|key| key.last_seen.as_mut()).collect();
        by_arrival.sort_by_key(|last_seen| last_seen.arrival);
        by_arrival.into_iter().zip(0..).for_each(|(last_seen, rank)| last_seen.rank = rank);
        snapshots.push((
            part.into(),
            Snapshot::Keys(OperatorSnapshot {
                now,
                signature,
                global,
                latest_time,
                held_fields,
                keys,
                ..Default::default()
            }),
        ));
    }
    snapshots.iter_mut().for_each(|(_, snapshot)| snapshot.set_coverage(Coverage::Stored));
    Ok(Checkpoint { header: header.filter(|_| keys.is_empty()).ok_or(StateFault::Damaged)?, snapshots })
}
