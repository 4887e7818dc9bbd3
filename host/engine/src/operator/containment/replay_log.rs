//! An instance's last exported state, and the calls since. Replaying them gives a new instance the same state.
//!
//! The export is kept in chunks, and only the chunks that the calls have touched are exported again.

use std::time::{Duration, Instant};

use contextor_model::plugin::{Fault, Instance, RandomSeed, Saved, States};

use super::request::PluginRequest;

/// The most slots or partial results that one call exports or imports.
pub const STATES_PER_CALL: usize = 1024;

/// Calls are logged until they take this many times the memory of the next export, within the two bounds below. Exports then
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
    /// An upper bound on the numbers that the instance has. `exported` is what it was at the last export.
    count: usize,
    exported: usize,
    /// The chunks that have changed since, as a list and as a flag for each chunk.
    stale: Vec<usize>,
    is_stale: Vec<bool>,
    stale_bytes: usize,
}

fn numbers_in(chunk: usize, count: usize) -> Vec<u32> {
    (chunk * STATES_PER_CALL..count).take(STATES_PER_CALL).map(|number| number as u32).collect()
}

impl Export {
    /// Like [`Self::touch`], for numbers that may be new.
    fn add(&mut self, numbers: &[u32]) {
        let count = numbers.iter().max().map_or(0, |last| *last as usize + 1);
        if count > self.count {
            self.is_stale.resize(count.div_ceil(STATES_PER_CALL), false);
            (self.count / STATES_PER_CALL..self.is_stale.len()).for_each(|chunk| self.mark_stale(chunk));
            self.count = count;
        }
        self.touch(numbers);
    }

    fn touch(&mut self, numbers: &[u32]) {
        for numbers in numbers.chunks(64) {
            if self.stale.len() == self.is_stale.len() {
                return;
            }
            numbers.iter().for_each(|number| self.mark_stale(*number as usize / STATES_PER_CALL));
        }
    }

    #[inline]
    fn mark_stale(&mut self, chunk: usize) {
        if !std::mem::replace(&mut self.is_stale[chunk], true) {
            self.stale.push(chunk);
            self.stale_bytes += self.chunks.get(chunk).map_or(0, States::size);
        }
    }

    /// Returns about how large the next export will be.
    fn bytes_due(&self) -> usize {
        self.stale_bytes + 16 * (self.count - self.exported)
    }

    fn refresh(&mut self, mut call: impl FnMut(&[u32]) -> Result<States, Fault>) -> Result<(), Fault> {
        self.stale.sort_unstable();
        for chunk in self.stale.drain(..) {
            let states = call(&numbers_in(chunk, self.count))?;
            match self.chunks.get_mut(chunk) {
                Some(outdated) => *outdated = states,
                None => self.chunks.push(states),
            }
            self.is_stale[chunk] = false;
        }
        (self.exported, self.stale_bytes) = (self.count, 0);
        Ok(())
    }

    fn import(&self, mut call: impl FnMut(&[u32], &States) -> Result<(), Fault>) -> Result<(), Fault> {
        let mut chunks = self.chunks.iter().enumerate();
        chunks.try_for_each(|(chunk, states)| call(&numbers_in(chunk, self.exported), states))
    }
}

#[derive(Default)]
pub struct ReplayLog {
    slots: Export,
    partials: Export,
    export_time: Duration,
    entries: Vec<LogEntry>,
    call_bytes: usize,
    call_time: Duration,
    /// The instance has imported states that this log lacks.
    is_incomplete: bool,
}

impl ReplayLog {
    /// Must be called after a call is answered, and before that call is recorded.
    pub fn record_random_seed(&mut self, instance: &dyn Instance) {
        self.entries.extend(instance.last_random_seed().map(|seed| LogEntry::Random(Box::new(seed))));
    }

    pub fn record_open(&mut self, slots: &[u32], seeds: &[u64]) {
        self.slots.add(slots);
        self.call_bytes += 12 * slots.len() + size_of::<LogEntry>();
        self.entries.push(LogEntry::Open(slots.into(), seeds.into()));
    }

    pub fn record_call(&mut self, request: PluginRequest, took: Duration) {
        if let PluginRequest::Fold(_, steps, _) = &request {
            self.partials.add(&steps.handles);
        }
        request.slots().into_iter().for_each(|slots| self.slots.touch(slots));
        (self.call_bytes, self.call_time) = (self.call_bytes + request.bytes(), self.call_time + took);
        self.entries.push(LogEntry::Call(Box::new(request)));
    }

    pub fn record_received(&mut self, handles: Vec<u32>, partials: States) {
        self.partials.add(&handles);
        self.call_bytes += partials.size() + 4 * handles.len();
        self.entries.push(LogEntry::Partials(handles, partials));
    }

    pub fn record_import(&mut self, what: Saved, numbers: &[u32]) {
        (if what == Saved::Slots { &mut self.slots } else { &mut self.partials }).add(numbers);
        self.is_incomplete = true;
    }

    /// Whether a refresh would export not many more slots than this.
    pub fn is_covered_by(&self, slots: usize) -> bool {
        4 * slots >= (self.slots.stale.len() * STATES_PER_CALL).min(self.slots.count)
            && self.partials.count == 0
    }

    /// Returns a slot's state as of the last refresh.
    pub fn exported_slot(&self, slot: u32) -> &[u8] {
        self.slots.chunks[slot as usize / STATES_PER_CALL].get(slot as usize % STATES_PER_CALL)
    }

    pub fn has_calls(&self) -> bool {
        self.is_incomplete || !self.entries.is_empty()
    }

    pub fn is_due(&self) -> bool {
        let exported = self.slots.bytes_due() + self.partials.bytes_due();
        let max_bytes = (exported * CALLS_PER_EXPORT).clamp(MIN_CALL_BYTES, MAX_CALL_BYTES.max(exported));
        self.is_incomplete
            || self.call_bytes > max_bytes
            || self.call_time > MAX_REPLAY_TIME.max(10 * self.export_time)
    }

    pub fn refresh(&mut self, instance: &mut dyn Instance) -> Result<(), Fault> {
        let began = Instant::now();
        (self.entries, self.call_bytes, self.call_time, self.is_incomplete) = Default::default();
        self.slots.refresh(|slots| instance.export_slots(slots))?;
        self.partials.refresh(|handles| instance.export_partials(handles))?;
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
