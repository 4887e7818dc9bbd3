//! Reads the checkpoints of release 1.0.0. Here are only the types that have changed since.

use contextor_model::connector::Offset;
use serde::Deserialize;

use super::Past;
use super::snapshot::{self, Checkpoint, SavedInlet, SavedKey, SavedKeys, SavedSink, SavedSource};
use crate::data::arrival::Arrival;
use crate::data::key::Key;
use crate::operator::Touch;
use crate::window::{SavedPanes, SavedWindows};

#[derive(Deserialize)]
pub enum Piece {
    Source(Source),
    Inlet(SavedInlet),
    Keys(Keys),
    Sink(SavedSink),
}

#[derive(Deserialize)]
pub struct Source {
    offset: Option<Offset>,
    clock: Arrival,
    count: u64,
    sent: u64,
    past: Option<Past>,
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
    touch: Option<Touch>,
    plugin: Option<Vec<u8>>,
    timer: Option<i64>,
    windows: Option<SavedPanes>,
}

pub fn upgraded(Checkpoint { heading, pieces }: Checkpoint<(String, Piece)>) -> Checkpoint {
    let upgraded = |piece| match piece {
        Piece::Source(old) => snapshot::Piece::Source(source(old)),
        Piece::Inlet(inlet) => snapshot::Piece::Inlet(inlet),
        Piece::Keys(old) => snapshot::Piece::Keys(keys(old)),
        Piece::Sink(sink) => snapshot::Piece::Sink(sink),
    };
    Checkpoint { heading, pieces: pieces.into_iter().map(|(name, piece)| (name, upgraded(piece))).collect() }
}

pub fn source(Source { offset, clock, count, sent, past }: Source) -> SavedSource {
    SavedSource { offset, count, sent, past, ..SavedSource::unread(clock) }
}

fn keys(Keys { now, signature, global, keys }: Keys) -> SavedKeys {
    let upgraded = |OneKey { key, touch, plugin, timer, windows: old }| SavedKey {
        key,
        touch,
        plugin,
        timer,
        windows: windows(old),
        order: None,
    };
    let keys = keys.into_iter().map(upgraded).collect();
    SavedKeys { now, signature, global, latest_time: i64::MIN, held_fields: Vec::new(), keys }
}

pub fn windows(panes: Option<SavedPanes>) -> Option<Box<SavedWindows>> {
    panes.map(|panes| Box::new(SavedWindows { panes, lag: 0 }))
}
