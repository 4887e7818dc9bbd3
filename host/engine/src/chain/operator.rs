//! All that one task holds of one node, and how that goes into a checkpoint and comes out of one.

use std::collections::HashMap;
use std::sync::Arc;

use contextor_model::plan::NodePlan;
use contextor_model::plugin::{NO_TIME, Scope};
use contextor_model::timing::LONGEST_GAP;

use super::timers::Timers;
use crate::checkpoint::{SavedKey, SavedKeys};
use crate::data::batch::Hidden;
use crate::data::key::Key;
use crate::error::{Error, Flow};
use crate::event_time::Reorderer;
use crate::operator::{Operator, Outputs, Resident, Work};
use crate::runtime::meter::Meter;
use crate::runtime::options::RunOptions;
use crate::runtime::timer_queue::NEVER;
use crate::window::{Folders, Windower};

pub struct Unit {
    pub operator: Operator,
    pub pace: Pace,
    pub reorderer: Option<Reorderer>,
}

/// What makes the plugin run. Only a chain's head has another than rows.
pub enum Pace {
    Rows,
    Timers(Timers),
    Windows(Box<Windower>),
}

impl Unit {
    pub fn prepare(node: &Arc<NodePlan>, meter: Arc<Meter>, options: RunOptions) -> Flow<Self> {
        let pace = match &node.window {
            Some(window) => {
                let tasks = node.parallelism.unwrap_or(options.parallelism);
                let folders = node.combines().then(|| Folders::prepare(node, &meter, tasks)).transpose()?;
                Pace::Windows(Box::new(Windower::new(node, window, folders, options)))
            }
            None if node.shape.timers => Pace::Timers(Timers::default()),
            None => Pace::Rows,
        };
        Ok(Unit { operator: Operator::prepare(node.clone(), meter)?, pace, reorderer: Reorderer::of(node) })
    }

    pub fn open(&mut self, opened: &[(u32, Key)]) -> Flow {
        self.reorderer.iter_mut().for_each(|reorderer| reorderer.open(opened));
        self.operator.open(opened)
    }

    /// For a chain's head. It leaves in `work` the rows that are to reach the plugin now, and returns those that
    /// never will.
    pub fn admit(&mut self, work: &mut Work) -> Flow<Outputs> {
        let mut diverted = Vec::new();
        if let Some(field) = &self.operator.node.retime {
            let reason = format!("`{field}` is empty, so the row has no time");
            diverted = self.refuse_times(work, &reason, |time, _| time == NO_TIME)?;
            if self.operator.node.timing.live {
                let reason = format!("`{field}` is over a year in the future");
                let is_far_ahead = |time: i64, arrival: i64| time.saturating_sub(arrival) > LONGEST_GAP;
                diverted.extend(self.refuse_times(work, &reason, is_far_ahead)?);
            }
        }
        if let Some(reorderer) = &mut self.reorderer {
            let (rows, late) =
                reorderer.admit(&self.operator, work.rows.take(), &work.retired, work.through.now)?;
            work.rows = rows;
            diverted.extend(late);
        }
        Ok(diverted)
    }

    /// Takes out of `work` the rows that are bad by their time and their arrival, for `.errors`.
    fn refuse_times(
        &self,
        work: &mut Work,
        reason: &str,
        is_bad: impl Fn(i64, i64) -> bool,
    ) -> Flow<Outputs> {
        let Some(rows) = &work.rows else { return Ok(Vec::new()) };
        let (times, arrivals) = (rows.times(), rows.arrivals());
        let (bad, good): (Vec<u32>, Vec<u32>) =
            (0..rows.len() as u32).partition(|row| is_bad(times[*row as usize], arrivals[*row as usize]));
        if bad.is_empty() {
            return Ok(Vec::new());
        }
        let bad = rows.take(bad)?;
        work.rows = (!good.is_empty()).then(|| rows.take(good)).transpose()?;
        self.operator.refuse(&bad.clone().with(Hidden::Time, bad.hidden(Hidden::Arrival).cloned()), reason)
    }

    /// On the stream's clock.
    pub fn next_due(&self) -> i64 {
        let own = match &self.pace {
            Pace::Rows => NEVER,
            Pace::Timers(timers) => timers.agenda.next_due(),
            Pace::Windows(windower) => windower.agenda.next_due(),
        };
        self.reorderer.as_ref().map_or(own, |reorderer| own.min(reorderer.next_due()))
    }

    /// For the same node in another plan.
    pub fn rebind(&mut self, node: &Arc<NodePlan>, meter: &Arc<Meter>) {
        self.operator.rebind(node.clone(), meter.clone());
        if let Pace::Windows(windower) = &mut self.pace {
            windower.reopen_inputs();
        }
    }

    /// Opens the task's slots, and takes from `shares` what belongs to their keys.
    pub fn restore(
        &mut self,
        opened: &[(u32, Key)],
        live: &HashMap<&[u8], u32>,
        shares: &[&SavedKeys],
    ) -> Flow {
        self.open(opened)?;
        let all = shares.iter().flat_map(|share| &share.keys);
        let own: Vec<(u32, &SavedKey)> =
            all.filter_map(|saved| Some((*live.get(&saved.key[..])?, saved))).collect();
        let signature = shares.first().map_or("", |share| &share.signature);
        let global = shares.iter().filter_map(|share| Some((0, share.global.as_ref()?)));
        let keyed = own.iter().filter_map(|(slot, saved)| Some((*slot, saved.plugin.as_ref()?)));
        self.operator.guard.import_slots(signature, &global.chain(keyed).collect::<Vec<_>>())?;
        let held_fields = shares.first().map_or(&[][..], |share| &share.held_fields);
        for (slot, order) in own.iter().filter_map(|(slot, saved)| Some((*slot, saved.order.as_deref()?))) {
            let node = &self.operator.node;
            if order.holds_rows() && !node.reordering.is_some_and(|it| it.holds_rows()) {
                let reason = "it holds rows to put them in order, and now has no `lateness`";
                return Err(Error::Unfit([(node.name.clone(), reason.into())].into()).into());
            }
            self.reorderer.iter_mut().for_each(|reorderer| reorderer.restore(slot, order, held_fields, node));
        }
        match &mut self.pace {
            Pace::Rows => {}
            Pace::Timers(timers) => timers
                .restore(opened.into(), own.iter().filter_map(|(slot, saved)| Some((*slot, saved.timer?)))),
            Pace::Windows(windower) => {
                let saved: Vec<_> =
                    own.iter().filter_map(|(slot, it)| Some((*slot, it.windows.as_deref()?))).collect();
                windower.restore(
                    &mut self.operator,
                    (signature, shares.first().map_or(0, |share| share.now)),
                    opened.into(),
                    &saved,
                )?
            }
        }
        Ok(())
    }

    /// To be called between works.
    pub fn save(&mut self, residents: &[Resident], now: i64, latest_time: i64) -> Flow<SavedKeys> {
        let Operator { node, guard, .. } = &mut self.operator;
        let is_keyed = node.shape.scope == Scope::Keyed;
        let residents = if node.has_keyed_state() { residents } else { &[] };
        let slots: Vec<u32> = residents.iter().map(|resident| resident.slot).collect();
        let global = if node.shape.scope == Scope::Global { guard.export_slots(&[0])?.pop() } else { None };
        let mut states = if is_keyed { guard.export_slots(&slots)? } else { Vec::new() }.into_iter();
        let mut windows =
            if let Pace::Windows(windower) = &self.pace { windower.save(guard, &slots)? } else { Vec::new() }
                .into_iter();
        let saved = |Resident { slot, key, touch }: &Resident| SavedKey {
            key: key.clone(),
            touch: *touch,
            plugin: states.next(),
            timer: if let Pace::Timers(timers) = &self.pace { timers.due(*slot) } else { None },
            windows: windows.next().map(Box::new),
            order: self.reorderer.as_ref().map(|reorderer| Box::new(reorderer.save(*slot))),
        };
        let (signature, keys) = (node.shape.state_signature.clone(), residents.iter().map(saved).collect());
        let held_fields = node.row_fields().filter(|_| self.reorderer.is_some()).cloned().collect();
        Ok(SavedKeys { now, signature, global, latest_time, held_fields, keys })
    }
}
