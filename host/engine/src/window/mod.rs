//! Cuts each key's rows into windows, and hands the closed ones to the plugin, many in a call.
//!
//! `cut` says which pane a row goes into and which window closes next, `clock` says when, `panes` keeps a
//! key's panes, and `store` keeps what is in them.

mod clock;
mod closed;
mod cut;
mod panes;
mod saved;
mod store;
mod strays;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::mem::take;

use contextor_model::plan::NodePlan;
use contextor_model::window::Window;
use serde::{Deserialize, Serialize};

use self::clock::{KeyClock, Timekeeper};
use self::closed::Closed;
use self::cut::{Cutter, OpenWindows, Placement};
pub use self::saved::SavedWindows;
pub use self::store::Folders;
use self::store::Store;
use self::strays::Strays;
use crate::agenda::Agenda;
use crate::batch::Batch;
use crate::edge::Signal;
use crate::error::Flow;
use crate::key::{Key, SlotKeys};
use crate::order::{Rank, Stamp, TIE_OF_CLOCK, Tie, tie_at_end};
use crate::run::Options;
use crate::stage::{Downstream, Operator, Retired, Work};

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
struct Turn<'a> {
    operator: &'a mut Operator,
    downstream: &'a mut Downstream,
    rows: Option<Batch>,
    /// The rows that have been placed since the last call.
    placed: std::ops::Range<usize>,
}

/// What makes windows close, and so where their results belong.
#[derive(Clone, Copy)]
struct Cause {
    stamp: Stamp,
    tie: Tie,
    arrival: i64,
}

impl Cause {
    fn without_row(stamp: Stamp, tie: Tie) -> Self {
        Cause { stamp, tie, arrival: stamp.now }
    }
}

impl Windower {
    pub fn new(
        node: &NodePlan,
        window: &Window,
        by_arrival: bool,
        folders: Option<Folders>,
        options: Options,
    ) -> Self {
        let cutter = Cutter::new(window, !node.setup.key.is_empty());
        Windower {
            store: Store::new(node, cutter.sorts_by_time(), folders, options),
            cutter,
            timekeeper: Timekeeper::new(window, node.inputs.len(), by_arrival),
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
        downstream: &mut Downstream,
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
        let turn = &mut Turn { operator, downstream, rows: work.rows.clone(), placed: 0..0 };

        if let Some(rows) = &work.rows {
            turn.operator.meter.took(rows.len());
            self.store.begin(&turn.operator.node, rows);
            let columns = RowColumns::of(rows);
            for row in 0..rows.len() {
                let (slot, cause) = (columns.slots[row], columns.cause(row));
                while let Some(retired) = evicted.next_if(|retired| retired.tie < cause.tie) {
                    self.evict(retired, turn).await?;
                }
                if self.agenda.has_due_before(cause.stamp.now) {
                    self.wake_before(cause.stamp.now, turn).await?;
                }
                turn.placed.end = row + 1;
                let limit = self.place(&columns, row, row - turn.placed.start);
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

    /// Returns the time before which the key's windows are now to close.
    #[inline]
    fn place(&mut self, columns: &RowColumns, row: usize, row_in_call: usize) -> i64 {
        let Keyed { clock, windows } = &mut self.keyed[columns.slots[row] as usize];
        let (time, now) = (columns.times[row], columns.nows[row]);
        let input = columns.inputs.get(row).map_or(0, |input| *input as usize);
        match self.cutter.place(windows, time, &mut self.store) {
            Placement::In(pane) => {
                windows.panes.add(pane, store::Row { row, row_in_call, input, time }, &mut self.store)
            }
            Placement::Stray { pane, missed } => {
                if let Some(pane) = pane {
                    windows.panes.add(pane, store::Row { row, row_in_call, input, time }, &mut self.store);
                }
                let needed = missed.and_then(|last| self.timekeeper.lateness_to_keep(windows.sealed, last));
                self.strays.note(row, pane.is_some(), missed.is_some(), needed);
            }
        }
        self.timekeeper.observe(
            clock,
            input,
            time,
            columns.arrivals[row],
            columns.forwarded.get(row).copied(),
        );
        self.timekeeper.limit(clock, now)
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

    async fn wake_before(&mut self, now: i64, turn: &mut Turn<'_>) -> Flow {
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

    async fn evict(&mut self, Retired { slot, at, tie }: Retired, turn: &mut Turn<'_>) -> Flow {
        self.wake_before(at.now, turn).await?;
        self.forget(slot, Cause::without_row(at, tie), turn).await
    }

    /// Its open windows are emitted, not lost.
    async fn forget(&mut self, slot: u32, cause: Cause, turn: &mut Turn<'_>) -> Flow {
        self.close_before(slot, CLOSE_ALL, cause, turn).await?;
        take(&mut self.keyed[slot as usize]).windows.discard(&mut self.store);
        Ok(())
    }

    /// Closes what only these inputs held open, across all keys in order of time.
    async fn end_inputs(
        &mut self,
        inputs: std::ops::Range<usize>,
        stamp: Stamp,
        turn: &mut Turn<'_>,
    ) -> Flow {
        self.timekeeper.end(inputs);
        let mut slots: Vec<u32> = (0..self.keyed.len() as u32).collect();
        slots.sort_unstable_by_key(|slot| self.keys.get(*slot));
        let limits: Vec<i64> = slots
            .iter()
            .map(|slot| self.timekeeper.limit(&self.keyed[*slot as usize].clock, stamp.now))
            .collect();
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
        slots.iter().zip(&limits).for_each(|(slot, limit)| self.settle(*slot, *limit));
        Ok(())
    }

    async fn close_before(&mut self, slot: u32, limit: i64, cause: Cause, turn: &mut Turn<'_>) -> Flow {
        while self.has_due(slot, limit) {
            self.close_next(slot, limit, cause, turn).await?;
        }
        Ok(())
    }

    async fn close_next(&mut self, slot: u32, limit: i64, cause: Cause, turn: &mut Turn<'_>) -> Flow {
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

    async fn call(&mut self, turn: &mut Turn<'_>) -> Flow {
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
    fn cause(&self, row: usize) -> Cause {
        Cause {
            stamp: Stamp { now: self.nows[row], sequence: self.sequences[row] },
            tie: self.ties[row],
            arrival: self.arrivals[row],
        }
    }
}
