//! The windows that have closed since the last call to the plugin.

use std::mem::take;

use super::assigner::Bounds;
use crate::data::{Batch, Cause, Hidden, SlotKeys, batch, key};
use crate::operator::{FinishedWindows, PluginRunner, START, bound, bounds_column};

/// The index of the column, after the bounds, that has [`Bounds::known_end`]. The plugin gets that as the end.
const KNOWN_END: usize = 2;

/// Returns the starts and the ends that the plugin gets for a batch from [`ClosedWindows::take`].
pub fn bounds_for_plugin(windows: &Batch) -> [&[i64]; 2] {
    [bound(windows, START), bound(windows, KNOWN_END)]
}

pub fn finished_windows(runner: &PluginRunner, windows: &Batch) -> FinishedWindows {
    let [starts, ends] = bounds_for_plugin(windows).map(Vec::from);
    FinishedWindows { slots: runner.slots_of(windows).into(), starts, ends }
}

#[derive(Default)]
pub struct ClosedWindows {
    slots: Vec<u32>,
    starts: Vec<i64>,
    ends: Vec<i64>,
    known_ends: Vec<i64>,
    times: Vec<i64>,
    stream_times: Vec<i64>,
    arrivals: Vec<i64>,
    sequences: Vec<u64>,
    ties: Vec<u64>,
    upstream: Vec<i64>,
}

impl ClosedWindows {
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn push(&mut self, slot: u32, bounds: Bounds, cause: Cause, upstream: Option<i64>) {
        self.slots.push(slot);
        self.starts.push(bounds.start);
        self.ends.push(bounds.end);
        self.known_ends.push(bounds.known_end);
        self.times.push(bounds.time);
        self.stream_times.push(cause.position.now);
        self.arrivals.push(cause.arrival);
        self.sequences.push(cause.position.sequence);
        self.ties.push(cause.tie);
        self.upstream.extend(upstream);
    }

    /// Returns a row for each window, with its bounds as columns, and empties the list.
    pub fn take(&mut self, keys: &SlotKeys) -> Batch {
        let ClosedWindows {
            slots,
            starts,
            ends,
            known_ends,
            times,
            stream_times,
            arrivals,
            sequences,
            ties,
            upstream,
        } = take(self);
        let bounds = [starts, ends, known_ends].map(bounds_column).into();
        Batch::new(bounds, batch::times(times), batch::times(stream_times), batch::counters(sequences))
            .with(Hidden::Key, key::column_of(slots.iter().map(|slot| keys.get(*slot))))
            .with(Hidden::Arrival, batch::times(arrivals))
            .with(Hidden::Slot, batch::indices(slots))
            .with(Hidden::Tie, batch::counters(ties))
            .with(Hidden::UpstreamWatermark, (!upstream.is_empty()).then(|| batch::times(upstream)))
    }
}
