//! The reorder buffer, which gives a node's plugin each key's rows in order of time.
//!
//! A row is held until its key's watermark is `lateness` past it, or for `lateness` on the stream clock. An outlier is
//! a row that is dated far ahead of its key. It moves the watermark only if the next row is as far ahead. Otherwise it
//! waits for its turn, so a wrong clock makes no good row late. A released row takes the position of whatever released
//! it.

mod held;
mod watermark;

use contextor_model::Field;
use contextor_model::edge::Grouping;
use contextor_model::plan::NodePlan;
use contextor_model::timing::{MAX_GAP, Reordering};
use serde::{Deserialize, Serialize};

use self::held::{HeldRow, HeldRowId, HeldRows, Released, batch_of};
use self::watermark::{ReorderWatermark, RowTimes};
use crate::data::{
    Batch, Cause, Encoder, Hidden, Key, Position, SlotKeys, batch, example, merge_ranked, position_at,
    tie_of_release,
};
use crate::error::Result;
use crate::operator::{Outputs, PluginRunner, RemovedKey};
use crate::runtime::{SetAside, TimerQueue};

/// One key's state. This type is part of the checkpoint format.
#[derive(Clone, Serialize, Deserialize)]
pub struct ReorderState {
    /// The latest time among the rows that have been released.
    passed: i64,
    watermark: ReorderWatermark,
    waiting: Option<Box<Buffered>>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Buffered {
    rows: HeldRows,
    /// The key's last row, if that is an outlier.
    outlier: Option<(RowTimes, HeldRowId)>,
}

impl Default for ReorderState {
    fn default() -> Self {
        ReorderState { passed: i64::MIN, watermark: ReorderWatermark::default(), waiting: None }
    }
}

impl ReorderState {
    pub fn holds_rows(&self) -> bool {
        self.waiting.is_some()
    }
}

pub struct ReorderBuffer {
    rule: Reordering,
    is_live: bool,
    /// Whether each input is broadcast. Broadcast rows pass at once, and move no key's watermark.
    is_shared: Vec<bool>,
    /// The state of each slot.
    orders: Vec<ReorderState>,
    pub keys: SlotKeys,
    /// The slots that have released rows. The operator takes them after each work item.
    pub woken: Vec<u32>,
    pub held_rows: usize,
    timer_queue: TimerQueue,
    released: Vec<Released>,
}

/// Which of a batch's rows pass at once, and which are late. The others are held.
#[derive(Default)]
struct Admission {
    passed: Vec<u32>,
    /// The arrivals of the rows in `passed`, if the node waits for devices that send in batches.
    arrivals: Vec<i64>,
    late: Vec<u32>,
    lateness_needed: Option<i64>,
    encoders: Vec<Encoder>,
}

impl ReorderBuffer {
    pub fn of(node: &NodePlan) -> Option<Self> {
        let mut is_shared: Vec<bool> =
            node.edges.iter().map(|edge| edge.grouping == Some(Grouping::All)).collect();
        if !is_shared.contains(&false) {
            is_shared.fill(false);
        }
        let (orders, keys, woken, held_rows, timer_queue, released) = Default::default();
        Some(ReorderBuffer {
            rule: node.reordering?,
            is_live: node.timing.live,
            is_shared,
            orders,
            keys,
            woken,
            held_rows,
            timer_queue,
            released,
        })
    }

    pub fn open(&mut self, opened: &[(u32, Key)]) {
        for (slot, _) in opened {
            self.orders.resize_with(self.orders.len().max(*slot as usize + 1), ReorderState::default);
            self.orders[*slot as usize] = ReorderState::default();
        }
        if self.rule.holds_rows() {
            self.keys.open(opened.into());
        }
    }

    pub fn snapshot(&self, slot: u32) -> ReorderState {
        self.orders[slot as usize].clone()
    }

    /// `fields` are the fields that the held rows were saved with.
    pub fn restore(&mut self, slot: u32, saved: &ReorderState, fields: &[Field], node: &NodePlan) {
        let mut order = saved.clone();
        if let Some(waiting) = order.waiting.as_mut().filter(|_| !node.row_fields().eq(fields)) {
            waiting.rows.adapt_fields(fields, &node.row_fields().collect::<Vec<_>>());
        }
        self.held_rows += order.waiting.as_ref().map_or(0, |waiting| waiting.rows.len());
        self.orders[slot as usize] = order;
        self.schedule(slot);
    }

    pub fn next_due(&self) -> i64 {
        self.timer_queue.next_due()
    }

    /// Takes `rows`, and moves the stream clock to `now`. Returns the rows to process now, and the late rows.
    pub fn admit(
        &mut self,
        runner: &PluginRunner,
        rows: Option<Batch>,
        removed: &[RemovedKey],
        now: i64,
    ) -> Result<(Option<Batch>, Outputs)> {
        let (mut admitted, mut late) = (Vec::new(), Vec::new());
        if let Some(rows) = rows {
            let Admission { passed, arrivals, late: too_old, lateness_needed, .. } =
                self.classify(runner, &rows);
            if !too_old.is_empty() {
                runner.meter.add_rows_in(too_old.len());
                late = runner.late(rows.take(too_old)?, lateness_needed);
            }
            if !passed.is_empty() {
                let rows = if passed.len() == rows.len() { rows } else { rows.take(passed)? };
                admitted.push(if arrivals.is_empty() {
                    rows
                } else {
                    rows.with(Hidden::Arrival, batch::times(arrivals))
                });
            }
        }
        for removed @ RemovedKey { slot, at, tie } in removed {
            self.release_due(*slot, at.now);
            let tie_of = |time| if removed.has_expired() { tie_of_release(time) } else { *tie };
            self.release(*slot, i64::MAX, |time| Cause::without_row(*at, tie_of(time)));
        }
        while let Some((_, slots)) = self.timer_queue.pop_before(now) {
            for slot in slots {
                self.release_due(slot, now);
                self.schedule(slot);
            }
        }
        let Some(released) = batch_of(&std::mem::take(&mut self.released), &runner.node)? else {
            return Ok((admitted.pop(), late));
        };
        admitted.push(released);
        Ok((merge_ranked(admitted)?, late))
    }

    fn classify(&mut self, runner: &PluginRunner, rows: &Batch) -> Admission {
        let mut admission = Admission { passed: Vec::with_capacity(rows.len()), ..Admission::default() };
        let (slots, times, arrivals, inputs) = (rows.slots(), rows.times(), rows.arrivals(), rows.inputs());
        for (row, slot) in slots.iter().copied().enumerate() {
            let times_of_row = RowTimes { time: times[row], arrival: arrivals[row] };
            let is_shared = inputs.get(row).is_some_and(|input| self.is_shared[*input as usize]);
            if !is_shared && !self.passes(slot, times_of_row, (runner, rows, row), &mut admission) {
                continue;
            }
            admission.passed.push(row as u32);
            if self.rule.allows_for_batches {
                admission.arrivals.push(
                    times_of_row.arrival.saturating_add(self.orders[slot as usize].watermark.batch_delay),
                );
            }
        }
        admission
    }

    /// Returns whether the row passes at once. Otherwise it is late, or has been held.
    #[inline]
    fn passes(
        &mut self,
        slot: u32,
        times_of_row: RowTimes,
        at: (&PluginRunner, &Batch, usize),
        admission: &mut Admission,
    ) -> bool {
        let ((runner, rows, row), Reordering { lateness, is_strict, holds_outliers, .. }) = (at, self.rule);
        let RowTimes { time, arrival } = times_of_row;
        if self.orders[slot as usize].holds_rows() {
            self.release_due(slot, rows.stream_times()[row]);
            self.resolve_outlier(slot, times_of_row, runner);
        }
        let order = &mut self.orders[slot as usize];
        if is_strict && time < order.passed {
            admission.late.push(row as u32);
            let needed = order.passed.max(order.watermark.time).saturating_sub(time);
            admission.lateness_needed =
                admission.lateness_needed.max(Some(needed).filter(|it| *it <= MAX_GAP));
            return false;
        }
        let deadline =
            holds_outliers.then(|| order.watermark.outlier_deadline(times_of_row, self.is_live)).flatten();
        if deadline.is_none() {
            order.watermark.advance(time, arrival);
        }
        let limit =
            if lateness == i64::MAX { i64::MIN } else { order.watermark.time.saturating_sub(lateness) };
        if time <= limit && !order.holds_rows() {
            order.passed = order.passed.max(time);
            return true;
        }
        if admission.encoders.is_empty() {
            admission.encoders = rows.columns.iter().map(Encoder::new).collect();
        }
        let due = if lateness == i64::MAX {
            lateness
        } else {
            deadline.unwrap_or(arrival).saturating_add(lateness)
        };
        let waiting = order.waiting.get_or_insert_default();
        let id = waiting.rows.insert(time, HeldRow::of(rows, &admission.encoders, row, due));
        self.held_rows += 1;
        waiting.outlier = deadline.map(|_| (times_of_row, id));
        let cause = Cause { position: position_at(rows, row), tie: rows.ties()[row], arrival };
        self.release(slot, limit, |_| cause);
        self.schedule(slot);
        false
    }

    /// If the key's last row was an outlier, decides from the `next` row whether its time is to be believed.
    fn resolve_outlier(&mut self, slot: u32, next: RowTimes, runner: &PluginRunner) {
        let ReorderState { watermark, waiting: Some(waiting), .. } = &mut self.orders[slot as usize] else {
            return;
        };
        let Some((outlier, id)) = waiting.outlier.filter(|(outlier, _)| outlier.time != next.time) else {
            return;
        };
        waiting.outlier = None;
        if next.time > outlier.time {
            return watermark.advance(outlier.time, outlier.arrival);
        }
        if watermark.outlier_deadline(next, self.is_live).is_some() {
            // Two rows agree that the key has come at least this far.
            return watermark.advance(next.time, next.arrival);
        }
        let ahead = outlier.time.saturating_sub(next.time.max(watermark.time));
        waiting.rows.postpone(id, next.arrival.saturating_add(ahead));
        let example = || {
            let key = example::key(&runner.node.setup.key, self.keys.get(slot));
            let [outlier, next] = [outlier.time, next.time].map(contextor_model::time::timestamp);
            format!("a row of {outlier}, before one of {next} {key}")
        };
        runner.meter.set_aside(SetAside::Ahead, 1, None, example);
    }

    fn schedule(&mut self, slot: u32) {
        let due = self.orders[slot as usize].waiting.as_ref().and_then(|waiting| waiting.rows.next_due());
        due.inspect(|(due, _)| self.timer_queue.register(slot, *due));
    }

    /// Releases each row whose deadline is before `now`, together with the key's older rows.
    fn release_due(&mut self, slot: u32, now: i64) {
        while let Some(waiting) = &self.orders[slot as usize].waiting
            && let Some((due, time)) = waiting.rows.next_due().filter(|(due, _)| *due < now)
        {
            self.orders[slot as usize].watermark.advance(time, due);
            self.release(slot, time, |time| Cause::without_row(Position::after(due), tie_of_release(time)));
        }
    }

    fn release(&mut self, slot: u32, limit: i64, cause: impl Fn(i64) -> Cause) {
        let ReorderState { passed, watermark, waiting } = &mut self.orders[slot as usize];
        while let Some((time, row)) = waiting.as_mut().and_then(|waiting| waiting.rows.take_up_to(limit)) {
            let mut cause = cause(time);
            if self.rule.allows_for_batches {
                cause.arrival = cause.arrival.saturating_add(watermark.batch_delay);
            }
            *passed = time.max(*passed);
            self.held_rows -= 1;
            self.woken.push(slot);
            self.released.push(Released { slot, key: self.keys.get(slot).into(), time, row, cause });
        }
        waiting.take_if(|waiting| waiting.rows.is_empty());
    }

    /// Releases all rows, at the end of the input.
    pub fn drain(&mut self, end: Position) -> Drained {
        for slot in 0..self.orders.len() as u32 {
            self.release(slot, i64::MAX, |time| Cause::without_row(end, tie_of_release(time)));
        }
        let mut rows = std::mem::take(&mut self.released);
        rows.sort_by(|one, other| (one.cause.tie, &one.key).cmp(&(other.cause.tie, &other.key)));
        Drained(rows.into_iter())
    }
}

pub struct Drained(std::vec::IntoIter<Released>);

impl Drained {
    pub fn next_batch(&mut self, node: &NodePlan, max_rows: usize) -> Result<Option<Batch>> {
        batch_of(&self.0.by_ref().take(max_rows).collect::<Vec<_>>(), node)
    }
}
