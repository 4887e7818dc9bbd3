//! Stands in front of one node's plugin, and gives it each key's rows in order of time.
//!
//! A row is held until its key's watermark is `lateness` past it, or for that long on the stream's clock. An outlier,
//! which is dated far ahead of its key, moves the watermark only if the next row is as far ahead. Else it waits for its
//! turn, so a wrong clock makes no good row late. A row that is released takes the stamp of whatever released it.

mod held;
mod watermark;

use contextor_model::Field;
use contextor_model::edge::Grouping;
use contextor_model::plan::NodePlan;
use contextor_model::timing::{LONGEST_GAP, Reordering};
use serde::{Deserialize, Serialize};

use self::held::{Held, HeldRow, Place, Released, batch_of};
use self::watermark::{RowTimes, Watermark};
use crate::data::batch::{self, Batch, Hidden};
use crate::data::cells::Encoder;
use crate::data::example;
use crate::data::key::{Key, SlotKeys};
use crate::data::order::{Cause, Stamp, merge_ranked, stamp_of, tie_of_release};
use crate::error::Flow;
use crate::operator::{Operator, Outputs, Retired};
use crate::runtime::meter::SetAside;
use crate::runtime::timer_queue::Agenda;

/// It goes into checkpoints as it is.
#[derive(Clone, Serialize, Deserialize)]
pub struct KeyOrder {
    /// The latest time among the rows that have gone on.
    passed: i64,
    watermark: Watermark,
    waiting: Option<Box<Waiting>>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Waiting {
    rows: Held,
    /// The key's last row, if that is an outlier.
    outlier: Option<(RowTimes, Place)>,
}

impl Default for KeyOrder {
    fn default() -> Self {
        KeyOrder { passed: i64::MIN, watermark: Watermark::default(), waiting: None }
    }
}

impl KeyOrder {
    pub fn holds_rows(&self) -> bool {
        self.waiting.is_some()
    }
}

pub struct Reorderer {
    rule: Reordering,
    is_live: bool,
    /// For each input. What goes to every key belongs to none of their clocks.
    is_shared: Vec<bool>,
    /// These two for each slot.
    orders: Vec<KeyOrder>,
    keys: SlotKeys,
    agenda: Agenda,
    released: Vec<Released>,
}

/// What has become of one batch's rows.
#[derive(Default)]
struct Admission {
    passed: Vec<u32>,
    /// Those of `passed`, if the node allows for batches.
    arrivals: Vec<i64>,
    late: Vec<u32>,
    lateness_needed: Option<i64>,
    encoders: Vec<Encoder>,
}

impl Reorderer {
    pub fn of(node: &NodePlan) -> Option<Self> {
        let mut is_shared: Vec<bool> =
            node.edges.iter().map(|edge| edge.grouping == Some(Grouping::All)).collect();
        if !is_shared.contains(&false) {
            is_shared.fill(false);
        }
        let (orders, keys, agenda, released) = Default::default();
        Some(Reorderer {
            rule: node.reordering?,
            is_live: node.timing.live,
            is_shared,
            orders,
            keys,
            agenda,
            released,
        })
    }

    pub fn open(&mut self, opened: &[(u32, Key)]) {
        for (slot, _) in opened {
            self.orders.resize_with(self.orders.len().max(*slot as usize + 1), KeyOrder::default);
            self.orders[*slot as usize] = KeyOrder::default();
        }
        if self.rule.holds_rows() {
            self.keys.open(opened.into());
        }
    }

    pub fn save(&self, slot: u32) -> KeyOrder {
        self.orders[slot as usize].clone()
    }

    /// `fields` are those that its rows were saved with.
    pub fn restore(&mut self, slot: u32, saved: &KeyOrder, fields: &[Field], node: &NodePlan) {
        let mut order = saved.clone();
        if let Some(waiting) = order.waiting.as_mut().filter(|_| !node.row_fields().eq(fields)) {
            waiting.rows.refit(fields, &node.row_fields().collect::<Vec<_>>());
        }
        self.orders[slot as usize] = order;
        self.schedule(slot);
    }

    pub fn next_due(&self) -> i64 {
        self.agenda.next_due()
    }

    /// The rows that are to go on now that these have come and the stream's clock is at `now`; and the late ones.
    pub fn admit(
        &mut self,
        operator: &Operator,
        rows: Option<Batch>,
        retired: &[Retired],
        now: i64,
    ) -> Flow<(Option<Batch>, Outputs)> {
        let (mut admitted, mut late) = (Vec::new(), Vec::new());
        if let Some(rows) = rows {
            let Admission { passed, arrivals, late: too_old, lateness_needed, .. } =
                self.judge(operator, &rows);
            if !too_old.is_empty() {
                operator.meter.took(too_old.len());
                late = operator.late(rows.take(too_old)?, lateness_needed);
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
        for retired @ Retired { slot, at, tie } in retired {
            self.release_due(*slot, at.now);
            let tie_of = |time| if retired.has_expired() { tie_of_release(time) } else { *tie };
            self.release(*slot, i64::MAX, |time| Cause::without_row(*at, tie_of(time)));
        }
        while let Some((_, slots)) = self.agenda.take_before(now) {
            for slot in slots {
                self.release_due(slot, now);
                self.schedule(slot);
            }
        }
        let Some(released) = batch_of(&std::mem::take(&mut self.released), &operator.node)? else {
            return Ok((admitted.pop(), late));
        };
        admitted.push(released);
        Ok((merge_ranked(admitted)?, late))
    }

    fn judge(&mut self, operator: &Operator, rows: &Batch) -> Admission {
        let mut admission = Admission { passed: Vec::with_capacity(rows.len()), ..Admission::default() };
        let (slots, times, arrivals, inputs) = (rows.slots(), rows.times(), rows.arrivals(), rows.inputs());
        for (row, slot) in slots.iter().copied().enumerate() {
            let times_of_row = RowTimes { time: times[row], arrival: arrivals[row] };
            let is_shared = inputs.get(row).is_some_and(|input| self.is_shared[*input as usize]);
            if !is_shared && !self.goes_on(slot, times_of_row, (operator, rows, row), &mut admission) {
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

    /// Else the row is late, or has been held.
    #[inline]
    fn goes_on(
        &mut self,
        slot: u32,
        times_of_row: RowTimes,
        at: (&Operator, &Batch, usize),
        admission: &mut Admission,
    ) -> bool {
        let ((operator, rows, row), Reordering { lateness, is_strict, holds_outliers, .. }) = (at, self.rule);
        let RowTimes { time, arrival } = times_of_row;
        if self.orders[slot as usize].holds_rows() {
            self.release_due(slot, rows.nows()[row]);
            self.judge_outlier(slot, times_of_row, operator);
        }
        let order = &mut self.orders[slot as usize];
        if is_strict && time < order.passed {
            admission.late.push(row as u32);
            let needed = order.passed.max(order.watermark.time).saturating_sub(time);
            admission.lateness_needed =
                admission.lateness_needed.max(Some(needed).filter(|it| *it <= LONGEST_GAP));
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
        let place = waiting.rows.insert(time, HeldRow::of(rows, &admission.encoders, row, due));
        waiting.outlier = deadline.map(|_| (times_of_row, place));
        let cause = Cause { stamp: stamp_of(rows, row), tie: rows.ties()[row], arrival };
        self.release(slot, limit, |_| cause);
        self.schedule(slot);
        false
    }

    /// If the key's last row was an outlier, the next one says what to make of it.
    fn judge_outlier(&mut self, slot: u32, next: RowTimes, operator: &Operator) {
        let KeyOrder { watermark, waiting: Some(waiting), .. } = &mut self.orders[slot as usize] else {
            return;
        };
        let Some((outlier, place)) = waiting.outlier.filter(|(outlier, _)| outlier.time != next.time) else {
            return;
        };
        waiting.outlier = None;
        if next.time > outlier.time {
            return watermark.advance(outlier.time, outlier.arrival);
        }
        if watermark.outlier_deadline(next, self.is_live).is_some() {
            // Two rows say that the key has come at least this far.
            return watermark.advance(next.time, next.arrival);
        }
        let ahead = outlier.time.saturating_sub(next.time.max(watermark.time));
        waiting.rows.put_off(place, next.arrival.saturating_add(ahead));
        let example = || {
            let key = example::key(&operator.node.setup.key, self.keys.get(slot));
            let [outlier, next] = [outlier.time, next.time].map(contextor_model::time::timestamp);
            format!("a row of {outlier}, before one of {next} {key}")
        };
        operator.meter.set_aside(SetAside::Ahead, 1, None, example);
    }

    fn schedule(&mut self, slot: u32) {
        let due = self.orders[slot as usize].waiting.as_ref().and_then(|waiting| waiting.rows.next_due());
        due.inspect(|(due, _)| self.agenda.wake_by(slot, *due));
    }

    /// A row that has waited long enough takes the older ones with it.
    fn release_due(&mut self, slot: u32, now: i64) {
        while let Some(waiting) = &self.orders[slot as usize].waiting
            && let Some((due, time)) = waiting.rows.next_due().filter(|(due, _)| *due < now)
        {
            self.orders[slot as usize].watermark.advance(time, due);
            self.release(slot, time, |time| Cause::without_row(Stamp::after(due), tie_of_release(time)));
        }
    }

    fn release(&mut self, slot: u32, limit: i64, cause: impl Fn(i64) -> Cause) {
        let KeyOrder { passed, watermark, waiting } = &mut self.orders[slot as usize];
        while let Some((time, row)) = waiting.as_mut().and_then(|waiting| waiting.rows.take_up_to(limit)) {
            let mut cause = cause(time);
            if self.rule.allows_for_batches {
                cause.arrival = cause.arrival.saturating_add(watermark.batch_delay);
            }
            *passed = time.max(*passed);
            self.released.push(Released { slot, key: self.keys.get(slot).into(), time, row, cause });
        }
        waiting.take_if(|waiting| waiting.rows.is_empty());
    }

    /// All that it holds, at the end of the input.
    pub fn drain(&mut self, end: Stamp) -> Drained {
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
    pub fn next_batch(&mut self, node: &NodePlan, most_rows: usize) -> Flow<Option<Batch>> {
        batch_of(&self.0.by_ref().take(most_rows).collect::<Vec<_>>(), node)
    }
}
