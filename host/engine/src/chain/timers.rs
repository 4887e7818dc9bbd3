//! Runs a plugin that sets timers.
//!
//! A timer that falls due between two of its key's rows fires inside the call for those rows, so that batches
//! stay whole. The others are woken from here. Sorting then puts every result where it belongs.

use std::collections::{BTreeMap, HashMap};

use contextor_model::plan::StreamId;
use contextor_model::plugin::{Answer, NO_TIME, NO_TIMER};
use contextor_model::time::{MILLISECOND, SECOND};

use super::output::Downstream;
use crate::channel::Signal;
use crate::data::batch::{self, Batch, Hidden};
use crate::data::key::{self, Key, SlotKeys};
use crate::data::order::{Rank, Stamp, TIE_OF_CLOCK, first_rank, merge_ranked};
use crate::error::Flow;
use crate::operator::containment::{Items, Request};
use crate::operator::{Collect, Operator, Outputs, Work, own_or_inherited};
use crate::runtime::timer_queue::Agenda;

/// About so many results are sorted at a time.
const ROWS_PER_STEP: usize = 1 << 15;

pub struct Timers {
    keys: SlotKeys,
    /// For each slot.
    due: Vec<i64>,
    pub agenda: Agenda,
    /// All that was due before this has fired.
    clock: i64,
    /// How far the clock moves at a time. When it jumps, as after a restart, not all results need fit in memory.
    step: i64,
}

impl Default for Timers {
    fn default() -> Self {
        Timers {
            keys: SlotKeys::default(),
            due: Vec::new(),
            agenda: Agenda::default(),
            clock: i64::MIN,
            step: SECOND,
        }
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

    pub async fn handle(
        &mut self,
        operator: &mut Operator,
        work: &mut Work,
        downstream: &mut Downstream,
    ) -> Flow {
        self.open(std::mem::take(&mut work.opened));
        if operator.node.timing.has_row_clock() {
            self.follow_rows(operator, work, downstream).await?;
        } else {
            self.follow_stream(operator, work, downstream).await?;
        }
        work.retired.iter().for_each(|retired| self.due[retired.slot as usize] = NO_TIMER);
        Ok(())
    }

    async fn follow_stream(
        &mut self,
        operator: &mut Operator,
        work: &mut Work,
        downstream: &mut Downstream,
    ) -> Flow {
        // At the end, what is due at the last instant fires too. What is due later never does.
        let last_clock = work.through.now.saturating_add((work.signal == Some(Signal::End)).into());
        // A forgotten key sees no clock past its retirement.
        let retired =
            work.retired.iter().map(|it| (it.slot, it.at.now.saturating_add(it.has_expired().into())));
        let retired: HashMap<u32, i64> = retired.collect();
        let next_row = |work: &Work| work.rows.as_ref().map_or(last_clock, |rows| rows.nows()[0]);
        loop {
            let horizon =
                self.agenda.next_due().min(next_row(work)).max(self.clock).saturating_add(self.step);
            let ready =
                work.rows.as_ref().map_or(0, |rows| rows.nows().partition_point(|now| *now <= horizon));
            let mut outputs = self.execute(operator, work, ready.min(downstream.batch_rows))?;
            let clock = next_row(work).min(horizon);
            for woken in self.due_before(clock, &retired).chunks(downstream.batch_rows) {
                let items = self.items(woken.iter().copied());
                outputs.extend(self.wake(operator, &items, items.nows())?);
            }
            self.clock = self.clock.max(clock.min(work.through.now));
            self.adapt_step(&outputs, clock == horizon);
            downstream.feed(sorted(outputs)?).await?;
            match work.rows.as_ref().map(first_rank).filter(|next| next.stamp.now <= clock) {
                None if work.rows.is_none() && clock == last_clock => return Ok(()),
                _ if !downstream.has_much() => {}
                Some(next) => downstream.hand_over(next.owned()).await?,
                None => {
                    downstream
                        .hand_over(Rank { stamp: Stamp { now: clock, sequence: 0 }, tie: 0, key: Key::new() })
                        .await?
                }
            }
        }
    }

    fn adapt_step(&mut self, outputs: &Outputs, was_the_limit: bool) {
        let rows: usize = outputs.iter().map(|(_, rows)| rows.len()).sum();
        if rows > 2 * ROWS_PER_STEP {
            self.step = MILLISECOND.max(self.step / 2);
        } else if was_the_limit && rows < ROWS_PER_STEP / 2 {
            self.step = self.step.saturating_mul(2);
        }
    }

    /// Each key's rows are its clock. Only the end of the input wakes a key that has had its last.
    async fn follow_rows(
        &mut self,
        operator: &mut Operator,
        work: &mut Work,
        downstream: &mut Downstream,
    ) -> Flow {
        while let Some(rows) = &work.rows {
            let outputs = self.execute(operator, work, rows.len().min(downstream.batch_rows))?;
            downstream.feed(outputs).await?;
            downstream.relieve(work.rows.iter()).await?;
        }
        if work.signal == Some(Signal::End) {
            let (clock, mut outputs) = (work.latest_time.saturating_add(1), Vec::new());
            let retired = work.retired.iter().map(|retired| (retired.slot, i64::MIN)).collect();
            for woken in self.due_before(clock, &retired).chunks(downstream.batch_rows) {
                let items = self.items(woken.iter().map(|(slot, _)| (*slot, work.through.now)));
                outputs.extend(self.wake(operator, &items, &vec![clock; woken.len()])?);
            }
            downstream.feed(sorted(outputs)?).await?;
        }
        Ok(())
    }

    /// One call, for up to `count` of the work's rows.
    fn execute(&mut self, operator: &mut Operator, work: &mut Work, count: usize) -> Flow<Outputs> {
        let Some(rest) = work.rows.as_ref().filter(|_| count > 0) else { return Ok(Vec::new()) };
        let rows = rest.first(count);
        let (clocks, arrivals) = match operator.node.timing.has_row_clock() {
            true => (rows.times(), rows.times()),
            false => (rows.nows(), rows.arrivals()),
        };
        let items = Items::of(&operator.call_for(&rows, rows.slots()));
        let answer = operator.ask(Request::Timed(items, clocks.into(), arrivals.into()), &rows)?;
        operator.meter.took(answer.finished());
        work.rows = rest.after(answer.finished());
        self.accept(operator, &rows.first(answer.handled), answer)
    }

    fn wake(&mut self, operator: &mut Operator, items: &Batch, clocks: &[i64]) -> Flow<Outputs> {
        let answer = operator.ask(Request::Wake(items.slots().into(), clocks.into()), items)?;
        self.accept(operator, items, answer)
    }

    /// Each slot to wake, with the clock that it is to see. `retired` has the last clock of some.
    fn due_before(&mut self, clock: i64, retired: &HashMap<u32, i64>) -> Vec<(u32, i64)> {
        let mut candidates = Vec::new();
        while let Some((_, slots)) = self.agenda.take_before(clock) {
            candidates.extend(slots);
        }
        let mut woken = Vec::new();
        for slot in candidates {
            let (due, last) = (self.due[slot as usize], retired.get(&slot).copied().unwrap_or(i64::MAX));
            if due < clock.min(last) {
                woken.push((slot, clock.min(last)));
            } else if due < last {
                self.agenda.wake_by(slot, due);
            }
        }
        woken
    }

    /// For slots, each with its place on the stream's clock.
    fn items(&self, woken: impl ExactSizeIterator<Item = (u32, i64)>) -> Batch {
        let count = woken.len();
        let (slots, clocks): (Vec<u32>, Vec<i64>) = woken.unzip();
        let (clocks, every) = (batch::times(clocks), |value| batch::counters(vec![value; count]));
        Batch::new(Vec::new(), clocks.clone(), clocks, every(Stamp::after(0).sequence))
            .with(Hidden::Key, key::column_of(slots.iter().map(|slot| self.keys.get(*slot))))
            .with(Hidden::Slot, batch::indices(slots))
            .with(Hidden::Tie, every(TIE_OF_CLOCK))
    }

    fn accept(&mut self, operator: &Operator, items: &Batch, mut answer: Answer) -> Flow<Outputs> {
        items.slots().iter().zip(&answer.pending).for_each(|(slot, due)| self.set(*slot, *due));
        for emitted in &mut answer.outputs {
            if operator.node.timing.has_row_clock() {
                // A timer's rows take its time, and stay with the item that fired it.
                let fired = std::mem::take(&mut emitted.fired);
                for table in
                    emitted.tables.iter_mut().filter(|table| table.ends.is_empty() && !fired.is_empty())
                {
                    table.times.resize(fired.len(), NO_TIME);
                    table.times = own_or_inherited(&table.times, fired.iter().copied());
                }
            }
            // Whatever a plugin claims, its rows cannot leave the span of time that this call covers.
            for (row, due) in emitted.fired.iter_mut().enumerate().filter(|(_, due)| **due != NO_TIME) {
                let cause = emitted.causes.as_ref().map_or(row, |causes| causes[row] as usize);
                *due = (*due).min(items.nows()[cause].saturating_sub(1)).max(self.clock);
            }
        }
        operator.complete(items, answer)
    }
}

/// One batch for each stream.
fn sorted(outputs: Outputs) -> Flow<Outputs> {
    let mut streams: BTreeMap<StreamId, Vec<Batch>> = BTreeMap::new();
    outputs.into_iter().for_each(|(stream, batch)| streams.entry(stream).or_default().push(batch));
    let merged =
        streams.into_iter().map(|(stream, batches)| Ok(merge_ranked(batches)?.map(|batch| (stream, batch))));
    merged.filter_map(Result::transpose).collect()
}
