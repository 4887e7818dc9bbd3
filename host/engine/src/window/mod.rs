//! The window operator. It assigns each key's rows to windows, and gives closed windows to the plugin, many in a call.
//!
//! `assigner` says which pane a row goes into and which window closes next, and `watermark` says when it closes.
//! `panes` keeps a key's panes, and `store` keeps their contents. `expiry` says when a key may be forgotten.

mod assigner;
mod closed;
mod expiry;
mod missed;
mod panes;
mod snapshot;
mod store;
mod watermark;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::mem::take;

use contextor_model::plan::NodePlan;
use contextor_model::window::Window;
use serde::{Deserialize, Serialize};

use self::assigner::{Assignment, Bounds, OpenWindows, PaneAssigner};
use self::closed::ClosedWindows;
pub use self::expiry::KeyExpiry;
use self::missed::MissedRows;
use self::panes::Panes;
pub use self::snapshot::{PanesSnapshot, WindowsSnapshot};
pub use self::store::LocalAggregators;
use self::store::PaneStore;
use self::watermark::{KeyWatermark, WatermarkPolicy};
use crate::channel::Signal;
use crate::data::{Batch, Cause, Key, Position, Rank, SlotKeys, TIE_OF_CLOCK, tie_at_end};
use crate::error::Result;
use crate::operator::{Output, PluginRunner, RemovedKey, WorkItem};
use crate::runtime::{RunOptions, TimerQueue};

/// A watermark that closes every window.
const CLOSE_ALL: i64 = i64::MAX;

/// One key's state. This type is part of the checkpoint format.
#[derive(Clone, Default, Serialize, Deserialize)]
struct KeyState {
    key_watermark: KeyWatermark,
    windows: OpenWindows,
}

pub struct WindowOperator {
    assigner: PaneAssigner,
    policy: WatermarkPolicy,
    store: PaneStore,
    pub keys: SlotKeys,
    /// The state of each slot.
    state: Vec<KeyState>,
    pub timer_queue: TimerQueue,
    /// The slots whose state has changed without a row. The operator takes them after each work item.
    pub woken: Vec<u32>,
    closed: ClosedWindows,
    missed: MissedRows,
    batch_rows: usize,
}

/// What the operator works with while it processes one work item.
struct BatchContext<'a, O> {
    runner: &'a mut PluginRunner,
    output: &'a mut O,
    rows: Option<Batch>,
    /// The rows that have been assigned to panes since the last call to the plugin.
    assigned: std::ops::Range<usize>,
    /// The time to use in place of the stream clock, if that clock says nothing of the rows' times.
    row_clock: Option<i64>,
}

impl WindowOperator {
    pub fn new(
        node: &NodePlan,
        window: &Window,
        local: Option<LocalAggregators>,
        options: RunOptions,
    ) -> Self {
        let assigner = PaneAssigner::new(window, !node.setup.key.is_empty(), node.timing.ends);
        WindowOperator {
            store: PaneStore::new(node, assigner.sorts_by_time(), local, options),
            assigner,
            policy: WatermarkPolicy::new(window, node.inputs.len(), node.timing),
            keys: SlotKeys::default(),
            state: Vec::new(),
            timer_queue: TimerQueue::default(),
            woken: Vec::new(),
            closed: ClosedWindows::default(),
            missed: MissedRows::default(),
            batch_rows: options.batch_rows,
        }
    }

    /// After a swap, an input that had ended may go on. An input that does not will signal its end again.
    pub fn reopen_inputs(&mut self) {
        self.policy.reopen();
    }

    pub fn pane_count(&self) -> usize {
        self.store.pane_count()
    }

    pub async fn process_batch(
        &mut self,
        runner: &mut PluginRunner,
        work: &mut WorkItem,
        output: &mut impl Output,
    ) -> Result {
        let opened: Vec<u32> = work.opened.iter().map(|(slot, _)| *slot).collect();
        self.open(&runner.node, take(&mut work.opened), 0)?;
        opened.into_iter().for_each(|slot| self.schedule_next(slot, i64::MIN));
        let (expired, evicted): (Vec<RemovedKey>, Vec<RemovedKey>) =
            work.removed.iter().partition(|removed| removed.has_expired());
        for RemovedKey { slot, at, .. } in expired {
            self.state[slot as usize].key_watermark.expire_at(at.now);
            self.timer_queue.register(slot, at.now);
        }
        let mut evicted = evicted.into_iter().peekable();
        let row_clock = runner.node.timing.has_row_clock().then_some(i64::MIN);
        let cx = &mut BatchContext { runner, output, rows: work.rows.clone(), assigned: 0..0, row_clock };

        if let Some(rows) = &work.rows {
            cx.runner.meter.add_rows_in(rows.len());
            self.store.begin(&cx.runner.node, rows);
            let columns = RowColumns::of(rows);
            while cx.assigned.end < rows.len() {
                let first = cx.assigned.end;
                let comes_first = |removed: &RemovedKey| {
                    let Cause { position, tie, .. } = columns.cause(first);
                    (removed.at, removed.tie) < (position, tie)
                };
                while let Some(removed) = evicted.next_if(comes_first) {
                    self.evict(removed, cx).await?;
                }
                if self.timer_queue.has_due_before(columns.stream_times[first]) {
                    self.fire_timers_before(columns.stream_times[first], cx).await?;
                }
                if self.policy.carries() {
                    self.carry_up_to(&columns, first, cx).await?;
                }
                let end =
                    if self.policy.carries() || evicted.peek().is_some() { first + 1 } else { rows.len() };
                if let Some(watermark) = self.assign_rows(&columns, &mut cx.assigned, end)? {
                    let last = cx.assigned.end - 1;
                    self.handle_watermark(columns.slots[last], watermark, columns.cause(last), cx).await?;
                    self.schedule_next(columns.slots[last], watermark);
                }
            }
        }
        for removed in evicted {
            self.evict(removed, cx).await?;
        }
        self.fire_timers_before(work.frontier.now, cx).await?;
        cx.row_clock = cx.row_clock.map(|_| work.latest_time);
        match work.signal {
            Some(Signal::InputEnded(input)) => self.end_inputs(input..input + 1, work.frontier, cx).await?,
            Some(Signal::End) => self.end_inputs(0..usize::MAX, work.frontier, cx).await?,
            Some(Signal::Barrier | Signal::Stop) | None => {}
        }
        if work.signal.is_some_and(Signal::triggers_snapshot) {
            self.store.gather();
        }
        self.call(cx).await
    }

    fn open(&mut self, node: &NodePlan, opened: Vec<(u32, Key)>, resumed_at: i64) -> Result {
        self.store.open(node, &opened, resumed_at)?;
        self.keys.open(opened);
        self.state.resize_with(self.keys.len(), KeyState::default);
        Ok(())
    }

    /// Assigns the rows that follow `assigned`, up to `end` or until a timer is due. It also stops after a row that
    /// closes a window, and then returns the watermark of that row's key.
    ///
    /// Most rows go no further than this loop. It is not async, so that its variables stay in registers.
    #[inline(never)]
    fn assign_rows(
        &mut self,
        columns: &RowColumns,
        assigned: &mut std::ops::Range<usize>,
        end: usize,
    ) -> Result<Option<i64>> {
        loop {
            let row = assigned.end;
            assigned.end += 1;
            let (slot, stored) = (columns.slots[row], columns.stored(row, row - assigned.start));
            if !self.assign(slot, stored) && self.policy.carries() {
                self.carry_from(slot, stored, columns.cause(row))?;
            }
            let watermark = self.observe(columns, row);
            if self.has_due(slot, watermark) {
                return Ok(Some(watermark));
            }
            self.schedule_next(slot, watermark);
            if row + 1 == end || self.timer_queue.has_due_before(columns.stream_times[row + 1]) {
                return Ok(None);
            }
        }
    }

    /// Adds a row to its pane. Returns whether the row is in any window.
    #[inline(always)]
    fn assign(&mut self, slot: u32, row: store::Row) -> bool {
        let windows = &mut self.state[slot as usize].windows;
        let pane = match self.assigner.assign(windows, row.time, &mut self.store) {
            Assignment::In(pane) => Some(pane),
            Assignment::Missed { pane, missed } => {
                let needed =
                    missed.and_then(|last| self.policy.lateness_to_keep(windows.closed_before, last));
                self.missed.note(row.row, pane.is_some(), missed.is_some(), needed);
                pane
            }
        };
        pane.inspect(|pane| windows.panes.add(*pane, row, &mut self.store)).is_some()
    }

    /// Advances the key's watermark by a row, and returns the watermark.
    #[inline(always)]
    fn observe(&mut self, columns: &RowColumns, row: usize) -> i64 {
        let key_watermark = &mut self.state[columns.slots[row] as usize].key_watermark;
        let (time, arrival, upstream) =
            (columns.times[row], columns.arrivals[row], columns.upstream.get(row).copied());
        self.policy.observe(key_watermark, columns.input(row), time, arrival, upstream);
        self.policy.watermark(key_watermark, columns.stream_times[row])
    }

    /// Closes the windows that end before a row, while the key's previous value is still its last.
    async fn carry_up_to(
        &mut self,
        columns: &RowColumns<'_>,
        row: usize,
        cx: &mut BatchContext<'_, impl Output>,
    ) -> Result {
        let (slot, time, cause) = (columns.slots[row], columns.times[row], columns.cause(row));
        let watermark = self.observe(columns, row);
        if self.policy.is_break(self.state[slot as usize].windows.latest, time) {
            self.end_of_input_for(slot, cx.row_clock.unwrap_or(cause.position.now));
        }
        self.handle_watermark(slot, watermark, cause, cx).await?;
        let KeyState { key_watermark, windows } = &mut self.state[slot as usize];
        key_watermark.note_lag(cause.position.now.saturating_sub(time), time < windows.closed_before);
        (windows.latest, windows.closed_before, windows.known_until) =
            (windows.latest.max(time), windows.closed_before.max(watermark), None);
        Ok(())
    }

    /// Gives the plugin a row that is in no window, since its values stand in the next window.
    fn carry_from(&mut self, slot: u32, row: store::Row, cause: Cause) -> Result {
        let mut alone = Panes::default();
        alone.insert(0, 0, 0, row.time, &mut self.store);
        alone.add(0, row, &mut self.store);
        alone.report(1, 1, &mut self.store)?;
        self.closed.push(slot, Bounds::of_carried_row(row.time), cause, Some(i64::MIN));
        Ok(())
    }

    /// Makes the windows that close next carry the key's last value only as far as `now`.
    fn end_of_input_for(&mut self, slot: u32, now: i64) {
        let KeyState { key_watermark, windows } = &mut self.state[slot as usize];
        let is_carried = self.policy.carries() && windows.latest != i64::MIN;
        windows.known_until = is_carried.then(|| self.policy.known_until(key_watermark, windows.latest, now));
    }

    #[inline(always)]
    fn has_due(&mut self, slot: u32, watermark: i64) -> bool {
        self.assigner.has_due(&mut self.state[slot as usize].windows, watermark, &mut self.store)
    }

    /// Records that the key's windows have closed up to `watermark`, and registers the key's next timer.
    #[inline(always)]
    fn schedule_next(&mut self, slot: u32, watermark: i64) {
        let KeyState { key_watermark, windows } = &mut self.state[slot as usize];
        if watermark != CLOSE_ALL {
            windows.closed_before = windows.closed_before.max(watermark);
        }
        if let Some(due) = self.policy.next_due(key_watermark, self.assigner.next_end(windows)) {
            self.timer_queue.register(slot, due);
        }
    }

    async fn fire_timers_before(&mut self, now: i64, cx: &mut BatchContext<'_, impl Output>) -> Result {
        while let Some((due, mut slots)) = self.timer_queue.pop_before(now) {
            slots.sort_unstable_by_key(|slot| self.keys.get(*slot));
            self.woken.extend(&slots);
            for slot in slots {
                let watermark = self.policy.on_timer(&mut self.state[slot as usize].key_watermark, due);
                let cause = Cause::without_row(Position::after(due), TIE_OF_CLOCK);
                self.handle_watermark(slot, watermark, cause, cx).await?;
                match self.state[slot as usize].key_watermark.has_expired_by(due) {
                    true => self.forget(slot, cause, cx).await?,
                    false => self.schedule_next(slot, watermark),
                }
            }
        }
        Ok(())
    }

    async fn evict(
        &mut self,
        RemovedKey { slot, at, tie }: RemovedKey,
        cx: &mut BatchContext<'_, impl Output>,
    ) -> Result {
        self.fire_timers_before(at.now, cx).await?;
        self.forget(slot, Cause::without_row(at, tie), cx).await
    }

    /// Removes a key. Its open windows are emitted, not lost.
    async fn forget(&mut self, slot: u32, cause: Cause, cx: &mut BatchContext<'_, impl Output>) -> Result {
        self.end_of_input_for(slot, cx.row_clock.unwrap_or(cause.position.now));
        self.handle_watermark(slot, CLOSE_ALL, cause, cx).await?;
        take(&mut self.state[slot as usize]).windows.discard(&mut self.store);
        Ok(())
    }

    /// Closes the windows that only these inputs held open, across all keys in order of time.
    async fn end_inputs(
        &mut self,
        inputs: std::ops::Range<usize>,
        position: Position,
        cx: &mut BatchContext<'_, impl Output>,
    ) -> Result {
        self.policy.end(inputs);
        let mut slots: Vec<u32> = (0..self.state.len() as u32).collect();
        slots.sort_unstable_by_key(|slot| self.keys.get(*slot));
        self.woken.extend(&slots);
        let watermarks: Vec<i64> = slots
            .iter()
            .map(|slot| self.policy.watermark(&self.state[*slot as usize].key_watermark, position.now))
            .collect();
        for (slot, _) in slots.iter().zip(&watermarks).filter(|(_, watermark)| **watermark == CLOSE_ALL) {
            self.end_of_input_for(*slot, cx.row_clock.unwrap_or(position.now));
        }
        let next = |this: &mut Self, index: usize| {
            let is_due = this.has_due(slots[index], watermarks[index]);
            let closes_at = this.state[slots[index] as usize].windows.closes_at;
            is_due.then(|| Reverse((tie_at_end(closes_at), index)))
        };
        let mut queue: BinaryHeap<_> = (0..slots.len()).filter_map(|index| next(self, index)).collect();
        while let Some(Reverse((tie, index))) = queue.pop() {
            self.close_next(slots[index], CLOSE_ALL, Cause::without_row(position, tie), cx).await?;
            queue.extend(next(self, index));
        }
        self.state.iter_mut().for_each(|state| state.windows.known_until = None);
        slots.iter().zip(&watermarks).for_each(|(slot, watermark)| self.schedule_next(*slot, *watermark));
        Ok(())
    }

    /// Closes the windows of one key that end before its `watermark`.
    async fn handle_watermark(
        &mut self,
        slot: u32,
        watermark: i64,
        cause: Cause,
        cx: &mut BatchContext<'_, impl Output>,
    ) -> Result {
        while self.has_due(slot, watermark) {
            self.close_next(slot, watermark, cause, cx).await?;
        }
        Ok(())
    }

    async fn close_next(
        &mut self,
        slot: u32,
        watermark: i64,
        cause: Cause,
        cx: &mut BatchContext<'_, impl Output>,
    ) -> Result {
        let bounds = self.assigner.close(&mut self.state[slot as usize].windows, &mut self.store)?;
        let complete_before = if watermark == CLOSE_ALL { i64::MIN } else { watermark };
        let upstream =
            self.assigner.is_closed_by_time().then(|| complete_before.max(bounds.time.saturating_add(1)));
        self.closed.push(slot, bounds, cause, upstream);
        if self.closed.len() >= self.batch_rows || self.store.is_call_full() {
            self.call(cx).await?;
            let rank =
                Rank { position: cause.position, tie: cause.tie, key: Key::from_slice(self.keys.get(slot)) };
            cx.output.flush_before(rank).await?;
        }
        Ok(())
    }

    async fn call(&mut self, cx: &mut BatchContext<'_, impl Output>) -> Result {
        let assigned = cx.rows.as_ref().map(|rows| rows.slice(cx.assigned.start, cx.assigned.len()));
        cx.assigned.start = cx.assigned.end;
        let windows = self.closed.take(&self.keys);
        let mut outputs = match self.store.call(cx.runner, assigned.as_ref(), &windows).await? {
            Some(answer) => cx.runner.complete(&windows, answer)?,
            None => Vec::new(),
        };
        if let Some(rows) = &cx.rows {
            outputs.extend(self.missed.take(cx.runner, rows)?);
        }
        cx.output.collect(outputs).await
    }
}

/// A batch's hidden columns, looked up once.
struct RowColumns<'a> {
    slots: &'a [u32],
    times: &'a [i64],
    stream_times: &'a [i64],
    arrivals: &'a [i64],
    /// For the columns that are read only when a window closes.
    batch: &'a Batch,
    inputs: &'a [u32],
    upstream: &'a [i64],
}

impl<'a> RowColumns<'a> {
    fn of(rows: &'a Batch) -> Self {
        RowColumns {
            slots: rows.slots(),
            times: rows.times(),
            stream_times: rows.stream_times(),
            arrivals: rows.arrivals(),
            batch: rows,
            inputs: rows.inputs(),
            upstream: rows.upstream_watermarks(),
        }
    }

    #[inline]
    fn input(&self, row: usize) -> usize {
        self.inputs.get(row).map_or(0, |input| *input as usize)
    }

    #[inline]
    fn stored(&self, row: usize, row_in_call: usize) -> store::Row {
        store::Row { row, row_in_call, time: self.times[row] }
    }

    #[inline]
    fn cause(&self, row: usize) -> Cause {
        let (now, sequence) = self.batch.position(row);
        Cause { position: Position { now, sequence }, tie: self.batch.tie(row), arrival: self.arrivals[row] }
    }
}
