//! All that it takes to give a new instance the state of one that broke: its last export, and the calls since.

use std::time::{Duration, Instant};

use contextor_model::plugin::{Fault, Instance, RandomSeed, States};

use super::request::PluginRequest;

/// How many slots' or partials' state crosses in one call.
pub const STATES_PER_CALL: usize = 4096;

/// The calls are kept until they take so many times the room of the export, within these bounds. Then exports
/// cost about a nanosecond a row. A state beyond the upper bound is exported when the calls are as large as it.
const CALLS_PER_EXPORT: usize = 128;
const MIN_CALL_BYTES: usize = 64 << 10;
const MAX_CALL_BYTES: usize = 2 << 20;

/// And until repeating them would take this long, or ten times as long as an export.
const MAX_REPLAY: Duration = Duration::from_millis(500);

enum LogEntry {
    /// For the entry that follows.
    Random(Box<RandomSeed>),
    Open(Vec<u32>, Vec<u64>),
    Call(Box<PluginRequest>),
    Partials(Vec<u32>, States),
}

/// States numbered from 0, as they came from each call.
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
    /// How many the instance may have.
    slot_count: u32,
    handle_count: u32,
    slots: Export,
    partials: Export,
    export_time: Duration,
    entries: Vec<LogEntry>,
    call_bytes: usize,
    call_time: Duration,
    /// The instance has been given states that are not in here.
    is_incomplete: bool,
}

fn count_of(numbers: &[u32]) -> u32 {
    numbers.iter().max().map_or(0, |last| last + 1)
}

impl ReplayLog {
    /// Before the call that the instance has just answered is noted.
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
            || self.call_time > MAX_REPLAY.max(10 * self.export_time)
    }

    pub fn refresh(&mut self, instance: &mut dyn Instance) -> Result<(), Fault> {
        let (began, slot_count, handle_count) = (Instant::now(), self.slot_count, self.handle_count);
        *self = ReplayLog { slot_count, handle_count, ..ReplayLog::default() };
        self.slots = Export::of(slot_count, |slots| instance.export_slots(slots))?;
        self.partials = Export::of(handle_count, |handles| instance.export_partials(handles))?;
        self.export_time = began.elapsed();
        Ok(())
    }

    /// Into an instance that was just prepared.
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
