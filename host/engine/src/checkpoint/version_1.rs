//! Reads the checkpoints of release 1.0.0. Only the types that have changed since that release are here.

use contextor_model::connector::Offset;
use serde::Deserialize;

use super::BackfillState;
use super::snapshot::{
    self, Checkpoint, InputGateSnapshot, KeySnapshot, OperatorSnapshot, SinkSnapshot, SourceSnapshot,
};
use crate::data::{Arrival, Key};
use crate::operator::LastSeen;
use crate::window::{PanesSnapshot, WindowsSnapshot};

#[derive(Deserialize)]
pub enum Snapshot {
    Source(Source),
    InputGate(InputGateSnapshot),
    Keys(Keys),
    Sink(SinkSnapshot),
}

#[derive(Deserialize)]
pub struct Source {
    offset: Option<Offset>,
    clock: Arrival,
    count: u64,
    sent: u64,
    backfill: Option<BackfillState>,
}

#[derive(Deserialize)]
pub struct Keys {
    now: i64,
    signature: String,
    global: Option<Vec<u8>>,
    keys: Vec<OneKey>,
}

#[derive(Deserialize)]
struct OneKey {
    key: Key,
    last_seen: Option<LastSeen>,
    plugin: Option<Vec<u8>>,
    timer: Option<i64>,
    windows: Option<PanesSnapshot>,
}

pub fn upgraded(Checkpoint { header, snapshots }: Checkpoint<(String, Snapshot)>) -> Checkpoint {
    let upgraded = |snapshot| match snapshot {
        Snapshot::Source(old) => snapshot::Snapshot::Source(source(old)),
        Snapshot::InputGate(input_gate) => snapshot::Snapshot::InputGate(input_gate),
        Snapshot::Keys(old) => snapshot::Snapshot::Keys(keys(old)),
        Snapshot::Sink(sink) => snapshot::Snapshot::Sink(sink),
    };
    Checkpoint {
        header,
        snapshots: snapshots.into_iter().map(|(name, snapshot)| (name, upgraded(snapshot))).collect(),
    }
}

pub fn source(Source { offset, clock, count, sent, backfill }: Source) -> SourceSnapshot {
    SourceSnapshot { offset, count, sent, backfill, ..SourceSnapshot::unread(clock) }
}

fn keys(Keys { now, signature, global, keys }: Keys) -> OperatorSnapshot {
    let upgraded = |OneKey { key, last_seen, plugin, timer, windows: old }| KeySnapshot {
        key,
        last_seen,
        plugin,
        timer,
        windows: windows(old),
        order: None,
    };
    let keys = keys.into_iter().map(upgraded).collect();
    OperatorSnapshot { now, signature, global, latest_time: i64::MIN, keys, ..OperatorSnapshot::default() }
}

pub fn windows(panes: Option<PanesSnapshot>) -> Option<Box<WindowsSnapshot>> {
    panes.map(|panes| Box::new(WindowsSnapshot { panes, lag: 0 }))
}
