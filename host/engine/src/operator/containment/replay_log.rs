//! An instance's last exported state, and the calls since. Replaying them gives a new instance the same state.

use std::time::{Duration, Instant};

use contextor_model::plugin::{Fault, Instance, RandomSeed, States};

use super::request::PluginRequest;

/// The most slots or partial results that one call exports or imports.
pub const STATES_PER_CALL: usize = 4096;

/// Calls are logged until they take this many times the memory of the export, within the two bounds below. Exports then
/// cost about a nanosecond a row. A state above the upper bound is exported when the calls are as large as it.
const CALLS_PER_EXPORT: usize = 128;
const MIN_CALL_BYTES: usize = 64 << 10;
const MAX_CALL_BYTES: usize = 2 << 20;

/// The state is also exported when a replay would take longer than this, and than ten exports.
const MAX_REPLAY_TIME: Duration = Duration::from_millis(500);

enum LogEntry {
    /// The random seed of the entry that follows.
    Random(Box<RandomSeed>),
    Open(Vec<u32>, Vec<u64>),
    Call(Box<PluginRequest>),
    Partials(Vec<u32>, States),
}

/// Exported states, numbered from 0, with a chunk for each call.
#[derive(Default)]
struct Export {
    chunks: Vec<States>,
    count: usize,
    size: usize,
}

fn in_calls(count: usize) -> impl Iterator<Item = Vec<u32>> {
    (0..count as u32)
        .step_by(STATES_PER_CALL)
        .map(move |first| (first..count as u32).take(STATES_PER_CALL).collect())
}

impl Export {
    fn of(count: u32, mut call: impl FnMut(&[u32]) -> Result<States, Fault>) -> Result<Self, Fault> {
        let chunks: Vec<States> =
            in_calls(count as usize).map(|numbers| call(&numbers)).collect::<Result<_, _>>()?;
        Ok(Export { count: count as usize, size: chunks.iter().map(States::size).sum(), chunks })
    }

    fn import(&self, mut call: impl FnMut(&[u32], &States) -> Result<(), Fault>) -> Result<(), Fault> {
        in_calls(self.count).zip(&self.chunks).try_for_each(|(numbers, states)| call(&numbers, states))
    }
}

#[derive(Default)]
pub struct ReplayLog {
    /// Upper bounds on the slots and the handles that the instance has.
    slot_count: u32,
    handle_count: u32,
    slots: Export,
    partials: Export,
    export_time: Duration,
    entries: Vec<LogEntry>,
    call_bytes: usize,
    call_time: Duration,
    /// The instance has imported states that this log lacks.
    is_incomplete: bool,
}

fn count_of(numbers: &[u32]) -> u32 {
    numbers.iter().max().map_or(0, |last| last + 1)
}

impl ReplayLog {
    /// Must be called after a call is answered, and before that call is recorded.
    pub fn record_random_seed(&mut self, instance: &dyn Instance) {
        self.entries.extend(instance.last_random_seed().map(|seed| LogEntry::Random(Box::new(seed))));
    }

    pub fn record_open(&mut self, slots: &[u32], seeds: &[u64]) {
        self.slot_count = self.slot_count.max(count_of(slots));
        self.call_bytes += 12 * slots.len() + size_of::<LogEntry>();
        self.entries.push(LogEntry::Open(slots.into(), seeds.into()));
    }

    pub fn record_call(&mut self, request: PluginRequest, took: Duration) {
        if let PluginRequest::Fold(_, steps, _) = &request {
            self.handle_count = self.handle_count.max(count_of(&steps.handles));
        }
        (self.call_bytes, self.call_time) = (self.call_bytes + request.bytes(), self.call_time + took);
        self.entries.push(LogEntry::Call(Box::new(request)));
    }

    pub fn record_received(&mut self, handles: Vec<u32>, partials: States) {
        self.handle_count = self.handle_count.max(count_of(&handles));
        self.call_bytes += partials.size() + 4 * handles.len();
        self.entries.push(LogEntry::Partials(handles, partials));
    }

    pub fn record_import(&mut self, handles: &[u32]) {
        (self.handle_count, self.is_incomplete) = (self.handle_count.max(count_of(handles)), true);
    }

    pub fn has_calls(&self) -> bool {
        self.is_incomplete || !self.entries.is_empty()
    }

    pub fn is_due(&self) -> bool {
        let exported =
            self.slots.size + self.partials.size + 16 * (self.slot_count as usize - self.slots.count);
        let max_bytes = (exported * CALLS_PER_EXPORT).clamp(MIN_CALL_BYTES, MAX_CALL_BYTES.max(exported));
        self.is_incomplete
            || self.call_bytes > max_bytes
            || self.call_time > MAX_REPLAY_TIME.max(10 * self.export_time)
    }

    pub fn refresh(&mut self, instance: &mut dyn Instance) -> Result<(), Fault> {
        let (began, slot_count, handle_count) = (Instant::now(), self.slot_count, self.handle_count);
        *self = ReplayLog { slot_count, handle_count, ..ReplayLog::default() };
        self.slots = Export::of(slot_count, |slots| instance.export_slots(slots))?;
        self.partials = Export::of(handle_count, |handles| instance.export_partials(handles))?;
        self.export_time = began.elapsed();
        Ok(())
    }

    /// Restores the state into an instance that was just prepared.
    pub fn replay(&self, instance: &mut dyn Instance) -> Result<(), Fault> {
        self.slots.import(|slots, states| instance.import_slots(slots, states))?;
        self.partials.import(|handles, partials| instance.import_partials(handles, partials))?;
        instance.mute(true);
        self.entries.iter().try_for_each(|entry| match entry {
            LogEntry::Random(seed) => {
                instance.reuse_random_seed(**seed);
                Ok(())
            }
            LogEntry::Open(slots, seeds) => instance.open(slots, seeds),
            LogEntry::Partials(handles, partials) => instance.import_partials(handles, partials),
            LogEntry::Call(request) => request.send(instance).map(drop),
        })?;
        instance.mute(false);
        Ok(())
    }
}
