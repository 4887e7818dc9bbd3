//! Checkpoints as changes to a table that somebody else keeps, with an entry for each key of each node.
//!
//! A name and a value are each [`FORMAT`] and then Postcard's encoding. A value is cut into slices, and each is an
//! entry, with its number in its name.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::io;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::saved::{Checkpoint, Heading, Piece, SavedKey, SavedKeys, Touch};
use crate::error::StateFault;
use crate::key::Key;

const FORMAT: u8 = 1;
const SLICE_BYTES: usize = 512 << 10;

pub type Entries = HashMap<Vec<u8>, Vec<u8>>;

/// An entry's name, and its value unless it is gone.
pub type Change = (Vec<u8>, Option<Vec<u8>>);

pub trait Changelog: Send + Sync {
    /// Keeps all or none, together with what the sinks have secured in it. It may block.
    fn commit(&mut self, changes: Vec<Change>) -> io::Result<()>;
}

#[derive(Serialize, Deserialize)]
enum Name<'a> {
    Heading,
    Source(&'a str),
    Inlet(&'a str),
    Sink(&'a str),
    /// What a node holds apart from its keys.
    Node(&'a str),
    Key(&'a str, &'a [u8]),
}

pub struct Journal {
    changelog: Box<dyn Changelog>,
    /// For each entry, a digest of its value, and the last checkpoint that had it.
    kept: HashMap<Vec<u8>, (u128, u64)>,
    next_number: u64,
}

fn encode(value: &impl Serialize, bytes: &mut Vec<u8>) -> io::Result<()> {
    bytes.clear();
    bytes.push(FORMAT);
    postcard::to_io(value, bytes).map(drop).map_err(io::Error::other)
}

fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, StateFault> {
    match bytes.split_first() {
        Some((&FORMAT, rest)) => postcard::from_bytes(rest).map_err(|_| StateFault::Damaged),
        other => Err(StateFault::OtherFormat(other.map_or(0, |(format, _)| *format).to_string())),
    }
}

/// Compares one checkpoint's entries with those that are kept.
struct Comparison<'a> {
    kept: &'a mut HashMap<Vec<u8>, (u128, u64)>,
    number: u64,
    changes: Vec<Change>,
    name: Vec<u8>,
    value: Vec<u8>,
}

impl Comparison<'_> {
    fn put(&mut self, name: Name, value: &impl Serialize) -> io::Result<()> {
        encode(value, &mut self.value)?;
        for (slice, number) in self.value.chunks(SLICE_BYTES).zip(0u32..) {
            encode(&(&name, number), &mut self.name)?;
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

    fn put_piece(&mut self, part: &str, piece: &Piece) -> io::Result<()> {
        let share = match piece {
            Piece::Source(source) => return self.put(Name::Source(part), source),
            Piece::Inlet(inlet) => return self.put(Name::Inlet(part), inlet),
            Piece::Sink(sink) => return self.put(Name::Sink(part), sink),
            Piece::Keys(share) => share,
        };
        self.put(Name::Node(part), &(share.now, &share.signature, &share.global))?;
        // Without its rank, which any other key's row would change.
        share.keys.iter().try_for_each(|SavedKey { key, touch, plugin, timer, windows }| {
            self.put(Name::Key(part, key), &(touch.map(|touch| touch.arrival), plugin, timer, windows))
        })
    }
}

impl Journal {
    /// With the checkpoint that the entries make, unless there are none.
    pub fn open(
        changelog: Box<dyn Changelog>,
        entries: Entries,
    ) -> Result<(Self, Option<Checkpoint>), StateFault> {
        let found = (!entries.is_empty()).then(|| assemble(&entries)).transpose()?;
        let next_number = found.as_ref().map_or(0, |found| found.heading.number + 1);
        let kept = entries.into_iter().map(|(name, value)| (name, (xxh3_128(&value), u64::MAX))).collect();
        Ok((Journal { changelog, kept, next_number }, found))
    }

    pub fn next_number(&self) -> u64 {
        self.next_number
    }

    /// Returns how long it worked, as against waited.
    pub fn store<'a>(
        &mut self,
        heading: &Heading,
        pieces: impl Iterator<Item = &'a (String, Piece)>,
    ) -> io::Result<Duration> {
        let (began, number, (changes, name, value)) = (Instant::now(), heading.number, Default::default());
        let mut comparison = Comparison { kept: &mut self.kept, number, changes, name, value };
        comparison.put(Name::Heading, heading)?;
        for (part, piece) in pieces {
            comparison.put_piece(part, piece)?;
        }
        let mut changes = comparison.changes;
        changes.extend(self.kept.extract_if(|_, (_, seen)| *seen != number).map(|(name, _)| (name, None)));
        let effort = began.elapsed();
        self.changelog.commit(changes)?;
        self.next_number = number + 1;
        Ok(effort)
    }
}

fn whole<'a>(entries: &Entries, name: &Name, first: &'a [u8]) -> Cow<'a, [u8]> {
    let (mut value, mut entry) = (Cow::from(first), Vec::new());
    for number in (1u32..).take_while(|_| first.len() == SLICE_BYTES) {
        let Some(slice) = encode(&(name, number), &mut entry).ok().and_then(|()| entries.get(&entry)) else {
            break;
        };
        value.to_mut().extend(slice);
    }
    value
}

fn assemble(entries: &Entries) -> Result<Checkpoint, StateFault> {
    fn piece<T: DeserializeOwned>(
        part: &str,
        value: &[u8],
        kind: fn(T) -> Piece,
    ) -> Result<(String, Piece), StateFault> {
        Ok((part.into(), kind(decode(value)?)))
    }
    let (mut heading, mut pieces, mut nodes) = (None, Vec::new(), Vec::new());
    let mut keys: BTreeMap<&str, Vec<SavedKey>> = BTreeMap::new();
    for (name, slice) in entries {
        let (name, 0u32) = decode::<(Name, u32)>(name)? else { continue };
        let value = &whole(entries, &name, slice);
        match name {
            Name::Heading => heading = Some(decode(value)?),
            Name::Source(part) => pieces.push(piece(part, value, Piece::Source)?),
            Name::Inlet(part) => pieces.push(piece(part, value, Piece::Inlet)?),
            Name::Sink(part) => pieces.push(piece(part, value, Piece::Sink)?),
            Name::Node(part) => nodes.push((part, decode(value)?)),
            Name::Key(part, key) => {
                let (arrival, plugin, timer, windows): (Option<i64>, _, _, _) = decode(value)?;
                let touch = arrival.map(|arrival| Touch { rank: 0, arrival });
                keys.entry(part).or_default().push(SavedKey {
                    key: Key::from_slice(key),
                    touch,
                    plugin,
                    timer,
                    windows,
                });
            }
        }
    }
    for (part, (now, signature, global)) in nodes {
        let mut keys = keys.remove(part).unwrap_or_default();
        let mut touches: Vec<&mut Touch> = keys.iter_mut().filter_map(|key| key.touch.as_mut()).collect();
        touches.sort_unstable_by_key(|touch| touch.arrival);
        touches.into_iter().zip(0..).for_each(|(touch, rank)| touch.rank = rank);
        pieces.push((part.into(), Piece::Keys(SavedKeys { now, signature, global, keys })));
    }
    Ok(Checkpoint { heading: heading.filter(|_| keys.is_empty()).ok_or(StateFault::Damaged)?, pieces })
}
