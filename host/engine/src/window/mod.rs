//! Cuts each key's rows into windows, and hands the closed ones to the plugin, many in a call.
//!
//! `cut` says which pane a row goes into and which window closes next, `clock` says when, `panes` keeps a
//! key's panes, and `store` keeps what is in them.

mod assigner;
mod closed;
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

use self::assigner::{Bounds, Cutter, OpenWindows, Placement};
use self::closed::Closed;
use self::missed::Strays;
use self::panes::Panes;
pub use self::snapshot::{SavedPanes, SavedWindows};
pub use self::store::Folders;
use self::store::Store;
use self::watermark::{KeyClock, Timekeeper};
use crate::channel::Signal;
use crate::data::batch::Batch;
use crate::data::key::{Key, SlotKeys};
use crate::data::order::{Cause, Rank, Stamp, TIE_OF_CLOCK, tie_at_end};
use crate::error::Flow;
use crate::operator::{Collect, Operator, Retired, Work};
use crate::runtime::options::RunOptions;
use crate::runtime::timer_queue::Agenda;

/// A limit that every window ends before.
const CLOSE_ALL: i64 = i64::MAX;

/// It goes into checkpoints as it is.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Keyed {
    clock: KeyClock,
    windows: OpenWindows,
}

pub struct Windower {
    cutter: Cutter,
    timekeeper: Timekeeper,
    store: Store,
    keys: SlotKeys,
    /// For each slot.
    keyed: Vec<Keyed>,
    pub agenda: Agenda,
    closed: Closed,
    strays: Strays,
    batch_rows: usize,
}

/// One work's surroundings.
struct Turn<'a, O> {
    operator: &'a mut Operator,
    downstream: &'a mut O,
    rows: Option<Batch>,
    /// The rows that have been placed since the last call.
    placed: std::ops::Range<usize>,
    /// If the stream's clock says nothing of the rows' times: the time that stands for it.
    row_clock: Option<i64>,
}

impl Windower {
    pub fn new(node: &NodePlan, window: &Window, folders: Option<Folders>, options: RunOptions) -> Self {
        let cutter = Cutter::new(window, !node.setup.key.is_empty(), node.timing.ends);
        Windower {
            store: Store::new(node, cutter.sorts_by_time(), folders, options),
            cutter,
            timekeeper: Timekeeper::new(window, node.inputs.len(), node.timing),
            keys: SlotKeys::default(),
            keyed: Vec::new(),
            agenda: Agenda::default(),
            closed: Closed::default(),
            strays: Strays::default(),
            batch_rows: options.batch_rows,
        }
    }

    /// In another plan, inputs that had ended may go on. Those that do not will say so again.
    pub fn reopen_inputs(&mut self) {
        self.timekeeper.reopen();
    }

    pub async fn handle(
        &mut self,
        operator: &mut Operator,
        work: &mut Work,
        downstream: &mut impl Collect,
    ) -> Flow {
        let opened: Vec<u32> = work.opened.iter().map(|(slot, _)| *slot).collect();
        self.open(&operator.node, take(&mut work.opened), 0)?;
        opened.into_iter().for_each(|slot| self.settle(slot, i64::MIN));
        let (expired, evicted): (Vec<Retired>, Vec<Retired>) =
            work.retired.iter().partition(|retired| retired.has_expired());
        for Retired { slot, at, .. } in expired {
            self.keyed[slot as usize].clock.expire_at(at.now);
            self.agenda.wake_by(slot, at.now);
        }
        let mut evicted = evicted.into_iter().peekable();
        let row_clock = operator.node.timing.has_row_clock().then_some(i64::MIN);
        let turn = &mut Turn { operator, downstream, rows: work.rows.clone(), placed: 0..0, row_clock };

        if let Some(rows) = &work.rows {
            turn.operator.meter.took(rows.len());
            self.store.begin(&turn.operator.node, rows);
            let columns = RowColumns::of(rows);
            for row in 0..rows.len() {
                let (slot, cause) = (columns.slots[row], columns.cause(row));
                while let Some(retired) = evicted.next_if(|it| (it.at, it.tie) < (cause.stamp, cause.tie)) {
                    self.evict(retired, turn).await?;
                }
                if self.agenda.has_due_before(cause.stamp.now) {
                    self.wake_before(cause.stamp.now, turn).await?;
                }
                if self.timekeeper.carries() {
                    self.carry_up_to(&columns, row, turn).await?;
                }
                turn.placed.end = row + 1;
                let stored = columns.stored(row, row - turn.placed.start);
                if !self.place(slot, stored) && self.timekeeper.carries() {
                    self.carry_from(slot, stored, cause)?;
                }
                let limit = self.observe(&columns, row);
                if self.has_due(slot, limit) {
                    self.close_before(slot, limit, cause, turn).await?;
                }
                self.settle(slot, limit);
            }
        }
        for retired in evicted {
            self.evict(retired, turn).await?;
        }
        self.wake_before(work.through.now, turn).await?;
        turn.row_clock = turn.row_clock.map(|_| work.latest_time);
        match work.signal {
            Some(Signal::InputEnded(input)) => self.end_inputs(input..input + 1, work.through, turn).await?,
            Some(Signal::End) => self.end_inputs(0..usize::MAX, work.through, turn).await?,
            Some(Signal::Barrier | Signal::Stop) | None => {}
        }
        if work.signal.is_some_and(Signal::is_cut) {
            self.store.gather();
        }
        self.call(turn).await
    }

    fn open(&mut self, node: &NodePlan, opened: Vec<(u32, Key)>, resumed_at: i64) -> Flow {
        self.store.open(node, &opened, resumed_at)?;
        self.keys.open(opened);
        self.keyed.resize_with(self.keys.len(), Keyed::default);
        Ok(())
    }

    /// Says whether the row is in any window.
    #[inline]
    fn place(&mut self, slot: u32, row: store::Row) -> bool {
        let windows = &mut self.keyed[slot as usize].windows;
        let pane = match self.cutter.place(windows, row.time, &mut self.store) {
            Placement::In(pane) => Some(pane),
            Placement::Stray { pane, missed } => {
                let needed = missed.and_then(|last| self.timekeeper.lateness_to_keep(windows.sealed, last));
                self.strays.note(row.row, pane.is_some(), missed.is_some(), needed);
                pane
            }
        };
        pane.inspect(|pane| windows.panes.add(*pane, row, &mut self.store)).is_some()
    }

    /// Returns the time before which the key's windows are now to close.
    #[inline]
    fn observe(&mut self, columns: &RowColumns, row: usize) -> i64 {
        let clock = &mut self.keyed[columns.slots[row] as usize].clock;
        let (time, arrival, forwarded) =
            (columns.times[row], columns.arrivals[row], columns.forwarded.get(row).copied());
        self.timekeeper.observe(clock, columns.input(row), time, arrival, forwarded);
        self.timekeeper.limit(clock, columns.nows[row])
    }

    /// Reports the windows that end before a row, while the value before it is still the last.
    async fn carry_up_to(
        &mut self,
        columns: &RowColumns<'_>,
        row: usize,
        turn: &mut Turn<'_, impl Collect>,
    ) -> Flow {
        let (slot, time, cause) = (columns.slots[row], columns.times[row], columns.cause(row));
        let limit = self.observe(columns, row);
        if self.timekeeper.is_break(self.keyed[slot as usize].windows.latest, time) {
            self.end_of_input_for(slot, turn.row_clock.unwrap_or(cause.stamp.now));
        }
        self.close_before(slot, limit, cause, turn).await?;
        let Keyed { clock, windows } = &mut self.keyed[slot as usize];
        clock.note_lag(cause.stamp.now.saturating_sub(time), time < windows.sealed);
        (windows.latest, windows.sealed, windows.known_until) =
            (windows.latest.max(time), windows.sealed.max(limit), None);
        Ok(())
    }

    /// Gives the plugin a row that is in no window, since its values stand in the next.
    fn carry_from(&mut self, slot: u32, row: store::Row, cause: Cause) -> Flow {
        let mut alone = Panes::default();
        alone.insert(0, 0, 0, row.time, &mut self.store);
        alone.add(0, row, &mut self.store);
        alone.report(1, 1, &mut self.store)?;
        self.closed.push(slot, Bounds::of_carried_row(row.time), cause, Some(i64::MIN));
        Ok(())
    }

    /// The windows that close next carry the key's last value only as far as `now`.
    fn end_of_input_for(&mut self, slot: u32, now: i64) {
        let Keyed { clock, windows } = &mut self.keyed[slot as usize];
        let is_carried = self.timekeeper.carries() && windows.latest != i64::MIN;
        windows.known_until = is_carried.then(|| self.timekeeper.known_until(clock, windows.latest, now));
    }

    #[inline]
    fn has_due(&mut self, slot: u32, limit: i64) -> bool {
        self.cutter.has_due(&mut self.keyed[slot as usize].windows, limit, &mut self.store)
    }

    /// After a key's windows have closed up to `limit`.
    #[inline]
    fn settle(&mut self, slot: u32, limit: i64) {
        let Keyed { clock, windows } = &mut self.keyed[slot as usize];
        if limit != CLOSE_ALL {
            windows.sealed = windows.sealed.max(limit);
        }
        if let Some(due) = self.timekeeper.next_due(clock, self.cutter.next_end(windows)) {
            self.agenda.wake_by(slot, due);
        }
    }

    async fn wake_before(&mut self, now: i64, turn: &mut Turn<'_, impl Collect>) -> Flow {
        while let Some((due, mut slots)) = self.agenda.take_before(now) {
            slots.sort_unstable_by_key(|slot| self.keys.get(*slot));
            for slot in slots {
                let limit = self.timekeeper.pass(&mut self.keyed[slot as usize].clock, due);
                let cause = Cause::without_row(Stamp::after(due), TIE_OF_CLOCK);
                self.close_before(slot, limit, cause, turn).await?;
                match self.keyed[slot as usize].clock.has_expired_by(due) {
                    true => self.forget(slot, cause, turn).await?,
                    false => self.settle(slot, limit),
                }
            }
        }
        Ok(())
    }

    async fn evict(&mut self, Retired { slot, at, tie }: Retired, turn: &mut Turn<'_, impl Collect>) -> Flow {
        self.wake_before(at.now, turn).await?;
        self.forget(slot, Cause::without_row(at, tie), turn).await
    }

    /// Its open windows are emitted, not lost.
    async fn forget(&mut self, slot: u32, cause: Cause, turn: &mut Turn<'_, impl Collect>) -> Flow {
        self.end_of_input_for(slot, turn.row_clock.unwrap_or(cause.stamp.now));
        self.close_before(slot, CLOSE_ALL, cause, turn).await?;
        take(&mut self.keyed[slot as usize]).windows.discard(&mut self.store);
        Ok(())
    }

    /// Closes what only these inputs held open, across all keys in order of time.
    async fn end_inputs(
        &mut self,
        inputs: std::ops::Range<usize>,
        stamp: Stamp,
        turn: &mut Turn<'_, impl Collect>,
    ) -> Flow {
        self.timekeeper.end(inputs);
        let mut slots: Vec<u32> = (0..self.keyed.len() as u32).collect();
        slots.sort_unstable_by_key(|slot| self.keys.get(*slot));
        let limits: Vec<i64> = slots
            .iter()
            .map(|slot| self.timekeeper.limit(&self.keyed[*slot as usize].clock, stamp.now))
            .collect();
        for (slot, _) in slots.iter().zip(&limits).filter(|(_, limit)| **limit == CLOSE_ALL) {
            self.end_of_input_for(*slot, turn.row_clock.unwrap_or(stamp.now));
        }
        let next = |windower: &mut Self, place: usize| {
            let is_due = windower.has_due(slots[place], limits[place]);
            let closes_at = windower.keyed[slots[place] as usize].windows.closes_at;
            is_due.then(|| Reverse((tie_at_end(closes_at), place)))
        };
        let mut queue: BinaryHeap<_> = (0..slots.len()).filter_map(|place| next(self, place)).collect();
        while let Some(Reverse((tie, place))) = queue.pop() {
            self.close_next(slots[place], CLOSE_ALL, Cause::without_row(stamp, tie), turn).await?;
            queue.extend(next(self, place));
        }
        self.keyed.iter_mut().for_each(|keyed| keyed.windows.known_until = None);
        slots.iter().zip(&limits).for_each(|(slot, limit)| self.settle(*slot, *limit));
        Ok(())
    }

    async fn close_before(
        &mut self,
        slot: u32,
        limit: i64,
        cause: Cause,
        turn: &mut Turn<'_, impl Collect>,
    ) -> Flow {
        while self.has_due(slot, limit) {
            self.close_next(slot, limit, cause, turn).await?;
        }
        Ok(())
    }

    async fn close_next(
        &mut self,
        slot: u32,
        limit: i64,
        cause: Cause,
        turn: &mut Turn<'_, impl Collect>,
    ) -> Flow {
        let bounds = self.cutter.close(&mut self.keyed[slot as usize].windows, &mut self.store)?;
        let complete_before = if limit == CLOSE_ALL { i64::MIN } else { limit };
        let forwarded =
            self.cutter.is_closed_by_time().then(|| complete_before.max(bounds.time.saturating_add(1)));
        self.closed.push(slot, bounds, cause, forwarded);
        if self.closed.len() >= self.batch_rows || self.store.is_call_full() {
            self.call(turn).await?;
            let rank = Rank { stamp: cause.stamp, tie: cause.tie, key: Key::from_slice(self.keys.get(slot)) };
            turn.downstream.hand_over(rank).await?;
        }
        Ok(())
    }

    async fn call(&mut self, turn: &mut Turn<'_, impl Collect>) -> Flow {
        let placed = turn.rows.as_ref().map(|rows| rows.slice(turn.placed.start, turn.placed.len()));
        turn.placed.start = turn.placed.end;
        let windows = self.closed.take(&self.keys);
        let mut outputs = match self.store.call(turn.operator, placed.as_ref(), &windows).await? {
            Some(answer) => turn.operator.complete(&windows, answer)?,
            None => Vec::new(),
        };
        if let Some(rows) = &turn.rows {
            outputs.extend(self.strays.take(turn.operator, rows)?);
        }
        turn.downstream.feed(outputs).await
    }
}

/// A batch's hidden columns, looked up once.
struct RowColumns<'a> {
    slots: &'a [u32],
    times: &'a [i64],
    nows: &'a [i64],
    arrivals: &'a [i64],
    sequences: &'a [u64],
    ties: &'a [u64],
    inputs: &'a [u32],
    forwarded: &'a [i64],
}

impl<'a> RowColumns<'a> {
    fn of(rows: &'a Batch) -> Self {
        RowColumns {
            slots: rows.slots(),
            times: rows.times(),
            nows: rows.nows(),
            arrivals: rows.arrivals(),
            sequences: rows.sequences(),
            ties: rows.ties(),
            inputs: rows.inputs(),
            forwarded: rows.forwarded(),
        }
    }

    #[inline]
    fn input(&self, row: usize) -> usize {
        self.inputs.get(row).map_or(0, |input| *input as usize)
    }

    #[inline]
    fn stored(&self, row: usize, row_in_call: usize) -> store::Row {
        store::Row { row, row_in_call, input: self.input(row), time: self.times[row] }
    }

    #[inline]
    fn cause(&self, row: usize) -> Cause {
        Cause {
            stamp: Stamp { now: self.nows[row], sequence: self.sequences[row] },
            tie: self.ties[row],
            arrival: self.arrivals[row],
        }
    }
}
