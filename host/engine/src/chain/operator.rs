//! An operator: all that one task holds of one node, and how to snapshot and restore it.

use std::sync::Arc;

use contextor_model::plan::NodePlan;
use contextor_model::plugin::{NO_TIME, Scope};
use contextor_model::timing::MAX_GAP;

use super::timers::TimerOperator;
use super::woken::WokenKeys;
use crate::checkpoint::{Coverage, KeySnapshot, OperatorSnapshot};
use crate::data::{Hidden, Key};
use crate::error::{Error, Result};
use crate::event_time::ReorderBuffer;
use crate::operator::{ActiveKey, Outputs, PluginRunner, RemovedKey, WorkItem};
use crate::runtime::{Meter, NEVER, RunOptions};
use crate::window::{LocalAggregators, WindowOperator};

pub struct Operator {
    pub runner: PluginRunner,
    pub kind: OperatorKind,
    pub reorder: Option<ReorderBuffer>,
    /// Empty in a run without state, and if only rows change the operator.
    woken: WokenKeys,
}

/// What triggers calls to the plugin. Only a chain's head can have timers or windows.
pub enum OperatorKind {
    Rows,
    Timers(TimerOperator),
    Windows(Box<WindowOperator>),
}

impl Operator {
    pub fn prepare(node: &Arc<NodePlan>, meter: Arc<Meter>, options: RunOptions) -> Result<Self> {
        let kind = match &node.window {
            Some(window) => {
                let tasks = node.parallelism.unwrap_or(options.parallelism);
                let local =
                    node.combines().then(|| LocalAggregators::prepare(node, &meter, tasks)).transpose()?;
                OperatorKind::Windows(Box::new(WindowOperator::new(node, window, local, options)))
            }
            None if node.shape.timers => OperatorKind::Timers(TimerOperator::default()),
            None => OperatorKind::Rows,
        };
        Ok(Self {
            runner: PluginRunner::prepare(node.clone(), meter)?,
            kind,
            reorder: ReorderBuffer::of(node),
            woken: WokenKeys::default(),
        })
    }

    pub fn open(&mut self, opened: &[(u32, Key)]) -> Result {
        self.reorder.iter_mut().for_each(|reorder| reorder.open(opened));
        self.runner.open(opened)
    }

    /// Filters the input of a chain's head. Leaves in `work` the rows that the plugin is to get now, and returns the
    /// late and rejected rows.
    pub fn admit(&mut self, work: &mut WorkItem) -> Result<Outputs> {
        let mut with_sender = Vec::new();
        if let Some(field) = &self.runner.node.retime {
            let reason = format!("`{field}` is empty, so the row has no time");
            with_sender = self.reject_times(work, &reason, |time, _| time == NO_TIME)?;
            if self.runner.node.timing.live {
                let reason = format!("`{field}` is over a year in the future");
                let is_far_ahead = |time: i64, arrival: i64| time.saturating_sub(arrival) > MAX_GAP;
                with_sender.extend(self.reject_times(work, &reason, is_far_ahead)?);
            }
        }
        if let Some(reorder) = &mut self.reorder {
            let (rows, late) =
                reorder.admit(&self.runner, work.rows.take(), &work.removed, work.frontier.now)?;
            work.rows = rows;
            with_sender.extend(late);
        }
        Ok(with_sender)
    }

    /// Moves the rows for which `is_bad(time, arrival)` holds from `work` to `.errors`.
    fn reject_times(
        &self,
        work: &mut WorkItem,
        reason: &str,
        is_bad: impl Fn(i64, i64) -> bool,
    ) -> Result<Outputs> {
        let Some(rows) = &work.rows else { return Ok(Vec::new()) };
        let (times, arrivals) = (rows.times(), rows.arrivals());
        let (bad, good): (Vec<u32>, Vec<u32>) =
            (0..rows.len() as u32).partition(|row| is_bad(times[*row as usize], arrivals[*row as usize]));
        if bad.is_empty() {
            return Ok(Vec::new());
        }
        let bad = rows.take(bad)?;
        work.rows = (!good.is_empty()).then(|| rows.take(good)).transpose()?;
        self.runner.reject(&bad.clone().with(Hidden::Time, bad.hidden(Hidden::Arrival).cloned()), reason)
    }

    /// Returns the next time on the stream clock at which the operator has something to do.
    pub fn next_due(&self) -> i64 {
        let own = match &self.kind {
            OperatorKind::Rows => NEVER,
            OperatorKind::Timers(timers) => timers.timer_queue.next_due(),
            OperatorKind::Windows(windows) => windows.timer_queue.next_due(),
        };
        self.reorder.as_ref().map_or(own, |reorder| own.min(reorder.next_due()))
    }

    /// Whether the stream clock can change a key's state without a row.
    fn follows_clock(&self) -> bool {
        !matches!(self.kind, OperatorKind::Rows)
            || self.runner.node.reordering.is_some_and(|it| it.holds_rows())
    }

    pub fn note_removed(&mut self, removed: &[RemovedKey]) {
        self.woken.note_removed(removed);
    }

    /// Must be called after each work item.
    pub fn note_woken(&mut self) {
        match &mut self.kind {
            OperatorKind::Rows => {}
            OperatorKind::Timers(timers) => self.woken.note_woken(timers.woken.drain(..)),
            OperatorKind::Windows(windows) => self.woken.note_woken(windows.woken.drain(..)),
        }
        self.reorder.iter_mut().for_each(|reorder| self.woken.note_woken(reorder.woken.drain(..)));
    }

    /// Adds the keys that the stream clock has changed to those that the router has listed for a checkpoint.
    pub fn add_woken(&mut self, keys: &mut Vec<ActiveKey>) {
        let slot_keys = match (&self.kind, &self.reorder) {
            (OperatorKind::Timers(timers), _) => &timers.keys,
            (OperatorKind::Windows(windows), _) => &windows.keys,
            (OperatorKind::Rows, Some(reorder)) if self.follows_clock() => &reorder.keys,
            (OperatorKind::Rows, _) => return,
        };
        self.woken.add_to(keys, |slot| slot_keys.get(slot));
    }

    /// Whether the store has `snapshots`, in the form in which this operator would save them. `is_ordered` says that
    /// the chain saves when each key was last seen.
    pub fn is_stored_in(&self, snapshots: &[&OperatorSnapshot], is_ordered: bool) -> bool {
        let node = &self.runner.node;
        let has_same_parts = |saved: &KeySnapshot| {
            (saved.last_seen.is_some(), saved.order.is_some()) == (is_ordered, self.reorder.is_some())
                && (saved.timer.is_none() || node.shape.timers)
        };
        let is_stored = |saved: &&OperatorSnapshot| {
            saved.coverage == Coverage::Stored
                && saved.signature == node.shape.state_signature
                && (self.reorder.is_none() || node.row_fields().eq(&saved.held_fields))
                && saved.keys.iter().all(has_same_parts)
        };
        !node.has_keyed_state() || !snapshots.is_empty() && snapshots.iter().all(is_stored)
    }

    /// Moves the operator to the same node in a new plan.
    pub fn rebind(&mut self, node: &Arc<NodePlan>, meter: &Arc<Meter>) {
        self.runner.rebind(node.clone(), meter.clone());
        if let OperatorKind::Windows(windows) = &mut self.kind {
            windows.reopen_inputs();
        }
    }

    /// Opens the task's slots, and restores its own keys from `snapshots`, which cover all tasks.
    pub fn restore(
        &mut self,
        opened: &[(u32, Key)],
        slot_of: impl Fn(&[u8]) -> Option<u32>,
        snapshots: &[&OperatorSnapshot],
    ) -> Result {
        self.open(opened)?;
        let all = snapshots.iter().flat_map(|snapshot| &snapshot.keys);
        let own: Vec<(u32, &KeySnapshot)> =
            all.filter_map(|saved| Some((slot_of(&saved.key)?, saved))).collect();
        if self.follows_clock() {
            own.iter().for_each(|(slot, saved)| self.woken.note_stored(*slot, saved.last_seen));
        }
        let signature = snapshots.first().map_or("", |snapshot| &snapshot.signature);
        let global = snapshots.iter().filter_map(|snapshot| Some((0, snapshot.global.as_ref()?)));
        let keyed = own.iter().filter_map(|(slot, saved)| Some((*slot, saved.plugin.as_ref()?)));
        self.runner.instance.import_slots(signature, &global.chain(keyed).collect::<Vec<_>>())?;
        let held_fields = snapshots.first().map_or(&[][..], |snapshot| &snapshot.held_fields);
        for (slot, order) in own.iter().filter_map(|(slot, saved)| Some((*slot, saved.order.as_deref()?))) {
            let node = &self.runner.node;
            if order.holds_rows() && !node.reordering.is_some_and(|it| it.holds_rows()) {
                let reason = "it holds rows to put them in order, and now has no `lateness`";
                return Err(Error::unfit(&node.name, reason).into());
            }
            self.reorder.iter_mut().for_each(|reorder| reorder.restore(slot, order, held_fields, node));
        }
        match &mut self.kind {
            OperatorKind::Rows => {}
            OperatorKind::Timers(timers) => timers
                .restore(opened.into(), own.iter().filter_map(|(slot, saved)| Some((*slot, saved.timer?)))),
            OperatorKind::Windows(windows) => {
                let saved: Vec<_> =
                    own.iter().filter_map(|(slot, it)| Some((*slot, it.windows.as_deref()?))).collect();
                windows.restore(
                    &mut self.runner,
                    (signature, snapshots.first().map_or(0, |snapshot| snapshot.now)),
                    opened.into(),
                    &saved,
                )?
            }
        }
        Ok(())
    }

    /// Must be called between work items.
    pub fn snapshot(
        &mut self,
        active_keys: &[ActiveKey],
        now: i64,
        latest_time: i64,
    ) -> Result<OperatorSnapshot> {
        let PluginRunner { node, instance, .. } = &mut self.runner;
        let is_keyed = node.shape.scope == Scope::Keyed;
        let active_keys = if node.has_keyed_state() { active_keys } else { &[] };
        let slots: Vec<u32> = active_keys.iter().map(|active| active.slot).collect();
        let global =
            if node.shape.scope == Scope::Global { instance.export_slots(&[0])?.pop() } else { None };
        let mut states = if is_keyed { instance.export_slots(&slots)? } else { Vec::new() }.into_iter();
        let mut windows = match &self.kind {
            OperatorKind::Windows(windows) => windows.snapshot(instance, &slots)?.into_iter(),
            _ => Default::default(),
        };
        let saved = |ActiveKey { slot, key, last_seen }: &ActiveKey| KeySnapshot {
            key: key.clone(),
            last_seen: *last_seen,
            plugin: states.next(),
            timer: if let OperatorKind::Timers(timers) = &self.kind { timers.due(*slot) } else { None },
            windows: windows.next().map(Box::new),
            order: self.reorder.as_ref().map(|reorder| Box::new(reorder.snapshot(*slot))),
        };
        let (signature, keys) = (node.shape.state_signature.clone(), active_keys.iter().map(saved).collect());
        let held_fields = node.row_fields().filter(|_| self.reorder.is_some()).cloned().collect();
        Ok(OperatorSnapshot {
            now,
            signature,
            global,
            latest_time,
            held_fields,
            keys,
            ..OperatorSnapshot::default()
        })
    }
}
