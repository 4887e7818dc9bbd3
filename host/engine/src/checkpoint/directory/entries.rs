//! Converts between the keys of snapshots and the entries of key files.

use std::io;

use serde::{Deserialize, Serialize};

use super::key_file::{Block, TableId};
use crate::checkpoint::snapshot::{Coverage, KeySnapshot, Snapshot};
use crate::data::Key;

/// What a table holds the keys of. This type is part of the checkpoint format.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum TableName {
    Node(String),
    InputGate(String),
}

impl TableName {
    /// None for a kind of snapshot that has no keys.
    pub fn of((part, snapshot): &(String, Snapshot)) -> Option<Self> {
        match snapshot {
            Snapshot::Keys(_) => Some(TableName::Node(part.clone())),
            Snapshot::InputGate(_) => Some(TableName::InputGate(part.clone())),
            Snapshot::Source(_) | Snapshot::Sink(_) => None,
        }
    }
}

/// An entry whose value is yet to be encoded.
struct Change<'a> {
    /// The key's first bytes, which decide most comparisons.
    prefix: (u64, u64),
    key: &'a [u8],
    /// None is a tombstone. An input gate's key has no state.
    state: Option<Option<&'a KeySnapshot>>,
}

impl<'a> Change<'a> {
    fn new(key: &'a [u8], state: Option<Option<&'a KeySnapshot>>) -> Self {
        let (mut padded, length) = ([0; 16], key.len().min(16));
        padded[..length].copy_from_slice(&key[..length]);
        let prefix = u128::from_be_bytes(padded);
        Change { prefix: ((prefix >> 64) as u64, prefix as u64), key, state }
    }
}

fn sorted_changes<'a>(shares: &[&'a Snapshot]) -> Vec<Change<'a>> {
    let mut changes = Vec::new();
    for share in shares.iter().filter(|share| share.coverage() != Coverage::Stored) {
        match share {
            Snapshot::Keys(operator) => {
                changes.extend(operator.removed.iter().map(|key| Change::new(key, None)));
                changes.extend(operator.keys.iter().map(|saved| Change::new(&saved.key, Some(Some(saved)))));
            }
            Snapshot::InputGate(gate) => {
                changes.extend(gate.keys.iter().map(|key| Change::new(key, Some(None))))
            }
            Snapshot::Source(_) | Snapshot::Sink(_) => {}
        }
    }
    // A key that was removed and has come back has two entries, of which its value is kept.
    changes.sort_unstable_by_key(|change| (change.prefix, change.key, change.state.is_none()));
    changes.dedup_by(|change, before| change.prefix == before.prefix && change.key == before.key);
    changes
}

/// Returns the entries of one table that are not stored yet. `shares` are the snapshots of the part's tasks. A block is
/// encoded only when it is asked for, so rows that were spilled to disk are never all in memory.
pub fn encode<'a>(
    table: TableId,
    shares: &[&'a Snapshot],
) -> impl Iterator<Item = io::Result<Block>> + use<'a> {
    let mut changes = sorted_changes(shares).into_iter().peekable();
    std::iter::from_fn(move || {
        changes.peek()?;
        let (mut block, mut value) = (Block::new(table), Vec::new());
        while let Some(Change { key, state, .. }) = changes.next_if(|_| !block.is_full()) {
            value.clear();
            if let Some(Some(KeySnapshot { last_seen, plugin, timer, windows, order, .. })) = state {
                value = match postcard::to_extend(&(last_seen, plugin, timer, windows, order), value) {
                    Ok(value) => value,
                    Err(error) => return Some(Err(io::Error::other(error))),
                };
            }
            block.push(key, state.map(|_| &value[..]));
        }
        Some(Ok(block))
    })
}

/// Adds a stored key to its part's snapshot.
pub fn decode(key: &[u8], value: &[u8], snapshot: &mut Snapshot) -> postcard::Result<()> {
    let key = Key::from_slice(key);
    match snapshot {
        Snapshot::Keys(operator) => {
            let (last_seen, plugin, timer, windows, order): (_, Option<&[u8]>, _, _, _) =
                postcard::from_bytes(value)?;
            let plugin = plugin.map(Vec::from);
            operator.keys.push(KeySnapshot { key, last_seen, plugin, timer, windows, order });
        }
        Snapshot::InputGate(gate) => gate.keys.push(key),
        Snapshot::Source(_) | Snapshot::Sink(_) => {}
    }
    Ok(())
}
