//! Runs a plugin that sets timers.
//!
//! A timer that falls due between two of its key's rows fires inside the call for those rows, so that batches
//! stay whole. The others are woken from here. Sorting then puts every result where it belongs.

use std::collections::{BTreeMap, HashMap};

use contextor_model::plan::StreamId;
use contextor_model::plugin::{Answer, NO_TIME, NO_TIMER};

use super::Work;
use super::operator::{Operator, Outputs};
use crate::agenda::Agenda;
use crate::batch::{self, Batch, Hidden};
use crate::edge::Signal;
use crate::error::Flow;
use crate::guard::{Items, Request};
use crate::key::{self, Key, SlotKeys};
use crate::order::{Stamp, TIE_OF_CLOCK, merge_ranked};

pub struct Timers {
    keys: SlotKeys,
    /// For each slot.
    due: Vec<i64>,
    pub agenda: Agenda,
    /// All that was due before this has fired.
    clock: i64,
}

impl Default for Timers {
    fn default() -> Self {
        Timers { keys: SlotKeys::default(), due: Vec::new(), agenda: Agenda::default(), clock: i64::MIN }
    }
}

impl Timers {
    pub fn due(&self, slot: u32) -> Option<i64> {
        Some(self.due[slot as usize]).filter(|due| *due != NO_TIMER)
    }

    pub fn restore(&mut self, opened: Vec<(u32, Key)>, saved: impl Iterator<Item = (u32, i64)>) {
        self.open(opened);
        saved.for_each(|(slot, due)| self.set(slot, due));
    }

    fn open(&mut self, opened: Vec<(u32, Key)>) {
        self.keys.open(opened);
        self.due.resize(self.keys.len(), NO_TIMER);
    }

    fn set(&mut self, slot: u32, due: i64) {
        self.due[slot as usize] = due;
        self.agenda.wake_by(slot, due);
    }

    pub fn handle(&mut self, operator: &mut Operator, work: &mut Work, batch_rows: usize) -> Flow<Outputs> {
        self.open(std::mem::take(&mut work.opened));
        let mut outputs = Vec::new();
        while let Some(rest) = &work.rows {
            let rows = rest.first(batch_rows);
            let items = Items::of(&operator.call_for(&rows, rows.slots()));
            let answer =
                operator.ask(Request::Timed(items, rows.nows().into(), rows.arrivals().into()), &rows)?;
            operator.meter.took(answer.handled);
            work.rows = rest.after(answer.handled);
            outputs.extend(self.accept(operator, &rows.first(answer.handled), answer)?);
        }
        // At the end, what is due at the last instant fires too. What is due later never does.
        let clock = work.through.now.saturating_add((work.signal == Some(Signal::End)).into());
        for woken in self.due_before(clock, work).chunks(batch_rows) {
            let items = self.items(woken);
            let answer = operator.ask(Request::Wake(items.slots().into(), items.nows().into()), &items)?;
            outputs.extend(self.accept(operator, &items, answer)?);
        }
        work.retired.iter().for_each(|retired| self.due[retired.slot as usize] = NO_TIMER);
        self.clock = work.through.now;

        let mut streams: BTreeMap<StreamId, Vec<Batch>> = BTreeMap::new();
        outputs.into_iter().for_each(|(stream, batch)| streams.entry(stream).or_default().push(batch));
        let merged = streams
            .into_iter()
            .map(|(stream, batches)| Ok(merge_ranked(batches)?.map(|batch| (stream, batch))));
        merged.filter_map(Result::transpose).collect()
    }

    /// Each slot to wake, with the clock that it is to see: a forgotten key sees none past its retirement.
    fn due_before(&mut self, clock: i64, work: &Work) -> Vec<(u32, i64)> {
        let retired = work
            .retired
            .iter()
            .map(|retired| (retired.slot, retired.at.now.saturating_add(retired.has_expired().into())));
        let retired: HashMap<u32, i64> = retired.collect();
        let mut candidates = Vec::new();
        while let Some((_, slots)) = self.agenda.take_before(clock) {
            candidates.extend(slots);
        }
        let mut woken = Vec::new();
        for slot in candidates {
            let (due, clock) = (self.due[slot as usize], retired.get(&slot).copied().unwrap_or(clock));
            if due < clock { woken.push((slot, clock)) } else { self.agenda.wake_by(slot, due) }
        }
        woken
    }

    fn items(&self, woken: &[(u32, i64)]) -> Batch {
        let (slots, clocks): (Vec<u32>, Vec<i64>) = woken.iter().copied().unzip();
        let (clocks, every) = (batch::times(clocks), |value| batch::counters(vec![value; woken.len()]));
        Batch::new(Vec::new(), clocks.clone(), clocks, every(Stamp::after(0).sequence))
            .with(Hidden::Key, key::column_of(slots.iter().map(|slot| self.keys.get(*slot))))
            .with(Hidden::Slot, batch::indices(slots))
            .with(Hidden::Tie, every(TIE_OF_CLOCK))
    }

    fn accept(&mut self, operator: &Operator, items: &Batch, mut answer: Answer) -> Flow<Outputs> {
        items.slots().iter().zip(&answer.pending).for_each(|(slot, due)| self.set(*slot, *due));
        // Whatever a plugin claims, its rows cannot leave the span of time that this work covers.
        for emitted in &mut answer.outputs {
            for (row, due) in emitted.fired.iter_mut().enumerate().filter(|(_, due)| **due != NO_TIME) {
                let cause = emitted.causes.as_ref().map_or(row, |causes| causes[row] as usize);
                *due = (*due).min(items.nows()[cause].saturating_sub(1)).max(self.clock);
            }
        }
        operator.complete(items, answer)
    }
}
