//! All that it takes to give a new instance the state of one that broke: its last export, and the calls since.

use std::time::{Duration, Instant};

use contextor_model::plugin::{Fault, Instance};

use super::request::Request;

/// How many slots' or partials' state crosses in one call.
pub const STATES_PER_CALL: usize = 4096;

/// The calls are kept until they take so many times the room of the export, within these bounds. Then exports
/// cost about a nanosecond a row. A state beyond the upper bound is exported at twice its size.
const CALLS_PER_EXPORT: usize = 128;
const LEAST_CALL_BYTES: usize = 64 << 10;
const MOST_CALL_BYTES: usize = 2 << 20;

/// And until repeating them would take this long, or ten times as long as an export.
const LONGEST_REPLAY: Duration = Duration::from_millis(500);

enum Entry {
    Open(Vec<u32>, Vec<u64>),
    Call(Box<Request>),
    Partials(Vec<u32>, Vec<Vec<u8>>),
}

/// States numbered from 0, end to end.
#[derive(Default)]
struct States {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl States {
    fn export(
        count: u32,
        mut call: impl FnMut(&[u32]) -> Result<Vec<Vec<u8>>, Fault>,
    ) -> Result<Self, Fault> {
        let mut states = States { bytes: Vec::new(), ends: Vec::with_capacity(count as usize) };
        for first in (0..count).step_by(STATES_PER_CALL) {
            for state in call(&(first..count).take(STATES_PER_CALL).collect::<Vec<_>>())? {
                states.bytes.extend_from_slice(&state);
                states.ends.push(states.bytes.len());
            }
        }
        Ok(states)
    }

    fn import(&self, mut call: impl FnMut(&[u32], &[Vec<u8>]) -> Result<(), Fault>) -> Result<(), Fault> {
        let (mut start, mut numbers) = (0, 0..);
        self.ends.chunks(STATES_PER_CALL).try_for_each(|ends| {
            let states: Vec<Vec<u8>> =
                ends.iter().map(|end| self.bytes[std::mem::replace(&mut start, *end)..*end].into()).collect();
            call(&numbers.by_ref().take(ends.len()).collect::<Vec<_>>(), &states)
        })
    }

    fn size(&self) -> usize {
        self.bytes.len() + size_of_val(&self.ends[..])
    }
}

#[derive(Default)]
pub struct Record {
    /// How many the instance may have.
    slot_count: u32,
    handle_count: u32,
    slots: States,
    partials: States,
    export_time: Duration,
    entries: Vec<Entry>,
    call_bytes: usize,
    call_time: Duration,
    /// The instance has been given states that are not in here.
    is_incomplete: bool,
}

fn count_of(numbers: &[u32]) -> u32 {
    numbers.iter().max().map_or(0, |last| last + 1)
}

impl Record {
    pub fn note_open(&mut self, slots: &[u32], seeds: &[u64]) {
        self.slot_count = self.slot_count.max(count_of(slots));
        self.call_bytes += 12 * slots.len() + size_of::<Entry>();
        self.entries.push(Entry::Open(slots.into(), seeds.into()));
    }

    pub fn note_call(&mut self, request: Request, took: Duration) {
        if let Request::Fold(_, steps, _) = &request {
            self.handle_count = self.handle_count.max(count_of(&steps.handles));
        }
        (self.call_bytes, self.call_time) = (self.call_bytes + request.bytes(), self.call_time + took);
        self.entries.push(Entry::Call(Box::new(request)));
    }

    pub fn note_received(&mut self, handles: Vec<u32>, partials: Vec<Vec<u8>>) {
        self.handle_count = self.handle_count.max(count_of(&handles));
        self.call_bytes += partials.iter().map(|partial| partial.len() + 28).sum::<usize>();
        self.entries.push(Entry::Partials(handles, partials));
    }

    pub fn note_import(&mut self, handles: &[u32]) {
        (self.handle_count, self.is_incomplete) = (self.handle_count.max(count_of(handles)), true);
    }

    pub fn has_calls(&self) -> bool {
        self.is_incomplete || !self.entries.is_empty()
    }

    pub fn is_due(&self) -> bool {
        let exported = self.slots.size()
            + self.partials.size()
            + 16 * (self.slot_count as usize - self.slots.ends.len());
        let most_bytes =
            (exported * CALLS_PER_EXPORT).clamp(LEAST_CALL_BYTES, MOST_CALL_BYTES.max(2 * exported));
        self.is_incomplete
            || self.call_bytes > most_bytes
            || self.call_time > LONGEST_REPLAY.max(10 * self.export_time)
    }

    pub fn refresh(&mut self, instance: &mut dyn Instance) -> Result<(), Fault> {
        let (began, slot_count, handle_count) = (Instant::now(), self.slot_count, self.handle_count);
        *self = Record { slot_count, handle_count, ..Record::default() };
        self.slots = States::export(slot_count, |slots| instance.export_slots(slots))?;
        self.partials = States::export(handle_count, |handles| instance.export_partials(handles))?;
        self.export_time = began.elapsed();
        Ok(())
    }

    /// Into an instance that was just prepared.
    pub fn play(&self, instance: &mut dyn Instance) -> Result<(), Fault> {
        self.slots.import(|slots, states| instance.import_slots(slots, states))?;
        self.partials.import(|handles, partials| instance.import_partials(handles, partials))?;
        instance.mute(true);
        self.entries.iter().try_for_each(|entry| match entry {
            Entry::Open(slots, seeds) => instance.open(slots, seeds),
            Entry::Partials(handles, partials) => instance.import_partials(handles, partials),
            Entry::Call(request) => request.send(instance).map(drop),
        })?;
        instance.mute(false);
        Ok(())
    }
}
