//! The operator for a plugin that sets timers.
//!
//! A timer that falls due between two rows of its key fires inside the call for those rows, so batches stay whole.
//! Other timers fire in calls to `wake`. The results of both kinds of call are then merged by rank.

use std::collections::{BTreeMap, HashMap};
use std::mem::take;

use contextor_model::plan::StreamId;
use contextor_model::plugin::{Answer, NO_TIME, NO_TIMER};
use contextor_model::time::{MILLISECOND, SECOND};

use super::output::ChainOutput;
use crate::channel::Signal;
use crate::data::{
    Batch, Hidden, Key, Position, Rank, SlotKeys, TIE_OF_CLOCK, batch, first_rank, key, merge_ranked,
};
use crate::error::Result;
use crate::operator::{Output, Outputs, PluginRequest, PluginRunner, WorkItem, own_or_inherited};
use crate::runtime::TimerQueue;

/// About this many results are sorted at a time.
const ROWS_PER_STEP: usize = 1 << 15;

pub struct TimerOperator {
    pub keys: SlotKeys,
    /// The slots whose timers have fired without a row. The operator takes them after each work item.
    pub woken: Vec<u32>,
    /// When each slot's timer is due.
    due: Vec<i64>,
    pub timer_queue: TimerQueue,
    /// Every timer that was due before this time has fired.
    clock: i64,
    /// How far `clock` moves at a time. This bounds the results in memory when the stream clock jumps.
    step: i64,
}

impl Default for TimerOperator {
    fn default() -> Self {
        TimerOperator {
            keys: SlotKeys::default(),
            woken: Vec::new(),
            due: Vec::new(),
            timer_queue: TimerQueue::default(),
            clock: i64::MIN,
            step: SECOND,
        }
    }
}

impl TimerOperator {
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
        self.timer_queue.register(slot, due);
    }

    pub async fn process_batch(
        &mut self,
        runner: &mut PluginRunner,
        work: &mut WorkItem,
        output: &mut ChainOutput,
    ) -> Result {
        self.open(take(&mut work.opened));
        if runner.node.timing.has_row_clock() {
            self.follow_rows(runner, work, output).await?;
        } else {
            self.follow_stream(runner, work, output).await?;
        }
        work.removed.iter().for_each(|removed| self.due[removed.slot as usize] = NO_TIMER);
        Ok(())
    }

    async fn follow_stream(
        &mut self,
        runner: &mut PluginRunner,
        work: &mut WorkItem,
        output: &mut ChainOutput,
    ) -> Result {
        // At the end of the input, timers that are due at its last instant fire too. Later timers never fire.
        let last_clock = work.frontier.now.saturating_add((work.signal == Some(Signal::End)).into());
        // The timers of a removed key fire only up to the time of its removal.
        let removed =
            work.removed.iter().map(|it| (it.slot, it.at.now.saturating_add(it.has_expired().into())));
        let removed: HashMap<u32, i64> = removed.collect();
        let next_row = |work: &WorkItem| work.rows.as_ref().map_or(last_clock, |rows| rows.stream_times()[0]);
        loop {
            let horizon =
                self.timer_queue.next_due().min(next_row(work)).max(self.clock).saturating_add(self.step);
            let ready = work
                .rows
                .as_ref()
                .map_or(0, |rows| rows.stream_times().partition_point(|now| *now <= horizon));
            let mut outputs = self.execute(runner, work, ready.min(output.batch_rows))?;
            let clock = next_row(work).min(horizon);
            for woken in self.due_before(clock, &removed).chunks(output.batch_rows) {
                let items = self.items(woken.iter().copied());
                outputs.extend(self.wake(runner, &items, items.stream_times())?);
            }
            self.clock = self.clock.max(clock.min(work.frontier.now));
            self.adapt_step(&outputs, clock == horizon);
            output.collect(sorted(outputs)?).await?;
            match work.rows.as_ref().map(first_rank).filter(|next| next.position.now <= clock) {
                None if work.rows.is_none() && clock == last_clock => return Ok(()),
                _ if !output.is_full() => {}
                Some(next) => output.flush_before(next.owned()).await?,
                None => {
                    let position = Position { now: clock, sequence: 0 };
                    output.flush_before(Rank { position, tie: 0, key: Key::new() }).await?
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

    /// Each key's rows act as its clock. After a key's last row, only the end of the input fires its timer.
    async fn follow_rows(
        &mut self,
        runner: &mut PluginRunner,
        work: &mut WorkItem,
        output: &mut ChainOutput,
    ) -> Result {
        while let Some(rows) = &work.rows {
            let outputs = self.execute(runner, work, rows.len().min(output.batch_rows))?;
            output.collect(outputs).await?;
            output.flush_if_full(work.rows.iter()).await?;
        }
        if work.signal == Some(Signal::End) {
            let (clock, mut outputs) = (work.latest_time.saturating_add(1), Vec::new());
            let removed = work.removed.iter().map(|removed| (removed.slot, i64::MIN)).collect();
            for woken in self.due_before(clock, &removed).chunks(output.batch_rows) {
                let items = self.items(woken.iter().map(|(slot, _)| (*slot, work.frontier.now)));
                outputs.extend(self.wake(runner, &items, &vec![clock; woken.len()])?);
            }
            output.collect(sorted(outputs)?).await?;
        }
        Ok(())
    }

    /// Calls the plugin once, with up to `count` rows from the front of `work`.
    fn execute(&mut self, runner: &mut PluginRunner, work: &mut WorkItem, count: usize) -> Result<Outputs> {
        let Some(rest) = work.rows.as_ref().filter(|_| count > 0) else { return Ok(Vec::new()) };
        let rows = rest.first(count);
        let (clocks, arrivals) = match runner.node.timing.has_row_clock() {
            true => (rows.times(), rows.times()),
            false => (rows.stream_times(), rows.arrivals()),
        };
        let items = runner.items_of(&rows);
        let answer = runner.call(PluginRequest::Timed(items, clocks.into(), arrivals.into()), &rows)?;
        runner.meter.add_rows_in(answer.finished());
        work.rows = rest.after(answer.finished());
        self.accept(runner, &rows.first(answer.handled), answer)
    }

    fn wake(&mut self, runner: &mut PluginRunner, items: &Batch, clocks: &[i64]) -> Result<Outputs> {
        self.woken.extend(items.slots());
        let answer = runner.call(PluginRequest::Wake(items.slots().into(), clocks.into()), items)?;
        self.accept(runner, items, answer)
    }

    /// Returns each slot to wake, with the clock to tell it. `removed` has the last clock of each removed key.
    fn due_before(&mut self, clock: i64, removed: &HashMap<u32, i64>) -> Vec<(u32, i64)> {
        let mut candidates = Vec::new();
        while let Some((_, slots)) = self.timer_queue.pop_before(clock) {
            candidates.extend(slots);
        }
        let mut woken = Vec::new();
        for slot in candidates {
            let (due, last) = (self.due[slot as usize], removed.get(&slot).copied().unwrap_or(i64::MAX));
            if due < clock.min(last) {
                woken.push((slot, clock.min(last)));
            } else if due < last {
                self.timer_queue.register(slot, due);
            }
        }
        woken
    }

    /// Returns a batch with an item for each woken slot, at the given time on the stream clock.
    fn items(&self, woken: impl ExactSizeIterator<Item = (u32, i64)>) -> Batch {
        let count = woken.len();
        let (slots, clocks): (Vec<u32>, Vec<i64>) = woken.unzip();
        let (clocks, every) = (batch::times(clocks), |value| batch::counters(vec![value; count]));
        Batch::new(Vec::new(), clocks.clone(), clocks, every(Position::after(0).sequence))
            .with(Hidden::Key, key::column_of(slots.iter().map(|slot| self.keys.get(*slot))))
            .with(Hidden::Slot, batch::indices(slots))
            .with(Hidden::Tie, every(TIE_OF_CLOCK))
    }

    fn accept(&mut self, runner: &PluginRunner, items: &Batch, mut answer: Answer) -> Result<Outputs> {
        items.slots().iter().zip(&answer.pending).for_each(|(slot, due)| self.set(*slot, *due));
        for emitted in &mut answer.outputs {
            if runner.node.timing.has_row_clock() {
                // A timer's rows get the timer's time, but keep the position of the item that fired it.
                let fired = take(&mut emitted.fired);
                for table in
                    emitted.tables.iter_mut().filter(|table| table.ends.is_empty() && !fired.is_empty())
                {
                    table.times.resize(fired.len(), NO_TIME);
                    table.times = own_or_inherited(take(&mut table.times), fired.iter().copied());
                }
            }
            // Whatever time the plugin claims, its rows must stay within the span that this call covers.
            for (row, due) in emitted.fired.iter_mut().enumerate().filter(|(_, due)| **due != NO_TIME) {
                let cause = emitted.causes.as_ref().map_or(row, |causes| causes[row] as usize);
                *due = (*due).min(items.stream_times()[cause].saturating_sub(1)).max(self.clock);
            }
        }
        runner.complete(items, answer)
    }
}

/// Merges the batches of each stream into one, by rank.
fn sorted(outputs: Outputs) -> Result<Outputs> {
    let mut streams: BTreeMap<StreamId, Vec<Batch>> = BTreeMap::new();
    outputs.into_iter().for_each(|(stream, batch)| streams.entry(stream).or_default().push(batch));
    let merged =
        streams.into_iter().map(|(stream, batches)| Ok(merge_ranked(batches)?.map(|batch| (stream, batch))));
    merged.filter_map(Result::transpose).collect()
}
